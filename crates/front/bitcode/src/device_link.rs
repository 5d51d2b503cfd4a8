//! `kiln device-link`: bitcode in, code objects out.

mod inputs;
mod output;

use std::path::PathBuf;

use clap::builder::TypedValueParser;
use rayon::prelude::*;

use self::inputs::Inputs;
use self::output::Format;
use crate::patch::Fixups;
use crate::prepare::{self, CompileOptions, Maths, Preparation};
use crate::{Error, Gpu, Linker, Llvm, Vendor, write_file};

/// Link GPU bitcode from OpenCL C or any compiler that writes LLVM IR
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// Bitcode, IR text, or archives of them, for AMD or NVIDIA
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// Target IDs such as gfx90a:xnack+ or sm_90, `all`, or `native`
    #[arg(long, value_name = "LIST", value_delimiter = ',', required_unless_present = "library")]
    arch: Vec<String>,
    /// Where to write the result
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// What to write [default: code-object for one target, bundle for several]
    #[arg(long, value_name = "FORMAT")]
    emit: Option<Format>,
    /// With --emit host-object: define NAME_start, NAME_end and NAME_size
    #[arg(long, value_name = "NAME", default_value = "kiln_device_code")]
    symbol: String,
    /// Keep exported functions, and write bitcode for a later link
    #[arg(long, conflicts_with = "emit")]
    library: bool,
    /// Take every member of an archive, needed or not
    #[arg(long)]
    whole_archive: bool,
    /// AMD's code object version [default: the inputs', or else the toolchain's]
    #[arg(long, value_name = "N")]
    code_object_version: Option<u32>,

    /// Optimisation level of the link
    #[arg(short = 'O', value_name = "0-3", default_value_t = 3, value_parser = clap::value_parser!(u8).range(..=3))]
    #[arg(help_heading = "Optimisation")]
    level: u8,
    /// Optimisation level of each input before the link [default: that of -O]
    #[arg(long, value_name = "0-3", value_parser = clap::value_parser!(u8).range(..=3), help_heading = "Optimisation")]
    pre_link_opt: Option<u8>,
    /// How far to unroll loops over private arrays, on AMD
    #[arg(long, value_name = "COST", help_heading = "Optimisation")]
    unroll_threshold_private: Option<u32>,
    /// Lanes in a wave, on AMD [default: 64 if the target or an input needs it]
    #[arg(long, value_name = "LANES", help_heading = "Optimisation")]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(["32", "64"]).try_map(|lanes| lanes.parse::<u32>()))]
    wave_size: Option<u32>,

    /// The toolchain's bin folder [default: that of the clang on PATH]
    #[arg(long, value_name = "FOLDER", env = "KILN_LLVM", help_heading = "Toolchain")]
    llvm: Option<PathBuf>,
    /// The folder of ROCm's ocml.bc
    #[arg(long, value_name = "FOLDER", help_heading = "Toolchain")]
    rocm_device_lib_path: Option<PathBuf>,
    /// The CUDA installation
    #[arg(long, value_name = "FOLDER", help_heading = "Toolchain")]
    cuda_path: Option<PathBuf>,
    /// Link neither ROCm's libraries nor libdevice
    #[arg(long, help_heading = "Toolchain")]
    no_device_libs: bool,
    /// Print the commands that prepare the inputs
    #[arg(short, long, help_heading = "Toolchain")]
    verbose: bool,

    #[command(flatten, next_help_heading = "Maths")]
    maths: Maths,
    #[command(flatten, next_help_heading = "Fix-ups")]
    fixups: Fixups,
}

