//! An index of one module of LLVM IR, made from the text that the toolchain itself prints.
//!
//! kiln must read the IR of any LLVM, so it knows as little grammar as it can. It finds the
//! top-level entities, and inside them only the tokens that refer to other entities. Each entity
//! becomes a [`Template`]: its text, with a hole for each reference. Filling the holes with other
//! names writes the entity into a new module.
//!
//! # Invariants
//!
//! - It does no I/O, and reads each line of the text once. Only a function's [`Flow`] takes a second reading.
//! - A construct that refers to a symbol in a way that the index doesn't know is refused. An
//!   attachment or an attribute that it doesn't know is recorded, for the planner to judge.
//! - A global counts as only called, read or compared where that very operand is.
//! - Where the index guesses, as it must to tell the type `%0` from the value `%0`, a wrong guess
//!   leaves a name undefined, so LLVM refuses the unit and no wrong code comes of it.

pub mod assembly;
mod body;
mod content;
mod debug;
mod error;
mod flow;
mod global;
mod known;
mod layout;
mod lex;
pub mod line;
mod literal;
mod mentions;
mod module;
mod parse;
mod printed;
mod read_flow;
mod read_global;
mod signature;
mod slots;
mod table;
mod template;

pub use debug::Place;
pub use flow::{Flow, Origin, Sink, Source};
pub use global::{
    Call, Function, Global, Kind, Linkage, Structor, Table, UnnamedAddress, Variable, Visibility,
};
pub use known::is_listed;
pub use layout::Layout;
pub use lex::{Class, Token, escape, split_brackets, split_list, split_type, split_words, tokens, unescape};
pub use literal::Literal;
pub use module::{Module, ModuleFlag, NamedMetadata, Node, NodeKind, attribute_key};
pub use printed::{Instruction, Piece, Printed, PrintedFunction};
pub use signature::{Parameter, Signature};
pub use template::{GlobalId, NodeId, Reference, Template, TextId, Use};
