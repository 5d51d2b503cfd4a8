//! An AMD code object describes each kernel twice. The runtime reads a MessagePack map in an ELF
//! note; the hardware reads a 64-byte descriptor at the symbol `KERNEL.kd`. LLVM's "User Guide for
//! AMDGPU Backend" specifies both.

use std::collections::HashMap;

use object::read::elf::SectionHeader;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};
use serde::Deserialize;

use crate::elf::{self, File};
use crate::{Argument, CodeObject, Descriptor, Kernel, PrintfFormat, ReadError, Resources, Vendor};

const METADATA_NOTE: u32 = 32;
const METADATA_DEPTH: usize = 32;

/// Text is borrowed as bytes, since a symbol need not be UTF-8.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata<'a> {
    #[serde(rename = "amdhsa.target")]
    target: &'a str,
    #[serde(rename = "amdhsa.kernels", borrow)]
    kernels: Vec<KernelMetadata<'a>>,
    #[serde(rename = "amdhsa.printf", borrow)]
    printf: Vec<&'a [u8]>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KernelMetadata<'a> {
    #[serde(rename = ".name")]
    name: &'a [u8],
    #[serde(rename = ".symbol")]
    symbol: &'a [u8],
    #[serde(rename = ".kind", borrow)]
    kind: Option<&'a [u8]>,
    #[serde(rename = ".args", borrow)]
    arguments: Vec<ArgumentMetadata<'a>>,
    #[serde(rename = ".kernarg_segment_size")]
    argument_bytes: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_work_group_size: u32,
    #[serde(rename = ".reqd_workgroup_size")]
    required_work_group_size: Option<[u32; 3]>,
    #[serde(rename = ".wavefront_size")]
    wave_size: u32,
    #[serde(rename = ".vgpr_count")]
    vector_registers: u32,
    #[serde(rename = ".agpr_count")]
    agprs: u32,
    #[serde(rename = ".sgpr_count")]
    sgprs: u32,
    #[serde(rename = ".vgpr_spill_count")]
    vgpr_spills: u32,
    #[serde(rename = ".sgpr_spill_count")]
    sgpr_spills: u32,
    #[serde(rename = ".group_segment_fixed_size")]
    lds_bytes: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    scratch_bytes: u64,
    #[serde(rename = ".uses_dynamic_stack")]
    dynamic_stack: Flag,
}

/// LLVM writes a boolean, or a number where it works the value out as an expression.
#[derive(Deserialize)]
#[serde(untagged)]
enum Flag {
    Boolean(bool),
    Number(u64),
}

impl Default for Flag {
    fn default() -> Self {
        Self::Boolean(false)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ArgumentMetadata<'a> {
    #[serde(rename = ".value_kind")]
    kind: &'a [u8],
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".size")]
    size: u32,
    #[serde(rename = ".name", borrow)]
    name: Option<&'a [u8]>,
    #[serde(rename = ".type_name", borrow)]
    type_name: Option<&'a [u8]>,
    #[serde(rename = ".address_space", borrow)]
    address_space: Option<&'a [u8]>,
    #[serde(rename = ".access", borrow)]
    access: Option<&'a [u8]>,
}

pub(crate) fn read(file: &File) -> Result<CodeObject, ReadError> {
    let version = u32::from(file.elf_header().e_ident.abi_version) + 2;
    // What lld makes of no input states no version, and has nothing to misread.
    if version < 4 && file.section_by_name(".text").is_some() {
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
        // It follows a triple of four parts, of which the last may be empty.
        if let Some(target) = note.target.splitn(5, '-').nth(4) {
            object.target = target.into();
        }
        object.kernels.extend(note.kernels.iter().map(|metadata| kernel(metadata, &descriptors)));
        for entry in note.printf.iter().copied().map(elf::text) {
            let format = PrintfFormat::parse(&entry);
            object.printf_formats.push(format.ok_or(ReadError::Damaged(format!("printf format {entry:?}")))?);
        }
    }
    Ok(object)
}

fn metadata_notes<'a>(file: &File<'a>) -> Result<Vec<Metadata<'a>>, ReadError> {
    let mut maps = Vec::new();
    for section in file.elf_section_table().iter() {
        let Some(mut notes) = section.notes(LittleEndian, file.data())? else { continue };
        while let Some(note) = notes.next()? {
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == METADATA_NOTE {
                let mut reader = rmp_serde::Deserializer::from_read_ref(note.desc());
                reader.set_max_depth(METADATA_DEPTH);
                maps.push(Metadata::deserialize(&mut reader)?);
            }
        }
    }
    Ok(maps)
}

fn descriptors<'a>(file: &File<'a>) -> HashMap<&'a [u8], Descriptor> {
    let descriptor = |symbol: object::read::elf::ElfSymbol64<'a, '_, LittleEndian>| {
        let name = symbol.name_bytes().ok().filter(|name| name.ends_with(b".kd"))?;
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let bytes = section.data_range(symbol.address(), 64).ok()??;
        Some((name, Descriptor::parse(bytes, symbol.address())?))
    };
    // The loader sees only dynamic symbols, which a relocatable object lacks.
    let symbols =
        if file.dynamic_symbols().next().is_some() { file.dynamic_symbols() } else { file.symbols() };
    symbols.filter_map(descriptor).collect()
}

fn kernel(metadata: &KernelMetadata, descriptors: &HashMap<&[u8], Descriptor>) -> Kernel {
    let (hidden_arguments, arguments) =
        metadata.arguments.iter().map(argument).partition(|argument| argument.kind.starts_with("hidden_"));
    Kernel {
        name: elf::text(metadata.name),
        arguments,
        hidden_arguments,
        argument_bytes: metadata.argument_bytes,
        max_work_group_size: metadata.max_work_group_size,
        required_work_group_size: metadata.required_work_group_size,
        wave_size: metadata.wave_size,
        role: metadata.kind.map(elf::text).filter(|kind| kind != "normal"),
        resources: Resources {
            vector_registers: metadata.vector_registers,
            agprs: metadata.agprs,
            sgprs: metadata.sgprs,
            vgpr_spills: Some(metadata.vgpr_spills),
            sgpr_spills: Some(metadata.sgpr_spills),
            lds_bytes: metadata.lds_bytes,
            scratch_bytes: metadata.scratch_bytes.try_into().unwrap_or(u32::MAX),
            dynamic_stack: matches!(metadata.dynamic_stack, Flag::Boolean(true) | Flag::Number(1..)),
        },
        descriptor: descriptors.get(metadata.symbol).copied(),
    }
}

fn argument(metadata: &ArgumentMetadata) -> Argument {
    Argument {
        kind: elf::text(metadata.kind),
        offset: metadata.offset,
        size: metadata.size,
        name: metadata.name.map(elf::text),
        type_name: metadata.type_name.map(elf::text),
        address_space: metadata.address_space.map(elf::text),
        access: metadata.access.map(elf::text),
    }
}
