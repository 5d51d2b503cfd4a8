//! Runs every case on every toolchain. `scripts/matrix` starts it.

#![allow(clippy::unwrap_used)]

mod table;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::{env, fs, thread};

use kiln_harness::{Family, Model, Outcome, Toolchain, case_names, try_variant, variants_on};

use crate::table::Tally;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/toolchains.md");
const RELEASES: [u32; 7] = [17, 18, 19, 20, 21, 22, 23];

/// Why a language can't be tried on a toolchain here.
fn obstacle(family: Family, model: Model) -> Option<&'static str> {
    let Family::Release(release) = family else { return None };
    match (model, release) {
        (Model::Hip | Model::Direct, _) => None,
        (_, 23) => Some("no linker wrapper is to be had"),
        (Model::OpenMp | Model::OpenMpNvidia, ..=18) => Some("no device runtime is to be had"),
        (Model::HipNewDriver | Model::Cuda, ..=18) => Some("its wrapper takes no finished image"),
        _ => None,
    }
}

/// `20` and `rocm` are all the languages of a toolchain, and `cuda20` is one.
fn part_named(word: &str) -> (Family, Option<Model>) {
    match word.parse() {
        Ok(release) => (Family::Release(release), None),
        Err(_) if word == "rocm" => (Family::Rocm, None),
        Err(_) => {
            let Toolchain { model, release, is_rocm } = Toolchain::named(word);
            (if is_rocm { Family::Rocm } else { Family::Release(release) }, Some(model))
        }
    }
}

fn main() -> ExitCode {
    let kiln = env::current_exe().unwrap().parent().unwrap().with_file_name("kiln");
    let mut asked: Vec<_> = env::args().skip(1).map(|word| part_named(&word)).collect();
    if asked.is_empty() {
        let families = RELEASES.map(Family::Release).into_iter().chain([Family::Rocm]);
        asked = families.map(|family| (family, None)).collect();
    }

    let (mut runs, mut cells) = (Vec::new(), BTreeMap::<_, Tally>::new());
    for &(family, only) in &asked {
        for name in case_names() {
            for variant in variants_on(&name, family) {
                let model = Toolchain::named(variant.split(' ').next().unwrap()).model;
                if only.is_some_and(|only| only != model) {
                    continue;
                }
                cells.entry((family, model)).or_default().obstacle = obstacle(family, model);
                if obstacle(family, model).is_none() {
                    runs.push(((family, model), name.clone(), variant));
                }
            }
        }
    }
    let (runs, cells) = (Mutex::new(runs.into_iter()), Mutex::new(cells));
    let next = || runs.lock().unwrap().next();
    let work = || {
        while let Some((cell, name, variant)) = next() {
            let outcome = try_variant(kiln.to_str().unwrap(), &name, &variant);
            match &outcome {
                Outcome::Passed { .. } => {}
                Outcome::StockFails(said) => {
                    let error = said.lines().find(|line| line.contains("error")).unwrap_or_default();
                    eprintln!("stock fails: {name}: {variant}: {error:.200}");
                }
                Outcome::Failed => eprintln!("FAILED: {name}: {variant}"),
            }
            cells.lock().unwrap().get_mut(&cell).unwrap().add(&outcome);
        }
    };
    thread::scope(|scope| {
        (0..thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work)))
    });

    let cells = cells.into_inner().unwrap();
    let rows = table::rows(&cells);
    print!("{rows}");
    if cells.values().any(|tally| tally.failed > 0) {
        return ExitCode::FAILURE;
    }
    fs::write(MANUAL, table::put_in(&fs::read_to_string(MANUAL).unwrap(), &rows)).unwrap();
    ExitCode::SUCCESS
}
