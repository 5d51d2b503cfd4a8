//! The runtime's and the command processor's part: arguments, and the state in which waves start.

use kiln_codeobject::{Argument, Descriptor, Kernel};

use super::memory::{IMAGE, Memory};
use super::outcome::Outcome;
use super::wave::{LANES, SCRATCH_BASE, Stop, WAVE_OFFSET, Wave};
use crate::disassembly::{Disassembly, EXEC};

const BUFFER_WORDS: usize = 512;
const DYNAMIC_LDS: u32 = 1024;
const DYNAMIC_STACK: u32 = 4096;
const DISPATCH_ID: u64 = 41;
const STEP_LIMIT: u32 = 1_000_000;

/// One work-group of a grid is run.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub group_size: [u32; 3],
    pub groups: [u32; 3],
    pub group_id: [u32; 3],
}

impl Grid {
    /// No two figures are equal, so that none can pass for another.
    pub const LOPSIDED: Self = Self { group_size: [4, 3, 2], groups: [11, 13, 17], group_id: [5, 6, 7] };
    /// Two waves, as a generic OpenMP region needs.
    pub const ONE_TEAM: Self = Self { group_size: [128, 1, 1], ..Self::ONE_ITEM };
    pub const ONE_ITEM: Self = Self { group_size: [1; 3], groups: [1; 3], group_id: [0; 3] };
}

pub struct Launch<'a> {
    kernel: &'a Kernel,
    descriptor: Descriptor,
    grid: Grid,
    buffers: Vec<u64>,
    arguments: u64,
    packet: u64,
}

/// What a buffer holds before a launch.
fn input(index: usize) -> i32 {
    index as i32 % 61 + 1
}

impl<'a> Launch<'a> {
    pub fn new(kernel: &'a Kernel, grid: Grid, memory: &mut Memory) -> Outcome<Self> {
        let descriptor = kernel.descriptor.ok_or("it has no descriptor")?;
        let mut launch = Self { kernel, descriptor, grid, buffers: Vec::new(), arguments: 0, packet: 0 };
        let mut bytes = memory.noisy_bytes(kernel.argument_bytes as usize);
        for argument in kernel.arguments.iter().chain(&kernel.hidden_arguments) {
            let value = launch.value_of(argument, memory).to_le_bytes().into_iter().cycle();
            let place = bytes.iter_mut().skip(argument.offset as usize).take(argument.size as usize);
            place.zip(value).for_each(|(place, byte)| *place = byte);
        }
        launch.arguments = memory.allocate(bytes, false);
        launch.packet = memory.allocate(launch.dispatch_packet(), false);
        memory.lds = memory.noisy_bytes((descriptor.lds_bytes + DYNAMIC_LDS) as usize);
        Ok(launch)
    }

    fn value_of(&mut self, argument: &Argument, memory: &mut Memory) -> u64 {
        let axis = ["_x", "_y", "_z"].iter().position(|suffix| argument.kind.ends_with(suffix));
        match (argument.kind.as_str(), axis) {
            ("global_buffer", _) => {
                let bytes = (0..BUFFER_WORDS).flat_map(|index| input(index).to_le_bytes()).collect();
                let address = memory.allocate(bytes, true);
                self.buffers.push(address);
                address
            }
            ("by_value" | "hidden_grid_dims", _) => 3,
            ("hidden_dynamic_lds_size", _) => DYNAMIC_LDS.into(),
            (kind, Some(axis)) if kind.starts_with("hidden_block_count") => self.grid.groups[axis].into(),
            (kind, Some(axis)) if kind.starts_with("hidden_group_size") => self.grid.group_size[axis].into(),
            _ => 0,
        }
    }

    /// The start of an HSA kernel dispatch packet.
    fn dispatch_packet(&self) -> Vec<u8> {
        let Grid { group_size: [x, y, z], groups, .. } = self.grid;
        let (stack, lds) = (self.descriptor.scratch_bytes, self.descriptor.lds_bytes + DYNAMIC_LDS);
        let words = [3 << 16, y << 16 | x, z, x * groups[0], y * groups[1], z * groups[2], stack, lds];
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }

    fn scalar_registers(&self) -> Vec<u32> {
        let pair = |value: u64| vec![value as u32, (value >> 32) as u32];
        let resources = self.descriptor.program_resources[1];
        let user = [
            [pair(SCRATCH_BASE), pair(0)].concat(),
            pair(self.packet),
            pair(0),
            pair(self.arguments),
            pair(DISPATCH_ID),
            pair(SCRATCH_BASE),
            vec![self.descriptor.scratch_bytes],
        ];
        let enabled =
            user.into_iter().enumerate().filter(|(bit, _)| self.descriptor.properties >> bit & 1 != 0);
        let mut registers: Vec<_> = enabled.flat_map(|(_, words)| words).collect();
        registers.resize((resources >> 1 & 0x1f) as usize, 0);
        let [x, y, z] = self.grid.group_id;
        let system = [(7, x), (8, y), (9, z), (10, 0), (0, WAVE_OFFSET)];
        registers
            .extend(system.into_iter().filter(|(bit, _)| resources >> bit & 1 != 0).map(|(_, word)| word));
        registers
    }

    fn wave(&self, items: std::ops::Range<u32>, memory: &mut Memory) -> Wave {
        // Version 4 can't ask for a dynamic stack, and reserves a large fixed one.
        let stack = self.descriptor.scratch_bytes
            + if self.kernel.resources.dynamic_stack { DYNAMIC_STACK } else { 0 };
        let stack = if self.descriptor.has_scratch() { stack } else { 0 };
        let mut wave = Wave::new(&self.descriptor, IMAGE + self.descriptor.entry, stack as usize, memory);
        let registers = self.scalar_registers();
        wave.scalars[..registers.len()].copy_from_slice(&registers);
        wave.set_pair(EXEC, u64::MAX >> (LANES - items.len()));
        let [width, height, _] = self.grid.group_size;
        let axes = (self.descriptor.program_resources[1] >> 11 & 3) + 1;
        for (lane, item) in items.enumerate() {
            let packed = (item % width) | (item / width % height) << 10 | (item / width / height) << 20;
            wave.vectors[0][lane] = packed & ((1 << (10 * axes)) - 1);
        }
        wave
    }

    /// Runs each wave to the next barrier in turn, and returns the words that changed.
    pub fn run(self, code: &Disassembly, memory: &mut Memory) -> Outcome<Vec<(usize, i32)>> {
        let items = self.grid.group_size.iter().product::<u32>().min(self.kernel.max_work_group_size);
        let firsts = (0..items).step_by(LANES);
        let mut waves: Vec<_> =
            firsts.map(|first| self.wave(first..items.min(first + LANES as u32), memory)).collect();
        let mut steps_left = STEP_LIMIT;
        while !waves.is_empty() {
            for mut wave in std::mem::take(&mut waves) {
                if wave.run(code, memory, &mut steps_left)? == Stop::Barrier {
                    waves.push(wave);
                }
            }
        }
        let mut written = Vec::new();
        for (number, &buffer) in self.buffers.iter().enumerate() {
            let words = memory.global(buffer, BUFFER_WORDS * 4, false)?.as_chunks().0.iter().copied();
            let changed =
                words.map(i32::from_le_bytes).enumerate().filter(|&(index, word)| word != input(index));
            written.extend(changed.map(|(index, word)| (number * BUFFER_WORDS + index, word)));
        }
        Ok(written)
    }
}
