//! The last defence against a wrong plan. It reads the objects, not the planner's reasoning.
//!
//! Both faults that it looks for would link without a word. Of two weak definitions the linker
//! keeps one, though each was compiled for its own unit's LDS layout. And a kernel's descriptor is
//! written from its own module alone, whatever it goes on to call.

use foldhash::{HashMap, HashSet};
use kiln_reason::Reason;
use kiln_relocatable::Symbol;
use rayon::prelude::*;

use super::parallel::try_all;
use super::part::Part;
use crate::note::{self, Resources};

/// What LLVM assumes that an unknown callee's frame takes, where it can't ask for a dynamic stack.
const ASSUMED_FRAME: u64 = 16384;

/// A probe counts the SGPRs for `vcc`, `flat_scratch` and `xnack_mask`. A kernel may not need them.
const OPTIONAL_SGPRS: u64 = 4;

/// In bytes. A call goes from a probe if its function only returns a constant or an argument, and
/// that takes no register that its callers don't.
const TRIVIAL_FUNCTION: u64 = 64;

type Name<'a> = &'a [u8];

struct Graph<'a> {
    parts: &'a [Part<'a>],
    definitions: HashMap<Name<'a>, (usize, &'a Symbol<'a>)>,
    /// For each part, the functions elsewhere that it has stand-ins for: its direct callees.
    calls: Vec<Vec<Name<'a>>>,
    /// For each part, the other symbols elsewhere that it refers to.
    references: Vec<Vec<Name<'a>>>,
    /// For each part, what its function needs, if it has probes.
    needs: Vec<Option<Resources>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Direct,
    ThroughPointer,
}

pub(super) fn check<'a>(parts: &'a [Part<'a>]) -> Result<(), Reason> {
    let graph = Graph::new(parts)?;
    let address_taken = graph.address_taken();
    let check_part = |(index, part): (usize, &Part<'_>)| {
        for kernel in &part.note.kernels {
            let reserved = kernel.resources(part.note.has_unified_registers());
            if part.unit.dynamic_lds_address.is_some_and(|address| address != reserved.lds) {
                return Err(Reason::DynamicLdsMoved { kernel: kernel.symbol() });
            }
            let direct = graph.reach(&graph.calls[index], |part, _| graph.calls[part].clone());
            let mut callees: Vec<(Name<'_>, Call)> =
                direct.into_iter().map(|name| (name, Call::Direct)).collect();
            if reserved.dynamic_stack.unwrap_or(reserved.stack >= ASSUMED_FRAME) {
                let targets = if part.unit.calls_indirectly {
                    address_taken.clone()
                } else {
                    graph.visible_from(index)
                };
                callees.extend(targets.into_iter().map(|name| (name, Call::ThroughPointer)));
            }
            for (name, call) in callees {
                let home = graph.definitions[name].0;
                if let Some(what) =
                    shortfall(&reserved, graph.needs[home].as_ref(), call).filter(|_| home != index)
                {
                    let (kernel, callee) = (kernel.symbol(), note::symbol(name));
                    return Err(Reason::ReservesTooLittle { kernel, callee, resource: what.into() });
                }
            }
        }
        Ok(())
    };
    try_all(parts.par_iter().enumerate().map(check_part)).map(drop)
}

fn shortfall(reserved: &Resources, needed: Option<&Resources>, call: Call) -> Option<&'static str> {
    let Some(needed) = needed else { return Some("nothing says what it needs") };
    // A callee behind a pointer has its frame on the dynamic stack.
    let is_direct = call == Call::Direct;
    let shortfalls = [
        (reserved.arch_vgprs < needed.arch_vgprs, "VGPRs"),
        (reserved.agprs < needed.agprs, "AGPRs"),
        (reserved.sgprs + OPTIONAL_SGPRS < needed.sgprs, "SGPRs"),
        (reserved.lds < needed.lds, "LDS"),
        (
            is_direct && (reserved.stack < needed.stack || reserved.dynamic_stack < needed.dynamic_stack),
            "stack",
        ),
        (reserved.wavefront_size != needed.wavefront_size, "wave size"),
        (!reserved.hidden_arguments.is_superset(&needed.hidden_arguments), "hidden arguments"),
    ];
    shortfalls.into_iter().find_map(|(is_short, what)| is_short.then_some(what))
}

