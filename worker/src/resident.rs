//! Runs a job on the toolchain's libLLVM, in a child that has loaded it already.
//!
//! The worker sends a task and its input over a socket, each after its length, and the child sends
//! back the output. A child that fails a job exits, as LLVM itself may at any time, so a crash and a
//! rejection look alike: the socket closes, and the log says why.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{process, thread};

use bytes::Bytes;
use kiln_job::{LibraryTask, ToolchainId};
use kiln_llvm::Llvm;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::child::{Child, Launcher};
use crate::lock;
use crate::runner::{Job, Stop, Verdict};
use crate::scratch::{Scratch, Workplace};

/// A resident that has grown past this, or past its slot's share of the memory, is not used again.
const MOST_MEMORY: u64 = 512 << 20;
const LONGEST_IDLE: Duration = Duration::from_secs(60);
/// LLVM recurses deeply on large functions.
const STACK_SIZE: usize = 64 << 20;

/// Each job frees all that it allocated. Keeping those pages saves the next one faulting them in.
const ALLOCATOR_TUNING: &str = "glibc.malloc.trim_threshold=0x4000000:glibc.malloc.mmap_threshold=0x2000000:glibc.malloc.tcache_count=256";

#[derive(Default)]
pub struct Residents {
    /// The one that was used last is at the end.
    idle: Mutex<Vec<Resident>>,
}

struct Resident {
    toolchain: ToolchainId,
    /// LLVM's options, once a task has set them. They last for the life of the process.
    options: Option<Vec<String>>,
    idle_since: Instant,
    socket: tokio::net::UnixStream,
    child: Child,
    place: Workplace,
}

impl Residents {
    pub async fn run(
        &self,
        task: &LibraryTask,
        job: &Job,
        launcher: &Launcher<'_>,
        scratch: &Scratch,
        memory_share: u64,
    ) -> Result<Verdict, Stop> {
        let ([(_, input)], [_]) = (&job.inputs[..], &job.outputs[..]) else {
            return Err(Stop::Refused("a library task has one input and one output".into()));
        };
        let options = match task {
            LibraryTask::Lower { options, .. } => Some(options),
            LibraryTask::Disassemble => None,
        };
        let mut resident =
            self.take(job.toolchain, options).map_or_else(|| Resident::start(launcher, scratch), Ok)?;
        resident.options = resident.options.or_else(|| options.cloned());

        let outputs = match resident.exchange(&postcard::to_stdvec(task)?, input).await {
            Ok(output) => Ok(vec![output]),
            Err(_) => Err(resident.child.wait().await?),
        };
        let verdict = Verdict { outputs, diagnostics: resident.place.take_log()? };
        if resident.child.resident_memory().is_some_and(|memory| memory < MOST_MEMORY.min(memory_share)) {
            resident.idle_since = Instant::now();
            lock(&self.idle).push(resident);
        }
        Ok(verdict)
    }

    /// Ends those that have been idle for long, and keeps at most two for each of `slots`.
    pub fn retire(&self, slots: usize) {
        let mut idle = lock(&self.idle);
        let surplus = idle.len().saturating_sub(2 * slots);
        idle.drain(..surplus);
        idle.retain(|resident| resident.idle_since.elapsed() < LONGEST_IDLE);
    }

    fn take(&self, toolchain: ToolchainId, options: Option<&Vec<String>>) -> Option<Resident> {
        let mut idle = lock(&self.idle);
        let suits = |resident: &Resident| {
            resident.toolchain == toolchain
                && resident.options.as_ref().zip(options).is_none_or(|(a, b)| a == b)
        };
        loop {
            let position = idle.iter().rposition(suits)?;
            let mut resident = idle.remove(position);
            if resident.child.is_running() {
                return Some(resident);
            }
        }
    }
}

impl Resident {
    fn start(launcher: &Launcher, scratch: &Scratch) -> Result<Self, Stop> {
        let mut command =
            launcher.resident().ok_or_else(|| Stop::Refused("the toolchain has no libLLVM".into()))?;
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        command.stdin(OwnedFd::from(theirs)).env("GLIBC_TUNABLES", ALLOCATOR_TUNING);
        let place = Workplace::new(&scratch.path())?;
        Ok(Self {
            toolchain: launcher.toolchain.id(),
            options: None,
            idle_since: Instant::now(),
            socket: tokio::net::UnixStream::from_std(ours)?,
            child: Child::spawn(command, place.folder.path(), &place.log)?,
            place,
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

/// The child's side.
pub fn serve(library: &Path) -> anyhow::Result<Infallible> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut work = || {
        // A library that can't be loaded fails the job, and the link takes another route.
        let mut llvm = Llvm::load(library).unwrap_or_else(|error| fail(&format!("{error}\n")));
        loop {
            let task = postcard::from_bytes(&receive(&mut socket)?)?;
            let output = llvm.run(&task, &receive(&mut socket)?).unwrap_or_else(|_| fail(""));
            socket.write_all(&length(&output))?;
            socket.write_all(&output)?;
        }
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, &mut work)?;
        thread.join().unwrap_or_else(|_| fail(""))
    })
}

fn fail(message: &str) -> ! {
    eprint!("{message}");
    process::exit(1)
}

fn length(bytes: &[u8]) -> [u8; 8] {
    (bytes.len() as u64).to_le_bytes()
}

fn receive(socket: &mut UnixStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    socket.read_exact(&mut length)?;
    let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
    socket.read_exact(&mut bytes).map(|()| bytes)
}
