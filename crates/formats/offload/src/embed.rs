//! The host object that holds a finished bundle.
//!
//! The driver describes it in a dozen lines of assembly: a section, the bundle by `.incbin`, and
//! the `__hip_fatbin*` and `__hip_gpubin_handle*` symbols that the host objects refer to. Which
//! symbols, and how visible, changes between releases. So kiln follows the driver's own script, with
//! an assembler that knows only those few directives and refuses any other.

use std::collections::HashMap;
use std::io::{self, Write};

use object::write::{Object, SectionId, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, elf};

use crate::Error;

/// The largest `.zero` or alignment.
const MOST_PADDING: u64 = 1 << 16;

#[derive(Default)]
struct Attributes {
    binding: Option<Binding>,
    protected: bool,
    object: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Binding {
    Global,
    Weak,
}

struct Assembler<'a> {
    object: Object<'a>,
    section: Option<SectionId>,
    /// Waits for the next label or data.
    alignment: u64,
    /// The greatest so far in each section.
    alignments: HashMap<SectionId, u64>,
    labels: Vec<(&'a str, SectionId, u64)>,
    aliases: Vec<(&'a str, &'a str)>,
    attributes: HashMap<&'a str, Attributes>,
}

/// It borrows the bundle, which is large enough for each copy to show in a link's time.
#[derive(Debug)]
pub struct HostObject<'a>(Object<'a>);

impl HostObject<'_> {
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        self.0.write_stream(out).map_err(|error| io::Error::other(error.to_string()))
    }
}

/// Assembles `script` for a host. Every `.incbin` stands for `included`, whatever it names.
pub fn assemble<'a>(script: &'a str, host_triple: &str, included: &'a [u8]) -> Result<HostObject<'a>, Error> {
    let (architecture, endianness) = match host_triple.split('-').next() {
        _ if !host_triple.contains("-linux") => None,
        Some("x86_64") => Some((Architecture::X86_64, Endianness::Little)),
        Some("aarch64") => Some((Architecture::Aarch64, Endianness::Little)),
        Some("powerpc64le" | "ppc64le") => Some((Architecture::PowerPc64, Endianness::Little)),
        Some("powerpc64" | "ppc64") => Some((Architecture::PowerPc64, Endianness::Big)),
        _ => None,
    }
    .ok_or_else(|| Error::Unsupported(format!("host {host_triple}")))?;

    let mut assembler = Assembler {
        object: Object::new(BinaryFormat::Elf, architecture, endianness),
        section: None,
        alignment: 1,
        alignments: HashMap::new(),
        labels: Vec::new(),
        aliases: Vec::new(),
        attributes: HashMap::new(),
    };
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        assembler.line(line, included).ok_or_else(|| Error::Unsupported(format!("assembly `{line}`")))?;
    }
    assembler.finish().ok_or(Error::Corrupt("embedding script"))
}

impl<'a> Assembler<'a> {
    fn line(&mut self, line: &'a str, included: &'a [u8]) -> Option<()> {
        if line.contains('\0') {
            return None;
        }
        if let Some(label) = line.strip_suffix(':') {
            let offset = self.append(&[])?;
            self.labels.push((label, self.section?, offset));
            return Some(());
        }
        let (directive, operands) = line.split_once(' ')?;
        let operands: Vec<_> = operands.split(',').map(str::trim).collect();
        let padding = |size: u64| (size <= MOST_PADDING).then_some(size);
        match (directive, &operands[..]) {
            (".section", &[name, flags] | &[name, flags, "@progbits"]) => {
                let kind = match flags {
                    "\"a\"" => SectionKind::ReadOnlyData,
                    "\"aw\"" => SectionKind::Data,
                    "\"\"" => SectionKind::Other,
                    _ => return None,
                };
                self.section = Some(self.object.add_section(Vec::new(), name.into(), kind));
            }
            (".globl", &[name]) => self.attributes.entry(name).or_default().binding = Some(Binding::Global),
            (".weak", &[name]) => self.attributes.entry(name).or_default().binding = Some(Binding::Weak),
            (".protected", &[name]) => self.attributes.entry(name).or_default().protected = true,
            (".type", &[name, "@object"]) => self.attributes.entry(name).or_default().object = true,
            (".set", &[alias, label]) => self.aliases.push((alias, label)),
            (".p2align", &[power]) => self.alignment = padding(1_u64.checked_shl(power.parse().ok()?)?)?,
            (".zero", &[size]) => drop(self.append(&vec![0; padding(size.parse().ok()?)? as usize])?),
            (".incbin", [.., last]) if last.ends_with('"') => self.include(included)?,
            _ => return None,
        }
        Some(())
    }

    fn append(&mut self, data: &[u8]) -> Option<u64> {
        let alignment = std::mem::replace(&mut self.alignment, 1);
        let greatest = self.alignments.entry(self.section?).or_insert(1);
        *greatest = alignment.max(*greatest);
        Some(self.object.append_section_data(self.section?, data, alignment))
    }

    fn include(&mut self, data: &'a [u8]) -> Option<()> {
        if self.append(&[])? == 0 {
            self.object.set_section_data(self.section?, data, *self.alignments.get(&self.section?)?);
        } else {
            self.append(data)?;
        }
        Some(())
    }

    fn finish(mut self) -> Option<HostObject<'a>> {
        let places: HashMap<_, _> =
            self.labels.iter().map(|&(label, section, offset)| (label, (section, offset))).collect();
        for (name, label) in self.labels.iter().map(|&(label, ..)| (label, label)).chain(self.aliases) {
            let (&(section, value), attributes) = (places.get(label)?, self.attributes.get(name)?);
            let weak = attributes.binding? == Binding::Weak;
            // An alias has its label's type, but a visibility of its own.
            let kind = if self.attributes.get(label)?.object { elf::STT_OBJECT } else { elf::STT_NOTYPE };
            let visibility = if attributes.protected { elf::STV_PROTECTED } else { elf::STV_DEFAULT };
            self.object.add_symbol(Symbol {
                name: name.into(),
                value,
                size: 0,
                kind: object::SymbolKind::Data,
                scope: object::SymbolScope::Dynamic,
                weak,
                section: SymbolSection::Section(section),
                flags: SymbolFlags::Elf {
                    st_info: elf::SymbolInfo::new(if weak { elf::STB_WEAK } else { elf::STB_GLOBAL }, kind),
                    st_other: visibility.into(),
                },
            });
        }
        Some(HostObject(self.object))
    }
}
