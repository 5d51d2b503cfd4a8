//! Builds the forker's library, which the worker carries inside itself.

use std::error::Error;
use std::path::Path;
use std::{env, process};

const SOURCE: &str = "src/forker.c";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = Path::new(&env::var("OUT_DIR")?).join("forker.so");
    let built = process::Command::new(cc::Build::new().try_get_compiler()?.path())
        .args(["-shared", "-fPIC", "-Os", "-s", "-Wall", "-Wextra", SOURCE, "-ldl", "-o"])
        .arg(library)
        .status()?;
    built.success().then_some(()).ok_or_else(|| format!("cannot compile {SOURCE}: {built}").into())
}
