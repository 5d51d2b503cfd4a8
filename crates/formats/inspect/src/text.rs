//! Names and tables for a terminal.

use std::fmt;
use std::io::{self, Write};

use anyhow::Result;
pub(crate) use kiln_names::{demangle, printable};
use serde::Serialize;

pub(crate) fn readable(symbol: &str) -> String {
    printable(&demangle(symbol))
}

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
pub(crate) fn print(json: bool, report: &impl Serialize, text: impl fmt::Display) -> Result<()> {
    let text = if json { serde_json::to_string_pretty(report)? + "\n" } else { text.to_string() };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Figures aligned to the right, then a last column as wide as it likes.
pub(crate) struct Table {
    indent: usize,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(indent: usize, headings: &[&str]) -> Self {
        Self { indent, rows: vec![headings.iter().map(|&heading| heading.into()).collect()] }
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
            |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let widths: Vec<_> = (0..self.rows[0].len() - 1).map(width).collect();
        for row in &self.rows {
            write!(f, "{:1$}", "", self.indent)?;
            for (cell, width) in row.iter().zip(&widths) {
                write!(f, "{cell:>width$}  ")?;
            }
            writeln!(f, "{}", row[widths.len()])?;
        }
        Ok(())
    }
}
