//! How to turn IR into the output: all that a back end needs to know of the user's options.

use kiln_options::{Linker, LlvmEffect, llvm_effect};

use crate::target::TargetId;

/// Lets the code generator fuse any multiplication with an addition.
pub(crate) const FUSE_OPERATIONS: &str = "-fp-contract=fast";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub passes: Passes,
    /// `None` leaves it to the linker.
    pub level: Option<u8>,
    pub codegen_level: Option<u8>,
    pub processor: String,
    /// Lists such as `+xnack,-sramecc`. A later setting overrules an earlier one.
    pub features: Vec<String>,
    /// In the order in which LLVM reads them.
    pub llvm_options: Vec<LlvmOption>,
    /// The machine code is made for a debugger.
    pub debug: bool,
    pub product: Product,
    /// The user's options as they were, less those that pick inputs. A back end gives them to the
    /// linker in one of its jobs, so that it refuses, or warns of, what it would in the stock link.
    pub linker_options: Vec<String>,
    /// Those of a compile's assembler, where that is a program of its own.
    pub assembler_options: Vec<String>,
    /// Whether bitcode records the order of each value's uses, which a link's code depends on.
    pub records_use_order: bool,
    /// The user has switched off the warnings about a loop that could not be unrolled, say.
    pub silences_missed_transformations: bool,
}

/// Which of the optimiser's pipelines runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passes {
    LinkTime,
    /// That of a compile which makes machine code.
    PerModule,
    /// That of a compile whose bitcode is linked later.
    BeforeLink,
    /// The IR is optimised already.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Object,
    /// An archive of the two, in this order.
    ObjectAndAssembly,
    Bitcode,
}

/// One of LLVM's own options, as `-mllvm` takes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LlvmOption {
    pub word: String,
    pub effect: LlvmEffect,
}

impl LlvmOption {
    pub fn new(word: impl Into<String>) -> Self {
        let word = word.into();
        Self { effect: llvm_effect(&word), word }
    }
}

impl Recipe {
    /// That of a link with no other option.
    pub fn for_link(processor: &str) -> Self {
        Self {
            passes: Passes::LinkTime,
            level: None,
            codegen_level: None,
            processor: processor.into(),
            features: Vec::new(),
            llvm_options: Vec::new(),
            debug: false,
            product: Product::Object,
            linker_options: Vec::new(),
            assembler_options: Vec::new(),
            records_use_order: false,
            silences_missed_transformations: false,
        }
    }

    /// Both linkers optimise at level 2 unless they are told otherwise.
    pub fn optimiser_level(&self) -> u8 {
        self.level.unwrap_or(2)
    }

    /// As `opt -passes` takes it.
    pub fn pipeline(&self) -> String {
        let name = match self.passes {
            Passes::LinkTime => "lto",
            Passes::PerModule => "default",
            Passes::BeforeLink => "lto-pre-link",
            // A unit shows the optimiser more than it defines.
            Passes::None => return "elim-avail-extern,globaldce".into(),
        };
        format!("{name}<O{}>", self.optimiser_level())
    }

    /// A compile's recipe without what only its code generator reads.
    pub fn for_optimiser(&self) -> Self {
        let mut recipe = self.clone();
        recipe.llvm_options.retain(|option| option.word != FUSE_OPERATIONS);
        recipe
    }

    /// What is left of a compile's recipe once its optimiser has run.
    pub fn for_code_generator(&self) -> Self {
        Self { passes: Passes::None, ..self.clone() }
    }

    pub fn llvm_option_that(&self, effect: LlvmEffect) -> Option<&str> {
        self.llvm_options.iter().find(|option| option.effect == effect).map(|option| option.word.as_str())
    }

    pub fn target_id(&self) -> TargetId {
        TargetId::new(&self.processor, &self.features)
    }

    /// The options that ask `linker` for this link, where the user gave a linker none.
    pub fn spelt_for(&self, linker: Linker) -> Vec<String> {
        let mut words: Vec<String> = match linker {
            Linker::Lld => vec!["--no-undefined".into(), "-shared".into()],
            Linker::NvlinkWrapper => vec!["-arch".into(), self.processor.clone()],
        };
        words.push(format!("-plugin-opt=mcpu={}", self.processor));
        words.extend(self.level.map(|level| format!("-plugin-opt=O{level}")));
        words.extend(self.codegen_level.map(|level| format!("--lto-CGO{level}")));
        for list in &self.features {
            match linker {
                Linker::Lld => words.push(format!("-plugin-opt=-mattr={list}")),
                Linker::NvlinkWrapper => words.extend(["--feature".into(), list.clone()]),
            }
        }
        words.extend(self.llvm_options.iter().map(|option| format!("-plugin-opt={}", option.word)));
        words
    }
}
