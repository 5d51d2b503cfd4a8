//! Reads a device linker's command line into a link that can be done anywhere: one that names every
//! file by its content, and writes nothing but its output.

mod options;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytes::Bytes;
use kiln_job::Tool;
use kiln_link::{Route, Target, TargetId};
use kiln_offload::archive;
use kiln_offload::bitcode::{SymbolTable, is_bitcode};
use kiln_toolchain::{Memory, Toolchain};

use self::options::{Meaning, meanings};
use crate::command::{CommandLine, find_library, host_inputs, programs_named};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    Lld,
    NvlinkWrapper,
}

#[derive(Clone)]
pub struct Module {
    /// What the user calls it.
    pub name: String,
    pub data: Bytes,
}

#[derive(Clone)]
pub enum Input {
    File(Module),
    Archive(Vec<Module>),
}

#[derive(Clone)]
pub enum Part {
    Word(String),
    FileOption(String, Module),
    Input(Input),
}

/// A device link, with its files' bytes.
pub struct Request {
    pub toolchain: Toolchain,
    pub target: Target,
    pub linker: Tool,
    pub parts: Vec<Part>,
    /// Give the stock link's bytes, whatever the settings say.
    pub exact: bool,
}

pub enum Reading {
    Portable(Portable),
    Local(Local),
}

pub struct Portable {
    pub flavor: Flavor,
    pub program: PathBuf,
    pub cuda: Option<PathBuf>,
    pub target: Target,
    pub parts: Vec<Part>,
    pub output: PathBuf,
    /// The files that it reads, for `--dependency-file`.
    pub paths: Vec<PathBuf>,
}

/// A link that the stock linker must do on this machine.
pub struct Local {
    pub target: TargetId,
    /// `Passthrough` if there is nothing to lower, else `Whole`.
    pub route: Route,
    pub reason: String,
}

impl Local {
    pub fn whole(target: TargetId, why: impl std::fmt::Display) -> Self {
        Self { target, route: Route::Whole, reason: format!("{why}, so the stock linker ran here, uncached") }
    }

    pub fn without_bitcode(target: TargetId) -> Self {
        Self {
            target,
            route: Route::Passthrough,
            reason: "the device link has no bitcode to lower".to_owned(),
        }
    }
}

impl Input {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.to_string_lossy().into_owned();
        let data = kiln_offload::map(path).with_context(|| format!("cannot read {name}"))?;
        if !archive::is_archive(&data) {
            return Ok(Self::File(Module { name, data }));
        }
        let members = archive::members(path, &data).context(name)?;
        Ok(Self::Archive(
            members.into_iter().map(|member| Module { name: member.name, data: member.data }).collect(),
        ))
    }

    pub fn modules(&self) -> &[Module] {
        match self {
            Self::File(module) => std::slice::from_ref(module),
            Self::Archive(members) => members,
        }
    }
}

impl Portable {
    pub fn request(&self, memory: &Memory) -> Result<Request> {
        let (toolchain, linker) = match self.flavor {
            Flavor::Lld => (Toolchain::of_lld(&self.program, memory)?, Tool::Lld),
            Flavor::NvlinkWrapper => {
                let program = self.program.canonicalize()?;
                let cuda = self
                    .cuda
                    .clone()
                    .or_else(cuda_on_path)
                    .context("no --cuda-path, and no ptxas on PATH")?;
                (
                    Toolchain::discover(program.parent().unwrap_or(&program), Some(&cuda), memory)?,
                    Tool::NvlinkWrapper,
                )
            }
        };
        Ok(Request {
            toolchain,
            target: self.target.clone(),
            linker,
            parts: self.parts.clone(),
            exact: false,
        })
    }
}

pub fn cuda_on_path() -> Option<PathBuf> {
    Some(programs_named("ptxas".as_ref()).next()?.parent()?.parent()?.into())
}

