//! What the pipeline asks of a target.

use async_trait::async_trait;
use bytes::Bytes;
use kiln_job::{Content, Job, Method};
use kiln_link::{DeviceLink, Recipe};
use kiln_plan::TargetRules;
use kiln_reason::{Detours, Reason};

use crate::error::SplitError;
use crate::units::Units;

/// How finely a link is cut, and what lowers its units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Way {
    pub method: Method,
    pub function_units: bool,
    /// Whether units may have [neutral positions](kiln_plan::Positions), which the join makes true.
    pub neutral_positions: bool,
    /// Whether large initialisers may stay out of the text. The join must then put back [`tables_of`](crate::tables_of)
    /// each unit.
    pub lifts_tables: bool,
}

/// [`SplitError::Refused`] from any method has the pipeline try a plainer [`Way`].
#[async_trait]
pub trait Backend: Send + Sync {
    fn serves(&self, link: &DeviceLink) -> bool;

    fn rules(&self, link: &DeviceLink) -> &'static TargetRules;

    /// Parts of the target's own warnings that are one line long, and say the same of a function in any
    /// module. Any other sends the link whole.
    fn known_warnings(&self) -> &'static [&'static str];

    /// Whether a compile's optimiser makes every function but the kernels local.
    fn internalises(&self, recipe: &Recipe) -> bool;

    /// The finest and fastest way that obeys the recipe.
    fn best_way(&self, link: &DeviceLink, recipe: &Recipe, detours: &mut Detours) -> Result<Way, Reason>;

    /// Each unit's object, in the plan's order.
    async fn lower(&self, units: &Units<'_>, recipe: &Recipe, way: Way) -> Result<Vec<Bytes>, SplitError>;

    /// The job whose one output is the link's.
    async fn join(&self, units: &Units<'_>, recipe: &Recipe, objects: Vec<Bytes>) -> Result<Job, SplitError>;

    /// If the recipe asks for assembly, the job that makes it of a whole optimised module.
    fn assembly(&self, link: &DeviceLink, recipe: &Recipe, text: Content) -> Option<Job>;
}
