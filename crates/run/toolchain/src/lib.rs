//! Finds a toolchain's programs, and names it by their content.
//!
//! kiln links no LLVM of its own: it runs the one that the user's build names. Two machines have
//! the same toolchain when its programs, and the LLVM libraries that those load, have the same
//! bytes, wherever they are installed.
//!
//! # Invariants
//!
//! - A [`Toolchain`] holds only programs that do their own work. A wrapper has no identity.
//! - Its libraries are found in the very environment that its jobs get.
//! - Its paths mean its identity only where and while [`Toolchain::confirmed`] says so.

mod elf;
mod environment;
mod error;
mod genuine;
mod installation;
mod libraries;
mod memory;
mod toolchain;

pub use error::ToolchainError;
pub use installation::Installation;
pub use memory::{Memory, Watched};
pub use toolchain::Toolchain;
