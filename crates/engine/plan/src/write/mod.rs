//! Writes a unit as a module of IR text, or only takes that text's fingerprint.
//!
//! One walk does both, so the two can't drift apart: where the text has a template's bytes, the
//! fingerprint has its digest.

mod ghosts;
mod globals;
pub mod lists;
pub mod sink;
mod writer;

use std::collections::BTreeMap;

use foldhash::HashSet;
use kiln_digest::Digest;

use self::sink::{Mode, Sink};
use self::writer::Writer;
use crate::known::DEBUG_FLAGS;
use crate::metadata::Flag;
use crate::program::{Scope, SymbolId, Usage};
use crate::unit::Form;
use crate::{FUNCTION_NAME, NumberedPrintf, Plan, Positions, Renaming, UnitId, UnitKind, lds};

/// All that is known of a unit's text without writing it.
pub struct UnitSource {
    pub fingerprint: Digest,
    pub renaming: Renaming,
    /// Set if its debug information has neutral positions.
    pub positions: Option<Positions>,
    pub instructions: u64,
    /// Whether it has internal functions that nothing calls yet, and the optimiser may.
    pub has_spare_functions: bool,
    /// Whether it has a function, other than a kernel, that names dynamic LDS.
    pub has_callee_with_dynamic_lds: bool,
    /// The function units that it refers to.
    pub callees: Vec<Callee>,
    /// The LDS variables that it names, where the planner lays those out.
    pub lds: Vec<LdsVariable>,
}

pub struct LdsVariable {
    /// Its name in this unit, with no sigil.
    pub name: String,
    /// As in [`Unit::planned_lds`](crate::Unit::planned_lds).
    pub number: u32,
    pub size: u64,
}

pub struct Callee {
    pub unit: UnitId,
    /// Its name in this unit, with the sigil.
    pub name: String,
    /// Set where the text calls a function of this name and leaves it undefined. It must be
    /// defined, with the callee's original signature, to call whatever the optimiser made of that.
    pub adapter: Option<String>,
}

impl Plan {
    pub fn source(&self, unit: UnitId) -> UnitSource {
        let (writer, renaming) = Writer::new(self, &self.units[unit]);
        let with_code = writer.members.iter().filter(|(_, form)| form.has_contents());
        let instructions = with_code.filter_map(|&(id, _)| self.program.defined_function(id));
        let shared =
            writer.members.iter().zip(0..).filter(|((_, form), _)| !matches!(form, Form::Home | Form::Copy));
        let callees = shared.filter_map(|(&(id, form), index)| {
            let adapter = (form == Form::Pending).then(|| writer.reference(index).into_owned());
            Some(Callee { unit: *self.function_units.get(&id)?, name: writer.names[index].clone(), adapter })
        });
        let placed = writer
            .members
            .iter()
            .zip(&writer.names)
            .filter(|((id, _), _)| writer.unit.lds_addresses.contains_key(id));
        let lds = placed.filter_map(|(&(id, _), name)| {
            let name = name.trim_matches(['@', '"']).to_owned();
            Some(LdsVariable { name, number: id.0, size: lds::layout(&self.program, id)?.size })
        });
        let program = &self.program;
        let is_dynamic_lds = |id: SymbolId| {
            let space = program.global(id).variable().map(|variable| variable.address_space);
            space == Some(program.rules.lds_address_space) && !program.symbols[id].is_defined
        };
        let has_callee_with_dynamic_lds = writer.members.iter().any(|&(id, _)| is_dynamic_lds(id))
            && writer.members.iter().any(|&(id, form)| {
                form.has_contents()
                    && !program.is_kernel(id)
                    && program.references(id).any(|(used, _)| is_dynamic_lds(used))
            });
        let (fingerprint, positions) = writer.write(Mode::Fingerprint);
        UnitSource {
            has_callee_with_dynamic_lds,
            lds: lds.collect(),
            fingerprint: Digest::of(fingerprint.as_bytes()),
            positions,
            renaming,
            instructions: instructions.map(|function| u64::from(function.instructions)).sum(),
            has_spare_functions: self.units[unit].kernels > 0 && !self.facts.runtime_called_late.is_empty(),
            callees: callees.collect(),
        }
    }

    /// The lines that open every unit, and name its target.
    pub fn preamble(&self) -> String {
        let (layout, triple) = (&self.metadata.data_layout, &self.metadata.triple);
        format!(
            "source_filename = \"ld-temp.o\"\ntarget datalayout = \"{layout}\"\ntarget triple = \"{triple}\"\n"
        )
    }

    pub fn text(&self, unit: UnitId) -> String {
        Writer::new(self, &self.units[unit]).0.write(Mode::Text).0
    }

    /// The header of a function unit's function, from its calling convention on, with its name in
    /// that unit and its attributes spelt out.
    pub fn header(&self, unit: UnitId) -> Option<String> {
        self.header_of(*self.units[unit].homes.first()?)
    }

