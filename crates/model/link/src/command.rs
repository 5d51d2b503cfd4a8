//! Reads a device linker's command once, into its inputs, its recipe, and the command as it was.

use kiln_options::{Carrier, Effect, Item, Linker, LlvmEffect, Parsed};
use kiln_reason::Reason;

use crate::argument::{Argument, CompileSteps, File};
use crate::compile;
use crate::recipe::{LlvmOption, Product, Recipe};
use crate::target::TargetId;

/// A command whose only effects are its output and its diagnostics, so that it can run anywhere.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkCommand {
    linker: Linker,
    arguments: Vec<Argument>,
    inputs: Vec<LinkInput>,
    recipe: Result<Recipe, Reason>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkInput {
    pub file: File,
    /// It is linked only if it is needed.
    pub lazy: bool,
}

impl LinkCommand {
    /// The error says why only the user's own linker can do it.
    pub fn read(linker: Linker, arguments: &[Argument]) -> Result<Self, Reason> {
        let mut reader = CommandReader::new(linker);
        let are_words = |one: &Argument, next: &Argument| word(one).and(word(next)).is_some();
        for run in arguments.chunk_by(are_words) {
            match &run[0] {
                Argument::Input(file) => reader.input(file.clone()),
                Argument::Compile(steps) => reader.compile(steps.clone()),
                Argument::Archive(members) => reader.archive(members.clone()),
                Argument::FileOption { prefix, file } => match &linker.parse(&[prefix])[..] {
                    [Item::Option(option)] if option.value.is_empty() => {
                        reader.file_option(option, file.clone())
                    }
                    _ => reader.refuse(Reason::UnknownOption { option: prefix.clone() }),
                },
                Argument::Word(_) => {
                    for item in linker.parse(&run.iter().filter_map(word).collect::<Vec<_>>()) {
                        match item {
                            Item::Option(option) => reader.option(&option),
                            Item::Input(word) => {
                                reader.refuse(Reason::UnknownOption { option: word.display().to_string() })
                            }
                        }
                    }
                }
            }
        }
        reader.finish()
    }

    pub fn linker(&self) -> Linker {
        self.linker
    }

    /// The user's words in order, less those that name the output or a folder to search.
    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.arguments.iter().flat_map(Argument::files)
    }

    pub fn inputs(&self) -> &[LinkInput] {
        &self.inputs
    }

    pub fn is_compile(&self) -> bool {
        self.arguments.iter().any(|argument| matches!(argument, Argument::Compile(_)))
    }

    /// The error says why the link can't be split.
    pub fn recipe(&self) -> Result<&Recipe, Reason> {
        self.recipe.as_ref().map_err(Clone::clone)
    }
}

fn word(argument: &Argument) -> Option<&str> {
    if let Argument::Word(word) = argument { Some(word) } else { None }
}

/// Takes a command's options and files in order.
pub struct CommandReader {
    linker: Linker,
    arguments: Vec<Argument>,
    inputs: Vec<LinkInput>,
    recipe: Recipe,
    llvm_options: Vec<(Carrier, LlvmOption)>,
    /// It overrules the linker's, which in the stock command has no IR to act on.
    compiles_recipe: Option<Recipe>,
    whole_archive: bool,
    /// The option that opened the group, or the run of lazy objects, that the reader is in.
    open: Option<Effect>,
    is_shared: bool,
    unsplittable: Option<Reason>,
    refusal: Option<Reason>,
}

impl CommandReader {
    pub fn new(linker: Linker) -> Self {
        Self {
            linker,
            arguments: Vec::new(),
            inputs: Vec::new(),
            recipe: Recipe::for_link(""),
            llvm_options: Vec::new(),
            compiles_recipe: None,
            whole_archive: false,
            open: None,
            is_shared: linker == Linker::NvlinkWrapper,
            unsplittable: None,
            refusal: None,
        }
    }

    /// Leaves the link to the user's own linker. The first reason stands.
    pub fn refuse(&mut self, reason: Reason) {
        self.refusal.get_or_insert(reason);
    }

    pub fn has_refused(&self) -> bool {
        self.refusal.is_some()
    }

    fn keep_whole(&mut self, reason: Reason) {
        self.unsplittable.get_or_insert(reason);
    }

    /// As far as the options have said.
    pub fn target_id(&self) -> TargetId {
        self.recipe.target_id()
    }

    pub fn input(&mut self, file: File) {
        self.inputs.push(LinkInput { file: file.clone(), lazy: self.open == Some(Effect::Lazy(true)) });
        self.arguments.push(Argument::Input(file));
    }

    pub fn archive(&mut self, members: Vec<File>) {
        if self.linker == Linker::NvlinkWrapper {
            self.keep_whole(Reason::ArchiveRules);
        }
        let lazy = !self.whole_archive;
        self.inputs.extend(members.iter().map(|file| LinkInput { file: file.clone(), lazy }));
        self.arguments.push(Argument::Archive(members));
    }

    fn compile(&mut self, steps: CompileSteps) {
        match compile::recipe(self.linker, &steps) {
            Ok(recipe) => self.compiles_recipe = Some(recipe),
            Err(reason) => self.refuse(reason),
        }
        self.arguments.push(Argument::Compile(steps));
    }

