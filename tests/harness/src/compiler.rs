//! The compile and link lines of each programming model.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::{Line, cuda_path, device_libraries, llvm_tool, tool};

const INCLUDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/include");

/// A compiler with its flags. Sources see `include/prelude.h` instead of the vendor's headers,
/// unless [`Compiler::with_headers`] is used.
#[derive(Clone, Debug)]
pub struct Compiler {
    pub version: u32,
    pub program: PathBuf,
    pub targets: Vec<String>,
    /// Given to compiles and links.
    pub flags: Vec<String>,
    pub compile_flags: Vec<String>,
    /// Given to links, after the objects.
    pub link_flags: Vec<String>,
    target_option: &'static str,
    prelude: bool,
    device_libraries: bool,
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

impl Compiler {
    fn new(version: u32, target: &str, flags: &[&str], link_flags: &[&str]) -> Self {
        Self {
            version,
            program: llvm_tool(version, "clang++"),
            targets: strings(&[target]),
            flags: strings(flags),
            compile_flags: Vec::new(),
            link_flags: strings(link_flags),
            target_option: "--offload-arch",
            prelude: true,
            device_libraries: false,
        }
    }

    /// HIP through the old driver, for gfx90a.
    pub fn hip(version: u32) -> Self {
        Self::new(version, "gfx90a", &["-O3", "-fgpu-rdc", "--rocm-path=/usr"], &["--hip-link", "-lamdhip64"])
    }

    /// HIP through clang 22's new driver, for gfx90a.
    pub fn hip_new_driver() -> Self {
        Self::hip(22).flags(&["--offload-new-driver"])
    }

    /// CUDA through clang 22, for sm_90, with the static runtime.
    pub fn cuda() -> Self {
        let cuda = cuda_path().display().to_string();
        let path = format!("--cuda-path={cuda}");
        let flags = ["-O3", "-fgpu-rdc", "--offload-new-driver", "-foffload-lto", &path];
        let (device_path, libraries) = (format!("-Wl,--device-compiler={path}"), format!("-L{cuda}/lib64"));
        let link_flags = [&device_path, &libraries, "-lcudart_static", "-ldl", "-lrt", "-lpthread"];
        Self::new(22, "sm_90", &flags, &link_flags).with_device_libraries()
    }

    /// OpenMP offload through clang 19, for a `gfx*` or `sm_*` target.
    pub fn openmp(target: &str) -> Self {
        let compiler = Self { prelude: false, ..Self::new(19, target, &["-O3", "-fopenmp"], &[]) };
        if target.starts_with("sm_") {
            let path = format!("--cuda-path={}", cuda_path().display());
            compiler.flags(&["-foffload-lto", "-Wno-unknown-cuda-version", &path]).with_device_libraries()
        } else {
            let path = format!("--rocm-device-lib-path={}", device_libraries().display());
            compiler.flags(&["--rocm-path=/usr", &path]).with_device_libraries()
        }
    }

    /// `clang --target=amdgcn-amd-amdhsa -flto` for gfx90a, whose output is a bare code object.
    pub fn direct(version: u32) -> Self {
        let flags = ["-O3", "--target=amdgcn-amd-amdhsa", "-flto", "-nogpulib"];
        Self { prelude: false, target_option: "-mcpu", ..Self::new(version, "gfx90a", &flags, &[]) }
    }

    /// The same with another release of LLVM.
    pub fn release(self, version: u32) -> Self {
        Self { version, program: llvm_tool(version, "clang++"), ..self }
    }

    /// The same release in the layout of AMD's package: through `amdllvm`, with no libLLVM, `llvm-as` or
    /// `llvm-dis`.
    pub fn as_rocm(self) -> Self {
        let program = tool(&format!("rocm-{}/bin/amdclang++", self.version));
        self.started_as(program)
    }

    /// The same with each file's device code finished in its compile.
    pub fn without_rdc(mut self) -> Self {
        self.flags.retain(|flag| !["-fgpu-rdc", "-foffload-lto"].contains(&&**flag));
        if self.is_nvidia() {
            self.flags.retain(|flag| flag != "--offload-new-driver");
            self.link_flags.retain(|flag| !flag.contains("--device-compiler"));
        }
        self
    }

    pub fn started_as(self, program: PathBuf) -> Self {
        Self { program, ..self }
    }

    pub fn targets(self, targets: &[&str]) -> Self {
        Self { targets: strings(targets), ..self }
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(strings(flags));
        self
    }

    pub fn compile_flags(mut self, flags: &[&str]) -> Self {
        self.compile_flags.extend(strings(flags));
        self
    }

    pub fn link_flags(mut self, flags: &[&str]) -> Self {
        self.link_flags.extend(strings(flags));
        self
    }

    /// Links the vendor's bitcode libraries, which maths and hostcall `printf` need.
    pub fn with_device_libraries(self) -> Self {
        Self { device_libraries: true, ..self }
    }

    /// Uses the vendor's headers and bitcode libraries.
    pub fn with_headers(self) -> Self {
        Self { prelude: false, device_libraries: true, ..self }
    }

    pub fn is_nvidia(&self) -> bool {
        self.targets.iter().any(|target| target.starts_with("sm_"))
    }

    /// The compiler, the targets and the flags that compiles and links share.
    pub fn driver(&self) -> Line {
        let targets = self.targets.iter().map(|target| format!("{}={target}", self.target_option));
        Line::new(&self.program).args(targets).args(&self.flags)
    }

    /// [`Compiler::driver`] with all that it needs to read sources.
    pub fn source_driver(&self) -> Line {
        let mut line = self.driver();
        if self.prelude {
            line = line.args(["-nogpuinc", "-I", INCLUDE, "-include", "prelude.h"]);
        }
        if !self.device_libraries {
            line = line.arg("-nogpulib");
        } else if !self.is_nvidia() {
            line = line.arg(format!("--rocm-device-lib-path={}", device_libraries().display()));
            // Debian's libraries are older than this release's default.
            if self.version >= 20 && !self.flags.iter().any(|flag| flag.starts_with("-mcode-object-version"))
            {
                line = line.arg("-mcode-object-version=5");
            }
        }
        line.args(&self.compile_flags)
    }

    pub fn compile(&self, source: impl AsRef<Path>, object: impl AsRef<Path>) -> Line {
        self.source_driver().arg("-c").arg(source.as_ref()).arg("-o").arg(object.as_ref())
    }

    /// `inputs` are objects, archives and any flags that go among them.
    pub fn link(&self, inputs: &[impl AsRef<OsStr>], output: impl AsRef<Path>) -> Line {
        self.driver().args(inputs).args(&self.link_flags).arg("-o").arg(output.as_ref())
    }
}
