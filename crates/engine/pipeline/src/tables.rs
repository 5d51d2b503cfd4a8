//! Keeps large initialisers out of IR text: they wait in the cache, from the index to the join.

use std::collections::BTreeMap;

use bytes::Bytes;
use kiln_digest::Digest;
use kiln_ir::Module;
use kiln_job::{CacheError, Content};
use kiln_offload::bitcode::{Lifted, STAND_IN_PREFIX, lift_tables, stands_for};
use kiln_plan::{MAX_VISIBLE_SIZE, Plan, UnitId};

use crate::error::SplitError;
use crate::linking::{Linking, compute};

/// Their bytes, by their digests.
pub type Tables = BTreeMap<Digest, Bytes>;

/// What the text of a module without its tables must hold.
pub(crate) struct StandIns {
    source: Digest,
    sizes: BTreeMap<Digest, usize>,
    variables: usize,
}

impl StandIns {
    /// Says whether only the tables' own variables have them.
    pub(crate) fn mark(&self, module: &mut Module, text: &[u8]) -> bool {
        let find = |string: &str| {
            let digest = stands_for(string.as_bytes())?;
            Some((digest, *self.sizes.get(&digest)?))
        };
        module.mark_tables(self.source, find) == self.variables
            && memchr::memmem::find_iter(text, STAND_IN_PREFIX).count() == self.variables
    }
}

/// Stores the tables of the bitcode `source`, and returns the rest of it. `None` if it has none.
pub(crate) async fn set_aside(
    linking: &Linking<'_>,
    source: Digest,
) -> Result<Option<(Content, StandIns)>, SplitError> {
    let Some(Lifted { bitcode, tables, variables }) = lift(linking, source).await? else { return Ok(None) };
    let sizes = tables.iter().map(|(&digest, bytes)| (digest, bytes.len())).collect();
    Ok(Some((Content::in_memory(bitcode.into()), StandIns { source, sizes, variables })))
}

/// The tables that a unit's object has stand-ins for.
pub async fn tables_of(linking: &Linking<'_>, plan: &Plan, unit: UnitId) -> Result<Tables, SplitError> {
    let (wanted, mut tables): (Vec<_>, _) = (plan.tables(unit).collect(), Tables::new());
    for table in wanted {
        if tables.contains_key(&table.digest) {
            continue;
        }
        let mut bytes = linking.cache().blob(table.digest).await;
        // An index outlives what the cache evicts.
        if matches!(bytes, Err(CacheError::Missing(_))) {
            let mut lifted = lift(linking, table.source).await?;
            bytes = lifted.as_mut().and_then(|own| own.tables.remove(&table.digest)).map_or(bytes, Ok);
        }
        tables.insert(table.digest, bytes?);
    }
    Ok(tables)
}

/// Only what no unit would be shown is lifted, so kernels are the same either way.
async fn lift(linking: &Linking<'_>, source: Digest) -> Result<Option<Lifted>, SplitError> {
    let bitcode = linking.cache().blob(source).await?;
    // The toolchain is the judge of what can't be read here.
    let lifted = compute(move || lift_tables(&bitcode, MAX_VISIBLE_SIZE as u64).ok().flatten()).await?;
    for bytes in lifted.iter().flat_map(|lifted| lifted.tables.values()) {
        linking.cache().put_blob(bytes.clone()).await?;
    }
    Ok(lifted)
}
