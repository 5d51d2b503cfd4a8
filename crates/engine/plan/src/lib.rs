//! Cuts a program into units that can be optimised and lowered apart, and then linked.
//!
//! A unit is a small module. It *houses* a few symbols, whose only definitions it holds, and has
//! whatever those reach in one of a few forms: a private copy, a declaration, and so on. The
//! planner's whole task is to choose homes and forms so that no program can tell the difference:
//!
//! - a variable exists once, and so does a function whose address can outlive a kernel;
//! - a kernel that calls through a pointer is lowered with, or told about, all that it may call;
//! - a unit's text depends on nothing that it doesn't reach, so that its key doesn't either.
//!
//! What it can't prove safe it refuses, with the reason. It does no I/O.

mod cut;
mod escape;
mod functions;
mod lds;
mod metadata;
mod names;
mod resolve;
mod select;
mod unit;
mod variables;
mod write;

use std::sync::Arc;

use kiln_ir::Module;
use kiln_reason::Reason;

pub use crate::cut::Plan;
pub use crate::names::{FUNCTION_NAME, PLACEHOLDER_PREFIX, Renaming};
pub use crate::unit::{FunctionUnit, Ingredient, Unit, UnitId, UnitKind};
pub use crate::write::{Callee, PRINTF_MARKER, UnitSource};

/// One input of the link, in command-line order.
#[derive(Clone)]
pub struct Input {
    pub name: String,
    pub module: Arc<Module>,
    /// An archive member, which is linked only if it defines something that is needed.
    pub lazy: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Make large callees units of their own, where that is safe.
    pub function_units: bool,
    pub backend: Backend,
}

/// What the plan must allow for in the tools that follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// Objects whose symbols can be renamed, linked by lld.
    Elf,
    /// Cubins, which keep the names that they are given. Their LTO makes all that is hidden
    /// internal, and their linker drops every function that no kernel reaches.
    Nvptx,
}

/// Fails with the reason why the link has to go `whole`.
pub fn plan(inputs: &[Input], options: Options) -> Result<Plan, Reason> {
    let program = resolve::resolve(select::linked_inputs(inputs))?;
    let metadata = metadata::merge(&program)?;
    let facts = escape::analyse(&program, options.backend)?;
    let placements = variables::place(&program, &facts)?;
    Ok(Plan::cut(program, metadata, facts, placements, options))
}
