//! HCC's own options and variables.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use kiln_bitcode::{Error, Gpu, Llvm, Vendor};

use crate::dumps::Dumps;

/// As with HCC, whoever builds the linker may choose it.
const DEFAULT_TARGETS: &str = match option_env!("KILN_HCC_DEFAULT_TARGETS") {
    Some(targets) => targets,
    None => "gfx900",
};

pub struct HccSettings {
    targets: Vec<String>,
    pub level: u8,
    pub function_calls: bool,
    /// The one that HCC would write.
    pub code_object_version: u32,
    pub llc_options: Vec<String>,
    pub exact: Option<bool>,
    pub trace: bool,
    pub dumps: Dumps,
}

impl HccSettings {
    /// Also returns the arguments that are `ld`'s.
    pub fn read(arguments: &[OsString]) -> Result<(Self, Vec<OsString>), Error> {
        let mut settings = Self::from_variables()?;
        let mut for_ld = Vec::new();
        for argument in arguments {
            if !settings.take(argument) {
                for_ld.push(argument.clone());
            }
        }
        let overrides = variable("HCC_AMDGPU_TARGET");
        let overrides: Vec<_> =
            overrides.split(',').map(str::trim).filter(|id| !id.is_empty()).map(Into::into).collect();
        settings.targets.splice(..overrides.len().min(settings.targets.len()), overrides);
        if settings.targets.is_empty() {
            settings.targets = DEFAULT_TARGETS.split(',').map(Into::into).collect();
        }
        for option in variable("KMOPTLLC").split_whitespace() {
            match level(option) {
                Some(level) => settings.level = level,
                None => settings.llc_options.push(option.into()),
            }
        }
        Ok((settings, for_ld))
    }

    pub fn gpus(&self, llvm: &Llvm) -> Result<Vec<Gpu>, Error> {
        let mut gpus = Vec::new();
        for id in &self.targets {
            match Gpu::parse(id, llvm)? {
                gpu if gpu.vendor != Vendor::Amd => {
                    return Err(Error::about(id)("HCC runs only on AMD GPUs"));
                }
                gpu if gpus.contains(&gpu) => {}
                gpu => gpus.push(gpu),
            }
        }
        Ok(gpus)
    }

    fn from_variables() -> Result<Self, Error> {
        let is_on = |name| variable(name) == "1";
        let exact = match &*variable("KMTHINLTO") {
            "" => None,
            "0" => Some(true),
            "1" => Some(false),
            other => return Err(Error::Message(format!("KMTHINLTO is `{other}`; it takes 0 or 1"))),
        };
        let dumps = Dumps {
            folder: env::var_os("KMDUMPDIR").filter(|folder| !folder.is_empty()).unwrap_or(".".into()).into(),
            isa: is_on("KMDUMPISA"),
            llvm: is_on("KMDUMPLLVM"),
            bundle: is_on("KMDUMPBUNDLE"),
        };
        Ok(Self {
            targets: Vec::new(),
            level: 3,
            function_calls: false,
            code_object_version: 2,
            llc_options: Vec::new(),
            exact,
            trace: is_on("KMDBSCRIPT"),
            dumps,
        })
    }

    /// Whether the argument was HCC's.
    fn take(&mut self, argument: &OsStr) -> bool {
        if let Some(folder) = argument.as_bytes().strip_prefix(b"-dump-dir=") {
            self.dumps.folder = OsStr::from_bytes(folder).into();
            return true;
        }
        let word = argument.to_str().unwrap_or_default();
        match (word, word.strip_prefix("--amdgpu-target="), level(word)) {
            (_, Some(id), _) => self.targets.push(id.into()),
            (_, _, Some(level)) => self.level = level,
            ("--amdgpu-func-calls", ..) => self.function_calls = true,
            ("--hcc-cov3", ..) => self.code_object_version = 3,
            ("--verbose", ..) => self.trace = true,
            ("-dump-isa", ..) => self.dumps.isa = true,
            ("-dump-llvm", ..) => self.dumps.llvm = true,
            _ => return false,
        }
        true
    }
}

/// Bitcode files for every target, then those for this one.
pub fn extra_libraries(gpu: &Gpu) -> Vec<PathBuf> {
    let processor = gpu.id.processor();
    let mut suffixes =
        vec![String::new(), format!("_GFX{}", &processor[3..]), format!("_{}", processor.to_uppercase())];
    suffixes.dedup();
    let lists = suffixes.into_iter().filter_map(|suffix| env::var_os(format!("HCC_EXTRA_LIBRARIES{suffix}")));
    // The script split these at spaces. One file whose name has a space is taken too.
    let split = |list: OsString| match PathBuf::from(&list) {
        file if file.is_file() => vec![file],
        _ => kiln_offload::response_file::split(list.as_bytes()).into_iter().map(Into::into).collect(),
    };
    lists.flat_map(split).collect()
}

/// The level of a link for a compiler's `-O` option, as clang maps them.
fn level(option: &str) -> Option<u8> {
    match option.strip_prefix("-O")? {
        "" | "g" => Some(1),
        "s" | "z" => Some(2),
        "fast" => Some(3),
        number => number.parse::<u8>().ok().map(|level| level.min(3)),
    }
}

fn variable(name: &str) -> String {
    env::var_os(name).unwrap_or_default().to_string_lossy().into()
}
