//! What release 0.1 left on disk, and what it printed of that. `make-fixture` made the archive.

use std::fs;
use std::ops::Deref;
use std::path::Path;

use kiln_digest::Digest;
use kiln_harness::{Line, Sandbox, llvm_tool, sandbox, stdout};
use kiln_store::Store;

const ARCHIVE: &[u8] = include_bytes!("0.1.tar.zst");

/// The words of the link whose stored result is wrong.
pub const LINKER_WORDS: [&str; 6] =
    ["-m", "elf64_amdgpu", "--no-undefined", "-shared", "-plugin-opt=mcpu=gfx90a", "-plugin-opt=O3"];

/// A sandbox with the archive's files in its working folder.
pub struct Machine(pub Sandbox);

impl Deref for Machine {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Machine {
    /// Its own cache is empty.
    pub fn fresh() -> Self {
        let sandbox = sandbox!();
        tar::Archive::new(zstd::Decoder::new(ARCHIVE).unwrap()).unpack(sandbox.folder()).unwrap();
        Self(sandbox)
    }

    /// Its own cache is the released one.
    pub fn upgraded() -> Self {
        let machine = Self::fresh();
        fs::rename(machine.path("cache"), machine.kiln_dir()).unwrap();
        machine
    }

    pub fn printed_then(&self, name: &str) -> String {
        String::from_utf8(self.read(Path::new("printed").join(name))).unwrap()
    }

    pub fn prints_now(&self, arguments: &[&str]) -> String {
        stdout(&self.run(&self.kiln().args(arguments)))
    }

    pub fn stats(&self) -> serde_json::Value {
        serde_json::from_str(&self.prints_now(&["stats", "--json"])).unwrap()
    }

    pub fn link_line(&self) -> Line {
        Line::new(llvm_tool(19, "ld.lld")).args(LINKER_WORDS).args(["kernels.bc", "-o", "out"])
    }

    /// Of all that the released links stored. The remote folder names its files by them.
    pub fn released_keys(&self) -> Vec<Digest> {
        let folders = fs::read_dir(self.path("remote/v1")).unwrap().map(|folder| folder.unwrap().path());
        let files = folders.flat_map(|folder| fs::read_dir(folder).unwrap());
        let keys: Vec<_> =
            files.map(|file| file.unwrap().file_name().to_str().unwrap().parse().unwrap()).collect();
        assert!(keys.len() > 5);
        keys
    }
}

pub fn store_in(kiln_dir: &Path) -> Store {
    Store::open(&kiln_dir.join("store"))
}
