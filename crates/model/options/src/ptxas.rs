//! The options of `ptxas`, from its `--help`.

use std::ffi::OsStr;

use crate::parse::{Item, parse};
use crate::row::Row;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AssemblerEffect {
    /// It acts on each kernel alone.
    Tunes,
    Relocatable,
    Output,
    Unknown,
}

const ROWS: &[Row<AssemblerEffect>] = &[
    (
        AssemblerEffect::Tunes,
        "-m64 -O0 -O1 -O2 -O3 --gpu-name_ -lineinfo --generate-line-info -maxrregcount= -fmad= -dlcm= -dscm=
         --def-load-cache= --def-store-cache= --allow-expensive-optimizations= --register-usage-level=",
    ),
    (AssemblerEffect::Relocatable, "-c --compile-only"),
    (AssemblerEffect::Output, "--output-file_"),
];

pub fn parse_assembler(words: &[impl AsRef<OsStr>]) -> Vec<Item<'_, AssemblerEffect>> {
    parse(ROWS, AssemblerEffect::Unknown, words)
}
