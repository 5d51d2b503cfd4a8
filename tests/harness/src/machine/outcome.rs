//! How a step of the machine ends.

/// Why the machine stopped.
pub type Outcome<T = ()> = Result<T, String>;
