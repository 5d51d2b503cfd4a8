//! A code object's functions and variables, and what refers to what.

use std::collections::{BTreeMap, BTreeSet};

use object::{
    Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SectionIndex, SectionKind,
};

use crate::elf::{self, File};
use crate::{CodeObject, Processor, ReadError, Vendor, amd_code};

/// A cubin's sections have no addresses, so each is given one: its index, shifted by this.
const CUBIN_SECTION_SHIFT: u32 = 32;

#[derive(Clone, Debug, Default)]
pub struct Image<'a> {
    pub sections: Vec<Section<'a>>,
    /// Sorted by address.
    pub symbols: Vec<Symbol>,
    /// What the loader must supply.
    pub imports: BTreeSet<String>,
    /// The places in data where the loader writes an address, and that address.
    pub pointers: BTreeMap<u64, u64>,
    /// By address, kernels included.
    pub functions: BTreeMap<u64, Function>,
}

#[derive(Clone, Debug)]
pub struct Section<'a> {
    pub name: String,
    pub address: u64,
    pub size: u64,
    /// Empty when the section is all zeros.
    pub bytes: &'a [u8],
    pub kind: SymbolKind,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Symbol {
    pub address: u64,
    pub size: u64,
    /// Whether the host can look it up.
    pub exported: bool,
    pub name: String,
    pub kind: SymbolKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SymbolKind {
    Function,
    Constant,
    Variable,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    /// The instructions, with the addresses in them blanked.
    pub code: Vec<u8>,
    /// Those addresses in order, less the function's own.
    pub references: Vec<u64>,
    /// The imports that it calls, such as `vprintf`.
    pub imports: BTreeSet<String>,
    pub makes_calls: bool,
}

impl<'a> Image<'a> {
    /// `object` must have been read from `bytes`.
    pub fn read(bytes: &'a [u8], object: &CodeObject) -> Result<Self, ReadError> {
        let reader = Reader { file: File::parse(bytes)?, vendor: object.vendor };
        let mut image = Self::default();
        reader.sections(&mut image)?;
        reader.symbols(&mut image)?;
        image.add_functions(object.processor());
        match object.vendor {
            Vendor::Amd => reader.dynamic_relocations(&mut image),
            Vendor::Nvidia => reader.cubin_relocations(&mut image)?,
        }
        Ok(image)
    }

    fn add_functions(&mut self, processor: Option<Processor>) {
        for symbol in self.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function) {
            let bytes = self.bytes_from(symbol.address);
            let code = bytes[..bytes.len().min(symbol.size as usize)].to_vec();
            let mut function = Function { name: symbol.name.clone(), code, ..Function::default() };
            if let Some(Processor::Amd { generation, .. }) = processor {
                function.makes_calls = amd_code::makes_calls(&function.code, generation);
                function.references =
                    amd_code::take_references(&mut function.code, symbol.address, generation);
                function.references.retain(|&address| !symbol.contains(address));
            }
            self.functions.insert(symbol.address, function);
        }
    }

    pub fn section_at(&self, address: u64) -> Option<&Section<'a>> {
        let before = self.sections.partition_point(|section| section.address <= address);
        self.sections[..before].last().filter(|section| address - section.address < section.size)
    }

    /// The symbol that covers `address`; of several, one that is exported.
    pub fn symbol_at(&self, address: u64) -> Option<&Symbol> {
        let before = self.symbols.partition_point(|symbol| symbol.address <= address);
        self.symbols[..before].last().filter(|symbol| symbol.contains(address))
    }

    /// The stored bytes from `address` to the end of its section.
    pub fn bytes_from(&self, address: u64) -> &'a [u8] {
        let bytes = |section: &Section<'a>| section.bytes.get((address - section.address) as usize..);
        self.section_at(address).and_then(bytes).unwrap_or_default()
    }

    /// A variable's initial value, less any zeros at its end.
    pub fn initial_value(&self, symbol: &Symbol) -> &'a [u8] {
        let bytes = self.bytes_from(symbol.address);
        let bytes = &bytes[..bytes.len().min(symbol.size as usize)];
        &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
    }

    /// The C string at `address`, if there is one.
    pub fn text_at(&self, address: u64) -> Option<&'a str> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.bytes_from(address)).ok()?.to_str().ok()?;
        let readable = text.chars().all(|letter| !letter.is_control() || "\n\t\r\x1b".contains(letter));
        (readable && text.len() > 1).then_some(text)
    }

    /// Every address that the function at `entry` leads to through code and initialised data, its
    /// own included. A pointer that is stored at run time is not followed.
    pub fn reach(&self, entry: u64) -> BTreeSet<u64> {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![entry]);
        while let Some(address) = pending.pop() {
            if !reached.insert(address) {
                continue;
            }
            if let Some(function) = self.functions.get(&address) {
                pending.extend(&function.references);
            } else {
                let (start, size) =
                    self.symbol_at(address).map_or((address, 8), |symbol| (symbol.address, symbol.size));
                pending
                    .extend(self.pointers.range(start..start.saturating_add(size)).map(|(_, target)| target));
            }
        }
        reached
    }
}

