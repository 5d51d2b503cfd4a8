//! The assembly in bitcode: from each release's own writer, in older encodings, and under damage.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;
use std::process::Command;

use kiln_offload::bitcode::{SymbolTable, assembly, is_bitcode};

const RELEASES: [u32; 3] = [15, 19, 22];

const MODULE: &str = r#"
module asm ".text"
module asm "; caf\C3\A9"
@decoy = constant [8 x i8] c".incbin\00"
define i32 @first(i32 %x) !kind !0 {
  %sum = add i32 %x, 12345678
  %y = call i32 asm "v_mov_b32 $0, $1", "=v,v"(i32 %sum)
  ret i32 %y
}
define double @plain(double %x) {
  %y = fmul double %x, 1.5
  ret double %y
}
define void @last() {
  call void asm sideeffect ".incbin \22table\22", ""()
  ret void
}
!0 = !{!".include"}
"#;
const PIECES: [&str; 3] = [".text\n; café\n", "v_mov_b32 $0, $1", ".incbin \"table\""];

fn run(release: u32, folder: &Path, line: &str) {
    let mut words = line.split(' ');
    let program = format!("/usr/lib/llvm-{release}/bin/{}", words.next().unwrap());
    let output = Command::new(program).args(words).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
}

fn assemble(release: u32, triple: &str, text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.ll"), format!("target triple = \"{triple}\"\n{text}")).unwrap();
    run(release, folder.path(), "opt a.ll -o a.bc");
    fs::read(folder.path().join("a.bc")).unwrap()
}

fn pieces(bitcode: &[u8]) -> Vec<String> {
    assembly(bitcode).unwrap().into_iter().map(|piece| String::from_utf8(piece).unwrap()).collect()
}

#[test]
fn each_release_gives_its_assembly_and_nothing_else() {
    for release in RELEASES {
        assert_eq!(pieces(&assemble(release, "amdgcn-amd-amdhsa", MODULE)), PIECES);
        assert!(pieces(&assemble(release, "amdgcn-amd-amdhsa", "@a = global i32 1")).is_empty());
    }
}

#[test]
fn a_wrapped_file_is_bitcode_too() {
    let wrapped = assemble(19, "x86_64-apple-macosx", &MODULE.replace("; caf", "# caf"));
    assert!(!wrapped.starts_with(b"BC") && is_bitcode(&wrapped));
    assert_eq!(pieces(&wrapped)[1..], PIECES[1..]);
    assert_eq!(SymbolTable::read(&wrapped).unwrap().unwrap().triple, "x86_64-apple-macosx");
}

#[test]
fn every_module_of_a_file_is_read() {
    let folder = tempfile::tempdir().unwrap();
    for (name, release, text) in [("a", 15, MODULE), ("b", 22, ""), ("c", 19, "module asm \".data\"")] {
        fs::write(folder.path().join(name), assemble(release, "amdgcn-amd-amdhsa", text)).unwrap();
    }
    run(22, folder.path(), "llvm-cat -b a b c -o all");
    assert_eq!(pieces(&fs::read(folder.path().join("all")).unwrap()), [&PIECES[..], &[".data\n"]].concat());
}

#[test]
fn a_vendors_library_gives_what_its_text_shows() {
    let library = format!("/usr/lib/{}-linux-gnu/amdgcn/bitcode/ockl.bc", std::env::consts::ARCH);
    let folder = tempfile::tempdir().unwrap();
    for release in RELEASES {
        run(release, folder.path(), &format!("opt {library} -o a.bc"));
        run(release, folder.path(), "llvm-dis a.bc");
        let text = fs::read_to_string(folder.path().join("a.ll")).unwrap();
        let calls = text.lines().filter_map(|line| line.split_once(" asm ")?.1.split('"').nth(1));
        let mut shown: Vec<_> = calls.map(|call| call.replace("\\0A", "\n").replace("\\09", "\t")).collect();
        let mut found = pieces(&fs::read(folder.path().join("a.bc")).unwrap());
        for list in [&mut shown, &mut found] {
            list.sort();
            list.dedup();
        }
        assert!(!shown.is_empty());
        assert_eq!(found, shown);
    }
}

/// Writes what today's releases read but don't write.
#[derive(Default)]
struct Stream(Vec<bool>);

impl Stream {
    const ID_WIDTH: u32 = 4;

    fn fixed(mut self, width: u32, values: &[u64]) -> Self {
        self.0.extend(values.iter().flat_map(|value| (0..width).map(move |bit| value >> bit & 1 == 1)));
        self
    }

    fn variable(self, width: u32, value: u64) -> Self {
        let more = 1 << (width - 1);
        match value / more {
            0 => self.fixed(width, &[value]),
            rest => self.fixed(width, &[value % more + more]).variable(width, rest),
        }
    }

    fn id(self, id: u64) -> Self {
        self.fixed(Self::ID_WIDTH, &[id])
    }

