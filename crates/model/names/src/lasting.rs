//! Which symbols of two builds are the same thing. Compilers put a hash of the command, or a file's
//! inode and a line, into some names.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::region::Region;
use crate::spelling::without_hash;

/// With a hash of the file's path and its compile command, it names a variable of each HIP object.
const COMPILE_MARK: &str = "__hip_cuid_";

/// Whether the symbol's name changes with its file's compile command, and with nothing in the source.
pub fn marks_compile(symbol: &str) -> bool {
    symbol.starts_with(COMPILE_MARK)
}

/// For each symbol, a name that another build of the same source gives it too. A target region is known
/// by its place among its function's regions. Two files' local symbols may share a name.
pub fn lasting_names<'a>(symbols: &[&'a str]) -> Vec<Cow<'a, str>> {
    let mut lines: HashMap<&str, BTreeSet<u64>> = HashMap::new();
    for region in symbols.iter().filter_map(|symbol| Region::of(symbol)) {
        lines.entry(region.function).or_default().insert(line(&region));
    }
    let name = |&symbol: &&'a str| match Region::of(symbol) {
        Some(region) => {
            format!("{} {}", stem(symbol), lines[region.function].range(..line(&region)).count()).into()
        }
        None => stem(symbol),
    };
    symbols.iter().map(name).collect()
}

/// The name in `old` of each symbol that has another in `new`.
pub fn former_names<'a>(old: &[&'a str], new: &[&'a str]) -> HashMap<&'a str, &'a str> {
    let mut namesakes: BTreeMap<Cow<'a, str>, [Vec<&'a str>; 2]> = BTreeMap::new();
    for (side, symbols) in [old, new].into_iter().enumerate() {
        for &symbol in symbols {
            let known = &mut namesakes.entry(stem(symbol)).or_default()[side];
            known.extend((!known.contains(&symbol)).then_some(symbol));
        }
    }
    let line_of = |symbol: &&str| Region::of(symbol).map(|region| line(&region));
    let mut former = HashMap::new();
    for [mut old, mut new] in namesakes.into_values() {
        // Once a region has come or gone, only their lines can match the rest.
        let has_as_many = old.len() == new.len();
        let is_anchored = |symbol: &&str| !has_as_many || line_of(symbol).is_none();
        let common: Vec<_> =
            old.iter().copied().filter(|own| is_anchored(own) && new.contains(own)).collect();
        for side in [&mut old, &mut new] {
            side.retain(|symbol| !common.contains(symbol));
            side.sort_by_key(line_of);
        }
        for symbol in new {
            let place = old.iter().position(|other| has_as_many || line_of(other) == line_of(&symbol));
            former.extend(place.map(|place| (symbol, old.remove(place))));
        }
    }
    former.retain(|new, old| new != old);
    former
}

fn line(region: &Region<'_>) -> u64 {
    region.line.parse().unwrap_or(u64::MAX)
}

fn stem(symbol: &str) -> Cow<'_, str> {
    match Region::of(symbol) {
        Some(Region { function, suffix, .. }) => format!("{function} region {suffix}").into(),
        None if marks_compile(symbol) => COMPILE_MARK.into(),
        None => without_hash(symbol),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renamed(old: &[(u32, u32)], new: &[(u32, u32)]) -> Vec<(usize, usize)> {
        let symbols = |regions: &[(u32, u32)]| -> Vec<_> {
            regions.iter().map(|(file, line)| format!("__omp_offloading_1_{file}_main_l{line}")).collect()
        };
        let (old, new) = (symbols(old), symbols(new));
        let [old, new] = [&old, &new].map(|side| side.iter().map(String::as_str).collect::<Vec<_>>());
        let former = former_names(&old, &new);
        let place = |symbol| old.iter().position(|own| Some(own) == former.get(symbol));
        new.iter().enumerate().filter_map(|(index, symbol)| Some((place(symbol)?, index))).collect()
    }

    #[test]
    fn regions_match_by_order_or_else_by_line() {
        assert_eq!(renamed(&[(1, 8), (1, 9)], &[(1, 9), (1, 10)]), [(0, 0), (1, 1)]);
        assert_eq!(renamed(&[(1, 8), (1, 20)], &[(2, 8), (2, 12), (2, 20)]), [(0, 0), (1, 2)]);
    }

    #[test]
    fn a_static_matches_its_namesake_in_the_file_that_was_compiled_again() {
        let former = former_names(&["f.intern.1", "f.intern.2"], &["f.intern.3", "f.intern.1"]);
        assert_eq!(former, HashMap::from([("f.intern.3", "f.intern.2")]));
    }
}
