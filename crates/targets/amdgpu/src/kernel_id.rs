//! Makes a kernel pass its ID, where the release [would forget to](Trait::ForgetsKernelId).
//!
//! Without it the callee reads its dynamic LDS's address from a table, at whatever index a register holds.

use kiln_job::Trait;
use kiln_pipeline::Units;
use kiln_plan::UnitId;

/// The compile puts this on each function, before anyone knows that the link will add a use.
const DOES_WITHOUT: &str = " \"amdgpu-no-lds-kernel-id\"";

/// A release that is not known may be that one. Where the planner has laid LDS out, there is no table.
pub fn must_be_passed(units: &Units<'_>, unit: UnitId) -> bool {
    let source = &units.sources[unit];
    source.has_callee_with_dynamic_lds
        && source.lds.is_empty()
        && units.linking.link.release.is_none_or(|release| release.has(Trait::ForgetsKernelId))
}

pub fn pass(text: String) -> String {
    text.replace(DOES_WITHOUT, "")
}
