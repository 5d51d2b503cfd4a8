//! What a split link's output must share with the stock link's.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

/// The kernel whose instructions nothing but the options can change.
const SELF_CONTAINED_KERNEL: &str = "alone";

/// `None` if the stock file has no device code that can be read.
pub fn faults(stock: &[u8], ours: &[u8], scratch: &Path) -> Option<Vec<String>> {
    let folder = tempfile::tempdir_in(scratch).unwrap();
    let [stock_found, our_found] = [("stock", stock), ("kiln", ours)].map(|(name, bytes)| {
        fs::write(folder.path().join(name), bytes).unwrap();
        kiln_inspect::find(&folder.path().join(name))
    });
    let stock_found = stock_found.ok()?;
    let stock_code = stock_found.read().ok()?;
    let our_code = match our_found.as_ref().map(|found| found.read()) {
        Ok(Ok(code)) => code,
        Ok(Err(ref error)) | Err(&ref error) => return Some(vec![format!("{error:#}")]),
    };
    let comparison = kiln_inspect::compare(&stock_code, &our_code);
    let mut faults = comparison.faults.clone();
    let changed = comparison.kernels().filter(|kernel| !kernel.identical_instructions);
    let changed = changed.filter(|kernel| kernel.name == SELF_CONTAINED_KERNEL);
    faults.extend(changed.map(|kernel| format!("`{}` has other instructions", kernel.name)));

    // A cubin's sections and symbols are its units' too.
    let amd = stock_code.iter().zip(&our_code).filter(|(stock, _)| stock.object.target.starts_with("gfx"));
    let files: BTreeSet<_> =
        amd.map(|(stock, ours)| (stock.bytes, ours.bytes)).chain([(stock, ours)]).collect();
    for (stock, ours) in files {
        let (stock, ours) = (outline(stock), outline(ours));
        faults.extend(stock.difference(&ours).map(|fact| format!("kiln's lacks {fact}")));
        faults.extend(ours.difference(&stock).map(|fact| format!("only kiln's has {fact}")));
    }
    Some(faults)
}

/// What a linker's options do to an ELF file, apart from its addresses and local symbols.
fn outline(bytes: &[u8]) -> BTreeSet<String> {
    let Ok(file) = ElfFile64::<Endianness>::parse(bytes) else { return BTreeSet::new() };
    let (header, endian) = (file.elf_header(), file.endian());
    let mut facts = BTreeSet::from([
        format!("type {:?}, with flags {:?}", header.e_type(endian), header.e_flags(endian)),
        format!("{} entry point", if file.entry() == 0 { "no" } else { "an" }),
    ]);
    // lld pads to the end of a page, so whether there is any padding depends on the images' sizes.
    let sections = file.sections().filter(|section| section.name() != Ok(".relro_padding"));
    for section in sections.filter(|section| section.size() > 0) {
        facts.insert(format!("section {} {:?}", section.name().unwrap_or_default(), section.flags()));
    }
    for segment in file.elf_program_headers() {
        let (kind, flags) = (segment.p_type(endian), segment.p_flags(endian));
        facts.insert(format!("segment {kind:?} {flags:?}, aligned to {}", segment.p_align(endian)));
        for entry in segment.dynamic(endian, bytes).ok().flatten().unwrap_or_default() {
            let strings = file.elf_dynamic_symbol_table().strings();
            let text = entry.is_string(endian).then(|| entry.string(endian, strings).ok()).flatten();
            facts.insert(format!(
                "dynamic entry {:?} {}",
                entry.d_tag(endian),
                text.unwrap_or_default().escape_ascii()
            ));
        }
    }
    for (table, symbols) in [("symbol", file.symbols()), ("dynamic symbol", file.dynamic_symbols())] {
        for symbol in symbols.filter(ObjectSymbol::is_global) {
            let state = if symbol.is_undefined() { "undefined" } else { "defined" };
            facts.insert(format!(
                "{state} {table} {} {:?}",
                symbol.name().unwrap_or_default(),
                symbol.flags()
            ));
        }
    }
    facts
}
