//! Why a unit was lowered, in words.

use kiln_link::{Cause, Linker};
use kiln_options::{Effect, Item};

use crate::names::Names;
use crate::spelling::printable;

/// A clause that fits in "Lowered (…)".
pub fn cause(cause: &Cause, names: &Names) -> String {
    let defined = |symbol: &str, file: &str| format!("`{}` in {}", names.of(symbol), printable(file));
    match cause {
        Cause::FirstLink => "the first link of this output".to_owned(),
        Cause::NewUnit => "new since the last link".to_owned(),
        Cause::ToolchainChanged => "the toolchain changed".to_owned(),
        Cause::OptionsChanged { removed, added } => exchange(options(removed), options(added)),
        Cause::CompileFlagsChanged { removed, added } => {
            format!("{} in its compile", exchange(quoted(removed), quoted(added)))
        }
        Cause::SymbolChanged { symbol, file } => format!("{} changed", defined(symbol, file)),
        Cause::SymbolChangedByFlag { symbol, file } => {
            format!("{} changed, probably by a flag of its compile", defined(symbol, file))
        }
        Cause::NeighbourChanged { symbol, file } => {
            format!("{} changed, and shares code or data with it", defined(symbol, file))
        }
        Cause::InputChanged { file } => format!("{} changed", printable(file)),
        Cause::DebugInformationChanged { file } => {
            format!("only debug information in {} changed, such as line numbers", printable(file))
        }
        Cause::SurroundingsChanged => {
            "its code is the same, but not what the rest of the program needs of it".to_owned()
        }
        Cause::Evicted => "evicted from the cache".to_owned(),
    }
}

fn exchange(removed: Option<String>, added: Option<String>) -> String {
    match (removed, added) {
        (None, None) => "the options changed".to_owned(),
        (Some(removed), None) => format!("{removed} was removed"),
        (None, Some(added)) => format!("{added} was added"),
        (Some(removed), Some(added)) => format!("{removed} became {added}"),
    }
}

fn quoted(words: &[String]) -> Option<String> {
    (!words.is_empty()).then(|| format!("`{}`", printable(&words.join(" "))))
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
    quoted(&words)
}
