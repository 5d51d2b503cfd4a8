//! Reads a function's [`Flow`].
//!
//! An address is followed through casts, offsets and merges, whatever the path taken. Every other
//! instruction that touches it is a [`Sink`], and one that is not listed here is [`Sink::Unknown`].
//! Few functions are ever asked about, so each is read on demand.

use foldhash::{HashMap, HashSet};

use crate::known::keeps_address;
use crate::lex::{Class, Token, split_brackets, split_list, tokens};
use crate::line::orders_uses;
use crate::{
    Flow, Function, GlobalId, Instruction, Literal, Module, Origin, Parameter, Reference, Signature, Sink,
    Source, Template,
};

impl Module {
    /// `function` is one of this module's definitions.
    pub fn flow<'f>(&self, function: &'f Function) -> &'f Flow {
        function.flow.get_or_init(|| read(self, function))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder<'a> {
    Source(Source),
    Local(&'a str),
}

#[derive(Clone, Copy)]
enum Edge<'a> {
    To(&'a str),
    Ends(Sink),
    Ignored,
}

const UNKNOWN: Edge<'static> = Edge::Ends(Sink::Unknown);

struct Graph<'a> {
    module: &'a Module,
    parameters: &'a [Parameter<'a>],
    edges: HashMap<Holder<'a>, Vec<Edge<'a>>>,
}

/// With each global's number for its name, and no type that could pass for a value.
fn spelt(template: &Template) -> String {
    let name = |reference: &Reference| match reference {
        Reference::Global(global, _) => format!("@{}", global.0),
        _ => "!0".to_owned(),
    };
    let mut text = String::new();
    template.fill(&template.references().iter().map(name).collect::<Vec<_>>(), &mut text);
    text
}

fn numbered_global(token: &Token<'_>) -> Option<GlobalId> {
    token.name().parse().ok().map(GlobalId)
}

/// Every copy of a variable gives the same answer to that.
fn is_null_test(operands: &[&str]) -> bool {
    let [first, "null", ..] = operands else { return false };
    matches!(first.split(' ').next(), Some("eq" | "ne"))
        && tokens(first).last().is_some_and(|value| value.class == Class::Local)
}

fn read(module: &Module, function: &Function) -> Flow {
    let (header, body) = (format!("@f{}", spelt(&function.parameters)), function.body.as_ref().map(spelt));
    let parameters = Signature::parse(&header).map(|signature| signature.parameters);
    let parameters = parameters.filter(|all| all.iter().all(|parameter| !parameter.name.is_empty()));
    let mut graph =
        Graph { module, parameters: parameters.as_deref().unwrap_or_default(), edges: HashMap::default() };
    for (index, parameter) in (0..).zip(parameters.iter().flatten()) {
        graph.edges.insert(Holder::Source(Source::Parameter(index)), vec![Edge::To(parameter.name)]);
    }
    for line in body.iter().flat_map(|body| body.lines()) {
        match Instruction::parse(line) {
            Some(instruction) => graph.add(&instruction),
            None if orders_uses(line) || line.trim_start().starts_with("#dbg_") => {}
            None => graph.operand(line, UNKNOWN),
        }
    }
    let sources = graph.edges.keys().filter_map(|holder| match *holder {
        Holder::Source(source) => Some((source, graph.sinks(source))),
        Holder::Local(_) => None,
    });
    Flow { sinks: sources.collect(), parameters: parameters.as_ref().map(|all| all.len() as u32) }
}

