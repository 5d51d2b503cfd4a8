//! The device links of a `clang-linker-wrapper` that lowers bitcode inside itself, as LLVM 19's does.
//!
//! There is no device linker to stand in for. kiln finds the device inputs as the wrapper would,
//! makes the equivalent link for lld or `clang-nvlink-wrapper`, and hands the wrapper the finished
//! images. The result has the wrapper's own symbols and instructions, in another order. Where that
//! is not enough, and to word an error, the wrapper does the work itself.
//!
//! The wrapper's last step is a `clang` that warns of each `-mllvm` as unused, though the wrapper has
//! obeyed it. kiln does not imitate that warning.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use kiln_command::{CommandLine, InputFile, Local, Member, Reading, Word, host_inputs, lacks_a_library};
use kiln_link::{Linker, LlvmEffect, LlvmOption, Recipe, Route, TargetId};
use kiln_offload::binary::{self, Image};
use kiln_offload::bitcode::{SymbolTable, is_bitcode};
use kiln_offload::is_gpu_triple;
use kiln_process::{self as process, Exit};
use kiln_reason::Reason;

use super::wrapper_abilities::{Abilities, option_name};
use crate::session::{Done, Session, Verdict};

/// The wrapper's options that the equivalent link obeys, or that play no part in a device link. The
/// source is `clang/tools/clang-linker-wrapper/LinkerWrapperOpts.td`.
const MATCHED: &str = "o output L library-path l library mllvm offload-opt opt-level cuda-path device-debug
                       host-triple linker-path sysroot compress compression-level wrapper-jobs";
const LIBRARY_EXTENSIONS: &[&str] = &["so", "a"];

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

/// What became of a wrapper's device links. Their warnings have not been shown.
pub enum Images {
    /// Each with its offloading model.
    Linked(Vec<(String, Done)>),
    LeftToWrapper(Local),
}

/// `line` is a wrapper's, with its response files read.
pub fn link_images(session: &Session, line: &CommandLine, abilities: &Abilities) -> Result<Images> {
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
        return Ok(Images::LeftToWrapper(Local::without_bitcode(names)));
    }
    let leave_to_wrapper = |reason| Ok(Images::LeftToWrapper(Local::whole(names.clone(), reason)));
    if let Some(why) = obstacle(session, line, abilities, &targets) {
        return leave_to_wrapper(why);
    }

    let mut requests = Vec::new();
    for (&target, objects) in &targets {
        let Some(inputs) = with_needed_members(objects, &sources)? else {
            return leave_to_wrapper(Reason::NoSymbolTable);
        };
        match equivalent_link(session, line, target, &inputs)? {
            Reading::Portable(link) => requests.push(link.request),
            Reading::Local(local) => return Ok(Images::LeftToWrapper(local)),
        }
    }
    let mut images = Vec::new();
    for answer in session.link(&requests)? {
        match answer.verdict() {
            Verdict::Linked(done) if done.has_only_code_warnings() => images.push(done),
            Verdict::Linked(_) => return leave_to_wrapper(Reason::WrapperHasOwnWords),
            Verdict::Undone(undone) if undone.has_failed() => {
                return leave_to_wrapper(Reason::WrapperHasOwnRules);
            }
            Verdict::Undone(undone) => {
                let local = Local { target: names, route: Route::Whole, detours: undone.into_detours() };
                return Ok(Images::LeftToWrapper(local));
            }
        }
    }
    let models = targets.values().map(|objects| objects[0].image.model().unwrap_or_default().to_owned());
    Ok(Images::Linked(models.zip(images).collect()))
}

