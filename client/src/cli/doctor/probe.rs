//! Compiles a tiny program and links it through kiln, as a build would, and compares it with the stock link.
//!
//! The programs need no header, device library or runtime, so that they try the toolchain alone.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fmt, fs};

use anyhow::{Context, Result};
use kiln_command::folders_in;
use kiln_job::Method;
use kiln_link::Route;
use kiln_process as process;
use kiln_reason::Detours;
use serde::Deserialize;

use crate::session::OFF_THE_RECORD;

/// The sources have this in the place of a number.
const NUMBER: &str = "NUMBER";
const HIP: &str = r#"
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int cudaLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" __attribute__((global)) void scales(int *p) { *p *= NUMBER; }
extern "C" __attribute__((global)) void counts(int *p) { *p += NUMBER; }
"#;
const OPENMP: &str = "
void counts(int *p) {
#pragma omp target map(p[0:1])
  *p += NUMBER;
}
";
const OPENMP_RUNTIME: &str = r#"
#pragma omp begin declare target device_type(nohost)
extern "C" int __kmpc_target_init() { return -1; }
extern "C" void __kmpc_target_deinit() {}
extern "C" int __kmpc_get_hardware_thread_id_in_block() { return 0; }
#pragma omp end declare target
"#;
const FORTRAN: &str = "
subroutine counts(p)
  integer :: p
  !$omp target map(tofrom:p)
  p = p + NUMBER
  !$omp end target
end subroutine
";
const FORTRAN_RUNTIME: &str = "
integer function start() bind(c, name='__kmpc_target_init')
  !$omp declare target
  start = -1
end function
subroutine finish() bind(c, name='__kmpc_target_deinit')
  !$omp declare target
end subroutine
integer function thread() bind(c, name='__kmpc_get_hardware_thread_id_in_block')
  !$omp declare target
  thread = 0
end function
module oclc
  integer, bind(c, name='__oclc_ABI_version') :: version = 600
  !$omp declare target(version)
end module
";
const OPENMP_FLAGS: &str = "-fopenmp --offload-arch=gfx90a -nogpulib";

#[derive(Clone, PartialEq)]
pub enum Language {
    Hip,
    OpenMp,
    Fortran,
    /// With the folder of the CUDA installation.
    Cuda(PathBuf),
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hip => "HIP",
            Self::OpenMp => "OpenMP",
            Self::Fortran => "OpenMP in Fortran",
            Self::Cuda(_) => "CUDA",
        })
    }
}

/// The parts of `KILN_REPORT` that the doctor reads.
#[derive(Deserialize)]
pub struct Report {
    pub route: Route,
    pub detours: Detours,
    pub verified: bool,
    pub notes: Vec<String>,
    pub targets: Vec<Target>,
}

#[derive(Deserialize)]
pub struct Target {
    pub method: Option<Method>,
    pub workers: Vec<String>,
}

pub enum Outcome {
    Linked(Report),
    /// The toolchain itself can't build the program. This is its first error.
    Unable(String),
}

impl Language {
    fn sources(&self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Hip => &[("kernels.hip", HIP)],
            Self::OpenMp => &[("kernels.cpp", OPENMP), ("runtime.cpp", OPENMP_RUNTIME)],
            Self::Fortran => &[("kernels.f90", FORTRAN), ("runtime.f90", FORTRAN_RUNTIME)],
            Self::Cuda(_) => &[("kernels.cu", HIP)],
        }
    }

    /// The flags for both steps, for the compile, and for the link.
    fn flags(&self) -> [Vec<String>; 3] {
        let words = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        match self {
            Self::Hip => ["-fgpu-rdc --offload-arch=gfx90a -nogpulib", "-nogpuinc", "--hip-link"].map(words),
            Self::OpenMp | Self::Fortran => [OPENMP_FLAGS, "", ""].map(words),
            Self::Cuda(folder) => {
                let mut both = words("-fgpu-rdc --offload-new-driver -foffload-lto --offload-arch=sm_80");
                both.push(format!("--cuda-path={}", folder.display()));
                [both, words("-nogpuinc"), Vec::new()]
            }
        }
    }
}

/// The program differs with `number`, so a new one is sure to be lowered.
pub fn run(compiler: &OsStr, language: &Language, number: u32) -> Result<Outcome> {
    let (folder, [flags, for_compile, for_link]) = (process::temporary_folder()?, language.flags());
    let (output, report) = (folder.path().join("probe.so"), folder.path().join("report.json"));
    let mut objects = Vec::new();
    for (name, text) in language.sources() {
        let source = folder.path().join(name);
        fs::write(&source, text.replace(NUMBER, &number.to_string()))?;
        let object = source.with_extension("o");
        let mut compile = Command::new(compiler);
        compile
            .args(["-O2", "-fPIC", "-c"])
            .args(&flags)
            .args(&for_compile)
            .arg(source)
            .arg("-o")
            .arg(&object);
        // flang leaves a module's file in the working folder.
        if let Some(error) = failure_of(compile.current_dir(folder.path()))? {
            return Ok(Outcome::Unable(error));
        }
        objects.push(object);
    }

    let link = |more: Option<&str>| {
        // In the user's working folder, whose `kiln.toml` applies.
        let mut link = Command::new(env::current_exe()?);
        link.arg(compiler).args(["-O2", "-shared", "-nostdlib"]).args(&flags).args(&for_link).args(more);
        link.args(&objects).arg("-o").arg(&output).env_remove("KILN_TRACE").env_remove("KILN_REPRO");
        link.env("KILN_REPORT", &report).envs([
            ("KILN_VERIFY", "1"),
            ("KILN_STRICT", "0"),
            (OFF_THE_RECORD, "1"),
        ]);
        if let Language::Cuda(cuda) = language {
            // The linker wrapper's own steps look for `ptxas` there.
            link.env("PATH", env::join_paths(folders_in("PATH").into_iter().chain([cuda.join("bin")]))?);
        }
        failure_of(&mut link)
    };
    let failure = match (link(None)?, language) {
        // LLVM 22 needs this option, and 19 refuses it.
        (Some(_), Language::Cuda(cuda)) => {
            link(Some(&format!("-Wl,--device-compiler=--cuda-path={}", cuda.display())))?
        }
        (failure, _) => failure,
    };
    match failure {
        Some(error) => Ok(Outcome::Unable(error)),
        None => read(&report).map(Outcome::Linked).context("cannot read the link's report"),
    }
}

fn read(report: &Path) -> Result<Report> {
    Ok(serde_json::from_slice(&fs::read(report)?)?)
}

fn failure_of(command: &mut Command) -> Result<Option<String>> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let error = said.lines().find(|line| line.contains("error")).or(said.lines().next());
    Ok((!output.status.success()).then(|| format!("{:.200}", error.unwrap_or("it says nothing"))))
}
