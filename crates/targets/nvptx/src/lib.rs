//! The NVPTX back end. Each unit becomes PTX and then a relocatable cubin, as the whole program does
//! in the stock link, and `nvlink` joins them.
//!
//! `nvlink` works out each kernel's registers, stack and shared memory from the call graph of all
//! its inputs, and refuses a symbol that two define, so the join needs nothing from kiln. A cubin
//! can't be renamed, so units keep the real names of what they share.

mod rules;

use kiln_job::{Action, Content, Identity, Input, Job, Step, Tool};
use kiln_link::{Argument, DeviceLink, File, is_local_llvm_option};

pub use crate::rules::RULES;

#[derive(Debug, thiserror::Error)]
pub enum Unsplittable {
    #[error("kiln can't tell that the option `{0}` is safe to split")]
    Option(String),
    #[error("the NVIDIA linker picks archive members by rules of its own")]
    Archive,
}

pub struct Lowerer {
    pub inputs: Vec<File>,
    toolchain: Identity,
    processor: String,
    /// The stock options for LTO.
    lto: Vec<String>,
    ptxas_level: String,
    debug: bool,
}

impl Lowerer {
    pub fn new(link: &DeviceLink) -> Result<Self, Unsplittable> {
        let (toolchain, processor) = (link.toolchain.clone(), link.target.id.processor().to_owned());
        let mut lowerer = Self {
            inputs: Vec::new(),
            toolchain,
            processor,
            lto: Vec::new(),
            ptxas_level: "3".into(),
            debug: false,
        };
        let mut pending: Option<&str> = None;
        for argument in &link.arguments {
            match argument {
                Argument::Input(file) => lowerer.inputs.push(file.clone()),
                Argument::Archive(_) => return Err(Unsplittable::Archive),
                Argument::FileOption { prefix, .. } => return Err(Unsplittable::Option(prefix.clone())),
                Argument::Word(word) => match (pending.take(), word.trim_start_matches('-')) {
                    (Some(name), _) => lowerer.read(&format!("{name}={word}"))?,
                    (None, name @ ("arch" | "mllvm" | "plugin-opt" | "feature")) => pending = Some(name),
                    (None, option) => lowerer.read(option)?,
                },
            }
        }
        Ok(lowerer)
    }

    /// `option` has no leading dashes.
    fn read(&mut self, option: &str) -> Result<(), Unsplittable> {
        match option.split_once('=').unwrap_or((option, "")) {
            ("g" | "debug", "") => self.debug = true,
            ("arch", processor) => self.processor = processor.into(),
            ("feature", feature) => self.lto.extend(["--feature".into(), feature.into()]),
            ("plugin-opt", level @ ("O0" | "O1" | "O2" | "O3")) => {
                self.ptxas_level = level[1..].into();
                self.lto.push(format!("--plugin-opt={level}"));
            }
            ("plugin-opt" | "mllvm", llvm) if llvm.starts_with("-mattr=") || is_local_llvm_option(llvm) => {
                self.lto.push(format!("--plugin-opt={llvm}"));
            }
            // The wrapper takes these and does nothing with them.
            ("plugin-opt", ignored) if ignored.starts_with("mcpu=") => {}
            ("lto-CGO0" | "lto-CGO1" | "lto-CGO2" | "lto-CGO3" | "no-undefined", "") => {}
            _ => return Err(Unsplittable::Option(format!("-{option}"))),
        }
        Ok(())
    }

    pub fn lower(&self, text: Content) -> Job {
        let lto = self.lto.iter().map(String::as_str).chain([
            "-arch",
            &self.processor,
            "--lto-emit-asm",
            "unit.bc",
            "-o",
            "unit.ptx",
        ]);
        let level = format!("-O{}", if self.debug { "0" } else { &self.ptxas_level });
        let steps = vec![
            Step::new(Tool::LlvmAs, ["unit.ll", "-o", "unit.bc"]),
            Step::new(Tool::NvlinkWrapper, lto),
            Step::new(
                Tool::Ptxas,
                ["-m64", "-c", "unit.ptx", &level, "-arch", &self.processor, "-o", "unit.cubin"],
            ),
        ];
        Job::single(&self.toolchain, Action::Programs(steps), "unit.ll", text, "unit.cubin")
    }

    pub fn link(&self, cubins: impl Iterator<Item = Content>) -> Job {
        let inputs: Vec<Input> = cubins
            .enumerate()
            .map(|(index, content)| Input { name: format!("{index}.cubin"), content })
            .collect();
        let options =
            ["-arch", &self.processor, "-o", "linked.out"].into_iter().chain(self.debug.then_some("-g"));
        let step = Step::new(Tool::Nvlink, options.chain(inputs.iter().map(|input| input.name.as_str())));
        Job {
            toolchain: self.toolchain.clone(),
            action: Action::Programs(vec![step]),
            inputs,
            outputs: vec!["linked.out".into()],
        }
    }
}
