//! How to call a function once it has been optimised.
//!
//! The optimiser may have dropped parameters, changed the calling convention, or found the result
//! to be a constant that the function no longer bothers to return. It has done the same to the
//! probe's call, so the probe's body, with parameters for its loads, is the adapter's.

use std::borrow::Cow;

use foldhash::HashMap;
use kiln_ir::{Class, Printed, PrintedFunction, Signature, split_list, split_words, tokens};
use kiln_plan::{FUNCTION_NAME, Unit};
use kiln_reason::Reason;

use super::PROBE_PREFIX;
use super::synchronisation::may_synchronise;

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
    pub fn read(unit: &Unit, original: &str, optimised: &str) -> Result<Self, Reason> {
        let optimised = Printed::read(optimised);
        Signature::parse(original)
            .and_then(|original| Self::find(unit.calls_indirectly, &original, &optimised))
            .ok_or_else(|| Reason::CallChanged { function: unit.name.as_str().into() })
    }

    fn find(calls_indirectly: bool, before: &Signature<'_>, optimised: &Printed<'_>) -> Option<Self> {
        let parameters =
            before.parameters.iter().enumerate().map(|(index, p)| format!("{} %in.{index}", p.value_type));
        let parameters: Vec<String> = parameters.collect();
        let probe = optimised.function(&format!("{PROBE_PREFIX}0"))?;
        let body = adapter_body(probe, &parameters, before.result_type())?;
        let (mut declaration, mut attributes) = (None, before.rest);
        if globals(&body).next().is_some() {
            attributes = optimised.attributes(optimised.function(FUNCTION_NAME)?)?;
            declaration = Some(declare(calls_indirectly, optimised, " unnamed_addr")?);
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
        let declaration =
            self.declaration.iter().map(|header| format!("declare hidden {}\n", renamed(header, name)));
        let body: String = self.body.lines().map(|line| renamed(line, name) + "\n").collect();
        declaration
            .chain([format!("define internal {} {{\n{body}}}\n", renamed(&self.header, adapter))])
            .collect()
    }
}

/// The optimised function's header, from its calling convention on.
fn declare(calls_indirectly: bool, optimised: &Printed<'_>, address: &str) -> Option<String> {
    let function = optimised.function(FUNCTION_NAME)?;
    let signature = Signature::parse(split_binding(function.header).1)?;
    // In one module, alias analysis sees that a callee leaves its caller's variables alone.
    // Of a declaration it believes that only with both of these.
    let isolation = match (calls_indirectly, may_synchronise(optimised, function)) {
        (true, _) => "",
        (false, true) => " nocallback",
        (false, false) => " nocallback nosync",
    };
    let parameters: Vec<String> =
        signature.parameters.iter().map(|p| format!("{} {}", p.value_type, p.attributes)).collect();
    let (result, attributes) = (signature.result, optimised.attributes(function)?);
    Some(format!("{result}{FUNCTION_NAME}({}){address} {attributes}{isolation}", parameters.join(", ")))
}

/// Cuts a header after its linkage and visibility.
fn split_binding(header: &str) -> (&str, &str) {
    let is_binding =
        |word: &str| ["internal", "external", "weak_odr", "hidden", "protected", "dso_local"].contains(&word);
    header.split_at(tokens(header).find(|token| !is_binding(token.text)).map_or(0, |token| token.start))
}

/// What the optimiser has found out about a function whose signature is fixed.
#[derive(Clone, Debug)]
pub struct Inferred(String);

impl Inferred {
    /// `None` for a function that another may replace, of which nothing can be known.
    pub fn read(unit: &Unit, optimised: &str) -> Option<Self> {
        let optimised = Printed::read(optimised);
        let is_replaceable = optimised.function(FUNCTION_NAME)?.header.starts_with("weak ");
        declare(unit.calls_indirectly, &optimised, "").filter(|_| !is_replaceable).map(Self)
    }

