//! Which of LLVM's own options (`-mllvm`) mean the same for a unit as for the whole program.
//!
//! LLVM has thousands, and nearly all tune one pass on one function. The exceptions say so in
//! their names: they report, count across the module, read or write a file, name a symbol, or
//! assume that they see everything.

const NOT_LOCAL: [&str; 33] = [
    "bisect",
    "closed",
    "counter",
    "debug",
    "devirt",
    "dir",
    "dot",
    "dump",
    "extract",
    "file",
    "filename",
    "filter",
    "funcs",
    "help",
    "list",
    "load",
    "mergefunc",
    "outliner",
    "output",
    "path",
    "plugin",
    "print",
    "profile",
    "public",
    "remarks",
    "replay",
    "stats",
    "stop",
    "start",
    "time",
    "verbose",
    "view",
    "whole",
];

pub fn is_local_llvm_option(option: &str) -> bool {
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    let is_setting = |byte: u8| byte.is_ascii_alphanumeric() || b"-+.".contains(&byte);
    name.starts_with('-')
        && value.bytes().all(is_setting)
        && !name.split('-').any(|word| NOT_LOCAL.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_options_that_tune_a_pass_are_local() {
        for option in
            ["-amdgpu-early-inline-all=true", "-unroll-threshold=500", "-amdgpu-internalize-symbols"]
        {
            assert!(is_local_llvm_option(option), "{option}");
        }
        for option in
            ["-amdgpu-link-time-closed-world", "-pass-remarks=inline", "-force-attribute=f:cold", "thinlto"]
        {
            assert!(!is_local_llvm_option(option), "{option}");
        }
    }
}
