//! The workspace's packages, as cargo sees them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;

/// All paths are relative to the workspace's root.
pub struct Package {
    pub folder: PathBuf,
    pub publishable: bool,
    pub library: Option<PathBuf>,
    /// The first file of each library, program, test and example.
    pub crate_roots: Vec<PathBuf>,
    /// The folders of the workspace's packages that it needs, other than for its tests.
    pub dependencies: Vec<PathBuf>,
}

pub static PACKAGES: LazyLock<Vec<Package>> = LazyLock::new(|| {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let output = Command::new(env!("CARGO")).args(arguments).current_dir(root()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    list(&metadata["packages"]).map(package).collect()
});

/// Asked of the running test, since a copied build folder remembers where it was compiled.
pub fn root() -> PathBuf {
    let package = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").expect("cargo runs this test"));
    package.ancestors().nth(2).unwrap().to_owned()
}

pub fn read(file: &Path) -> Option<String> {
    std::fs::read_to_string(root().join(file)).ok()
}

#[track_caller]
pub fn assert_none(rule: &str, faults: &[String]) {
    assert!(faults.is_empty(), "{rule}:\n\n{}\n", faults.join("\n"));
}

fn package(package: &Value) -> Package {
    let targets = || list(&package["targets"]);
    let library = targets().find(|target| target["kind"][0] == "lib");
    let needed = list(&package["dependencies"]).filter(|it| it["kind"] != "dev" && it["path"].is_string());
    Package {
        folder: relative(&package["manifest_path"]).parent().unwrap().to_owned(),
        // The registries that it may go to, or null for any.
        publishable: package["publish"].as_array().is_none_or(|registries| !registries.is_empty()),
        library: library.map(|target| relative(&target["src_path"])),
        crate_roots: targets().map(|target| relative(&target["src_path"])).collect(),
        dependencies: needed.map(|dependency| relative(&dependency["path"])).collect(),
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

fn relative(path: &Value) -> PathBuf {
    Path::new(path.as_str().unwrap()).strip_prefix(root()).unwrap().to_owned()
}
