//! Notes of the links that kiln let through untouched, for `kiln explain`. Such a link must not wait for a
//! daemon, so its note is one small file.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::SystemTime;

use kiln_digest::Digest;
use kiln_reason::Reason;
use serde::{Deserialize, Serialize};

const FOLDER: &str = "passed";

#[derive(Serialize, Deserialize)]
pub struct Passed {
    /// An absolute path.
    pub output: String,
    pub reason: Reason,
    pub started: SystemTime,
}

impl Passed {
    pub fn now(output: &Path, reason: Reason) -> Self {
        Self { output: output.to_string_lossy().into_owned(), reason, started: SystemTime::now() }
    }

    /// Outputs share 256 files, so nothing has to prune them. No link fails for a note's sake.
    pub fn leave_in(&self, kiln_dir: &Path) {
        let folder = kiln_dir.join(FOLDER);
        let path = folder.join(format!("{:.2}", Digest::of(self.output.as_bytes())));
        // Some file systems flush a file that is written over.
        let _ = fs::remove_file(&path);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        let _ = made.and_then(|()| fs::write(path, serde_json::to_vec(self)?));
    }

    /// The last link of `output`, or else of anything.
    pub fn last(kiln_dir: &Path, output: Option<&str>) -> Option<Self> {
        let files = fs::read_dir(kiln_dir.join(FOLDER)).ok()?.flatten();
        let notes =
            files.filter_map(|file| serde_json::from_slice::<Self>(&fs::read(file.path()).ok()?).ok());
        notes.filter(|note| output.is_none_or(|output| note.output == output)).max_by_key(|note| note.started)
    }

    /// What would give kiln something to do.
    pub fn advice(&self) -> &'static str {
        match self.reason {
            Reason::LinkedByNvcc => "kiln serves clang and flang. Build the CUDA files with clang to use it.",
            Reason::NoBitcode => {
                "The objects hold finished code. For NVIDIA, compile and link with -foffload-lto."
            }
            Reason::FailedBeforeDeviceLink => "Mend the error that the command printed, and link again.",
            _ => {
                "If it has kernels, their compiles finished them. Set KILN_COMPILES=1 to have kiln cut those, \
                 or compile and link with -fgpu-rdc."
            }
        }
    }
}