    fn align(mut self) -> Self {
        self.0.resize(self.0.len().next_multiple_of(32), false);
        self
    }

    fn record(self, code: u64, operands: &[u64]) -> Self {
        let opening = self.id(3).variable(6, code).variable(6, operands.len() as u64);
        operands.iter().fold(opening, |stream, &operand| stream.variable(6, operand))
    }

    /// Defines an abbreviation: the literal `code`, then fields of encodings that take no width.
    fn abbreviation(self, code: u64, encodings: &[u64]) -> Self {
        let opening = self.id(2).variable(5, 1 + encodings.len() as u64).fixed(1, &[1]).variable(8, code);
        encodings.iter().fold(opening, |stream, encoding| stream.fixed(4, &[encoding << 1]))
    }

    fn block(self, id: u64, body: Self) -> Self {
        self.id(1).entered(id, body)
    }

    fn entered(self, id: u64, body: Self) -> Self {
        let body = body.id(0).align().0;
        let opening = self.variable(8, id).variable(4, Self::ID_WIDTH.into()).align();
        Self([opening.fixed(32, &[body.len() as u64 / 32]).0, body].concat())
    }

    fn into_module(self) -> Vec<u8> {
        let file = Self::default().fixed(32, &[0xdec0_4342]).fixed(2, &[1]).entered(8, self);
        file.0.chunks(8).map(|bits| bits.iter().rfold(0, |byte, &bit| byte << 1 | u8::from(bit))).collect()
    }
}

#[test]
fn older_records_and_abbreviated_ones_are_read() {
    let new = Stream::default;
    let (array, char6, blob) = (3, 4, 5);
    let old_constants = [(18, b'a'), (23, b'b'), (28, b'c')]
        .iter()
        .fold(new(), |stream, &(code, text)| stream.record(code, &[1, 1, text.into(), 1, b'v'.into()]));
    let as_blob = new().id(4).variable(6, 5).align().fixed(8, &[7, 1, 1, b'd'.into(), 0]).align();
    let module = new()
        .block(0, new().record(1, &[11]).abbreviation(30, &[blob]))
        .abbreviation(4, &[array, char6])
        .id(4)
        .variable(6, 3)
        .fixed(6, &[62, 0, 63])
        .record(8, &[0, 0, 0])
        .block(11, old_constants)
        .block(12, new().record(4, &[1]).record(30, &[1]).block(11, as_blob));
    assert_eq!(pieces(&module.into_module()), [".a_", "a", "b", "c", "d"]);
}

#[test]
fn what_could_hide_assembly_is_refused() {
    let new = Stream::default;
    for (what, module) in [
        ("a text longer than its record", new().block(11, new().record(30, &[0, 0, 9, 1, 0]))),
        ("a text shorter than its record", new().block(11, new().record(30, &[0, 0, 0, 0, 1, 0]))),
        ("an early end", new().id(0).align().record(4, &[1])),
        ("an unknown abbreviation", new().id(4)),
        ("an array of nothing", new().abbreviation(4, &[3])),
        ("a function in a function", new().block(12, new().block(12, new()))),
        ("a definition whose body is another block", new().record(8, &[0, 0, 0]).block(4, new())),
        ("two sets of abbreviations", new().block(0, new()).block(0, new())),
    ] {
        assert!(assembly(&module.into_module()).is_err(), "{what}");
    }
    assert!(assembly(&new().into_module()).unwrap().is_empty());
    assert!(assembly(b"BC\xc0\xde").is_err() && assembly(b"\x7fELF").is_err());
}

#[test]
fn damage_never_panics_or_hides_what_llvm_still_reads() {
    let original = assemble(19, "amdgcn-amd-amdhsa", MODULE);
    for length in 0..original.len() {
        assert!(assembly(&original[..length]).map_or(true, |found| found.len() == PIECES.len()), "{length}");
    }

    let folder = tempfile::tempdir().unwrap();
    let (mut random, mut refused, mut judged) = (fastrand::Rng::with_seed(1), 0, 0);
    for round in 0..3000 {
        let mut file = original.clone();
        file[random.usize(..original.len())] ^= 1 << random.u8(..8);
        let Ok(found) = assembly(&file) else {
            refused += 1;
            continue;
        };
        if !found.iter().any(|piece| piece == PIECES[2].as_bytes()) {
            judged += 1;
            fs::write(folder.path().join("a.bc"), file).unwrap();
            let mut disassembler = Command::new("/usr/lib/llvm-19/bin/llvm-dis");
            let text = disassembler.args(["a.bc", "-o", "-"]).current_dir(&folder).output().unwrap().stdout;
            assert!(!String::from_utf8_lossy(&text).contains(r#"".incbin \22table\22""#), "round {round}");
        }
    }
    assert!(refused > 100 && judged > 10, "{refused} refused, {judged} judged");
}
