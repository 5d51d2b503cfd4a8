//! The device links of a `clang-linker-wrapper` that lowers bitcode inside itself, as LLVM 19's does.
//!
//! There is no device linker to stand in for. kiln finds the device inputs as the wrapper would,
//! makes the equivalent link for lld or `clang-nvlink-wrapper`, and hands the wrapper the finished
//! images. The result has the wrapper's own symbols and instructions, in another order. Where that
//! is not enough, and to word an error, the wrapper does the work itself.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use kiln_link::TargetId;
use kiln_offload::binary::{self, Image};
use kiln_offload::bitcode::{SymbolTable, is_bitcode};
use kiln_offload::is_gpu_triple;

use super::linker_wrapper::Abilities;
use crate::command::{CommandLine, Word, host_inputs};
use crate::linker::{self, Flavor, Input, Local, Module, Reading, can_run_together};
use crate::process::{self, Exit};
use crate::session::Session;

/// The wrapper's options that have no equivalent, as prefixes.
const UNMATCHED: &[&str] = &[
    "--embed-bitcode",
    "--clang-backend",
    "--builtin-bitcode",
    "--bitcode-library",
    "--save-temps",
    "--relocatable",
    "--override-image",
    "--ptxas-arg",
    "--dry-run",
    "--pass-remarks",
    "--whole-program",
    "--device-linker",
    "--linker-arg",
    "-L=",
];

struct Source {
    name: String,
    image: Image,
    /// From an archive, and linked only if it is needed.
    lazy: bool,
}

impl Source {
    fn target(&self) -> (&str, &str) {
        (self.image.string("triple"), self.image.string("arch"))
    }
}

pub fn link(session: &Session, line: &CommandLine, abilities: &Abilities) -> Result<Exit> {
    let sources = sources(line)?;
    let mut targets: BTreeMap<_, Vec<&Source>> = BTreeMap::new();
    for source in sources.iter().filter(|source| !source.lazy) {
        targets.entry(source.target()).or_default().push(source);
    }
    let names = TargetId(targets.keys().map(|(_, arch)| *arch).collect::<Vec<_>>().join(","));
    if !targets
        .values()
        .flatten()
        .any(|source| is_bitcode(&source.image.data) && is_gpu_triple(source.target().0))
    {
        return session.link_locally(&Local::without_bitcode(names), &mut line.command());
    }
    let leave_to_wrapper =
        |why: &str| session.link_locally(&Local::whole(names.clone(), why), &mut line.command());
    if let Some(why) = obstacle(session, line, abilities, &targets) {
        return leave_to_wrapper(&why);
    }

    let mut requests = Vec::new();
    for (&target, objects) in &targets {
        let Some(inputs) = with_needed_members(objects, &sources)? else {
            return leave_to_wrapper("an archive's device code has no symbol table that kiln can read");
        };
        match equivalent_link(line, target, &inputs)? {
            Reading::Portable(link) => requests.push(link.request(&session.memory)?),
            Reading::Local(local) => return session.link_locally(&local, &mut line.command()),
        }
    }
    let answers = session.link(&requests)?;
    if answers.iter().any(|answer| answer.failed()) {
        return leave_to_wrapper("the device link fails, and the linker wrapper has its own rules for that");
    }

    let (folder, mut command) = (process::temporary_folder()?, Command::new(&line.program));
    for (index, (answer, objects)) in answers.into_iter().zip(targets.values()).enumerate() {
        let (file, model) =
            (folder.path().join(format!("{index}.img")), objects[0].image.model().unwrap_or_default());
        command
            .arg(OsString::from_iter([format!("--override-image={model}=").into(), OsString::from(&file)]));
        let exit = session
            .deliver(answer, line.name(), |image| fs::write(&file, image).context("cannot write an image"))?;
        if exit.failed() {
            return Ok(exit);
        }
    }
    process::run(command.args(&line.arguments))
}

/// Whether an object that the wrapper always links has GPU code.
pub fn reads_gpu_images(line: &CommandLine) -> bool {
    host_inputs(line, &[], &[]).iter().any(|input| {
        let images = kiln_offload::map(&input.path).ok().and_then(|file| binary::read(&file).ok());
        images.iter().flatten().any(|image| is_gpu_triple(image.string("triple")))
    })
}

fn sources(line: &CommandLine) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for file in host_inputs(line, &[], &["so", "a"]) {
        let input = Input::read(&file.path)?;
        let lazy = matches!(input, Input::Archive(_)) && !file.whole_archive;
        for Module { name, data } in input.modules() {
            let images = binary::read(data).with_context(|| name.clone())?;
            sources.extend(images.into_iter().map(|image| Source { name: name.clone(), image, lazy }));
        }
    }
    Ok(sources)
}

