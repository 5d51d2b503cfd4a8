//! A [`Comparison`] for a terminal.

use std::fmt;

use kiln_config::{KernelPattern, KernelPatterns};
use kiln_names::Names;

use crate::finding::Finding;
use crate::kernel_name::lasting_pattern;
use crate::listing::{registers, scratch};
use crate::text::{Table, count, occupancy, or_dash, printable};
use crate::{Comparison, Figures, KernelComparison, Screen, TargetComparison};

/// How many entries of each list are shown without `--all`.
const SHOWN: usize = 20;

impl Comparison {
    /// The first `most` warnings and faults, with short names.
    pub fn briefly(&self, most: usize) -> [Vec<String>; 2] {
        let names = self.names(Screen::default());
        [&self.findings.warnings, &self.findings.faults]
            .map(|found| found.iter().take(most).map(|one| one.text(|symbol| names.of(symbol))).collect())
    }

    /// How to have the stock link's code for the worse kernels, as well as for those `already` named.
    pub fn way_out(&self, already: &KernelPatterns, screen: Screen) -> Option<String> {
        let mut patterns = already.clone();
        for kernel in self.kernels().filter(|kernel| kernel.worse) {
            let pattern = lasting_pattern(&kernel.name, screen.name_width());
            if !patterns.0.contains(&pattern) {
                patterns.0.push(pattern);
            }
        }
        let mut setting = format!("exact_kernels = {patterns}");
        if setting.len() > screen.width() {
            let line = |pattern: &KernelPattern| {
                let list = KernelPatterns(vec![pattern.clone()]).to_string();
                format!("  {},\n", &list[1..list.len() - 1])
            };
            setting = format!("exact_kernels = [\n{}]", patterns.0.iter().map(line).collect::<String>());
        }
        let advice = "to have the stock link's code for these kernels, put this at the top of kiln.toml:";
        (patterns != *already).then(|| format!("{advice}\n{setting}"))
    }

    pub(crate) fn names(&self, screen: Screen) -> Names {
        let named = self.findings.faults.iter().flat_map(Finding::symbols);
        screen.names(self.kernels().map(|kernel| &*kernel.new_name).chain(named))
    }
}

/// Faults first, then the kernels that differ.
pub(crate) struct ComparisonText<'a> {
    pub comparison: &'a Comparison,
    pub screen: Screen,
    /// Whether to list every kernel, even those in which nothing moved, and every fault.
    pub all: bool,
}

impl fmt::Display for ComparisonText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Comparison { targets, findings, .. } = self.comparison;
        let names = self.comparison.names(self.screen);
        self.findings(f, "fault", &findings.faults, &names)?;
        targets.iter().try_for_each(|target| self.target(f, target, &names))?;
        self.findings(f, "warning", &findings.warnings, &names)
    }
}

impl ComparisonText<'_> {
    fn most(&self) -> usize {
        if self.all { usize::MAX } else { SHOWN }
    }

    fn end_list(&self, f: &mut fmt::Formatter<'_>, length: usize) -> fmt::Result {
        if length > self.most() {
            writeln!(f, "  and {} more (--all lists them)", length - self.most())?;
        }
        writeln!(f)
    }

    fn findings(
        &self,
        f: &mut fmt::Formatter<'_>,
        kind: &str,
        found: &[Finding],
        names: &Names,
    ) -> fmt::Result {
        if found.is_empty() {
            return Ok(());
        }
        writeln!(f, "{}:", count(found.len(), kind))?;
        for finding in found.iter().take(self.most()) {
            writeln!(f, "  {}", finding.text(|symbol| names.of(symbol)))?;
        }
        self.end_list(f, found.len())
    }

    fn target(&self, f: &mut fmt::Formatter<'_>, target: &TargetComparison, names: &Names) -> fmt::Result {
        writeln!(
            f,
            "{}: {}, {} with identical instructions; {} and {} in common; {} bytes",
            printable(&target.target),
            count(target.kernels.len(), "kernel"),
            target.kernels.iter().filter(|kernel| kernel.identical_instructions).count(),
            count(target.exported_symbols.common, "exported symbol"),
            count(target.printf_formats.common, "printf format"),
            change(target.bytes.map(|bytes| bytes.to_string())),
        )?;
        let headings =
            ["arguments", "registers", "spills", "LDS", "scratch", "occupancy", "instructions", "kernel"];
        let mut table = Table::new(self.screen, 2, &headings);
        let is_same = |kernel: &KernelComparison| {
            !kernel.worse
                && kernel.same_arguments
                && kernel.identical_instructions
                && kernel.old == kernel.new
        };
        let mut kernels: Vec<_> =
            target.kernels.iter().filter(|kernel| self.all || !is_same(kernel)).collect();
        kernels.sort_by_key(|kernel| !kernel.worse);
        kernels.iter().take(self.most()).for_each(|kernel| table.row(row(kernel, names)));
        write!(f, "{table}")?;
        self.end_list(f, kernels.len())
    }
}

fn row(kernel: &KernelComparison, names: &Names) -> [String; 8] {
    let both = |figure: fn(&Figures) -> String| change([figure(&kernel.old), figure(&kernel.new)]);
    [
        if kernel.same_arguments { "same" } else { "differ" }.into(),
        both(|figures| registers(&figures.resources)),
        both(|figures| or_dash(figures.resources.spills())),
        both(|figures| figures.resources.lds_bytes.to_string()),
        both(|figures| scratch(&figures.resources)),
        both(|figures| occupancy(figures.occupancy)),
        match kernel.identical_instructions {
            true => "identical".into(),
            false => format!("{} -> {} B", kernel.old.code_bytes, kernel.new.code_bytes),
        },
        names.of(&kernel.new_name),
    ]
}

fn change([old, new]: [String; 2]) -> String {
    if old == new { old } else { format!("{old} -> {new}") }
}
