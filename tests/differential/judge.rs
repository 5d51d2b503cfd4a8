//! Decides whether kiln did what the stock link does.

use std::cell::LazyCell;
use std::path::Path;

use crate::draw::Draw;
use crate::interface;
use crate::normal::Normaliser;
use crate::run::{Bench, Outcome};
use crate::shapes::Files;

/// How often the stock link runs again before a difference is believed: some links choose among a few
/// outputs, one of them mostly.
const CONTROLS: usize = 20;

/// Another run of the stock link, made when it is first looked at.
type Control<'a> = LazyCell<Outcome, &'a dyn Fn() -> Outcome>;

pub struct Verdict {
    /// kiln's route, `failed` if the stock link fails, or `endless` if that runs out of time.
    pub class: String,
    pub reason: String,
    pub difference: Option<Difference>,
}

pub struct Difference {
    pub part: String,
    pub detail: String,
}

pub struct Judge<'a> {
    bench: Bench<'a>,
    normaliser: Normaliser,
}

impl<'a> Judge<'a> {
    pub fn new(bench: Bench<'a>) -> Self {
        Self { normaliser: Normaliser::new(&bench.temporary_folder()), bench }
    }

    pub fn verdict(&self, inputs: &Files, draw: &Draw) -> Verdict {
        let line = draw.command_line();
        let stock = self.bench.stock(inputs, &line);
        let mut verdict = Verdict { class: "endless".into(), reason: String::new(), difference: None };
        if stock.ran_out_of_time() {
            return verdict;
        }
        let run_stock = || self.bench.stock(inputs, &line);
        let controls = [(); CONTROLS].map(|()| Control::new(&run_stock));
        for _ in 0..if draw.is_repeated { 2 } else { 1 } {
            let (ours, report) = self.bench.kiln(inputs, &line);
            let (route, reason) =
                report.map_or(("passthrough".into(), String::new()), |report| (report.route, report.reason));
            let comparison = Comparison {
                judge: self,
                stock: &stock,
                ours: &ours,
                controls: &controls,
                is_split: route == "split",
            };
            let difference = comparison.difference().err();
            verdict = Verdict {
                class: if stock.status.success() { route } else { "failed".into() },
                reason,
                difference,
            };
            if verdict.difference.is_some() {
                break;
            }
        }
        verdict
    }
}

struct Comparison<'a, 'run> {
    judge: &'a Judge<'a>,
    stock: &'a Outcome,
    ours: &'a Outcome,
    /// More runs of the stock link, which show what it does not keep the same.
    controls: &'a [Control<'run>],
    is_split: bool,
}

impl Comparison<'_, '_> {
    fn difference(&self) -> Result<(), Difference> {
        let Self { stock, ours, .. } = self;
        if stock.status != ours.status && self.controls.iter().all(|control| control.status == stock.status) {
            let messages = first_difference(
                &self.judge.normaliser.text(&stock.stderr),
                &self.judge.normaliser.text(&ours.stderr),
            );
            let detail = format!("stock has {}, and kiln {}\n{messages}", stock.status, ours.status);
            return Err(Difference { part: "exit status".into(), detail });
        }
        // kiln names the unit on which the compiler crashed. That is right only if stock crashes too.
        let is_crash_note = |line: &[u8]| {
            line.starts_with(b"kiln: ")
                && String::from_utf8_lossy(line).contains(": the compiler crashed on ")
        };
        let stock_crashed = stock.crashed();
        self.compare("stderr", |outcome| {
            let lines = outcome.stderr.split_inclusive(|&byte| byte == b'\n');
            lines.filter(|line| !(stock_crashed && is_crash_note(line))).flatten().copied().collect()
        })?;
        self.compare("stdout", |outcome| outcome.stdout.clone())?;
        let listing = |outcome: &Outcome| -> Vec<_> {
            outcome.listing.iter().map(|line| self.judge.normaliser.text(line.as_bytes())).collect()
        };
        let our_listing = listing(ours);
        self.compare("the list of files", |outcome| {
            let mut lines = listing(outcome);
            // A linker wrapper that fails leaves its temporary files. kiln may leave fewer, but no others.
            if !stock.status.success() {
                lines.retain(|line| !line.starts_with("left ") || our_listing.contains(line));
            }
            lines.sort();
            lines.join("\n").into()
        })?;
        for name in stock.written.keys().map(|name| self.normal_name(name)) {
            self.compare(&format!("the file {name}"), |outcome| {
                let files = outcome.written.iter().filter(|(other, _)| self.normal_name(other) == name);
                files.map(|(_, contents)| contents).max().cloned().unwrap_or_default()
            })?;
        }
        Ok(())
    }

    fn normal_name(&self, name: &Path) -> String {
        self.judge.normaliser.text(name.as_os_str().as_encoded_bytes())
    }

    /// Compares one part of the outcomes, in the strictest way in which stock agrees with itself.
    fn compare(&self, part: &str, select: impl Fn(&Outcome) -> Vec<u8>) -> Result<(), Difference> {
        let (stock, ours) = (select(self.stock), select(self.ours));
        if stock == ours {
            return Ok(());
        }
        let differs = |detail| Err(Difference { part: part.into(), detail });
        let is_steady = |view: &dyn Fn(&[u8]) -> Vec<u8>| {
            self.controls.iter().all(|control| view(&select(control)) == view(&stock))
        };
        if stock.contains(&0) {
            if !self.is_split && is_steady(&<[u8]>::to_vec) {
                return differs(format!("other bytes: {} from stock, {} from kiln", stock.len(), ours.len()));
            }
            return match interface::faults(&stock, &ours, &self.judge.bench.temporary_folder()) {
                Some(faults) if faults.is_empty() => Ok(()),
                Some(faults) => differs(faults[..faults.len().min(6)].join("\n")),
                None if is_steady(&<[u8]>::to_vec) => differs("other bytes, and no device code".into()),
                None => Ok(()),
            };
        }
        let strictest = if part == "stderr" { Normaliser::messages } else { Normaliser::text };
        for view in [strictest, Normaliser::without_numbers] {
            let (expected, found) =
                (view(&self.judge.normaliser, &stock), view(&self.judge.normaliser, &ours));
            if expected == found {
                break;
            }
            if is_steady(&|bytes| view(&self.judge.normaliser, bytes).into()) {
                return differs(first_difference(&expected, &found));
            }
        }
        Ok(())
    }
}

fn first_difference(stock: &str, ours: &str) -> String {
    let common = stock.lines().zip(ours.lines()).take_while(|(stock, ours)| stock == ours).count();
    let excerpt = |(who, text): (&str, &str)| {
        let lines: Vec<_> =
            text.lines().skip(common).take(3).map(|line| format!("{who}: {line:.300}")).collect();
        if lines.is_empty() { format!("{who} has no line {}", common + 1) } else { lines.join("\n") }
    };
    [("stock", stock), ("kiln", ours)].map(excerpt).join("\n")
}
