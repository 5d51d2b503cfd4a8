//! Finds the addresses in AMD machine code without a disassembler.
//!
//! The code is position-independent, and makes every address in one way:
//!
//! ```text
//! s_getpc_b64 s[4:5]
//! s_add_u32   s4, s4, LOW
//! s_addc_u32  s5, s5, HIGH
//! ```
//!
//! Blanking the two literals leaves bytes that don't depend on where anything was placed.

use crate::elf;

const SCALAR_UNARY: u32 = 0xbe80_0000;
const ADD_LITERAL: u32 = 0x8000_ff00;
const ADD_CARRY_LITERAL: u32 = 0x8200_ff00;
const ADD_64_BIT_LITERAL: u32 = 0xa980_fe00;
/// Recent processors extend the sign, or wait, between the three instructions.
const WINDOW: usize = 4;

/// The opcodes of `s_getpc_b64` and `s_swappc_b64`.
fn opcodes(generation: u32) -> (u32, u32) {
    match generation {
        8 | 9 => (0x1c, 0x1e),
        ..=10 => (0x1f, 0x21),
        _ => (0x47, 0x49),
    }
}

fn words(code: &[u8]) -> impl Iterator<Item = (usize, u32)> {
    (0..).step_by(4).map_while(|at| Some((at, elf::word(code, at)?)))
}

pub(crate) fn makes_calls(code: &[u8], generation: u32) -> bool {
    let (_, swap) = opcodes(generation);
    words(code).any(|(_, word)| word & 0xff80_ff80 == SCALAR_UNARY | swap << 8)
}

/// Blanks the offsets in `code`, which lies at `address`, and returns the addresses that they made.
pub(crate) fn take_references(code: &mut [u8], address: u64, generation: u32) -> Vec<u64> {
    let (get, _) = opcodes(generation);
    let sites: Vec<_> =
        words(code).filter(|(_, word)| word & 0xff80_ffff == SCALAR_UNARY | get << 8).collect();
    let mut references = Vec::new();
    for (at, word) in sites {
        let Some((low, high)) = literals(code, at + 4, word >> 16 & 0x7f) else { continue };
        let (Some(low_half), Some(high_half)) = (elf::word(code, low), elf::word(code, high)) else {
            continue;
        };
        let offset = u64::from(high_half) << 32 | u64::from(low_half);
        references.push(address.wrapping_add(at as u64 + 4).wrapping_add(offset));
        code[low..low + 4].fill(0);
        code[high..high + 4].fill(0);
    }
    references
}

/// Where the two halves of the offset that is added to `register` are.
fn literals(code: &[u8], from: usize, register: u32) -> Option<(usize, usize)> {
    let after = |from: usize, opcode: u32, register: u32| {
        let instruction = opcode | register << 16 | register;
        (from..).step_by(4).take(WINDOW).find(|&at| elf::word(code, at) == Some(instruction)).map(|at| at + 4)
    };
    if let Some(low) = after(from, ADD_64_BIT_LITERAL, register) {
        return Some((low, low + 4));
    }
    let low = after(from, ADD_LITERAL, register)?;
    Some((low, after(low + 4, ADD_CARRY_LITERAL, register + 1)?))
}
