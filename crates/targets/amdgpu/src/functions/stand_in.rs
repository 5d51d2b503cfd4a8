//! Functions that do nothing, but take the registers and stack that a real one does.

use foldhash::{HashMap, HashSet};
use kiln_ir::line::orders_uses;
use kiln_ir::{Instruction, Piece, Printed, PrintedFunction, split_words};
use kiln_reason::Reason;
use kiln_relocatable::Object;

use super::probe::RESERVE_SGPRS;
use super::{PROBE_PREFIX, SCAFFOLD_SECTION};
use crate::note::{Note, Resources, unreadable};

const CLOBBER_LIST: &str = " Clobbered Registers: ";

/// Each has a name and a type. LLVM is slow to find such a name, so the list is short: a half of `vcc`
/// stands for both, and `exec` is as it was once a function returns.
const SPECIAL_REGISTERS: [(&str, &str); 3] = [("vcc", "i64"), ("scc", "i1"), ("m0", "i32")];

/// No target sets aside more: two each for `vcc`, `flat_scratch` and `xnack_mask`.
const MAX_RESERVED_SGPRS: u64 = 6;

/// What a call to a function costs its caller, counting all that it calls directly.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// As its probes reserve.
    pub resources: Resources,
    /// Named as inline assembly names them. `None` stands for all that the ABI allows.
    clobbers: Option<Vec<String>>,
}

impl Usage {
    /// Also returns the job's diagnostics, less the lists of registers.
    pub fn read(object: &[u8], diagnostics: &[u8], function: &str) -> Result<(Self, Vec<u8>), Reason> {
        let (note, _) = Note::read(&Object::read(object).map_err(unreadable)?)?;
        let resources = Resources::greatest(note.kernels.iter(), note.has_unified_registers());
        let resources = resources.ok_or_else(|| unreadable("it has lost its probe"))?;
        let diagnostics = String::from_utf8_lossy(diagnostics);
        let (lists, messages): (Vec<&str>, Vec<&str>) =
            diagnostics.split_inclusive('\n').partition(|line| line.contains(CLOBBER_LIST));
        let own = lists
            .iter()
            .find_map(|line| line.strip_prefix(function.trim_start_matches('@'))?.strip_prefix(CLOBBER_LIST));
        let clobbers = own.map(|list| list.split_whitespace().filter_map(assembly_name).collect::<Vec<_>>());
        // A function that calls an unknown one is said to clobber all that the ABI allows. A stand-in
        // that listed those registers would have them all reserved.
        let is_reserved = |register: &String| match (&register[..1], register[1..].parse::<u64>()) {
            ("v", Ok(number)) => number < resources.arch_vgprs,
            ("a", Ok(number)) => number < resources.agprs,
            ("s", Ok(number)) => number < resources.sgprs,
            _ => true,
        };
        let clobbers = clobbers.filter(|clobbers| clobbers.iter().all(is_reserved));
        Ok((Self { resources, clobbers }, messages.concat().into_bytes()))
    }
}

/// `$vgpr3` is `v3`. Halves and tuples have no name here: each brings its 32-bit registers along.
fn assembly_name(register: &str) -> Option<String> {
    let name = register.strip_prefix('$')?;
    match name.split_once("gpr") {
        Some((file @ ("v" | "s" | "a"), number)) => {
            number.parse::<u32>().ok().map(|number| format!("{file}{number}"))
        }
        _ => SPECIAL_REGISTERS.iter().any(|&(special, _)| special == name).then(|| name.to_owned()),
    }
}

/// The functions, with their sigils, that some instruction calls.
pub fn direct_callees(optimised: &str) -> HashSet<&str> {
    let printed = Printed::read(optimised);
    let lines = printed.functions().flat_map(PrintedFunction::lines).filter(|line| line.contains('@'));
    lines.filter_map(|line| Instruction::parse(line)?.callee()).collect()
}

/// A declaration with its attributes spelt out, less those that its stand-in has a say in. A
/// stand-in's frame holds its callees' too, and is not the user's to be warned of.
fn open_header(declaration: &PrintedFunction<'_>, module: &Printed<'_>) -> String {
    let Some(group) = declaration.attribute_group() else { return declaration.header.to_owned() };
    let attributes = split_words(module.attributes(declaration).unwrap_or_default());
    let kept = attributes.filter(|word| {
        !matches!(*word, "norecurse" | "alwaysinline" | "optsize" | "minsize" | "optdebug" | "optnone")
            && !word.starts_with("\"warn-stack-size\"")
    });
    [declaration.header[..group.start].trim_end()].into_iter().chain(kept).collect::<Vec<_>>().join(" ")
}

