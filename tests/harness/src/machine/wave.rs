//! A wave's registers and its control flow.

use kiln_codeobject::Descriptor;

use super::memory::{IMAGE, Memory, PRIVATE_APERTURE, SHARED_APERTURE};
use super::outcome::Outcome;
use crate::disassembly::{Bank, Disassembly, EXEC, FLAT_SCRATCH, Instruction, Operand, VCC};

pub const LANES: usize = 64;
/// A kernel adds these two to find its wave's scratch.
pub const SCRATCH_BASE: u64 = 0x7d56_0000_0000;
pub const WAVE_OFFSET: u32 = 0x4_0000;

#[derive(PartialEq, Eq)]
pub enum Stop {
    Barrier,
    End,
}

pub struct Wave {
    pub pc: u64,
    pub scc: bool,
    pub scalars: [u32; 128],
    reserved_scalars: usize,
    pub vectors: Vec<[u32; LANES]>,
    accumulators: Vec<[u32; LANES]>,
    /// One for each lane.
    pub stacks: Vec<Vec<u8>>,
}

impl Wave {
    pub fn new(descriptor: &Descriptor, pc: u64, stack: usize, memory: &mut Memory) -> Self {
        let stacks = vec![memory.noisy_bytes(stack); LANES];
        let mut file = |count: u32| (0..count).map(|_| [memory.noise.u32(..); LANES]).collect();
        let vectors = file(descriptor.first_agpr().min(descriptor.vgpr_granules() * 8));
        let accumulators = file((descriptor.vgpr_granules() * 8).saturating_sub(descriptor.first_agpr()));
        let scalars = std::array::from_fn(|_| memory.noise.u32(..));
        Self {
            pc,
            scc: false,
            scalars,
            reserved_scalars: descriptor.sgprs() as usize,
            vectors,
            accumulators,
            stacks,
        }
    }

    pub fn pair(&self, first: usize) -> u64 {
        u64::from(self.scalars[first + 1]) << 32 | u64::from(self.scalars[first])
    }

    pub fn set_pair(&mut self, first: usize, value: u64) {
        self.scalars[first..first + 2].copy_from_slice(&[value as u32, (value >> 32) as u32]);
    }

    pub fn active_lanes(&self) -> impl Iterator<Item = usize> + use<> {
        let exec = self.pair(EXEC);
        (0..LANES).filter(move |lane| exec >> lane & 1 != 0)
    }

    /// One register of an operand that names several.
    pub fn register(&mut self, operand: &Operand, index: usize, lane: usize) -> Outcome<&mut u32> {
        let &Operand::Registers { bank, first, .. } = operand else {
            return Err(format!("the machine lacks the operand {operand:?}"));
        };
        let number = first + index;
        let register = match bank {
            Bank::Scalar if (self.reserved_scalars..FLAT_SCRATCH).contains(&number) => None,
            Bank::Scalar => self.scalars.get_mut(number),
            Bank::Vector => self.vectors.get_mut(number).map(|lanes| &mut lanes[lane]),
            Bank::Accumulator => self.accumulators.get_mut(number).map(|lanes| &mut lanes[lane]),
        };
        register.ok_or_else(|| format!("{bank:?} register {number} is not reserved"))
    }

    pub fn read(&mut self, operand: &Operand, lane: usize) -> Outcome<u64> {
        Ok(match operand {
            Operand::Number(number) => *number,
            Operand::Registers { count: 2.., .. } => {
                u64::from(*self.register(operand, 1, lane)?) << 32
                    | u64::from(*self.register(operand, 0, lane)?)
            }
            Operand::Other(name) => match name.as_str() {
                "off" => 0,
                "src_shared_base" => SHARED_APERTURE,
                "src_private_base" => PRIVATE_APERTURE,
                "hwreg(HW_REG_SH_MEM_BASES" => SHARED_APERTURE >> 32 | PRIVATE_APERTURE >> 48,
                // A float's sign can be cleared and flipped, as in `-|v5|`.
                _ => {
                    let plain = Operand::registers(name.trim_matches(['-', '|']));
                    let value = self
                        .read(&plain.ok_or_else(|| format!("the machine lacks the operand {name}"))?, lane)?;
                    value & !(u64::from(name.ends_with('|')) << 31) ^ u64::from(name.starts_with('-')) << 31
                }
            },
            Operand::Registers { .. } => (*self.register(operand, 0, lane)?).into(),
        })
    }

    /// The values of up to three operands.
    pub fn read_all(&mut self, operands: &[Operand], lane: usize) -> Outcome<[u64; 3]> {
        let mut values = [0; 3];
        for (value, operand) in values.iter_mut().zip(operands) {
            *value = self.read(operand, lane)?;
        }
        Ok(values)
    }

