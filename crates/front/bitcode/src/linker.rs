//! What this front end asks of the client.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use kiln_command::Identified;
use kiln_link::{Recipe, Target};
use kiln_toolchain::{Installation, Memory};

use crate::{Error, write_file};

pub trait Linker {
    fn memory(&self) -> &Memory;

    /// The toolchain's folder, if the configuration names one.
    fn llvm(&self) -> Option<PathBuf> {
        None
    }

    /// The code objects, in order, by the same route as those of an intercepted link.
    fn link(&self, requests: &[PreparedLink], output: &Path) -> Result<Vec<Bytes>, Error>;
}

/// A device link whose files are still in memory.
#[derive(Clone, Debug)]
pub struct PreparedLink {
    pub installation: Installation,
    pub toolchain: Identified,
    pub target: Target,
    pub linker: kiln_link::Linker,
    pub recipe: Recipe,
    /// A name for people, and bitcode.
    pub inputs: Vec<(String, Bytes)>,
    /// Whether to link whole. `None` leaves it to the configuration.
    pub exact: Option<bool>,
}

impl PreparedLink {
    /// Runs the toolchain's linker here, in the user's environment.
    pub fn run_directly(&self) -> Result<Bytes, Error> {
        let name = self.linker.tool().program_name();
        let folder = tempfile::tempdir().map_err(Error::about("cannot make a temporary folder"))?;
        let mut command = self
            .installation
            .command(self.linker.tool())
            .ok_or_else(|| Error::Message(format!("the toolchain has no {name}")))?;
        command.current_dir(&folder).args(["-o", "linked.out"]).args(self.recipe.spelt_for(self.linker));
        for (index, (_, bitcode)) in self.inputs.iter().enumerate() {
            let name = format!("input-{index}.o");
            write_file(&folder.path().join(&name), bitcode)?;
            command.arg(name);
        }
        let status = command.status().map_err(Error::about(name))?;
        if !status.success() {
            return Err(Error::Reported(status.code().unwrap_or(1)));
        }
        std::fs::read(folder.path().join("linked.out")).map(Into::into).map_err(Error::about(name))
    }
}
