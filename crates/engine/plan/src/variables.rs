//! Where each variable lives.

use foldhash::HashMap;
use kiln_ir::{Linkage, Variable};
use kiln_reason::Reason;

use crate::access::Access;
use crate::escape::Facts;
use crate::program::{PerSymbol, Program, SymbolId};

/// In bytes. Copies of more would swell the output, and may overflow a bank of constants.
const MAX_COPIED_SIZE: u64 = 64;
/// The optimiser drops most copies of what nothing reads, but not all.
const MAX_UNREAD_SIZE: u64 = 4 << 10;
/// In bytes of IR text, past which it would swell the units.
pub const MAX_VISIBLE_SIZE: usize = 256 << 10;

/// The compiler's own read-only temporaries, whose addresses no program sees.
const TEMPORARY_PREFIXES: [&str; 2] = ["__const.", "switch.table."];

/// The optimiser rewrites these along with their OpenMP kernel, and the host finds them by name.
const COMPANION_SUFFIXES: [&str; 3] = ["_kernel_environment", "_dynamic_environment", "_exec_mode"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Not a variable that the program defines.
    None,
    /// Each kernel has its own anyway, so each unit gets a copy.
    Lds,
    /// Each unit gets a copy: nothing sees its address and nothing both writes and reads it, or only one
    /// unit uses it.
    Copied,
    /// In the data unit. Other units see its value, so that they can fold loads.
    Constant,
    /// In the data unit. Other units only declare it.
    Data,
    WithKernel(SymbolId),
}

pub fn place(
    program: &Program,
    facts: &Facts,
    accesses: &[(SymbolId, Access)],
) -> Result<PerSymbol<Placement>, Reason> {
    let accesses: HashMap<SymbolId, &Access> = accesses.iter().map(|(id, access)| (*id, access)).collect();
    let placements = program.per_symbol(|id| match program.global(id).variable() {
        Some(variable) if facts.of[id].is_live => {
            placement(program, facts, id, variable, accesses.get(&id).copied())
        }
        _ => Placement::None,
    });
    for id in facts.live(program).filter(|&id| placements[id] != Placement::None) {
        if let Some((lds, _)) =
            program.references(id).find(|&(target, _)| placements[target] == Placement::Lds)
        {
            return Err(Reason::HoldsLdsAddress {
                holder: program.name(id).into(),
                variable: program.name(lds).into(),
            });
        }
    }
    Ok(placements)
}

fn placement(
    program: &Program,
    facts: &Facts,
    id: SymbolId,
    variable: &Variable,
    access: Option<&Access>,
) -> Placement {
    let (global, facts) = (program.global(id), facts.of[id]);
    if variable.address_space == program.rules.lds_address_space {
        return Placement::Lds;
    }
    if variable.initializer.is_none() || !program.symbols[id].is_defined {
        return Placement::None;
    }
    if let Some(kernel) = kernel_of_companion(program, id) {
        return Placement::WithKernel(kernel);
    }
    let is_temporary =
        variable.constant && TEMPORARY_PREFIXES.iter().any(|prefix| global.name.starts_with(prefix));
    let is_interposable =
        program.symbols[id].is_exported && matches!(global.linkage, Linkage::Weak | Linkage::LinkOnce);
    let is_only_read = !facts.is_pinned && access.map_or(!facts.escapes, |access| access.writers.is_empty());
    if variable.externally_initialized || is_interposable || !variable.is_spelt_within(MAX_VISIBLE_SIZE) {
        Placement::Data
    } else if access.is_some_and(|access| !access.is_read) && fits(program, id, MAX_UNREAD_SIZE) {
        Placement::Copied
    } else if !(variable.constant || is_only_read) {
        Placement::Data
    } else if (is_only_read || is_temporary && !facts.is_pinned)
        && !variable.has_section
        && is_small(program, id)
    {
        Placement::Copied
    } else {
        Placement::Constant
    }
}

pub fn kernel_of_companion(program: &Program, id: SymbolId) -> Option<SymbolId> {
    let kernel =
        COMPANION_SUFFIXES.iter().find_map(|suffix| program.named(program.name(id).strip_suffix(suffix)?));
    kernel.filter(|&kernel| program.is_kernel(kernel) && program.symbols[kernel].is_exported)
}

fn fits(program: &Program, id: SymbolId, bytes: u64) -> bool {
    let layout =
        program.global(id).variable().and_then(|variable| program.module_of(id).layout(&variable.value_type));
    layout.is_some_and(|layout| layout.size <= bytes)
}

pub fn is_small(program: &Program, id: SymbolId) -> bool {
    fits(program, id, MAX_COPIED_SIZE)
}

pub fn can_move_to_sole_user(program: &Program, facts: &Facts, id: SymbolId) -> bool {
    let global = program.global(id);
    !facts.of[id].is_pinned
        && global.variable().is_some_and(|variable| !variable.externally_initialized && !variable.has_section)
        && global.variable().is_some_and(|variable| variable.is_spelt_within(MAX_VISIBLE_SIZE))
}
