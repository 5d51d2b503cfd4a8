//! Refuses a program whose live code has anything that is not known to mean the same in a unit.

use foldhash::{HashMap, HashSet};
use kiln_ir::assembly::Reach;
use kiln_ir::{Global, NodeId, Template, is_listed, unescape};
use kiln_reason::Reason;

use crate::InputModule;
use crate::escape::Facts;
use crate::known::{EXPERIMENTAL_INTRINSICS, INTRINSICS, WHOLE_PROGRAM_SYMBOLS};
use crate::program::{Program, SymbolId};

/// `inputs` includes the archive members that were left out.
pub fn check(program: &Program, facts: &Facts, inputs: &[InputModule]) -> Result<(), Reason> {
    let unknown_attributes: Vec<_> =
        program.inputs.iter().map(|input| unknown_attributes(program, input)).collect();
    for id in facts.live(program) {
        check_name(program, id)?;
        check_metadata(program, id, &unknown_attributes[program.symbols[id].module])?;
    }
    check_module_assembly(program, inputs)?;
    check_inline_assembly(program, facts)
}

fn check_name(program: &Program, id: SymbolId) -> Result<(), Reason> {
    let name = program.name(id);
    let mut features = WHOLE_PROGRAM_SYMBOLS.iter().chain(program.rules.whole_program_symbols);
    if let Some(&(_, feature)) = features.find(|(pattern, _)| is_listed(&[pattern], name)) {
        return Err(Reason::NeedsWholeProgram { feature: feature.into(), symbol: name.into() });
    }
    let Some(mut words) = name.strip_prefix("llvm.").map(|intrinsic| intrinsic.split('.')) else {
        return Ok(());
    };
    let is_known = match words.next().unwrap_or_default() {
        "experimental" => is_listed(EXPERIMENTAL_INTRINSICS, words.next().unwrap_or_default()),
        family => is_listed(program.rules.known.intrinsics, family) || is_listed(INTRINSICS, family),
    };
    if is_known { Ok(()) } else { Err(Reason::UnknownIntrinsic { name: name.into() }) }
}

/// The attribute groups with a key that the target doesn't know either.
fn unknown_attributes<'a>(program: &Program, input: &'a InputModule) -> HashMap<NodeId, &'a str> {
    let unlisted = input.module.unlisted_attributes.iter();
    let unknown = unlisted.filter(|(key, _)| !is_listed(program.rules.known.attributes, key));
    unknown.flat_map(|(key, groups)| groups.iter().map(move |&group| (group, &**key))).collect()
}

fn check_metadata(
    program: &Program,
    id: SymbolId,
    unknown_attributes: &HashMap<NodeId, &str>,
) -> Result<(), Reason> {
    let (global, module) = (program.global(id), program.module_of(id));
    let symbol = || program.name(id).into();
    if !(unknown_attributes.is_empty() && module.mentions.is_empty()) {
        for node in global.templates().flat_map(Template::nodes) {
            if let Some(&key) = unknown_attributes.get(&node) {
                return Err(Reason::UnknownAttribute { symbol: symbol(), attribute: key.into() });
            }
            if let Some(&named) = module.mentions.get(&node) {
                let named = module.global(named).name.clone().into();
                return Err(Reason::MetadataNamesSymbol { symbol: symbol(), named });
            }
        }
    }
    match global.unlisted_attachments.iter().find(|kind| !is_listed(program.rules.known.attachments, kind)) {
        Some(kind) => Err(Reason::UnknownAttachment { symbol: symbol(), attachment: kind.to_string() }),
        None => Ok(()),
    }
}

/// `place` is a function or a file.
fn check_reach(reach: &Reach, place: &str) -> Result<(), Reason> {
    match reach {
        Reach::OwnCode => Ok(()),
        Reach::Symbols => Err(Reason::AssemblySetsSymbols { place: place.into() }),
        Reach::Unknown { directive } => {
            Err(Reason::UnknownDirective { place: place.into(), directive: directive.clone() })
        }
    }
}

/// The linker reads the names in it, so one may keep a symbol alive or take a member from an archive.
fn check_module_assembly(program: &Program, inputs: &[InputModule]) -> Result<(), Reason> {
    for input in program.inputs.iter().filter(|input| !input.module.assembly.is_empty()) {
        let assembly = input.module.read_assembly();
        check_reach(&assembly.reach, &input.name)?;
        let names = Names::of(assembly.names.iter().map(|name| (&**name, &*input.name)));
        inputs
            .iter()
            .flat_map(|input| &input.module.globals)
            .try_for_each(|global| names.must_lack(global))?;
    }
    Ok(())
}

/// Only an exported variable is sure to exist once, under its own name, whoever uses it.
fn check_inline_assembly(program: &Program, facts: &Facts) -> Result<(), Reason> {
    let mut operands = Vec::new();
    for id in facts.live(program) {
        for assembly in program.defined_function(id).iter().flat_map(|function| &function.assembly) {
            check_reach(&assembly.reach, program.name(id))?;
            operands.extend(assembly.names.iter().map(|name| (&**name, program.name(id))));
        }
    }
    let names = Names::of(operands.into_iter());
    let stays = |id: SymbolId| {
        program.symbols[id].is_exported
            && program
                .global(id)
                .variable()
                .is_some_and(|v| v.address_space != program.rules.lds_address_space)
    };
    program.ids().filter(|&id| !stays(id)).try_for_each(|id| names.must_lack(program.global(id)))
}

/// The operands of some assembly, each with a place that has it.
struct Names<'a> {
    places: HashMap<&'a [u8], &'a str>,
    /// Spares most symbols, whose names are long, from being hashed.
    lengths: HashSet<usize>,
}

impl<'a> Names<'a> {
    fn of(names: impl Iterator<Item = (&'a [u8], &'a str)>) -> Self {
        // In assembly, a private symbol's name has this prefix.
        let places: HashMap<_, _> =
            names.map(|(name, place)| (name.strip_prefix(b".L").unwrap_or(name), place)).collect();
        Self { lengths: places.keys().map(|name| name.len()).collect(), places }
    }

    fn must_lack(&self, global: &Global) -> Result<(), Reason> {
        if self.places.is_empty()
            || !(self.lengths.contains(&global.name.len()) || global.name.contains('\\'))
        {
            return Ok(());
        }
        let name = unescape(&global.name);
        // A first byte of 1 only tells LLVM not to decorate the name.
        match self.places.get(name.strip_prefix(&[1]).unwrap_or(&name)) {
            Some(&place) => {
                Err(Reason::AssemblyNamesSymbol { place: place.into(), symbol: global.name.clone().into() })
            }
            None => Ok(()),
        }
    }
}
