//! Sorts the stock linker's options into those for lowering and those for the join.

use kiln_link::{Argument, DeviceLink, File, is_local_llvm_option};

use crate::Refusal;

/// They act on the linked objects, and don't change what LTO keeps.
const JOIN_FLAGS: [&str; 14] = [
    "-shared",
    "-no-undefined",
    "-gc-sections",
    "-no-gc-sections",
    "-build-id",
    "-discard-all",
    "-discard-locals",
    "-strip-all",
    "-strip-debug",
    "-s",
    "-S",
    "-Bsymbolic",
    "-eh-frame-hdr",
    "-no-demangle",
];
const JOIN_PREFIXES: [&str; 4] = ["-build-id=", "-hash-style=", "-compress-debug-sections=", "-error-limit="];

/// They choose how the stock link spreads its work, or change nothing in lld.
const IGNORED_PREFIXES: [&str; 8] = [
    "-lto-partitions=",
    "-plugin-opt=lto-partitions=",
    "-plugin-opt=jobs=",
    "-thinlto-jobs=",
    "-threads=",
    "-color-diagnostics",
    "-start-group",
    "-end-group",
];

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Each input, and whether it is linked only if it is needed.
    pub inputs: Vec<(File, bool)>,
    pub(crate) cpu: String,
    pub(crate) features: Vec<String>,
    pub(crate) opt_level: u8,
    pub(crate) codegen_level: Option<u8>,
    pub(crate) llvm: Vec<String>,
    pub(crate) join: Vec<String>,
}

impl Options {
    pub fn of(link: &DeviceLink) -> Result<Self, Refusal> {
        let mut options = Self { opt_level: 2, ..Self::default() };
        let (mut whole_archive, mut in_library) = (false, false);
        let mut arguments = link.arguments.iter();
        while let Some(argument) = arguments.next() {
            let word = match argument {
                Argument::Word(word) => word,
                Argument::FileOption { prefix, .. } => return Err(not_understood(prefix)),
                Argument::Input(_) | Argument::Archive(_) => {
                    let lazy =
                        if matches!(argument, Argument::Input(_)) { in_library } else { !whole_archive };
                    options.inputs.extend(argument.files().iter().map(|file| (file.clone(), lazy)));
                    continue;
                }
            };
            let mut value = || match arguments.next() {
                Some(Argument::Word(value)) => Ok(value),
                _ => Err(not_understood(word)),
            };
            // lld takes one dash or two.
            match word.strip_prefix('-').filter(|rest| rest.starts_with('-')).unwrap_or(word) {
                "-whole-archive" => whole_archive = true,
                "-no-whole-archive" => whole_archive = false,
                "-start-lib" => in_library = true,
                "-end-lib" => in_library = false,
                "-m" => options.join.extend([word.clone(), value()?.clone()]),
                name @ ("-mllvm" | "-plugin-opt") => options.read(&format!("{name}={}", value()?))?,
                flag if JOIN_FLAGS.contains(&flag)
                    || JOIN_PREFIXES.iter().any(|prefix| flag.starts_with(prefix)) =>
                {
                    options.join.push(word.clone());
                }
                option => options.read(option)?,
            }
        }
        if !options.join.iter().any(|word| word.ends_with("-shared")) {
            return Err(Refusal("the device link's output is not a shared object".into()));
        }
        Ok(options)
    }

    fn read(&mut self, option: &str) -> Result<(), Refusal> {
        let after = |prefixes: &[&str]| prefixes.iter().find_map(|prefix| option.strip_prefix(prefix));
        let level = |prefixes: &[&str]| after(prefixes)?.parse().ok().filter(|level: &u8| *level <= 3);
        if let Some(cpu) = after(&["-plugin-opt=mcpu="]) {
            self.cpu = cpu.into();
        } else if let Some(features) = after(&["-plugin-opt=-mattr=", "-mllvm=-mattr="]) {
            self.features.push(features.into());
        } else if let Some(level) = level(&["-plugin-opt=O", "-lto-O"]) {
            self.opt_level = level;
        } else if let Some(level) = level(&["-lto-CGO"]) {
            self.codegen_level = Some(level);
        } else if let Some(llvm) =
            after(&["-plugin-opt=", "-mllvm="]).filter(|llvm| is_local_llvm_option(llvm))
        {
            // Version 2 has no note that the join could merge.
            if llvm.ends_with("-amdhsa-code-object-version=2") {
                return Err(not_understood(option));
            }
            self.llvm.push(llvm.into());
        } else if !IGNORED_PREFIXES.iter().any(|prefix| option.starts_with(prefix)) {
            return Err(not_understood(option));
        }
        Ok(())
    }

    /// Function units need an inliner, and LDS and calls left as the back end has them by default.
    pub fn allow_function_units(&self) -> bool {
        let changes_calls =
            |option: &String| ["lds", "ipra", "assume"].iter().any(|word| option.contains(word));
        self.opt_level >= 2 && self.codegen_level != Some(0) && !self.llvm.iter().any(changes_calls)
    }
}

fn not_understood(option: &str) -> Refusal {
    Refusal(format!("kiln can't tell that the option `{option}` is safe to split"))
}
