//! Names and tables for a terminal.

use std::fmt;
use std::io::{self, Write};

use anyhow::Result;
pub(crate) use kiln_names::{demangle, printable};
use serde::Serialize;
use textwrap::core::display_width;

use crate::Screen;

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn or_dash(figure: Option<u32>) -> String {
    figure.map_or("-".into(), |figure| figure.to_string())
}

pub(crate) fn occupancy(waves: Option<u32>) -> String {
    if waves == Some(0) { "can't launch".into() } else { or_dash(waves) }
}

/// Writes the report to standard output. A reader that has seen enough is no error.
pub(crate) fn print(
    json: bool,
    report: &impl Serialize,
    screen: Screen,
    text: impl fmt::Display,
) -> Result<()> {
    let text =
        if json { serde_json::to_string_pretty(report)? + "\n" } else { screen.fold(&text.to_string()) };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Figures aligned to the right, then a name. If the names don't fit there, each goes below its figures.
pub(crate) struct Table {
    indent: usize,
    screen: Screen,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(screen: Screen, indent: usize, headings: &[&str]) -> Self {
        Self { indent, screen, rows: vec![headings.iter().map(|&heading| heading.into()).collect()] }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rows.len() == 1 {
            return Ok(());
        }
        let width =
            |column: usize| self.rows.iter().map(|row| display_width(&row[column])).max().unwrap_or(0);
        let last = self.rows[0].len() - 1;
        let widths: Vec<_> = (0..last).map(width).collect();
        let fits = self.indent + widths.iter().sum::<usize>() + 2 * last + width(last) <= self.screen.width();
        let before_name = if fits { "  ".into() } else { format!("\n{:1$}", "", self.indent + 4) };
        for (index, row) in self.rows.iter().enumerate() {
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, width)| format!("{cell:>width$}")).collect();
            write!(f, "{:2$}{}", "", cells.join("  "), self.indent)?;
            if fits || index > 0 {
                write!(f, "{before_name}{}", row[last])?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