pub fn read(flavor: Flavor, line: &CommandLine, open: &dyn Fn(&Path) -> Result<Input>) -> Result<Reading> {
    let target = target_id(flavor, line);
    let local = |why: String| Ok(Reading::Local(Local::whole(target.clone(), why)));
    let folders = [line.values("-L", "-L"), line.values("--library-path", "--library-path=")].concat();
    let (mut parts, mut paths, mut output, mut cuda) = (Vec::new(), Vec::new(), PathBuf::from("a.out"), None);

    let mut extensions: &[&str] = if flavor == Flavor::Lld { &["so", "a"] } else { &["a"] };
    for meaning in meanings(&line.arguments) {
        let path = match meaning {
            Meaning::Words(words) => {
                if ["-Bstatic", "-static", "--static"].contains(&words[0].as_str()) {
                    extensions = &["a"];
                }
                parts.extend(words.into_iter().map(Part::Word));
                continue;
            }
            Meaning::Reads(prefix, path) => {
                let Ok(data) = kiln_offload::map(path) else {
                    return local(format!("{} is unreadable", path.display()));
                };
                parts.push(Part::FileOption(prefix, Module { name: path.to_string_lossy().into(), data }));
                paths.push(path.into());
                continue;
            }
            Meaning::Output(path) => {
                output = path.into();
                continue;
            }
            Meaning::Cuda(path) => {
                cuda = Some(path.into());
                continue;
            }
            Meaning::Nothing => continue,
            Meaning::Local(why) => return local(why),
            Meaning::Input(path) if is_real(path) && !path.is_file() => {
                return local(format!("there is no file {}", path.display()));
            }
            Meaning::Input(path) => path.into(),
            Meaning::Library(name) => match find_library(name, &folders, extensions) {
                Some(path) => path,
                None => return local(format!("-l{} is not in any -L folder", name.display())),
            },
        };
        let input = open(&path)?;
        if let Some(foreign) = input.modules().iter().find(|module| !can_travel(flavor, module)) {
            return local(format!("{} is neither bitcode nor a GPU object", foreign.name));
        }
        if input.modules().iter().any(|module| !module.data.is_empty()) {
            parts.push(Part::Input(input));
        }
        paths.push(path);
    }

    let Some(bitcode) = first_bitcode(&parts) else {
        return Ok(Reading::Local(Local::without_bitcode(target)));
    };
    let usual = if flavor == Flavor::Lld { "amdgcn-amd-amdhsa" } else { "nvptx64-nvidia-cuda" };
    let table = SymbolTable::read(&bitcode.data).with_context(|| bitcode.name.clone())?;
    let target = Target { triple: table.map_or(usual, |table| table.triple).to_owned(), id: target };
    Ok(Reading::Portable(Portable {
        flavor,
        program: line.program.clone().into(),
        cuda,
        target,
        parts,
        output,
        paths,
    }))
}

/// Inputs that are only in memory have names that no file system takes.
fn is_real(path: &Path) -> bool {
    !path.as_os_str().as_bytes().contains(&0)
}

/// Linker scripts name more files, and a shared library's name ends up in the output.
fn can_travel(flavor: Flavor, module: &Module) -> bool {
    const RELOCATABLE: u16 = 1;
    let machine: u16 = if flavor == Flavor::Lld { 224 } else { 190 };
    let kind_and_machine = [RELOCATABLE.to_le_bytes(), machine.to_le_bytes()].concat();
    let data = &module.data;
    data.is_empty()
        || is_bitcode(data)
        || data.starts_with(b"\x7fELF") && data.get(16..20) == Some(&kind_and_machine)
}

fn first_bitcode(parts: &[Part]) -> Option<&Module> {
    let mut modules =
        parts.iter().flat_map(|part| if let Part::Input(input) = part { input.modules() } else { &[] });
    modules.find(|module| is_bitcode(&module.data))
}

/// The value of one of lld's LTO options, however it is spelled.
fn lto_values<'a>(line: &'a CommandLine, name: &'a str) -> impl Iterator<Item = &'a str> {
    let words = line.arguments.iter().filter_map(|word| word.to_str());
    words.filter_map(move |word| {
        let word = word.trim_start_matches('-');
        word.strip_prefix("plugin-opt=").unwrap_or(word).trim_start_matches('-').strip_prefix(name)
    })
}

pub fn target_id(flavor: Flavor, line: &CommandLine) -> TargetId {
    let architecture = || {
        [line.values("-arch", "-arch="), line.values("--arch", "--arch=")]
            .concat()
            .pop()
            .and_then(OsStr::to_str)
    };
    let processor = if flavor == Flavor::Lld { lto_values(line, "mcpu=").last() } else { architecture() };
    let mut id = processor.unwrap_or("generic").to_owned();
    for feature in ["sramecc", "xnack"] {
        let settings = lto_values(line, "mattr=").flat_map(|list| list.split(','));
        if let Some(sign) = settings.filter_map(|setting| setting.strip_suffix(feature)).last()
            && !id.contains(feature)
        {
            id = format!("{id}:{feature}{sign}");
        }
    }
    TargetId(id)
}

/// Whether two target IDs name one processor, and disagree on no feature.
pub fn can_run_together(one: &str, other: &str) -> bool {
    let opposed =
        |a: &str, b: &str| a != b && a.trim_end_matches(['+', '-']) == b.trim_end_matches(['+', '-']);
    one.split(':').next() == other.split(':').next()
        && !one.split(':').any(|a| other.split(':').any(|b| opposed(a, b)))
}

/// Whether lld is being asked for AMD GPU code, and not for the host's.
pub fn is_for_amd_gpu(line: &CommandLine) -> bool {
    let is_amd_bitcode = |module: &Module| {
        is_bitcode(&module.data)
            && SymbolTable::read(&module.data)
                .ok()
                .flatten()
                .is_some_and(|table| table.triple.starts_with("amdgcn"))
    };
    if let Some(emulation) = line.arguments.windows(2).rfind(|pair| pair[0] == "-m") {
        return emulation[1] == "elf64_amdgpu";
    }
    lto_values(line, "mcpu=gfx").next().is_some()
        || (host_inputs(line, &[], &["a"]).iter().take(2)).any(|input| {
            Input::read(&input.path).is_ok_and(|input| input.modules().iter().any(is_amd_bitcode))
        })
}
