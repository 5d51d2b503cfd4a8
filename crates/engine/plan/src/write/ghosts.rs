//! Shows the optimiser the callers that a copied function has in other units.
//!
//! A *ghost* is a function that calls the copy as those callers do. It is `optnone`, so it costs
//! nothing to optimise and nothing is inlined into it, and its code never reaches the output.

use foldhash::HashMap;
use kiln_ir::line::string_attribute;
use kiln_ir::{Parameter, Signature, attribute_key, is_listed};

use super::sink::Sink;
use super::writer::Writer;
use crate::UnitKind;
use crate::callers::{Passed, widest};
use crate::names::GHOST_PREFIX;
use crate::program::{Scope, SymbolId, Usage};
use crate::unit::Form;

/// With these, it is the unit's own calls that decide whether a pointer can be loaded from early.
const SOUND_POINTER: &str = "noundef nonnull align 256 dereferenceable(1048576)";

const EXACT_BOUND: i128 = 32;

/// When LLVM drops a ghost.
#[derive(Clone, Copy, PartialEq)]
enum Stay {
    /// It is `available_externally`. A copy that has no other use by then goes with it.
    PastInlining,
    /// Only it refers to itself. That keeps it alive for the OpenMP optimiser's first run, which starts
    /// the pipeline. Any longer, and the kernel would keep the runtime's state.
    PastFirstPass,
    /// It gets code, in this section.
    UntilTheJoin(&'static str),
    /// It is in a slice, and passes the work-groups of the other callers down to the optimiser's last pass.
    UntilRejoined,
}

impl Writer<'_> {
    /// Returns the names of those that only a list of what is used keeps alive.
    pub(super) fn write_ghosts(&self, sink: &mut Sink<'_>) -> Vec<String> {
        let Some(callers) = &self.plan.callers else { return Vec::new() };
        let (program, facts) = (&self.plan.program, &self.plan.facts);
        let matters = |id: SymbolId| {
            (callers[id].may_stay_call || callers[id].sets_shared_state || callers[id].may_be_folded_early())
                && !facts.of[id].is_open
        };
        let copies =
            self.members.iter().enumerate().filter(|&(_, &(id, form))| form == Form::Copy && matters(id));
        let copies: Vec<(usize, SymbolId)> = copies.map(|(member, &(id, _))| (member, id)).collect();
        let own_calls = self.count_calls(&copies);
        let mut listed = Vec::new();
        for (member, id) in copies.into_iter().filter(|(_, id)| own_calls[id] > 0) {
            let has_others = own_calls[&id] < callers[id].count;
            let may_be_specialised =
                callers[id].serves_several_kernels() && program.has_attribute(id, "noinline");
            if callers[id].sets_shared_state && has_others {
                self.write_ghost(sink, member, &callers[id].passed, Stay::PastFirstPass);
            } else if program.scope != Scope::Link && self.wider_work_group(id).is_some() {
                listed.extend(self.write_ghost(sink, member, &callers[id].passed, Stay::UntilRejoined));
            } else if let Some(section) = program.rules.work_group.and_then(|rules| rules.ghost_section)
                && self.work_group_attribute(id).is_some()
            {
                listed.extend(self.write_ghost(
                    sink,
                    member,
                    &callers[id].passed,
                    Stay::UntilTheJoin(section),
                ));
            } else if !facts.of[id].reaches_runtime
                && (has_others || may_be_specialised || facts.has_fixed_signature(id))
            {
                listed.extend(self.write_ghost(sink, member, &callers[id].passed, Stay::PastInlining));
            }
        }
        listed
    }

    fn count_calls(&self, callees: &[(usize, SymbolId)]) -> HashMap<SymbolId, u32> {
        let mut counts: HashMap<SymbolId, u32> = callees.iter().map(|&(_, id)| (id, 0)).collect();
        let with_code = self
            .members
            .iter()
            .filter(|(_, form)| !callees.is_empty() && matches!(form, Form::Home | Form::Copy));
        for (callee, usage) in with_code.flat_map(|&(id, _)| self.plan.program.references(id)) {
            counts.entry(callee).and_modify(|count| *count += u32::from(usage == Usage::Call));
        }
        counts
    }

    fn write_ghost(
        &self,
        sink: &mut Sink<'_>,
        member: usize,
        passed: &[Passed],
        stay: Stay,
    ) -> Option<String> {
        let (program, id, callee) = (&self.plan.program, self.members[member].0, &self.names[member]);
        let header = self.plan.header_of(id)?;
        let signature = Signature::parse(&header)?;
        let (parameters, body) = if self.plan.facts.has_fixed_signature(id) {
            ("ptr %0".to_owned(), format!("  store ptr {callee}, ptr %0\n"))
        } else if signature.parameters.len() == passed.len()
            && signature.parameters.iter().all(|p| p.value_type != "...")
        {
            calls(&signature, callee, passed, program.scope != Scope::Link)
        } else {
            return None;
        };
        // Arguments are promoted only if caller and callee are for the same processor.
        let is_target =
            |word: &&str| string_attribute(word).is_some_and(|(key, _)| key.starts_with("target-"));
        let target = program.attributes(id).filter(is_target).collect::<Vec<_>>().join(" ");
        let name = format!("@{GHOST_PREFIX}{member}");
        let place = match stay {
            Stay::UntilTheJoin(section) => format!(" section \"{section}\""),
            Stay::UntilRejoined => self.launch_attributes_of_all(id)?,
            Stay::PastInlining | Stay::PastFirstPass => String::new(),
        };
        let (linkage, last) = match stay {
            Stay::UntilTheJoin(_) | Stay::UntilRejoined => ("internal", String::new()),
            Stay::PastInlining => ("available_externally", String::new()),
            // LTO links in only what is visible or used, and then makes this internal itself.
            Stay::PastFirstPass => (
                if program.rules.internalises_hidden { "hidden" } else { "internal" },
                format!("  store ptr {name}, ptr poison\n"),
            ),
        };
        sink.text(&format!(
            "define {linkage} void {name}({parameters}) convergent noinline norecurse nounwind optnone \
             {target}{place} {{\n{body}{last}  ret void\n}}\n"
        ));
        Some(name)
    }