    pub fn write(&mut self, operand: &Operand, lane: usize, value: u64) -> Outcome {
        *self.register(operand, 0, lane)? = value as u32;
        if let Operand::Registers { count: 2.., .. } = operand {
            *self.register(operand, 1, lane)? = (value >> 32) as u32;
        }
        Ok(())
    }

    pub fn run(&mut self, code: &Disassembly, memory: &mut Memory, steps_left: &mut u32) -> Outcome<Stop> {
        loop {
            let address = self.pc.wrapping_sub(IMAGE);
            let instruction =
                code.get(&address).ok_or_else(|| format!("it jumped to {:#x}, which is no code", self.pc))?;
            *steps_left = steps_left.checked_sub(1).ok_or("it does not end")?;
            self.pc += instruction.size;
            let outcome = match instruction.name.as_str() {
                "s_endpgm" => return Ok(Stop::End),
                "s_barrier" => return Ok(Stop::Barrier),
                _ => self.step(instruction, memory),
            };
            outcome.map_err(|why| format!("{why}, at {address:#x}: {}", instruction.text))?;
        }
    }

    fn step(&mut self, instruction: &Instruction, memory: &mut Memory) -> Outcome {
        let (name, operands) = (instruction.name.as_str(), &instruction.operands);
        match name {
            "s_waitcnt" | "s_nop" | "s_sleep" | "buffer_wbl2" | "buffer_invl2" | "buffer_wbinvl1_vol" => {}
            "s_trap" => return Err("it trapped".into()),
            "s_getpc_b64" => self.write(&operands[0], 0, self.pc)?,
            "s_setpc_b64" => self.pc = self.read(&operands[0], 0)?,
            "s_swappc_b64" => {
                let target = self.read(&operands[1], 0)?;
                self.write(&operands[0], 0, self.pc)?;
                self.pc = target;
            }
            _ if name.contains("branch") => {
                if self.takes_branch(name)? {
                    let words = self.read(&operands[0], 0)? as i16;
                    self.pc = self.pc.wrapping_add_signed(4 * i64::from(words));
                }
            }
            _ if name.starts_with("s_") && !name.starts_with("s_load") => self.scalar(instruction)?,
            _ if name.starts_with("v_") => self.vector(instruction)?,
            _ => self.access(instruction, memory)?,
        }
        Ok(())
    }

    fn takes_branch(&self, name: &str) -> Outcome<bool> {
        Ok(match name {
            "s_branch" => true,
            "s_cbranch_scc0" => !self.scc,
            "s_cbranch_scc1" => self.scc,
            "s_cbranch_vccz" => self.pair(VCC) == 0,
            "s_cbranch_vccnz" => self.pair(VCC) != 0,
            "s_cbranch_execz" => self.pair(EXEC) == 0,
            "s_cbranch_execnz" => self.pair(EXEC) != 0,
            _ => return Err(unknown()),
        })
    }
}

pub fn unknown() -> String {
    "the machine lacks this instruction".into()
}

/// Decides a comparison whose name ends like `lt_i32`.
pub fn compare(name: &str, a: u64, b: u64) -> Outcome<bool> {
    let mut parts = name.rsplit('_');
    let value: fn(u64) -> i128 = match parts.next() {
        Some("i16") => |number| (number as i16).into(),
        Some("u16") => |number| (number as u16).into(),
        Some("i32") => |number| (number as i32).into(),
        Some("u32") => |number| (number as u32).into(),
        Some("i64") => |number| (number as i64).into(),
        Some("u64") => |number| number.into(),
        // But for NaNs, floats are in the order of their sign and magnitude.
        Some("f32") => |number| i128::from(number & 0x7fff_ffff) * if number >> 31 & 1 == 0 { 1 } else { -1 },
        _ => return Err(unknown()),
    };
    let order = value(a).cmp(&value(b));
    Ok(match parts.next() {
        Some("eq") => order.is_eq(),
        Some("ne" | "lg") => order.is_ne(),
        Some("lt") => order.is_lt(),
        Some("le") => order.is_le(),
        Some("gt") => order.is_gt(),
        Some("ge") => order.is_ge(),
        _ => return Err(unknown()),
    })
}

/// `width` bits of `value` from bit `offset` on.
pub fn bit_field(value: u64, offset: u64, width: u64, signed: bool) -> u64 {
    let unused = 64 - width.min(64) as u32;
    let top = (value >> offset).unbounded_shl(unused);
    if signed { (top as i64).unbounded_shr(unused) as u64 } else { top.unbounded_shr(unused) }
}
