//! Functions, variables and aliases.

use std::sync::OnceLock;

use kiln_digest::Digest;

use crate::assembly::Assembly;
use crate::{Flow, GlobalId, NodeId, Origin, Template};

#[derive(Debug)]
pub struct Global {
    /// As the IR spells it, less quotes. An unnamed global has its number.
    pub name: Box<str>,
    pub linkage: Linkage,
    /// It is `dso_local`, which its linkage or its visibility may imply without this.
    pub binds_locally: bool,
    pub visibility: Visibility,
    pub unnamed_address: UnnamedAddress,
    pub comdat: Option<Box<str>>,
    /// The kinds of attachment, on it or on its instructions, that the index doesn't know.
    pub unlisted_attachments: Box<[Box<str>]>,
    /// The address space of one of LLVM's lists, unless its entries have an unusual type. The linker appends only
    /// lists that agree in both.
    pub list_space: Option<u32>,
    pub kind: Kind,
}

#[derive(Debug)]
pub enum Kind {
    Function(Box<Function>),
    Variable(Box<Variable>),
    /// Another name for the whole of a global. The template is `alias TYPE, ptr @target`.
    Alias(GlobalId, Template),
    /// `llvm.used`, or another list that is never emitted but keeps its members alive.
    Used(Vec<GlobalId>),
    /// `llvm.global_ctors` or `llvm.global_dtors`.
    Structors(Vec<Structor>),
}

#[derive(Debug)]
pub struct Function {
    /// From the calling convention up to the name.
    pub result: Template,
    /// From the parameters to the attributes. With `result` and a name, it makes a declaration.
    pub parameters: Template,
    /// Everything after the attributes, for a definition.
    pub body: Option<Template>,
    pub attributes: Option<NodeId>,
    pub is_kernel: bool,
    /// Whether every parameter is a plain value, with no pointer among them.
    pub takes_only_values: bool,
    pub has_noalias_parameter: bool,
    pub instructions: u32,
    pub calls_indirectly: bool,
    pub calls: Vec<Call>,
    /// Each distinct piece of inline assembly.
    pub assembly: Vec<Assembly>,
    pub(crate) flow: OnceLock<Flow>,
}

/// A direct call, to anything but an intrinsic.
#[derive(Debug)]
pub struct Call {
    pub callee: GlobalId,
    pub arguments: Box<[Origin]>,
}

#[derive(Debug)]
pub struct Variable {
    pub address_space: u32,
    pub externally_initialized: bool,
    pub constant: bool,
    pub value_type: Template,
    pub initializer: Option<Template>,
    pub alignment: Option<u64>,
    pub has_section: bool,
    /// Otherwise it is in the section `llvm.metadata`, which only the compiler sees.
    pub is_emitted: bool,
    /// The section, metadata and so on of a definition, each behind its comma.
    pub trailer: Template,
    /// Set if the initializer is only a stand-in.
    pub table: Option<Box<Table>>,
}

/// A large initializer that is not in the text.
#[derive(Debug)]
pub struct Table {
    /// Of its bytes.
    pub digest: Digest,
    /// The digest of the bitcode that has it.
    pub source: Digest,
    pub stand_in_type: Template,
}

#[derive(Clone, Copy, Debug)]
pub struct Structor {
    pub priority: i64,
    pub function: GlobalId,
    /// The entry counts only if the linker keeps this module's definition of this global.
    pub associated: Option<GlobalId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    External,
    ExternWeak,
    AvailableExternally,
    LinkOnce,
    LinkOnceOdr,
    Weak,
    WeakOdr,
    Common,
    Appending,
    Internal,
    Private,
}

impl Linkage {
    pub(crate) const KEYWORDS: [(Self, &str); 11] = [
        (Self::External, "external"),
        (Self::ExternWeak, "extern_weak"),
        (Self::AvailableExternally, "available_externally"),
        (Self::LinkOnce, "linkonce"),
        (Self::LinkOnceOdr, "linkonce_odr"),
        (Self::Weak, "weak"),
        (Self::WeakOdr, "weak_odr"),
        (Self::Common, "common"),
        (Self::Appending, "appending"),
        (Self::Internal, "internal"),
        (Self::Private, "private"),
    ];