    /// Those of this unit's first kernel, with the work-groups of all the callers of `id`.
    fn launch_attributes_of_all(&self, id: SymbolId) -> Option<String> {
        let program = &self.plan.program;
        let (attribute, (least, most)) = (program.rules.work_group?.attribute, self.wider_work_group(id)?);
        let is_kept = |word: &&str| {
            attribute_key(word)
                .is_some_and(|key| key != attribute && is_listed(program.rules.launch_attributes, key))
        };
        let kept =
            program.attributes(*self.unit.homes.first()?).filter(is_kept).collect::<Vec<_>>().join(" ");
        Some(format!(" {kept} \"{attribute}\"=\"{least},{most}\""))
    }

    /// The attribute that has a link's copy compiled for the work-groups of all its callers, if the unit's are
    /// smaller. The back end passes them down only after the ghosts have gone.
    pub(super) fn work_group_attribute(&self, id: SymbolId) -> Option<String> {
        let program = &self.plan.program;
        let (least, most) = self.wider_work_group(id).filter(|_| program.scope == Scope::Link)?;
        // The full range would count as no attribute. One short of it takes as many waves.
        let rules = program.rules.work_group?;
        Some(format!(" \"{}\"=\"{least},{}\"", rules.attribute, most.min(rules.largest - 1)))
    }

    /// The work-groups of all the callers of a function that may stay a call, if the unit's are smaller.
    fn wider_work_group(&self, id: SymbolId) -> Option<(u32, u32)> {
        let program = &self.plan.program;
        let (rules, callers) = (program.rules.work_group?, &self.plan.callers.as_ref()?[id]);
        let is_stated =
            || program.attributes(id).filter_map(string_attribute).any(|(key, _)| key == rules.attribute);
        if !callers.may_stay_call
            || !matches!(self.unit.kind, UnitKind::Kernels)
            || self.unit.has_constructors
        {
            return None;
        }
        let own = self.work_group()?;
        Some(widest(own, callers.work_group?)).filter(|all| own.1 < all.1 && !is_stated())
    }
}

/// An upper bound that holds `most`, and that few edits change: an argument such as a line number must
/// not enter the key of every caller. Small numbers tend to choose between cases, and stay exact.
fn widened(most: i128) -> i128 {
    let power = 1 << most.unsigned_abs().max(1).ilog2();
    match most {
        _ if most.abs() <= EXACT_BOUND => most,
        _ if most < 0 => -power,
        _ if most == power => most,
        _ => 2 * power - 1,
    }
}

/// A ghost's parameters, and its calls with the least and the greatest arguments. `poison` tells the
/// optimiser nothing, and so leaves it to the unit's own calls. The parameters have no names, which
/// libLLVM 15 would free twice.
fn calls(
    signature: &Signature<'_>,
    callee: &str,
    passed: &[Passed],
    may_be_always_inlined: bool,
) -> (String, String) {
    let is_pointer = |parameter: &Parameter<'_>| parameter.value_type.starts_with("ptr");
    let declared = signature.parameters.iter().zip(0..).map(|(parameter, index)| {
        format!(
            "{} {} %{index}",
            parameter.value_type,
            if is_pointer(parameter) { SOUND_POINTER } else { "" }
        )
    });
    let call = |end: fn(i128, i128) -> i128| {
        let arguments =
            signature.parameters.iter().zip(passed).zip(0..).map(|((parameter, passed), index)| {
                let value = match *passed {
                    Passed::Same(_) => "poison".to_owned(),
                    Passed::Computed if !is_pointer(parameter) => "poison".to_owned(),
                    Passed::Between(least, most) if parameter.value_type.starts_with('i') => {
                        end(-widened(-i128::from(least)), widened(most.into())).to_string()
                    }
                    _ => format!("%{index}"),
                };
                format!("{} {value}", parameter.value_type)
            });
        // No function is specialised for a call that is `minsize`.
        format!(
            "  call {} {callee}({}) minsize{}\n",
            signature.result_type(),
            arguments.collect::<Vec<_>>().join(", "),
            if may_be_always_inlined { " noinline" } else { "" },
        )
    };
    (declared.collect::<Vec<_>>().join(", "), call(i128::min) + &call(i128::max))
}
