//! How to call a function once it has been optimised.
//!
//! The optimiser may have dropped parameters, changed the calling convention, or found the result
//! to be a constant that the function no longer bothers to return. The probe shows all of it.

use kiln_ir::{Signature, split_list, split_words};

use super::{PROBE_PREFIX, header_line};
use crate::Refusal;

#[derive(Debug)]
pub struct Interface {
    /// The header from before optimisation, which callers still use.
    original: String,
    /// From the calling convention to the result's type.
    result: String,
    /// The type and attributes of each remaining parameter, with its original index.
    parameters: Vec<(String, usize)>,
    attributes: String,
    /// What the original call gives: `%r` for the new call's result, `%aN`, or a constant.
    value: Option<String>,
}

impl Interface {
    /// `optimised` is the function's unit, with its probes.
    pub fn read(original: &str, optimised: &str) -> Result<Self, Refusal> {
        Self::find(original, optimised)
            .ok_or_else(|| Refusal("the optimiser changed a call in a way that kiln can't follow".into()))
    }

    fn find(original: &str, optimised: &str) -> Option<Self> {
        let before = Signature::parse(original)?;
        let name = format!("@{}", before.name);
        let after = Signature::parse(header_line(optimised, &name)?.strip_prefix("define internal ")?)?;
        let group = split_words(after.rest).find(|word| word.starts_with('#'))?;
        let attributes =
            optimised.split_once(&format!("\nattributes {group} = {{ "))?.1.split_once(" }\n")?.0;

        let probe = optimised.split_once(&format!("{PROBE_PREFIX}0("))?.1.split_once("\n}")?.0;
        let (mut loaded, mut call, mut stored) = (Vec::new(), None, None);
        for line in probe.lines().skip(1).map(str::trim_start) {
            let (result, instruction) =
                line.split_once(" = ").filter(|_| line.starts_with('%')).unwrap_or(("", line));
            if instruction.starts_with("load volatile ") {
                loaded.push(result);
            } else if let Some(operands) = instruction.strip_prefix("store volatile ") {
                stored = Some(split_list(operands).first()?.strip_prefix(before.result_type())?.trim_start());
            } else if instruction.contains(&name) && call.is_none() {
                call = Some((result, Signature::parse(instruction)?));
            } else if !instruction.contains(" asm sideeffect ")
                && !matches!(instruction, "ret void" | "unreachable")
            {
                return None;
            }
        }
        let (call_result, call) = call.filter(|(_, call)| call.parameters.len() == after.parameters.len())?;
        let index_of = |value: &str| {
            loaded.iter().position(|name| *name == value).filter(|_| loaded.len() == before.parameters.len())
        };
        let parameters = after.parameters.iter().zip(&call.parameters).map(|(parameter, argument)| {
            Some((format!("{} {}", parameter.value_type, parameter.attributes), index_of(argument.name)?))
        });
        let value = match stored {
            None if before.result_type() == "void" => None,
            Some(value) if value == call_result => Some("%r".to_owned()),
            Some(value) if value.starts_with('%') => Some(format!("%a{}", index_of(value)?)),
            Some(constant) if !constant.contains('@') => Some(constant.to_owned()),
            _ => return None,
        };
        let (original, result, attributes) =
            (original.to_owned(), after.result.to_owned(), attributes.to_owned());
        Some(Self { original, result, parameters: parameters.collect::<Option<_>>()?, attributes, value })
    }

    /// Declares the function as `name`, and defines `adapter`, which has its original signature.
    pub fn adapter(&self, name: &str, adapter: &str) -> String {
        let Self { result, attributes, .. } = self;
        let Some(original) = Signature::parse(&self.original) else { return String::new() };
        let parameters =
            original.parameters.iter().enumerate().map(|(index, p)| format!("{} %a{index}", p.value_type));
        let declared: Vec<&str> = self.parameters.iter().map(|(parameter, _)| parameter.as_str()).collect();
        let arguments: Vec<String> =
            self.parameters.iter().map(|(parameter, index)| format!("{parameter} %a{index}")).collect();
        let inlinable: Vec<&str> =
            split_words(attributes).filter(|word| !matches!(*word, "noinline" | "optnone")).collect();
        format!(
            "declare hidden {result}{name}({}) unnamed_addr {attributes}\n\
             define internal {}{adapter}({}) alwaysinline {} {{\n  {}tail call {result}{name}({})\n  ret {} {}\n}}\n",
            declared.join(", "),
            original.result,
            parameters.collect::<Vec<_>>().join(", "),
            inlinable.join(" "),
            if result.ends_with("void ") { "" } else { "%r = " },
            arguments.join(", "),
            original.result_type(),
            self.value.as_deref().unwrap_or_default(),
        )
    }
}