/// A probe that inlined its function says nothing of the registers that a real call takes.
fn probes_call_their_function(part: &Part<'_>) -> bool {
    let scaffold =
        part.object.sections.iter().enumerate().filter(|&(index, _)| part.is_scaffold(Some(index)));
    let called: Vec<usize> =
        scaffold.flat_map(|(_, section)| &section.relocations).map(|relocation| relocation.symbol).collect();
    let mut functions = part.object.symbols.iter().enumerate().filter(|(_, symbol)| {
        symbol.is_function() && symbol.is_defined() && !symbol.is_local() && !part.is_scaffold(symbol.section)
    });
    functions.any(|(index, function)| called.contains(&index) || function.size <= TRIVIAL_FUNCTION)
}

impl<'a> Graph<'a> {
    fn new(parts: &'a [Part<'a>]) -> Result<Self, Reason> {
        let (definitions, calls, references, needs) = Default::default();
        let mut graph = Self { parts, definitions, calls, references, needs };
        for (index, part) in parts.iter().enumerate() {
            let is_probes =
                |symbol: &Symbol<'_>| part.probes.iter().any(|probe| symbol.name.starts_with(probe.name()));
            let (mut calls, mut references) = (Vec::new(), Vec::new());
            for symbol in part.object.symbols.iter().filter(|symbol| !symbol.is_local() && !is_probes(symbol))
            {
                if part.is_scaffold(symbol.section) {
                    calls.push(&*symbol.name);
                } else if !symbol.is_defined() {
                    references.push(&*symbol.name);
                } else if graph.definitions.insert(&symbol.name, (index, symbol)).is_some() {
                    return Err(Reason::DefinedInTwoUnits { symbol: note::symbol(&symbol.name) });
                }
            }
            graph.calls.push(calls);
            graph.references.push(references);
            let needs = Resources::greatest(part.probes.iter(), part.note.has_unified_registers());
            graph.needs.push(needs.filter(|_| probes_call_their_function(part)));
        }
        Ok(graph)
    }

    /// The functions whose address some other unit has: one for each distinct set of needs.
    fn address_taken(&self) -> Vec<Name<'a>> {
        let mut seen = HashSet::default();
        let functions = self.references.iter().flatten().copied().filter(|name| self.is_function(name));
        let needs = |name: Name<'_>| {
            let home = self.definitions[name].0;
            self.needs[home].as_ref().ok_or(home)
        };
        functions.filter(|name| seen.insert(needs(name))).collect()
    }

    /// The functions whose address a part can come by without another kernel's help.
    fn visible_from(&self, part: usize) -> Vec<Name<'a>> {
        let roots = [&self.calls[part][..], &self.references[part]].concat();
        let mut visible = self.reach(&roots, |part, symbol| self.edges(part, symbol));
        visible.retain(|name| self.is_function(name));
        visible
    }

    /// A kernel is launched, never called.
    fn is_function(&self, name: Name<'_>) -> bool {
        self.definitions.get(name).is_some_and(|(_, symbol)| symbol.is_function())
            && !self.definitions.contains_key(&*[name, b".kd"].concat())
    }

    /// A variable refers to what its own bytes do; a function, to all that its unit does.
    fn edges(&self, part: usize, symbol: &'a Symbol<'a>) -> Vec<Name<'a>> {
        let object = &self.parts[part].object;
        let Some(section) = symbol.section.filter(|_| !self.is_function(&symbol.name)) else {
            return [&self.calls[part][..], &self.references[part]].concat();
        };
        let bytes = symbol.value..symbol.value.saturating_add(symbol.size);
        let relocations = object.sections[section]
            .relocations
            .iter()
            .filter(|r| !symbol.is_function() && bytes.contains(&r.offset));
        relocations
            .map(|relocation| &object.symbols[relocation.symbol])
            .filter(|s| !s.is_local())
            .map(|s| &*s.name)
            .collect()
    }

    /// The defined symbols that `roots` lead to, in the order in which they are met.
    fn reach(
        &self,
        roots: &[Name<'a>],
        edges: impl Fn(usize, &'a Symbol<'a>) -> Vec<Name<'a>>,
    ) -> Vec<Name<'a>> {
        let (mut seen, mut reached, mut pending) = (HashSet::default(), Vec::new(), roots.to_vec());
        while let Some(name) = pending.pop() {
            if let Some(&(part, symbol)) = self.definitions.get(name)
                && seen.insert(name)
            {
                reached.push(name);
                pending.extend(edges(part, symbol));
            }
        }
        reached
    }
}
