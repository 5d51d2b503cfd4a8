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

fn main() -> ExitCode {
    let kiln = env::current_exe().unwrap().parent().unwrap().with_file_name("kiln");
    let named = |row: String| row.parse().map_or(Family::Rocm, Family::Release);
    let mut families: Vec<_> = env::args().skip(1).map(named).collect();
    if families.is_empty() {
        families = RELEASES.map(Family::Release).into_iter().chain([Family::Rocm]).collect();
    }

    let (mut runs, mut cells) = (Vec::new(), BTreeMap::<_, Tally>::new());
    for &family in &families {
        for name in case_names() {
            for variant in variants_on(&name, family) {
                let model = Toolchain::named(variant.split(' ').next().unwrap()).model;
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
