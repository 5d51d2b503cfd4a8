//! The matrix's results, as the manual has them.

use std::collections::BTreeMap;

use kiln_harness::{Family, Model, Outcome};

const HEADINGS: &str =
    "| toolchain | language | `split` | `whole` | not tried |\n| --- | --- | ---: | ---: | --- |\n";

/// In the order of [`Model`].
const LANGUAGES: [&str; 6] =
    ["HIP", "HIP, new driver", "C and OpenCL for AMD", "OpenMP for AMD", "OpenMP for NVIDIA", "CUDA"];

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
        let language = LANGUAGES[model as usize];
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

/// Replaces, in the table that has the headings, each row that `rows` has anew.
pub fn put_in(page: &str, rows: &str) -> String {
    let (before, rest) = page.split_once(HEADINGS).expect("the manual has the table");
    let (old, after) = rest.split_once("\n- ").expect("notes follow the table");
    let mut all = BTreeMap::new();
    for row in old.lines().chain(rows.lines()) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let language = LANGUAGES.iter().position(|&language| language == cells[2]);
        all.insert((!cells[1].starts_with("LLVM"), cells[1], language), row);
    }
    let all: Vec<_> = all.into_values().collect();
    format!("{before}{HEADINGS}{}\n\n- {after}", all.join("\n"))
}
