//! A toolchain as a folder among an action's inputs.
//!
//! The folder holds the programs, every library that they load, and the loader itself. A program
//! is started through that loader, so nothing on the engine's worker takes part but its kernel.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;

use kiln_job::Tool;
use kiln_toolchain::Toolchain;
use object::{Object, ObjectSection, ReadCache};

use crate::api::{Digest, Directory, DirectoryNode, FileNode};
use crate::blob::Blob;

pub const FOLDER: &str = "kiln-toolchain";

pub struct ShippedToolchain {
    pub folder: Digest,
    pub blobs: Vec<Blob>,
    commands: BTreeMap<Tool, Vec<String>>,
}

impl ShippedToolchain {
    /// Reads every file of the toolchain.
    pub fn new(toolchain: &Toolchain) -> io::Result<Self> {
        let mut programs = BTreeMap::new();
        let mut commands = BTreeMap::new();
        for tool in toolchain.tools() {
            let Some(path) = toolchain.program(tool) else { continue };
            programs.insert(tool.program_name().to_owned(), path);
            commands.insert(tool, command(tool, path)?);
        }
        let libraries = toolchain.files().filter(|path| !programs.values().any(|program| program == path));
        let libraries = libraries.map(|path| (file_name(path), path)).collect();

        let mut blobs = Vec::new();
        let mut directories = Vec::new();
        for (name, files) in [("bin", programs), ("lib", libraries)] {
            let digest = add_folder(files, &mut blobs)?;
            directories.push(DirectoryNode { name: name.into(), digest: Some(digest) });
        }
        let top = Blob::of_message(&Directory { directories, ..Default::default() });
        let folder = top.digest.clone();
        blobs.push(top);
        if !toolchain.is_current() {
            return Err(io::Error::other("its files have changed"));
        }
        Ok(Self { folder, blobs, commands })
    }

    /// The words that come before a step's own arguments.
    pub fn command(&self, tool: Tool) -> Option<&[String]> {
        self.commands.get(&tool).map(Vec::as_slice)
    }
}

fn add_folder(files: BTreeMap<String, &Path>, blobs: &mut Vec<Blob>) -> io::Result<Digest> {
    let mut folder = Directory::default();
    for (name, path) in files {
        let blob = Blob::of_file(path)?;
        let digest = Some(blob.digest.clone());
        folder.files.push(FileNode { name, digest, is_executable: true, node_properties: None });
        blobs.push(blob);
    }
    let folder = Blob::of_message(&folder);
    let digest = folder.digest.clone();
    blobs.push(folder);
    Ok(digest)
}

fn command(tool: Tool, program: &Path) -> io::Result<Vec<String>> {
    let mut words = Vec::new();
    if let Some(loader) = loader_name(program)? {
        words.extend([format!("{FOLDER}/lib/{loader}"), "--library-path".into(), format!("{FOLDER}/lib")]);
    }
    words.push(format!("{FOLDER}/bin/{}", tool.program_name()));
    if tool == Tool::NvlinkWrapper {
        words.push(format!("--cuda-path={FOLDER}"));
    }
    Ok(words)
}

/// `None` for a static program.
fn loader_name(program: &Path) -> io::Result<Option<String>> {
    let file = ReadCache::new(File::open(program)?);
    let elf = object::File::parse(&file)
        .map_err(|_| io::Error::other(format!("{} is not an ELF program", program.display())))?;
    let path = elf.section_by_name(".interp").and_then(|section| section.data().ok());
    Ok(path.map(|path| file_name(Path::new(String::from_utf8_lossy(path).trim_end_matches('\0')))))
}

fn file_name(path: &Path) -> String {
    path.file_name().map(OsStr::to_string_lossy).unwrap_or_default().into()
}
