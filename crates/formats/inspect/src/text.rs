//! Names and tables for a terminal.

use std::fmt;
use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;

use crate::fortran;
use crate::region::Region;

/// A symbol as its source spells it, or as it is if it is neither C++'s nor Fortran's.
pub fn demangle(symbol: &str) -> String {
    let demangled = || cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok();
    let cpp = symbol.starts_with("_Z").then(demangled).flatten();
    cpp.or_else(|| fortran::demangle(symbol))
        .or_else(|| fortran_region(symbol))
        .unwrap_or_else(|| symbol.into())
}

fn fortran_region(symbol: &str) -> Option<String> {
    let Region { function, line, suffix } = Region::of(symbol)?;
    let name = format!("{}, line {line}", fortran::demangle_host(function)?);
    Some(if suffix.is_empty() { name } else { format!("{name} ({suffix})") })
}

/// Text from a file, which must not be able to steer the terminal.
pub(crate) fn printable(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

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
