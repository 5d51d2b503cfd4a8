//! Random programs, linked both ways, compared, and run on the emulator.
//!
//! `GENERATED_SEEDS=FIRST..END` tries other seeds. A seed with a wrong result is reduced and printed.
//! `GENERATED_REDUCE=TEXT` does the same for a seed with a fault that has this text.

#![allow(clippy::unwrap_used)]

mod program;
mod sources;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;
use std::{env, thread};

use kiln_harness::{
    Compiler, Grid, Line, Sandbox, execute, execution_faults, faults, llvm_tool, sandbox, stderr,
};

use crate::program::{Model, Program, Step};

const SEEDS: Range<u64> = 0..20;
/// What a kernel can lose and still be right.
const SLOWER: [&str; 4] = ["occupancy fell", " rose from ", ": it calls ", "needs a dynamic stack"];

/// Links programs in one sandbox, so that they share a cache as a user's do.
struct Linker {
    sandbox: Sandbox,
    objects: Mutex<HashMap<String, String>>,
}

#[derive(Default)]
struct Findings {
    kernels: usize,
    identical: usize,
    is_split: bool,
    slower: Vec<String>,
    wrong: Vec<String>,
}

impl Linker {
    fn new() -> Self {
        Self { sandbox: sandbox!(), objects: Mutex::default() }
    }

    fn compile(&self, program: &Program, compiler: &Compiler) -> Vec<String> {
        let (sources, mut known) = (program.sources(), self.objects.lock().unwrap());
        let [(header_name, header), sources @ ..] = &sources[..] else { panic!("there is a header") };
        self.sandbox.write(header_name, header);
        let compile = |(name, text): &(String, String)| {
            let fresh = format!("{}.o", known.len());
            let object =
                known.entry(format!("{:?}{name}{header}{text}", program.model)).or_insert_with(|| {
                    self.sandbox.write(name, text);
                    self.sandbox.run(&compiler.compile(name, &fresh).arg(format!("-cuid={name}")));
                    fresh
                });
            object.clone()
        };
        sources.iter().map(compile).collect()
    }

    /// For HIP, only the device's side is built.
    fn link_line(&self, program: &Program) -> Line {
        let Model::Hip { llvm } = program.model else {
            let openmp = Compiler::openmp("gfx90a").compile_flags(&["-fPIC"]);
            return openmp.driver().args(self.compile(program, &openmp)).arg("-shared");
        };
        let hip = Compiler::hip(llvm).compile_flags(&["--cuda-device-only", "--no-gpu-bundle-output"]);
        let options = "-m elf64_amdgpu --no-undefined -shared -plugin-opt=-amdgpu-internalize-symbols \
                       -plugin-opt=mcpu=gfx90a -plugin-opt=O3 --lto-CGO3";
        Line::new(llvm_tool(llvm, "ld.lld"))
            .args(options.split_whitespace())
            .args(self.compile(program, &hip))
    }

    fn judge(&self, program: &Program) -> Findings {
        let (line, [stock, ours]) =
            (self.link_line(program), ["stock", "ours"].map(|name| self.sandbox.path(name)));
        let grid = if program.model == Model::OpenMp { Grid::ONE_TEAM } else { Grid::LOPSIDED };
        // LLVM 19 can miss the LDS of a function behind a pointer, with a warning or without. It can also fail
        // on a tail call through one. It is then no reference, and the program counts as not split.
        let reference = self.sandbox.try_run(&line.clone().arg("-o").arg(&stock));
        if !reference.status.success()
            || stderr(&reference).contains("local memory global")
            || execute(&stock, grid, 1).is_err_and(|why| why.to_string().contains("outside LDS"))
        {
            return Findings::default();
        }
        let report = self.sandbox.link(&line.arg("-o").arg(&ours));
        let comparison = faults(&stock, &ours);
        let is_slower = |fault: &String| SLOWER.iter().any(|part| fault.contains(part));
        // The stock link too can give a kernel more registers than it can launch with.
        let own = comparison.faults.iter().filter(|fault| !fault.contains("on either side"));
        let (slower, mut wrong): (Vec<_>, Vec<_>) = own.cloned().partition(is_slower);
        wrong.extend(execution_faults(&stock, &ours, grid));
        let identical = comparison.kernels().filter(|kernel| kernel.identical_instructions).count();
        Findings {
            kernels: comparison.kernels().count(),
            identical,
            is_split: report.route == "split",
            slower,
            wrong,
        }
    }

    fn try_seed(&self, seed: u64) -> Findings {
        let (program, wanted) = (Program::draw(seed), env::var("GENERATED_REDUCE").ok());
        let found = self.judge(&program);
        if seed % 100 == 99 {
            println!("seed {seed} is done");
        }
        found.wrong.iter().chain(&found.slower).for_each(|fault| println!("seed {seed}: {fault:.300}"));
        let fails = |found: &Findings| match &wanted {
            Some(text) => found.wrong.iter().chain(&found.slower).any(|fault| fault.contains(text)),
            None => !found.wrong.is_empty(),
        };
        if fails(&found) {
            let small = program.reduce(|program| fails(&self.judge(program)));
            let files: String =
                small.sources().iter().map(|(name, text)| format!("// {name}\n{text}")).collect();
            println!("seed {seed} reduces to this, for {:?}:\n{files}", small.model);
        }
        found
    }
}

fn seeds() -> Range<u64> {
    let Ok(text) = env::var("GENERATED_SEEDS") else { return SEEDS };
    let (first, end) = text.split_once("..").expect("FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn random_programs_give_the_stock_results_and_keep_their_occupancy() {
    let seeds = Mutex::new(seeds());
    let work = || {
        let linker = Linker::new();
        std::iter::from_fn(|| seeds.lock().unwrap().next())
            .map(|seed| linker.try_seed(seed))
            .collect::<Vec<_>>()
    };
    let all: Vec<Findings> = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..thread::available_parallelism().unwrap().get()).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    let sum = |count: fn(&Findings) -> usize| all.iter().map(count).sum::<usize>();
    let (kernels, identical, wrong) = (sum(|f| f.kernels), sum(|f| f.identical), sum(|f| f.wrong.len()));
    let lower = sum(|found| found.slower.iter().filter(|fault| fault.contains(SLOWER[0])).count());
    let others = sum(|found| found.slower.len()) - lower;
    let split = sum(|found| found.is_split.into());
    println!("{split} of {} programs were split", all.len());
    println!(
        "{kernels} kernels: {identical} identical, {lower} with lower occupancy; {others} other signs of slower code"
    );
    assert_eq!(wrong, 0, "wrong results");
    assert!(lower * 1000 <= kernels && identical * 10 >= kernels * 9 && split * 20 >= all.len() * 19);
}

#[test]
fn the_reducer_keeps_only_what_a_failure_needs() {
    let is_hungry = |step: &Step| matches!(step, Step::Hungry(_));
    let fails = |program: &Program| program.steps().any(is_hungry);
    let large =
        (0..).map(Program::draw).find(|program| fails(program) && program.steps().count() > 12).unwrap();
    let small = large.reduce(fails);
    assert_eq!((small.kernels.len(), small.steps().count(), fails(&small)), (1, 1, true));
}
