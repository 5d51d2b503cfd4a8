//! Runs a job on the toolchain's libLLVM, in a child that has loaded it already.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use kiln_job::{LibraryTask, ToolchainId};
use kiln_llvm::Options;
use kiln_toolchain::Toolchain;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::job::{FetchedJob, Stop, Verdict};
use crate::launcher::{Child, Launcher};
use crate::pool::Pool;
use crate::resident_process::length;
use crate::scratch::{Scratch, Workplace};

/// A resident that has grown past this, or past its slot's share of the memory, is not used again.
const MOST_MEMORY: u64 = 512 << 20;

#[derive(Default)]
pub struct Residents {
    idle: Pool<Resident>,
}

struct Resident {
    /// The files that it loaded. Its next job may come from a copy of them elsewhere.
    toolchain: Arc<Toolchain>,
    /// As the process has them.
    options: Options,
    socket: tokio::net::UnixStream,
    child: Child,
    place: Workplace,
}

impl Residents {
    pub async fn run(
        &self,
        task: &LibraryTask,
        job: &FetchedJob,
        launcher: &Launcher<'_>,
        scratch: &Scratch,
        memory_share: u64,
    ) -> Result<Verdict, Stop> {
        let ([(_, input)], [_]) = (&job.inputs[..], &job.outputs[..]) else {
            return Err(Stop::Refused("a library task has one input and one output".into()));
        };
        let mut resident = match self.take(job.toolchain, task) {
            Some(resident) => resident,
            None => match Resident::start(launcher, scratch)?.loaded().await? {
                Ok(resident) => resident,
                Err(log) => return Ok(Verdict::crash(log)),
            },
        };
        resident.options.adopt(task);

        let outputs = match resident.exchange(&postcard::to_stdvec(task)?, input).await {
            Ok(output) => Ok(vec![output]),
            Err(_) => Err(resident.child.wait().await?),
        };
        // A file that is overwritten in place changes under those who have mapped it.
        if !resident.toolchain.is_current() {
            return Err(Stop::toolchain_changed());
        }
        let verdict = Verdict { outputs, diagnostics: resident.place.take_log()? };
        if resident.child.resident_memory().is_some_and(|memory| memory < MOST_MEMORY.min(memory_share)) {
            self.idle.put(resident);
        }
        Ok(verdict)
    }

    pub fn retire(&self, slots: usize) {
        self.idle.retire(slots);
    }

    fn take(&self, toolchain: ToolchainId, task: &LibraryTask) -> Option<Resident> {
        let suits = |resident: &Resident| resident.toolchain.id() == toolchain && resident.options.suit(task);
        self.idle.take(suits, |resident| resident.child.is_running() && resident.toolchain.is_current())
    }
}

impl Resident {
    fn start(launcher: &Launcher, scratch: &Scratch) -> Result<Self, Stop> {
        let command =
            launcher.resident().ok_or_else(|| Stop::Refused("the toolchain has no libLLVM".into()))?;
        let place = Workplace::new(&scratch.path()?)?;
        let (child, socket) = Child::spawn_with_socket(command, &place)?;
        Ok(Self { toolchain: launcher.toolchain.clone(), options: Options::new(false), socket, child, place })
    }

    /// Waits until it holds the library that the toolchain's identity describes, or says why it
    /// does not. That is no fault of the job's, which the toolchain's programs may still do.
    async fn loaded(mut self) -> io::Result<Result<Self, Vec<u8>>> {
        let Ok(switches) = self.socket.read_u8().await else {
            self.child.wait().await?;
            return Ok(Err(self.place.take_log()?));
        };
        self.options = Options::new(switches != 0);
        Ok(match self.child.mapped_libraries() {
            Ok(mapped) if self.toolchain.is_what_was_mapped(&mapped) => Ok(self),
            Ok(_) => Err("error: the worker loaded another LLVM than the toolchain's\n".into()),
            Err(error) => Err(format!("error: cannot tell which LLVM the worker loaded: {error}\n").into()),
        })
    }

    async fn exchange(&mut self, task: &[u8], input: &[u8]) -> io::Result<Bytes> {
        self.socket.write_all(&[&length(task), task, &length(input)].concat()).await?;
        self.socket.write_all(input).await?;
        let (size, mut output) = (self.socket.read_u64_le().await?, Vec::new());
        if (&mut self.socket).take(size).read_to_end(&mut output).await? as u64 != size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(output.into())
    }
}
