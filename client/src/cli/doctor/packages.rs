//! Which package has a program that a toolchain lacks.

use std::path::{Path, PathBuf};

use kiln_command::file_name;

pub enum Packaging {
    /// With LLVM's number.
    Debian(String),
    Rocm,
    Conda,
    Other,
}

impl Packaging {
    pub fn of(compiler: &Path) -> Self {
        let real = compiler.canonicalize().unwrap_or_else(|_| PathBuf::from(compiler));
        let prefix = real.ancestors().nth(2).unwrap_or(&real);
        match file_name(prefix).strip_prefix("llvm-").filter(|_| prefix.starts_with("/usr/lib")) {
            Some(number) => Self::Debian(number.into()),
            None if prefix.join("bin/amdllvm").exists() || prefix.join("llvm/bin/amdllvm").exists() => {
                Self::Rocm
            }
            None if prefix.join("conda-meta").is_dir() => Self::Conda,
            None => Self::Other,
        }
    }

    pub fn advice_for(&self, program: &str) -> String {
        let (debian, conda) = match program {
            "lld" | "ld.lld" => ("lld", "lld"),
            _ if program.starts_with("clang-") => ("clang-tools", "clang-tools"),
            _ => ("llvm", "llvm-tools"),
        };
        match self {
            Self::Debian(number) => format!("install the package {debian}-{number}"),
            Self::Rocm => "install the package rocm-llvm, of the same ROCm".into(),
            Self::Conda => format!("install {conda} from conda-forge, at the compiler's version"),
            Self::Other => {
                format!(
                    "put the {program} of the compiler's own LLVM beside it (on Debian it is in {debian}-N)"
                )
            }
        }
    }

    /// For a toolchain whose linker loads no libLLVM.
    pub fn advice_for_library(&self) -> &'static str {
        match self {
            Self::Rocm => "No package adds it to this ROCm; one that was built by TheRock has it",
            _ => {
                "The lld of Debian's and conda-forge's packages loads it, as does one built with LLVM_LINK_LLVM_DYLIB"
            }
        }
    }
}
