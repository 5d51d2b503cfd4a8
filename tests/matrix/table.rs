//! The matrix's results, as the manual has them.

use std::collections::BTreeMap;

use kiln_harness::{Family, Model, Outcome};

const HEADINGS: &str =
    "| toolchain | language | `split` | `whole` | not tried |\n| --- | --- | ---: | ---: | --- |\n";

#[derive(Default)]
pub struct Tally {
    pub obstacle: Option<&'static str>,
    split: u32,
    whole: u32,
    stock_fails: u32,
    pub failed: u32,
}

impl Tally {
    pub fn add(&mut self, outcome: &Outcome) {
        *match outcome {
            Outcome::Passed { route } if route == "split" => &mut self.split,
            Outcome::Passed { .. } => &mut self.whole,
            Outcome::StockFails(_) => &mut self.stock_fails,
            Outcome::Failed => &mut self.failed,
        } += 1;
    }
}

pub fn rows(cells: &BTreeMap<(Family, Model), Tally>) -> String {
    let row = |(&(family, model), tally): (_, &Tally)| {
        let toolchain = match family {
            Family::Release(number) => format!("LLVM {number}"),
            Family::Rocm => "AMD's layout".into(),
        };
        let language = match model {
            Model::Hip => "HIP",
            Model::HipNewDriver => "HIP, new driver",
            Model::Direct => "C and OpenCL for AMD",
            Model::OpenMp => "OpenMP for AMD",
            Model::OpenMpNvidia => "OpenMP for NVIDIA",
            Model::Cuda => "CUDA",
        };
        let Tally { split, whole, stock_fails, failed, .. } = tally;
        let rest = match tally.obstacle {
            Some(why) => return format!("| {toolchain} | {language} | | | all: {why} |\n"),
            None if *failed > 0 => format!(" {failed} FAILED"),
            None if *stock_fails > 0 => format!(" {stock_fails} that stock can't build or run"),
            None => String::new(),
        };
        format!("| {toolchain} | {language} | {split} | {whole} |{rest} |\n")
    };
    cells.iter().map(row).collect()
}

/// Replaces, in the table that has the headings, the rows of each toolchain that `rows` has.
pub fn put_in(page: &str, rows: &str) -> String {
    let (before, rest) = page.split_once(HEADINGS).expect("the manual has the table");
    let (old, after) = rest.split_once("\n- ").expect("notes follow the table");
    let toolchain = |row: &str| row.split('|').nth(1).map(String::from);
    let kept = old.lines().filter(|old| rows.lines().all(|new| toolchain(new) != toolchain(old)));
    let mut all: Vec<_> = kept.chain(rows.lines()).collect();
    all.sort_by_key(|row| (row.contains("AMD's layout"), toolchain(row)));
    format!("{before}{HEADINGS}{}\n\n- {after}", all.join("\n"))
}
