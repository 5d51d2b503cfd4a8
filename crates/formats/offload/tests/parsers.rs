//! Each format against the toolchain's own files, then under seeded damage.
//!
//! `KILN_FUZZ_ROUNDS=1000000 cargo test -p kiln-offload` damages each file that often.
#![allow(clippy::unwrap_used)]

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use bytes::Bytes;
use kiln_offload::bundle::{self, Entry};
use kiln_offload::compressed::{self, Format, Method};
use kiln_offload::{archive, binary, bitcode, embed, has_device_code, response_file};

const SOURCE: &str = "__attribute__((device)) int helper(int);
    __attribute__((device, weak)) int twice(int x) { return 2 * helper(x); }";

fn run(folder: &Path, line: &str) -> String {
    let mut words = line.split(' ');
    let program = Path::new("/usr/lib/llvm-19/bin").join(words.next().unwrap());
    let output = Command::new(program).args(words).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

struct Samples {
    sections: Bytes,
    table: Bytes,
    compressed: Bytes,
    offloading: Bytes,
    host_bitcode: Bytes,
    archive: Bytes,
}

static SAMPLES: LazyLock<Samples> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.hip"), SOURCE).unwrap();
    let read = |name: &str| Bytes::from(fs::read(folder.path().join(name)).unwrap());
    let compile = |flags: &str| {
        let common = "-c a.hip -fgpu-rdc -cuid=1 -nogpuinc -nogpulib --offload-arch=gfx90a,gfx906";
        run(folder.path(), &format!("clang++ {common} {flags}"));
        read("a.o")
    };
    Samples {
        table: compile("-flto"),
        compressed: compile("-flto --offload-compress"),
        offloading: compile("--offload-new-driver"),
        host_bitcode: compile("--offload-new-driver -flto"),
        sections: compile("-O0"),
        archive: {
            run(folder.path(), "llvm-ar qc a.a a.o a.o");
            read("a.a")
        },
    }
});

fn device_code(file: &Bytes) -> Vec<Bytes> {
    let contents = bundle::read(file).unwrap();
    let entries = contents.entries().iter().filter(|entry| !bundle::Id::parse(&entry.id).is_host());
    entries.map(|entry| entry.data.clone()).collect()
}

#[test]
fn every_container_gives_the_device_bitcode() {
    let images = |file| binary::read(file).unwrap().into_iter().map(|image| image.data).collect();
    let samples = &*SAMPLES;
    let members = archive::members(Path::new("a.a"), &samples.archive).unwrap();
    assert_eq!(members.iter().map(|member| &member.name).collect::<Vec<_>>(), ["a.a(a.o)", "a.a(a.o)"]);
    for modules in [
        device_code(&samples.sections),
        device_code(&samples.table),
        device_code(&samples.compressed),
        device_code(&members[1].data),
        images(&samples.offloading),
        images(&samples.host_bitcode),
    ] {
        assert_eq!(modules.len(), 2);
        for module in modules {
            assert!(has_device_code(&module));
            let table = bitcode::SymbolTable::read(&module).unwrap().unwrap();
            assert_eq!(table.triple, "amdgcn-amd-amdhsa");
            let symbol =
                |name: &str| table.symbols.iter().find(|symbol| symbol.name == name.as_bytes()).unwrap();
            let (twice, helper) = (symbol("_Z5twicei"), symbol("_Z6helperi"));
            assert!(twice.defined && twice.weak && twice.hidden && !helper.defined && !helper.weak);
        }
    }
}

#[test]
fn the_toolchain_reads_what_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let entries = bundle::read(&SAMPLES.table).unwrap().entries().to_vec();
    assert_eq!(bundle::write(&entries, 1), SAMPLES.table);

    for format in [(1, Method::Zstd), (2, Method::Zlib), (2, Method::Zstd)] {
        let format = Format { version: format.0, method: format.1 };
        fs::write(folder.path().join("z"), compressed::compress(&SAMPLES.table, format, None).unwrap())
            .unwrap();
        let Entry { id, data } = &entries[0];
        run(
            folder.path(),
            &format!("clang-offload-bundler -unbundle -type=o -input=z -output=out -targets={id}"),
        );
        assert_eq!(fs::read(folder.path().join("out")).unwrap(), *data);
    }
    let ours = compressed::compress(&SAMPLES.table, Format::of(&SAMPLES.compressed).unwrap(), None).unwrap();
    assert_eq!(ours[12..24], SAMPLES.compressed[12..24], "the original's size and hash");

    let images = binary::read(&SAMPLES.offloading).unwrap();
    fs::write(folder.path().join("b"), images.iter().flat_map(binary::write).collect::<Vec<_>>()).unwrap();
    run(
        folder.path(),
        &format!("clang-offload-packager b --image=file=out,arch={}", images[1].string("arch")),
    );
    assert_eq!(fs::read(folder.path().join("out")).unwrap(), images[1].data);
}