/// Instructions that clobber `registers`, in the forms that LLVM is quickest with. Its liveness
/// analysis is quadratic in the operands of one statement, and it finds a special register's name
/// sooner as an output than as a clobber. Each output has a statement of its own: beside a vector output it would
/// be quicker still, but LLVM 19 then copies it to a vector register that the function leaves alone.
fn clobbering(registers: &[String]) -> String {
    let (mut outputs, mut clobbers) = (String::new(), Vec::new());
    for register in registers {
        match SPECIAL_REGISTERS.iter().find(|(name, _)| name == register) {
            Some((name, value_type)) => {
                outputs += &format!("  %{name} = call {value_type} asm sideeffect \"\", \"={{{name}}}\"()\n");
            }
            None => clobbers.push(format!("~{{{register}}}")),
        }
    }
    let statement =
        |clobbers: &[String]| format!("  call void asm sideeffect \"\", \"{}\"()\n", clobbers.join(","));
    clobbers.chunks(4).map(statement).chain([outputs]).collect()
}

/// What the toolchain adds to the figures that a stand-in asks for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calibration {
    reserved_sgprs: u64,
    frame_overhead: u64,
}

impl Calibration {
    const NAME: &str = "@trial";
    const LDS_SIZE: u64 = 1280;

    fn trial_usage() -> Usage {
        let resources = Resources { arch_vgprs: 90, sgprs: 60, stack: 256, ..Resources::default() };
        Usage { resources, clobbers: Some(["vcc", "scc", "s4", "v1"].map(String::from).into()) }
    }

    /// A module that uses all that function units rely on, for [`crate::Stage::Generate`].
    pub fn trial(preamble: &str) -> String {
        let (name, lds_size) = (Self::NAME, Self::LDS_SIZE);
        let module = format!(
            "{preamble}\
             @lds = external hidden addrspace(3) global [64 x i32], align 16, !absolute_symbol !{{i32 1024, i32 1025}}\n\
             declare hidden void {name}() nounwind\n\
             define hidden void @user() noinline norecurse nounwind {{\n  \
             store volatile i32 1, ptr addrspace(3) @lds\n  ret void\n}}\n\
             define amdgpu_kernel void {PROBE_PREFIX}0() \"amdgpu-lds-size\"=\"{lds_size}\" {{\n  \
             {RESERVE_SGPRS}\n  call void {name}()\n  call void @user()\n  ret void\n}}\n"
        );
        Self::default().with_stand_ins(&module, &[(name.to_owned(), Self::trial_usage())], None)
    }

    /// `None` if the toolchain did not do what the trial asked, and can't have function units.
    pub fn read(object: &[u8], diagnostics: &[u8]) -> Option<Self> {
        let (seen, messages) = Usage::read(object, diagnostics, Self::NAME).ok()?;
        let asked = Self::trial_usage();
        let reserved_sgprs = seen.resources.sgprs.checked_sub(asked.resources.sgprs)?;
        let frame_overhead = seen.resources.stack.checked_sub(asked.resources.stack)?;
        let clobbers = seen.clobbers?;
        let is_sound = messages.is_empty()
            && asked.clobbers.iter().flatten().all(|register| clobbers.contains(register))
            && (seen.resources.arch_vgprs, seen.resources.lds)
                == (asked.resources.arch_vgprs, Self::LDS_SIZE)
            && reserved_sgprs <= MAX_RESERVED_SGPRS;
        // A stand-in's own frame holds at most a slot for the register scavenger.
        (is_sound && frame_overhead <= 4).then_some(Self { reserved_sgprs, frame_overhead })
    }

