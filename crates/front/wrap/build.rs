//! Builds the preloaded library, which kiln carries inside itself so that there is no more to install.

use std::error::Error;
use std::path::Path;
use std::{env, process};

const SOURCE: &str = "src/preload.c";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    // Without the build's own flags: a sanitizer or a static link would spoil it for other programs.
    let mut compiler = process::Command::new(cc::Build::new().try_get_compiler()?.path());
    compiler.args(["-shared", "-fPIC", "-nostdlib", "-ffreestanding", "-fno-stack-protector", "-Os", "-s"]);
    compiler.args(["-U_FORTIFY_SOURCE", "-Wall", "-Wextra", "-Wl,-z,initfirst", SOURCE, "-o"]);
    let status = compiler.arg(Path::new(&env::var("OUT_DIR")?).join("preload.so")).status()?;
    if status.success() { Ok(()) } else { Err(format!("cannot compile {SOURCE}: {status}").into()) }
}