impl<'a> Graph<'a> {
    fn add(&mut self, instruction: &Instruction<'a>) {
        let result = tokens(instruction.result).next().map(|name| name.text);
        if instruction.opcode == "call" {
            return self.call(instruction, result);
        }
        let operands = split_list(instruction.operands);
        let is_plain = !matches!(instruction.operands.split(' ').next(), Some("volatile" | "atomic"));
        for (index, &operand) in operands.iter().enumerate() {
            let edge = match (instruction.opcode, index) {
                ("getelementptr", 1) | ("addrspacecast" | "bitcast" | "freeze" | "phi" | "select", _) => {
                    result.map_or(UNKNOWN, Edge::To)
                }
                ("load", 1) if is_plain => Edge::Ends(Sink::Read),
                ("store", 1) if is_plain => Edge::Ends(Sink::Write(self.origin(operands[0]))),
                ("icmp", 0) if is_null_test(&operands) => Edge::Ignored,
                ("ret", 0) => Edge::Ends(Sink::Return),
                _ => UNKNOWN,
            };
            self.operand(operand, edge);
        }
    }

    fn origin(&self, value: &str) -> Origin {
        let name = tokens(value).last().map(|last| last.text);
        match (0..).zip(self.parameters).find(|(_, parameter)| Some(parameter.name) == name) {
            Some((index, _)) => Origin::Parameter(index),
            None => Literal::read(value, numbered_global).map_or(Origin::Computed, Origin::Literal),
        }
    }

    fn call(&mut self, call: &Instruction<'a>, result: Option<&'a str>) {
        let parts = || {
            let name = call.callee()?;
            let name = tokens(call.operands).find(|token| token.text == name && token.depth == 0)?;
            Some((numbered_global(&name)?, split_brackets(&call.operands[name.end()..])?))
        };
        let Some((callee, (arguments, bundles))) = parts() else {
            return self.operand(call.operands, UNKNOWN);
        };
        let arguments = split_list(arguments);
        let name = self.module.global(callee).name.strip_prefix("llvm.");
        let intrinsic = name.and_then(|name| name.split('.').next());
        let is_plain = arguments.last() == Some(&"i1 false");
        for (index, &argument) in (0..).zip(&arguments) {
            let edge = match (intrinsic, index) {
                (None, _) => Edge::Ends(Sink::Argument { callee, index, count: arguments.len() as u32 }),
                (Some("memcpy" | "memmove" | "memset"), 0) if is_plain => {
                    Edge::Ends(Sink::Write(Origin::Computed))
                }
                (Some("memcpy" | "memmove"), 1) if is_plain => Edge::Ends(Sink::Read),
                (Some("dbg"), _) => Edge::Ignored,
                _ if name.is_some_and(|name| name.starts_with("invariant.start")) => Edge::Ends(Sink::Seal),
                _ => UNKNOWN,
            };
            self.operand(argument, edge);
        }
        self.operand(bundles, UNKNOWN);
        self.edges.entry(Holder::Source(Source::Result(callee))).or_default().extend(result.map(Edge::To));
    }

    /// Inside any constant expression but a cast or an offset, an address may go anywhere.
    fn operand(&mut self, text: &'a str, edge: Edge<'a>) {
        let mut is_address = true;
        for token in tokens(text) {
            let (holder, edge) = match (token.class, numbered_global(&token)) {
                (Class::Local, _) => (Holder::Local(token.text), edge),
                (Class::Global, Some(global)) => {
                    // Such an instruction may also call it, as `invoke` does.
                    if matches!(edge, Edge::Ends(Sink::Unknown)) {
                        self.edges.entry(Holder::Source(Source::Result(global))).or_default().push(UNKNOWN);
                    }
                    let is_kept = is_address || matches!(edge, Edge::Ignored);
                    (Holder::Source(Source::Global(global)), if is_kept { edge } else { UNKNOWN })
                }
                (class, _) => {
                    is_address &= class != Class::Word || keeps_address(token.text);
                    continue;
                }
            };
            self.edges.entry(holder).or_default().push(edge);
        }
    }

