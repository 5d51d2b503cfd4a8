//! One unit's members, and what its text calls each of them.

use std::borrow::Cow;
use std::cell::OnceCell;

use kiln_ir::{GlobalId, Module, Use};

use super::sink::Origins;
use crate::callers::{widest, work_group};
use crate::program::{SymbolId, Usage};
use crate::unit::{Form, Members};
use crate::{Plan, Renaming, Unit};

/// No unit defines it, so LLVM refuses one that has lost a reference.
const MISSING: &str = "@__missing";

pub struct Writer<'a> {
    pub plan: &'a Plan,
    pub unit: &'a Unit,
    pub members: Members,
    pub aliases: Vec<SymbolId>,
    /// Of the members, and then the aliases.
    pub names: Vec<String>,
    work_group: OnceCell<Option<(u32, u32)>>,
}

impl<'a> Writer<'a> {
    pub fn new(plan: &'a Plan, unit: &'a Unit) -> (Self, Renaming) {
        let members = plan.members(unit);
        let housed = plan.program.aliases.iter().filter(|(_, target)| unit.homes.contains(target));
        let aliases: Vec<SymbolId> = housed.map(|&(alias, _)| alias).collect();
        let (names, renaming) = plan.names(&members, &aliases);
        (Self { plan, unit, members, aliases, names, work_group: OnceCell::new() }, renaming)
    }

    /// The sizes of work-group that the functions housed here allow, all together.
    pub fn work_group(&self) -> Option<(u32, u32)> {
        let program = &self.plan.program;
        let functions = self.unit.homes.iter().filter(|&&home| program.defined_function(home).is_some());
        *self
            .work_group
            .get_or_init(|| functions.filter_map(|&home| work_group(program, home)).reduce(widest))
    }

    /// How the unit's code refers to a member.
    pub fn reference(&self, member: usize) -> Cow<'_, str> {
        match self.members[member].1 {
            Form::Pending => format!("@__adapter_{member}").into(),
            _ => self.names[member].as_str().into(),
        }
    }

    pub fn name_for(&self, id: SymbolId, usage: Usage) -> Cow<'_, str> {
        self.member(id, usage).map_or_else(|| MISSING.into(), |member| self.reference(member))
    }

    /// Only debug information can refer to a symbol that is not a member, and it does without.
    fn member(&self, id: SymbolId, usage: Usage) -> Option<usize> {
        let forms = [self.plan.form(self.unit, id, usage), Form::Copy];
        forms.into_iter().find_map(|form| self.members.get_index_of(&(id, form)))
    }
}

impl Origins for Writer<'_> {
    fn module(&self, index: usize) -> &Module {
        &self.plan.program.inputs[index].module
    }

    /// A module may have declared a variable in another address space than the definition has.
    fn operand(&self, module: usize, global: GlobalId, usage: Use) -> Cow<'_, str> {
        let program = &self.plan.program;
        let id = program.target(module, global);
        let name = match usage {
            Use::Call => self.name_for(id, Usage::Call),
            Use::Debug => {
                self.member(id, Usage::Address).map_or_else(|| "null".into(), |at| self.reference(at))
            }
            _ => self.name_for(id, Usage::Address),
        };
        let declared = program.inputs[module].module.global(global);
        match declared
            .variable()
            .zip(program.global(id).variable())
            .map(|(a, b)| (a.address_space, b.address_space))
        {
            Some((to, from)) if to != from => {
                format!("addrspacecast (ptr addrspace({from}) {name} to ptr addrspace({to}))").into()
            }
            _ => name,
        }
    }
}