    /// Puts each in place of the declaration that has its name.
    pub fn apply(callees: &[(String, Self)], text: &str) -> String {
        let callees: HashMap<&str, &Self> =
            callees.iter().map(|(name, inferred)| (name.as_str(), inferred)).collect();
        let improved = |line: &str| {
            let header = line.strip_prefix("declare ")?;
            let name = tokens(header).find(|token| token.class == Class::Global)?.text;
            Some(format!("declare {}{}\n", split_binding(header).0, renamed(&callees.get(name)?.0, name)))
        };
        text.split_inclusive('\n')
            .map(|line| improved(line).map_or(Cow::Borrowed(line), Cow::Owned))
            .collect()
    }
}

fn globals(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(tokens).filter(|token| token.class == Class::Global).map(|token| token.text)
}

/// `line`, with `name` for the function's.
fn renamed(line: &str, name: &str) -> String {
    match tokens(line).find(|token| token.text == FUNCTION_NAME) {
        Some(token) => [&line[..token.start], name, &line[token.end()..]].concat(),
        None => line.to_owned(),
    }
}

fn adapter_body(probe: &PrintedFunction<'_>, parameters: &[String], result_type: &str) -> Option<String> {
    let mut parameters = parameters.iter();
    let mut body = String::new();
    for instruction in probe.instructions() {
        let text = match (instruction.opcode, &split_words(instruction.operands).collect::<Vec<_>>()[..]) {
            ("load", ["volatile", ..]) => format!("select i1 true, {0}, {0}", parameters.next()?),
            ("store", ["volatile", ..]) => {
                format!("ret {}", split_list(instruction.operands.strip_prefix("volatile ")?).first()?)
            }
            ("extractvalue" | "insertvalue" | "unreachable", _) => instruction.text.to_owned(),
            ("ret", ["void"]) if result_type == "void" => instruction.text.to_owned(),
            ("ret", ["void"]) | ("call", ["void", "asm", ..]) => continue,
            ("call", _) if instruction.callee() == Some(FUNCTION_NAME) => {
                instruction.text.strip_suffix(Signature::parse(instruction.text)?.rest)?.to_owned()
            }
            _ => return None,
        };
        body.extend([instruction.result, &text, "\n"]);
    }
    // No global but the function has the same name in a caller's unit.
    (parameters.next().is_none() && globals(&body).all(|name| name == FUNCTION_NAME)).then_some(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter(probe: &str) -> Option<String> {
        let optimised = format!(
            "define internal fastcc void @__kiln_0_(i64 noundef %0) unnamed_addr #0 {{\n  ret void\n}}\n\
             define amdgpu_kernel void @__probe_0() #1 {{\n  tail call void asm sideeffect \"\", \"\"()\n  \
             %1 = load volatile i32, ptr null\n  %2 = load volatile i64, ptr null\n{probe}  ret void\n}}\n\
             attributes #0 = {{ noinline nounwind }}\n"
        );
        let before = Signature::parse("i32 @__kiln_0_(i32 %a, i64 %b) noinline").unwrap();
        Some(Interface::find(false, &before, &Printed::read(&optimised))?.adapter("@callee", "@adapter"))
    }

    #[test]
    fn an_adapter_drops_the_dead_argument_and_returns_the_constant() {
        assert_eq!(
            adapter("  tail call fastcc void @__kiln_0_(i64 %2) #2\n  store volatile i32 7, ptr null\n")
                .unwrap(),
            "declare hidden fastcc void @callee(i64 noundef) unnamed_addr noinline nounwind nocallback nosync\n\
             define internal i32 @adapter(i32 %in.0, i64 %in.1) nounwind alwaysinline {\n  \
             %1 = select i1 true, i32 %in.0, i32 %in.0\n  %2 = select i1 true, i64 %in.1, i64 %in.1\n  \
             tail call fastcc void @callee(i64 %2)\n  ret i32 7\n}\n"
        );
    }

    #[test]
    fn a_probe_that_does_more_than_call_is_refused() {
        for probe in [
            "  %3 = add i32 %1, 1\n",
            "  call void @__kiln_0_.part()\n",
            "  store volatile ptr @other, ptr null\n",
        ] {
            assert_eq!(adapter(probe), None, "{probe}");
        }
    }
}
