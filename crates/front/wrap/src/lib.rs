//! Brings the compilers of an unchanged build to kiln, as if each command had `kiln` before it.
//!
//! The build gets a small library in `LD_PRELOAD`. It interposes nothing: when the loader puts it into
//! clang, flang or lld, it starts kiln in that program's place (see `preload.c`). So it does not matter
//! who started the compiler, or by which path.
//!
//! # Invariants
//!
//! - kiln, and all that it starts, is outside the wrap: see [`leave`].
//! - The library stays where it is put, since a server that the build started may outlive the build.
//!   Once the [`Wrap`]'s folder is gone, the library does nothing.
//! - The build sees no path of kiln's that it could record: no `PATH`, no launcher, no linker.

mod library;
mod variables;

pub use variables::{Wrap, folder_of_build, leave};
