//! Makes one of the equal constants that several inputs have, as LLVM's `ConstantMerge` does.

use foldhash::{HashMap, HashSet};
use kiln_ir::{Kind, UnnamedAddress};

use crate::program::{Program, SymbolId};
use crate::variables::is_small;

pub fn merge(program: &mut Program) {
    let mut listed = HashSet::default();
    for id in program.ids() {
        if let Kind::Used(members) = &program.global(id).kind {
            listed.extend(members.iter().map(|&member| program.target(program.symbols[id].module, member)));
        }
    }
    listed.extend(program.aliases.iter().map(|&(_, target)| target));
    let content = |id: SymbolId| {
        let (symbol, global) = (&program.symbols[id], program.global(id));
        let variable =
            global.variable().filter(|v| v.constant && !v.externally_initialized && !v.has_section)?;
        let initializer = variable.initializer.as_ref().filter(|value| value.globals().next().is_none())?;
        let has_no_identity = global.unnamed_address == UnnamedAddress::Everywhere && !symbol.is_exported;
        (symbol.is_defined && has_no_identity && !listed.contains(&id)).then(|| {
            (variable.value_type.digest(), initializer.digest(), variable.address_space, variable.alignment)
        })
    };
    let (mut firsts, mut merged) = (HashMap::default(), program.per_symbol(|id| id));
    for (id, content) in program.ids().filter_map(|id| Some((id, content(id)?))) {
        let first = *firsts.entry(content).or_insert(id);
        if first != id && !is_small(program, id) {
            merged[id] = first;
        }
    }
    program.targets.iter_mut().flatten().for_each(|target| *target = merged[*target]);
}
