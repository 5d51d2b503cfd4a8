//! The toolchains that a case can name, such as `hip19`, `openmp19-nvidia` or `rocm-new22`.

use std::fmt;

use crate::{Compiler, tool};

/// How a program is written and linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Model {
    Hip,
    HipNewDriver,
    Direct,
    OpenMp,
    OpenMpNvidia,
    Cuda,
}

/// A name is these two parts, with the release between them.
const MODELS: [(Model, &str, &str); 6] = [
    (Model::Hip, "hip", ""),
    (Model::HipNewDriver, "new", ""),
    (Model::Direct, "direct", ""),
    (Model::OpenMp, "openmp", ""),
    (Model::OpenMpNvidia, "openmp", "-nvidia"),
    (Model::Cuda, "cuda", ""),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Toolchain {
    pub model: Model,
    pub release: u32,
    pub is_rocm: bool,
}

/// A row of the matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Release(u32),
    /// The layout of AMD's package, on LLVM 19 or 22.
    Rocm,
}

impl Toolchain {
    #[track_caller]
    pub fn named(name: &str) -> Self {
        let rest = name.strip_prefix("rocm-");
        let read = |&(model, start, end): &(Model, &str, &str)| {
            let release = rest.unwrap_or(name).strip_prefix(start)?.strip_suffix(end)?.parse().ok()?;
            Some(Self { model, release, is_rocm: rest.is_some() })
        };
        MODELS.iter().find_map(read).unwrap_or_else(|| panic!("no toolchain is called {name}"))
    }

    pub fn moved_to(self, family: Family) -> Self {
        match family {
            Family::Release(release) => Self { release, is_rocm: false, ..self },
            Family::Rocm => Self { release: if self.release == 22 { 22 } else { 19 }, is_rocm: true, ..self },
        }
    }

    pub fn compiler(self) -> Compiler {
        let compiler = match self.model {
            // From 23 on the new driver is the default, and the runtime is looked for in ROCm's folder only.
            Model::Hip if self.release >= 23 => {
                Compiler::hip(22).flags(&["--no-offload-new-driver"]).link_flags(&["-no-hip-rt"])
            }
            Model::Hip => Compiler::hip(22),
            Model::HipNewDriver => Compiler::hip_new_driver(),
            Model::Direct => Compiler::direct(22),
            Model::OpenMp => self.with_runtime(Compiler::openmp("gfx90a")),
            Model::OpenMpNvidia => self.with_runtime(Compiler::openmp("sm_90")),
            Model::Cuda => {
                let mut cuda = Compiler::cuda().compile_flags(&["-xcuda"]);
                cuda.link_flags.retain(|flag| self.release >= 20 || !flag.contains("--device-compiler"));
                cuda
            }
        };
        let compiler = compiler.release(self.release);
        if self.is_rocm { compiler.as_rocm() } else { compiler }
    }

    /// Only Debian's LLVM 19 has OpenMP's runtime for a GPU. Later releases can read it.
    fn with_runtime(self, compiler: Compiler) -> Compiler {
        if self.release == 19 && !self.is_rocm {
            return compiler;
        }
        let folder = "/usr/lib/llvm-19/lib";
        let runtime = match self.release {
            ..=20 => ["-lomptarget.devicertl".into()].into(),
            release => {
                let bitcode = tool(&format!("runtime-{release}/{}.bc", compiler.targets[0]));
                vec!["-Xoffload-linker".into(), bitcode.display().to_string()]
            }
        };
        let headers = format!("-idirafter{folder}/clang/19/include");
        let mut compiler = compiler
            .compile_flags(&["-nogpulib", &headers])
            .link_flags(&[&format!("-L{folder}"), "-nogpulib"]);
        compiler.link_flags.extend(runtime);
        compiler
    }
}

impl fmt::Display for Toolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, start, end) = MODELS.iter().find(|(model, ..)| *model == self.model).expect("a row for each");
        write!(f, "{}{start}{}{end}", if self.is_rocm { "rocm-" } else { "" }, self.release)
    }
}
