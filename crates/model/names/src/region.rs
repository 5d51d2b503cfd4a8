//! The symbol of an OpenMP target region: `__omp_offloading_DEVICE_FILE_FUNCTION_lLINE`.
//!
//! The source is `getTargetRegionEntryFnName` in llvm/lib/Frontend/OpenMP/OMPIRBuilder.cpp.

pub struct Region<'a> {
    /// The symbol of the function that holds it.
    pub function: &'a str,
    pub line: &'a str,
    /// What tells it from another on its line, or names a part of it.
    pub suffix: &'a str,
}

impl<'a> Region<'a> {
    pub const PREFIX: &'static str = "__omp_offloading_";

    /// The region's own symbol for a part of one, such as an outlined loop. Any other symbol stays.
    pub fn entry_of(symbol: &'a str) -> &'a str {
        let part =
            Self::of(symbol).map(|region| region.suffix.trim_start_matches(|c: char| c.is_ascii_digit()));
        part.and_then(|part| symbol.strip_suffix(part))
            .map_or(symbol, |entry| entry.trim_end_matches(['_', '.']))
    }

    pub fn of(symbol: &'a str) -> Option<Self> {
        let rest = symbol.strip_prefix(Self::PREFIX)?.splitn(3, '_').nth(2)?;
        rest.rmatch_indices("_l").find_map(|(at, mark)| {
            let after = &rest[at + mark.len()..];
            let (line, suffix) =
                after.split_at(after.find(|c: char| !c.is_ascii_digit()).unwrap_or(after.len()));
            (!line.is_empty()).then(|| Self {
                function: &rest[..at],
                line,
                suffix: suffix.trim_start_matches(['_', '.']),
            })
        })
    }
}
