use kiln_digest::Digest;

use super::*;

/// A word that ends in `.o` is an input, and one that ends in `.a` an archive.
fn arguments(line: &str) -> Vec<Argument> {
    let file = |name: &str| File { name: name.into(), digest: Digest::of(name.as_bytes()) };
    let argument = |word: &str| match word {
        _ if word.ends_with(".o") => Argument::Input(file(word)),
        _ if word.ends_with(".a") => Argument::Archive(vec![file(word)]),
        _ => Argument::Word(word.into()),
    };
    line.split(' ').map(argument).collect()
}

fn read(line: &str) -> Result<LinkCommand, Reason> {
    LinkCommand::read(Linker::Lld, &arguments(line))
}

#[test]
fn one_reading_gives_the_inputs_the_recipe_and_the_words_as_they_were() {
    let line = "-shared -mllvm -unroll-count=2 a.o --start-group b.a --end-group --whole-archive c.a \
                --start-lib d.o --end-lib -plugin-opt O1 --lto-O3 -plugin-opt=-unroll-count=4 \
                -plugin-opt=mcpu=gfx90a --mllvm=-mattr=-xnack -plugin-opt=-mattr=+xnack";
    let command = read(line).unwrap();
    assert_eq!(command.arguments(), arguments(line));
    let inputs: Vec<_> = command.inputs().iter().map(|input| (&*input.file.name, input.lazy)).collect();
    assert_eq!(inputs, [("a.o", false), ("b.a", true), ("c.a", false), ("d.o", true)]);

    let recipe = command.recipe().unwrap();
    assert_eq!((recipe.pipeline(), recipe.target_id().0), ("lto<O3>".into(), "gfx90a:xnack-".into()));
    assert_eq!(recipe.llvm_options, ["-unroll-count=4", "-unroll-count=2"].map(LlvmOption::new));
    assert!(
        recipe
            .linker_options
            .starts_with(&["-shared", "-mllvm", "-unroll-count=2", "-plugin-opt"].map(String::from))
    );
}

#[test]
fn what_may_need_the_whole_program_has_no_recipe() {
    for (line, kind) in [
        ("-shared a.o -u k", "OptionNeedsWholeProgram"),
        ("-shared a.o --lto-O4", "OptionNeedsWholeProgram"),
        ("-shared a.o -plugin-opt=-amdgpu-enable-hipstdpar", "OptionNeedsWholeProgram"),
        ("-shared --start-group --start-lib a.o", "OptionOutOfPlace"),
        ("-shared a.o --end-group", "OptionOutOfPlace"),
        ("a.o", "NotShared"),
    ] {
        assert_eq!(read(line).unwrap().recipe().unwrap_err().kind(), kind, "{line}");
    }
}

#[test]
fn what_may_reach_beyond_the_output_is_no_portable_command() {
    for (words, kind) in [
        ("--new-in-this-release", "UnknownOption"),
        ("-mllvm -new-in-this-release", "UnknownOption"),
        ("-u ", "UnknownOption"),
        ("-u", "UnknownOption"),
        ("-lm", "UnknownOption"),
        ("-o /elsewhere", "UnknownOption"),
        ("--version-script=/elsewhere", "UnknownOption"),
        ("/elsewhere", "UnknownOption"),
        ("-Map=map", "OptionActsOutside"),
        ("-plugin-opt=-pass-remarks=inline", "OptionActsOutside"),
    ] {
        assert_eq!(read(&format!("-shared {words} a.o")).unwrap_err().kind(), kind, "{words}");
    }
}

#[test]
fn a_spelt_recipe_reads_back_the_same() {
    for linker in [Linker::Lld, Linker::NvlinkWrapper] {
        let mut recipe = Recipe::for_link("processor");
        (recipe.level, recipe.features) = (Some(1), vec!["+a,-b".into()]);
        recipe.llvm_options.push(LlvmOption::new("-unroll-count=2"));
        recipe.linker_options = recipe.spelt_for(linker);
        let words: Vec<_> = recipe.linker_options.iter().cloned().map(Argument::Word).collect();
        assert_eq!(LinkCommand::read(linker, &words).unwrap().recipe(), Ok(&recipe));
    }
}
