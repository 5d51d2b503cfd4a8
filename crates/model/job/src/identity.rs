//! Which toolchain a job is for, and how much of that toolchain enters the job's key.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kiln_digest::{Digest, KeyBuilder};
use serde::{Deserialize, Serialize};

use crate::toolchain::{Tool, ToolchainId};

/// What each of a toolchain's programs is made of.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest(pub BTreeMap<Tool, ProgramDigests>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramDigests {
    pub file: Digest,
    /// Those of the shared libraries that it loads which are part of LLVM.
    pub libraries: BTreeSet<Digest>,
}

/// Jobs find their workers by the ID, and their results by the part of the manifest that they use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    id: ToolchainId,
    manifest: Option<Arc<Manifest>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the list of programs is not that of the toolchain {0}")]
pub struct WrongManifest(ToolchainId);

impl Manifest {
    /// Clients and workers of every release must agree on this, so it can never change.
    fn id(&self) -> ToolchainId {
        let mut id = KeyBuilder::new("toolchain identity");
        for (tool, program) in &self.0 {
            id.text(tool.program_name()).digest(program.file);
        }
        for &library in self.0.values().flat_map(|program| &program.libraries).collect::<BTreeSet<_>>() {
            id.digest(library);
        }
        ToolchainId(id.finish())
    }

    /// `None` if it lacks one of them.
    fn digest_of(&self, tools: &BTreeSet<Tool>) -> Option<Digest> {
        let mut key = KeyBuilder::new("tools");
        for tool in tools {
            let ProgramDigests { file, libraries } = self.0.get(tool)?;
            key.text(tool.program_name()).digest(*file).number(libraries.len() as u64);
            for &library in libraries {
                key.digest(library);
            }
        }
        Some(key.finish())
    }
}

impl Identity {
    /// Accepts another machine's word only if the ID follows from the manifest. Otherwise a client
    /// could have one toolchain's work stored under another's keys.
    pub fn checked(id: ToolchainId, manifest: Manifest) -> Result<Self, WrongManifest> {
        Some(Self::from(manifest)).filter(|identity| identity.id == id).ok_or(WrongManifest(id))
    }

    pub fn id(&self) -> ToolchainId {
        self.id
    }

    pub fn manifest(&self) -> Option<&Manifest> {
        self.manifest.as_deref()
    }

    /// The program whose libLLVM does a toolchain's library tasks.
    pub fn linker(&self) -> Tool {
        let is_for_nvidia = self.manifest().is_some_and(|list| list.0.contains_key(&Tool::NvlinkWrapper));
        if is_for_nvidia { Tool::NvlinkWrapper } else { Tool::Lld }
    }

    /// Covers these tools, the tools that they start, and the LLVM libraries that any of those load.
    pub fn digest_of(&self, tools: impl IntoIterator<Item = Tool>) -> Digest {
        let tools = tools.into_iter().flat_map(|tool| tool.starts().iter().copied().chain([tool]));
        self.manifest().and_then(|manifest| manifest.digest_of(&tools.collect())).unwrap_or(self.id.0)
    }
}

impl From<Manifest> for Identity {
    fn from(manifest: Manifest) -> Self {
        Self { id: manifest.id(), manifest: Some(manifest.into()) }
    }
}

/// A client of release 0.1 sends only the ID, so its keys cover the whole toolchain.
impl From<ToolchainId> for Identity {
    fn from(id: ToolchainId) -> Self {
        Self { id, manifest: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest(programs: &[(Tool, &str, &[&str])]) -> Manifest {
        let digest = |text: &&str| Digest::of(text.as_bytes());
        let program = |(tool, file, libraries): &(Tool, &str, &[&str])| {
            (*tool, ProgramDigests { file: digest(file), libraries: libraries.iter().map(digest).collect() })
        };
        Manifest(programs.iter().map(program).collect())
    }

    #[test]
    fn the_id_is_the_one_that_released_programs_compute() {
        let both = manifest(&[(Tool::Lld, "lld", &["LLVM", "lldELF"]), (Tool::Opt, "opt", &["LLVM"])]);
        assert_eq!(both.id().to_string(), "3b914393ba9fc722a649fefc4258efb4e90c1d7854abce0ad76536825a9ef655");
    }

    #[test]
    fn only_the_tools_in_use_count() {
        let lld = (Tool::Lld, "lld", &["LLVM"][..]);
        let of_lld = |programs: &[_]| Identity::from(manifest(programs)).digest_of([Tool::Lld]);
        assert_eq!(of_lld(&[lld]), of_lld(&[lld, (Tool::Opt, "opt", &["LLVM", "Polly"])]));
        assert_ne!(of_lld(&[lld]), of_lld(&[(Tool::Lld, "other", &["LLVM"])]));
        assert_ne!(of_lld(&[lld]), of_lld(&[(Tool::Lld, "lld", &["other"])]));
    }

    #[test]
    fn the_nvidia_linker_counts_with_the_programs_that_it_starts() {
        let with = |ptxas, nvlink| {
            let wrapper = (Tool::NvlinkWrapper, "wrapper", &[][..]);
            let identity =
                Identity::from(manifest(&[wrapper, (Tool::Ptxas, ptxas, &[]), (Tool::Nvlink, nvlink, &[])]));
            (identity.digest_of([Tool::NvlinkWrapper]), identity.digest_of([Tool::Ptxas]))
        };
        let (first, new_ptxas, new_nvlink) = (with("1", "1"), with("2", "1"), with("1", "2"));
        assert!(first.0 != new_ptxas.0 && first.0 != new_nvlink.0);
        assert!(first.1 != new_ptxas.1 && first.1 == new_nvlink.1);
    }

    #[test]
    fn a_manifest_must_match_its_id() {
        let (one, other) =
            (manifest(&[(Tool::Lld, "lld", &["19"])]), manifest(&[(Tool::Lld, "lld", &["22"])]));
        assert!(Identity::checked(one.id(), one.clone()).is_ok());
        assert!(Identity::checked(one.id(), other).is_err());
    }
}
