//! One symbol's name, in full.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::{fmt, thread};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use crate::fortran;
use crate::region::Region;

/// What clang puts between a file-local symbol and the hash of its compile.
const LOCAL_MARKS: [&str; 4] = [".intern.", ".static.", "__intern__", "__static__"];

/// The demangler's levels of recursion, of which a template inside another takes about eight: those that
/// any thread has room for, and those that fit in [`DEEP_STACK`] even without optimisation.
const SHALLOW: u32 = 96;
const DEEP: u32 = 1024;
const DEEP_STACK: usize = 32 << 20;
/// In bytes. A symbol refers back to its own parts, so a short one can spell gigabytes.
const LONGEST: usize = 256 << 10;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST { Err(fmt::Error) } else { Ok(()) }
    }
}

/// A symbol as its source spells it, or as it is if it is neither C++'s nor Fortran's.
/// JSON holds this spelling and patterns are tried on it, so it must not change.
pub fn demangle(symbol: &str) -> String {
    let region = || {
        let region = Region::of(symbol)?;
        Some(region_name(&region, &fortran::demangle_host(region.function)?))
    };
    cpp(symbol, DemangleOptions::new())
        .or_else(|| fortran::demangle(symbol))
        .or_else(region)
        .unwrap_or_else(|| symbol.into())
}

/// `solver::step<float>` for `void solver::step<float>(float*)`, and its procedure for a region in Fortran.
pub fn bare_name(symbol: &str) -> Option<String> {
    match Region::of(symbol) {
        Some(region) => fortran::demangle_host(region.function),
        None => cpp(symbol, DemangleOptions::new().no_params().no_return_type()),
    }
}

/// The whole name for people: no hashes, and a target region by its function and line.
/// The symbol may be escaped as in LLVM's IR.
pub fn source_name(symbol: &str) -> String {
    spell(symbol, DemangleOptions::new())
}

/// The same, less a function's return type and parameters.
pub(crate) fn brief_name(symbol: &str) -> String {
    spell(symbol, DemangleOptions::new().no_params().no_return_type())
}

/// Users' text, which must not be able to steer a terminal.
pub fn printable(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

fn spell(symbol: &str, options: DemangleOptions) -> String {
    let symbol = unescape(symbol);
    let symbol = without_hash(&symbol);
    let plain = |symbol: &str| {
        cpp(symbol, options).or_else(|| fortran::demangle(symbol)).unwrap_or_else(|| symbol.into())
    };
    printable(&match Region::of(&symbol) {
        Some(region) => {
            let function = fortran::demangle_host(region.function);
            region_name(&region, &function.unwrap_or_else(|| plain(region.function)))
        }
        None => plain(&symbol),
    })
}

/// The demangler takes only ASCII, so each other character goes through it as dollars and a letter,
/// of as many bytes.
fn cpp(symbol: &str, options: DemangleOptions) -> Option<String> {
    let foreign: BTreeSet<char> = symbol.chars().filter(|c| !c.is_ascii()).collect();
    if !symbol.starts_with("_Z") || (!foreign.is_empty() && symbol.contains('$')) {
        return None;
    }
    let stand_in =
        |(c, letter): (char, char)| (c.to_string(), format!("{}{letter}", "$".repeat(c.len_utf8() - 1)));
    let pairs: Vec<_> = foreign.into_iter().zip(('a'..='z').chain('A'..='Z')).map(stand_in).collect();
    let ascii = pairs.iter().fold(symbol.to_owned(), |text, (real, stand_in)| text.replace(real, stand_in));
    let within = |limit| {
        let parsed =
            Symbol::new_with_options(&ascii, &ParseOptions::default().recursion_limit(limit)).ok()?;
        let mut name = Bounded(String::new());
        parsed.structured_demangle(&mut name, &options.recursion_limit(limit)).ok().map(|()| name)
    };
    let deep = thread::Builder::new().stack_size(DEEP_STACK);
    let name = within(SHALLOW)
        .or_else(|| thread::scope(|scope| deep.spawn_scoped(scope, || within(DEEP)).ok()?.join().ok()?))?;
    Some(pairs.iter().fold(name.0, |text, (real, stand_in)| text.replace(stand_in, real)))
}

fn region_name(&Region { line, suffix, .. }: &Region<'_>, function: &str) -> String {
    if suffix.is_empty() {
        format!("{function}, line {line}")
    } else {
        format!("{function}, line {line} ({suffix})")
    }
}

pub(crate) fn without_hash(symbol: &str) -> Cow<'_, str> {
    let unmarked = LOCAL_MARKS.iter().find_map(|mark| {
        let (stem, after) = symbol.rsplit_once(mark)?;
        let rest = after.trim_start_matches(|c: char| c.is_ascii_hexdigit() || c == '_');
        (rest.len() < after.len() && (rest.is_empty() || rest.starts_with('.')))
            .then(|| [stem, rest].concat())
    });
    unmarked.map_or(symbol.into(), Cow::Owned)
}

fn unescape(symbol: &str) -> String {
    let mut pieces = symbol.split('\\');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let escaped =
            piece.split_at_checked(2).and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
        let (byte, rest) = escaped.unwrap_or((b'\\', piece));
        bytes.push(byte);
        bytes.extend_from_slice(rest.as_bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_as_the_source_has_it() {
        for (symbol, name) in [
            ("_ZL4stepPi.intern.8f3a11", "step(int*)"),
            ("_ZL4stepPi__intern__8f3a11", "step(int*)"),
            ("_ZL5table.static.8f3a11", "table"),
            ("my__static__field", "my__static__field"),
            ("_Z7gr\\C3\\B6\\C3\\9FePf", "größe(float*)"),
            ("_Z7größePf", "größe(float*)"),
            ("_Z6格子IiEvv", "void 格子<int>()"),
            ("__omp_offloading_fe_99_main_l3", "main, line 3"),
            ("__omp_offloading_fe_99__Z3dotPf_l7_1", "dot(float*), line 7 (1)"),
            ("a\\1B[2J", "a\\u{1b}[2J"),
        ] {
            assert_eq!(source_name(symbol), name);
        }
    }

    #[test]
    fn deep_templates_are_spelt_until_the_stack_is_at_risk() {
        let nested = |depth| format!("_Z1kI{}i{}Evv", "N2ns2OpI".repeat(depth), "EE".repeat(depth));
        assert_eq!(source_name(&nested(100)).matches("ns::Op<").count(), 100);
        for symbol in [nested(5000), nested(50).replace("Ii", "I?")] {
            assert_eq!(source_name(&symbol), symbol);
        }
    }

    /// Each parameter is a `P` of the one before it, four times over.
    #[test]
    fn a_symbol_that_spells_megabytes_stays_as_it_is() {
        let parameter = |last: u32| format!("S_I{}E", format!("S{last}_").repeat(4));
        let symbol = |count| format!("_Z1k1PIiE{}", (0..count).map(parameter).collect::<String>());
        assert_eq!(source_name(&symbol(1)), "k(P<int>, P<P<int>, P<int>, P<int>, P<int> >)");
        assert!(source_name(&symbol(9)) == symbol(9));
    }
}
