//! Whether a command can hold a device link. Every command of a build pays for this, so it starts
//! no process, and opens inputs only when the words leave the question open.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use kiln_offload::{archive, has_device_code, is_gpu_triple};
use kiln_reason::Reason;

use crate::host_inputs::host_inputs;
use crate::line::{CommandLine, Word, file_name, folders_in, programs_named};

const MAKE_NO_OBJECT: &[&str] = &[
    "-S",
    "-E",
    "-M",
    "-MM",
    "-fsyntax-only",
    "--precompile",
    "--analyze",
    "-cc1",
    "-cc1as",
    "-###",
    "--version",
    "--help",
    "-dumpmachine",
    "-dumpversion",
];
const STOP_AT_OBJECTS: &[&str] = &["-c", "--cuda-host-only", "--offload-host-only", "--genco"];
/// With `--hip-link` these link the device code and stop. Otherwise they link nothing.
pub const DEVICE_ONLY: &[&str] = &["--cuda-device-only", "--offload-device-only"];
pub const DEVICE_SOURCES: &[&str] = &["hip", "cu", "cuda", "hipi", "cui"];
pub const OTHER_SOURCES: &[&str] = &[
    "c", "cc", "cp", "cpp", "cxx", "c++", "C", "i", "ii", "cl", "ll", "s", "S", "f", "F", "for", "FOR",
    "fpp", "FPP", "f90", "F90", "f95", "F95", "f03", "F03", "f08", "F08",
];
/// Launchers that only cache compiles, and run any link as it is.
const COMPILER_CACHES: &[&str] = &["ccache", "sccache"];

pub enum Triage {
    NoLink,
    /// It may link, but not relocatable device code. The path is its output.
    OtherLink(Reason, PathBuf),
    Link(Candidate),
}

pub struct Candidate {
    /// With its response files read, and without a compiler cache before it.
    pub line: CommandLine,
    /// The same arguments as the user gave them.
    pub words: Vec<OsString>,
    /// The program's file, if it is clang or flang itself and not something wrapped round it.
    pub clang: Option<PathBuf>,
    pub compiles: bool,
    /// The command's own output is GPU code.
    pub direct: bool,
    /// If no stand-in runs, a device link has gone past kiln.
    pub certain: bool,
}

pub fn triage(original: &CommandLine) -> Result<Triage> {
    let expanded = if stops_before_linking(original) { None } else { Some(original.expanded()?) };
    let Some(mut line) = expanded.filter(|line| !stops_before_linking(line)) else {
        return Ok(Triage::NoLink);
    };
    let mut words = original.arguments.clone();
    if COMPILER_CACHES.contains(&line.name()) && words.first().is_some_and(|first| !first.starts_with("@")) {
        line.program = line.arguments.remove(0);
        words.remove(0);
    }
    let other_link = |why| Ok(Triage::OtherLink(why, line.output().unwrap_or("a.out".as_ref()).into()));
    if line.name() == "nvcc" {
        return other_link(Reason::LinkedByNvcc);
    }

    let program = Program::named(&line.program);
    let clang = if let Program::Clang(path) = &program { Some(path.clone()) } else { None };
    let direct = line
        .values("-target", "--target=")
        .last()
        .and_then(|triple| triple.to_str())
        .is_some_and(is_gpu_triple)
        || line.name().split_once("-clang").is_some_and(|(triple, _)| is_gpu_triple(triple));
    let openmp = line.has_prefix("-fopenmp-targets=")
        || line.has_prefix("-fopenmp") && line.has_prefix("--offload-arch");
    let relocatable = direct || openmp || line.has("-fgpu-rdc") || line.has("-fcuda-rdc");
    let hinted = relocatable
        || ["--hip-link", "--offload-", "--config"].iter().any(|flag| line.has_prefix(flag))
        || std::env::var_os("CCC_OVERRIDE_OPTIONS").is_some();
    // A wrapper may add the flags itself, so only its inputs can tell.
    let may_be_wrapper = matches!(program, Program::Other) && line.output().is_some();
    if !hinted && !may_be_wrapper {
        return other_link(Reason::NoDeviceLink);
    }

    let language_is = |known: &[&str]| {
        let extensions = line.arguments.iter().filter_map(|word| Path::new(word).extension());
        extensions.chain(line.values("-x", "-x")).filter_map(OsStr::to_str).any(|name| known.contains(&name))
    };
    let compiles = language_is(DEVICE_SOURCES) || language_is(OTHER_SOURCES);
    let compiles_device_code = language_is(DEVICE_SOURCES) || compiles && openmp;
    if !(direct && compiles
        || compiles_device_code && (relocatable || clang.is_none())
        || reads_device_code(&line)?)
    {
        return other_link(Reason::NoRelocatableInput);
    }
    // clang itself always finds a stand-in, unless it is told to look elsewhere.
    let may_be_missed =
        clang.is_none() || direct && (line.has_prefix("--ld-path=") || line.has_prefix("-fuse-ld=/"));
    Ok(Triage::Link(Candidate {
        line,
        words,
        clang,
        compiles,
        direct,
        certain: relocatable && may_be_missed,
    }))
}

