//! Reads a device linker's command line into a link that can be done anywhere: one that names every
//! file by its content, and writes nothing but its output.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytes::Bytes;
use kiln_digest::Digest;
use kiln_link::{CommandReader, File, LinkCommand, Linker, Route, Target, TargetId};
use kiln_offload::bitcode::{SymbolTable, is_bitcode};
use kiln_offload::is_amd_triple;
use kiln_options::{Effect, Item, Parsed};
use kiln_reason::{Detours, GivenUp, Reason};
use kiln_toolchain::{Memory, Toolchain};

use crate::host_inputs::{find_library, host_inputs};
use crate::identified::identified;
use crate::input::{InputFile, Member};
use crate::line::{CommandLine, Word, programs_named};

/// A device link, with its files' bytes.
pub struct LoadedLink {
    pub toolchain: Toolchain,
    pub target: Target,
    pub command: LinkCommand,
    pub contents: HashMap<Digest, Bytes>,
    /// Give the stock link's bytes, whatever the settings say.
    pub exact: bool,
}

pub enum Reading {
    Portable(Box<Portable>),
    Local(Local),
}

pub struct Portable {
    pub request: LoadedLink,
    pub output: PathBuf,
    pub dependency_file: Option<PathBuf>,
    /// The files that it reads, in the order in which lld does.
    pub paths: Vec<PathBuf>,
}

/// A link that the user's own linker must do.
pub struct Local {
    pub target: TargetId,
    /// `Passthrough` if there is nothing to lower, else `Whole`.
    pub route: Route,
    pub detours: Detours,
}

impl Local {
    pub fn whole(target: TargetId, reason: Reason) -> Self {
        Self { target, route: Route::Whole, detours: Detours::one(GivenUp::Cache, reason) }
    }

    pub fn without_bitcode(target: TargetId) -> Self {
        Self { target, route: Route::Passthrough, detours: Detours::one(GivenUp::Kiln, Reason::NoBitcode) }
    }
}

/// Gives the linker's inputs, which need not be files yet.
pub type Open<'a> = &'a dyn Fn(&Path) -> Result<InputFile>;

/// `line` has its response files read.
pub fn read(linker: Linker, line: &CommandLine, open: Open<'_>, memory: &Memory) -> Result<Reading> {
    let mut reader = Reader::new(linker, open);
    let items = linker.parse(reader.after_flavor(line));
    let folders = items.iter().filter_map(|item| match item {
        Item::Option(option) if option.effect == Effect::LibraryFolder => Some(option.value),
        _ => None,
    });
    reader.folders = folders.collect();
    for item in &items {
        match item {
            Item::Input(path) => reader.input(path.as_ref()),
            Item::Option(option) => reader.option(option),
        }
    }
    reader.finish(line.program.as_ref(), memory)
}

/// Follows the options that name places, and hands the others to a [`CommandReader`].
struct Reader<'a> {
    linker: Linker,
    open: Open<'a>,
    command: CommandReader,
    folders: Vec<&'a OsStr>,
    is_static: bool,
    contents: HashMap<Digest, Bytes>,
    first_bitcode: Option<Member>,
    /// Those that options name, and the inputs.
    paths: [Vec<PathBuf>; 2],
    has_thin_archive: bool,
    output: &'a OsStr,
    dependency_file: Option<&'a OsStr>,
    cuda: Option<&'a OsStr>,
}

impl<'a> Reader<'a> {
    fn new(linker: Linker, open: Open<'a>) -> Self {
        Self {
            linker,
            open,
            command: CommandReader::new(linker),
            folders: Vec::new(),
            is_static: linker != Linker::Lld,
            contents: HashMap::new(),
            first_bitcode: None,
            paths: Default::default(),
            has_thin_archive: false,
            output: "a.out".as_ref(),
            dependency_file: None,
            cuda: None,
        }
    }

