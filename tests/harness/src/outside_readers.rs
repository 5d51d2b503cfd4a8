//! What other projects' readers make of a code object.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, process};

use kiln_inspect::DeviceCode;

use crate::command::scratch_file;
use crate::{llvm_tool, stderr, stdout, succeed};

/// Built once, beside the test program.
static LIST_KERNELS: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = env::current_exe().expect("the test's own path").with_file_name("list_kernels");
    let unfinished = program.with_extension(process::id().to_string());
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/include/list_kernels.c");
    succeed(Command::new("cc").args([source, "-lamd_comgr", "-o"]).arg(&unfinished));
    fs::rename(unfinished, &program).expect("a writable build folder");
    program
});

pub fn comgr_faults(code: &DeviceCode) -> Vec<String> {
    let file = scratch_file(code.bytes);
    let listed =
        stdout(&succeed(Command::new(&*LIST_KERNELS).stdin(file.reopen().expect("a temporary file"))));
    let missing = code.object.kernels.iter().filter(|kernel| !listed.lines().any(|name| name == kernel.name));
    missing.map(|kernel| format!("comgr does not list `{}`", kernel.name)).collect()
}

/// Nothing, unless the stock link has debug information.
pub fn debug_faults(stock: &DeviceCode, ours: &DeviceCode) -> Vec<String> {
    if !stock.bytes.windows(12).any(|name| name == b".debug_info\0") {
        return Vec::new();
    }
    let (before, after) = (dwarfdump(stock, "--verify"), dwarfdump(ours, "--verify"));
    let complaints = |text: &str| -> BTreeSet<String> {
        let lines = text.lines().filter(|line| line.starts_with("error:") || line.starts_with("warning:"));
        lines
            .map(|line| {
                line.split(' ').filter(|word| !word.contains(char::is_numeric)).collect::<Vec<_>>().join(" ")
            })
            .collect()
    };
    let mut faults: Vec<_> = complaints(&after)
        .difference(&complaints(&before))
        .map(|line| format!("llvm-dwarfdump: {line}"))
        .collect();
    let (before, after) = (dwarfdump(stock, "--debug-info"), dwarfdump(ours, "--debug-info"));
    let names = stock.exports().map(|symbol| format!("(\"{}\")", symbol.name));
    let lost = names.filter(|name| before.contains(name) && !after.contains(name));
    faults.extend(lost.map(|name| format!("the debug information lacks {name}")));
    faults
}

fn dwarfdump(code: &DeviceCode, option: &str) -> String {
    let file = scratch_file(code.bytes);
    let output = Command::new(llvm_tool(22, "llvm-dwarfdump")).arg(option).arg(file.path()).output();
    let output = output.expect("llvm-dwarfdump starts");
    stdout(&output) + &stderr(&output)
}
