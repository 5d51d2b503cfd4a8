//! Writes the lists that LLVM reads: of what is used, and of constructors.

use std::collections::BTreeMap;

use kiln_ir::UnnamedAddress;

use super::sink::Sink;
use super::writer::Writer;
use crate::program::{Scope, SymbolId, Usage};
use crate::unit::Form;
use crate::variables::Placement;

const RETAINED: &str = "llvm.used";
const KEPT: &str = "llvm.compiler.used";

/// The entries of each list, by its name.
#[derive(Default)]
pub struct Lists<'a> {
    used: BTreeMap<&'a str, Vec<String>>,
    constructors: BTreeMap<&'a str, Vec<String>>,
}

impl<'a> Lists<'a> {
    /// The compiler must keep it, and if it `is_retained` so must the linker.
    pub fn keep(&mut self, name: &str, address_space: u32, is_retained: bool) {
        self.used.entry(if is_retained { RETAINED } else { KEPT }).or_default().push(match address_space {
            0 => format!("ptr {name}"),
            space => format!("ptr addrspacecast (ptr addrspace({space}) {name} to ptr)"),
        });
    }

    pub fn construct(&mut self, list: &'a str, priority: i64, function: &str) {
        self.constructors
            .entry(list)
            .or_default()
            .push(format!("{{ i32 {priority}, ptr {function}, ptr null }}"));
    }

    /// `space` gives a list's address space with its keyword, or nothing.
    pub fn write(self, sink: &mut Sink<'_>, space: impl Fn(&str) -> String) {
        const ENTRY: &str = "{ i32, ptr, ptr }";
        for (list, entries) in self.used {
            sink.text(&format!("@{list} = appending {}global {}\n", space(list), unemitted_array(&entries)));
        }
        for (list, entries) in self.constructors {
            let (count, entries) = (entries.len(), entries.join(&format!(", {ENTRY} ")));
            sink.text(&format!(
                "@{list} = appending {}global [{count} x {ENTRY}] [{ENTRY} {entries}]\n",
                space(list)
            ));
        }
    }
}

fn unemitted_array(pointers: &[String]) -> String {
    format!("[{} x ptr] [{}], section \"llvm.metadata\"", pointers.len(), pointers.join(", "))
}

impl Writer<'_> {
    pub(super) fn write_lists(&self, sink: &mut Sink<'_>, ghosts: Vec<String>) {
        let mut lists = Lists::default();
        ghosts.iter().for_each(|ghost| lists.keep(ghost, 0, false));
        match self.plan.program.scope {
            Scope::Link => self.keep_for_link(sink, &mut lists),
            Scope::File { .. } => self.keep_for_file(&mut lists),
        }
        for entry in self.plan.facts.constructors.iter().filter(|_| self.unit.has_constructors) {
            lists.construct(&entry.list, entry.priority, &self.name_for(entry.function, Usage::Call));
        }
        lists.write(sink, |_| String::new());
    }

    /// Keeps what the inputs keep, and what other units need. Some versions of the back end drop
    /// all else that the module doesn't use, as they do in the stock link.
    fn keep_for_link(&self, sink: &mut Sink<'_>, lists: &mut Lists<'_>) {
        for (&id, name) in self.unit.homes.iter().zip(&self.names).filter(|_| !self.unit.is_open_to_change())
        {
            let (facts, variable) = (self.plan.facts.of[id], self.plan.program.global(id).variable());
            let is_needed = match variable {
                Some(_) => {
                    facts.is_referenced && !matches!(self.plan.placements[id], Placement::WithKernel(_))
                }
                None => !self.plan.program.is_kernel(id) && (facts.escapes || self.unit.function().is_some()),
            };
            if is_needed || facts.is_listed {
                let space = variable.map_or(0, |variable| variable.address_space);
                lists.keep(name, space, facts.is_retained || (is_needed && variable.is_none()));
            }
        }
        for (&(id, form), name) in self.members.iter().zip(&self.names) {
            if let Some(space) = self.table_to_shield(id).filter(|_| matches!(form, Form::Home | Form::Copy))
            {
                lists.keep(name, space, false);
            }
        }
        // The pointers to them may be in other units, and being in `llvm.used` is not enough for
        // the back end to count a function among those that an indirect call may reach.
        let homes = self.unit.homes.iter().zip(&self.names);
        let escaping = homes.filter(|&(&id, _)| self.plan.facts.is_escaping_function(&self.plan.program, id));
        let pointers: Vec<String> = escaping.map(|(_, name)| format!("ptr {name}")).collect();
        if !pointers.is_empty() {
            sink.text(&format!(
                "@__escaping = private unnamed_addr addrspace(0) constant {}\n",
                unemitted_array(&pointers)
            ));
            lists.keep("@__escaping", 0, false);
        }
    }

    /// Keeps what the file keeps, and the variables that other slices use. The optimiser must also leave alone
    /// a local constant whose address another slice may compare: it would merge that with an equal one.
    fn keep_for_file(&self, lists: &mut Lists<'_>) {
        let program = &self.plan.program;
        let defined = self.members.iter().zip(&self.names).filter(|((_, form), _)| form.has_contents());
        for (&(id, form), name) in defined {
            let (facts, global) = (self.plan.facts.of[id], program.global(id));
            let is_needed = global.variable().is_some_and(|variable| match form {
                Form::Home => facts.is_referenced && self.plan.placements[id] == Placement::None,
                _ => {
                    let has_identity = facts.escapes && global.unnamed_address == UnnamedAddress::No;
                    variable.constant && global.linkage.is_local() && has_identity
                }
            });
            if is_needed || facts.is_listed || self.table_to_shield(id).is_some() {
                lists.keep(
                    name,
                    global.variable().map_or(0, |variable| variable.address_space),
                    facts.is_retained,
                );
            }
        }
    }

    /// The address space of a table that needs a second use, lest the optimiser spoil it.
    fn table_to_shield(&self, id: SymbolId) -> Option<u32> {
        let program = &self.plan.program;
        let table = program.global(id).variable().filter(|_| program.rules.spoils_pointer_tables)?;
        let is_constant = |entry| program.global(entry).variable().is_some_and(|variable| variable.constant);
        let mut entries = program.references(id).map(|(entry, _)| entry).peekable();
        (table.value_type.text().ends_with(" x ptr]")
            && entries.peek().is_some()
            && entries.all(is_constant)
            && table.constant)
            .then_some(table.address_space)
    }
}
