//! A small gfx90a, which runs test kernels where there is no GPU.
//!
//! A link goes wrong in the agreements between separately lowered pieces: which register holds
//! what, where a variable lives, how much a kernel reserves. Running the code tests all of them at
//! once. The machine gives a kernel just what its descriptor and metadata ask for, fills the rest
//! with noise, and stops at any access outside. It models no timing and no caches, and knows only
//! the instructions that the cases need; any other fails the test.

mod access;
mod launch;
mod memory;
mod outcome;
mod scalar;
mod vector;
mod wave;

use kiln_codeobject::{Kernel, SymbolKind};
use kiln_inspect::{DeviceCode, demangle};

pub use launch::Grid;

use self::launch::Launch;
use self::memory::{IMAGE, Memory};
use self::outcome::Outcome;
use crate::disassembly::Disassembly;

/// A variable in which a case's own `__printf_alloc` keeps the last record.
const PRINTF_RECORD: &str = "printf_record";

/// What the host could see after one launch.
#[derive(Debug, PartialEq, Eq)]
pub struct Observation {
    pub kernel: String,
    /// The words of the kernel's buffers that it changed, by index.
    pub written: Vec<(usize, i32)>,
    /// The exported variables, less any addresses in them.
    pub variables: Vec<(String, Vec<u8>)>,
    pub printf_format: Option<String>,
}

/// Runs the constructors, every kernel in order of name twice over, then the destructors. The
/// second round sees what later kernels stored in the first.
pub fn run(
    code: &DeviceCode,
    disassembly: &Disassembly,
    grid: Grid,
    noise: u64,
) -> Outcome<Vec<Observation>> {
    let mut kernels: Vec<_> = code.object.kernels.iter().collect();
    kernels.sort_by_cached_key(|kernel| demangle(&kernel.name));
    let with_role = |role| kernels.iter().filter(move |kernel| kernel.role.as_deref() == role);
    let order = [Some("init"), None, None, Some("fini")].into_iter().flat_map(with_role);
    let mut memory = Memory::load(&code.image, noise);
    pass_addresses(code, &mut memory)?;
    let mut observations = Vec::new();
    for kernel in order {
        let grid = if kernel.role.is_some() { Grid::ONE_ITEM } else { grid };
        let written =
            Launch::new(kernel, grid, &mut memory).and_then(|launch| launch.run(disassembly, &mut memory));
        let written = written.map_err(|why| format!("`{}`: {why}", demangle(&kernel.name)))?;
        observations.push(observe(code, kernel, &mut memory, written)?);
    }
    Ok(observations)
}

/// Does what a host can: looks up `NAME`, and writes its address to the variable `address_of_NAME`.
fn pass_addresses(code: &DeviceCode, memory: &mut Memory) -> Outcome {
    for variable in code.exports() {
        if let Some(name) = variable.name.strip_prefix("address_of_") {
            let symbol = code
                .exports()
                .find(|symbol| symbol.name == name)
                .ok_or(format!("`{name}` is not exported"))?;
            memory
                .global(IMAGE + variable.address, 8, true)?
                .copy_from_slice(&(IMAGE + symbol.address).to_le_bytes());
        }
    }
    Ok(())
}

fn observe(
    code: &DeviceCode,
    kernel: &Kernel,
    memory: &mut Memory,
    written: Vec<(usize, i32)>,
) -> Outcome<Observation> {
    let mut observation =
        Observation { kernel: demangle(&kernel.name), written, variables: Vec::new(), printf_format: None };
    for symbol in code.exports().filter(|symbol| symbol.kind == SymbolKind::Variable) {
        let mut bytes = memory.global(IMAGE + symbol.address, symbol.size as usize, false)?.to_vec();
        if symbol.name == PRINTF_RECORD {
            let id = bytes.splice(..4, []).rev().fold(0, |id, byte| id << 8 | u64::from(byte));
            let format = code.object.printf_formats.iter().find(|format| format.id == id);
            observation.printf_format = format.map(|format| format.text.clone());
        }
        for word in bytes
            .as_chunks_mut::<8>()
            .0
            .iter_mut()
            .filter(|word| u64::from_le_bytes(**word) >> 32 == IMAGE >> 32)
        {
            word.fill(0);
        }
        observation.variables.push((symbol.name.clone(), bytes));
    }
    observation.variables.sort();
    Ok(observation)
}
