//! Finds the compiles of device code in a plan, and parts each into its front end and the rest.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::Result;
use bytes::Bytes;
use kiln_command::{CommandLine, LoadedLink, Word, identified};
use kiln_digest::Digest;
use kiln_job::Trait;
use kiln_link::{Argument, CompileSteps, File, LinkCommand, Linker, Product, Target, TargetId};
use kiln_offload::is_gpu_triple;
use kiln_options::{AssemblerEffect, CompilerEffect, Effect, Item, Parsed, parse_assembler, parse_compiler};
use kiln_reason::Reason;
use kiln_toolchain::{Memory, Toolchain, ToolchainError};

use crate::order::is_compiler;
use crate::plan::{is_temporary, mentions};

/// IR text, as it is before any pass.
const FRONT_END_ONLY: [&str; 3] = ["-emit-llvm", "-emit-llvm-uselists", "-disable-llvm-passes"];

pub struct DeviceCompile {
    /// Its place among the plan's steps.
    pub step: usize,
    pub source: String,
    pub target: Target,
    /// Set if kiln can't tell what else the step reads or writes.
    pub unknown_option: Option<Reason>,
    /// The error says why the plan's own steps must do it.
    pub cut: Result<Cut, Reason>,
}

pub struct Cut {
    /// It writes the temporary file `ir`.
    pub front_end: CommandLine,
    pub ir: OsString,
    /// The step that links or assembles the compiler's output, which the request covers too.
    pub follower: Option<usize>,
    /// The temporary files that the request stands for, in the order of [`Product::ObjectAndAssembly`].
    pub outputs: Vec<OsString>,
    toolchain: Toolchain,
    linker: Linker,
    arguments: Vec<Argument>,
}

impl Cut {
    pub fn request(&self, compile: &DeviceCompile, ir: Bytes) -> Result<LoadedLink> {
        let file = File { name: compile.source.clone(), digest: Digest::of(&ir) };
        let contents = HashMap::from([(file.digest, ir)]);
        let command =
            LinkCommand::read(self.linker, &[&self.arguments[..], &[Argument::Input(file)]].concat())?;
        Ok(LoadedLink {
            toolchain: self.toolchain.clone(),
            target: compile.target.clone(),
            command,
            contents,
            exact: false,
        })
    }
}

pub fn device_compiles(steps: &[CommandLine], memory: &Memory) -> Result<Vec<DeviceCompile>> {
    let mut compiles = Vec::new();
    for (index, step) in steps.iter().enumerate().filter(|(_, step)| is_compiler(step)) {
        let reader = Reader { steps, index, items: parse_compiler(&step.arguments) };
        let triple = reader.value(CompilerEffect::Triple).to_string_lossy().into_owned();
        if !is_gpu_triple(&triple) {
            continue;
        }
        let unknown = reader.options().find(|option| option.effect == CompilerEffect::Unknown);
        let unknown_option = unknown.map(|option| Reason::UnknownOption { option: option.spelling() });
        let features = reader.values(CompilerEffect::Feature).map(|feature| feature.to_string_lossy());
        compiles.push(DeviceCompile {
            step: index,
            source: step.arguments.last().map(|source| source.display().to_string()).unwrap_or_default(),
            cut: if let Some(reason) = &unknown_option { Err(reason.clone()) } else { reader.cut(memory)? },
            target: Target {
                triple,
                id: TargetId::new(&reader.value(CompilerEffect::Processor).to_string_lossy(), features),
            },
            unknown_option,
        });
    }
    Ok(compiles)
}

struct Reader<'a> {
    steps: &'a [CommandLine],
    index: usize,
    items: Vec<Item<'a, CompilerEffect>>,
}

/// What the plan does with the compiler's output.
#[derive(Default)]
struct Follower {
    step: Option<usize>,
    output: OsString,
    linker_words: Vec<String>,
    assembler_words: Vec<String>,
}

/// The parts of a [`Cut`] that the plan alone decides.
struct Request {
    follower: Option<usize>,
    linker: Linker,
    arguments: Vec<Argument>,
    outputs: Vec<OsString>,
}

