//! The jobs that lower units and join them. They follow `clang/tools/clang-nvlink-wrapper`.

use kiln_job::{Action, Content, Converters, Identity, Input, Job, Step, Tool, Trait};
use kiln_link::{DeviceLink, Linker, Recipe};

pub fn lower(toolchain: &Identity, converters: Converters, recipe: &Recipe, text: Content) -> Job {
    let lto = recipe.linker_options.iter().map(String::as_str).chain([
        "--lto-emit-asm",
        "unit.bc",
        "-o",
        "unit.ptx",
    ]);
    // Unlike LTO, `ptxas` runs at level 3 unless it is told otherwise.
    let level = format!("-O{}", if recipe.debug { 0 } else { recipe.level.unwrap_or(3) });
    let steps = vec![
        converters.assemble("unit.ll", "unit.bc"),
        Step::new(Tool::NvlinkWrapper, lto),
        Step::new(
            Tool::Ptxas,
            ["-m64", "-c", "unit.ptx", &level, "-arch", &recipe.processor, "-o", "unit.cubin"],
        ),
    ];
    Job::single(toolchain, Action::Programs(steps), "unit.ll", text, "unit.cubin")
}

/// From a compile's optimised IR to a cubin.
///
/// With `-c`, `ptxas` would make real calls of divisions and of every function, and slower kernels. An
/// "extensible whole program" has the code of a whole one, and `nvlink` still joins it with others.
pub fn generate(link: &DeviceLink, recipe: &Recipe, text: Content) -> Job {
    let mut steps = steps_to_assembly(link, recipe);
    let options = recipe.assembler_options.iter().map(String::as_str);
    steps.push(Step::new(
        Tool::Ptxas,
        options.chain(["--extensible-whole-program", "unit.ptx", "-o", "unit.cubin"]),
    ));
    Job::single(&link.toolchain, Action::Programs(steps), "unit.ll", text, "unit.cubin")
}

pub fn assembly(link: &DeviceLink, recipe: &Recipe, text: Content) -> Job {
    Job::single(
        &link.toolchain,
        Action::Programs(steps_to_assembly(link, recipe)),
        "unit.ll",
        text,
        "unit.ptx",
    )
}

fn steps_to_assembly(link: &DeviceLink, recipe: &Recipe) -> Vec<Step> {
    let by_llvm = link.release_has(Trait::WrapperTakesPassesAsLlvmOption);
    let mut words = recipe.spelt_for(Linker::NvlinkWrapper);
    words.push(format!("{}passes={}", if by_llvm { "-mllvm=-" } else { "--lto-newpm-" }, recipe.pipeline()));
    words.extend(["--lto-emit-asm", "unit.bc", "-o", "unit.ptx"].map(String::from));
    vec![link.converters().assemble("unit.ll", "unit.bc"), Step::new(Tool::NvlinkWrapper, words)]
}

pub fn link(toolchain: &Identity, recipe: &Recipe, cubins: impl Iterator<Item = Content>) -> Job {
    let inputs: Vec<Input> = cubins
        .enumerate()
        .map(|(index, content)| Input { name: format!("{index}.cubin"), content })
        .collect();
    let options =
        ["-arch", &recipe.processor, "-o", "linked.out"].into_iter().chain(recipe.debug.then_some("-g"));
    let step = Step::new(Tool::Nvlink, options.chain(inputs.iter().map(|input| input.name.as_str())));
    Job {
        toolchain: toolchain.clone(),
        action: Action::Programs(vec![step]),
        inputs,
        outputs: vec!["linked.out".into()],
    }
}

#[cfg(test)]
mod tests {
    use kiln_job::Manifest;
    use kiln_link::{Argument, LinkCommand};

    use super::*;

    fn recipe(options: &str) -> Recipe {
        let words: Vec<_> = options.split(' ').map(|word| Argument::Word(word.into())).collect();
        LinkCommand::read(Linker::NvlinkWrapper, &words).unwrap().recipe().unwrap().clone()
    }

    fn commands(job: &Job) -> Vec<String> {
        let Action::Programs(steps) = &job.action else { panic!("{job:?}") };
        steps.iter().map(|step| format!("{} {}", step.tool.program_name(), step.args.join(" "))).collect()
    }

    fn lowering(options: &str) -> Vec<String> {
        let converters = Converters::among(&Tool::ALL.into());
        commands(&lower(
            &Manifest::default().into(),
            converters,
            &recipe(options),
            Content::in_memory("".into()),
        ))
    }

    #[test]
    fn lto_gets_the_users_own_options() {
        let options = "-arch sm_90 --plugin-opt=-mattr=+ptx85 -mllvm -nvptx-fma-level=0 -plugin-opt=O1";
        assert_eq!(
            lowering(options)[1],
            format!("clang-nvlink-wrapper {options} --lto-emit-asm unit.bc -o unit.ptx")
        );
    }

    #[test]
    fn ptxas_has_the_wrappers_level() {
        for (options, level) in [("", 3), (" -plugin-opt=O1", 1), (" -plugin-opt=O3 -g", 0)] {
            let expected = format!("ptxas -m64 -c unit.ptx -O{level} -arch sm_80 -o unit.cubin");
            assert_eq!(lowering(&format!("-arch sm_80{options}"))[2], expected);
        }
    }

    #[test]
    fn cubins_are_joined_in_order_and_the_order_is_in_the_key() {
        let join = |cubins: [&'static str; 2]| {
            let cubins = cubins.into_iter().map(|cubin| Content::in_memory(cubin.into()));
            link(&Manifest::default().into(), &recipe("-arch sm_90 -g"), cubins)
        };
        assert_eq!(commands(&join(["a", "b"])), ["nvlink -arch sm_90 -o linked.out -g 0.cubin 1.cubin"]);
        assert_ne!(join(["a", "b"]).key(), join(["b", "a"]).key());
    }
}