    /// Defines each of `callees`, which `optimised` declares. `indirect` is the most that a callee
    /// reached through a pointer may use: LLVM takes the most of any function in the module.
    pub fn with_stand_ins(
        &self,
        optimised: &str,
        callees: &[(String, Usage)],
        indirect: Option<&Usage>,
    ) -> String {
        let usages: HashMap<&str, &Usage> =
            callees.iter().map(|(name, usage)| (name.as_str(), usage)).collect();
        let mut text = String::with_capacity(optimised.len());
        let module = Printed::read(optimised);
        for piece in &module.pieces {
            match piece {
                Piece::Function(function) => {
                    match usages.get(function.name).filter(|_| function.body.is_none()) {
                        Some(usage) => text += &self.stand_in(&open_header(function, &module), usage),
                        None => text += function.text,
                    }
                }
                // Stand-ins add uses of constants.
                Piece::Other(other) => {
                    text.extend(other.split_inclusive('\n').filter(|line| !orders_uses(line)))
                }
            }
        }
        text.extend(indirect.map(|usage| self.stand_in("hidden void @__indirect_callee() nounwind", usage)));
        text
    }

    /// Being `naked`, it saves no registers, so it clobbers exactly those that it lists. Its
    /// highest registers are only read, which counts them without clobbering them. `optnone` spares it most passes.
    fn stand_in(&self, header: &str, usage: &Usage) -> String {
        let resources = &usage.resources;
        let counts = [
            ('v', resources.arch_vgprs),
            ('a', resources.agprs),
            ('s', resources.sgprs.saturating_sub(self.reserved_sgprs)),
        ];
        let highest: Vec<String> = counts
            .iter()
            .filter_map(|(file, count)| Some(format!("{{{file}{}}}", count.checked_sub(1)?)))
            .collect();
        let operands = vec!["i32 poison"; highest.len()].join(", ");

        let mut body = String::new();
        if resources.stack > 0 {
            let size = resources.stack.saturating_sub(self.frame_overhead).max(1);
            body += &format!(
                "  %frame = alloca [{size} x i8], align 1, addrspace(5)\n  store volatile i8 poison, ptr addrspace(5) %frame\n"
            );
        }
        body += &format!("  call void asm sideeffect \"\", \"{}\"({operands})\n", highest.join(","));
        body += &clobbering(usage.clobbers.as_deref().unwrap_or(&["vcc".into()]));
        // A callee that may be recursive is what turns a kernel's dynamic stack on.
        let recursion = if resources.dynamic_stack == Some(true) { "" } else { "norecurse" };
        // A caller trusts the list of clobbers only of a definition that can't be replaced.
        let linkage = if usage.clobbers.is_some() { "" } else { "weak " };
        format!(
            "define {linkage}{header} naked noinline optnone {recursion} section \"{SCAFFOLD_SECTION}\" {{\n{body}  unreachable\n}}\n"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALLER: &str = "define void @caller(ptr %p) {\n  store ptr @stored, ptr %p\n  tail call void @called()\n}\n\
        declare hidden void @called() #0\ndeclare hidden void @stored() #0\n\
        attributes #0 = { minsize norecurse nounwind optsize \"warn-stack-size\"=\"8\" }\n";

    fn stand_in(usage: Usage) -> String {
        let calibration = Calibration { reserved_sgprs: 6, frame_overhead: 4 };
        let text = calibration.with_stand_ins(CALLER, &[("@called".into(), usage)], None);
        let module = Printed::read(&text);
        assert_eq!(module.function("@stored").unwrap().body, None);
        module.function("@called").unwrap().text.to_owned()
    }

    #[test]
    fn a_function_whose_address_is_only_stored_is_no_callee() {
        assert_eq!(direct_callees(CALLER), HashSet::from_iter(["@called"]));
    }

    #[test]
    fn a_stand_in_takes_what_its_function_does_and_asks_for_no_warning() {
        let resources = Resources { arch_vgprs: 40, agprs: 8, sgprs: 36, stack: 64, ..Resources::default() };
        let text = stand_in(Usage { resources, clobbers: Some(vec!["v1".into()]) });
        assert!(
            text.starts_with(
                "define hidden void @called() nounwind naked noinline optnone norecurse section"
            ),
            "{text}"
        );
        for part in ["alloca [60 x i8]", "\"{v39},{a7},{s29}\"", "\"~{v1}\""] {
            assert!(text.contains(part), "{text}");
        }
    }

    #[test]
    fn a_function_with_unknown_callees_has_a_stand_in_that_promises_nothing() {
        let resources = Resources { dynamic_stack: Some(true), ..Resources::default() };
        let text = stand_in(Usage { resources, clobbers: None });
        assert!(text.starts_with("define weak ") && !text.contains("norecurse"), "{text}");
    }
}
