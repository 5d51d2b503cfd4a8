//! Does to each module what a compile for one target would have done, and words the link.
//!
//! Modules are prepared one by one, so that an edit to one leaves the others' bytes, and so their
//! kernels' keys, as they were.

mod libraries;
mod options;
mod printf;
mod retarget;

use std::path::PathBuf;
use std::time::SystemTime;

use bytes::Bytes;
use kiln_command::{Identified, identified};
use kiln_digest::{Digest, KeyBuilder};
use kiln_ir::line::AttributeGroup;
use kiln_job::Tool;
use kiln_job::Trait;
use kiln_link::{Linker, LlvmOption, Recipe};
use kiln_toolchain::{Installation, Toolchain, Watched};
use rayon::prelude::*;

pub use libraries::{find_cuda, find_rocm_libraries};
pub use options::{CompileOptions, Maths};

use crate::module::code_object_version_flag;
use crate::{Error, Gpu, Llvm, Module, PreparedLink, Vendor, read_file, write_file};

/// One target's link, with all that the options left open decided.
pub struct Preparation<'a> {
    llvm: &'a Llvm,
    options: &'a CompileOptions,
    gpu: &'a Gpu,
    modules: Vec<&'a Module>,
    installation: Installation,
    toolchain: Identified,
    /// Zero for NVIDIA.
    code_object_version: u32,
    /// As `-mattr` takes them.
    features: Vec<String>,
    libraries: Vec<PathBuf>,
}

impl<'a> Preparation<'a> {
    pub fn new(
        llvm: &'a Llvm,
        options: &'a CompileOptions,
        gpu: &'a Gpu,
        modules: Vec<&'a Module>,
    ) -> Result<Self, Error> {
        let cuda = options.cuda.as_deref().filter(|_| gpu.vendor == Vendor::Nvidia);
        if gpu.vendor == Vendor::Nvidia && cuda.is_none() {
            return Err(Error::Message(format!(
                "{} needs CUDA, and none was found; give --cuda-path",
                gpu.id
            )));
        }
        let installation = Installation::in_folder(&llvm.bin, cuda).map_err(Error::about(&gpu.id))?;
        let toolchain =
            identified(Toolchain::discover(&llvm.bin, cuda, &llvm.memory)).map_err(Error::about(&gpu.id))?;
        let (features, libraries) = (gpu.features(), Vec::new());
        let mut preparation = Self {
            llvm,
            options,
            gpu,
            modules,
            installation,
            toolchain,
            code_object_version: 0,
            features,
            libraries,
        };
        match cuda {
            Some(cuda) => {
                preparation.features.extend(libraries::ptx_feature(llvm, gpu, cuda)?);
                preparation.libraries.extend(options.libdevice.then(|| cuda.join(libraries::LIBDEVICE)));
            }
            None => {
                preparation.code_object_version = preparation.choose_code_object_version()?;
                let wave64 = preparation.choose_wave64()?;
                preparation.features.extend((wave64 && gpu.has_wave32()).then(|| "+wavefrontsize64".into()));
                preparation.libraries =
                    libraries::rocm(options, gpu, wave64, preparation.code_object_version);
            }
        }
        Ok(preparation)
    }

    pub fn request(&self) -> Result<PreparedLink, Error> {
        let texts = printf::give_distinct_ids(self.retargeted()?, self.llvm)?;
        let recipe = self.recipe()?;
        let finish = |module: &Module| {
            let bitcode =
                recipe.map_or_else(|| self.finish(module), |recipe| self.remembered(module, recipe));
            Ok((module.name.clone(), bitcode?))
        };
        let inputs: Vec<_> = texts.par_iter().map(finish).collect();
        let (linker, link_recipe) = self.link_recipe();
        Ok(PreparedLink {
            installation: self.installation.clone(),
            toolchain: self.toolchain.clone(),
            target: self.gpu.target(),
            linker,
            recipe: link_recipe,
            inputs: inputs.into_iter().collect::<Result<_, Error>>()?,
            exact: None,
        })
    }

