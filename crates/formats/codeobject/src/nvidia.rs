//! A cubin describes its kernels in lists of attributes: `.nv.info` for all functions, and
//! `.nv.info.KERNEL` for one. NVIDIA publishes no specification; the numbers here are those that
//! `cuobjdump --dump-elf` names `EIATTR_*`.

use std::collections::HashMap;

use object::read::elf::FileHeader;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

use crate::elf::{self, File};
use crate::{Argument, CodeObject, Kernel, ReadError, Vendor};

const MAX_THREADS: u8 = 0x05;
const REQUIRED_THREADS: u8 = 0x10;
const MIN_STACK_SIZE: u8 = 0x12;
const PARAMETER: u8 = 0x17;
const PARAMETER_BYTES: u8 = 0x19;
const REGISTER_COUNT: u8 = 0x2f;
const LARGE_PARAMETER: u8 = 0x45;

/// In `st_other`.
const ENTRY: u8 = 0x10;
/// From sm_90 on, the system's part of shared memory is counted in a kernel's section.
const RESERVED_SHARED_BYTES: u32 = 1024;

pub(crate) fn read(file: &File) -> Result<CodeObject, ReadError> {
    let version = u32::from(file.elf_header().e_ident.abi_version);
    let flags = file.elf_header().e_flags(LittleEndian).0;
    let architecture = if version < 8 { flags & 0xff } else { flags >> 8 & 0xff };
    let sections: HashMap<_, _> =
        file.sections().filter_map(|section| Some((section.name().ok()?, section))).collect();
    let attributes_in =
        |name: &str| sections.get(name).map_or(Ok(Vec::new()), |section| attributes(section.data()?));

    let mut figures = HashMap::new();
    for (attribute, value) in attributes_in(".nv.info")? {
        if let (Some(symbol), Some(figure)) = (elf::word(value, 0), elf::word(value, 4)) {
            figures.insert((attribute, symbol as usize), figure);
        }
    }
    let mut kernels = Vec::new();
    for symbol in file.symbols().filter(|symbol| symbol.kind() == object::SymbolKind::Text) {
        if symbol.elf_symbol().st_other.0 & ENTRY == 0 || symbol.is_undefined() {
            continue;
        }
        let name = elf::text(symbol.name_bytes()?);
        let shared = sections.get(&*format!(".nv.shared.{name}")).map_or(0, |section| section.size() as u32);
        let mut kernel = interface(&attributes_in(&format!(".nv.info.{name}"))?);
        let figure = |attribute| figures.get(&(attribute, symbol.index().0)).copied().unwrap_or(0);
        let resources = &mut kernel.resources;
        resources.vector_registers = figure(REGISTER_COUNT);
        resources.lds_bytes =
            shared.saturating_sub(if architecture >= 90 { RESERVED_SHARED_BYTES } else { 0 });
        resources.dynamic_stack = figure(MIN_STACK_SIZE) == u32::MAX;
        resources.scratch_bytes = if resources.dynamic_stack { 0 } else { figure(MIN_STACK_SIZE) };
        kernels.push(Kernel { name, ..kernel });
    }
    let target = format!("sm_{architecture}");
    Ok(CodeObject {
        vendor: Vendor::Nvidia,
        target,
        version,
        kernels,
        printf_formats: Vec::new(),
        metadata_notes: 0,
    })
}

fn interface(attributes: &[(u8, &[u8])]) -> Kernel {
    let mut kernel = Kernel { max_work_group_size: 1024, wave_size: 32, ..Kernel::default() };
    for &(attribute, value) in attributes {
        let field = |at, width| elf::little_endian(value, at, width).unwrap_or(0) as u32;
        let shape = [field(0, 4), field(4, 4), field(8, 4)];
        match attribute {
            MAX_THREADS => kernel.max_work_group_size = shape.into_iter().fold(1, u32::saturating_mul),
            REQUIRED_THREADS => kernel.required_work_group_size = Some(shape),
            PARAMETER_BYTES => kernel.argument_bytes = field(0, 2),
            PARAMETER | LARGE_PARAMETER => kernel.arguments.push(Argument {
                kind: "by_value".into(),
                offset: field(6, 2),
                size: if attribute == PARAMETER { field(8, 4) >> 18 } else { field(8, 2) },
                ..Argument::default()
            }),
            _ => {}
        }
    }
    kernel.arguments.sort_by_key(|argument| argument.offset);
    kernel
}

/// Each attribute is a format, a code and two bytes, which are its value or its value's length.
fn attributes(mut bytes: &[u8]) -> Result<Vec<(u8, &[u8])>, ReadError> {
    const SIZED: u8 = 4;
    let mut found = Vec::new();
    while let [format, attribute, low, high, rest @ ..] = bytes {
        let length = if *format == SIZED { u16::from_le_bytes([*low, *high]).into() } else { 0 };
        let (value, rest) = rest
            .split_at_checked(length)
            .ok_or_else(|| ReadError::Damaged("an attribute is cut short".into()))?;
        found.push((*attribute, if *format == SIZED { value } else { &bytes[2..4] }));
        bytes = rest;
    }
    Ok(found)
}
