//! `kiln clamp-link`: HCC's link step.
//!
//! HCC leaves raw bitcode, good for any AMD target, in each object's `.kernel_ir` section. Its link
//! takes `ld`'s arguments, lowers that bitcode for each target, and adds the bundled code objects to
//! the program in the section `.kernel`.
//!
//! # Invariants
//!
//! - Device code takes the same way as any other bitcode, through [`kiln_bitcode`].
//! - The user's objects are never changed.
//! - A program without kernels still gets a code object for each target.

mod dumps;
mod host;
mod inputs;
mod settings;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use bytes::Bytes;
use kiln_bitcode::host_object::Host;
use kiln_bitcode::prepare::{self, CompileOptions, Preparation};
use kiln_bitcode::{Error, Gpu, Linker, Llvm, Module, PreparedLink, Source, Vendor, read_file};
use kiln_offload::bundle;
use rayon::prelude::*;

use crate::inputs::Inputs;
use crate::settings::HccSettings;

/// `arguments` have their response files expanded. `started_as` is the program's own path, when
/// that ends in `clamp-link`.
pub fn run(arguments: &[OsString], started_as: Option<&Path>, linker: &dyn Linker) -> Result<(), Error> {
    let (settings, ld_arguments) = HccSettings::read(arguments)?;
    let llvm =
        Llvm::find(toolchain_folder(started_as).or_else(|| linker.llvm()), linker.memory(), settings.trace)?;
    let gpus = settings.gpus(&llvm)?;
    let inputs = Inputs::sort(ld_arguments)?;
    let modules = load(&inputs.device_code, &llvm)?;

    let requests: Vec<_> = gpus.par_iter().map(|gpu| request(gpu, &modules, &settings, &llvm)).collect();
    let requests = requests.into_iter().collect::<Result<Vec<_>, _>>()?;
    settings.dumps.bitcode(&modules, &requests, settings.level, &llvm)?;
    let code_objects = linker.link(&requests, &inputs.output)?;
    settings.dumps.code(&requests, &code_objects, &llvm)?;

    let bundle = bundle(inputs.host, &gpus, code_objects);
    settings.dumps.bundle(&bundle)?;
    host::link(&inputs, &bundle, &llvm)
}

/// `KILN_LLVM`, or else the folder that the name `clamp-link` is in, if it holds a toolchain.
fn toolchain_folder(started_as: Option<&Path>) -> Option<PathBuf> {
    let beside_name = || {
        let name = started_as?;
        let search = if name.components().count() == 1 { env::var_os("PATH")? } else { OsString::new() };
        let path = env::split_paths(&search).map(|folder| folder.join(name)).find(|path| path.exists())?;
        Some(fs::canonicalize(std::path::absolute(path).ok()?.parent()?).ok()?)
            .filter(|bin| Llvm::is_toolchain(bin))
    };
    env::var_os("KILN_LLVM").filter(|folder| !folder.is_empty()).map(PathBuf::from).or_else(beside_name)
}

/// A program without kernels gets code objects all the same, from an empty module.
fn load(sources: &[Source], llvm: &Llvm) -> Result<Vec<Module>, Error> {
    if sources.is_empty() {
        return Ok(vec![Module { name: "no device code".into(), vendor: None, text: String::new() }]);
    }
    let modules = Module::load_all(sources, &Default::default(), llvm)?;
    match modules.iter().find(|module| !module.serves(Vendor::Amd)) {
        Some(module) => Err(Error::about(&module.name)("its device code is not for AMD")),
        None => Ok(modules),
    }
}

fn request(
    gpu: &Gpu,
    modules: &[Module],
    settings: &HccSettings,
    llvm: &Llvm,
) -> Result<PreparedLink, Error> {
    let source = |path: PathBuf| Ok(Source { name: path.display().to_string(), bytes: read_file(&path)? });
    let extras = settings::extra_libraries(gpu).into_iter().map(source).collect::<Result<Vec<_>, Error>>()?;
    let extras = Module::load_all(&extras, &Default::default(), llvm)?;
    let version = settings.code_object_version;
    let options = CompileOptions {
        level: settings.level,
        module_level: settings.level,
        code_object_version: prepare::refuses_code_object_version(llvm, gpu, version)?
            .is_none()
            .then_some(version),
        wave_size: Some(64),
        inline_everything: !settings.function_calls,
        amd_options: settings.llc_options.clone(),
        rocm_libraries: prepare::find_rocm_libraries(llvm),
        more_rocm_libraries: &["hc", "hip"],
        ..CompileOptions::default()
    };
    let request =
        Preparation::new(llvm, &options, gpu, modules.iter().chain(&extras).collect())?.request()?;
    Ok(PreparedLink { exact: settings.exact, ..request })
}

/// The runtime reads the bundles of a program's section back to back, so nothing is padded.
fn bundle(host: Host, gpus: &[Gpu], code_objects: Vec<Bytes>) -> Vec<u8> {
    let host = bundle::Entry { id: format!("host-{}-unknown-linux", host.cpu()), data: Bytes::new() };
    let entry =
        |(gpu, data): (&Gpu, _)| bundle::Entry { id: format!("hcc-amdgcn-amd-amdhsa--{}", gpu.id), data };
    bundle::write(&[host].into_iter().chain(gpus.iter().zip(code_objects).map(entry)).collect::<Vec<_>>(), 1)
}
