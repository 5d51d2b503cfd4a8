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
        for (key, value) in table {
            if key == "budget" {
                self.budgets =
                    value.try_into().map_err(|error| format!("[[budget]]: {}", error.message()))?;
                continue;
            }
            let index = DEFINITIONS.iter().position(|definition| definition.key == key);
            let index = index.ok_or_else(|| format!("unknown key `{key}`"))?;
            if matches!(self.origin, Origin::ProjectFile(_)) && !DEFINITIONS[index].in_project {
                let variable = DEFINITIONS[index].variable;
                return Err(format!("a project can't set `{key}`; use your own settings file or {variable}"));
            }
            let text = match value {
                Value::String(text) => text,
                Value::Integer(number) => number.to_string(),
                Value::Boolean(switch) => switch.to_string(),
                other => return Err(format!("`{key}` can't be of type {}", other.type_str())),
            };
            self.values.push((index, text));
        }
        Ok(())
    }
}
