//! Checks that cubins which were each assembled as a whole program can be joined.
//!
//! `ptxas` then lays out the constant banks itself, even for a variable that is only declared, and leaves `nvlink` no
//! relocation for them. Such code is right only if its cubin holds all of each bank that it uses.

use std::collections::BTreeSet;

use bytes::Bytes;
use kiln_reason::Reason;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};

/// In `st_other`: the bits for a variable's state space, and their value for global memory.
const SPACE: u8 = 0xe0;
const GLOBAL_MEMORY: u8 = 0x20;
/// From sm_90 on, every cubin declares these, and the driver defines them.
const RESERVED_PREFIX: &str = ".nv.reservedSmem.";

pub fn check(cubins: &[Bytes]) -> Result<(), Reason> {
    let unreadable = |error| Reason::KilnFailed { error: format!("cannot read a cubin: {error}") };
    let refuse = |name: &str, what: &str| Err(Reason::NotSliced { symbol: name.into(), what: what.into() });
    let mut banks = BTreeSet::new();
    for cubin in cubins {
        let file = ElfFile64::<LittleEndian>::parse(&cubin[..]).map_err(unreadable)?;
        for section in file.sections() {
            let name = section.name().map_err(unreadable)?;
            if name.starts_with(".nv.constant") && !banks.insert(name) {
                return refuse(name, "is a bank that several units fill");
            }
        }
        for symbol in file.symbols().filter(|symbol| symbol.is_undefined() && !symbol.is_local()) {
            let name = symbol.name().map_err(unreadable)?;
            let is_relocated =
                symbol.kind() == SymbolKind::Text || symbol.elf_symbol().st_other.0 & SPACE == GLOBAL_MEMORY;
            if !is_relocated && !name.starts_with(RESERVED_PREFIX) {
                return refuse(name, "is outside global memory, and in another unit than its user");
            }
        }
    }
    Ok(())
}
