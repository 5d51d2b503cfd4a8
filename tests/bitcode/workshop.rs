//! A sandbox with one LLVM release chosen.

use std::ops::Deref;

use kiln_harness::{Line, Report, Sandbox, cuda_path, llvm_tool, sandbox, stderr, stdout};

pub struct Workshop {
    pub sandbox: Sandbox,
    version: u32,
}

impl Deref for Workshop {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Workshop {
    pub fn new(version: u32) -> Self {
        let mut sandbox = sandbox!();
        sandbox.set_env("KILN_LLVM", llvm_tool(version, "clang").parent().unwrap());
        sandbox.set_env("CUDA_PATH", cuda_path());
        Self { sandbox, version }
    }

    /// With `filter.bc` and `weights.bc`, compiled for no GPU in particular.
    pub fn with_opencl(version: u32, flags: &str) -> Self {
        let workshop = Self::new(version);
        workshop.opencl("filter", include_str!("sources/filter.cl"), flags);
        workshop.opencl("weights", include_str!("sources/weights.cl"), flags);
        workshop
    }

    /// Makes `NAME.bc`.
    pub fn opencl(&self, name: &str, source: &str, flags: &str) {
        let path = self.write(format!("{name}.cl"), source);
        let words = format!("--target=amdgcn-amd-amdhsa -nogpulib -c -emit-llvm {flags} -o {name}.bc");
        self.run(&self.line("clang", &words).arg(path));
    }

    pub fn line(&self, program: &str, words: &str) -> Line {
        Line::new(llvm_tool(self.version, program)).args(words.split_whitespace())
    }

    /// What one of LLVM's programs prints.
    #[track_caller]
    pub fn tool(&self, program: &str, words: &str) -> String {
        stdout(&self.run(&self.line(program, words)))
    }

    pub fn kiln(&self, words: &str) -> Line {
        self.sandbox.kiln().args(words.split_whitespace())
    }

    #[track_caller]
    pub fn device_link(&self, words: &str) -> Report {
        self.reported(&self.kiln(&format!("device-link {words}")))
    }

    /// The messages of a kiln command that must fail.
    #[track_caller]
    pub fn refusal(&self, words: &str) -> String {
        let output = self.try_run(&self.kiln(words));
        assert_eq!(output.status.code(), Some(1), "{words}: {}", stderr(&output));
        stderr(&output)
    }

    /// The values of one key in a code object's metadata, sorted.
    pub fn metadata(&self, file: &str, key: &str) -> Vec<String> {
        let notes = self.tool("llvm-readelf", &format!("--notes {file}"));
        let value = |line: &str| {
            Some(line.trim_start_matches([' ', '-']).strip_prefix(key)?.strip_prefix(':')?.trim().into())
        };
        let mut values: Vec<_> = notes.lines().filter_map(value).collect();
        values.sort();
        values
    }

    /// One function's instructions, without their addresses.
    pub fn instructions(&self, file: &str, function: &str) -> Vec<String> {
        let listing = self.tool("llvm-objdump", &format!("--disassemble-symbols={function} {file}"));
        let instructions: Vec<_> =
            listing.lines().filter_map(|line| Some(line.split_once("//")?.0.trim().into())).collect();
        assert!(!instructions.is_empty(), "{file} has no {function}");
        instructions
    }

    pub fn bundle_ids(&self, file: &str) -> Vec<String> {
        let listing = self.tool("clang-offload-bundler", &format!("--list --type=bc --input={file}"));
        let mut ids: Vec<_> = listing.lines().map(Into::into).collect();
        ids.sort();
        ids
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

/// A kernel for `triple` that stores what `callee`, which it only declares, makes of a float.
pub fn kernel_calling(triple: &str, callee: &str) -> String {
    let convention = if triple.starts_with("amdgcn") { "amdgpu_kernel" } else { "ptx_kernel" };
    format!(
        "target triple = \"{triple}\"
         declare float @{callee}(float)
         define {convention} void @entry(ptr addrspace(1) %out, float %x) {{
           %y = call float @{callee}(float %x)
           store float %y, ptr addrspace(1) %out
           ret void
         }}\n"
    )
}
