//! An AMD code object describes each kernel twice. The runtime reads a MessagePack map in an ELF
//! note; the hardware reads a 64-byte descriptor at the symbol `KERNEL.kd`. LLVM's "User Guide for
//! AMDGPU Backend" specifies both.

use std::collections::HashMap;

use object::read::elf::SectionHeader;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use rmpv::Value;

use crate::elf::{self, File};
use crate::{Argument, CodeObject, Kernel, PrintfFormat, ReadError, Resources, Vendor};

const METADATA_NOTE: u32 = 32;
const METADATA_DEPTH: usize = 32;

/// A kernel descriptor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Descriptor {
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub argument_bytes: u32,
    /// The address of the first instruction.
    pub entry: u64,
    /// `COMPUTE_PGM_RSRC1` to `3`.
    pub program_resources: [u32; 3],
    /// Which user SGPRs are set up, the wave size, and whether the stack is dynamic.
    pub properties: u16,
    /// How many arguments' words are preloaded into SGPRs, and from where.
    pub preload: u16,
}

impl Descriptor {
    fn parse(bytes: &[u8], address: u64) -> Option<Self> {
        let word = |at| elf::word(bytes, at);
        Some(Self {
            lds_bytes: word(0)?,
            scratch_bytes: word(4)?,
            argument_bytes: word(8)?,
            entry: address.wrapping_add(elf::little_endian(bytes, 16, 8)?),
            program_resources: [word(48)?, word(52)?, word(44)?],
            properties: word(56)? as u16,
            preload: (word(56)? >> 16) as u16,
        })
    }

    /// Vector registers, in granules whose size depends on the processor.
    pub fn vgpr_granules(&self) -> u32 {
        (self.program_resources[0] & 0x3f) + 1
    }

    /// Only meaningful before gfx10.
    pub fn sgprs(&self) -> u32 {
        ((self.program_resources[0] >> 6 & 0xf) + 1) * 8
    }

    /// Where AGPRs begin, on processors whose VGPRs and AGPRs share one file.
    pub fn first_agpr(&self) -> u32 {
        ((self.program_resources[2] & 0x3f) + 1) * 4
    }

    /// Rounding, denormals, clamping and IEEE mode, which change what instructions compute.
    pub fn float_mode(&self) -> u32 {
        self.program_resources[0] & 0x04af_f000
    }

    pub fn has_scratch(&self) -> bool {
        self.program_resources[1] & 1 != 0
    }

    pub fn dynamic_stack(&self) -> bool {
        self.properties & 1 << 11 != 0
    }
}

pub(crate) fn read(file: &File) -> Result<CodeObject, ReadError> {
    let version = u32::from(file.elf_header().e_ident.abi_version) + 2;
    if version < 4 {
        return Err(ReadError::Version(version));
    }
    let notes = metadata_notes(file)?;
    let descriptors = descriptors(file);
    let mut object = CodeObject {
        vendor: Vendor::Amd,
        target: String::new(),
        version,
        kernels: Vec::new(),
        printf_formats: Vec::new(),
        metadata_notes: notes.len(),
    };
    for note in &notes {
        if let Some((_, target)) = note["amdhsa.target"].as_str().and_then(|id| id.split_once("--")) {
            object.target = target.into();
        }
        object.kernels.extend(list(&note["amdhsa.kernels"]).iter().map(|map| kernel(map, &descriptors)));
        for entry in list(&note["amdhsa.printf"]) {
            let entry = text(entry).unwrap_or_default();
            let format = PrintfFormat::parse(&entry);
            object.printf_formats.push(format.ok_or(ReadError::Damaged(format!("printf format {entry:?}")))?);
        }
    }
    Ok(object)
}

fn metadata_notes(file: &File) -> Result<Vec<Value>, ReadError> {
    let mut maps = Vec::new();
    for section in file.elf_section_table().iter() {
        let Some(mut notes) = section.notes(LittleEndian, file.data())? else { continue };
        while let Some(note) = notes.next()? {
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == METADATA_NOTE {
                maps.push(rmpv::decode::read_value_with_max_depth(&mut note.desc(), METADATA_DEPTH)?);
            }
        }
    }
    Ok(maps)
}

fn descriptors<'a>(file: &File<'a>) -> HashMap<&'a str, Descriptor> {
    let descriptor = |symbol: object::read::elf::ElfSymbol64<'a, '_, LittleEndian>| {
        let name = symbol.name().ok().filter(|name| name.ends_with(".kd"))?;
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let bytes = section.data_range(symbol.address(), 64).ok()??;
        Some((name, Descriptor::parse(bytes, symbol.address())?))
    };
    // The loader sees only dynamic symbols, which a relocatable object lacks.
    let symbols =
        if file.dynamic_symbols().next().is_some() { file.dynamic_symbols() } else { file.symbols() };
    symbols.filter_map(descriptor).collect()
}

fn kernel(map: &Value, descriptors: &HashMap<&str, Descriptor>) -> Kernel {
    let figure = |key| number(&map[key]).unwrap_or(0);
    let (hidden_arguments, arguments) =
        list(&map[".args"]).iter().map(argument).partition(|argument| argument.kind.starts_with("hidden_"));
    let required: Vec<_> = list(&map[".reqd_workgroup_size"]).iter().filter_map(number).collect();
    Kernel {
        name: text(&map[".name"]).unwrap_or_default(),
        arguments,
        hidden_arguments,
        argument_bytes: figure(".kernarg_segment_size"),
        max_work_group_size: figure(".max_flat_workgroup_size"),
        required_work_group_size: required.try_into().ok(),
        wave_size: figure(".wavefront_size"),
        role: text(&map[".kind"]).filter(|kind| kind != "normal"),
        resources: Resources {
            vgprs: figure(".vgpr_count"),
            agprs: figure(".agpr_count"),
            sgprs: figure(".sgpr_count"),
            vgpr_spills: Some(figure(".vgpr_spill_count")),
            sgpr_spills: Some(figure(".sgpr_spill_count")),
            lds_bytes: figure(".group_segment_fixed_size"),
            scratch_bytes: figure(".private_segment_fixed_size"),
            dynamic_stack: map[".uses_dynamic_stack"].as_bool().unwrap_or(false),
        },
        descriptor: map[".symbol"].as_str().and_then(|symbol| descriptors.get(symbol).copied()),
    }
}

fn argument(map: &Value) -> Argument {
    Argument {
        kind: text(&map[".value_kind"]).unwrap_or_default(),
        offset: number(&map[".offset"]).unwrap_or(0),
        size: number(&map[".size"]).unwrap_or(0),
        name: text(&map[".name"]),
        type_name: text(&map[".type_name"]),
        address_space: text(&map[".address_space"]),
        access: text(&map[".access"]),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn number(value: &Value) -> Option<u32> {
    value.as_u64().map(|number| number.try_into().unwrap_or(u32::MAX))
}

fn text(value: &Value) -> Option<String> {
    value.as_slice().map(elf::text)
}