    /// The one asked for, or else the newest that an input was compiled for, or else the toolchain's.
    fn choose_code_object_version(&self) -> Result<u32, Error> {
        let refusal = |version| refuses_code_object_version(self.llvm, self.gpu, version);
        let mut version = self.options.code_object_version;
        if version.is_none()
            && let Some(stated) = self.modules.iter().filter_map(|module| module.code_object_version()).max()
            && refusal(stated)?.is_none()
        {
            version = Some(stated);
        }
        let default =
            code_object_version_flag(&Vendor::Amd.empty_module(self.llvm)?).map_or(4, |(_, version)| version);
        let version = version.unwrap_or(if self.gpu.id.0.contains("generic") { 6 } else { default });
        match refusal(version)? {
            Some(reason) => Err(Error::Message(format!(
                "LLVM {} cannot write code object version {version} for {}: {reason}",
                self.llvm.version, self.gpu.id
            ))),
            None => Ok(version),
        }
    }

    /// Code that was compiled for 64 lanes may count on them.
    fn choose_wave64(&self) -> Result<bool, Error> {
        let has_wave64 = |module: &&Module| {
            let mut groups = module.text.lines().filter_map(AttributeGroup::parse);
            groups.any(|group| {
                group.value("target-features").is_some_and(|list| list.contains("+wavefrontsize64"))
            })
        };
        match self.options.wave_size {
            Some(32) if !self.gpu.has_wave32() => {
                Err(Error::Message(format!("{} has no waves of 32 lanes", self.gpu.id)))
            }
            Some(size) => Ok(size == 64),
            None => Ok(!self.gpu.has_wave32() || self.modules.iter().any(has_wave64)),
        }
    }

    fn retargeted(&self) -> Result<Vec<Module>, Error> {
        let defaults = self.gpu.vendor.empty_module(self.llvm)?;
        let retarget = |module: &&Module| {
            let mut text = retarget::set_triple(&module.text, &defaults);
            text = retarget::forget_processor(&text, self.gpu, self.options.inline_everything);
            text = retarget::hide_functions(&text);
            match self.gpu.vendor {
                Vendor::Amd => {
                    text =
                        retarget::set_code_object_version(module, &text, self.code_object_version, &defaults)?
                }
                Vendor::Nvidia if self.options.maths.flush_denormals => {
                    text = retarget::flush_in_libdevice(&text)
                }
                Vendor::Nvidia => {}
            }
            Ok(Module { name: module.name.clone(), vendor: module.vendor, text })
        };
        self.modules.iter().map(retarget).collect()
    }

    /// Everything but the module itself that decides what [`Self::finish`] gives. `None` if kiln can't
    /// tell which `opt` really runs.
    fn recipe(&self) -> Result<Option<Digest>, Error> {
        let Some(toolchain) = self.toolchain.iter().find(|toolchain| toolchain.program(Tool::Opt).is_some())
        else {
            return Ok(None);
        };
        let mut key = KeyBuilder::new("preparation");
        key.digest(toolchain.id().0).texts(&self.optimiser_words());
        for library in &self.libraries {
            key.digest(Digest::of(&read_file(library)?));
        }
        Ok(Some(key.finish()))
    }

    /// Each input has one slot for each target, so that edits replace answers and do not pile up.
    fn remembered(&self, module: &Module, recipe: Digest) -> Result<Bytes, Error> {
        let path = std::path::absolute(&module.name).unwrap_or_default();
        let slot = KeyBuilder::new("prepared module")
            .bytes(path.as_os_str().as_encoded_bytes())
            .text(&self.gpu.id.0)
            .finish();
        let key = KeyBuilder::new("prepared text").digest(recipe).text(&module.text).finish();
        if let Some((_, bitcode)) =
            self.llvm.memory.recall::<(Digest, Bytes)>(slot).filter(|(known, _)| *known == key)
        {
            return Ok(bitcode);
        }
        let bitcode = self.finish(module)?;
        self.llvm.memory.remember(slot, &(key, &bitcode), &Watched::default(), SystemTime::now());
        Ok(bitcode)
    }

    fn finish(&self, module: &Module) -> Result<Bytes, Error> {
        let linked = libraries::link(module, &self.libraries, self.gpu, self.llvm)?;
        Ok(self.llvm.filter("opt", &self.optimiser_words(), &module.name, linked.as_bytes())?.into())
    }

