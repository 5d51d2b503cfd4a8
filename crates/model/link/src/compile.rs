//! Reads the steps that follow a compile's front end into a recipe.

use kiln_options::{
    AssemblerEffect, CompilerEffect, Item, Linker, LlvmEffect, Parsed, parse_assembler, parse_compiler,
};
use kiln_reason::Reason;

use crate::argument::CompileSteps;
use crate::recipe::{FUSE_OPERATIONS, LlvmOption, Passes, Product, Recipe};

/// The error says why only the compiler itself can do it. `linker` is the one for the compile's target.
pub fn recipe(linker: Linker, steps: &CompileSteps) -> Result<Recipe, Reason> {
    let options = options_of(parse_compiler(&steps.compiler))?;
    let values = |effect| {
        let given = options.iter().filter(move |option| option.effect == effect);
        given.map(|option| option.value.to_string_lossy().into_owned())
    };
    let has = |effect| values(effect).next().is_some();
    if let Some(unknown) = options.iter().find(|option| option.effect == CompilerEffect::Unknown) {
        return Err(Reason::UnknownOption { option: unknown.spelling() });
    }

    // At any other level clang tunes the pipeline in ways that `-passes` can't spell.
    let level = match values(CompilerEffect::Level).next_back().as_deref().unwrap_or("0") {
        "2" => 2,
        "3" | "fast" => 3,
        other => return Err(Reason::LevelNotCut { level: format!("-O{other}") }),
    };
    let mut llvm_options = values(CompilerEffect::Llvm).map(llvm_option).collect::<Result<Vec<_>, _>>()?;
    // clang/lib/Basic/LangOptions.cpp has the default.
    let fuses = match values(CompilerEffect::Contraction).next_back() {
        Some(mode) => mode == "fast",
        None => values(CompilerEffect::Language).any(|language| language.starts_with("cuda")),
    };
    let implied = [
        (!has(CompilerEffect::VectoriseLoops)).then_some("-vectorize-loops=false"),
        (!has(CompilerEffect::VectoriseStraightLines)).then_some("-vectorize-slp=false"),
        fuses.then_some(FUSE_OPERATIONS),
    ];
    llvm_options.extend(implied.into_iter().flatten().map(LlvmOption::new));
    let last_warning_switch = options.iter().rev().find_map(|option| match option.effect {
        CompilerEffect::WarnOfMissedTransformations(is_on) => Some(is_on),
        _ => None,
    });

    Ok(Recipe {
        passes: if has(CompilerEffect::ForLto) { Passes::BeforeLink } else { Passes::PerModule },
        level: Some(level),
        codegen_level: Some(level),
        features: values(CompilerEffect::Feature).collect(),
        llvm_options,
        product: product(linker, steps, &options)?,
        assembler_options: assembler_options(steps)?,
        records_use_order: has(CompilerEffect::RecordUseOrder),
        silences_missed_transformations: has(CompilerEffect::SilenceAll)
            || last_warning_switch == Some(false),
        ..Recipe::for_link(&values(CompilerEffect::Processor).next_back().unwrap_or_default())
    })
}

fn options_of<E>(items: Vec<Item<'_, E>>) -> Result<Vec<Parsed<'_, E>>, Reason> {
    let options = items.into_iter().map(|item| match item {
        Item::Option(option) => Ok(option),
        Item::Input(word) => Err(Reason::UnknownOption { option: word.display().to_string() }),
    });
    options.collect()
}

fn llvm_option(word: String) -> Result<LlvmOption, Reason> {
    let option = LlvmOption::new(word);
    match option.effect {
        LlvmEffect::Tunes | LlvmEffect::TunesCalls => Ok(option),
        LlvmEffect::WholeProgram => Err(Reason::OptionNeedsWholeProgram { option: option.word }),
        LlvmEffect::Outside => Err(Reason::OptionActsOutside { option: option.word }),
        _ => Err(Reason::UnknownOption { option: option.word }),
    }
}

fn product(
    linker: Linker,
    steps: &CompileSteps,
    options: &[Parsed<'_, CompilerEffect>],
) -> Result<Product, Reason> {
    use CompilerEffect::{EmitAssembly, EmitBitcode, EmitObject};

    let action =
        options.iter().rfind(|option| matches!(option.effect, EmitAssembly | EmitBitcode | EmitObject));
    let is_for_lto = options.iter().any(|option| option.effect == CompilerEffect::ForLto);
    match (action.map(|option| option.effect), linker, steps.assembler.is_empty()) {
        (Some(EmitBitcode), _, true) => Ok(Product::Bitcode),
        _ if is_for_lto => Err(Reason::OutputNotCut { output: "machine code under -flto".into() }),
        (Some(EmitObject), Linker::Lld, true) => Ok(Product::Object),
        (Some(EmitAssembly), Linker::NvlinkWrapper, false) if steps.keeps_assembly => {
            Ok(Product::ObjectAndAssembly)
        }
        (Some(EmitAssembly), Linker::NvlinkWrapper, false) => Ok(Product::Object),
        _ => Err(Reason::OutputNotCut { output: "assembly".into() }),
    }
}

fn assembler_options(steps: &CompileSteps) -> Result<Vec<String>, Reason> {
    for option in options_of(parse_assembler(&steps.assembler))? {
        match option.effect {
            AssemblerEffect::Tunes => {}
            AssemblerEffect::Relocatable => {
                return Err(Reason::OutputNotCut { output: "relocatable machine code".into() });
            }
            AssemblerEffect::Output | AssemblerEffect::Unknown => {
                return Err(Reason::UnknownOption { option: option.spelling() });
            }
        }
    }
    Ok(steps.assembler.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(linker: Linker, compiler: &str, assembler: &str) -> Result<Recipe, Reason> {
        let words = |line: &str| line.split_whitespace().map(String::from).collect();
        let compiler = words(&format!("-vectorize-loops -vectorize-slp {compiler}"));
        recipe(linker, &CompileSteps { compiler, assembler: words(assembler), keeps_assembly: false })
    }

    #[test]
    fn the_language_decides_contraction_unless_an_option_does() {
        let fuses = |options: &str| {
            let recipe = read(Linker::Lld, &format!("-O3 -emit-llvm-bc {options}"), "").unwrap();
            assert_eq!(recipe.for_optimiser().llvm_options, []);
            recipe.llvm_options == [LlvmOption::new(FUSE_OPERATIONS)]
        };
        assert!(fuses("-x cuda") && fuses("-ffp-contract=on -ffp-contract=fast -x hip"));
        assert!(!fuses("-x hip") && !fuses("-ffp-contract=fast-honor-pragmas -x cuda"));
    }

    #[test]
    fn what_a_unit_cannot_repeat_is_refused() {
        for (linker, compiler, assembler, kind) in [
            (Linker::Lld, "-emit-obj", "", "LevelNotCut"),
            (Linker::Lld, "-emit-obj -O3 -Os", "", "LevelNotCut"),
            (Linker::Lld, "-S -O3", "", "OutputNotCut"),
            (Linker::Lld, "-emit-obj -O3 -mllvm -fp-contract=fast", "", "UnknownOption"),
            (Linker::Lld, "-emit-obj -O3 -mllvm -amdgpu-enable-hipstdpar", "", "OptionNeedsWholeProgram"),
            (Linker::NvlinkWrapper, "-S -O3", "-O3 -c", "OutputNotCut"),
            (Linker::NvlinkWrapper, "-S -O3", "-O3 -v", "UnknownOption"),
        ] {
            assert_eq!(read(linker, compiler, assembler).unwrap_err().kind(), kind, "{compiler} {assembler}");
        }
    }
}
