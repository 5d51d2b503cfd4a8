//! Keeps the `printf` formats of separately compiled OpenCL files apart.
//!
//! On AMD, a call writes a number into a buffer that it gets from `__printf_alloc`, and the runtime
//! finds the format under that number in the code object's metadata. The compiler counts from 1 in
//! every file, so a plain link of two files prints one's arguments with the other's format. Each
//! module's numbers are therefore moved past those of the modules before it.

use std::collections::HashSet;

use kiln_ir::line::{MetadataTuple, count_token, outer_tokens, string};

use crate::module::{Role, symbols};
use crate::text::{edit_lines, listed_nodes, target_property};
use crate::{Error, Llvm, Module, Vendor};

pub fn give_distinct_ids(mut modules: Vec<Module>, llvm: &Llvm) -> Result<Vec<Module>, Error> {
    let mut taken = 0;
    let vendor = |module: &Module| target_property(&module.text, "triple").and_then(Vendor::of_triple);
    for module in modules.iter_mut().filter(|module| vendor(module) == Some(Vendor::Amd)) {
        // An unoptimised module still calls `printf`. Left so, it would be numbered during the link,
        // when it is too late to link `__printf_alloc`.
        if symbols(&module.text).any(|symbol| symbol == (Role::Needs, "@printf")) {
            let words = ["-S", "-passes=amdgpu-printf-runtime-binding,strip-dead-prototypes"];
            let bound = llvm.filter("opt", &words, &module.name, module.text.as_bytes())?;
            module.text = String::from_utf8_lossy(&bound).into();
        }
        let (text, highest) = shift_formats(&module.text, taken);
        if taken > 0 && highest > 0 {
            module.text = shift_calls(&text, taken).ok_or_else(|| {
                Error::about(&module.name)(
                    "its printf formats have the same numbers as an earlier file's, and cannot be \
                     renumbered; compile it with -nogpulib -Xclang -disable-llvm-passes",
                )
            })?;
        }
        taken += highest;
    }
    Ok(modules)
}

/// Also returns the highest number before the shift. HIP's formats are all number 0, and stay so.
fn shift_formats(text: &str, shift: u32) -> (String, u32) {
    let nodes: HashSet<_> = listed_nodes(text, "!llvm.printf.fmts").into_iter().collect();
    let mut highest = 0;
    let text = edit_lines(text, |line| {
        let node = MetadataTuple::parse(line).filter(|tuple| nodes.contains(tuple.name))?;
        let (format, others) = node.operands.split_first()?;
        let (number, rest) = string(format)?.split_once(':')?;
        let number = u32::from(number.parse::<u16>().ok().filter(|number| *number > 0)?);
        highest = highest.max(number);
        let format = format!("!\"{}:{rest}\"", number + shift);
        Some(format!("{} = !{{{}}}", node.name, [&[&*format], others].concat().join(", ")))
    });
    (text, highest)
}

/// Adds to whatever is stored at the start of each buffer: the optimiser may have merged two calls,
/// so it need not be a constant. `None` unless every buffer has such a store.
fn shift_calls(text: &str, shift: u32) -> Option<String> {
    let (mut buffers, mut calls, mut stores) = (HashSet::new(), 0, 0);
    let text = edit_lines(text, |line| {
        let tokens: Vec<_> = outer_tokens(line).collect();
        let words: Vec<_> = tokens.iter().map(|token| token.text).collect();
        let is_buffer = |word: &str| buffers.contains(word);
        match words[..] {
            ["define", next, ..] if next != ":" => buffers.clear(),
            [buffer, "=", ..] if words.contains(&"@__printf_alloc") => {
                calls += 1;
                buffers.insert(buffer.to_owned());
            }
            [same, "=", "bitcast", .., buffer, "to", "ptr", "addrspace", _]
            | [same, "=", "getelementptr", .., buffer, ",", _, "0"]
                if is_buffer(buffer) =>
            {
                buffers.insert(same.to_owned());
            }
            ["store", kind, ref rest @ ..] if kind == "i32" || kind.ends_with(" x i32>") => {
                let comma = rest.iter().position(|word| *word == ",")?;
                rest.get(comma + 4).filter(|pointer| is_buffer(pointer))?;
                stores += 1;
                let (value, destination) = line.split_at(tokens[2 + comma].start);
                let (value, name) = (&value[tokens[2].start..], format!("%printf.{stores}"));
                return Some(format!(
                    "{}\n  store {kind} {name}{destination}",
                    add(&name, kind, value, shift)
                ));
            }
            _ => {}
        }
        None
    });
    // Formats without calls: the calls were dead, or the allocator has been inlined into them.
    let has = |token| count_token(&text, token) > 0;
    let inlined = calls == 0 && has("@llvm.amdgcn.implicitarg.ptr") && has("cmpxchg");
    (calls == stores && !inlined).then_some(text)
}

/// Instructions that define `name`. In a vector, the number is the first of several merged stores.
fn add(name: &str, kind: &str, value: &str, shift: u32) -> String {
    if kind == "i32" {
        return format!("  {name} = add i32 {value}, {shift}");
    }
    let shifts = format!("  {name}.shifts = insertelement {kind} zeroinitializer, i32 {shift}, i32 0");
    format!("{shifts}\n  {name} = add {kind} {value}, {name}.shifts")
}
