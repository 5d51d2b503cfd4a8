//! Whether a command can hold a compile of device code. Like [`triage`](crate::triage), it starts no process.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::driver_options::{Meaning, meanings};
use crate::line::{CommandLine, Word};
use crate::triage::{DEVICE_ONLY, DEVICE_SOURCES, OTHER_SOURCES, Program, has_own_word, makes_no_object};

pub enum CompileTriage {
    NoCompile,
    /// It may start clang, with any options.
    Wrapper,
    Compile(Compile),
}

pub struct Compile {
    /// With its response files read.
    pub line: CommandLine,
    pub output: PathBuf,
    pub links: bool,
}

/// A quick look at the words alone, so that no other command pays for reading the settings.
pub fn may_compile(original: &CommandLine) -> bool {
    let is_hint = |word: &OsString| {
        word.starts_with("@")
            || word.starts_with("-x")
            || has_extension(word, &[DEVICE_SOURCES, OTHER_SOURCES])
    };
    original.arguments.iter().any(is_hint) && !makes_no_object(original)
}

pub fn triage_compile(original: &CommandLine) -> CompileTriage {
    let Some(line) = original.expanded().ok().filter(may_compile) else { return CompileTriage::NoCompile };
    let sources: Vec<_> = sources(&line).into_iter().map(|index| &line.arguments[index]).collect();
    let is_for_gpu =
        line.values("-x", "-x").iter().any(|name| DEVICE_SOURCES.iter().any(|known| name == known))
            || sources.iter().any(|source| has_extension(source, &[DEVICE_SOURCES]))
            || line.has_prefix("--offload-arch")
            || line.has_prefix("-fopenmp-targets=");
    let Some(first) = sources.first() else { return CompileTriage::NoCompile };
    match Program::named(&line.program) {
        Program::Other if line.name() != "nvcc" => CompileTriage::Wrapper,
        Program::Clang(_) if is_for_gpu && !line.name().contains("flang") => {
            let links =
                !has_own_word(&line, |word| word == "-c" || DEVICE_ONLY.iter().any(|flag| word == flag));
            let object = || Path::new(Path::new(first).file_name().unwrap_or_default()).with_extension("o");
            let output =
                line.output().map_or_else(|| if links { "a.out".into() } else { object() }, Into::into);
            CompileTriage::Compile(Compile { line, output, links })
        }
        _ => CompileTriage::NoCompile,
    }
}

fn has_extension(word: &OsStr, lists: &[&[&str]]) -> bool {
    let extension = Path::new(word).extension().and_then(OsStr::to_str);
    extension.is_some_and(|extension| lists.iter().any(|list| list.contains(&extension)))
}

/// The places of the inputs that are compiled.
fn sources(line: &CommandLine) -> Vec<usize> {
    let (mut has_language, mut places) = (false, Vec::new());
    for (index, (word, meaning)) in line.arguments.iter().zip(meanings(&line.arguments)).enumerate() {
        match meaning {
            Meaning::Input if has_language || has_extension(word, &[DEVICE_SOURCES, OTHER_SOURCES]) => {
                places.push(index)
            }
            Meaning::Value if line.arguments[index - 1] == "-x" => has_language = word != "none",
            Meaning::Option if word.starts_with("-x") => has_language = word != "-xnone",
            _ => {}
        }
    }
    places
}

impl Compile {
    /// A command that links this compile's `object` alone, to show the kernels that come of its bitcode. What
    /// the host code lacks is no error.
    pub fn link_alone(&self, object: &Path, output: &Path) -> CommandLine {
        let words = self.line.arguments.iter().zip(meanings(&self.line.arguments));
        let options = words.filter(|(word, meaning)| *meaning != Meaning::Input && *word != "-c");
        let mut words: Vec<OsString> = options.map(|(word, _)| word.clone()).collect();
        let is_hip = !self.line.has_prefix("-fopenmp-targets=")
            && self.line.has("-fgpu-rdc")
            && !self.line.arguments.iter().any(|word| word.to_string_lossy().contains("=sm_"));
        words.extend(["--hip-link", "-no-hip-rt"].into_iter().filter(|_| is_hip).map(Into::into));
        words.extend(
            ["-Qunused-arguments", "-w", "-Wl,--unresolved-symbols=ignore-all", "-x", "none"].map(Into::into),
        );
        words.extend([object.into(), "-o".into(), output.into()]);
        CommandLine::new(&self.line.program, words)
    }
}
