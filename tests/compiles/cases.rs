//! Every case in `tests/cases`, with its compiles cut. `CASE_VARIANTS` names another variant for all of them.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::{env, thread};

use kiln_harness::{Case, Compiled, case_names};

/// The cases that have a compile which is left to the compiler, with the kinds of reason.
const NOT_SPLIT: &[(&str, &str)] = &[
    ("aliases", "NotSliced"),
    ("annotations", "NotSliced"),
    ("assembly_state", "AssemblySetsSymbols"),
    ("optimisation_levels", "LevelNotCut"),
    ("own_vprintf", "LevelNotCut"),
    ("recursion", "BackEndWarns"),
    ("standard_parallelism", "NeedsWholeProgram"),
];

fn check(name: &str) -> Vec<Compiled> {
    let variant = env::var("CASE_VARIANTS").ok();
    let case = Case::for_compiles(env!("CARGO_BIN_EXE_kiln"), name, variant.as_deref());
    case.compare_compiles().into_iter().chain(case.compare_as_one_file()).collect()
}

#[test]
fn every_case_has_the_stock_results() {
    let only = env::var("CASE").unwrap_or_default();
    let names = Mutex::new(case_names().into_iter().filter(|name| name.contains(&only)));
    let outcomes = Mutex::new(BTreeMap::new());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                for name in std::iter::from_fn(|| names.lock().unwrap().next()) {
                    let outcome = panic::catch_unwind(AssertUnwindSafe(|| check(&name))).ok();
                    println!("{name}: {outcome:?}");
                    outcomes.lock().unwrap().insert(name, outcome);
                }
            });
        }
    });
    let outcomes = outcomes.into_inner().unwrap();
    let failed: Vec<_> =
        outcomes.iter().filter(|(_, outcome)| outcome.is_none()).map(|(name, _)| name).collect();
    assert!(failed.is_empty(), "{failed:?} failed");

    let all = || {
        outcomes.iter().flat_map(|(name, outcome)| outcome.iter().flatten().map(move |one| (&**name, one)))
    };
    let mut not_split: Vec<_> =
        all().flat_map(|(name, one)| one.detours.iter().map(move |kind| (name, &**kind))).collect();
    not_split.dedup();
    assert_eq!(not_split, NOT_SPLIT);
    let (kernels, identical) =
        all().fold((0, 0), |sum, (_, one)| (sum.0 + one.kernels, sum.1 + one.identical));
    println!("{} comparisons: {identical} of {kernels} kernels are identical", all().count());
    assert!(all().count() > outcomes.len() && identical * 100 >= kernels * 90);
}
