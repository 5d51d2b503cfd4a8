//! What the planner is given.

use std::sync::Arc;

use kiln_ir::Module;

use crate::rules::TargetRules;

/// One input of the link, in command-line order.
#[derive(Clone)]
pub struct InputModule {
    pub name: String,
    pub module: Arc<Module>,
    /// An archive member, which is linked only if it defines something that is needed.
    pub lazy: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct PlanSettings {
    /// Make large callees units of their own, where that is safe.
    pub function_units: bool,
    /// Whether the optimiser inlines and specialises, and so must be shown a function's other callers.
    pub optimises_calls: bool,
    /// Whether the join can put the true lines and names into debug information that has neutral ones.
    pub neutral_positions: bool,
    pub rules: &'static TargetRules,
}