pub fn run(args: Args, linker: &dyn Linker) -> Result<(), Error> {
    let llvm = Llvm::find(args.llvm.clone().or_else(|| linker.llvm()), linker.memory(), args.verbose)?;
    let options = args.options(&llvm)?;
    let inputs = Inputs::load(&args.inputs, args.whole_archive, &args.fixups, &llvm)?;
    let gpus = choose_gpus(&args.arch, &inputs, &options, &llvm)?;
    if args.library {
        return write_file(&args.output, &library(&inputs, &gpus, args.pre_link_opt, &llvm)?);
    }
    let format = Format::choose(args.emit, &gpus)?;
    let request = |gpu: &Gpu| Preparation::new(&llvm, &options, gpu, inputs.select(gpu.vendor))?.request();
    let requests: Vec<_> = gpus.par_iter().map(request).collect();
    let code_objects = linker.link(&requests.into_iter().collect::<Result<Vec<_>, _>>()?, &args.output)?;
    write_file(&args.output, &format.pack(&gpus, code_objects, &args.symbol)?)
}

impl Args {
    fn options(&self, llvm: &Llvm) -> Result<CompileOptions, Error> {
        for folder in [&self.rocm_device_lib_path, &self.cuda_path].into_iter().flatten() {
            folder.read_dir().map_err(Error::about(folder.display()))?;
        }
        let rocm_libraries = self.rocm_device_lib_path.clone().or_else(|| prepare::find_rocm_libraries(llvm));
        let unroll =
            self.unroll_threshold_private.map(|cost| format!("-amdgpu-unroll-threshold-private={cost}"));
        Ok(CompileOptions {
            level: self.level,
            module_level: self.pre_link_opt.unwrap_or(self.level),
            code_object_version: self.code_object_version,
            wave_size: self.wave_size,
            maths: self.maths,
            amd_options: unroll.into_iter().collect(),
            rocm_libraries: rocm_libraries.filter(|_| !self.no_device_libs),
            cuda: self
                .cuda_path
                .clone()
                .or_else(prepare::find_cuda)
                .and_then(|path| std::path::absolute(path).ok()),
            libdevice: !self.no_device_libs,
            ..CompileOptions::default()
        })
    }
}

fn choose_gpus(
    names: &[String],
    inputs: &Inputs,
    options: &CompileOptions,
    llvm: &Llvm,
) -> Result<Vec<Gpu>, Error> {
    let mut named = Vec::new();
    for name in names {
        match name.trim() {
            "all" => {
                for vendor in inputs.vendors() {
                    let mut all = Gpu::all(vendor, llvm, options.cuda.as_deref())?;
                    all.retain(|gpu| options.has_libraries_for(gpu) || !inputs.need_rocm_libraries());
                    named.extend(all);
                }
            }
            "native" => named.extend(Gpu::native(llvm)?.into_iter().filter(|gpu| inputs.serve(gpu.vendor))),
            id => named.push(Gpu::parse(id, llvm)?),
        }
    }
    let mut gpus = Vec::new();
    for gpu in named {
        if !inputs.serve(gpu.vendor) {
            return Err(Error::Message(format!(
                "{} is an {} target, and no input is for {1}",
                gpu.id, gpu.vendor
            )));
        }
        if !gpus.contains(&gpu) {
            gpus.push(gpu);
        }
    }
    Ok(gpus)
}

/// Left for any target, and without the vendor's libraries: the final link chooses both.
fn library(inputs: &Inputs, gpus: &[Gpu], level: Option<u8>, llvm: &Llvm) -> Result<Vec<u8>, Error> {
    let mut vendors = inputs.vendors();
    vendors.retain(|vendor| gpus.is_empty() || gpus.iter().any(|gpu| gpu.vendor == *vendor));
    let [vendor]: [Vendor; 1] = vendors.try_into().map_err(|_| {
        Error::Message("a library holds one vendor's code; choose AMD or NVIDIA with --arch".into())
    })?;
    let linked = prepare::link_modules(&inputs.select(vendor), vendor, llvm)?;
    let Some(level) = level else { return Ok(linked) };
    llvm.filter("opt", &[format!("-passes=lto-pre-link<O{level}>")], "the library", &linked)
}