fn stops_before_linking(line: &CommandLine) -> bool {
    makes_no_object(line)
        || has_own_word(line, |word| {
            STOP_AT_OBJECTS.iter().any(|flag| word == flag)
                || DEVICE_ONLY.iter().any(|flag| word == flag) && !line.has("--hip-link")
        })
}

pub fn makes_no_object(line: &CommandLine) -> bool {
    has_own_word(line, |word| {
        MAKE_NO_OBJECT.iter().any(|flag| word == flag)
            || word.starts_with("-print-")
            || word.starts_with("--print-")
    })
}

/// `-Xlinker -E` is for the linker.
pub fn has_own_word(line: &CommandLine, is_wanted: impl Fn(&OsString) -> bool) -> bool {
    let previous = std::iter::once(&line.program).chain(&line.arguments);
    let hands_on = |word: &OsString| {
        word.starts_with("-X") || ["-mllvm", "-mmlir", "-o"].iter().any(|flag| word == flag)
    };
    previous.zip(&line.arguments).any(|(previous, word)| !hands_on(previous) && is_wanted(word))
}

/// What a command's program is.
pub enum Program {
    /// clang or flang itself, with its file.
    Clang(PathBuf),
    Gcc,
    Other,
}

impl Program {
    pub fn named(name: &OsStr) -> Self {
        let program = programs_named(name).next();
        let real = program.as_deref().and_then(|path| fs::canonicalize(path).ok()).unwrap_or_default();
        match program {
            Some(program) if is_clang(&real) => Self::Clang(program),
            _ if is_gcc(&real) => Self::Gcc,
            _ => Self::Other,
        }
    }
}

fn is_clang(real: &Path) -> bool {
    let stem = file_name(real).trim_end_matches(|c: char| c.is_ascii_digit() || ".-+".contains(c));
    let mut magic = [0; 4];
    ["clang", "flang", "flang-new", "amdclang", "amdllvm"].contains(&stem)
        && File::open(real).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"\x7fELF"
}

fn is_gcc(real: &Path) -> bool {
    file_name(real).split('-').any(|part| ["gcc", "g++", "gfortran"].contains(&part))
}

fn reads_device_code(line: &CommandLine) -> Result<bool> {
    // The old driver takes device code from an archive even where a shared library hides it.
    let inputs = host_inputs(&line.with_linker_words()?, &folders_in("LIBRARY_PATH"), &["a"]);
    Ok(inputs.iter().any(|input| match kiln_offload::map(&input.path) {
        Ok(file) if archive::is_archive(&file) => archive::members(&input.path, &file)
            .map_or(true, |members| members.iter().any(|member| has_device_code(&member.data))),
        Ok(file) => has_device_code(&file),
        Err(_) => false,
    }))
}
