//! What `explain`, `stats`, `inspect` and `verify` say is true, and can be read.

#![allow(clippy::unwrap_used)]

mod causes;
mod figures;
mod fixture;
mod names;
mod verdicts;
