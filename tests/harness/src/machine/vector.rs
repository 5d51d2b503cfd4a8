//! Vector arithmetic.

use super::outcome::Outcome;
use super::wave::{Wave, bit_field, compare, unknown};
use crate::disassembly::Instruction;

impl Wave {
    pub(super) fn vector(&mut self, instruction: &Instruction) -> Outcome {
        let (name, operands) = (&instruction.name[2..], &instruction.operands);
        match name {
            "readlane_b32" | "readfirstlane_b32" => {
                let lane = match operands.get(2) {
                    Some(lane) => self.read(lane, 0)? as usize % 64,
                    None => self.active_lanes().next().unwrap_or(0),
                };
                let value = self.read(&operands[1], lane)?;
                self.write(&operands[0], 0, value)
            }
            "writelane_b32" => {
                let [value, lane, _] = self.read_all(&operands[1..], 0)?;
                self.write(&operands[0], lane as usize % 64, value)
            }
            _ if name.starts_with("cmp_") => {
                let mut mask = 0;
                for lane in self.active_lanes() {
                    let [a, b, _] = self.sources(instruction, 1, lane)?;
                    mask |= u64::from(compare(name, a, b)?) << lane;
                }
                self.write(&operands[0], 0, mask)
            }
            _ if name.contains("_co_") || name.starts_with("mad_u64") || name.starts_with("mad_i64") => {
                let mut carries = 0;
                for lane in self.active_lanes() {
                    let result = with_carry(name, self.sources(instruction, 2, lane)?, lane)?;
                    carries |= u64::from(name.contains("_co_") && result >> 32 != 0) << lane;
                    self.write(&operands[0], lane, result)?;
                }
                self.write(&operands[1], 0, carries)
            }
            _ => self.active_lanes().try_for_each(|lane| {
                let sources = self.sources(instruction, 1, lane)?;
                let result = match (name, instruction.modifier("op_sel")) {
                    ("pk_mov_b32", Some("[0,1]")) => sources[0] & 0xffff_ffff | sources[1] & !0xffff_ffff,
                    ("pk_mov_b32", None) => sources[0] & 0xffff_ffff | sources[1] << 32,
                    ("fmac_f32", _) => {
                        result("fma_f32", [sources[0], sources[1], self.read(&operands[0], lane)?], lane)?
                    }
                    _ => result(name, sources, lane)?,
                };
                let (offset, width) = selection(instruction, "dst_sel");
                self.write(&operands[0], lane, bit_field(result, 0, width, false) << offset)
            }),
        }
    }

    fn sources(&mut self, instruction: &Instruction, first: usize, lane: usize) -> Outcome<[u64; 3]> {
        let mut values = self.read_all(&instruction.operands[first..], lane)?;
        for (value, modifier) in values.iter_mut().zip(["src0_sel", "src1_sel"]) {
            let (offset, width) = selection(instruction, modifier);
            *value = bit_field(*value, offset, width, false);
        }
        Ok(values)
    }
}

/// The bits that a sub-dword modifier such as `src0_sel:BYTE_1` picks: the first, and how many.
fn selection(instruction: &Instruction, modifier: &str) -> (u64, u64) {
    let Some((unit, index)) = instruction.modifier(modifier).and_then(|value| value.split_once('_')) else {
        return (0, 64);
    };
    let width = if unit == "BYTE" { 8 } else { 16 };
    (index.parse().unwrap_or(0) * width, width)
}

/// The carry is left in the high half.
fn with_carry(name: &str, [a, b, c]: [u64; 3], lane: usize) -> Outcome<u64> {
    let (x, y, carry) = (a & 0xffff_ffff, b & 0xffff_ffff, c >> lane & 1);
    Ok(match name {
        "add_co_u32" | "addc_co_u32" => x + y + carry,
        "sub_co_u32" | "subb_co_u32" => x.wrapping_sub(y + carry),
        "subrev_co_u32" | "subbrev_co_u32" => y.wrapping_sub(x + carry),
        "mad_u64_u32" => (x * y).wrapping_add(c),
        "mad_i64_i32" => (x as i32 as u64).wrapping_mul(y as i32 as u64).wrapping_add(c),
        _ => return Err(unknown()),
    })
}

