//! Reads one settings file.

use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::{Budget, ConfigError, DEFINITIONS, Origin};

pub struct File {
    pub origin: Origin,
    pub folder: PathBuf,
    /// Each value's index in [`DEFINITIONS`], and its text.
    pub values: Vec<(usize, String)>,
    pub budgets: Vec<Budget>,
}

impl File {
    pub fn read(path: &Path, origin: fn(PathBuf) -> Origin) -> Result<Self, ConfigError> {
        let folder = path.parent().unwrap_or(path).to_owned();
        let mut file = Self { origin: origin(path.into()), folder, values: Vec::new(), budgets: Vec::new() };
        match file.fill(path) {
            Ok(()) => Ok(file),
            Err(problem) => Err(ConfigError { origin: file.origin, problem }),
        }
    }

    fn fill(&mut self, path: &Path) -> Result<(), String> {
        let text = fs::read_to_string(path).map_err(|error| error.to_string())?;
        // The parser's own rendering quotes the line, which may hold a token.
        let table = text.parse::<Table>().map_err(|error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, error.message())
        })?;
        table.into_iter().try_for_each(|(key, value)| self.add(&key, value))
    }

    fn add(&mut self, key: &str, value: Value) -> Result<(), String> {
        if key == "budget" {
            self.budgets = value.try_into().map_err(|error| format!("[[budget]]: {}", error.message()))?;
            return Ok(());
        }
        let Some(index) = DEFINITIONS.iter().position(|definition| definition.key == key) else {
            let is_section =
                DEFINITIONS.iter().any(|definition| definition.key.starts_with(&format!("{key}.")));
            return match value {
                Value::Table(section) if is_section => section
                    .into_iter()
                    .try_for_each(|(name, value)| self.add(&format!("{key}.{name}"), value)),
                _ => Err(format!("unknown key `{key}`")),
            };
        };
        if matches!(self.origin, Origin::ProjectFile(_)) && !DEFINITIONS[index].in_project {
            let variable = DEFINITIONS[index].variable;
            return Err(format!("a project can't set `{key}`; use your own settings file or {variable}"));
        }
        self.values.push((index, value.as_str().map_or_else(|| value.to_string(), Into::into)));
        Ok(())
    }
}
