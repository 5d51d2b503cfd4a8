//! Scalar arithmetic.

use super::outcome::Outcome;
use super::wave::{Wave, bit_field, compare, unknown};
use crate::disassembly::{EXEC, Instruction};

impl Wave {
    pub(super) fn scalar(&mut self, instruction: &Instruction) -> Outcome {
        let (name, operands) = (&instruction.name[2..], &instruction.operands);
        if name.starts_with("cmp") || name.starts_with("bitcmp") {
            let [a, b, _] = self.read_all(operands, 0)?;
            self.scc = match name {
                "bitcmp0_b32" | "bitcmp1_b32" => (a >> (b & 31) & 1 != 0) == name.contains('1'),
                _ if name.starts_with("cmpk") && name.ends_with("i32") => compare(name, a, b as i16 as u64)?,
                _ => compare(name, a, b)?,
            };
            return Ok(());
        }
        let [a, b, c] = self.read_all(&operands[1..], 0)?;
        let old = self.read(&operands[0], 0)?;
        let result = match name {
            "getreg_b32" => bit_field(a, b, if c == 0 { 16 } else { c }, false),
            "addk_i32" => old.wrapping_add(a as i16 as u64),
            "mulk_i32" => old.wrapping_mul(a as i16 as u64),
            "bitset0_b32" => old & !(1 << (a & 31)),
            "bitset1_b32" => old | 1 << (a & 31),
            _ if name.contains("saveexec") => {
                let exec = self.pair(EXEC);
                let new = self.scalar_result(&name.replace("_saveexec", ""), a, exec)?;
                self.set_pair(EXEC, new);
                exec
            }
            _ => self.scalar_result(name, a, b)?,
        };
        self.write(&operands[0], 0, result)
    }

    /// Also sets the condition code, as the instruction does.
    fn scalar_result(&mut self, name: &str, a: u64, b: u64) -> Outcome<u64> {
        let (operation, kind) = name.split_once('_').ok_or_else(unknown)?;
        let (bits, signed) = (if kind.ends_with("64") { 64 } else { 32 }, kind.starts_with('i'));
        let (a, b) = (bit_field(a, 0, bits, signed), bit_field(b, 0, bits, signed));
        let (carry, shift) = (u64::from(self.scc), b & (bits - 1));
        let sum = |result: u64| (result, Some(result != bit_field(result, 0, bits, signed)));
        let tested = |result: u64| (result, Some(bit_field(result, 0, bits, false) != 0));
        let (result, scc) = match (operation, kind) {
            ("mov", _) => (a, None),
            ("movk", _) | ("sext", "i32_i16") => (a as i16 as u64, None),
            ("sext", "i32_i8") => (a as i8 as u64, None),
            ("brev", "b32") => ((a as u32).reverse_bits().into(), None),
            ("cselect", _) => (if self.scc { a } else { b }, None),
            ("mul", "i32") => (a.wrapping_mul(b), None),
            ("mul", "hi_u32") => ((a * b) >> 32, None),
            ("mul", "hi_i32") => ((a as i32 as u64).wrapping_mul(b as i32 as u64) >> 32, None),
            ("ff1", _) => (if a == 0 { u64::MAX } else { a.trailing_zeros().into() }, None),
            ("flbit", "i32_b32") => {
                (if a as u32 == 0 { u64::MAX } else { (a as u32).leading_zeros().into() }, None)
            }
            ("add", _) => sum(a.wrapping_add(b)),
            ("addc", _) => sum(a + b + carry),
            ("sub", _) => sum(a.wrapping_sub(b)),
            ("subb", _) => sum(a.wrapping_sub(b + carry)),
            ("lshl1" | "lshl2" | "lshl3" | "lshl4", _) => sum((a << (operation.as_bytes()[4] - b'0')) + b),
            ("min" | "max", _) => {
                let first = if operation == "min" { (a as i64) < b as i64 } else { a as i64 > b as i64 };
                (if first { a } else { b }, Some(first))
            }
            ("abs", _) => tested((a as i64).unsigned_abs()),
            ("and", _) => tested(a & b),
            ("andn2", _) => tested(a & !b),
            ("or", _) => tested(a | b),
            ("orn2", _) => tested(a | !b),
            ("nor", _) => tested(!(a | b)),
            ("xor", _) => tested(a ^ b),
            ("xnor", _) => tested(!(a ^ b)),
            ("not", _) => tested(!a),
            ("bcnt1", _) => tested(a.count_ones().into()),
            ("lshl", _) => tested(a << shift),
            ("lshr", _) => tested(a >> shift),
            ("ashr", _) => tested((a as i64 >> shift) as u64),
            ("bfe", _) => tested(bit_field(a, shift, b >> 16 & 0x7f, signed)),
            _ => return Err(unknown()),
        };
        self.scc = scc.unwrap_or(self.scc);
        Ok(result)
    }
}
