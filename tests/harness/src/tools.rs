//! Where `scripts/setup` puts what the tests run. A missing tool fails the test.

use std::env;
use std::path::{Path, PathBuf};

/// A program of one LLVM release, such as `llvm_tool(19, "llvm-ar")`.
#[track_caller]
pub fn llvm_tool(version: u32, name: &str) -> PathBuf {
    match version {
        15 | 19 | 22 => installed(name, [format!("/usr/lib/llvm-{version}/bin/{name}").into()]),
        _ => tool(&format!("llvm-{version}/bin/{name}")),
    }
}

/// A file or folder among those that `scripts/setup` makes, such as `rocm-19/bin/amdclang++`.
#[track_caller]
pub fn tool(path: &str) -> PathBuf {
    installed(path, [tools_folder().join(path)])
}

/// A program from the folder that `scripts/setup` fills, or else from `PATH`.
#[track_caller]
pub fn program(name: &str) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = [tools_folder().join("bin")].into_iter().chain(env::split_paths(&path));
    installed(name, folders.map(|folder| folder.join(name)))
}

/// The value for `--cuda-path`.
#[track_caller]
pub fn cuda_path() -> PathBuf {
    installed("CUDA", [tools_folder().join("cuda")])
}

/// The value for `--rocm-device-lib-path`.
#[track_caller]
pub fn device_libraries() -> PathBuf {
    let folder = format!("/usr/lib/{}-linux-gnu/amdgcn/bitcode", env::consts::ARCH);
    installed("rocm-device-libs", [folder.into()])
}

fn tools_folder() -> PathBuf {
    let home_cache = || env::home_dir().unwrap_or_default().join(".cache");
    Path::new(&env::var_os("XDG_CACHE_HOME").map_or_else(home_cache, PathBuf::from)).join("kiln-dev")
}

#[track_caller]
fn installed(what: &str, candidates: impl IntoIterator<Item = PathBuf>) -> PathBuf {
    match candidates.into_iter().find(|path| path.exists()) {
        Some(path) => path,
        None => panic!("{what} is not installed: run scripts/setup"),
    }
}
