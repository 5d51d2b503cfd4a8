//! Cuts a program into units that can be optimised and lowered apart, and then linked.
//!
//! A unit is a small module. It *houses* a few symbols, whose only definitions it holds, and has
//! whatever those reach in one of a few forms: a private copy, a declaration, and so on. The
//! planner's whole task is to choose homes and forms so that no program can tell the difference.
//!
//! A compile is cut twice. For its optimiser the file is cut into *slices*: units that keep the file's own
//! linkage. What comes of them is rejoined into one module, which is cut for the code generator as a link is.
//!
//! # Invariants
//!
//! - A variable exists once, and so does a function whose address can outlive a kernel.
//! - A kernel that calls through a pointer is lowered with, or told about, all that it may call.
//! - A unit's text depends only on what it reaches and on the whole program's facts about that, so
//!   that its key does too. A fact that could make code wrong is proved.
//! - Only debug information ever loses a reference.
//! - A unit with neutral positions has no line of the source in its debug information, and any other has only true ones.
//! - What it doesn't know to be safe it refuses, with the reason.
//! - All that it knows of a target is in [`TargetRules`]. It does no I/O, and searches no IR text.

mod access;
mod admit;
mod bank;
mod bonds;
mod callers;
mod crowds;
mod cut;
mod equal_constants;
mod escape;
mod functions;
mod groups;
mod housing;
mod ingredients;
mod input;
mod known;
mod lds;
mod metadata;
mod names;
mod order;
mod plan;
mod positions;
mod program;
mod rejoin;
mod resolve;
mod rules;
mod select;
mod slices;
mod tables;
mod unit;
mod variables;
mod write;

use kiln_reason::Reason;

pub use crate::ingredients::Ingredient;
pub use crate::input::{InputModule, PlanSettings};
pub use crate::names::{FUNCTION_NAME, GHOST_PREFIX, LDS_PREFIX, PLACEHOLDER_PREFIX, Renaming};
pub use crate::plan::Plan;
pub use crate::positions::{NEUTRAL_TEXT_PREFIX, Positions};
use crate::program::Scope;
pub use crate::rejoin::{Changes, OptimisedSlice};
pub use crate::rules::{KnownWords, NumberedPrintf, TargetRules, WorkGroupRules};
pub use crate::unit::{FunctionUnit, Unit, UnitId, UnitKind};
pub use crate::variables::MAX_VISIBLE_SIZE;
pub use crate::write::{Callee, LdsVariable, UnitSource};

/// Fails with the reason why the link has to go `whole`.
pub fn plan(inputs: &[InputModule], settings: PlanSettings) -> Result<Plan, Reason> {
    let mut program = resolve::resolve(select::linked_inputs(inputs), settings.rules, Scope::Link)?;
    equal_constants::merge(&mut program);
    let metadata = metadata::merge(&program)?;
    let facts = escape::analyse(&program)?;
    admit::check(&program, &facts, inputs)?;
    let accesses = access::analyse(&program, &facts);
    let placements = variables::place(&program, &facts, &accesses)?;
    let bonds = bonds::find(&program, &facts, &accesses);
    Ok(cut::cut(program, metadata, facts, placements, &bonds, settings))
}

/// Cuts a file that has yet to be optimised. `internalises` says whether the optimiser makes every function
/// but the kernels local. Fails with the reason why the compiler has to do it whole.
pub fn slice(input: &InputModule, rules: &'static TargetRules, internalises: bool) -> Result<Plan, Reason> {
    let program = resolve::resolve(vec![input.clone()], rules, Scope::File { internalises })?;
    let metadata = metadata::merge(&program)?;
    let facts = escape::analyse(&program)?;
    admit::check(&program, &facts, std::slice::from_ref(input))?;
    slices::admit(&program, &facts)?;
    Ok(slices::cut(program, metadata, facts))
}
