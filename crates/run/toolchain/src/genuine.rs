//! Tells a tool from a wrapper round it.
//!
//! Hashing a script, or a program that starts another, says nothing of what does the work: the same
//! bytes may start another LLVM tomorrow, or on the next machine. Wrappers come in too many forms to
//! list, so a file must show that it *is* the tool, by holding a message from the tool's own code.

use std::io;
use std::path::{Path, PathBuf};

use kiln_job::Tool;

use crate::elf::has_constant;
use crate::libraries::is_libllvm;

/// None is an option's name, which a wrapper might hold too.
fn messages(tool: Tool) -> &'static [&'static str] {
    match tool {
        // lld/ELF/Driver.cpp
        Tool::Lld => &["target emulation unknown: -m or at least one .o file required"],
        // llvm/tools/llvm-as/llvm-as.cpp
        Tool::LlvmAs => &["llvm .ll -> .bc assembler"],
        // llvm/tools/llvm-dis/llvm-dis.cpp
        Tool::LlvmDis => &["llvm .bc -> .ll disassembler"],
        // llvm/tools/opt/optdriver.cpp
        Tool::Opt => &["llvm .bc -> .bc modular optimizer and analysis printer"],
        // clang/tools/clang-nvlink-wrapper/ClangNVLinkWrapper.cpp, since LLVM 19 and until LLVM 15
        Tool::NvlinkWrapper => &[
            "A utility that wraps around the NVIDIA 'nvlink' linker.",
            "A wrapper tool over nvlink program.",
        ],
        // The first line of `--version`.
        Tool::Ptxas => &["Ptx optimizing assembler"],
        Tool::Nvlink => &["Cuda linker"],
    }
}

/// `llvm_libraries` are those that `program` loads. With `BUILD_SHARED_LIBS`, lld's code is in
/// `liblldELF`. libLLVM holds no tool, and a wrapper may load it for its own ends.
pub fn is_the_tool(tool: Tool, program: &Path, llvm_libraries: &[PathBuf]) -> io::Result<bool> {
    let libraries = llvm_libraries.iter().map(PathBuf::as_path).filter(|path| !is_libllvm(path));
    for file in [program].into_iter().chain(libraries) {
        if has_constant(file, messages(tool))? {
            return Ok(true);
        }
    }
    Ok(false)
}
