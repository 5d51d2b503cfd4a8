//! Where a toolchain's programs are, whatever they turn out to be.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use kiln_job::Tool;
use serde::{Deserialize, Serialize};

use crate::error::{ToolchainError, unreadable};

/// Paths are held as `OsString`, which serde can write whatever its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Installation {
    pub(crate) programs: BTreeMap<Tool, OsString>,
    cuda: Option<OsString>,
}

impl Installation {
    /// The programs in `bin`.
    ///
    /// With a CUDA installation it is a different toolchain, the one for NVIDIA links: a worker
    /// that serves both kinds of link offers both.
    pub fn in_folder(bin: &Path, cuda: Option<&Path>) -> Result<Self, ToolchainError> {
        Self::locate(&[absolute(bin)?], None, cuda.map(absolute).transpose()?)
    }

    /// This very lld, with the other programs from beside it.
    pub fn of_lld(lld: &Path) -> Result<Self, ToolchainError> {
        let named = absolute(lld)?;
        let real = fs::canonicalize(lld).map_err(unreadable(lld))?;
        let mut folders: Vec<_> =
            [&real, &named].iter().filter_map(|path| path.parent()).map(Into::into).collect();
        folders.dedup();
        Self::locate(&folders, Some(&named), None)
    }

    pub fn program(&self, tool: Tool) -> Option<&Path> {
        self.programs.get(&tool).map(Path::new)
    }

    /// A command that is ready for its own arguments, in this process's environment.
    pub fn command(&self, tool: Tool) -> Option<Command> {
        let program = self.program(tool)?;
        let mut command = Command::new(program);
        command.arg0(program.with_file_name(tool.program_name()));
        if let (Tool::NvlinkWrapper, Some(cuda)) = (tool, &self.cuda) {
            let mut option = OsString::from("--cuda-path=");
            option.push(cuda);
            command.arg(option);
        }
        Some(command)
    }

    pub(crate) fn linker(&self) -> Tool {
        if self.cuda.is_some() { Tool::NvlinkWrapper } else { Tool::Lld }
    }

    /// Without any other tool a link only takes a plainer route.
    pub(crate) fn requires(&self, tool: Tool) -> bool {
        tool == self.linker() || self.linker().starts().contains(&tool)
    }

    fn locate(
        folders: &[PathBuf],
        lld: Option<&Path>,
        cuda: Option<PathBuf>,
    ) -> Result<Self, ToolchainError> {
        let cuda_bin: Vec<_> = cuda.iter().map(|cuda| cuda.join("bin")).collect();
        let mut installation = Self { programs: BTreeMap::new(), cuda: cuda.map(Into::into) };
        for tool in Tool::ALL {
            let program = tool.program_name();
            let places = match tool {
                Tool::Lld | Tool::LlvmAs | Tool::LlvmDis | Tool::Opt => folders,
                Tool::NvlinkWrapper | Tool::Ptxas | Tool::Nvlink if cuda_bin.is_empty() => continue,
                Tool::NvlinkWrapper => folders,
                Tool::Ptxas | Tool::Nvlink => &cuda_bin[..],
            };
            let named =
                |name: &str| places.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
            let found = match tool {
                Tool::Lld => lld.map(Into::into).or_else(|| named(program)).or_else(|| named("lld")),
                _ => named(program),
            };
            match found {
                Some(path) => drop(installation.programs.insert(tool, path.into_os_string())),
                None if installation.requires(tool) => {
                    return Err(ToolchainError::Missing { program, folder: places[0].clone() });
                }
                None => {}
            }
        }
        Ok(installation)
    }
}

fn absolute(path: &Path) -> Result<PathBuf, ToolchainError> {
    std::path::absolute(path).map_err(unreadable(path))
}
