//! Puts the tables that were lifted out of the bitcode where their stand-ins are.

use std::collections::BTreeMap;

use kiln_offload::bitcode::{STAND_IN_SIZE, stands_for};
use kiln_pipeline::Tables;
use kiln_reason::Reason;
use kiln_relocatable::Object;

use crate::note::unreadable;

/// The optimiser may have dropped some. A stand-in that is not found here still has a placeholder's prefix, for which
/// the join refuses its object.
pub fn put_back<'a>(object: &mut Object<'a>, tables: &'a Tables) -> Result<(), Reason> {
    let variables = object.symbols.iter().filter(|symbol| symbol.size == STAND_IN_SIZE as u64);
    let stand_ins = variables.filter_map(|symbol| {
        let (section, offset) = (symbol.section?, symbol.value as usize);
        let bytes = object.sections[section].data.get(offset..)?.get(..STAND_IN_SIZE)?;
        Some(((section, offset), tables.get(&stands_for(bytes)?)?))
    });
    for ((section, offset), table) in stand_ins.collect::<BTreeMap<_, _>>() {
        object.replace_variable(section, offset..offset + STAND_IN_SIZE, table).map_err(unreadable)?;
    }
    Ok(())
}
