//! Finds a toolchain's programs, and names it by their content.
//!
//! kiln links no LLVM of its own: it runs the one that the user's build names. Two machines have
//! the same toolchain when its programs, and the LLVM libraries that those load, have the same
//! bytes, wherever they are installed.

mod libraries;
mod memory;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use kiln_digest::{Digest, KeyBuilder};
use kiln_job::{Identity, Manifest, ProgramDigests, Tool, ToolchainId};
use serde::{Deserialize, Serialize};

pub use memory::{Memory, Watched};

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// Paths are held as `OsString`, which serde can write whatever its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Toolchain {
    identity: Identity,
    programs: BTreeMap<Tool, OsString>,
    library: Option<OsString>,
    loaded: BTreeSet<OsString>,
    cuda: Option<OsString>,
    /// The loader's search path when the toolchain was identified. A daemon's may differ.
    library_path: Option<OsString>,
    watched: Watched,
}

#[derive(Debug, thiserror::Error)]
pub enum ToolchainError {
    #[error("no {program} in {}", folder.display())]
    Missing { program: &'static str, folder: PathBuf },
    #[error("cannot read {}: {error}", path.display())]
    Unreadable { path: PathBuf, error: io::Error },
    /// Nothing that it makes may be stored, and it may need its user's environment.
    #[error("{} is a script or starts another program, so kiln can't tell what really runs", program.display())]
    Opaque { program: PathBuf },
}

impl Toolchain {
    /// The toolchain whose programs are in `bin`.
    ///
    /// With a CUDA installation it is a different toolchain, the one for NVIDIA links: a worker
    /// that serves both kinds of link offers both.
    pub fn discover(bin: &Path, cuda: Option<&Path>, memory: &Memory) -> Result<Self, ToolchainError> {
        Self::find(&[absolute(bin)?], None, cuda, memory)
    }

    /// The toolchain of this very lld, with the other programs from beside it.
    pub fn of_lld(lld: &Path, memory: &Memory) -> Result<Self, ToolchainError> {
        let named = absolute(lld)?;
        let real = fs::canonicalize(lld).map_err(unreadable(lld))?;
        let mut folders: Vec<_> =
            [&real, &named].iter().filter_map(|path| path.parent()).map(Into::into).collect();
        folders.dedup();
        Self::find(&folders, Some(&named), None, memory)
    }

    pub fn id(&self) -> ToolchainId {
        self.identity.id()
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn tools(&self) -> BTreeSet<Tool> {
        self.programs.keys().copied().collect()
    }

    pub fn program(&self, tool: Tool) -> Option<&Path> {
        self.programs.get(&tool).map(Path::new)
    }

    /// A command that is ready for the job's own arguments.
    pub fn command(&self, tool: Tool) -> Option<Command> {
        let program = self.program(tool)?;
        let mut command = Command::new(program);
        command.arg0(program.with_file_name(tool.program_name()));
        match &self.library_path {
            Some(path) => command.env(LIBRARY_PATH, path),
            None => command.env_remove(LIBRARY_PATH),
        };
        if let (Tool::NvlinkWrapper, Some(cuda)) = (tool, &self.cuda) {
            let mut option = OsString::from("--cuda-path=");
            option.push(cuda);
            command.arg(option);
        }
        Some(command)
    }

    /// The libLLVM that the toolchain's linker loads, if it loads one.
    pub fn library(&self) -> Option<&Path> {
        self.library.as_deref().map(Path::new)
    }

    /// Every program and every shared library that they load: what a sandbox must let them read.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.programs.values().chain(&self.loaded).map(Path::new)
    }

    /// Whether the files are still those that [`id`](Self::id) describes. It takes microseconds.
    pub fn is_current(&self) -> bool {
        self.watched.unchanged()
    }

    fn find(
        folders: &[PathBuf],
        lld: Option<&Path>,
        cuda: Option<&Path>,
        memory: &Memory,
    ) -> Result<Self, ToolchainError> {
        let cuda = cuda.map(absolute).transpose()?;
        let programs = locate(folders, lld, cuda.as_deref())?;
        let library_path = env::var_os(LIBRARY_PATH);

        let mut key = KeyBuilder::new("toolchain with manifest");
        for (tool, path) in &programs {
            key.text(tool.program_name()).bytes(path.as_bytes());
        }
        key.bytes(library_path.as_deref().unwrap_or_default().as_bytes());
        memory.recall_or(key.finish(), |watched| {
            Self::identify(programs, cuda.map(Into::into), library_path, watched)
        })
    }