    pub fn keyword(self) -> &'static str {
        Self::KEYWORDS.iter().find(|(linkage, _)| *linkage == self).map_or("", |(_, keyword)| keyword)
    }

    /// Whether a module does without such a definition if it doesn't use it.
    pub fn is_discardable(self) -> bool {
        self.is_local() || matches!(self, Self::LinkOnce | Self::LinkOnceOdr | Self::AvailableExternally)
    }

    pub fn is_local(self) -> bool {
        matches!(self, Self::Internal | Self::Private)
    }

    pub fn is_weak(self) -> bool {
        matches!(self, Self::ExternWeak | Self::LinkOnce | Self::LinkOnceOdr | Self::Weak | Self::WeakOdr)
    }
}

/// Ordered so that the linker's rule, the most constraining wins, is `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    Default,
    Protected,
    Hidden,
}

/// Ordered so that what holds for all of a symbol's copies is `min`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnnamedAddress {
    No,
    InModule,
    Everywhere,
}

impl Variable {
    /// Whether it has an initializer whose text is within `size` bytes.
    pub fn is_spelt_within(&self, size: usize) -> bool {
        self.table.is_none() && self.initializer.as_ref().is_some_and(|value| value.text().len() <= size)
    }

    /// Whether its initializer may hold an address inside another variable.
    pub fn has_offsets(&self) -> bool {
        self.initializer.as_ref().is_some_and(|value| value.text().contains("getelementptr"))
    }

    /// The words from its address space up to its type, with a space.
    pub fn kind(&self, as_constant: bool) -> String {
        format!(
            "addrspace({}) {}{} ",
            self.address_space,
            if self.externally_initialized { "externally_initialized " } else { "" },
            if self.constant || as_constant { "constant" } else { "global" },
        )
    }
}

impl UnnamedAddress {
    /// With a space, unless it is empty.
    pub fn keyword(self) -> &'static str {
        match self {
            Self::No => "",
            Self::InModule => "local_unnamed_addr ",
            Self::Everywhere => "unnamed_addr ",
        }
    }
}

impl Global {
    /// Whether the linker sees a definition.
    pub fn is_defined(&self) -> bool {
        self.linkage != Linkage::AvailableExternally
            && match &self.kind {
                Kind::Function(function) => function.body.is_some(),
                Kind::Variable(variable) => variable.initializer.is_some(),
                Kind::Alias(..) | Kind::Used(_) | Kind::Structors(_) => true,
            }
    }

    /// Its linkage, preemption and visibility, for a definition or a declaration of it, each with a space.
    pub fn binding(&self, defines: bool) -> String {
        let linkage = match self.linkage {
            Linkage::External if defines => "",
            linkage if defines || linkage == Linkage::ExternWeak => linkage.keyword(),
            _ => Linkage::External.keyword(),
        };
        let visibility = match self.visibility {
            Visibility::Default => "",
            Visibility::Protected => "protected",
            Visibility::Hidden => "hidden",
        };
        let words = [linkage, if self.binds_locally { "dso_local" } else { "" }, visibility];
        words.into_iter().filter(|word| !word.is_empty()).flat_map(|word| [word, " "]).collect()
    }

    pub fn function(&self) -> Option<&Function> {
        if let Kind::Function(function) = &self.kind { Some(function) } else { None }
    }

    pub fn variable(&self) -> Option<&Variable> {
        if let Kind::Variable(variable) = &self.kind { Some(variable) } else { None }
    }

    /// The templates of the code or data that it defines.
    pub fn contents(&self) -> Option<&Template> {
        match &self.kind {
            Kind::Function(function) => function.body.as_ref(),
            Kind::Variable(variable) => variable.initializer.as_ref(),
            Kind::Alias(_, template) => Some(template),
            Kind::Used(_) | Kind::Structors(_) => None,
        }
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        let outer = match &self.kind {
            Kind::Function(function) => Some([&function.result, &function.parameters]),
            Kind::Variable(variable) => Some([&variable.value_type, &variable.trailer]),
            Kind::Alias(..) | Kind::Used(_) | Kind::Structors(_) => None,
        };
        outer.into_iter().flatten().chain(self.contents())
    }

    pub(crate) fn templates_mut(&mut self) -> Vec<&mut Template> {
        match &mut self.kind {
            Kind::Function(f) => [&mut f.result, &mut f.parameters].into_iter().chain(&mut f.body).collect(),
            Kind::Variable(v) => {
                [&mut v.value_type, &mut v.trailer].into_iter().chain(&mut v.initializer).collect()
            }
            Kind::Alias(_, template) => vec![template],
            Kind::Used(_) | Kind::Structors(_) => Vec::new(),
        }
    }
}