pub fn link_host(session: &Session, wrapper: &CommandLine, images: Images) -> Result<Exit> {
    let images = match images {
        Images::Linked(images) => images,
        Images::LeftToWrapper(local) => return session.link_locally(local, &mut wrapper.command()),
    };
    let (folder, mut command) = (process::temporary_folder()?, Command::new(&wrapper.program));
    for (index, (model, done)) in images.into_iter().enumerate() {
        let file = folder.path().join(format!("{index}.img"));
        command
            .arg(OsString::from_iter([format!("--override-image={model}=").into(), OsString::from(&file)]));
        fs::write(&file, session.accept_quietly(done, &wrapper.program.to_string_lossy()))
            .context("cannot write an image")?;
    }
    session.show_held();
    process::run(command.args(&wrapper.arguments))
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
    for file in host_inputs(line, &[], LIBRARY_EXTENSIONS) {
        let input = InputFile::read(&file.path)?;
        let lazy = matches!(input, InputFile::Archive { .. }) && !file.whole_archive;
        for Member { name, data } in input.members() {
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
) -> Option<Reason> {
    if !abilities.has("override-image") {
        return Some(Reason::WrapperTakesNoImage);
    }
    let is_unmatched = |word: &&str| {
        let name = option_name(word);
        // A folder that starts with `=` is under the sysroot.
        word.starts_with("-L=")
            || word.starts_with('-')
                && abilities.has(name)
                && !MATCHED.split_whitespace().any(|known| known == name)
    };
    if let Some(option) = line.arguments.iter().filter_map(|word| word.to_str()).find(is_unmatched) {
        return Some(Reason::WrapperOption { option: option.into() });
    }
    // Given finished images it looks for no library, and the host linker may find one that it would not.
    if lacks_a_library(line, LIBRARY_EXTENSIONS) {
        return Some(Reason::WrapperLacksLibrary);
    }
    if session.config.exact {
        return Some(Reason::WrapperExactBytes);
    }
    targets.iter().find_map(|(&(triple, arch), objects)| {
        let model = objects[0].image.model();
        let overlaps = |&(_, other): &(&str, &str)| {
            other != arch && (other == "generic" || TargetId::can_run_together(other, arch))
        };
        // A finished image is labelled with its processor alone, which only OpenMP's runtime forgives.
        let why = if model != Some("openmp") && arch.contains(':') {
            Reason::WrapperTakesNoImage
        } else if !is_gpu_triple(triple)
            || model.is_none()
            || objects.iter().any(|other| other.image.model() != model)
        {
            Reason::MixedOffloading
        } else if targets.keys().any(overlaps) {
            Reason::OverlappingTargets
        } else if triple.starts_with("nvptx") && line.has("--device-debug") {
            Reason::WrapperOption { option: "--device-debug".into() }
        } else {
            return None;
        };
        Some(why)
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
        source.lazy
            && their_triple == triple
            && (theirs == "generic" || TargetId::can_run_together(theirs, arch))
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

fn equivalent_link(
    session: &Session,
    line: &CommandLine,
    (triple, arch): (&str, &str),
    inputs: &[&Source],
) -> Result<Reading> {
    let id = TargetId(arch.to_owned());
    let level = line.joined("--opt-level=").last().unwrap_or("O2".as_ref());
    let Some(level) = ["O0", "O1", "O2", "O3"]
        .iter()
        .zip(0..)
        .find_map(|(name, number)| (level == *name).then_some(number))
    else {
        let option = format!("--opt-level={}", level.display());
        return Ok(Reading::Local(Local::whole(id, Reason::WrapperOption { option })));
    };
    let mut features: Vec<&str> = Vec::new();
    for feature in inputs.iter().flat_map(|source| source.image.string("feature").split(',')) {
        features.retain(|earlier| earlier.get(1..) != feature.get(1..));
        features.extend(Some(feature).filter(|feature| !feature.is_empty()));
    }
    let linker = if triple.starts_with("nvptx") { Linker::NvlinkWrapper } else { Linker::Lld };
    // The wrapper reads all those of one spelling before the other's.
    let llvm_options = line.values("-mllvm", "-mllvm=").into_iter().chain(line.joined("--offload-opt="));
    let recipe = Recipe {
        level: Some(level),
        codegen_level: (linker == Linker::Lld).then_some(level),
        features: Some(features.join(",")).filter(|list| !list.is_empty()).into_iter().collect(),
        llvm_options: llvm_options.map(|option| LlvmOption::new(option.to_string_lossy())).collect(),
        ..Recipe::for_link(id.processor())
    };
    if let Some(option) = recipe.llvm_options.iter().find(|option| option.effect == LlvmEffect::Unknown) {
        return Ok(Reading::Local(Local::whole(id, Reason::UnknownOption { option: option.word.clone() })));
    }

    let mut words: Vec<OsString> = recipe.spelt_for(linker).into_iter().map(Into::into).collect();
    let cuda_paths =
        line.arguments.iter().filter(|word| linker != Linker::Lld && word.starts_with("--cuda-path="));
    let in_memory: Vec<_> = (0..inputs.len()).map(|index| OsString::from(format!("\0{index}"))).collect();
    words.extend(cuda_paths.chain(&in_memory).cloned());

    let program = Path::new(&line.program).canonicalize()?.with_file_name(linker.tool().program_name());
    let open = |path: &Path| {
        let (_, source) =
            in_memory.iter().zip(inputs).find(|(name, _)| *name == path).context("no such input")?;
        Ok(InputFile::Single(Member { name: source.name.clone(), data: source.image.data.clone() }))
    };
    kiln_command::read(linker, &CommandLine::new(program, words), &open, &session.memory)
}