    fn identify(
        programs: BTreeMap<Tool, OsString>,
        cuda: Option<OsString>,
        library_path: Option<OsString>,
        watched: &mut Watched,
    ) -> Result<Self, ToolchainError> {
        let mut identity_files = Watched::default();
        let mut digest = |path: &Path| {
            identity_files.add(path);
            hash_file(path).map_err(unreadable(path))
        };

        let mut manifest = Manifest::default();
        let mut library_digests = BTreeMap::new();
        let mut loaded = BTreeSet::new();
        let mut library = None;
        for (&tool, program) in &programs {
            let program = Path::new(program);
            let file = digest(program)?;
            let libraries = libraries::loaded_by(program).map_err(unreadable(program))?;
            if matches!(tool, Tool::Lld | Tool::NvlinkWrapper) {
                library = libraries.iter().find(|path| libraries::is_libllvm(path)).map(Into::into);
            }
            for path in &libraries {
                if loaded.insert(path.into()) && libraries::is_part_of_llvm(path).map_err(unreadable(path))? {
                    library_digests.insert(path.clone(), digest(path)?);
                }
            }
            let libraries = libraries.iter().filter_map(|path| library_digests.get(path)).copied().collect();
            manifest.0.insert(tool, ProgramDigests { file, libraries });
        }

        watched.extend(&identity_files);
        libraries::watch_search_path(library_path.as_deref(), &loaded, watched);
        Ok(Self {
            identity: manifest.into(),
            programs,
            library,
            loaded,
            cuda,
            library_path,
            watched: identity_files,
        })
    }
}

fn locate(
    folders: &[PathBuf],
    lld: Option<&Path>,
    cuda: Option<&Path>,
) -> Result<BTreeMap<Tool, OsString>, ToolchainError> {
    let cuda_bin: Vec<_> = cuda.iter().map(|cuda| cuda.join("bin")).collect();
    let mut programs = BTreeMap::new();
    for tool in Tool::ALL {
        let program = tool.program_name();
        let (places, required) = match tool {
            Tool::Lld => (folders, cuda.is_none()),
            Tool::LlvmAs | Tool::LlvmDis | Tool::Opt => (folders, false),
            Tool::NvlinkWrapper | Tool::Ptxas | Tool::Nvlink if cuda.is_none() => continue,
            Tool::NvlinkWrapper => (folders, true),
            Tool::Ptxas | Tool::Nvlink => (&cuda_bin[..], true),
        };
        let named = |name: &str| places.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
        let found = match tool {
            Tool::Lld => lld.map(Into::into).or_else(|| named(program)).or_else(|| named("lld")),
            _ => named(program),
        };
        match found {
            Some(path) => drop(programs.insert(tool, path.into_os_string())),
            None if required => return Err(ToolchainError::Missing { program, folder: places[0].clone() }),
            None => {}
        }
    }
    Ok(programs)
}

fn hash_file(path: &Path) -> io::Result<Digest> {
    Ok(blake3::Hasher::new().update_mmap_rayon(path)?.finalize().into())
}

fn absolute(path: &Path) -> Result<PathBuf, ToolchainError> {
    std::path::absolute(path).map_err(unreadable(path))
}

fn unreadable(path: &(impl AsRef<OsStr> + ?Sized)) -> impl FnOnce(io::Error) -> ToolchainError {
    move |error| ToolchainError::Unreadable { path: path.into(), error }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BIN: &str = "/usr/lib/llvm-19/bin";

    fn discover(bin: impl AsRef<Path>, memory: &Memory) -> Toolchain {
        Toolchain::discover(bin.as_ref(), None, memory).unwrap()
    }

    #[test]
    fn identity_follows_content_and_not_place() {
        let folder = tempfile::tempdir().unwrap();
        let memory = Memory::new(&folder.path().join("kiln"));
        for name in ["ld.lld", "llvm-as", "llvm-dis", "opt"] {
            fs::copy(Path::new(BIN).join(name), folder.path().join(name)).unwrap();
        }
        let (installed, copy) = (discover(BIN, &memory), discover(folder.path(), &memory));
        assert_eq!(installed.id(), copy.id());
        assert_eq!(installed.id(), Toolchain::of_lld(Path::new("/usr/bin/lld-19"), &memory).unwrap().id());

        let opt = folder.path().join("opt");
        fs::write(&opt, [fs::read(&opt).unwrap(), vec![0]].concat()).unwrap();
        assert!(installed.is_current() && !copy.is_current());
        assert_ne!(installed.id(), discover(folder.path(), &memory).id());
    }

    #[test]
    fn only_llvms_own_libraries_count() {
        let toolchain = discover(BIN, &Memory::none());
        let counted: Vec<_> = toolchain.loaded.iter().map(Path::new).collect();
        assert!(counted.len() > 3);
        let counted: Vec<_> =
            counted.into_iter().filter(|path| libraries::is_part_of_llvm(path).unwrap()).collect();
        assert_eq!(counted, [toolchain.library().unwrap()]);
        let version = toolchain.command(Tool::Lld).unwrap().arg("--version").output().unwrap();
        assert!(String::from_utf8_lossy(&version.stdout).contains("LLD 19"));
    }

    #[test]
    fn a_folder_without_a_linker_is_refused() {
        let error = Toolchain::discover(Path::new("/etc"), None, &Memory::none()).unwrap_err();
        assert_eq!(error.to_string(), "no ld.lld in /etc");
    }
}