    /// `opt` writes the processor, the features and the mode into every function that states none.
    fn optimiser_words(&self) -> Vec<String> {
        let mut words = vec![format!("-passes=lto-pre-link<O{}>", self.options.module_level)];
        words.push(format!("-mcpu={}", self.gpu.id.processor()));
        words.extend(self.mattr());
        words
            .extend(self.options.maths.flush_denormals.then(|| "-denormal-fp-math-f32=preserve-sign".into()));
        words.extend(self.llvm_options());
        words
    }

    fn mattr(&self) -> Option<String> {
        (!self.features.is_empty()).then(|| format!("-mattr={}", self.features.join(",")))
    }

    fn llvm_options(&self) -> Vec<String> {
        if self.gpu.vendor == Vendor::Nvidia {
            return Vec::new();
        }
        let mut options = self.options.amd_options.clone();
        if self.options.inline_everything {
            options.extend(["-amdgpu-early-inline-all=true".into(), "-amdgpu-function-calls=false".into()]);
        }
        if self.llvm.release.has(Trait::CodeObjectVersionIsAnOption) {
            options.push(format!("-amdhsa-code-object-version={}", self.code_object_version));
        }
        options
    }

    fn link_recipe(&self) -> (Linker, Recipe) {
        let mut recipe =
            Recipe { level: Some(self.options.level), ..Recipe::for_link(self.gpu.id.processor()) };
        let (linker, internalise) = match self.gpu.vendor {
            Vendor::Amd => (Linker::Lld, Some("-amdgpu-internalize-symbols".to_owned())),
            Vendor::Nvidia => (Linker::NvlinkWrapper, None),
        };
        let options = internalise.into_iter().chain(self.mattr()).chain(self.llvm_options());
        recipe.llvm_options = options.map(LlvmOption::new).collect();
        (linker, recipe)
    }
}

/// The compiler's reason, if it cannot write that version for that target.
pub fn refuses_code_object_version(llvm: &Llvm, gpu: &Gpu, version: u32) -> Result<Option<String>, Error> {
    let fixed =
        "--target=amdgcn-amd-amdhsa -nogpulib -cl-no-stdinc -fno-crash-diagnostics -S -xcl - -o /dev/null";
    let line = format!("{fixed} -mcpu={} -mcode-object-version={version}", gpu.id);
    let (accepted, messages) =
        llvm.ask("clang", &line.split(' ').collect::<Vec<_>>(), "kernel void k() {}")?;
    Ok((!accepted).then(|| {
        messages.lines().next().unwrap_or_default().rsplit("error: ").next().unwrap_or_default().into()
    }))
}

/// The modules as one bitcode file that suits any of the vendor's targets.
pub fn link_modules(modules: &[&Module], vendor: Vendor, llvm: &Llvm) -> Result<Vec<u8>, Error> {
    let defaults = vendor.empty_module(llvm)?;
    let version = modules.iter().filter_map(|module| module.code_object_version()).max();
    let retarget = |module: &&Module| {
        let mut text = retarget::set_triple(&module.text, &defaults);
        if let Some(version) = version {
            text = retarget::set_code_object_version(module, &text, version, &defaults)?;
        }
        Ok(Module { name: module.name.clone(), vendor: module.vendor, text })
    };
    let modules =
        printf::give_distinct_ids(modules.iter().map(retarget).collect::<Result<_, Error>>()?, llvm)?;
    link_files(modules.iter().map(|module| module.text.as_bytes()), llvm)
}

/// What `llvm-link` makes of bitcode or IR text.
pub fn link_files<'a>(files: impl Iterator<Item = &'a [u8]>, llvm: &Llvm) -> Result<Vec<u8>, Error> {
    let folder = tempfile::tempdir().map_err(Error::about("cannot make a temporary folder"))?;
    let mut paths = Vec::new();
    for (index, file) in files.enumerate() {
        let path = folder.path().join(index.to_string());
        write_file(&path, file)?;
        paths.push(path);
    }
    llvm.filter("llvm-link", &paths, "the inputs", &[])
}
