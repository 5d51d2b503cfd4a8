//! Lets the host's compiler start before the device code exists.
//!
//! It reads that code only once it has parsed its source, so it is given a named pipe, and waits there. Its
//! object is kept in a temporary file meanwhile: were kiln killed, it would take the pipe's end for the code's.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use kiln_command::{CommandLine, Word};
use kiln_driver::is_temporary;
use rustix::fs::{CWD, Mode, OFlags, mkfifoat};

const BINARY: &str = "-fcuda-include-gpubinary";
const OBJECT: &str = "-fembed-offload-object=";

/// The temporary file with device code that a step embeds, if it can be handed over late.
pub fn embedded_by(step: &CommandLine) -> Option<&OsStr> {
    let is_plain = |output: &Path| output != "-" && (output.is_file() || !output.exists());
    let files: Vec<_> = step.values(BINARY, OBJECT);
    let [file] = files[..] else { return None };
    (is_temporary(file) && output_of(step).is_some_and(|output| is_plain(output.as_ref()))).then_some(file)
}

pub fn output_of(step: &CommandLine) -> Option<&OsStr> {
    step.arguments.windows(2).rfind(|pair| pair[0] == "-o").map(|pair| &*pair[1])
}

pub struct HandOver {
    path: PathBuf,
    /// The compiler knows the pipe by this descriptor, so it can't wait there for a kiln that has gone.
    handle: OwnedFd,
}

impl HandOver {
    pub fn new(path: PathBuf) -> io::Result<Self> {
        mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR)?;
        let handle = rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let hand_over = Self { path, handle };
        fs::metadata(hand_over.name())?;
        Ok(hand_over)
    }

    fn name(&self) -> OsString {
        format!("/proc/{}/fd/{}", std::process::id(), self.handle.as_raw_fd()).into()
    }

    pub fn object(&self) -> PathBuf {
        self.path.with_extension("o")
    }

    /// `step` with the pipe for its device code, and [`Self::object`] for its output.
    pub fn applied_to(&self, step: &CommandLine) -> CommandLine {
        let previous = std::iter::once(&step.program).chain(&step.arguments);
        let words = previous.zip(&step.arguments).map(|(previous, word)| match word {
            _ if previous == "-o" => self.object().into(),
            _ if previous == BINARY => self.name(),
            word if word.starts_with(OBJECT) => OsString::from_iter([OBJECT.into(), self.name()]),
            word => word.clone(),
        });
        CommandLine::new(&step.program, words.collect())
    }

    /// Gives a function that returns once the compiler waits for the code, or with `None` once this is dropped.
    pub fn waiter(&self) -> impl FnOnce() -> Option<File> + Send + 'static {
        let path = self.path.clone();
        move || File::options().write(true).open(&path).ok().filter(|_| path.exists())
    }
}

impl Drop for HandOver {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        let _ = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(self.name());
    }
}
