//! What a stranger's job may ask of a farm's worker.
//!
//! Linkers can load plugins, run scripts and read any path, and each release adds ways to. So the
//! options that may pass are listed, and everything else is refused. A refusal costs a user little:
//! their own machine does the work. No word may name a folder or a response file, so whatever an
//! allowed option opens is among the job's own files.

use kiln_job::{Action, LibraryTask};
use kiln_options::llvm_effect;

/// The programs' own options, less their dashes and values. A final `*` stands for any text.
const OPTIONS: &str = "
    o m r c g s S u e z v O0 O1 O2 O3 Os Oz m64 shared relocatable static pie no-pie entry undefined
    no-undefined allow-shlib-undefined no-allow-shlib-undefined unresolved-symbols defsym wrap
    allow-multiple-definition gc-sections no-gc-sections icf whole-archive no-whole-archive start-lib
    end-lib start-group end-group as-needed no-as-needed Bstatic Bdynamic Bsymbolic* export-dynamic*
    no-export-dynamic dynamic-list version-script undefined-version no-undefined-version soname build-id
    hash-style strip-* discard-* emit-relocs unique compress-debug-sections threads error-limit
    fatal-warnings no-fatal-warnings warn-* no-warn-* color-diagnostics no-color-diagnostics demangle
    no-demangle lto-* no-lto-* thinlto-jobs disable-verify passes mcpu march mattr mtriple
    codegen-opt-level preserve-*-uselistorder arch feature gpu-name compile-only output-file opt-level
    generate-line-info lineinfo device-debug debug maxrregcount dont-merge-basicblocks return-at-end
    suppress-stack-size-warning disable-warnings eh-frame-hdr ( ) x X melf64_amdgpu Bshareable
    module-summary extensible-whole-program fmad dlcm dscm def-load-cache def-store-cache
    allow-expensive-optimizations register-usage-level";

/// What lld takes after `-plugin-opt=`, besides LLVM's options.
const PLUGIN_OPTIONS: &str = "
    O0 O1 O2 O3 mcpu mattr lto-partitions thinlto jobs emit-llvm emit-asm obj-path disable-verify";

/// LLVM's options, as `-mllvm` takes them, besides those that kiln's table gives to units.
const LLVM_OPTIONS: &str = "
    amdgpu-* amdhsa-* nvptx-* nvvm-* openmp-* attributor-* inline* unroll-* pragma-unroll-* vectorize-* slp-*
    enable-* disable-* force-* misched* sgpr-regalloc vgpr-regalloc greedy-* structurizecfg-* simplifycfg-*
    instcombine-* licm-* loop-* lsr-* gvn-* sroa-* import-* internalize-public-api-list global-isel* mattr
    mcpu fp-contract function-sections data-sections generate-arange-section verify-* print-regusage
    passes pass-remarks pass-remarks-missed pass-remarks-analysis";

/// A job's files must lie in its own folder, on any worker.
pub fn check_names<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let is_plain = |name: &str| !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\0']);
    names
        .find(|name| !is_plain(name))
        .map_or(Ok(()), |name| Err(format!("{name:?} is not a plain file name")))
}

/// Names the first word that is not allowed. `inputs` are the names of the job's files.
pub fn check_options<'a>(action: &Action, mut inputs: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let forbidden = match action {
        Action::Programs(steps) => steps.iter().find_map(|step| forbidden_argument(&step.args)),
        Action::Library(LibraryTask::Disassemble) => None,
        Action::Library(LibraryTask::Lower { passes, options, .. }) => {
            let option = options.iter().find(|option| !stays_inside(option) || !is_llvm_option(option));
            option.or(Some(passes).filter(|passes| !stays_inside(passes))).map(String::as_str)
        }
    };
    // The loader would take such a file for a part of the program.
    let forbidden = forbidden.or_else(|| inputs.find(|name| name.starts_with("lib") && name.contains(".so")));
    forbidden.map_or(Ok(()), |word| Err(format!("a farm's workers do not allow `{word}`")))
}

fn forbidden_argument(arguments: &[String]) -> Option<&str> {
    let mut words = arguments.iter().map(String::as_str);
    while let Some(mut word) = words.next() {
        let allowed = match word.trim_start_matches('-').split_once('=') {
            _ if !word.starts_with('-') => true,
            None if word.trim_start_matches('-') == "mllvm" => {
                word = words.next().unwrap_or(word);
                is_llvm_option(word)
            }
            None if word.trim_start_matches('-') == "plugin-opt" => {
                word = words.next().unwrap_or(word);
                is_plugin_option(word)
            }
            Some(("mllvm", option)) => is_llvm_option(option),
            Some(("plugin-opt", option)) => is_plugin_option(option),
            _ => is_listed(word.trim_start_matches('-'), OPTIONS) || is_llvm_option(word),
        };
        if !allowed || !stays_inside(word) {
            return Some(word);
        }
    }
    None
}

fn stays_inside(word: &str) -> bool {
    !word.contains('/') && word.split(['=', ',']).all(|piece| piece != ".." && !piece.starts_with('@'))
}

fn is_plugin_option(word: &str) -> bool {
    is_llvm_option(word) || is_listed(word, PLUGIN_OPTIONS)
}

fn is_llvm_option(word: &str) -> bool {
    llvm_effect(word).acts_on_units()
        || word.starts_with('-') && is_listed(word.trim_start_matches('-'), LLVM_OPTIONS)
}

fn is_listed(option: &str, list: &str) -> bool {
    let name = option.split('=').next().unwrap_or(option);
    list.split_whitespace().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == pattern,
    })
}

#[cfg(test)]
mod tests {
    use kiln_job::{Step, Tool};

    use super::*;

    fn check(line: &str) -> Result<(), String> {
        let step = Step { tool: Tool::Lld, args: line.split_whitespace().map(Into::into).collect() };
        check_options(&Action::Programs(vec![step]), ["a.o"].into_iter())
    }

    #[test]
    fn the_usual_words_pass() {
        check(
            "-m elf64_amdgpu --no-undefined -shared -plugin-opt=-amdgpu-internalize-symbols -plugin-opt=O3
             -plugin-opt=mcpu=gfx90a -plugin-opt=mattr=+xnack,-sramecc --lto-CGO3 --lto-partitions=8 -r
             --lto-obj-path=unit.o -plugin-opt=-debugger-tune=gdb -mllvm -print-regusage -u _Z1kv --whole-archive a.o -passes=lto<O3> -S
             -mcpu=sm_90 --codegen-opt-level=3 -arch sm_90 -c -O3 -( archive-0.a -) -X -o out",
        )
        .unwrap();
    }

    #[test]
    fn plugins_scripts_and_paths_are_named_and_refused() {
        for word in [
            "--load-pass-plugin=a.o",
            "-plugin=a.o",
            "-plugin-opt=-load=a.o",
            "--mllvm=-load=a.o",
            "--error-handling-script=a.o",
            "--ptxas-path=a.o",
            "--lto-obj-path=../x",
            "--version-script=/x",
            "--mllvm=@a.o",
            "@a.o",
            "/x.o",
            "-lc",
            "-L..",
        ] {
            assert!(check(&format!("-shared {word} a.o")).unwrap_err().contains(word), "{word}");
        }
        assert!(check("-mllvm -load=a.o").is_err() && check("-mllvm -shared").is_err());
        assert!(["../a", "/a", "..", ""].iter().all(|name| check_names([*name].into_iter()).is_err()));
    }
}
