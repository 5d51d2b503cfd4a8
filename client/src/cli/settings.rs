//! `kiln config`, and the list of settings in the help and the man page.

use std::fmt::Write;

use anyhow::Result;
use kiln_config::{Config, ConfigError, DEFINITIONS};
use kiln_process::say;

use crate::text::plain;

/// The settings, after a word on any that were ignored.
pub fn load() -> Result<Config, ConfigError> {
    Config::load().inspect(|config| config.warning.iter().for_each(|warning| say(plain(warning))))
}

pub fn show() -> Result<String> {
    let config = load()?;
    let settings = config.settings().into_iter().map(|setting| {
        let value = if setting.value.is_empty() { "(not set)" } else { &setting.value };
        (format!("{} = {}", setting.definition.key, plain(value)), setting.origin)
    });
    let budgets = config.budgets.iter().map(|(budget, origin)| {
        let spills = budget.no_spills.then(|| "no spills".to_owned());
        let occupancy = budget.min_occupancy.map(|least| format!("occupancy at least {least}"));
        let rules: Vec<_> = spills.into_iter().chain(occupancy).collect();
        (format!("budget for `{}` = {}", plain(&budget.kernel.0), rules.join(", ")), origin.clone())
    });
    let mut out = String::new();
    for (setting, origin) in settings.chain(budgets) {
        writeln!(out, "{setting:<48} # {}", plain(&origin.to_string()))?;
    }
    Ok(out)
}

pub fn help() -> String {
    let entries = DEFINITIONS
        .iter()
        .map(|setting| format!("  {} ({})\n      {}\n", setting.variable, setting.key, setting.help));
    format!(
        "Settings, as variables or (by the names in parentheses) in a project's kiln.toml and in\n\
         ~/.config/kiln/config.toml:\n{}",
        entries.collect::<String>()
    )
}
