//! `kiln cache`.

use std::path::PathBuf;

use anyhow::Result;
use kiln_config::{Config, Size};
use kiln_connection::{Administration, Connection};

use crate::text::{bytes, count};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Write what was used since the last import or export to one file
    Export { file: PathBuf },
    /// Add the contents of an exported file to the cache
    Import { file: PathBuf },
    /// Read every entry, and drop the damaged ones
    Verify,
    /// Evict the entries that were used longest ago
    Trim {
        /// The size to get down to, such as 2G (default: the cache's limit)
        #[arg(value_parser = |text: &str| text.parse::<Size>().map_err(|_| "expected a size such as 500M or 2G"))]
        size: Option<Size>,
    },
    /// Remove every entry
    Clear,
}

pub fn run(action: Action, on_server: bool) -> Result<String> {
    let config = Config::load()?;
    anyhow::ensure!(
        !on_server || config.server.is_some(),
        "--server needs KILN_SERVER, or `server` in a config file"
    );
    let connection = if on_server { Connection::open(&config) } else { Connection::open_local(&config) }?;
    let (request, kept, removed) = match action {
        Action::Export { file } => (Administration::Export(file), "exported", "damaged and left out"),
        Action::Import { file } => (Administration::Import(file), "imported", "damaged and left out"),
        Action::Verify => (Administration::Verify, "sound", "damaged and removed"),
        Action::Trim { size } => (Administration::Trim(size.map(|size| size.0)), "kept", "evicted"),
        Action::Clear => (Administration::Clear, "kept", "removed"),
    };
    let reply = connection.administer(request)?;
    let amount = |entries, size| format!("{} ({})", count(entries, "entry", "entries"), bytes(size));
    let mut line = format!("{} {kept}", amount(reply.entries, reply.bytes));
    if reply.removed_entries > 0 {
        line = format!("{line}, {} {removed}", amount(reply.removed_entries, reply.removed_bytes));
    }
    Ok(line + "\n")
}