    /// Under the name `lld`, the first two words say which of its linkers is meant.
    fn after_flavor<'l>(&mut self, line: &'l CommandLine) -> &'l [OsString] {
        match &line.arguments[..] {
            [option, flavor, rest @ ..]
                if self.linker == Linker::Lld && option == "-flavor" && flavor == "gnu" =>
            {
                rest
            }
            all => {
                if line.name().starts_with("lld") {
                    self.command.refuse(Reason::NoFlavor);
                }
                all
            }
        }
    }

    fn option(&mut self, option: &Parsed<'a>) {
        let value = option.value;
        let is_plain_place = !value.is_empty() && value != "-" && !value.starts_with("=");
        match option.effect {
            Effect::UnusedPlugin => {}
            Effect::LibraryFolder if is_plain_place => {}
            Effect::Output if is_plain_place => self.output = value,
            Effect::DependencyFile if is_plain_place => self.dependency_file = Some(value),
            Effect::CudaFolder if is_plain_place => self.cuda = Some(value),
            Effect::Library => {
                let extensions: &[&str] = if self.is_static { &["a"] } else { &["so", "a"] };
                match find_library(value, &self.folders, extensions) {
                    Some(path) => self.input(&path),
                    None => self.command.refuse(Reason::UnreadableFile { file: option.spelling() }),
                }
            }
            Effect::Reads(readable) => match map_file(value.as_ref()).filter(|data| readable.admits(data)) {
                Some(data) => {
                    let file = self.file(&Member { name: value.display().to_string(), data });
                    self.command.file_option(option, file);
                    self.paths[0].push(value.into());
                }
                None => self.command.refuse(Reason::FileMustStay { option: option.spelling() }),
            },
            effect => {
                self.is_static = if let Effect::StaticOnly(is_on) = effect { is_on } else { self.is_static };
                self.command.option(option);
            }
        }
    }

    fn input(&mut self, path: &Path) {
        // After an unknown option, this may be its value.
        if self.command.has_refused() {
            return;
        }
        // A pipe can be read only once, and the user's linker may need it.
        let input = Some(path)
            .filter(|path| path.is_file() || !path.exists())
            .and_then(|path| (self.open)(path).ok());
        let Some(input) = input else {
            return self.command.refuse(Reason::UnreadableFile { file: path.display().to_string() });
        };
        self.paths[1].push(path.into());
        // The bundler leaves an empty file for an object with no device code.
        if matches!(&input, InputFile::Single(member) if member.data.is_empty()) || input.members().is_empty()
        {
            return;
        }
        if let Some(foreign) = input.members().iter().find(|member| !can_travel(self.linker, member)) {
            return self.command.refuse(Reason::ForeignInput { file: foreign.name.clone() });
        }
        if self.first_bitcode.is_none() {
            self.first_bitcode = input.members().iter().find(|member| is_bitcode(&member.data)).cloned();
        }
        match &input {
            InputFile::Single(member) => {
                let file = self.file(member);
                self.command.input(file);
            }
            InputFile::Archive { members, is_thin } => {
                self.has_thin_archive |= is_thin;
                let files = members.iter().map(|member| self.file(member)).collect();
                self.command.archive(files);
            }
        }
    }

    fn file(&mut self, member: &Member) -> File {
        let digest = Digest::of(&member.data);
        self.contents.insert(digest, member.data.clone());
        File { name: member.name.clone(), digest }
    }

    fn finish(mut self, program: &Path, memory: &Memory) -> Result<Reading> {
        if self.dependency_file.is_some() && self.has_thin_archive {
            self.command.refuse(Reason::OptionActsOutside { option: "--dependency-file".into() });
        }
        let id = self.command.target_id();
        let local = |reason| Ok(Reading::Local(Local::whole(id.clone(), reason)));
        let command = match self.command.finish() {
            Ok(command) => command,
            Err(reason) => return local(reason),
        };
        let Some(bitcode) = self.first_bitcode else { return Ok(Reading::Local(Local::without_bitcode(id))) };
        let Ok(table) = SymbolTable::read(&bitcode.data) else {
            return local(Reason::NotBitcode { file: bitcode.name });
        };
        let (toolchain, usual_triple) = match self.linker {
            Linker::Lld => (Toolchain::of_lld(program, memory), "amdgcn-amd-amdhsa"),
            Linker::NvlinkWrapper => {
                let (program, cuda) =
                    (program.canonicalize()?, self.cuda.map(Into::into).or_else(cuda_on_path));
                let Some(cuda) = cuda else { return local(Reason::NoCuda) };
                (
                    Toolchain::discover(program.parent().unwrap_or(&program), Some(&cuda), memory),
                    "nvptx64-nvidia-cuda",
                )
            }
        };
        let toolchain = match identified(toolchain)? {
            Ok(toolchain) => toolchain,
            Err(reason) => return local(reason),
        };
        let target = Target { triple: table.map_or(usual_triple, |table| table.triple).to_owned(), id };
        Ok(Reading::Portable(Box::new(Portable {
            request: LoadedLink { toolchain, target, command, contents: self.contents, exact: false },
            output: self.output.into(),
            dependency_file: self.dependency_file.map(Into::into),
            paths: self.paths.concat(),
        })))
    }
}

fn map_file(path: &Path) -> Option<Bytes> {
    path.is_file().then(|| kiln_offload::map(path).ok())?
}

fn cuda_on_path() -> Option<PathBuf> {
    Some(programs_named("ptxas".as_ref()).next()?.parent()?.parent()?.into())
}

/// Linker scripts name more files, and a shared library's name ends up in the output.
fn can_travel(linker: Linker, member: &Member) -> bool {
    const RELOCATABLE: u16 = 1;
    let machine: u16 = if linker == Linker::Lld { 224 } else { 190 };
    let kind_and_machine = [RELOCATABLE.to_le_bytes(), machine.to_le_bytes()].concat();
    let data = &member.data;
    is_bitcode(data) || data.starts_with(b"\x7fELF") && data.get(16..20) == Some(&kind_and_machine)
}

/// Whether lld is being asked for AMD GPU code, and not for the host's.
pub fn is_for_amd_gpu(line: &CommandLine) -> bool {
    let items = Linker::Lld.parse(&line.arguments);
    let last = |effect| {
        items.iter().rev().find_map(|item| match item {
            Item::Option(option) if option.effect == effect => Some(option.value),
            _ => None,
        })
    };
    let is_amd_bitcode = |member: &Member| {
        is_bitcode(&member.data)
            && SymbolTable::read(&member.data).ok().flatten().is_some_and(|table| is_amd_triple(table.triple))
    };
    if let Some(emulation) = last(Effect::Emulation) {
        return emulation == "elf64_amdgpu";
    }
    last(Effect::Processor).is_some_and(|processor| processor.starts_with("gfx"))
        || (host_inputs(line, &[], &["a"]).iter().take(2)).any(|input| {
            InputFile::read(&input.path).is_ok_and(|input| input.members().iter().any(is_amd_bitcode))
        })
}
