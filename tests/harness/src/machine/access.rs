//! Loads, stores and atomics, in every address space.

use super::memory::{Memory, PRIVATE_APERTURE, SHARED_APERTURE, within};
use super::outcome::Outcome;
use super::wave::{LANES, SCRATCH_BASE, WAVE_OFFSET, Wave, bit_field, unknown};
use crate::disassembly::{FLAT_SCRATCH, Instruction, Operand};

const WAVE_SCRATCH: u64 = SCRATCH_BASE + WAVE_OFFSET as u64;

#[derive(Clone, Copy)]
enum Place {
    Global(u64),
    Lds(u32),
    Stack(u32),
}

/// What an instruction moves for one lane.
#[derive(Clone, Copy)]
struct Transfer<'a> {
    registers: &'a Operand,
    first: usize,
    bytes: usize,
    signed: bool,
    store: bool,
}

impl Wave {
    pub(super) fn access(&mut self, instruction: &Instruction, memory: &mut Memory) -> Outcome {
        let (space, operation) = instruction.name.split_once('_').ok_or_else(unknown)?;
        let operands = &instruction.operands;
        if space == "s" {
            let [base, offset, _] = self.read_all(&operands[1..], 0)?;
            let place = Place::Global(base.wrapping_add(offset + instruction.number("offset")) & !3);
            return self.transfer(place, 0, Transfer::new(operation, &operands[0])?, memory);
        }
        if operation == "bpermute_b32" {
            return self.permute(instruction);
        }
        let loads = operation.starts_with("load") || operation.starts_with("read");
        let stores = operation.starts_with("store") || operation.starts_with("write");
        let returns =
            loads || operation.contains("_rtn") || (!stores && instruction.modifiers.contains(&"glc".into()));
        // A buffer instruction names its data first, even to store it.
        let inputs = &operands[usize::from(returns || space == "buffer")..];
        let data = if loads || space == "buffer" { &operands[..1] } else { &inputs[1..] };
        for lane in self.active_lanes() {
            let place = self.place(space, inputs, instruction.number("offset"), lane)?;
            if let Place::Lds(base) = place
                && (operation.starts_with("read2") || operation.starts_with("write2"))
            {
                for (half, offset) in ["offset0", "offset1"].into_iter().enumerate() {
                    let mut transfer = Transfer::new(operation, &data[if stores { half } else { 0 }])?;
                    transfer.first = if stores { 0 } else { half * transfer.bytes / 4 };
                    let stride = transfer.bytes as u64 * if operation.contains("st64") { 64 } else { 1 };
                    let place = Place::Lds(base.wrapping_add((instruction.number(offset) * stride) as u32));
                    self.transfer(place, lane, transfer, memory)?;
                }
            } else if loads || stores {
                self.transfer(place, lane, Transfer::new(operation, &data[0])?, memory)?;
            } else {
                let old = self.atomic(operation, place, &data[0], lane, memory)?;
                if returns {
                    self.write(&operands[0], lane, old)?;
                }
            }
        }
        Ok(())
    }

    fn place(&mut self, space: &str, inputs: &[Operand], offset: u64, lane: usize) -> Outcome<Place> {
        let address = self.read(&inputs[0], lane)?.wrapping_add(offset);
        let base = &inputs[inputs.len() - 1];
        let scratch = |base: u64, offset: u64| match base {
            WAVE_SCRATCH => Ok(Place::Stack(offset as u32)),
            _ => Err("scratch was not set up".to_string()),
        };
        match space {
            "ds" => Ok(Place::Lds(address as u32)),
            "global" => Ok(Place::Global(address.wrapping_add(self.read(base, 0)?))),
            // The stack pointer counts the bytes of all lanes.
            "buffer" => {
                scratch(self.read(&inputs[1], 0)?, address.wrapping_add(self.read(base, 0)? / LANES as u64))
            }
            "flat" => match address & !0xffff_ffff {
                SHARED_APERTURE => Ok(Place::Lds(address as u32)),
                PRIVATE_APERTURE => scratch(self.pair(FLAT_SCRATCH), address),
                _ => Ok(Place::Global(address)),
            },
            _ => Err(unknown()),
        }
    }