fn result(name: &str, [a, b, c]: [u64; 3], lane: usize) -> Outcome<u64> {
    let (x, y, z) = (a as u32, b as u32, c as u32);
    let product = |bits, signed| bit_field(a, 0, bits, signed).wrapping_mul(bit_field(b, 0, bits, signed));
    let below_lane = (1u64 << lane) - 1;
    Ok(match name {
        "mov_b32" | "accvgpr_read_b32" | "accvgpr_write_b32" | "accvgpr_mov_b32" => a,
        "cndmask_b32" => [a, b][(c >> lane & 1) as usize],
        "add_u32" | "add3_u32" => a.wrapping_add(b).wrapping_add(c),
        "sub_u32" => a.wrapping_sub(b),
        "subrev_u32" => b.wrapping_sub(a),
        "mul_lo_u32" => product(32, false),
        "mul_hi_u32" => product(32, false) >> 32,
        "mul_hi_i32" => product(32, true) >> 32,
        "mul_hi_u32_u24" => product(24, false) >> 32,
        "mul_u32_u24" | "mad_u32_u24" => product(24, false).wrapping_add(c),
        "mul_i32_i24" | "mad_i32_i24" => product(24, true).wrapping_add(c),
        "mul_lo_u16" | "mad_legacy_u16" => product(16, false).wrapping_add(c) & 0xffff,
        "add_u16" => a.wrapping_add(b) & 0xffff,
        "sub_u16" => a.wrapping_sub(b) & 0xffff,
        "min_u32" => x.min(y).into(),
        "max_u32" => x.max(y).into(),
        "min_i32" => (x as i32).min(y as i32) as u64,
        "max_i32" => (x as i32).max(y as i32) as u64,
        "and_b32" => a & b,
        "or_b32" | "or3_b32" => a | b | c,
        "xor_b32" => a ^ b,
        "xnor_b32" => !(a ^ b),
        "not_b32" => !a,
        "and_or_b32" => a & b | c,
        "xad_u32" => (a ^ b).wrapping_add(c),
        "bfi_b32" => a & b | !a & c,
        "bfe_u32" | "bfe_i32" => bit_field(x.into(), b & 31, c & 31, name == "bfe_i32"),
        "bfrev_b32" => x.reverse_bits().into(),
        "bcnt_u32_b32" => b.wrapping_add(x.count_ones().into()),
        "mbcnt_lo_u32_b32" => b.wrapping_add((x & below_lane as u32).count_ones().into()),
        "mbcnt_hi_u32_b32" => b.wrapping_add((x & (below_lane >> 32) as u32).count_ones().into()),
        "alignbit_b32" => (a << 32 | u64::from(y)) >> (z & 31),
        "lshlrev_b16" => (b << (a & 15)) & 0xffff,
        "lshrrev_b16" => (b & 0xffff) >> (a & 15),
        "lshlrev_b32" => y.wrapping_shl(x).into(),
        "lshrrev_b32" => y.wrapping_shr(x).into(),
        "ashrrev_i32" => (y as i32).wrapping_shr(x) as u64,
        "lshlrev_b64" => b.wrapping_shl(x),
        "lshrrev_b64" => b.wrapping_shr(x),
        "ashrrev_i64" => (b as i64).wrapping_shr(x) as u64,
        "lshl_add_u32" => x.wrapping_shl(y).wrapping_add(z).into(),
        "lshl_or_b32" => (x.wrapping_shl(y) | z).into(),
        "add_lshl_u32" => x.wrapping_add(y).wrapping_shl(z).into(),
        "cvt_u32_f32" => (f32::from_bits(x) as u32).into(),
        "cvt_i32_f32" => f32::from_bits(x) as i32 as u64,
        "cvt_f32_u32" => (x as f32).to_bits().into(),
        "cvt_f32_i32" => (x as i32 as f32).to_bits().into(),
        _ => float_result(name, [x, y, z].map(f32::from_bits))?.to_bits().into(),
    })
}

/// Enough for integer division, which the compiler does with a reciprocal.
fn float_result(name: &str, [a, b, c]: [f32; 3]) -> Outcome<f32> {
    Ok(match name {
        "add_f32" => a + b,
        "mul_f32" => a * b,
        "fma_f32" | "mad_f32" | "madmk_f32" => a.mul_add(b, c),
        "rcp_f32" | "rcp_iflag_f32" => a.recip(),
        "trunc_f32" => a.trunc(),
        _ => return Err(unknown()),
    })
}