const SCRIPT: &str = "# comment
  .protected handle\n  .type handle,@object\n  .section .handles,\"aw\"\n  .globl handle\n  .p2align 3
handle:\n  .zero 8\n  .protected one\n  .type one,@object\n  .section .hip_fatbin,\"a\",@progbits
  .globl one\n  .p2align 12\n  .globl two\n  .set two,one\none:\n  .incbin \"bundle\"
  .section .note.GNU-stack, \"\", @progbits\n";

#[test]
fn an_embedding_links_like_the_assemblers() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("bundle"), "bundle").unwrap();
    fs::write(folder.path().join("script"), SCRIPT).unwrap();
    for triple in ["x86_64-pc-linux-gnu", "aarch64-unknown-linux-gnu", "powerpc64le-unknown-linux-gnu"] {
        run(folder.path(), &format!("llvm-mc -triple {triple} --filetype=obj script -o theirs.o"));
        let ours = fs::File::create(folder.path().join("ours.o")).unwrap();
        embed::assemble(SCRIPT, triple, b"bundle").unwrap().write(ours).unwrap();
        let [ours, theirs] = ["ours.o", "theirs.o"].map(|object| {
            run(folder.path(), &format!("ld.lld -shared --gc-sections {object} -o out"));
            let dump = run(folder.path(), "llvm-objdump -t -h -s -j .hip_fatbin -j .handles out");
            // AArch64's assembler marks data, which matters only among instructions.
            dump.lines().filter(|line| !line.ends_with("$d")).collect::<Vec<_>>().join("\n")
        });
        assert_eq!(ours, theirs);
    }
    let refusal = embed::assemble("  .quad 1", "x86_64-pc-linux-gnu", b"").unwrap_err();
    assert_eq!(refusal.to_string(), "unsupported assembly `.quad 1`");
}

#[test]
fn huge_claims_are_refused() {
    let format = Format { version: 3, method: Method::Zstd };
    let mut file = compressed::compress(&SAMPLES.table, format, None).unwrap();
    assert_eq!(compressed::decompress(&file).unwrap(), SAMPLES.table);
    for (claim, message) in
        [(u64::MAX, "over the limit"), (compressed::LARGEST_ORIGINAL, "corrupt"), (1, "corrupt")]
    {
        file[16..24].copy_from_slice(&claim.to_le_bytes());
        assert!(compressed::decompress(&file).unwrap_err().to_string().contains(message));
    }
    let endless = Bytes::from([bundle::MAGIC, &[0xff; 8]].concat());
    assert!(bundle::read(&endless).unwrap_err().to_string().contains("over the limit of 4096"));
}

#[test]
fn a_truncated_container_is_never_taken_for_a_whole_one() {
    for length in (bundle::MAGIC.len()..SAMPLES.table.len()).step_by(7) {
        assert!(bundle::read(&SAMPLES.table.slice(..length)).is_err());
    }
    for file in [&SAMPLES.compressed, &SAMPLES.sections] {
        assert!((4..file.len()).step_by(7).all(|length| bundle::read(&file.slice(..length)).is_err()));
    }
}

fn damage(original: &[u8], random: &mut fastrand::Rng) -> Bytes {
    let mut file = original.to_vec();
    for _ in 0..random.usize(1..4) {
        // Headers and tables lie near the ends.
        let distance = random.usize(..file.len().min(1 << random.clone().usize(5..16)));
        let at = if random.bool() { distance } else { file.len() - 1 - distance };
        let end = file.len().min(at + 8);
        match random.u8(..5) {
            0 => file[at] ^= 1 << random.u8(..8),
            1 => file[at] = random.u8(..),
            2 => file[at..end].fill(0xff),
            3 => file[at..end].fill(0),
            _ => file.truncate(at + 1),
        }
    }
    file.into()
}

