//! Shows the optimiser the callers that a copied function has in other units.
//!
//! A *ghost* is a function that calls the copy as those callers do. It is `optnone`, so it costs
//! nothing to optimise and nothing is inlined into it. It is `available_externally`, so LLVM drops it
//! after the inliner has run and before code is generated, and with it a copy that has no other use.

use foldhash::HashMap;
use kiln_ir::line::string_attribute;
use kiln_ir::{Parameter, Signature};

use super::sink::Sink;
use super::writer::Writer;
use crate::UnitKind;
use crate::callers::{Passed, widest, work_group};
use crate::program::{SymbolId, Usage};
use crate::unit::Form;

/// With these, it is the unit's own calls that decide whether a pointer can be loaded from early.
const SOUND_POINTER: &str = "noundef nonnull align 256 dereferenceable(1048576)";

impl Writer<'_> {
    /// Returns the ghosts' names, which only a list of what is used keeps alive.
    pub(super) fn write_ghosts(&self, sink: &mut Sink<'_>) -> Vec<String> {
        let (program, Some(callers)) = (&self.plan.program, &self.plan.callers) else { return Vec::new() };
        let may_stay = |&(id, form): &(SymbolId, Form)| form == Form::Copy && callers[id].may_stay_call;
        let mut own_calls: HashMap<SymbolId, u32> =
            self.members.iter().filter(|member| may_stay(member)).map(|&(id, _)| (id, 0)).collect();
        let with_code = self
            .members
            .iter()
            .filter(|(_, form)| !own_calls.is_empty() && matches!(form, Form::Home | Form::Copy));
        let calls =
            with_code.flat_map(|&(id, _)| program.references(id)).filter(|(_, usage)| *usage == Usage::Call);
        for (callee, _) in calls.collect::<Vec<_>>() {
            own_calls.entry(callee).and_modify(|count| *count += 1);
        }
        let is_haunted = |id: SymbolId| {
            own_calls[&id] > 0
                && !self.plan.facts.of[id].reaches_runtime
                && (own_calls[&id] < callers[id].count
                    || self.plan.facts.has_fixed_signature(id)
                    || (callers[id].serves_several_kernels() && program.has_attribute(id, "noinline")))
        };
        let haunted =
            self.members.iter().zip(0..).filter(|(member, _)| may_stay(member) && is_haunted(member.0));
        haunted.filter_map(|(&(id, _), member)| self.write_ghost(sink, member, &callers[id].passed)).collect()
    }

    fn write_ghost(&self, sink: &mut Sink<'_>, member: usize, passed: &[Passed]) -> Option<String> {
        let (program, id, callee) = (&self.plan.program, self.members[member].0, &self.names[member]);
        let header = self.plan.header_of(id)?;
        let signature = Signature::parse(&header)?;
        let (parameters, body) = if self.plan.facts.has_fixed_signature(id) {
            ("ptr %p".to_owned(), format!("  store ptr {callee}, ptr %p\n"))
        } else if signature.parameters.len() == passed.len()
            && signature.parameters.iter().all(|p| p.value_type != "...")
        {
            calls(&signature, callee, passed)
        } else {
            return None;
        };
        // Arguments are promoted only if caller and callee are for the same processor.
        let is_target =
            |word: &&str| string_attribute(word).is_some_and(|(key, _)| key.starts_with("target-"));
        let target = program.attributes(id).filter(is_target).collect::<Vec<_>>().join(" ");
        let name = format!("@__ghost_{member}");
        sink.text(&format!(
            "define available_externally void {name}({parameters}) convergent noinline norecurse nounwind optnone \
             {target} {{\n{body}  ret void\n}}\n"
        ));
        Some(name)
    }

    /// The attribute that has a copy compiled for the work-groups of all its callers, if the unit's are
    /// smaller. The back end passes them down only after the ghosts have gone.
    pub(super) fn work_group_attribute(&self, id: SymbolId) -> Option<String> {
        let program = &self.plan.program;
        let (rules, callers) = (program.rules.work_group?, &self.plan.callers.as_ref()?[id]);
        let is_stated =
            || program.attributes(id).filter_map(string_attribute).any(|(key, _)| key == rules.attribute);
        if !callers.may_stay_call
            || !matches!(self.unit.kind, UnitKind::Kernels)
            || self.unit.has_constructors
            || is_stated()
        {
            return None;
        }
        let homes = self.unit.homes.iter().filter(|&&home| program.defined_function(home).is_some());
        let own = homes.filter_map(|&home| work_group(program, home)).reduce(widest)?;
        let (least, most) = widest(own, callers.work_group?);
        // The full range would count as no attribute. One short of it takes as many waves.
        (own.1 < most)
            .then(|| format!(" \"{}\"=\"{least},{}\"", rules.attribute, most.min(rules.largest - 1)))
    }
}

/// A ghost's parameters, and its calls with the least and the greatest arguments. `poison` tells the
/// optimiser nothing, and so leaves it to the unit's own calls.
fn calls(signature: &Signature<'_>, callee: &str, passed: &[Passed]) -> (String, String) {
    let is_pointer = |parameter: &Parameter<'_>| parameter.value_type.starts_with("ptr");
    let declared = signature.parameters.iter().zip(0..).map(|(parameter, index)| {
        format!(
            "{} {} %p{index}",
            parameter.value_type,
            if is_pointer(parameter) { SOUND_POINTER } else { "" }
        )
    });
    let call = |end: fn(i64, i64) -> i64| {
        let arguments =
            signature.parameters.iter().zip(passed).zip(0..).map(|((parameter, passed), index)| {
                let value = match *passed {
                    Passed::Same(_) => "poison".to_owned(),
                    Passed::Computed if !is_pointer(parameter) => "poison".to_owned(),
                    Passed::Between(least, most) if parameter.value_type.starts_with('i') => {
                        end(least, most).to_string()
                    }
                    _ => format!("%p{index}"),
                };
                format!("{} {value}", parameter.value_type)
            });
        // No function is specialised for a call that is `minsize`.
        format!(
            "  call {} {callee}({}) minsize\n",
            signature.result_type(),
            arguments.collect::<Vec<_>>().join(", ")
        )
    };
    (declared.collect::<Vec<_>>().join(", "), call(i64::min) + &call(i64::max))
}
