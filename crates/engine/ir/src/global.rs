//! Functions, variables and aliases.

use crate::body::BodyReader;
use crate::error::IndexError;
use crate::lex::{Class, split_brackets, split_list, split_type, tokens};
use crate::template::Scope;
use crate::{Call, NodeId, Signature, Template};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GlobalId(pub u32);

#[derive(Debug)]
pub struct Global {
    /// As the IR spells it, less quotes. An unnamed global has its number.
    pub name: Box<str>,
    pub linkage: Linkage,
    pub visibility: Visibility,
    pub unnamed_address: UnnamedAddress,
    pub comdat: Option<Box<str>>,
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
    pub instructions: u32,
    pub calls_indirectly: bool,
    pub calls: Vec<Call>,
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
    /// The section, metadata and so on of a definition, each behind its comma.
    pub trailer: Template,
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
    const KEYWORDS: [(Self, &str); 11] = [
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

/// The keywords that open a global.
struct Prefix {
    linkage: Option<Linkage>,
    visibility: Visibility,
    unnamed_address: UnnamedAddress,
    address_space: u32,
    externally_initialized: bool,
}

impl Prefix {
    fn read(mut text: &str) -> (Self, &str) {
        let mut prefix = Self {
            linkage: None,
            visibility: Visibility::Default,
            unnamed_address: UnnamedAddress::No,
            address_space: 0,
            externally_initialized: false,
        };
        while let Some((word, rest)) = text.split_once(' ') {
            let address_space = || word.strip_prefix("addrspace(")?.strip_suffix(')')?.parse().ok();
            match word {
                "dso_local" | "dso_preemptable" => {}
                "hidden" => prefix.visibility = Visibility::Hidden,
                "protected" => prefix.visibility = Visibility::Protected,
                "unnamed_addr" => prefix.unnamed_address = UnnamedAddress::Everywhere,
                "local_unnamed_addr" => prefix.unnamed_address = UnnamedAddress::InModule,
                "externally_initialized" => prefix.externally_initialized = true,
                // The attachments of a declaration.
                _ if word.starts_with('!') => {}
                _ => {
                    match (Linkage::KEYWORDS.iter().find(|(_, keyword)| *keyword == word), address_space()) {
                        (Some((linkage, _)), _) => prefix.linkage = Some(*linkage),
                        (None, Some(space)) => prefix.address_space = space,
                        (None, None) => break,
                    }
                }
            }
            text = rest;
        }
        (prefix, text)
    }

    fn into_global(self, name: &str, comdat: Option<&str>, kind: Kind) -> Global {
        Global {
            name: name.into(),
            linkage: self.linkage.unwrap_or(Linkage::External),
            visibility: self.visibility,
            unnamed_address: self.unnamed_address,
            comdat: comdat.map(Into::into),
            kind,
        }
    }
}

/// Cuts `comdat` or `comdat($name)` out of `text`. No unit has comdats: symbols are resolved first.
fn take_comdat<'a>(text: &'a str, own_name: &'a str) -> (Option<&'a str>, String) {
    let Some(keyword) = tokens(text).find(|token| token.text == "comdat") else { return (None, text.into()) };
    let after = &text[keyword.end()..];
    let (name, after) = match split_brackets(after).filter(|_| after.starts_with('(')) {
        Some((name, after)) => (name.trim_start_matches('$').trim_matches('"'), after),
        None => (own_name, after),
    };
    (Some(name), format!("{}{after}", text[..keyword.start].trim_end_matches([' ', ','])))
}

/// `header` is the line less its `define` or `declare`; `lines` is the body, if there is one.
pub fn read_function(header: &str, lines: Option<&str>, scope: &Scope<'_>) -> Result<Global, IndexError> {
    let malformed = || IndexError::malformed("a function", header);
    let (mut prefix, text) = Prefix::read(header);
    let signature = Signature::parse(text).ok_or_else(malformed)?;
    let in_declaration = |word: &&str| {
        word.ends_with("unnamed_addr") || word.starts_with("addrspace(") || word.starts_with('#')
    };
    let declared: usize =
        signature.rest.split(' ').skip(1).take_while(in_declaration).map(|word| word.len() + 1).sum();
    let (qualifiers, after) = signature.rest.split_at_checked(declared).ok_or_else(malformed)?;
    prefix.unnamed_address = Prefix::read(&format!("{} ", qualifiers.trim_start())).0.unnamed_address;
    let (comdat, after) = take_comdat(after, signature.name);

    let mut reader = BodyReader::new(scope, &signature.parameters);
    reader.text(signature.result)?;
    let result = reader.finish();
    reader.text(&text[signature.parameters_at..text.len() - signature.rest.len() + declared])?;
    let parameters = reader.finish();
    let body = match lines {
        Some(lines) => {
            reader.line(&after)?;
            lines.lines().filter(|line| !line.is_empty()).try_for_each(|line| reader.line(line))?;
            Some(reader.finish())
        }
        None => None,
    };
    let attributes = tokens(qualifiers).find(|token| token.class == Class::Attributes);
    let function = Function {
        result,
        parameters,
        body,
        attributes: attributes.map(|token| scope.node(token.text)).transpose()?,
        is_kernel: signature.result.split(' ').next().is_some_and(|word| word.ends_with("_kernel")),
        takes_only_values: signature
            .parameters
            .iter()
            .all(|p| !p.value_type.contains("ptr") && p.value_type != "..."),
        instructions: reader.instructions,
        calls_indirectly: reader.calls_indirectly,
        calls: reader.calls,
    };
    Ok(prefix.into_global(signature.name, comdat, Kind::Function(Box::new(function))))
}

/// `text` is what follows `@name = `.
pub fn read_data(name: &str, text: &str, scope: &Scope<'_>) -> Result<Global, IndexError> {
    let malformed = || IndexError::malformed("a variable", name);
    let (prefix, text) = Prefix::read(text);
    let (keyword, definition) = text.split_once(' ').ok_or_else(malformed)?;
    match keyword {
        "global" | "constant" => {}
        "alias" => {
            let target = split_list(definition)
                .get(1)
                .and_then(|aliasee| split_type(aliasee))
                .ok_or_else(malformed)?
                .1;
            let Some(&target) = scope.globals.get(target) else {
                return Err(IndexError::AliasIntoSymbol(name.into()));
            };
            return Ok(prefix.into_global(name, None, Kind::Alias(target, scope.template(text)?)));
        }
        _ => return Err(IndexError::unknown_keyword(name, keyword)),
    }
    let fields = split_list(definition);
    let (value_type, initializer) =
        fields.first().and_then(|first| split_type(first)).ok_or_else(malformed)?;
    match name {
        "llvm.used" | "llvm.compiler.used" | "llvm.global.annotations" => {
            let members = scope.template(initializer)?.globals().map(|(global, _)| global).collect();
            return Ok(prefix.into_global(name, None, Kind::Used(members)));
        }
        "llvm.global_ctors" | "llvm.global_dtors" => {
            let entries =
                split_brackets(initializer).map(|(entries, _)| split_list(entries)).unwrap_or_default();
            let entries = entries.iter().map(|entry| read_structor(entry, scope).ok_or_else(malformed));
            return Ok(prefix.into_global(name, None, Kind::Structors(entries.collect::<Result<_, _>>()?)));
        }
        _ if name.starts_with("llvm.") || prefix.linkage == Some(Linkage::Appending) => {
            return Err(IndexError::SpecialVariable(name.into()));
        }
        _ => {}
    }
    let (mut alignment, mut comdat, mut trailer) = (None, None, String::new());
    for field in &fields[1..] {
        if let Some(bytes) = field.strip_prefix("align ") {
            alignment = Some(bytes.parse().map_err(|_| malformed())?);
        } else if field.starts_with("comdat") {
            comdat = take_comdat(field, name).0;
        } else if field.starts_with("!associated ") || field.starts_with("!absolute_symbol ") {
            return Err(IndexError::unknown_keyword(name, field));
        } else {
            trailer.extend([", ", field]);
        }
    }
    let variable = Variable {
        address_space: prefix.address_space,
        externally_initialized: prefix.externally_initialized,
        constant: keyword == "constant",
        value_type: scope.template(value_type)?,
        initializer: (!initializer.is_empty()).then(|| scope.template(initializer)).transpose()?,
        alignment,
        has_section: trailer.starts_with(", section "),
        trailer: scope.template(&trailer)?,
    };
    Ok(prefix.into_global(name, comdat, Kind::Variable(Box::new(variable))))
}

fn read_structor(entry: &str, scope: &Scope<'_>) -> Option<Structor> {
    let fields = split_list(split_brackets(split_type(entry)?.1)?.0);
    let global = |field: &str| scope.global(&tokens(field).find(|token| token.class == Class::Global)?).ok();
    Some(Structor {
        priority: split_type(fields.first()?)?.1.parse().ok()?,
        function: global(fields.get(1)?)?,
        associated: global(fields.get(2)?),
    })
}
