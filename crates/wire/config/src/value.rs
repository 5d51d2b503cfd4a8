//! How each type of setting is read from text and shown again.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use kiln_job::Method;

use crate::KernelPatterns;

/// A number of bytes, written as `500MB` or `10GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(|ByteSize(bytes)| Self(bytes))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ByteSize(self.0).fmt(f)
    }
}

/// Text that never reaches a log or a terminal.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: &str) -> Self {
        Self(text.trim().to_owned())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

/// Names with values. The values may be credentials, so only the names are shown.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Pairs(pub BTreeMap<String, String>);

impl fmt::Debug for Pairs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.keys().map(|name| format!("{name}=(hidden)")).collect::<Vec<_>>().join(","))
    }
}

/// A program and its arguments, of which there is at least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Words(pub Vec<String>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Folders(pub Vec<PathBuf>);

impl Folders {
    /// Stands for every folder.
    pub const ANY: &str = "*";
}

/// What a value should have been, to follow "must be".
type Expected = &'static str;

pub trait Value {
    fn set(&mut self, text: &OsStr, base: &Path) -> Result<(), Expected>;
    fn show(&self) -> String;
}

trait Scalar: Sized {
    const EXPECTED: Expected;
    fn parse(text: &OsStr, base: &Path) -> Option<Self>;
    fn text(&self) -> String;
}

impl<T: Scalar> Value for T {
    fn set(&mut self, text: &OsStr, base: &Path) -> Result<(), Expected> {
        *self = T::parse(text, base).ok_or(T::EXPECTED)?;
        Ok(())
    }

    fn show(&self) -> String {
        self.text()
    }
}

impl<T: Scalar> Scalar for Option<T> {
    const EXPECTED: Expected = T::EXPECTED;

    fn parse(text: &OsStr, base: &Path) -> Option<Self> {
        if text.is_empty() { Some(None) } else { T::parse(text, base).map(Some) }
    }

    fn text(&self) -> String {
        self.as_ref().map(T::text).unwrap_or_default()
    }
}

impl Scalar for PathBuf {
    const EXPECTED: Expected = "a path";

    fn parse(text: &OsStr, base: &Path) -> Option<Self> {
        match Path::new(text).strip_prefix("~") {
            Ok(in_home) => Some(std::env::home_dir()?.join(in_home)),
            Err(_) => (!text.is_empty()).then(|| base.join(text)),
        }
    }

    fn text(&self) -> String {
        self.display().to_string()
    }
}

impl Scalar for Folders {
    const EXPECTED: Expected = "a list of folders";

    fn parse(text: &OsStr, base: &Path) -> Option<Self> {
        let names: Vec<PathBuf> = match text.to_str().filter(|text| text.starts_with('[')) {
            Some(list) => list.parse::<toml::Value>().ok()?.try_into().ok()?,
            None => std::env::split_paths(text).filter(|name| !name.as_os_str().is_empty()).collect(),
        };
        let folder = |name: PathBuf| {
            if name == Path::new(Self::ANY) { Some(name) } else { PathBuf::parse(name.as_ref(), base) }
        };
        names.into_iter().map(folder).collect::<Option<_>>().map(Self)
    }

    fn text(&self) -> String {
        self.0.iter().map(PathBuf::text).collect::<Vec<_>>().join(":")
    }
}

macro_rules! scalars {
    ($($type:ty, $expected:literal, $parse:expr, $show:expr;)*) => {$(
        impl Scalar for $type {
            const EXPECTED: Expected = $expected;

            fn parse(text: &OsStr, _: &Path) -> Option<Self> {
                let parse: fn(&str) -> Option<Self> = $parse;
                parse(text.to_str()?.trim())
            }

            fn text(&self) -> String {
                let show: fn(&Self) -> String = $show;
                show(self)
            }
        }
    )*};
}

scalars! {
    String, "UTF-8 text", |text| Some(text.into()), String::clone;
    Secret, "UTF-8 text", |text| Some(Secret::new(text)), |secret| format!("{secret:?}");
    Pairs, "a list of NAME=VALUE", pairs, |pairs| format!("{pairs:?}");
    KernelPatterns, "a list of patterns such as [\"sweep<*>\"]", KernelPatterns::parse, KernelPatterns::to_string;
    Words, "a command, or a list of its words", words, |words| shell_words::join(&words.0);
    bool, "1 or 0 (true or false)", switch, bool::to_string;
    NonZeroUsize, "a number above 0", |text| text.parse().ok(), NonZeroUsize::to_string;
    Size, "a size such as 10GiB", |text| text.parse().ok(), Size::to_string;
    Duration, "a time such as 30s or 10min", time, |time| humantime::format_duration(*time).to_string();
    Method, "library or programs", method, |method| format!("{method:?}").to_lowercase();
}

pub fn switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// A file's table arrives as TOML's own `{ NAME = "VALUE" }`.
fn pairs(text: &str) -> Option<Pairs> {
    if text.starts_with('{') {
        return text.parse::<toml::Value>().ok()?.try_into().ok().map(Pairs);
    }
    let pair = |pair: &str| pair.split_once('=').map(|(name, value)| (name.trim().into(), value.into()));
    text.split_terminator(',').map(pair).collect::<Option<_>>().map(Pairs)
}

/// A list as TOML writes it, or words as a shell quotes them. Nothing is expanded.
fn words(text: &str) -> Option<Words> {
    let words: Vec<String> = match text.starts_with('[') {
        true => text.parse::<toml::Value>().ok()?.try_into().ok()?,
        // A command that is copied from a web page has no-break spaces.
        false => shell_words::split(&text.replace('\u{a0}', " ")).ok()?,
    };
    (!words.is_empty()).then_some(Words(words))
}

fn time(text: &str) -> Option<Duration> {
    text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text)).ok()
}

fn method(text: &str) -> Option<Method> {
    match text {
        "library" => Some(Method::Library),
        "programs" => Some(Method::Programs),
        _ => None,
    }
}
