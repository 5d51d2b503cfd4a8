//! Workers on demand. When the waiting work is worth it, the daemon runs its user's burst command, such
//! as `srun`, with `kiln-worker` after it. Such a worker is a *guest*: it calls back, serves the
//! daemon's own user, and leaves when it is idle.
//!
//! Nothing waits for a guest, and none can fail a link.

mod address;
mod command;
mod demand;
mod door;
mod launch;
mod notice;
mod supervisor;

pub use self::notice::Notice;
pub use self::supervisor::supervise;
