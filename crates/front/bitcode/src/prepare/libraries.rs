//! The vendors' bitcode libraries. As in a clang compile, each module gets a private copy of the
//! functions that it uses.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::options::CompileOptions;
use crate::llvm::on_path;
use crate::module::{Role, symbols};
use crate::{Error, Gpu, Llvm, Module};

pub const LIBDEVICE: &str = "nvvm/libdevice/libdevice.10.bc";

/// Beside the toolchain, or else where ROCm or the distribution installs them.
pub fn find_rocm_libraries(llvm: &Llvm) -> Option<PathBuf> {
    let named = env::var_os("HIP_DEVICE_LIB_PATH").map(PathBuf::from);
    let own = format!("../lib/clang/{}/lib", llvm.release.0);
    let beside = [&own, "..", "../..", "../../.."].map(|root| llvm.bin.join(root));
    let debian = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let installed = ["/opt/rocm", &debian, "/usr/lib64"].map(PathBuf::from);
    let roots = env::var_os("ROCM_PATH").map(PathBuf::from).into_iter().chain(beside).chain(installed);
    named.or_else(|| {
        roots.map(|root| root.join("amdgcn/bitcode")).find(|folder| rocm_file(folder, "ocml").is_some())
    })
}

pub fn find_cuda() -> Option<PathBuf> {
    let named = ["CUDA_PATH", "CUDA_HOME"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    let assemblers =
        on_path("ptxas").into_iter().flat_map(|path| [path.canonicalize().unwrap_or_default(), path]);
    let beside = assemblers.filter_map(|path| Some(path.parent()?.parent()?.to_owned()));
    let installed = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"].map(PathBuf::from);
    named
        .chain(beside)
        .chain(installed)
        .find(|root| root.join("bin/ptxas").is_file() && root.join(LIBDEVICE).is_file())
}

/// Such as `+ptx85`: the newest PTX that this CUDA takes, if clang would tell the linker so.
pub fn ptx_feature(llvm: &Llvm, gpu: &Gpu, cuda: &Path) -> Result<Option<String>, Error> {
    let (arch, cuda) = (format!("-march={}", gpu.id), format!("--cuda-path={}", cuda.display()));
    let words = ["--target=nvptx64-nvidia-cuda", &arch, &cuda, "-flto", "-###", "-xc", "/dev/null"];
    let (_, plan) = llvm.ask("clang", &words, "")?;
    let version = plan.split("-mattr=+ptx").nth(1).and_then(|rest| rest.split(['"', ',']).next());
    Ok(version.map(|version| format!("+ptx{version}")))
}

/// Users before what they use. Releases differ in which control libraries they have.
pub fn rocm(options: &CompileOptions, gpu: &Gpu, wave64: bool, code_object_version: u32) -> Vec<PathBuf> {
    let Some(folder) = &options.rocm_libraries else { return Vec::new() };
    let maths = options.maths;
    let controls = [
        ("finite_only", maths.finite_math || maths.fast_math),
        ("unsafe_math", maths.unsafe_math || maths.fast_math),
        ("daz_opt", maths.flush_denormals),
        ("correctly_rounded_sqrt", !maths.approximate_sqrt),
        ("wavefrontsize64", wave64),
    ];
    let mut names: Vec<String> = options
        .more_rocm_libraries
        .iter()
        .chain(&["opencl", "ocml", "ockl"])
        .map(|&name| name.into())
        .collect();
    names.extend(controls.map(|(name, on)| format!("oclc_{name}_{}", if on { "on" } else { "off" })));
    names.push(isa_library(gpu));
    // Versions 2 to 4 share one layout of implicit arguments, and later ones another.
    let abi = if code_object_version < 5 { 4..=4 } else { 5..=code_object_version };
    let abi = abi.rev().find_map(|version| rocm_file(folder, &format!("oclc_abi_version_{version}00")));
    names.iter().filter_map(|name| rocm_file(folder, name)).chain(abi).collect()
}

impl CompileOptions {
    /// Whether the libraries, if any are linked, know the target.
    pub(crate) fn has_libraries_for(&self, gpu: &Gpu) -> bool {
        let folder = self.rocm_libraries.as_ref().filter(|_| gpu.vendor == crate::Vendor::Amd);
        folder.is_none_or(|folder| rocm_file(folder, &isa_library(gpu)).is_some())
    }
}

/// The module's text with what it needs from `libraries`.
pub fn link(module: &Module, libraries: &[PathBuf], gpu: &Gpu, llvm: &Llvm) -> Result<String, Error> {
    if libraries.is_empty() {
        return Ok(module.text.clone());
    }
    // The warnings are about the libraries' triples and data layouts, which vendors keep generic.
    let words = ["-S", "--only-needed", "--internalize", "--suppress-warnings", "-"].map(OsStr::new);
    let words: Vec<_> = words.into_iter().chain(libraries.iter().map(|path| path.as_os_str())).collect();
    let linked = llvm.filter("llvm-link", &words, &module.name, module.text.as_bytes())?;
    let linked = String::from_utf8_lossy(&linked).into_owned();
    if symbols(&linked).any(|symbol| symbol == (Role::Needs, "@__oclc_ISA_version")) {
        let folder = libraries[0].parent().unwrap_or(&libraries[0]).display();
        let cause =
            format!("ROCm's libraries in {folder} do not support {}: no {}.bc", gpu.id, isa_library(gpu));
        return Err(Error::about(&module.name)(cause));
    }
    Ok(linked)
}

fn isa_library(gpu: &Gpu) -> String {
    format!("oclc_isa_version_{}", gpu.id.processor().trim_start_matches("gfx"))
}

/// ROCm named its files `NAME.amdgcn.bc` until 3.9.
fn rocm_file(folder: &Path, name: &str) -> Option<PathBuf> {
    ["bc", "amdgcn.bc"]
        .iter()
        .map(|suffix| folder.join(format!("{name}.{suffix}")))
        .find(|path| path.is_file())
}
