//! An index of one module of LLVM IR, made from the text that the toolchain itself prints.
//!
//! kiln must read the IR of any LLVM, so it knows as little grammar as it can. It finds the
//! top-level entities, and inside them only the tokens that refer to other entities. Each entity
//! becomes a [`Template`]: its text, with a hole for each reference. Filling the holes with other
//! names writes the entity into a new module.
//!
//! Where the index guesses, as it must to tell the type `%0` from the value `%0`, a wrong guess
//! leaves a name undefined, so LLVM refuses the unit and no wrong code comes of it.

pub mod assembly;
mod body;
mod content;
mod error;
mod global;
mod layout;
mod lex;
mod module;
mod parse;
mod signature;
mod template;

pub use body::{Call, Origin};
pub use global::{Function, Global, GlobalId, Kind, Linkage, Structor, UnnamedAddress, Variable, Visibility};
pub use layout::Layout;
pub use lex::{Class, Token, split_brackets, split_list, split_type, split_words, tokens, unescape};
pub use module::{Module, ModuleFlag, NamedMetadata, Node, NodeId, NodeKind};
pub use signature::{Parameter, Signature};
pub use template::{Reference, Template, Use};