    fn bytes<'a>(
        &'a mut self,
        place: Place,
        lane: usize,
        size: usize,
        writing: bool,
        memory: &'a mut Memory,
    ) -> Outcome<&'a mut [u8]> {
        match place {
            Place::Global(address) => memory.global(address, size, writing),
            Place::Lds(offset) => within(&mut memory.lds, offset.into(), size, "LDS"),
            Place::Stack(offset) => within(&mut self.stacks[lane], offset.into(), size, "the stack"),
        }
    }

    fn transfer(&mut self, place: Place, lane: usize, transfer: Transfer, memory: &mut Memory) -> Outcome {
        let Transfer { registers, first, bytes: size, signed, store } = transfer;
        let mut bytes = self.bytes(place, lane, size, store, memory)?.to_vec();
        for (index, word) in bytes.chunks_mut(4).enumerate() {
            let register = self.register(registers, first + index, lane)?;
            if store {
                word.copy_from_slice(&register.to_le_bytes()[..word.len()]);
            } else {
                *register = bit_field(number(word), 0, 8 * word.len() as u64, signed) as u32;
            }
        }
        self.bytes(place, lane, size, store, memory)?.copy_from_slice(&bytes);
        Ok(())
    }

    /// Returns the old value.
    fn atomic(
        &mut self,
        operation: &str,
        place: Place,
        data: &Operand,
        lane: usize,
        memory: &mut Memory,
    ) -> Outcome<u64> {
        let size = if operation.ends_with("64") || operation.ends_with("x2") { 8 } else { 4 };
        let value = self.read(data, lane)?;
        let bytes = self.bytes(place, lane, size, true, memory)?;
        let old = number(bytes);
        let new = match operation.trim_start_matches("atomic_").split('_').next() {
            Some("add") => old.wrapping_add(value),
            Some("sub") => old.wrapping_sub(value),
            Some("or") => old | value,
            Some("xor") => old ^ value,
            Some("swap" | "wrxchg") => value,
            Some("inc") => (old + 1) * u64::from(old < value),
            Some("cmpswap") if size == 4 => [old, value][usize::from(old == value >> 32)],
            _ => return Err(unknown()),
        };
        bytes.copy_from_slice(&new.to_le_bytes()[..size]);
        Ok(old)
    }

    fn permute(&mut self, instruction: &Instruction) -> Outcome {
        let (operands, active): (_, Vec<_>) = (&instruction.operands, self.active_lanes().collect());
        let mut values = Vec::new();
        for &lane in &active {
            let from = (self.read(&operands[1], lane)? + instruction.number("offset")) as usize / 4 % LANES;
            values.push(if active.contains(&from) { self.read(&operands[2], from)? } else { 0 });
        }
        active.into_iter().zip(values).try_for_each(|(lane, value)| self.write(&operands[0], lane, value))
    }
}

impl<'a> Transfer<'a> {
    fn new(operation: &str, registers: &'a Operand) -> Outcome<Self> {
        let (verb, kind) = operation.split_once('_').ok_or_else(unknown)?;
        let bytes = match kind {
            "byte" | "ubyte" | "sbyte" | "b8" | "u8" | "i8" => 1,
            "short" | "ushort" | "sshort" | "b16" | "u16" | "i16" => 2,
            "dword" | "b32" => 4,
            "b64" => 8,
            "b96" => 12,
            "b128" => 16,
            _ => {
                4 * kind
                    .strip_prefix("dwordx")
                    .and_then(|count| count.parse::<usize>().ok())
                    .ok_or_else(unknown)?
            }
        };
        let signed = ["sbyte", "sshort", "i8", "i16"].contains(&kind);
        Ok(Self { registers, first: 0, bytes, signed, store: verb == "store" || verb.starts_with("write") })
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
