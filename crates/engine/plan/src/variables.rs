//! Where each variable lives.

use kiln_ir::{Linkage, Variable};
use kiln_reason::Reason;

use crate::escape::Facts;
use crate::program::{PerSymbol, Program, SymbolId};

/// In bytes of IR text. Past the first, copies would swell the output; past the second, the units.
const MAX_COPIED_SIZE: usize = 4 << 10;
const MAX_VISIBLE_SIZE: usize = 256 << 10;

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
    /// Each unit gets a copy: nothing writes it or sees its address, or only one unit uses it.
    Copied,
    /// In the data unit. Other units see its value, so that they can fold loads.
    Constant,
    /// In the data unit. Other units only declare it.
    Data,
    WithKernel(SymbolId),
}

pub fn place(program: &Program, facts: &Facts) -> Result<PerSymbol<Placement>, Reason> {
    let placements = program.per_symbol(|id| match program.global(id).variable() {
        Some(variable) if facts.of[id].is_live => placement(program, facts, id, variable),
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

fn placement(program: &Program, facts: &Facts, id: SymbolId, variable: &Variable) -> Placement {
    let (global, facts) = (program.global(id), facts.of[id]);
    if variable.address_space == program.rules.lds_address_space {
        return Placement::Lds;
    }
    let Some(initializer) = variable.initializer.as_ref().filter(|_| program.symbols[id].is_defined) else {
        return Placement::None;
    };
    let kernel =
        COMPANION_SUFFIXES.iter().find_map(|suffix| program.named(global.name.strip_suffix(suffix)?));
    if let Some(kernel) =
        kernel.filter(|&kernel| program.is_kernel(kernel) && program.symbols[kernel].is_exported)
    {
        return Placement::WithKernel(kernel);
    }
    let size = initializer.text().len();
    let is_temporary =
        variable.constant && TEMPORARY_PREFIXES.iter().any(|prefix| global.name.starts_with(prefix));
    let is_interposable =
        program.symbols[id].is_exported && matches!(global.linkage, Linkage::Weak | Linkage::LinkOnce);
    let is_unwritten = variable.constant || !(facts.escapes || facts.is_pinned);
    if variable.externally_initialized || is_interposable || !is_unwritten || size > MAX_VISIBLE_SIZE {
        Placement::Data
    } else if (!facts.escapes || is_temporary)
        && !facts.is_pinned
        && !variable.has_section
        && size <= MAX_COPIED_SIZE
    {
        Placement::Copied
    } else {
        Placement::Constant
    }
}

/// Whether a variable may move into the only unit that uses it, where the optimiser sees all of
/// its uses just as it does in the stock link.
pub fn can_move_to_sole_user(program: &Program, facts: &Facts, id: SymbolId) -> bool {
    let is_plain = |variable: &Variable| !variable.externally_initialized && !variable.has_section;
    !facts.of[id].is_pinned
        && program.global(id).variable().is_some_and(is_plain)
        && program.references(id).next().is_none()
}
