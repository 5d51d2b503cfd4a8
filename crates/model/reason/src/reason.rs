//! Every reason, by where it is decided. Scripts see a kind's name and its fields' names, so a
//! released one keeps them.

use std::fmt;

use crate::table::{Symbol, reasons};

reasons! {
    // The command.
    NoDeviceLink { why: String } => "{why}",
    ExactBytes => "the stock link's exact bytes were asked for",
    UnknownOption { option: String } => "kiln does not know the option `{option}`",

    // The toolchain.
    MissingTool { tool: String } => "the toolchain has no {tool}",
    NoBackEnd { triple: String } => "kiln has no back end for {triple}",

    // The program.
    DefinedTwice { symbol: Symbol, first: String, second: String } =>
        "`{symbol}` is defined in both {first} and {second}",

    // A module's IR.
    IrTooLarge { file: String } => "{file} has more than 4 GiB of IR text, which kiln can't split",
    UnreadableIr { file: String, what: String, text: String } =>
        "{file} has IR that kiln can't read, in {what}: {text}",
    TypedPointers { file: String } => "{file} has a recursive type (typed pointers), which kiln can't split",
    UnknownIrEntity { file: String, line: String } => "{file} has `{line}`, which kiln can't split",
    UnknownIrKeyword { file: String, symbol: Symbol, keyword: String } =>
        "`{symbol}` in {file} has `{keyword}`, which kiln can't split",
    AliasIntoSymbol { file: String, symbol: Symbol } =>
        "{file} has the alias into a global `{symbol}`, which kiln can't split",
    SpecialVariable { file: String, symbol: Symbol } =>
        "{file} has the special variable `{symbol}`, which kiln can't split",

    // The plan.
    NoDeviceCode => "the link has no device code",
    TargetsDiffer { first: String, second: String } => "{first} and {second} differ in triple or data layout",
    ThinLto { file: String } => "{file} was compiled for ThinLTO",
    ModuleFlagsDiffer { flag: String } => "the inputs disagree on the module flag `{flag}`",
    UnknownMetadata { file: String, name: String } => "{file} has `!{name}`, which kiln can't split",
    UnknownFlagBehaviour { flag: String, behaviour: String } =>
        "kiln can't merge the module flag `{flag}`, whose behaviour is {behaviour}",
    UnknownAttachment { symbol: Symbol, attachment: String } =>
        "`{symbol}` has the metadata `!{attachment}`, which kiln does not know",
    MetadataNamesSymbol { symbol: Symbol, named: Symbol } => "metadata of `{symbol}` names `{named}`",
    UnknownAttribute { symbol: Symbol, attribute: String } =>
        "`{symbol}` has the attribute `{attribute}`, which kiln does not know",
    UnknownIntrinsic { name: String } => "kiln does not know the intrinsic `{name}`",
    AssemblySetsSymbols { place: Symbol } => "assembly in `{place}` sets or defines a symbol or a section",
    AssemblyNamesSymbol { place: Symbol, symbol: Symbol } => "assembly in `{place}` names `{symbol}`",
    UnknownDirective { place: Symbol, directive: String } =>
        "assembly in `{place}` has `{directive}`, which kiln does not know",
    CommonVariablesDiffer { symbol: Symbol, first: String, second: String } =>
        "`{symbol}` is a common variable with different types in {first} and {second}",
    AliasOfOverridden { symbol: Symbol } => "`{symbol}` is an alias of an overridden symbol",
    NeedsWholeProgram { feature: String, symbol: Symbol } => "the program uses {feature} (`{symbol}`)",
    NoAddress { symbol: Symbol } => "the program refers to `{symbol}`, which has no address",
    CalledAsFunction { caller: Symbol, callee: Symbol } => "`{caller}` calls `{callee}` as a function",
    HoldsLdsAddress { holder: Symbol, variable: Symbol } =>
        "`{holder}` holds the address of the LDS variable `{variable}`",

    // The back end.
    UnreadableObject { why: String } => "a unit's object is not as kiln expects: {why}",

    // A job.
    CompilerFailed { unit: Symbol, error: String } => "the compiler failed on `{unit}`: {error}",
    CompilerCrashed { unit: Symbol, error: String } => "the compiler crashed on `{unit}`: {error}",

    // kiln itself.
    KilnFailed { error: String } => "{error}",
    /// From another release of kiln.
    Other { text: String } => "{text}",
}

impl Reason {
    /// Whether an equal link is sure to meet it again. A route that anything else forced is not
    /// remembered.
    pub fn is_repeatable(&self) -> bool {
        !matches!(self, Self::CompilerCrashed { .. } | Self::KilnFailed { .. } | Self::Other { .. })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&str::to_owned))
    }
}

impl std::error::Error for Reason {}

#[cfg(test)]
mod tests {
    use super::*;

    fn twice() -> Reason {
        Reason::DefinedTwice { symbol: "_Z1fv".into(), first: "`_Z1av`.o".into(), second: "b.o".into() }
    }

    #[test]
    fn only_symbols_are_respelt() {
        assert_eq!(twice().describe(&str::to_uppercase), "`_Z1FV` is defined in both `_Z1av`.o and b.o");
    }

    #[test]
    fn a_reason_survives_its_parts_and_an_unknown_kind_keeps_its_text() {
        let parts = Parts::from(twice());
        assert_eq!((parts.kind.as_str(), parts.details["symbol"].as_str()), ("DefinedTwice", "_Z1fv"));
        assert_eq!(Reason::from(parts.clone()), twice());
        let later = Parts { kind: "NotYetInvented".into(), ..parts };
        assert_eq!(Reason::from(later), Reason::Other { text: twice().to_string() });
    }
}
