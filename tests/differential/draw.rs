//! Draws one command line from a seed.

use fastrand::Rng;

use crate::catalogue::Catalogue;
use crate::shapes::{Files, Kind, Shape};
use crate::spelling::{one_in, pick, quote_for_response_file, spell};

/// What builds really pass, some of which no help lists. These keep a good share of lines split.
const USUAL_FOR_LINKER: &[&[&str]] = &[
    &["-plugin-opt=O3"],
    &["--lto-O1"],
    &["-plugin-opt=O0"],
    &["--lto-CGO3"],
    &["-plugin-opt=mcpu=gfx906"],
    &["-plugin-opt=-amdgpu-internalize-symbols"],
    &["-plugin-opt=-mattr=+xnack"],
    &["-mllvm", "-amdgpu-early-inline-all=true"],
    &["-mllvm", "-unroll-count=2"],
    &["--mllvm=-fp-contract=fast"],
    &["--gc-sections"],
    &["--build-id"],
    &["-s"],
    &["-z", "now"],
    &["-L", "absent"],
    &["-L", ""],
    &["--threads=1"],
];
const USUAL_FOR_DRIVER: &[&[&str]] = &[
    &["-O0"],
    &["-O2"],
    &["-g"],
    &["-v"],
    &["-fPIC"],
    &["-Wall"],
    &["-Werror"],
    &["-flto"],
    &["-ffast-math"],
    &["-pthread"],
    &["-I", ""],
    &["-isystem", ""],
    &["-D", "NAME=two words"],
    &["--offload-arch=gfx906"],
    &["--offload-compress"],
];

/// Ways to give the link `c.o`, of which the last few are mistakes. `-Wl,` is left off for the linker.
const LIBRARIES: &[&[&str]] = &[
    &["c.o"],
    &["c.o"],
    &["c.o", "d.o"],
    &["./lib/../c.o"],
    &["lib/libhelp.a"],
    &["lib/libhelp.a", "lib/libhelp.a"],
    &["libthin.a"],
    &["-Llib", "-lhelp"],
    &["-l", "help", "-L", "lib"],
    &["-L.", "-lthin"],
    &["-Llib", "-l:libhelp.a"],
    &["-Wl,--start-group", "lib/libhelp.a", "libthin.a", "-Wl,--end-group"],
    &["-Wl,-(", "-Llib", "-lhelp", "-Wl,-)"],
    &["-Wl,--whole-archive", "lib/libhelp.a", "-Wl,--no-whole-archive"],
    &["-Wl,--push-state", "-Wl,--whole-archive", "libthin.a", "-Wl,--pop-state"],
    &["-Wl,--start-lib", "c.o", "d.o", "-Wl,--end-lib"],
    &["-Llib", "-Wl,-Bstatic", "-lhelp", "-Wl,-Bdynamic"],
    &["-Wl,--start-group", "c.o"],
    &["c.o", "c.o"],
    &[],
];

/// Words that stay together.
#[derive(Clone)]
struct Piece {
    words: Vec<String>,
    is_optional: bool,
}

#[derive(Clone)]
pub struct Draw {
    program: String,
    pieces: Vec<Piece>,
    /// Seeds the moving of words into response files.
    packing: Option<u64>,
    /// Whether kiln links a second time, from its cache.
    pub is_repeated: bool,
}

/// A draw, ready to run.
pub struct CommandLine {
    pub words: Vec<String>,
    pub response_files: Files,
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}

impl Draw {
    pub fn new(seed: u64, shape: &Shape, catalogue: &Catalogue) -> Self {
        let mut drawer = Drawer { random: Rng::with_seed(seed), shape, catalogue };
        let mut middle = drawer.inputs();
        for _ in 0..pick(&mut drawer.random, &[0, 1, 1, 1, 1, 2, 2, 2, 3, 4]) {
            let piece = Piece { words: drawer.option(), is_optional: true };
            for _ in 0..if one_in(&mut drawer.random, 10) { 2 } else { 1 } {
                middle.insert(drawer.random.usize(..=middle.len()), piece.clone());
            }
        }
        let (mut before, mut after) = shape.frame();
        let program = before.remove(0);
        after.extend(drawer.output());
        // A forwarded option that lacks its value must not take, and overwrite, a system library
        // that the driver puts next.
        let optional = || middle.iter().filter(|piece| piece.is_optional).flat_map(|piece| &piece.words);
        for (channel, other_spelling) in [("-Xlinker", "-Wl,"), ("-Xoffload-linker", "-Wl,--device-linker")] {
            if optional().any(|word| word.starts_with(channel) || word.starts_with(other_spelling)) {
                after.extend(strings(&[channel, "-L."]));
            }
        }
        let [before, after] = [before, after].map(|words| vec![Piece { words, is_optional: false }]);
        let mut random = drawer.random;
        Self {
            program,
            pieces: [before, middle, after].concat(),
            packing: one_in(&mut random, 4).then(|| random.u64(..)),
            is_repeated: one_in(&mut random, 8),
        }
    }

    /// The draws that lack one thing of this one.
    pub fn simpler(&self) -> Vec<Self> {
        let unpacked = self.packing.map(|_| Self { packing: None, ..self.clone() });
        let optional = (0..self.pieces.len()).filter(|&index| self.pieces[index].is_optional);
        let without = |index| {
            let mut draw = self.clone();
            draw.pieces.remove(index);
            draw
        };
        unpacked.into_iter().chain(optional.map(without)).collect()
    }

