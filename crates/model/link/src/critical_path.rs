//! The steps that a link waited for, one after another.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{TargetReport, Timing};

impl TargetReport {
    /// What no number of workers would shorten: the stages, with the longest chain of units in place of `lower`.
    pub fn critical_path(&self) -> Vec<&Timing> {
        let mut lowered: Vec<_> =
            (0..).zip(&self.unit_reports).filter(|(_, unit)| unit.cause.is_some()).collect();
        lowered.sort_by_key(|(_, unit)| unit.timing.start);
        // By a chain's last unit: its length, and the unit before that one.
        let mut chains = BTreeMap::<u32, (Duration, Option<u32>)>::new();
        for (index, unit) in lowered {
            let before =
                unit.after.iter().filter_map(|&other| Some((chains.get(&other)?.0, Some(other)))).max();
            let (length, before) = before.unwrap_or_default();
            chains.insert(index, (length + unit.timing.duration, before));
        }
        let last = chains.iter().max_by_key(|&(_, chain)| chain).map(|(&index, _)| index);
        let chain = std::iter::successors(last, |index| chains.get(index)?.1);
        let mut path: Vec<_> = chain.map(|index| &self.unit_reports[index as usize].timing).collect();
        path.extend(self.stages.iter().filter(|stage| stage.name != "lower"));
        path.sort_by_key(|step| step.start);
        path
    }
}