fn obstacle(
    session: &Session,
    line: &CommandLine,
    abilities: &Abilities,
    targets: &BTreeMap<(&str, &str), Vec<&Source>>,
) -> Option<String> {
    let unmatched =
        UNMATCHED.iter().copied().find(|prefix| line.has_prefix(prefix)).or(line.has("-r").then_some("-r"));
    if let Some(option) = unmatched {
        return Some(format!("only the linker wrapper's own LTO takes {option}"));
    }
    if session.config.exact {
        return Some("only the linker wrapper's own LTO gives its exact bytes".to_owned());
    }
    targets.iter().find_map(|(&(triple, arch), objects)| {
        let model = objects[0].image.model();
        let overlaps = |&(_, other): &(&str, &str)| {
            other != arch && (other == "generic" || can_run_together(other, arch))
        };
        // A finished image is labelled with its processor alone, which only OpenMP's runtime forgives.
        let why = if !abilities.takes_finished_images || model != Some("openmp") && arch.contains(':') {
            "this linker wrapper can't be given a finished image"
        } else if !is_gpu_triple(triple)
            || model.is_none()
            || objects.iter().any(|other| other.image.model() != model)
        {
            "the link mixes kinds of offloading"
        } else if targets.keys().any(overlaps) {
            "the objects name one processor in several ways"
        } else if triple.starts_with("nvptx") && line.has("--device-debug") {
            "only the linker wrapper's own LTO gives NVIDIA code line tables"
        } else {
            return None;
        };
        Some(why.to_owned())
    })
}

/// The objects, then each archive member that defines a symbol that is needed, or a new one that the
/// host can see. `None` if that can't be told.
fn with_needed_members<'a>(objects: &[&'a Source], sources: &'a [Source]) -> Result<Option<Vec<&'a Source>>> {
    #[derive(Clone, Copy, PartialEq, PartialOrd)]
    enum State {
        WeaklyNeeded,
        Needed,
        Defined,
    }

    let (triple, arch) = objects[0].target();
    let serves = |source: &&Source| {
        let (their_triple, theirs) = source.target();
        source.lazy && their_triple == triple && (theirs == "generic" || can_run_together(theirs, arch))
    };
    let mut waiting = Vec::new();
    for source in objects.iter().copied().chain(sources.iter().filter(serves)) {
        let data = &source.image.data;
        let table = is_bitcode(data)
            .then(|| SymbolTable::read(data))
            .transpose()
            .with_context(|| source.name.clone())?;
        let Some(table) = table.flatten() else { return Ok(None) };
        waiting.push((source, table.symbols));
    }

    let (mut states, mut taken) = (HashMap::new(), Vec::new());
    while let Some(index) = waiting.iter().position(|(source, symbols)| {
        !source.lazy
            || symbols.iter().filter(|symbol| symbol.defined).any(|symbol| match states.get(symbol.name) {
                Some(State::Defined) => false,
                Some(State::Needed) => true,
                Some(State::WeaklyNeeded) | None => {
                    !symbol.hidden && !symbol.omissible && source.image.model().is_some()
                }
            })
    }) {
        let (source, symbols) = waiting.remove(index);
        taken.push(source);
        for symbol in symbols {
            let state = match (symbol.defined, symbol.weak) {
                (true, _) => State::Defined,
                (false, false) => State::Needed,
                (false, true) => State::WeaklyNeeded,
            };
            if states.get(symbol.name).is_none_or(|&known| known < state) {
                states.insert(symbol.name, state);
            }
        }
    }
    Ok(Some(taken))
}

fn equivalent_link(line: &CommandLine, (triple, arch): (&str, &str), inputs: &[&Source]) -> Result<Reading> {
    let id = TargetId(arch.to_owned());
    let level = line.joined("--opt-level=").last().map_or("O2".into(), |level| level.to_string_lossy());
    let mut features: Vec<&str> = Vec::new();
    for feature in inputs.iter().flat_map(|source| source.image.string("feature").split(',')) {
        features.retain(|earlier| earlier.get(1..) != feature.get(1..));
        features.extend(Some(feature).filter(|feature| !feature.is_empty()));
    }
    let features = Some(features.join(",")).filter(|list| !list.is_empty());

    let (flavor, program, mut words) = if triple.starts_with("nvptx") {
        let mut words = vec!["-arch".to_owned(), arch.to_owned(), format!("-plugin-opt={level}")];
        words.extend(features.into_iter().flat_map(|list| ["--feature".to_owned(), list]));
        (Flavor::NvlinkWrapper, "clang-nvlink-wrapper", words)
    } else {
        let mut words = vec!["--no-undefined".to_owned(), "-shared".to_owned()];
        words.extend([
            format!("-plugin-opt=mcpu={}", id.processor()),
            format!("-plugin-opt={level}"),
            format!("--lto-CG{level}"),
        ]);
        words.extend(features.map(|list| format!("-plugin-opt=-mattr={list}")));
        (Flavor::Lld, "ld.lld", words)
    };
    let llvm_options = line.values("-mllvm", "--offload-opt=");
    words.extend(llvm_options.iter().map(|option| format!("-plugin-opt={}", option.display())));

    let mut words: Vec<_> = words.into_iter().map(OsString::from).collect();
    words.extend(
        line.arguments
            .iter()
            .filter(|word| flavor != Flavor::Lld && word.starts_with("--cuda-path="))
            .cloned(),
    );
    let in_memory: Vec<_> = (0..inputs.len()).map(|index| OsString::from(format!("\0{index}"))).collect();
    words.extend_from_slice(&in_memory);

    let program = Path::new(&line.program).canonicalize()?.with_file_name(program);
    linker::read(flavor, &CommandLine::new(program, words), &|path| {
        let (_, source) =
            in_memory.iter().zip(inputs).find(|(name, _)| *name == path).context("no such input")?;
        Ok(Input::File(Module { name: source.name.clone(), data: source.image.data.clone() }))
    })
}