impl<'a> Reader<'a> {
    fn options(&self) -> impl Iterator<Item = &Parsed<'a, CompilerEffect>> {
        self.items.iter().filter_map(|item| if let Item::Option(option) = item { Some(option) } else { None })
    }

    fn values(&self, effect: CompilerEffect) -> impl Iterator<Item = &'a OsStr> {
        self.options().filter(move |option| option.effect == effect).map(|option| option.value)
    }

    fn value(&self, effect: CompilerEffect) -> &'a OsStr {
        self.values(effect).last().unwrap_or_default()
    }

    fn cut(&self, memory: &Memory) -> Result<Result<Cut, Reason>> {
        let Request { follower, linker, arguments, outputs } = match self.request() {
            Ok(request) => request,
            Err(reason) => return Ok(Err(reason)),
        };
        let mut ir = self.value(CompilerEffect::Output).to_owned();
        ir.push(".ll");
        let cut = |toolchain| Cut {
            front_end: self.front_end(&ir),
            ir,
            follower,
            outputs,
            toolchain,
            linker,
            arguments,
        };
        Ok(self.toolchain(follower.map(|step| &self.steps[step]), linker, memory)?.map(cut))
    }

    fn request(&self) -> Result<Request, Reason> {
        use CompilerEffect::{DependencyFile, FrontEnd, Harmless, Output, Triple};

        let output = self.value(Output);
        let readers: Vec<usize> = (self.index + 1..self.steps.len())
            .filter(|&step| mentions(&self.steps[step], output.as_ref()))
            .collect();
        let has = |effect| self.values(effect).next().is_some();
        let follower = match readers.first().map(|&step| (step, self.steps[step].name())) {
            _ if !is_temporary(output) => None,
            _ if has(CompilerEffect::EmitBitcode) => {
                Some(Follower { output: output.into(), ..Follower::default() })
            }
            Some((step, "lld")) if readers.len() == 1 => Some(self.linked_by(step)?),
            Some((step, "ptxas")) => Some(self.assembled_by(step)?),
            _ => None,
        };
        let follower = follower.filter(|follower| is_temporary(&follower.output));
        let follower = follower.ok_or_else(|| Reason::OutputNotCut { output: "only device code".into() })?;

        let is_for_request = |option: &&Parsed<'_, _>| {
            !matches!(option.effect, FrontEnd | Harmless | Triple | Output | DependencyFile)
        };
        let steps = CompileSteps {
            compiler: self
                .options()
                .filter(is_for_request)
                .map(words)
                .collect::<Result<Vec<_>, _>>()?
                .concat(),
            keeps_assembly: !follower.assembler_words.is_empty() && readers.len() > 1,
            assembler: follower.assembler_words,
        };
        let linker = if steps.assembler.is_empty() { Linker::Lld } else { Linker::NvlinkWrapper };
        let arguments: Vec<_> =
            follower.linker_words.into_iter().map(Argument::Word).chain([Argument::Compile(steps)]).collect();
        let product = LinkCommand::read(linker, &arguments)?.recipe()?.product;
        let assembly = (product == Product::ObjectAndAssembly).then(|| output.into());
        let outputs = [follower.output].into_iter().chain(assembly).collect();
        Ok(Request { follower: follower.step, linker, arguments, outputs })
    }

    fn linked_by(&self, step: usize) -> Result<Follower, Reason> {
        let mut follower = Follower { step: Some(step), ..Follower::default() };
        let options = match &self.steps[step].arguments[..] {
            [option, flavor, rest @ ..] if option == "-flavor" && flavor == "gnu" => rest,
            _ => return Err(Reason::NoFlavor),
        };
        for item in Linker::Lld.parse(options) {
            match item {
                Item::Input(input) => self.expect_own(input)?,
                Item::Option(option) if option.effect == Effect::Output => {
                    follower.output = option.value.into()
                }
                Item::Option(option) if option.effect == Effect::LibraryFolder => {}
                Item::Option(option) => follower.linker_words.extend(words(&option)?),
            }
        }
        Ok(follower)
    }

    fn assembled_by(&self, step: usize) -> Result<Follower, Reason> {
        let mut follower = Follower { step: Some(step), ..Follower::default() };
        for item in parse_assembler(&self.steps[step].arguments) {
            match item {
                Item::Input(input) => self.expect_own(input)?,
                Item::Option(option) if option.effect == AssemblerEffect::Output => {
                    follower.output = option.value.into()
                }
                Item::Option(option) if option.effect == AssemblerEffect::Unknown => {
                    return Err(Reason::UnknownOption { option: option.spelling() });
                }
                Item::Option(option) => follower.assembler_words.extend(words(&option)?),
            }
        }
        Ok(follower)
    }

    fn expect_own(&self, input: &OsStr) -> Result<(), Reason> {
        let is_own = input == self.value(CompilerEffect::Output);
        if is_own {
            Ok(())
        } else {
            Err(Reason::OutputNotCut { output: "code that is linked with other files".into() })
        }
    }

    fn front_end(&self, ir: &OsStr) -> CommandLine {
        use CompilerEffect::{EmitAssembly, EmitBitcode, EmitObject, Output, RecordUseOrder};

        let mut arguments: Vec<OsString> = Vec::new();
        for item in &self.items {
            match item {
                Item::Option(option) if option.effect == Output => arguments.extend(["-o".into(), ir.into()]),
                Item::Option(option) if option.effect == RecordUseOrder => {}
                Item::Option(option) if matches!(option.effect, EmitAssembly | EmitBitcode | EmitObject) => {
                    arguments.extend(FRONT_END_ONLY.map(Into::into))
                }
                Item::Option(option) => arguments.extend(option.words.iter().map(Into::into)),
                Item::Input(source) => arguments.push(source.into()),
            }
        }
        CommandLine::new(&self.steps[self.index].program, arguments)
    }

    /// The programs beside the compiler, which must be of its release.
    fn toolchain(
        &self,
        follower: Option<&CommandLine>,
        linker: Linker,
        memory: &Memory,
    ) -> Result<Result<Toolchain, Reason>> {
        let folder_of =
            |program: &OsStr| Some(PathBuf::from(Path::new(program).canonicalize().ok()?.parent()?));
        let (compiler, program) = (&self.steps[self.index], follower.map(|step| Path::new(&step.program)));
        let apart = || {
            Ok(Err(Reason::ToolsApart { program: program.unwrap_or("lld".as_ref()).display().to_string() }))
        };
        let Some(folder) = folder_of(&compiler.program) else { return apart() };
        let found = match (linker, program) {
            (_, None) => Toolchain::discover(&folder, None, memory),
            (Linker::Lld, Some(lld)) if folder_of(lld.as_ref()).as_ref() == Some(&folder) => {
                Toolchain::of_lld(lld, memory)
            }
            (Linker::NvlinkWrapper, Some(ptxas)) if ptxas.ends_with("bin/ptxas") => {
                Toolchain::discover(&folder, ptxas.ancestors().nth(2), memory)
            }
            _ => return apart(),
        };
        if let Err(ToolchainError::Missing { program, .. }) = found {
            return Ok(Err(Reason::MissingTool { tool: program.into() }));
        }
        let toolchain = match identified(found)? {
            Ok(toolchain) => toolchain,
            Err(reason) => return Ok(Err(reason)),
        };
        let Some(release) = toolchain.release(memory).filter(|release| release.has(Trait::Tested)) else {
            let release = toolchain.release(memory).map_or("this LLVM".into(), |release| release.to_string());
            return Ok(Err(Reason::ReleaseNotCut { release }));
        };
        // The compiler's own headers are in a folder named after its version.
        let headers = compiler
            .values("-resource-dir", "-resource-dir=")
            .pop()
            .and_then(|path| Path::new(path).file_name());
        let own = headers.and_then(|name| name.split_at_each(b'.').next()?.to_str()?.parse::<u32>().ok());
        if own.is_some_and(|own| own != release.0) { apart() } else { Ok(Ok(toolchain)) }
    }
}

fn words<E>(option: &Parsed<'_, E>) -> Result<Vec<String>, Reason> {
    let words = option.words.iter().map(|word| word.to_str().map(String::from)).collect::<Option<_>>();
    words.ok_or_else(|| Reason::UnknownOption { option: option.spelling() })
}
