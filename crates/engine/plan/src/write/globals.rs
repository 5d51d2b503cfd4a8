//! Writes each member in its form.

use kiln_ir::{Function, Kind, Linkage, UnnamedAddress, Variable, Visibility};

use super::sink::Sink;
use super::writer::Writer;
use crate::lds;
use crate::program::{Scope, SymbolId};
use crate::unit::Form;
use crate::variables::Placement;

impl Writer<'_> {
    pub(super) fn write_member(&self, sink: &mut Sink<'_>, member: usize) {
        let (id, form) = self.members[member];
        match &self.plan.program.global(id).kind {
            _ if form == Form::Pending => {}
            Kind::Function(function) => self.write_function(sink, member, function),
            Kind::Variable(variable) => self.write_variable(sink, member, variable),
            // Nothing live refers to one.
            Kind::Alias(..) | Kind::Used(_) | Kind::Structors(_) => {}
        }
    }

    /// Linkage and visibility. What the stock link would make internal is hidden if other units
    /// need it, and internal if they don't. A slice keeps its file's.
    fn binding(&self, id: SymbolId, form: Form) -> String {
        let (symbol, global) = (&self.plan.program.symbols[id], self.plan.program.global(id));
        if self.plan.program.scope != Scope::Link {
            return global.binding(form != Form::Declared);
        }
        let internalises_hidden = self.plan.program.rules.internalises_hidden;
        let linkage = match (form, global.linkage) {
            // LTO links in only what is visible or used, and then makes this internal itself.
            (Form::Copy, _) if internalises_hidden && self.plan.facts.runtime_called_late.contains(&id) => {
                return "hidden ".into();
            }
            (Form::Copy, Linkage::Private) => return "private ".into(),
            (Form::Copy, _) => return "internal ".into(),
            (Form::Home, _) if self.unit.is_open_to_change() => return "internal ".into(),
            (Form::Home, Linkage::Weak | Linkage::LinkOnce) if symbol.is_exported => "weak ",
            (Form::Home, Linkage::WeakOdr | Linkage::LinkOnceOdr) if symbol.is_exported => "weak_odr ",
            (Form::Home, _) => "",
            (Form::Visible, _) => "available_externally ",
            _ if !symbol.is_defined && symbol.is_optional => "extern_weak ",
            _ => "external ",
        };
        let visibility = match symbol.visibility {
            _ if internalises_hidden => "",
            _ if symbol.is_defined && !symbol.is_exported => "hidden ",
            Visibility::Hidden => "hidden ",
            Visibility::Protected => "protected ",
            Visibility::Default => "",
        };
        [linkage, visibility].concat()
    }

    fn write_function(&self, sink: &mut Sink<'_>, member: usize, function: &Function) {
        let (id, form) = self.members[member];
        let module = self.plan.program.symbols[id].module;
        let body = function.body.as_ref().filter(|_| form.has_contents());
        sink.text(if body.is_some() { "define " } else { "declare " });
        sink.text(&self.binding(id, form));
        sink.template(module, &function.result);
        sink.text(&self.names[member]);
        sink.template(module, &function.parameters);
        if let Some(size) = self.unit.lds_size.filter(|_| function.is_kernel && form == Form::Home)
            && let Some(attribute) = self.plan.program.rules.lds_size_attribute
        {
            sink.text(&format!(" \"{attribute}\"=\"{size}\""));
        }
        if form == Form::Copy
            && let Some(attribute) = self.work_group_attribute(id)
        {
            sink.text(&attribute);
        }
        match body {
            Some(body) => sink.template(module, body),
            None => sink.text("\n"),
        }
    }

    fn write_variable(&self, sink: &mut Sink<'_>, member: usize, variable: &Variable) {
        let (id, form) = self.members[member];
        let (program, placement) = (&self.plan.program, self.plan.placements[id]);
        let module = program.symbols[id].module;
        let unnamed_address = match program.global(id).unnamed_address {
            UnnamedAddress::Everywhere => "unnamed_addr ",
            // Another module of this unit may compare the address of one that is not local.
            UnnamedAddress::InModule if program.global(id).linkage.is_local() => "local_unnamed_addr ",
            _ => "",
        };
        let kind = variable.kind(placement == Placement::Constant);
        for text in [&self.names[member], " = ", &self.binding(id, form), unnamed_address, &kind] {
            sink.text(text);
        }
        // A back end may define a flag as a byte, and yet be unable to declare one.
        if form == Form::Declared && variable.value_type.text() == "i1" {
            sink.text("i8");
        } else if let Some(table) = variable.table.as_ref().filter(|_| form.has_contents()) {
            sink.template(module, &table.stand_in_type);
        } else {
            sink.template(module, &variable.value_type);
        }
        if let Some(initializer) = variable.initializer.as_ref().filter(|_| form.has_contents()) {
            sink.text(" ");
            sink.template(module, initializer);
        }
        let address = self.unit.lds_addresses.get(&id).filter(|_| placement == Placement::Lds);
        let placed = address.and_then(|address| Some((address, lds::layout(program, id)?)));
        if let Some(alignment) = placed.map(|(_, layout)| layout.alignment).or(variable.alignment) {
            sink.text(&format!(", align {alignment}"));
        }
        if let Some((address, _)) = placed {
            let range = sink.new_node(&format!("!{{i32 {address}, i32 {}}}", address + 1));
            sink.text(&format!(", !absolute_symbol {range}"));
        }
        if matches!(form, Form::Home | Form::Copy) {
            sink.template(module, &variable.trailer);
        }
        sink.text("\n");
    }

    pub(super) fn write_aliases(&self, sink: &mut Sink<'_>) {
        for (&alias, name) in self.aliases.iter().zip(&self.names[self.members.len()..]) {
            if let Kind::Alias(_, definition) = &self.plan.program.global(alias).kind {
                let is_slice = self.plan.program.scope != Scope::Link;
                let unnamed =
                    if is_slice { self.plan.program.global(alias).unnamed_address.keyword() } else { "" };
                sink.text(&format!("{name} = {}{unnamed}", self.binding(alias, Form::Home)));
                sink.template(self.plan.program.symbols[alias].module, definition);
                sink.text("\n");
            }
        }
    }
}
