//! Every reason, by where it is decided. Scripts see a kind's name and its fields' names, so a
//! released one keeps them.

use std::fmt;

use crate::table::{Symbol, reasons};

reasons! {
    // The command.
    LinksNothing => "the command links nothing",
    LinkedByNvcc => "nvcc does its own device links",
    NoDeviceLink => "the command has no device link",
    HostLink => "the link is for the host",
    NoRelocatableInput => "no input has relocatable device code",
    NoDeviceLinkPlanned => "the driver plans no device link",
    FailedBeforeDeviceLink => "the command failed before any device link",
    ExactBytes => "the stock link's exact bytes were asked for",
    ExactKernel { kernel: Symbol } => "`exact_kernels` names the kernel `{kernel}`",
    KernelsUnreadable { error: String } => "kiln can't tell whether `exact_kernels` names a kernel: {error}",
    UnknownOption { option: String } => "kiln does not know the option `{option}`",
    OptionActsOutside { option: String } => "the option `{option}` has an effect besides the code object",
    OptionNeedsWholeProgram { option: String } => "the option `{option}` may need the whole program",
    OptionOutOfPlace { option: String } => "the option `{option}` is out of place",
    OptionNeedsPrograms { option: String } => "libLLVM may not obey the option `{option}`",
    FileMustStay { option: String } => "kiln can't read the file of `{option}`, or can't move it",
    UnreadableFile { file: String } => "kiln can't find or read {file}",
    ForeignInput { file: String } => "{file} is neither bitcode nor a GPU object",
    VariableIsSet { name: String } => "{name} is set",
    CannotWrite { error: String } => "kiln can't write the link's files ({error})",
    NoFlavor => "lld is not told to be its ELF linker",
    NoBitcode => "the device link has no bitcode to lower",
    NotShared => "the device link's output is not a shared object",
    FeaturesDiffer { feature: String } => "`opt` would give `{feature}` to functions that were compiled without it",
    ArchiveRules => "this linker picks archive members by rules of its own",
    NotBitcode { file: String } => "{file} is not bitcode that the toolchain can read",
    AssemblyMayReadFile { file: String, directive: String } =>
        "the assembly in {file} has `{directive}`, which may read a file",
    MayNameLibraries { file: String } => "{file} may ask the linker for libraries that the command does not name",
    LinkerPrints { line: String } => "the linker prints more than warnings: {line}",
    WarningNamesPlace => "a warning names the output, or a place in an archive",

    // A compile.
    NoDeviceCompile => "the driver plans no compile for a GPU",
    PlanUnknown => "kiln can't follow the driver's plan",
    LevelNotCut { level: String } => "kiln cuts compiles at -O2 and -O3, and this one is at {level}",
    OutputNotCut { output: String } => "kiln does not cut a compile that makes {output}",
    ReleaseNotCut { release: String } => "kiln is not tested with the compiles of {release}",
    ToolsApart { program: String } => "{program} is not beside the compiler, and may be another LLVM's",
    BackEndWarns { warning: String } => "only the compiler can give this warning its place in the source: {warning}",
    NotSliced { symbol: Symbol, what: String } => "`{symbol}` {what}, which kiln can't cut in a compile",
    CopiesDiffer { symbol: Symbol } => "the optimiser made `{symbol}` otherwise in two units, and it must exist once",
    OptimiserAdded { name: Symbol } => "the optimiser added `{name}`, which kiln can't join",
    OptimiserDropped { symbol: Symbol } => "the optimiser dropped `{symbol}` from its unit",

    // A linker wrapper that does its own LTO.
    WrapperOption { option: String } => "only the linker wrapper's own LTO takes {option}",
    WrapperExactBytes => "only the linker wrapper's own LTO gives its exact bytes",
    WrapperTakesNoImage => "this linker wrapper can't be given a finished image",
    MixedOffloading => "the link mixes kinds of offloading",
    OverlappingTargets => "the objects name one processor in several ways",
    NoSymbolTable => "an archive's device code has no symbol table that kiln can read",
    WrapperHasOwnWords => "the device link warns, and the linker wrapper has its own words for that",
    WrapperHasOwnRules => "the device link fails, and the linker wrapper has its own rules for that",
    WrapperLacksLibrary => "a library is in none of the linker wrapper's folders",

    // The toolchain.
    OpaqueProgram { program: String } =>
        "{program} is a script or starts another program, and kiln can't tell what really runs",
    NoCuda => "there is no --cuda-path, and no ptxas on PATH",
    ToolchainOutOfReach => "the toolchain's paths, perhaps a container's, mean other files to the daemon",
    MissingTool { tool: String } => "the toolchain has no {tool}",
    TrialFailed { release: String, why: String } =>
        "kiln is not tested with {release}, and a trial against its stock link failed ({why})",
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

    // AMD's function units and join.
    NoFunctionUnits => "the toolchain did not pass the trial of them",
    LdsWithoutKernel => "the back end found no kernel for a function that uses LDS",
    NoProbe { function: Symbol } => "kiln can't call `{function}` from a probe",
    CallChanged { function: Symbol } => "the optimiser changed the call to `{function}` in a way that kiln can't follow",
    UnitsRecurse { function: Symbol } => "`{function}` may call itself through other function units",
    CallResolved { function: Symbol } => "a call through a pointer goes to `{function}`, which the stock link may inline",
    DeadLds { kernel: Symbol } => "the kernel `{kernel}` would hold LDS that only dead code reads",
    CallBoundToStandIn { function: Symbol } => "a call to `{function}` was bound to its stand-in",
    NameInData => "the compiler wrote a symbol's name into the program's data",
    NotesDiffer { key: String } => "the units' notes disagree on {key}",
    DefinedInTwoUnits { symbol: Symbol } => "two units define `{symbol}`",
    DynamicLdsMoved { kernel: Symbol } => "the kernel `{kernel}` has its dynamic LDS elsewhere than its callees were told",
    ReservesTooLittle { kernel: Symbol, callee: Symbol, resource: String } =>
        "the kernel `{kernel}` has too little for `{callee}`: {resource}",
    OverLimit { kernel: Symbol, resource: String, used: String, limit: String } =>
        "the kernel `{kernel}` would have {used} {resource}, and can launch with {limit}",
    UnknownLimits { kernel: Symbol, processor: String } =>
        "kiln can't tell that `{kernel}` can launch, since it does not know the limits of the processor `{processor}`",

    // Warnings.
    UnknownWarning { warning: String } => "kiln can't be sure that the stock link says this too: {warning}",
    WarningInCopies { function: Symbol } =>
        "kiln can't tell how often the stock link warns, since kiln may copy `{function}`",

    // A job.
    CompilerFailed { unit: Symbol, error: String } => "the compiler failed on `{unit}`: {error}",
    CompilerCrashed { unit: Symbol, error: String } => "the compiler crashed on `{unit}`: {error}",

    // kiln itself.
    BadSetting { error: String } => "{error}",
    DiffersFromStock => "the comparison with the stock link found a fault",
    Unverifiable { error: String } => "kiln can't compare it with the stock link ({error})",
    StandInNeverRan => "kiln's stand-in for the device linker never ran",
    FailedOnlyInKiln { error: String } => "the linker failed under the daemon, but not for the user: {error}",
    KilnFailed { error: String } => "{error}",
    /// From another release of kiln.
    Other { text: String } => "{text}",
}

impl Reason {
    /// Whether an equal link is sure to meet it again. A route that anything else forced is not
    /// remembered.
    pub fn is_repeatable(&self) -> bool {
        !matches!(
            self,
            Self::CompilerCrashed { .. }
                | Self::KilnFailed { .. }
                | Self::FailedOnlyInKiln { .. }
                | Self::Other { .. }
        )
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
