//! The child's side of a resident: it loads libLLVM, and then does one task after another.
//!
//! It sends one byte over its socket once the library is loaded, which says whether it can switch options.
//! The worker then sends a task and its input, each after its length, and the child sends back the output.
//! A child that fails a job exits, as LLVM itself may at any time, so a crash and a rejection look alike:
//! the socket closes, and the log says why.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::{process, thread};

use kiln_llvm::Llvm;

/// LLVM recurses deeply on large functions.
const STACK_SIZE: usize = 64 << 20;

pub fn serve(library: &Path) -> anyhow::Result<Infallible> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut work = || {
        let mut llvm = Llvm::load(library).unwrap_or_else(|error| fail(&format!("error: {error}\n")));
        socket.write_all(&[llvm.options().switches().into()])?;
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

pub fn length(bytes: &[u8]) -> [u8; 8] {
    (bytes.len() as u64).to_le_bytes()
}

fn receive(socket: &mut UnixStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    socket.read_exact(&mut length)?;
    let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
    socket.read_exact(&mut bytes).map(|()| bytes)
}
