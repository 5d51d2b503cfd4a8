//! The child that reads a toolchain's files for a worker on demand, and writes down what it found.

use std::convert::Infallible;
use std::io::{self, Write};
use std::process;

use anyhow::Result;
use kiln_job::ToolchainId;
use kiln_toolchain::{Installation, Memory, Toolchain};

pub fn serve(installations: Vec<Installation>, expected: ToolchainId) -> Result<Infallible> {
    let mut output = io::stdout();
    output.write_all(&postcard::to_stdvec(&find(installations, expected))?)?;
    output.flush()?;
    process::exit(0)
}

fn find(installations: Vec<Installation>, expected: ToolchainId) -> Result<Toolchain, String> {
    let mut problem = "its files are not the same as on the daemon's host".into();
    for installation in installations {
        match Toolchain::identify(installation, &Memory::none()) {
            Ok(toolchain) if toolchain.id() == expected => return Ok(toolchain),
            Ok(_) => {}
            Err(error) => problem = error.to_string(),
        }
    }
    Err(problem)
}
