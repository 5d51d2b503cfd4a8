//! `kiln device-link`, `kiln patch` and `kiln clamp-link`. Results are read with LLVM's own tools.

#![allow(clippy::unwrap_used)]

mod device_link;
mod formats;
mod hcc;
mod lookalikes;
mod mistakes;
mod patch;
mod toolchains;
mod workshop;
