//! The lines that `kiln doctor` prints.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;

use crate::text::plain;

#[derive(Clone, Copy, PartialEq)]
pub enum Gravity {
    Warning,
    Fault,
}

#[derive(Default)]
pub struct Findings {
    pub faults: u32,
}

impl Findings {
    pub fn line(&self, mark: &str, topic: &str, text: impl Display) {
        let _ = writeln!(io::stdout(), "{mark:<4}  {topic:<12}  {}", plain(&text.to_string()));
    }

    pub fn problem(&mut self, gravity: Gravity, topic: &str, text: impl Display, remedy: &str) {
        self.faults += u32::from(gravity == Gravity::Fault);
        self.line(if gravity == Gravity::Fault { "FAIL" } else { "warn" }, topic, text);
        self.line("", "", format_args!("To mend it: {remedy}."));
    }

    pub fn fault(&mut self, topic: &str, error: anyhow::Error, remedy: &str) {
        self.problem(Gravity::Fault, topic, format_args!("{error:#}"), remedy);
    }

    pub fn check(&mut self, topic: &str, result: Result<String>, remedy: &str) {
        match result {
            Ok(state) => self.line("ok", topic, state),
            Err(error) => self.fault(topic, error, remedy),
        }
    }
}
