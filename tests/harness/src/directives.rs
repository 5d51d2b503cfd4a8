//! What a case's `case.toml` asks for. docs/contributing.md lists the keys.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;

use crate::{Family, Model, Toolchain};

pub const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cases");
const ONE_PARTITION: &str = "-flto-partitions=1";
const FIRST_WITH_FUNCTION_UNITS: u32 = 19;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Directives {
    pub variants: Vec<String>,
    pub compile_flags: Vec<String>,
    pub link_flags: Vec<String>,
    pub device_libraries: bool,
    pub archived: Vec<String>,
    pub route: String,
    /// The report's must hold one of these, between bars.
    pub reason: String,
    pub min_units: u32,
    pub run: bool,
    pub identical: bool,
    /// The releases on which `identical` does not hold.
    pub differs_on: Vec<u32>,
    /// Whether the back end numbers its printf formats, which each method does in an order of its own.
    pub numbers_formats: bool,
    /// Whether `min_units`, `reason` and each edit's `lowered` hold only where there are function units.
    pub counts_function_units: bool,
    pub results: BTreeMap<String, Vec<i32>>,
    pub edit: Vec<Edit>,
    /// By toolchain.
    except: BTreeMap<String, Exception>,
}

/// What one toolchain's report must say, in place of the case's own keys.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Exception {
    min_units: u32,
    /// The reason of a link that goes `whole` and uncached, where edits have nothing to show.
    left_to_stock: Option<String>,
}

impl Directives {
    pub fn on(mut self, toolchain: Toolchain) -> Self {
        let release = toolchain.release;
        self.identical &= !self.differs_on.contains(&release);
        if self.counts_function_units && release < FIRST_WITH_FUNCTION_UNITS {
            (self.min_units, self.reason) = (2, String::new());
            self.edit.iter_mut().for_each(|edit| edit.lowered = [1, u32::MAX]);
        }
        if let Some(Exception { min_units, left_to_stock }) = self.except.remove(&toolchain.to_string()) {
            self.min_units = min_units;
            if let Some(reason) = left_to_stock {
                (self.route, self.reason, self.edit) = ("whole".into(), reason, Vec::new());
            }
        }
        self
    }
}

impl Default for Directives {
    fn default() -> Self {
        Self {
            variants: vec!["hip19 KILN_METHOD=programs".into(), "hip22 KILN_METHOD=library".into()],
            compile_flags: Vec::new(),
            link_flags: Vec::new(),
            device_libraries: false,
            archived: Vec::new(),
            route: "split".into(),
            reason: String::new(),
            min_units: 2,
            run: true,
            identical: false,
            differs_on: Vec::new(),
            numbers_formats: false,
            counts_function_units: false,
            results: BTreeMap::new(),
            edit: Vec::new(),
            except: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub file: String,
    pub from: String,
    pub to: String,
    /// The fewest and the most units that the next link may lower.
    pub lowered: [u32; 2],
}

pub fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut names: Vec<_> =
        entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

pub fn case_names() -> Vec<String> {
    file_names(Path::new(CASES))
}

pub fn directives(name: &str) -> Directives {
    let text = fs::read_to_string(Path::new(CASES).join(name).join("case.toml")).expect("a case.toml");
    toml::from_str(&text).unwrap_or_else(|error| panic!("{name}/case.toml: {error}"))
}

/// A case's variants, moved to another family of toolchains.
pub fn variants_on(name: &str, family: Family) -> Vec<String> {
    let (directives, mut variants) = (directives(name), Vec::new());
    for variant in &directives.variants {
        let mut words = variant.split_whitespace();
        let toolchain = Toolchain::named(words.next().expect("a toolchain")).moved_to(family);
        // AMD's layout has one method.
        let applies =
            |word: &&str| *word != ONE_PARTITION && !(toolchain.is_rocm && word.starts_with("KILN_METHOD="));
        let needs_one = directives.identical || variant.contains(ONE_PARTITION);
        let has_partitions = toolchain.model == Model::Hip && matches!(toolchain.release, 21 | 22);
        let words = words.filter(applies).chain((has_partitions && needs_one).then_some(ONE_PARTITION));
        let moved = words.fold(toolchain.to_string(), |text, word| text + " " + word);
        if !variants.contains(&moved) {
            variants.push(moved);
        }
    }
    variants
}
