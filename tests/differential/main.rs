//! Random command lines, run with and without kiln, must do the same.
//!
//! Each line has a seed of its own. `DIFFERENTIAL_SEED` is the first, and `DIFFERENTIAL_LINES` says
//! how many follow. With several first seeds, between commas, that many follow each.
#![allow(clippy::unwrap_used)]

mod catalogue;
mod draw;
mod interface;
mod judge;
mod normal;
mod run;
mod shapes;
mod spelling;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs, thread};

use kiln_harness::{Sandbox, sandbox};

use crate::draw::Draw;
use crate::judge::{Difference, Judge, Verdict};
use crate::run::Bench;
use crate::shapes::{Files, Kind, Shapes};

const THREADS: usize = 2;
/// Where the inputs of each line that differs are kept.
const KEPT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/differential");
/// So many differences are cut down to their shortest line, which takes several runs each.
const MOST_SHORTENED: usize = 40;

/// The least share of each class, in percent, so that the test can't pass by everything failing.
const LEAST_SHARES: [(&str, u64); 4] = [("split", 20), ("whole", 8), ("failed", 10), ("passthrough", 0)];
/// A shorter run says too little about shares.
const LINES_FOR_SHARES: u64 = 300;

/// Lines of kinds that are rare, and easy to get wrong. A run with no settings has these too.
const RARE_SEEDS: [u64; 11] = [35, 1225, 1281, 2708, 2808, 2897, 3208, 3326, 3502, 4243, 4937];

#[derive(Default)]
struct Tally {
    classes: BTreeMap<Kind, BTreeMap<String, u64>>,
    differences: usize,
}

impl Tally {
    fn count(&self, class: &str) -> u64 {
        self.classes.values().filter_map(|classes| classes.get(class)).sum()
    }
}

fn seeds() -> Vec<u64> {
    let [firsts, lines] = ["DIFFERENTIAL_SEED", "DIFFERENTIAL_LINES"].map(|name| env::var(name).ok());
    if firsts.is_none() && lines.is_none() {
        return BTreeSet::from_iter((0..LINES_FOR_SHARES).chain(RARE_SEEDS)).into_iter().collect();
    }
    let lines = lines.map_or(LINES_FOR_SHARES, |lines| lines.parse().unwrap());
    let firsts = firsts.as_deref().unwrap_or("0").split(',').map(|first| first.parse::<u64>().unwrap());
    firsts.flat_map(|first| first..first + lines).collect()
}

/// Drops pieces for as long as the same part differs.
fn shorten(judge: &Judge, inputs: &Files, draw: &mut Draw, verdict: &mut Verdict) {
    let part = |verdict: &Verdict| verdict.difference.as_ref().map(|difference| difference.part.clone());
    while let Some(shorter) = (draw.simpler().into_iter())
        .map(|simpler| (judge.verdict(inputs, &simpler), simpler))
        .find(|(other, _)| part(other) == part(verdict))
    {
        (*verdict, *draw) = shorter;
    }
}

/// Keeps the line's files, and says how to run it again.
fn describe(seed: u64, inputs: &Files, draw: &Draw, verdict: &Verdict) -> Option<String> {
    let Verdict { class, reason, difference: Some(Difference { part, detail }) } = verdict else {
        return None;
    };
    let (folder, line) = (format!("{KEPT}/{seed}"), draw.command_line());
    fs::remove_dir_all(&folder).ok();
    run::lay_out(Path::new(&folder), inputs, &line);
    let words: Vec<_> = line.words.iter().map(|word| spelling::quote_for_shell(word)).collect();
    Some(format!(
        "DIFFERENTIAL_SEED={seed} DIFFERENTIAL_LINES=1: {part} differs ({class}: {reason:.200})\n  cd {}\n  {}\n    {}\n",
        spelling::quote_for_shell(&folder),
        words.join(" "),
        detail.replace('\n', "\n    ")
    ))
}

fn try_line(seed: u64, sandbox: &Sandbox, shapes: &Shapes, judge: &Judge, tally: &Mutex<Tally>) {
    let shape = shapes.for_seed(seed);
    let inputs = shape.inputs(sandbox);
    let mut draw = Draw::new(seed, shape, shapes.catalogue(shape));
    let mut verdict = judge.verdict(inputs, &draw);
    *tally
        .lock()
        .unwrap()
        .classes
        .entry(shape.kind)
        .or_default()
        .entry(verdict.class.clone())
        .or_default() += 1;
    if verdict.difference.is_some() && tally.lock().unwrap().differences < MOST_SHORTENED {
        shorten(judge, inputs, &mut draw, &mut verdict);
    }
    if let Some(difference) = describe(seed, inputs, &draw, &verdict) {
        println!("{difference}");
        tally.lock().unwrap().differences += 1;
    }
}

/// A daemon that a drawn line started would have that line's short-lived `TMPDIR`.
fn start_daemon(sandbox: &Sandbox, shapes: &Shapes) {
    let shape = shapes.for_seed(0);
    for (name, contents) in shape.inputs(sandbox) {
        sandbox.write(name, contents);
    }
    let (before, after) = shape.frame();
    let link = sandbox.kiln().args(before).args(["a.o", "c.o"]).args(after);
    sandbox.reported(&link).assert_route("split");
}

#[test]
fn kiln_does_what_the_stock_link_does() {
    let seeds = &seeds();
    let lines = seeds.len() as u64;
    let mut sandbox = sandbox!();
    // A tool that crashes would spend seconds on its stack, and may ask a server for symbols.
    sandbox.set_env("LLVM_DISABLE_SYMBOLIZATION", "1");
    sandbox.set_env("DEBUGINFOD_URLS", "");
    fs::create_dir_all(KEPT).unwrap();

    let (shapes, tally, next) = (Shapes::new(), Mutex::default(), AtomicUsize::new(0));
    start_daemon(&sandbox, &shapes);
    thread::scope(|threads| {
        for number in 0..THREADS {
            let (sandbox, shapes, tally, next) = (&sandbox, &shapes, &tally, &next);
            threads.spawn(move || {
                run::confine_writes_to(&[sandbox.folder().parent().unwrap(), Path::new(KEPT)]);
                let judge = Judge::new(Bench::new(sandbox, number));
                while let Some(&seed) = seeds.get(next.fetch_add(1, Ordering::Relaxed)) {
                    try_line(seed, sandbox, shapes, &judge, tally);
                }
            });
        }
    });

    let tally: Tally = tally.into_inner().unwrap();
    tally.classes.iter().for_each(|(kind, classes)| println!("{kind:?}: {classes:?}"));
    println!("{lines} lines: {:?}", LEAST_SHARES.map(|(class, _)| (class, tally.count(class))));
    assert!(tally.differences == 0, "{} of {lines} lines differ", tally.differences);
    if lines >= LINES_FOR_SHARES {
        for (class, share) in LEAST_SHARES {
            assert!(tally.count(class) > lines * share / 100, "too few lines are {class}");
        }
        assert!(tally.count("endless") <= lines / 100, "too many stock links ran out of time");
        for (kind, classes) in &tally.classes {
            assert!(classes.contains_key("split"), "no link of the kind {kind:?} was split");
        }
    }
}
