//! The steps of a link or a compile, as clang's driver plans them for `-###`, and kiln's own way of doing them.
//!
//! The old HIP driver's plan is: unbundle every input, twice; link each target; bundle the code
//! objects; assemble a host object round the bundle; run the host linker. kiln does all but the last
//! in memory. It keeps a step's outputs under the names of the plan's temporary files, and writes
//! one out only when a real program is to read it. So a step that kiln does not understand needs
//! no special care: it is run as it stands.
//!
//! # Invariants
//!
//! - The driver is asked with the user's own words.
//! - Nothing here shows the user anything, or writes outside a temporary folder, so that the driver
//!   can still take over.

mod ask;
mod ask_compile;
pub mod bundler;
mod cuid;
mod device_compile;
pub mod embedder;
mod files;
mod order;
mod plan;

pub use ask::{Question, key};
pub use ask_compile::plan_of_compile;
pub use device_compile::{Cut, DeviceCompile, device_compiles};
pub use files::{Files, Held, NoisyStep};
pub use order::{is_compiler, needed_by_compilers, needs, produces};
pub use plan::{DriverPlan, is_temporary, mentions};
