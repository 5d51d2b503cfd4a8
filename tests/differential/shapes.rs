//! The kinds of link that are drawn, each with its compiled inputs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use kiln_harness::{Compiler, Line, Sandbox, llvm_tool};

use crate::catalogue::Catalogue;

/// By path within the working folder.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

/// What options may name, besides the objects.
const TEXTS: [(&str, &str); 3] = [
    ("symbols.txt", "second\ncaller\n"),
    ("exports.map", "{ global: alone*; counter; main; };\n"),
    ("script.ld", "PROVIDE(unused = 4);\nEXTERN(spare)\n"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// `ld.lld` itself.
    Linker,
    /// `clang --target=amdgcn-amd-amdhsa`.
    Direct,
    OldDriver,
    NewDriver,
    OpenMp,
    Cuda,
}

/// Each kind and release, with its share of a hundred draws. The cheapest have most.
const SHARES: [(Kind, u32, usize); 11] = [
    (Kind::Linker, 15, 10),
    (Kind::Linker, 19, 24),
    (Kind::Linker, 22, 28),
    (Kind::Direct, 19, 6),
    (Kind::Direct, 22, 7),
    (Kind::OldDriver, 15, 3),
    (Kind::OldDriver, 19, 7),
    (Kind::OldDriver, 22, 4),
    (Kind::NewDriver, 22, 6),
    (Kind::OpenMp, 19, 3),
    (Kind::Cuda, 22, 2),
];

pub struct Shape {
    pub kind: Kind,
    pub release: u32,
    share: usize,
    inputs: OnceLock<Files>,
}

pub struct Shapes {
    shapes: [Shape; SHARES.len()],
    catalogues: BTreeMap<u32, OnceLock<Catalogue>>,
}

impl Shapes {
    pub fn new() -> Self {
        Self {
            shapes: SHARES.map(|(kind, release, share)| Shape {
                kind,
                release,
                share,
                inputs: OnceLock::new(),
            }),
            catalogues: SHARES.map(|(_, release, _)| (release, OnceLock::new())).into(),
        }
    }

    /// Any hundred seeds in a row give each shape its share.
    pub fn for_seed(&self, seed: u64) -> &Shape {
        let mut places = self.shapes.iter().flat_map(|shape| std::iter::repeat_n(shape, shape.share));
        places.nth((seed % 100 * 37 % 100) as usize).unwrap()
    }

    pub fn catalogue(&self, shape: &Shape) -> &Catalogue {
        self.catalogues[&shape.release].get_or_init(|| Catalogue::of(shape.release))
    }
}

impl Shape {
    pub fn has_host(&self) -> bool {
        !matches!(self.kind, Kind::Linker | Kind::Direct)
    }

    pub fn has_wrapper(&self) -> bool {
        matches!(self.kind, Kind::NewDriver | Kind::OpenMp | Kind::Cuda)
    }

    fn compiler(&self) -> Compiler {
        match self.kind {
            Kind::Linker | Kind::Direct => Compiler::direct(self.release),
            Kind::OldDriver => Compiler::hip(self.release),
            Kind::NewDriver => Compiler::hip_new_driver(),
            Kind::OpenMp => Compiler::openmp("gfx90a"),
            Kind::Cuda => Compiler::cuda(),
        }
    }

    /// The words before the inputs, and those after them.
    pub fn frame(&self) -> (Vec<String>, Vec<String>) {
        if self.kind == Kind::Linker {
            let linker = llvm_tool(self.release, "ld.lld").display().to_string();
            let emulation = ["-m", "elf64_amdgpu"].into_iter().filter(|_| self.release > 15);
            let words = [&linker, "--no-undefined", "-shared", "-plugin-opt=mcpu=gfx90a"];
            return (words.into_iter().chain(emulation).map(Into::into).collect(), Vec::new());
        }
        let compiler = self.compiler();
        let mut before: Vec<_> =
            compiler.driver().words.into_iter().map(|word| word.into_string().unwrap()).collect();
        // The host's options are drawn from lld's list too.
        before.extend(self.has_host().then(|| "-fuse-ld=lld".into()));
        (before, compiler.link_flags)
    }

    /// `a.o` needs `c.o`, which the archives hold along with `d.o`. `w.o` makes the device link warn.
    pub fn inputs(&self, sandbox: &Sandbox) -> &Files {
        self.inputs.get_or_init(|| self.compile(sandbox))
    }

    fn compile(&self, sandbox: &Sandbox) -> Files {
        let folder = sandbox.path(format!("{:?}{}", self.kind, self.release));
        let run = |line: Line| kiln_harness::succeed(sandbox.command(&line).current_dir(&folder));
        let extension = match self.kind {
            Kind::OldDriver | Kind::NewDriver => "hip",
            Kind::Cuda => "cu",
            Kind::Linker | Kind::Direct | Kind::OpenMp => "cpp",
        };
        let sources = ["a", "b", "c", "d", "w"].map(|part| {
            let source = Path::new(part).with_extension(extension);
            sandbox
                .write(folder.join(&source), format!("#define PART_{part}\n{}", include_str!("program.h")));
            source
        });
        run(self.compiler().source_driver().args(["-w", "-c"]).args(sources));
        let archiver = || Line::new(llvm_tool(self.release, "llvm-ar"));
        run(archiver().args(["rc", "libhelp.a", "c.o", "d.o"]));
        run(archiver().args(["rcT", "libthin.a", "c.o", "d.o"]));

        let made = ["a.o", "b.o", "c.o", "d.o", "w.o", "libthin.a"].map(|name| (name, name));
        let copies = [("libhelp.a", "lib/libhelp.a"), ("b.o", "odd 'b'.o")];
        let made = made.iter().chain(&copies).map(|(from, to)| (to.into(), sandbox.read(folder.join(from))));
        made.chain(TEXTS.map(|(name, text)| (name.into(), text.into()))).collect()
    }
}