impl Symbol {
    pub fn contains(&self, address: u64) -> bool {
        address.checked_sub(self.address).is_some_and(|offset| offset < self.size.max(1))
    }
}

struct Reader<'a> {
    file: File<'a>,
    vendor: Vendor,
}

impl<'a> Reader<'a> {
    fn address(&self, section: SectionIndex, stated: u64) -> u64 {
        match self.vendor {
            Vendor::Amd => stated,
            Vendor::Nvidia => stated.wrapping_add((section.0 as u64) << CUBIN_SECTION_SHIFT),
        }
    }

    fn sections(&self, image: &mut Image<'a>) -> Result<(), ReadError> {
        for section in self.file.sections().filter(|section| section.size() > 0) {
            let name = elf::text(section.name_bytes()?);
            let kind = match section.kind() {
                SectionKind::Text => SymbolKind::Function,
                SectionKind::ReadOnlyData | SectionKind::ReadOnlyString => SymbolKind::Constant,
                _ if [".data.rel.ro", ".got", ".init_array", ".fini_array"].contains(&&*name) => {
                    SymbolKind::Constant
                }
                SectionKind::Data | SectionKind::UninitializedData => SymbolKind::Variable,
                _ => continue,
            };
            let address = self.address(section.index(), section.address());
            image.sections.push(Section {
                name,
                address,
                size: section.size(),
                bytes: section.data()?,
                kind,
            });
        }
        image.sections.sort_by_key(|section| section.address);
        Ok(())
    }

    fn symbols(&self, image: &mut Image) -> Result<(), ReadError> {
        let dynamic = self.file.dynamic_symbols().map(|symbol| (symbol, true));
        let all =
            self.file.symbols().map(|symbol| (symbol, self.vendor == Vendor::Nvidia && symbol.is_global()));
        let mut seen = BTreeSet::new();
        for (symbol, exported) in dynamic.chain(all) {
            let name = elf::text(symbol.name_bytes()?);
            if symbol.is_undefined() && exported {
                image.imports.insert(name);
            } else if let Some(index) = symbol.section_index()
                && matches!(symbol.kind(), object::SymbolKind::Text | object::SymbolKind::Data)
                && let address = self.address(index, symbol.address())
                && let Some(&Section { kind, .. }) = image.section_at(address)
                && seen.insert((address, name.clone()))
            {
                image.symbols.push(Symbol { address, size: symbol.size(), exported, name, kind });
            }
        }
        image.symbols.sort();
        Ok(())
    }

    fn dynamic_relocations(&self, image: &mut Image) {
        let table = self.file.dynamic_symbol_table();
        for (place, relocation) in self.file.dynamic_relocations().into_iter().flatten() {
            let base = match relocation.target() {
                RelocationTarget::Symbol(index) => table
                    .and_then(|table| table.symbol_by_index(index).ok())
                    .map_or(0, |symbol| symbol.address()),
                _ => 0,
            };
            image.pointers.insert(place, base.wrapping_add_signed(relocation.addend()));
        }
    }

    /// The driver finishes a cubin's link, so its code still has relocations.
    fn cubin_relocations(&self, image: &mut Image) -> Result<(), ReadError> {
        for section in self.file.sections() {
            let mut relocations: Vec<_> = section.relocations().collect();
            relocations.sort_by_key(|(offset, _)| *offset);
            for (offset, relocation) in relocations {
                let RelocationTarget::Symbol(index) = relocation.target() else { continue };
                let (symbol, place) =
                    (self.file.symbol_by_index(index)?, self.address(section.index(), offset));
                let target = symbol.section_index().map(|index| {
                    self.address(index, symbol.address()).wrapping_add_signed(relocation.addend())
                });
                match (image.section_at(place).map(|section| section.kind), target) {
                    (Some(SymbolKind::Function), _) => {
                        let Some((&start, function)) = image.functions.range_mut(..=place).next_back() else {
                            continue;
                        };
                        match target {
                            None => _ = function.imports.insert(elf::text(symbol.name_bytes()?)),
                            // A call stores its own return address.
                            Some(target) if target.wrapping_sub(start) < function.code.len() as u64 => {
                                function.makes_calls = true;
                            }
                            Some(target) => function.references.push(target),
                        }
                    }
                    (Some(_), Some(target)) => _ = image.pointers.insert(place, target),
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
