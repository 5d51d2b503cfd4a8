//! Every option that a toolchain's programs list, read from their own help.

use std::process::Command;

use kiln_harness::{llvm_tool, stdout, succeed};

/// Parts of the names that are never drawn.
const LEFT_OUT: [&str; 7] = [
    // These open a viewer.
    "-view",
    "viewbfi",
    // These wait on a pipe for another program.
    "interactive",
    // These hand work to another program or machine, or ask a server.
    "distributor",
    "remote-compiler",
    "exec-on-",
    "debuginfod",
];

/// Most of LLVM's and clang's options are for other processors and languages. These get a share of
/// the draws to themselves.
const NEAR_GPU_LINKS: [&str; 14] = [
    "amdgpu", "gpu", "offload", "hip", "cuda", "openmp", "lto", "link", "inline", "unroll", "fp-", "math",
    "save-", "remark",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Flag,
    /// The name ends with `=`, if one is needed.
    Joined,
    Separate,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub name: String,
    pub form: Form,
    /// What the help calls the value, such as `<uint>`.
    pub hint: String,
    pub choices: Vec<String>,
}

/// One program's options.
pub struct OptionList {
    all: Vec<Listed>,
    near_gpu_links: Vec<Listed>,
}

impl OptionList {
    fn new(mut all: Vec<Listed>, at_least: usize) -> Self {
        all.retain(|option| !LEFT_OUT.iter().any(|part| option.name.contains(part)));
        assert!(all.len() >= at_least, "only {} options were found in a program's help", all.len());
        let is_near = |option: &&Listed| NEAR_GPU_LINKS.iter().any(|part| option.name.contains(part));
        Self { near_gpu_links: all.iter().filter(is_near).cloned().collect(), all }
    }

    pub fn draw(&self, random: &mut fastrand::Rng) -> &Listed {
        let list = if random.u8(..3) == 0 { &self.near_gpu_links } else { &self.all };
        let [first, second] = [(); 2].map(|()| &list[random.usize(..list.len())]);
        // Half of clang's list is warnings.
        if first.name.starts_with("-W") { second } else { first }
    }
}

pub struct Catalogue {
    pub linker: OptionList,
    pub llvm: OptionList,
    pub driver: OptionList,
    pub wrapper: OptionList,
}

impl Catalogue {
    pub fn of(release: u32) -> Self {
        let ask = |program, word| stdout(&succeed(Command::new(llvm_tool(release, program)).arg(word)));
        let mut driver = from_help(&ask("clang", "--help-hidden"));
        let undocumented = from_completions(&ask("clang", "--autocomplete=-"), &driver);
        driver.extend(undocumented);
        Self {
            linker: OptionList::new(from_help(&ask("ld.lld", "--help")), 250),
            llvm: OptionList::new(from_help(&ask("opt", "--help-hidden")), 1500),
            driver: OptionList::new(driver, 1500),
            wrapper: OptionList::new(from_help(&ask("clang-linker-wrapper", "--help-hidden")), 15),
        }
    }
}

fn from_help(help: &str) -> Vec<Listed> {
    let mut options = Vec::<Listed>::new();
    for line in help.lines() {
        let text = line.trim_start();
        let mut words = text.split(' ');
        let (first, second) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        match (line.len() - text.len(), first.strip_prefix('='), options.last_mut()) {
            (2, ..) if first.len() > 1 && first.starts_with('-') => options.push(listed(first, second)),
            (4, Some(choice), Some(option)) => option.choices.push(choice.replace("<empty>", "")),
            _ => {}
        }
    }
    options
}

/// Reads `--flag`, `-o <path>`, `--icf=all`, `--lto-O<level>`, `--lto=[full,thin]` or `--color[=<value>]`.
fn listed(first: &str, second: &str) -> Listed {
    let first = first.replace("[=", "=");
    let (name, hint, form) = match first.find(['<', '[']) {
        Some(at) => (&first[..at], &first[at..], Form::Joined),
        None if second.starts_with('<') => (&*first, second, Form::Separate),
        None => (&*first, "", Form::Flag),
    };
    let choices = hint.strip_prefix('[').map(|list| list.trim_end_matches(']').split(',').map(Into::into));
    Listed { name: name.into(), form, hint: hint.into(), choices: choices.into_iter().flatten().collect() }
}

fn from_completions(completions: &str, known: &[Listed]) -> Vec<Listed> {
    let known: std::collections::HashSet<_> = known.iter().map(|option| &*option.name).collect();
    let names = completions.lines().filter_map(|line| line.split('\t').next());
    let names = names.filter(|name| name.starts_with('-') && !known.contains(name));
    let form = |name: &str| if name.ends_with(['=', ',']) { Form::Joined } else { Form::Flag };
    names
        .map(|name| Listed { name: name.into(), form: form(name), hint: String::new(), choices: Vec::new() })
        .collect()
}
