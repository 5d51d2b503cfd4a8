//! A [`Comparison`] for a terminal.

use std::fmt;

use crate::listing::{registers, scratch};
use crate::text::{Table, count, occupancy, or_dash, printable};
use crate::{Comparison, Figures, KernelComparison, TargetComparison};

pub(crate) struct ComparisonText<'a> {
    pub comparison: &'a Comparison,
    /// Whether to list the kernels in which nothing moved.
    pub every_kernel: bool,
}

impl fmt::Display for ComparisonText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for target in &self.comparison.targets {
            self.target(f, target)?;
        }
        self.comparison.warnings.iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))?;
        self.comparison.faults.iter().try_for_each(|fault| writeln!(f, "{fault}"))
    }
}

impl ComparisonText<'_> {
    fn target(&self, f: &mut fmt::Formatter<'_>, target: &TargetComparison) -> fmt::Result {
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
        let mut table = Table::new(2, &headings);
        for kernel in &target.kernels {
            if self.every_kernel
                || !(kernel.same_arguments && kernel.identical_instructions && kernel.old == kernel.new)
            {
                table.row(row(kernel));
            }
        }
        writeln!(f, "{table}")
    }
}

fn row(kernel: &KernelComparison) -> [String; 8] {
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
        printable(&kernel.demangled),
    ]
}

fn change([old, new]: [String; 2]) -> String {
    if old == new { old } else { format!("{old} -> {new}") }
}
