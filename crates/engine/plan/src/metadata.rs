//! What the linker merges across modules apart from symbols: the target, flags and named metadata.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use kiln_ir::{ModuleFlag, NodeId, is_listed};
use kiln_reason::Reason;

use crate::known::{
    COMMON_LISTS, DROPPED_FLAGS, DROPPED_LISTS, DWARF_VERSION_FLAG, DWARF64_FLAG, OPENMP_FLAG, OUTPUT_LISTS,
};
use crate::program::{Program, SymbolId};

// How flags merge: `ModFlagBehavior` in llvm/include/llvm/IR/Module.h.
const KEEP_MAXIMUM: u32 = 7;
const KEEP_MINIMUM: u32 = 8;
/// Copies that are equal merge into one more of the same. Not so for 5, which appends.
const KEEP_EQUAL: [u32; 7] = [1, 2, 3, 4, 6, KEEP_MAXIMUM, KEEP_MINIMUM];

/// A node, with the index of its module.
pub type Located = (usize, NodeId);

pub enum Flag {
    Number { behaviour: u32, value: i64 },
    Other(Located),
}

#[derive(Default)]
pub struct Metadata {
    pub triple: String,
    pub data_layout: String,
    pub flags: BTreeMap<String, Flag>,
    /// The named lists that every unit gets.
    pub common: BTreeMap<String, Vec<Located>>,
    /// The named lists that only the data unit gets.
    pub output: BTreeMap<String, Vec<Located>>,
    /// The entries of named lists that are about one symbol, and go wherever it does.
    pub annotations: HashMap<SymbolId, Vec<(String, Located)>>,
}

impl Metadata {
    /// The OpenMP optimiser writes an instruction's line and function into strings for the runtime: see
    /// `getOrCreateSrcLocStr` in llvm/lib/Frontend/OpenMP/OMPIRBuilder.cpp.
    pub fn allows_neutral_positions(&self) -> bool {
        matches!(self.flags.get(DWARF_VERSION_FLAG), None | Some(Flag::Number { value: 4 | 5, .. }))
            && !self.flags.contains_key(DWARF64_FLAG)
            && !self.flags.contains_key(OPENMP_FLAG)
    }
}

pub fn merge(program: &Program) -> Result<Metadata, Reason> {
    let mut metadata = Metadata::default();
    merge_targets(program, &mut metadata)?;
    merge_flags(program, &mut metadata)?;
    merge_lists(program, &mut metadata)?;
    Ok(metadata)
}

fn merge_targets(program: &Program, metadata: &mut Metadata) -> Result<(), Reason> {
    let first = program.inputs.first().ok_or(Reason::NoDeviceCode)?;
    let differs = |other: &&crate::InputModule| {
        (&other.module.triple, &other.module.data_layout) != (&first.module.triple, &first.module.data_layout)
    };
    if let Some(other) = program.inputs.iter().find(differs) {
        return Err(Reason::TargetsDiffer { first: first.name.clone(), second: other.name.clone() });
    }
    (metadata.triple, metadata.data_layout) = (first.module.triple.clone(), first.module.data_layout.clone());
    Ok(())
}

fn merge_flags(program: &Program, metadata: &mut Metadata) -> Result<(), Reason> {
    let mut copies: BTreeMap<&str, Vec<(usize, &ModuleFlag)>> = BTreeMap::new();
    for (index, input) in program.inputs.iter().enumerate() {
        // Bitcode for full LTO that has a summary says so with the first flag.
        if input.module.flag("ThinLTO").is_none() && input.module.flag("EnableSplitLTOUnit").is_some() {
            return Err(Reason::ThinLto { file: input.name.clone() });
        }
        for flag in input.module.flags.iter().filter(|flag| !DROPPED_FLAGS.contains(&&*flag.name)) {
            copies.entry(&flag.name).or_default().push((index, flag));
        }
    }
    for (name, copies) in copies {
        let content =
            |&(module, flag): &(usize, &ModuleFlag)| program.inputs[module].module.node(flag.node).content;
        let (module, first) = copies[0];
        let behaviour = first.behaviour;
        if !KEEP_EQUAL.contains(&behaviour) {
            return Err(Reason::UnknownFlagBehaviour { flag: name.into(), behaviour: behaviour.to_string() });
        }
        let numbers: Option<Vec<i64>> =
            copies.iter().map(|(_, flag)| flag.number.filter(|_| flag.behaviour == behaviour)).collect();
        let value = match behaviour {
            KEEP_MAXIMUM => numbers.and_then(|numbers| numbers.into_iter().max()),
            KEEP_MINIMUM if copies.len() < program.inputs.len() => numbers.map(|_| 0),
            KEEP_MINIMUM => numbers.and_then(|numbers| numbers.into_iter().min()),
            _ => None,
        };
        let flag = match value {
            Some(value) => Flag::Number { behaviour, value },
            None if copies
                .iter()
                .all(|copy| content(copy).is_some() && content(copy) == content(&copies[0])) =>
            {
                Flag::Other((module, first.node))
            }
            None => return Err(Reason::ModuleFlagsDiffer { flag: name.into() }),
        };
        metadata.flags.insert(name.to_owned(), flag);
    }
    Ok(())
}

fn merge_lists(program: &Program, metadata: &mut Metadata) -> Result<(), Reason> {
    let mut seen = HashSet::default();
    let formats = program.rules.numbered_printf.map(|printf| printf.formats);
    for (index, module) in program.modules().enumerate() {
        for list in module.named_metadata.iter().filter(|list| !is_listed(DROPPED_LISTS, &list.name)) {
            let name = &list.name;
            let is_targets = is_listed(program.rules.known.lists, name);
            let is_output = is_listed(OUTPUT_LISTS, name) || formats == Some(name);
            let is_known = is_targets || is_output || is_listed(COMMON_LISTS, name);
            for &operand in &list.operands {
                let node = module.node(operand);
                let mut globals = node.template.globals();
                let names_more = || node.template.nodes().any(|inner| module.mentions.contains_key(&inner));
                match (globals.next(), globals.next()) {
                    (Some((global, _)), None) if is_targets && !names_more() => {
                        let symbol = program.target(index, global);
                        if program.symbols[symbol].module == index {
                            metadata
                                .annotations
                                .entry(symbol)
                                .or_default()
                                .push((name.clone(), (index, operand)));
                        }
                    }
                    (None, _) if is_known && node.content.is_some() => {
                        let lists = if is_output { &mut metadata.output } else { &mut metadata.common };
                        if seen.insert((name, node.content)) {
                            lists.entry(name.clone()).or_default().push((index, operand));
                        }
                    }
                    _ => {
                        let file = program.inputs[index].name.clone();
                        return Err(Reason::UnknownMetadata { file, name: name.clone() });
                    }
                }
            }
        }
    }
    Ok(())
}
