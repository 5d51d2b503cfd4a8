//! How to call a function once it has been optimised.
//!
//! The optimiser may have dropped parameters, changed the calling convention, or found the result
//! to be a constant that the function no longer bothers to return. It has done the same to the
//! probe's call, so the probe's body, with parameters for its loads, is the adapter's.

use kiln_ir::{Signature, split_list, split_words};

use kiln_plan::{FUNCTION_NAME, Unit};

use super::{PROBE_PREFIX, attribute_group, header_line};
use crate::Refusal;

#[derive(Debug)]
pub struct Interface {
    /// The function's header as it now is. `None` if the optimiser left no call to it.
    declaration: Option<String>,
    /// The header that callers still use.
    header: String,
    body: String,
}

impl Interface {
    /// `original` is the function's header, and `optimised` its unit with the probes.
    pub fn read(unit: &Unit, original: &str, optimised: &str) -> Result<Self, Refusal> {
        let interface =
            Signature::parse(original).and_then(|original| Self::find(unit, &original, optimised));
        interface
            .ok_or_else(|| Refusal("the optimiser changed a call in a way that kiln can't follow".into()))
    }

    fn find(unit: &Unit, before: &Signature<'_>, optimised: &str) -> Option<Self> {
        let parameters =
            before.parameters.iter().enumerate().map(|(index, p)| format!("{} %in.{index}", p.value_type));
        let parameters: Vec<String> = parameters.collect();
        let body = adapter_body(optimised, &parameters, before.result_type())?;
        let (mut declaration, mut attributes) = (None, before.rest);
        if body.contains(FUNCTION_NAME) {
            let after =
                Signature::parse(header_line(optimised, FUNCTION_NAME)?.strip_prefix("define internal ")?)?;
            attributes =
                attribute_group(optimised, split_words(after.rest).find(|word| word.starts_with('#'))?)?;
            // In one module, alias analysis sees that a callee leaves its caller's variables alone.
            // Of a declaration it believes that only with both of these.
            let isolation = match (unit.calls_indirectly, may_synchronise(optimised, attributes)) {
                (true, _) => "",
                (false, true) => " nocallback",
                (false, false) => " nocallback nosync",
            };
            let declared: Vec<String> =
                after.parameters.iter().map(|p| format!("{} {}", p.value_type, p.attributes)).collect();
            declaration = Some(format!(
                "{}{FUNCTION_NAME}({}) unnamed_addr {attributes}{isolation}",
                after.result,
                declared.join(", ")
            ));
        }
        let inlinable: Vec<&str> =
            split_words(attributes).filter(|word| !matches!(*word, "noinline" | "optnone")).collect();
        let header = format!(
            "{}{FUNCTION_NAME}({}) {} alwaysinline",
            before.result,
            parameters.join(", "),
            inlinable.join(" ")
        );
        Some(Self { declaration, header, body })
    }

    /// Declares the function as `name`, and defines `adapter`, which has its original signature.
    pub fn adapter(&self, name: &str, adapter: &str) -> String {
        let declaration = self.declaration.iter().map(|header| {
            format!(
                "declare hidden {}
",
                header.replace(FUNCTION_NAME, name)
            )
        });
        let (header, body) =
            (self.header.replace(FUNCTION_NAME, adapter), self.body.replace(FUNCTION_NAME, name));
        declaration
            .chain([format!(
                "define internal {header} {{
{body}}}
"
            )])
            .collect()
    }
}

/// By the language reference's rule. LLVM's own inference gives up at any atomic, even a relaxed one.
fn may_synchronise(optimised: &str, attributes: &str) -> bool {
    // What is hidden is another function unit, of which nothing is known here.
    const SIGNS: [&str; 8] =
        [" fence ", " acquire", " release", " acq_rel", " seq_cst", " volatile ", " asm ", " hidden "];
    let mut functions = optimised.split("\nde").skip(1).filter(|function| !function.contains(PROBE_PREFIX));
    split_words(attributes).any(|word| word == "convergent")
        || functions.any(|text| SIGNS.iter().any(|sign| text.contains(sign)))
}

fn adapter_body(optimised: &str, parameters: &[String], result_type: &str) -> Option<String> {
    let probe = optimised.split_once(&format!("{PROBE_PREFIX}0("))?.1.split_once("\n}")?.0;
    let mut parameters = parameters.iter();
    let mut body = String::new();
    for line in probe.lines().skip(1) {
        let start = if line.starts_with("  %") { line.find(" = ")? + " = ".len() } else { "  ".len() };
        let (result, instruction) = line.split_at_checked(start)?;
        let instruction = match split_words(instruction).collect::<Vec<_>>()[..] {
            ["load", "volatile", ..] => format!("select i1 true, {0}, {0}", parameters.next()?),
            ["store", "volatile", ..] => {
                format!("ret {}", split_list(instruction.strip_prefix("store volatile ")?).first()?)
            }
            ["extractvalue" | "insertvalue", ..] | ["unreachable"] => instruction.to_owned(),
            ["ret", "void"] if result_type == "void" => instruction.to_owned(),
            ["ret", "void"] | [_, "call", "void", "asm", ..] | ["call", "void", "asm", ..] => continue,
            _ if instruction.contains(FUNCTION_NAME) => {
                instruction.strip_suffix(Signature::parse(instruction)?.rest)?.to_owned()
            }
            _ => return None,
        };
        body += &format!("{result}{instruction}\n");
    }
    // No global but the function has the same name in a caller's unit.
    (parameters.next().is_none() && body.matches('@').count() == body.matches(FUNCTION_NAME).count())
        .then_some(body)
}
