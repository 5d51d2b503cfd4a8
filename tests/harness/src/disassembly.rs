//! AMD machine code as `llvm-objdump` reads it.

use std::collections::BTreeMap;
use std::process::Command;

use crate::command::scratch_file;
use crate::{llvm_tool, stdout, succeed};

/// Instructions by address.
pub type Disassembly = BTreeMap<u64, Instruction>;

#[derive(Clone, Debug)]
pub struct Instruction {
    /// Less the suffix that names the encoding.
    pub name: String,
    pub operands: Vec<Operand>,
    /// Such as `offset:8` or `glc`.
    pub modifiers: Vec<String>,
    pub size: u64,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bank {
    Scalar,
    Vector,
    Accumulator,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    Registers {
        bank: Bank,
        first: usize,
        count: usize,
    },
    Number(u64),
    /// Such as `off` or `src_shared_base`.
    Other(String),
}

/// Special registers, at their places in gfx9's scalar file.
pub const FLAT_SCRATCH: usize = 102;
pub const VCC: usize = 106;
pub const M0: usize = 124;
pub const EXEC: usize = 126;

pub fn disassemble(code_object: &[u8]) -> Disassembly {
    let file = scratch_file(code_object);
    let mut objdump = Command::new(llvm_tool(22, "llvm-objdump"));
    stdout(&succeed(objdump.arg("-d").arg(file.path()))).lines().filter_map(parse_line).collect()
}

/// Reads `v_add_u32_e32 v0, -1, v40 // 000000001F7C: 680050C1`.
fn parse_line(line: &str) -> Option<(u64, Instruction)> {
    let (text, comment) = line.split_once("//")?;
    let (address, encoding) = comment.split_once(':')?;
    let size = 4 * encoding.split_whitespace().take_while(|word| !word.starts_with('<')).count() as u64;
    let text = text.trim();
    let (name, rest) = text.split_once(' ').unwrap_or((text, ""));
    let name = ["_e32", "_e64", "_sdwa"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name);
    let (mut operands, mut modifiers) = (Vec::new(), Vec::new());
    for field in rest.trim_end_matches(')').split(", ") {
        let mut words = field.split_whitespace();
        operands.extend(words.next().map(parse_operand));
        modifiers.extend(words.map(String::from));
    }
    let instruction = Instruction { name: name.into(), operands, modifiers, size, text: text.into() };
    Some((u64::from_str_radix(address.trim(), 16).ok()?, instruction))
}

fn parse_operand(word: &str) -> Operand {
    let number = parse_number(word.strip_prefix("lit(").map_or(word, |rest| rest.trim_end_matches(')')));
    number
        .map(Operand::Number)
        .or_else(|| Operand::registers(word))
        .unwrap_or_else(|| Operand::Other(word.into()))
}

fn parse_number(word: &str) -> Option<u64> {
    if let Some(digits) = word.strip_prefix("0x") {
        u64::from_str_radix(digits, 16).ok()
    } else if let Some(digits) = word.strip_prefix("-0x") {
        u64::from_str_radix(digits, 16).ok().map(u64::wrapping_neg)
    } else if word.contains('.') {
        word.parse::<f32>().ok().map(|number| number.to_bits().into())
    } else {
        word.parse::<i64>().ok().map(|number| number as u64)
    }
}

impl Operand {
    pub fn registers(word: &str) -> Option<Self> {
        for (name, first) in [("flat_scratch", FLAT_SCRATCH), ("vcc", VCC), ("exec", EXEC), ("m0", M0)] {
            let (first, count) = match word.strip_prefix(name) {
                Some("") => (first, if first == M0 { 1 } else { 2 }),
                Some("_lo") => (first, 1),
                Some("_hi") => (first + 1, 1),
                _ => continue,
            };
            return Some(Operand::Registers { bank: Bank::Scalar, first, count });
        }
        let (letter, range) = word.split_at_checked(1)?;
        let bank = match letter {
            "s" => Bank::Scalar,
            "v" => Bank::Vector,
            "a" => Bank::Accumulator,
            _ => return None,
        };
        let range = range.trim_matches(['[', ']']);
        let (first, last) = range.split_once(':').unwrap_or((range, range));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        Some(Operand::Registers { bank, first, count: last + 1 - first })
    }
}

impl Instruction {
    pub fn modifier(&self, name: &str) -> Option<&str> {
        self.modifiers.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix(':'))
    }

    /// The value of a modifier such as `offset:8`; 0 if it is absent.
    pub fn number(&self, name: &str) -> u64 {
        self.modifier(name).and_then(parse_number).unwrap_or(0)
    }

    /// How many registers of `bank` a wave needs to run this, special ones apart.
    pub fn needs(&self, bank: Bank) -> usize {
        let named = self.text.split([' ', ',', '|', '-', '(', ')']).filter_map(Operand::registers);
        let end = |operand| match operand {
            Operand::Registers { bank: Bank::Scalar, first: FLAT_SCRATCH.., .. } => None,
            Operand::Registers { bank: its, first, count } if its == bank => Some(first + count),
            _ => None,
        };
        named.filter_map(end).max().unwrap_or(0)
    }
}
