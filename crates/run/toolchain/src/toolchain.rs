//! An installation with its identity, and the checks that its paths still mean that identity.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use kiln_digest::{Digest, KeyBuilder};
use kiln_job::{Identity, Manifest, ProgramDigests, Release, Tool, ToolchainId};
use serde::{Deserialize, Serialize};

use crate::error::{ToolchainError, unreadable};
use crate::installation::Installation;
use crate::libraries::{self, LIBRARY_PATH};
use crate::memory::{Memory, Watched};
use crate::{environment, genuine};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Toolchain {
    identity: Identity,
    installation: Installation,
    /// The loader's search path when the toolchain was identified. A daemon's may differ.
    library_path: Option<OsString>,
    loaded: BTreeSet<OsString>,
    /// For each program, those of `loaded` that are in its identity.
    llvm_libraries: BTreeMap<Tool, Vec<OsString>>,
    /// The files that were hashed.
    hashed: Watched,
    /// What decided which libraries the loader found.
    search: Watched,
}

impl Toolchain {
    /// The toolchain in `bin`, to do this process's own links: see [`Installation::in_folder`].
    pub fn discover(bin: &Path, cuda: Option<&Path>, memory: &Memory) -> Result<Self, ToolchainError> {
        Self::identify(Installation::in_folder(bin, cuda)?, memory)?.if_unaltered()
    }

    /// The same for this very lld, with the other programs from beside it.
    pub fn of_lld(lld: &Path, memory: &Memory) -> Result<Self, ToolchainError> {
        Self::identify(Installation::of_lld(lld)?, memory)?.if_unaltered()
    }

    /// A wrapper in place of a tool that a link can do without is left out.
    pub fn identify(installation: Installation, memory: &Memory) -> Result<Self, ToolchainError> {
        let library_path = environment::library_path();
        let mut key = KeyBuilder::new("identified toolchain");
        for (tool, path) in &installation.programs {
            key.text(tool.program_name()).bytes(path.as_bytes());
        }
        key.bytes(library_path.as_deref().unwrap_or_default().as_bytes());
        memory.recall_or(key.finish(), |watched| Self::read(installation, library_path, memory, watched))
    }

    pub fn id(&self) -> ToolchainId {
        self.identity.id()
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn tools(&self) -> BTreeSet<Tool> {
        self.installation.programs.keys().copied().collect()
    }

    pub fn program(&self, tool: Tool) -> Option<&Path> {
        self.installation.program(tool)
    }

    /// A command that is ready for the job's own arguments.
    pub fn command(&self, tool: Tool) -> Option<Command> {
        let mut command = self.installation.command(tool)?;
        match &self.library_path {
            Some(path) => command.env(LIBRARY_PATH, path),
            None => command.env_remove(LIBRARY_PATH),
        };
        Some(command)
    }

    /// By its linker's own account. `None` if that gives no version.
    pub fn release(&self, memory: &Memory) -> Option<Release> {
        let ask = || {
            let mut linker = self.command(self.installation.linker())?;
            let banner = linker.arg("--version").stdin(Stdio::null()).output().ok()?.stdout;
            Release::of_banner(&String::from_utf8_lossy(&banner))
        };
        memory.recall_or(KeyBuilder::new("release").digest(self.id().0).finish(), |_| ask().ok_or(())).ok()
    }

    /// The libLLVM that the toolchain's linker loads, if it loads one.
    pub fn library(&self) -> Option<&Path> {
        let libraries = self.llvm_libraries.get(&self.installation.linker())?;
        libraries.iter().map(Path::new).find(|path| libraries::is_libllvm(path))
    }

    /// Every program and every shared library that they load: what a sandbox must let them read.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.installation.programs.values().chain(&self.loaded).map(Path::new)
    }

    /// Whether the files are still those that [`id`](Self::id) describes. It takes microseconds.
    pub fn is_current(&self) -> bool {
        self.hashed.unchanged()
    }

    /// The toolchain, if starting its programs here and now runs what its identity describes.
    ///
    /// They may have been upgraded, or identified in a container where the paths mean other files.
    /// If the loader's choices may have changed it is asked again, which is slow: keep the answer.
    pub fn confirmed(self: &Arc<Self>) -> Option<Arc<Self>> {
        if !self.is_current() {
            return None;
        } else if self.search.unchanged() {
            return Some(self.clone());
        }
        let (search, mut loaded) = (self.search.afresh(), BTreeSet::new());
        for (tool, described) in &self.llvm_libraries {
            let all = libraries::loaded_by(self.program(*tool)?, self.library_path.as_deref(), None).ok()?;
            if real_paths(&libraries::parts_of_llvm(&all).ok()?)? != real_paths(described)? {
                return None;
            }
            loaded.extend(all.into_iter().map(PathBuf::into_os_string));
        }
        Some(Arc::new(Self { search, loaded, ..Self::clone(self) }))
    }