    fn sinks(&self, source: Source) -> Vec<Sink> {
        let (mut sinks, mut seen, mut pending) =
            (Vec::new(), HashSet::default(), vec![Holder::Source(source)]);
        while let Some(holder) = pending.pop() {
            for edge in self.edges.get(&holder).into_iter().flatten() {
                match *edge {
                    Edge::Ends(Sink::Unknown) => return vec![Sink::Unknown],
                    Edge::To(local) if seen.insert(local) => pending.push(Holder::Local(local)),
                    Edge::Ends(sink) if sinks.last() != Some(&sink) => sinks.push(sink),
                    _ => {}
                }
            }
        }
        sinks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALLEE: GlobalId = GlobalId(1);

    fn sinks(body: &str, source: Source) -> Vec<Sink> {
        let lines: String = body.split("; ").map(|line| format!("  {line}\n")).collect();
        let text = format!(
            "@v = global i32 0\ndeclare ptr @g(ptr)\ndeclare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)\n\
             define ptr @f(ptr %p, i1 %c) {{\n{lines}}}\n"
        );
        let module = Module::index("a", text.as_bytes()).unwrap();
        module.flow(module.globals[3].function().unwrap()).sinks(source).to_vec()
    }

    #[test]
    fn an_address_is_followed_to_each_of_its_ends() {
        for (body, expected) in [
            (
                "%a = getelementptr i8, ptr @v, i64 1; %b = select i1 %c, ptr %a, ptr %p; %x = load i8, ptr %b",
                Sink::Read,
            ),
            ("%a = phi ptr [ @v, %0 ], [ %a, %1 ]; ret ptr %a; uselistorder ptr %a, { 1, 0 }", Sink::Return),
            ("store i32 7, ptr @v, align 4", Sink::Write(Origin::Literal(Literal::Integer(7)))),
            ("%a = freeze ptr @v; %b = not i1 %c; store i1 %b, ptr %a", Sink::Write(Origin::Computed)),
            ("%a = freeze ptr @v; %b = icmp ne ptr %a, null; %x = load i8, ptr %a", Sink::Read),
            ("store i1 %c, ptr @v", Sink::Write(Origin::Parameter(1))),
            ("call void @llvm.memcpy.p0.p0.i64(ptr %p, ptr @v, i64 4, i1 false)", Sink::Read),
            ("%r = call ptr @g(ptr @v)", Sink::Argument { callee: CALLEE, index: 0, count: 1 }),
        ] {
            assert_eq!(sinks(body, Source::Global(GlobalId(0))), [expected], "{body}");
        }
        let body = "%r = call ptr @g(ptr null); %x = load i8, ptr %r; ret ptr %p";
        assert_eq!(sinks(body, Source::Result(CALLEE)), [Sink::Read]);
        assert_eq!(sinks(body, Source::Parameter(0)), [Sink::Return]);
    }

    #[test]
    fn the_result_of_any_other_kind_of_call_is_unknown() {
        for body in
            ["%r = invoke ptr @g(ptr null) to label %1 unwind label %2", "%r = novel ptr @g(ptr null)"]
        {
            assert_eq!(sinks(body, Source::Result(CALLEE)), [Sink::Unknown], "{body}");
        }
    }

    #[test]
    fn any_other_use_is_unknown() {
        for body in [
            "store ptr @v, ptr %p",
            "%x = load volatile i32, ptr @v",
            "%x = atomicrmw add ptr @v, i32 1 monotonic",
            "%x = icmp eq ptr @v, %p",
            "%a = getelementptr i8, ptr %p, i64 ptrtoint (ptr @v to i64)",
            "%x = load i8, ptr inttoptr (i64 ptrtoint (ptr @v to i64) to ptr)",
            "%a = insertvalue { ptr } undef, ptr @v, 0",
            "call void %p(ptr @v)",
            "call void asm \"\", \"r\"(ptr @v)",
            "call void @llvm.memcpy.p0.p0.i64(ptr %p, ptr @v, i64 4, i1 true)",
            "%x = load i32, ptr @v; novel ptr @v",
        ] {
            assert_eq!(sinks(body, Source::Global(GlobalId(0))), [Sink::Unknown], "{body}");
        }
    }
}