    /// An option whose effect is [`Effect::Reads`], with the file that it names.
    pub fn file_option(&mut self, option: &Parsed<'_>, file: File) {
        let prefix = option.before_value();
        match option.effect {
            Effect::Reads(_) => self.keep_whole(Reason::OptionNeedsWholeProgram { option: prefix.clone() }),
            _ => self.refuse(Reason::UnknownOption { option: prefix.clone() }),
        }
        self.arguments.push(Argument::FileOption { prefix, file });
    }

    /// An option that names no place. The caller deals with those that do.
    pub fn option(&mut self, option: &Parsed<'_>) {
        // An empty word would not survive a response file.
        let words = option.words.iter().map(|word| word.to_str().filter(|word| !word.is_empty()));
        let (Some(words), Some(value)) = (words.collect::<Option<Vec<_>>>(), option.value.to_str()) else {
            return self.refuse(Reason::UnknownOption { option: option.spelling() });
        };
        self.arguments.extend(words.iter().map(|&word| Argument::Word(word.into())));
        if !self.picks_inputs(option) {
            self.recipe.linker_options.extend(words.into_iter().map(String::from));
            self.shape_recipe(option, value);
        }
    }

    fn picks_inputs(&mut self, option: &Parsed<'_>) -> bool {
        match (option.effect, self.open) {
            (Effect::WholeArchive(is_on), _) => self.whole_archive = is_on,
            (Effect::Lazy(true) | Effect::Group(true), None) => self.open = Some(option.effect),
            (Effect::Lazy(false), Some(Effect::Lazy(_))) | (Effect::Group(false), Some(Effect::Group(_))) => {
                self.open = None
            }
            (Effect::Lazy(_) | Effect::Group(_), _) => {
                self.keep_whole(Reason::OptionOutOfPlace { option: option.spelling() })
            }
            _ => return false,
        }
        true
    }

    fn shape_recipe(&mut self, option: &Parsed<'_>, value: &str) {
        let level =
            ["0", "1", "2", "3"].iter().zip(0..).find_map(|(text, level)| (*text == value).then_some(level));
        match option.effect {
            Effect::Processor => self.recipe.processor = value.into(),
            Effect::Features => self.recipe.features.push(value.into()),
            Effect::Level if level.is_some() => self.recipe.level = level,
            Effect::CodegenLevel if level.is_some() => self.recipe.codegen_level = level,
            Effect::Debug => self.recipe.debug = true,
            Effect::Llvm(carrier) => self.llvm_option(carrier, LlvmOption::new(value)),
            Effect::Shared => self.is_shared = true,
            Effect::Join | Effect::Emulation | Effect::StaticOnly(_) => {}
            Effect::WholeProgram | Effect::Level | Effect::CodegenLevel => {
                self.keep_whole(Reason::OptionNeedsWholeProgram { option: option.spelling() })
            }
            Effect::Outside => self.refuse(Reason::OptionActsOutside { option: option.spelling() }),
            _ => self.refuse(Reason::UnknownOption { option: option.spelling() }),
        }
    }

    fn llvm_option(&mut self, carrier: Carrier, option: LlvmOption) {
        match option.effect {
            LlvmEffect::Tunes
            | LlvmEffect::TunesCalls
            | LlvmEffect::TunesPrograms
            | LlvmEffect::TunesLinker
            | LlvmEffect::Features => self.llvm_options.push((carrier, option)),
            LlvmEffect::WholeProgram => {
                self.keep_whole(Reason::OptionNeedsWholeProgram { option: option.word })
            }
            LlvmEffect::Outside => self.refuse(Reason::OptionActsOutside { option: option.word }),
            LlvmEffect::Unknown => self.refuse(Reason::UnknownOption { option: option.word }),
        }
        self.settle_llvm_options();
    }

    /// Those that came by `-mllvm` overrule the others, wherever they stand.
    fn settle_llvm_options(&mut self) {
        self.llvm_options.sort_by_key(|&(carrier, _)| carrier);
        let options = self.llvm_options.iter().map(|(_, option)| option);
        let (features, others): (Vec<_>, Vec<_>) =
            options.partition(|option| option.effect == LlvmEffect::Features && self.linker == Linker::Lld);
        self.recipe.llvm_options = others.into_iter().cloned().collect();
        if self.linker == Linker::Lld {
            let lists = features.iter().filter_map(|option| option.word.split_once('='));
            self.recipe.features = lists.map(|(_, list)| list.to_owned()).collect();
        }
    }

    /// The error says why only the user's own linker can do it.
    pub fn finish(mut self) -> Result<LinkCommand, Reason> {
        if let Some(recipe) = self.compiles_recipe.take() {
            self.recipe =
                Recipe { linker_options: std::mem::take(&mut self.recipe.linker_options), ..recipe };
        }
        if !self.is_shared && self.recipe.product != Product::Bitcode {
            self.keep_whole(Reason::NotShared);
        }
        let Self { linker, arguments, inputs, recipe, unsplittable, refusal, .. } = self;
        let recipe = unsplittable.map_or(Ok(recipe), Err);
        refusal.map_or(Ok(LinkCommand { linker, arguments, inputs, recipe }), Err)
    }
}

#[cfg(test)]
mod tests;