    fn header_of(&self, id: SymbolId) -> Option<String> {
        let (function, module) = (self.program.defined_function(id)?, self.program.module_of(id));
        let mut header = String::new();
        let mut fill = |template: &kiln_ir::Template, after: &str| {
            let names: Vec<String> =
                template.nodes().map(|node| sink::spelt_out(module.node(node))).collect();
            template.fill(&names, &mut header);
            header.push_str(after);
        };
        fill(&function.result, FUNCTION_NAME);
        fill(&function.parameters, "");
        Some(header)
    }
}

impl Writer<'_> {
    fn write(&self, mode: Mode) -> (String, Option<Positions>) {
        let (program, mut header) = (&self.plan.program, self.plan.preamble());
        if matches!(self.unit.kind, UnitKind::Data) {
            for module in program.modules() {
                let target = &module.assembly_target;
                header.extend(module.assembly.iter().map(|line| format!("module asm{target} {line}\n")));
            }
        }
        let mut sink = Sink::new(self, mode);
        for member in self.order() {
            self.write_member(&mut sink, member);
        }
        self.write_aliases(&mut sink);
        let ghosts = self.write_ghosts(&mut sink);
        self.write_lists(&mut sink, ghosts);
        self.write_named_metadata(&mut sink);
        if self.plan.neutral_positions { sink.finish_neutrally(header) } else { (sink.finish(header), None) }
    }

    /// The order of first use, which no other code in a file can change.
    ///
    /// But LLVM inlines what must always be in the module's order, and what it keeps of a function's `noalias`
    /// parameters depends on whether that function's callees went before it. So in a slice those keep the file's.
    fn order(&self) -> Vec<usize> {
        let program = &self.plan.program;
        let mut order: Vec<usize> = (0..self.members.len()).collect();
        if program.scope == Scope::Link {
            return order;
        }
        let has_noalias = |&id: &SymbolId| {
            let callee = program.defined_function(id).filter(|function| !function.is_kernel);
            callee.is_some_and(|function| function.has_noalias_parameter)
        };
        let mut pending: Vec<SymbolId> = self.members.iter().map(|&(id, _)| id).filter(has_noalias).collect();
        let mut in_file_order = HashSet::default();
        while let Some(id) = pending.pop() {
            if in_file_order.insert(id) {
                pending.extend(
                    program.references(id).filter(|&(_, usage)| usage == Usage::Call).map(|(id, _)| id),
                );
            }
        }
        order.sort_by_key(|&member| {
            Some(self.members[member].0)
                .filter(|&id| in_file_order.contains(&id) && program.symbols[id].is_defined)
        });
        order
    }

    fn write_named_metadata(&self, sink: &mut Sink<'_>) {
        let (plan, metadata) = (self.plan, &self.plan.metadata);
        let mut lists: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        // So that one file with debug information leaves the keys of the others' units alone.
        let has_debug = plan.program.scope != Scope::Link || sink.has_debug_information();
        for (name, flag) in
            metadata.flags.iter().filter(|(name, _)| has_debug || !DEBUG_FLAGS.contains(&name.as_str()))
        {
            lists.entry("llvm.module.flags").or_default().push(match *flag {
                Flag::Number { behaviour, value } => {
                    sink.new_node(&format!("!{{i32 {behaviour}, !\"{name}\", i32 {value}}}"))
                }
                Flag::Other(node) => sink.node(node),
            });
        }
        let is_data = matches!(self.unit.kind, UnitKind::Data);
        let numbers_printf = self.members.iter().any(|&(id, _)| plan.facts.of[id].calls_printf);
        let printf = plan.program.rules.numbered_printf.filter(|_| plan.program.scope == Scope::Link);
        let output = metadata.output.iter().filter(|(name, _)| {
            is_data || (numbers_printf && printf.is_some_and(|printf| printf.formats == *name))
        });
        for (name, nodes) in metadata.common.iter().chain(output) {
            lists.entry(name).or_default().extend(nodes.iter().map(|&node| sink.node(node)));
        }
        if let Some(NumberedPrintf { function, formats, marker, .. }) = printf
            && !numbers_printf
            && !is_data
            && (metadata.output.contains_key(formats)
                || plan.program.named(function).is_some_and(|id| plan.facts.of[id].calls_printf))
        {
            lists.insert(formats, vec![sink.new_node(&format!("!{{!\"{marker}\"}}"))]);
        }
        for (name, node) in self.members.iter().filter_map(|(id, _)| metadata.annotations.get(id)).flatten() {
            lists.entry(name).or_default().push(sink.node(*node));
        }
        for (name, operands) in lists {
            sink.text(&format!("!{name} = !{{{}}}\n", operands.join(", ")));
        }
    }
}
