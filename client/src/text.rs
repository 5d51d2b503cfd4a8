//! Figures and names as people read them.

use std::time::Duration;

use kiln_link::{Cause, Linker};
use kiln_options::{Effect, Item};
use kiln_reason::{Detours, Reason};

pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{} ms", duration.as_millis()),
        1..10 if duration.subsec_millis() > 0 => format!("{:.1} s", duration.as_secs_f64()),
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn bytes(bytes: u64) -> String {
    match [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / (1_u64 << shift) as f64),
        None => format!("{bytes} B"),
    }
}

pub fn count(number: impl Into<u64>, one: &str, many: &str) -> String {
    let number = number.into();
    format!("{number} {}", if number == 1 { one } else { many })
}

/// Users' text, with nothing in it that a terminal would obey.
pub fn plain(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

pub fn symbol(name: &str) -> String {
    plain(&kiln_inspect::demangle(name))
}

pub fn reason(reason: &Reason) -> String {
    plain(&reason.describe(&kiln_inspect::demangle))
}

pub fn detours(detours: &Detours) -> String {
    plain(&detours.describe(&kiln_inspect::demangle))
}

pub fn cause(cause: &Cause) -> String {
    match cause {
        Cause::FirstLink => "the first link of this output".to_owned(),
        Cause::NewUnit => "new since the last link".to_owned(),
        Cause::ToolchainChanged => "the toolchain changed".to_owned(),
        Cause::OptionsChanged { removed, added } => match (options(removed), options(added)) {
            (None, None) => "the options changed".to_owned(),
            (Some(removed), None) => format!("{removed} was removed"),
            (None, Some(added)) => format!("{added} was added"),
            (Some(removed), Some(added)) => format!("{removed} became {added}"),
        },
        Cause::SymbolChanged { symbol: name, file } => {
            format!("`{}` in {} changed", symbol(name), plain(file))
        }
        Cause::SurroundingsChanged => "the LDS layout, or what its callees need, changed".to_owned(),
        Cause::Evicted => "evicted from the cache".to_owned(),
    }
}

/// The device linker's options, as the user gave them to the compiler.
fn options(words: &[String]) -> Option<String> {
    let spell = |item| match item {
        Item::Option(option) => match option.effect {
            Effect::Level | Effect::CodegenLevel => format!("-O{}", option.value.display()),
            Effect::Llvm(_) => format!("-mllvm {}", option.value.display()),
            _ => option.spelling(),
        },
        Item::Input(word) => word.display().to_string(),
    };
    let mut words: Vec<_> = Linker::Lld.parse(words).into_iter().map(spell).collect();
    words.dedup();
    (!words.is_empty()).then(|| format!("`{}`", plain(&words.join(" "))))
}
