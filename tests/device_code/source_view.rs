//! What LLVM's own readers tell of a code object's source, compared between two links.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use kiln_harness::{code_objects, llvm_tool, stdout, succeed};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use tempfile::NamedTempFile;

/// Every instruction starts at a multiple of this.
const WORD: usize = 4;
/// `s_getpc_b64`, less its register. The two literals after it are a distance, which differs between links.
const GET_PC: u32 = 0xbe80_1c00;
const REGISTER: u32 = 0x007f_0000;

pub struct SourceView {
    bytes: Vec<u8>,
    file: NamedTempFile,
}

/// A function's name and its instructions.
type Code = (String, Vec<u32>);

impl SourceView {
    /// Of the one code object in a file.
    pub fn of(path: &Path) -> Self {
        let [bytes] = code_objects(path).try_into().unwrap();
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, &bytes).unwrap();
        Self { bytes, file }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn dump(&self, options: &[&str]) -> String {
        stdout(&succeed(Command::new(llvm_tool(22, "llvm-dwarfdump")).args(options).arg(self.file.path())))
    }

    /// The addresses of each function's copies.
    fn functions(&self) -> BTreeMap<Code, Vec<u64>> {
        let (file, mut functions) =
            (object::File::parse(&self.bytes[..]).unwrap(), BTreeMap::<_, Vec<_>>::new());
        for symbol in
            file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.is_definition())
        {
            let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
            let bytes = section.data_range(symbol.address(), symbol.size()).unwrap().unwrap();
            let mut words: Vec<u32> =
                bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
            for at in 0..words.len().saturating_sub(4) {
                if words[at] & !REGISTER == GET_PC {
                    (words[at + 2], words[at + 4]) = (0, 0);
                }
            }
            functions.entry((symbol.name().unwrap().to_owned(), words)).or_default().push(symbol.address());
        }
        functions
    }

    /// For each address, its inlined frames: their functions, where those start, and the file, line and column.
    fn frames(&self, addresses: &[u64]) -> Vec<String> {
        let list = NamedTempFile::new().unwrap();
        std::fs::write(&list, addresses.iter().map(|address| format!("{address:#x}\n")).collect::<String>())
            .unwrap();
        let mut symbolizer = Command::new(llvm_tool(22, "llvm-symbolizer"));
        symbolizer.args(["--verbose", "--obj"]).arg(self.file.path()).stdin(list.reopen().unwrap());
        let text = stdout(&succeed(&mut symbolizer));
        let without_address = |frames: &str| {
            frames.lines().filter(|line| !line.contains("start address")).collect::<Vec<_>>().join("\n")
        };
        text.split_terminator("\n\n").map(without_address).collect()
    }

    /// Each entry that says where it was declared, with its names and its type's.
    fn declarations(&self) -> BTreeSet<String> {
        let wanted = ["DW_TAG_", "DW_AT_name", "DW_AT_linkage_name", "DW_AT_type", "DW_AT_decl_"];
        let summary = |entry: &str| {
            let lines = entry.lines().filter(|line| wanted.iter().any(|name| line.contains(name)));
            let words = lines.flat_map(str::split_whitespace).filter(|word| !word.contains("0x"));
            words.collect::<Vec<_>>().join(" ")
        };
        self.dump(&["--debug-info"])
            .split("\n\n")
            .filter(|entry| entry.contains("DW_AT_decl_line"))
            .map(summary)
            .collect()
    }

    /// Each file's name, with its checksum and its text if the line tables have them.
    fn files(&self) -> BTreeSet<String> {
        let tables = self.dump(&["--debug-line"]);
        let summary = |file: &str| {
            let fields = file.lines().skip(1).map(str::trim).take_while(|line| line.contains(": "));
            fields.filter(|field| !field.starts_with("dir_index")).collect::<Vec<_>>().join(" ")
        };
        tables.split("file_names[").skip(1).map(summary).collect()
    }
}

/// Fails unless what `ours` says of the source is what `stock` says. Returns the names of the functions whose
/// addresses it compared, which are those with the same instructions in both.
#[track_caller]
pub fn assert_same_source(stock: &Path, ours: &Path) -> BTreeSet<String> {
    let (stock, ours) = (SourceView::of(stock), SourceView::of(ours));
    let (originals, mut compared, mut pairs) = (stock.functions(), BTreeSet::new(), Vec::new());
    for (code, copies) in ours.functions() {
        let Some(original) = originals.get(&code) else { continue };
        let offsets = || (0..code.1.len()).map(|word| (word * WORD) as u64);
        pairs.extend(
            copies.iter().flat_map(|copy| offsets().map(move |offset| (original[0] + offset, copy + offset))),
        );
        compared.insert(code.0);
    }
    let (in_stock, in_ours): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    let (wanted, found) = (stock.frames(&in_stock), ours.frames(&in_ours));
    assert!(wanted.iter().any(|frames| !frames.contains("Line: 0")), "no address has a line");
    assert_eq!([wanted.len(), found.len()], [in_ours.len(); 2]);
    for ((wanted, found), address) in wanted.iter().zip(&found).zip(in_ours) {
        assert!(wanted == found, "{address:#x} is at\n{found}\nand in the stock link at\n{wanted}");
    }
    let (wanted, found) = (stock.declarations(), ours.declarations());
    let strange: Vec<_> = found.difference(&wanted).collect();
    assert!(
        strange.is_empty() && found.is_empty() == wanted.is_empty(),
        "the stock link has no {strange:#?}"
    );
    // A table has no checksums if one of its files lacks one, and ours may not list that file.
    let wanted = stock.files();
    for file in ours.files() {
        assert!(wanted.iter().any(|known| file.starts_with(known)), "the stock link has no {file}");
    }
    compared
}