fn rounds() -> usize {
    std::env::var("KILN_FUZZ_ROUNDS").map_or(1500, |rounds| rounds.parse().unwrap())
}

#[test]
fn damage_is_an_error_and_never_a_panic() {
    type Parser = fn(&Bytes) -> bool;
    let samples = &*SAMPLES;
    let image = binary::write(&binary::read(&samples.offloading).unwrap()[0]).into();
    let cases: [(&Bytes, Parser); 9] = [
        (&samples.sections, |file| bundle::read(file).is_ok()),
        (&samples.table, |file| bundle::read(file).is_ok()),
        (&samples.compressed, |file| bundle::read(file).is_ok()),
        (&samples.offloading, |file| binary::read(file).is_ok()),
        (&image, |file| binary::read(file).is_ok()),
        (&samples.host_bitcode, |file| has_device_code(file) && bitcode::SymbolTable::read(file).is_ok()),
        (&device_code(&samples.table)[0], |file| bitcode::SymbolTable::read(file).is_ok()),
        (&samples.archive, |file| archive::members(Path::new("a.a"), file).is_ok()),
        (&SCRIPT.into(), |file| {
            let script = String::from_utf8_lossy(file);
            embed::assemble(&script, "x86_64-linux", b"x")
                .is_ok_and(|object| object.write(Vec::new()).is_ok())
        }),
    ];
    for (seed, (original, parse)) in cases.into_iter().enumerate() {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let refused = (0..rounds()).filter(|_| !parse(&damage(original, &mut random))).count();
        assert!(parse(original) && refused > 0, "case {seed}");
    }
}

#[test]
fn any_words_survive_a_response_file() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..rounds() {
        let mut word =
            || (0..random.usize(..6)).map(|_| *random.choice(b"a \"'\\\n@\xff").unwrap()).collect();
        let words = [(); 3].map(|()| OsString::from_vec(word()));
        let text = response_file::join(&words);
        assert_eq!(response_file::split(&text), words);
        assert!(
            response_file::split(&damage(&text, &mut random))
                .iter()
                .all(|word| !word.as_bytes().contains(&0))
        );
    }
}

#[test]
fn response_files_are_read_as_each_release_reads_them() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("words");
    let argument = OsString::from(format!("@{}", file.display()));
    // `-y` takes any word, so the linker's complaints about the others show where each one ends.
    let mut texts = vec![response_file::join(&["-y", "", "a"].map(Into::into))];
    texts.extend([&b"-y '' a b"[..], b"\xef\xbb\xbfa\r\nb\\", b"a\0b -y \0c \"d e\\"].map(<[u8]>::to_vec));
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = ["a", "b", " -y ", " ", "\"", "'", "\\", "\r", "\n", "\t", "\x0b", "\0", "#"];
    texts.extend((0..6).map(|_| (0..60).flat_map(|_| random.choice(pieces).unwrap().bytes()).collect()));
    for text in &texts {
        fs::write(&file, text).unwrap();
        let words = response_file::expand(std::slice::from_ref(&argument)).unwrap();
        for release in [15, 19, 22] {
            let [ours, theirs] = [&words[..], std::slice::from_ref(&argument)].map(|words| {
                let mut linker = Command::new(format!("/usr/lib/llvm-{release}/bin/ld.lld"));
                linker.args(words).current_dir(&folder).output().unwrap()
            });
            assert_eq!(ours, theirs, "LLVM {release}: {}", text.escape_ascii());
        }
    }
    assert_eq!(response_file::split(&texts[0]), ["-y", "", "a"]);
}

#[test]
fn response_files_that_never_end_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let argument = |name: usize| format!("@{}/{name}", folder.path().display());
    let refusal = || response_file::expand(&[argument(0).into()]).unwrap_err().to_string();
    fs::write(&argument(0)[1..], argument(0)).unwrap();
    assert!(refusal().ends_with("/0: the nesting of response files is over the limit of 64"));
    for level in 0..40 {
        fs::write(&argument(level)[1..], format!("{0} {0}", argument(level + 1))).unwrap();
    }
    assert!(refusal().ends_with("the number of response files is over the limit of 65536"));
}
