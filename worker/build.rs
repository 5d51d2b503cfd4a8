//! Builds the forker's library, which the worker carries inside itself.

use std::error::Error;
use std::path::Path;
use std::{env, process};

const SOURCES: [&str; 2] = ["src/forker/forker.c", "src/forker/snapshot.c"];

fn main() -> Result<(), Box<dyn Error>> {
    SOURCES
        .iter()
        .chain(&["src/forker/snapshot.h"])
        .for_each(|file| println!("cargo::rerun-if-changed={file}"));
    let library = Path::new(&env::var("OUT_DIR")?).join("forker.so");
    let built = process::Command::new(cc::Build::new().try_get_compiler()?.path())
        // Bound at once: a lazy call from the forker would read the loader's variables as a job left them.
        .args(["-shared", "-fPIC", "-Os", "-s", "-Wall", "-Wextra", "-Wl,-z,now"])
        .args(SOURCES)
        .args(["-ldl", "-o"])
        .arg(library)
        .status()?;
    built.success().then_some(()).ok_or_else(|| format!("cannot compile {SOURCES:?}: {built}").into())
}