    /// Whether a process that has mapped these libraries holds the linker's libLLVM, as it was
    /// hashed, and no part of any other LLVM.
    pub fn is_what_was_mapped(&self, mapped: &[PathBuf]) -> bool {
        let described = self.llvm_libraries.get(&self.installation.linker()).into_iter().flatten();
        let is_mapped =
            |library: &Path, parts: &[PathBuf]| parts.iter().any(|part| self.hashed.was_at(library, part));
        let is_described =
            |part: &PathBuf| described.clone().any(|library| self.hashed.was_at(Path::new(library), part));
        libraries::parts_of_llvm(mapped).is_ok_and(|parts| {
            self.library().is_some_and(|library| is_mapped(library, &parts)) && parts.iter().all(is_described)
        })
    }

    fn if_unaltered(self) -> Result<Self, ToolchainError> {
        if let Some(linker) = self.program(self.installation.linker()) {
            environment::check(linker, &self.loaded)?;
        }
        Ok(self)
    }

    fn read(
        mut installation: Installation,
        library_path: Option<OsString>,
        memory: &Memory,
        watched: &mut Watched,
    ) -> Result<Self, ToolchainError> {
        let (mut files, mut manifest) = (HashedFiles::default(), Manifest::default());
        let (mut loaded, mut llvm_libraries, mut folders) =
            (BTreeSet::new(), BTreeMap::new(), BTreeSet::new());
        for (tool, program) in installation.programs.clone() {
            let (program, search) = (Path::new(&program), library_path.as_deref());
            watched.add(program);
            let all = libraries::loaded_by(program, search, None).map_err(unreadable(program))?;
            let parts = libraries::parts_of_llvm(&all).map_err(unreadable(program))?;
            if !genuine::is_the_tool(tool, program, &parts).map_err(unreadable(program))? {
                if installation.requires(tool) {
                    return Err(ToolchainError::Opaque { program: program.into() });
                }
                installation.programs.remove(&tool);
                continue;
            }
            let libraries = parts.iter().map(|part| files.digest(part, memory)).collect::<Result<_, _>>()?;
            manifest.0.insert(tool, ProgramDigests { file: files.digest(program, memory)?, libraries });
            folders.extend(libraries::searched_folders(program, search).map_err(unreadable(program))?);
            loaded.extend(all.into_iter().map(PathBuf::into_os_string));
            llvm_libraries.insert(tool, parts.into_iter().map(PathBuf::into_os_string).collect());
        }

        let (hashed, search) = (files.watched, libraries::watch_search(&folders, &loaded));
        watched.extend(&hashed);
        watched.extend(&search);
        Ok(Self {
            identity: manifest.into(),
            installation,
            library_path,
            loaded,
            llvm_libraries,
            hashed,
            search,
        })
    }
}

/// Every program loads the same large library, which is hashed once.
#[derive(Default)]
struct HashedFiles {
    digests: BTreeMap<PathBuf, Digest>,
    watched: Watched,
}

impl HashedFiles {
    fn digest(&mut self, path: &Path, memory: &Memory) -> Result<Digest, ToolchainError> {
        match self.digests.entry(path.into()) {
            Entry::Occupied(known) => Ok(*known.get()),
            Entry::Vacant(entry) => {
                self.watched.add(path);
                Ok(*entry.insert(hash_file(path, memory).map_err(unreadable(path))?))
            }
        }
    }
}

/// It is remembered by itself, since toolchains share files, and one has several names for its linker.
fn hash_file(path: &Path, memory: &Memory) -> io::Result<Digest> {
    let real = path.canonicalize()?;
    memory.recall_or(KeyBuilder::new("hashed file").bytes(real.as_os_str().as_bytes()).finish(), |watched| {
        watched.add(&real);
        Ok(blake3::Hasher::new().update_mmap_rayon(&real)?.finalize().into())
    })
}

fn real_paths(paths: &[impl AsRef<Path>]) -> Option<BTreeSet<PathBuf>> {
    paths.iter().map(|path| path.as_ref().canonicalize().ok()).collect()
}

#[cfg(test)]
mod tests;
