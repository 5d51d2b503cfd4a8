//! Why a unit was lowered, in words.

use kiln_link::{Cause, Linker};
use kiln_options::{Effect, Item};

use crate::names::Names;
use crate::spelling::printable;

/// A clause that fits in "Lowered (…)".
pub fn cause(cause: &Cause, names: &Names) -> String {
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
        Cause::SymbolChanged { symbol, file } => {
            format!("`{}` in {} changed", names.of(symbol), printable(file))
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
    (!words.is_empty()).then(|| format!("`{}`", printable(&words.join(" "))))
}