    pub fn command_line(&self) -> CommandLine {
        let mut words: Vec<_> = self.pieces.iter().flat_map(|piece| piece.words.clone()).collect();
        let mut response_files = Files::new();
        if let Some(mut random) = self.packing.map(Rng::with_seed) {
            // A later file may take in the word that names an earlier one.
            for name in &["one.rsp", "lib/two.rsp", "three rsp"][..random.usize(1..=3)] {
                let start = random.usize(..words.len());
                let moved: Vec<_> =
                    words.splice(start..random.usize(start..=words.len()), [format!("@{name}")]).collect();
                response_files.insert(name.into(), response_file(&moved, &mut random).into());
            }
        }
        words.insert(0, self.program.clone());
        CommandLine { words, response_files }
    }
}

fn response_file(words: &[String], random: &mut Rng) -> String {
    let separator = pick(random, &[" ", "\n", "\r\n", " \t "]);
    let quoted: Vec<_> = words.iter().map(|word| quote_for_response_file(word, random)).collect();
    let (start, end) =
        (pick(random, &["", "", "", "\u{feff}"]), pick(random, &["", separator, " \"\"", " '"]));
    format!("{start}{}{end}", quoted.join(separator))
}

struct Drawer<'a> {
    random: Rng,
    shape: &'a Shape,
    catalogue: &'a Catalogue,
}

impl Drawer<'_> {
    fn inputs(&mut self) -> Vec<Piece> {
        let Self { random, shape, .. } = self;
        let library = pick(random, LIBRARIES).iter();
        let library = library.map(|word| {
            word.strip_prefix("-Wl,").filter(|_| shape.kind == Kind::Linker).unwrap_or(word).into()
        });
        let mut pieces = vec![
            Piece { words: strings(&["a.o"]), is_optional: false },
            Piece { words: strings(&[pick(random, &["b.o", "b.o", "odd 'b'.o"])]), is_optional: true },
            Piece { words: library.collect(), is_optional: false },
        ];
        pieces.extend(one_in(random, 10).then(|| Piece { words: strings(&["w.o"]), is_optional: true }));
        if one_in(random, 4) {
            random.shuffle(&mut pieces);
        }
        pieces
    }

    fn output(&mut self) -> Vec<String> {
        let odd: [&[&str]; 7] = [
            &[],
            &["-oout"],
            &["--output=out"],
            &["-o", "lib/o ut"],
            &["-o", "absent/out"],
            &["-o", "-"],
            &["-o", "b.o"],
        ];
        strings(if one_in(&mut self.random, 8) { pick(&mut self.random, &odd) } else { &["-o", "out"] })
    }

    fn option(&mut self) -> Vec<String> {
        if one_in(&mut self.random, 25) {
            return strings(&[pick(&mut self.random, &["", "", " ", "--", "-", "@absent", "absent.o"])]);
        }
        if self.shape.kind == Kind::Linker {
            return self.linker_option();
        }
        match self.random.u8(..10) {
            0 | 1 => strings(pick(&mut self.random, USUAL_FOR_DRIVER)),
            2..=4 => spell(self.catalogue.driver.draw(&mut self.random), &mut self.random),
            5 => self.llvm_option().into_iter().flat_map(|word| ["-mllvm".into(), word]).collect(),
            6 if self.shape.has_wrapper() => {
                let words = spell(self.catalogue.wrapper.draw(&mut self.random), &mut self.random);
                self.forward(words, false)
            }
            choice => {
                let words = self.linker_option();
                self.forward(words, self.shape.has_host() && choice != 7)
            }
        }
    }

    fn llvm_option(&mut self) -> Vec<String> {
        spell(self.catalogue.llvm.draw(&mut self.random), &mut self.random)
    }

    fn linker_option(&mut self) -> Vec<String> {
        match self.random.u8(..10) {
            0 | 1 => strings(pick(&mut self.random, USUAL_FOR_LINKER)),
            2..=4 => {
                let prefix = pick(&mut self.random, &["-plugin-opt=", "--plugin-opt=", "--mllvm=", "", ""]);
                let pass = |word| {
                    if prefix.is_empty() {
                        vec!["-mllvm".into(), word]
                    } else {
                        vec![format!("{prefix}{word}")]
                    }
                };
                self.llvm_option().into_iter().flat_map(pass).collect()
            }
            _ => spell(self.catalogue.linker.draw(&mut self.random), &mut self.random),
        }
    }

    /// Has the driver hand `words` to the device's linker, or to the last one.
    fn forward(&mut self, words: Vec<String>, to_device: bool) -> Vec<String> {
        let each_after = |option: &str| words.iter().flat_map(|word| [option.into(), word.clone()]).collect();
        match (to_device, self.random.u8(..4)) {
            (true, 0) if self.shape.has_wrapper() => {
                words.iter().map(|word| format!("-Wl,--device-linker={word}")).collect()
            }
            (true, 1) if self.shape.kind != Kind::Cuda => each_after("-Xoffload-linker-amdgcn-amd-amdhsa"),
            (true, _) => each_after("-Xoffload-linker"),
            (false, 0) => each_after("-Xlinker"),
            (false, _) => vec![format!("-Wl,{}", words.join(","))],
        }
    }
}
