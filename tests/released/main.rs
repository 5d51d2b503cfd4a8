//! Today's programs, on the store, the export file and the remote folder of release 0.1.

#![allow(clippy::unwrap_used)]

mod fixture;
mod reading;
mod spoilt;
