//! `kiln cache`.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kiln_config::Size;
use kiln_connection::{Administration, Connection};
use kiln_process::say;

use super::export_file::ExportFile;
use super::settings;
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
    let config = settings::load()?;
    ensure!(
        !on_server || config.server.is_some(),
        "--server needs KILN_SERVER, or `server` in a config file"
    );
    let connection = match action {
        _ if on_server => Connection::open_to_ask(&config),
        // It may have to fetch from this command's remote cache.
        Action::Export { .. } => Connection::open_local(&config),
        _ => Connection::open_local_to_ask(&config),
    }?;
    let (request, kept, removed) = match action {
        Action::Export { file } => {
            return export(&connection, &file, &config.dir)
                .with_context(|| format!("cannot export to {}", file.display()));
        }
        Action::Import { file } => {
            let import = || anyhow::Ok(connection.import(File::open(&file)?)?);
            let reply = import().with_context(|| format!("cannot import {}", file.display()))?;
            return Ok(format!("{} imported\n", amount(reply.entries, reply.bytes)));
        }
        Action::Verify => (Administration::Verify, "sound", "damaged and removed"),
        Action::Trim { size } => (Administration::Trim(size.map(|size| size.0)), "kept", "evicted"),
        Action::Clear => (Administration::Clear, "kept", "removed"),
    };
    let reply = connection.administer(request)?;
    let mut line = format!("{} {kept}", amount(reply.entries, reply.bytes));
    if reply.removed_entries > 0 {
        line = format!("{line}, {} {removed}", amount(reply.removed_entries, reply.removed_bytes));
    }
    Ok(line + "\n")
}

fn export(connection: &Connection, path: &Path, cache: &Path) -> Result<String> {
    let mut file = ExportFile::create(path)?;
    let reply = connection.export(file.writer())?;
    let line = format!("{} exported", amount(reply.entries, reply.bytes));
    if let ExportFile::StandardOutput(_) = file {
        say(line);
        return Ok(String::new());
    }
    // The daemon that met a full disk may have gone since.
    let free = rustix::fs::statvfs(cache).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    Ok(match file.finish(|size| reply.entries > 0 && !reply.incomplete && free > size)? {
        true => line + "\n",
        false => {
            format!("the cache is empty or its disk was full, so {} is left as it was\n", path.display())
        }
    })
}

fn amount(entries: u64, size: u64) -> String {
    format!("{} ({})", count(entries, "entry", "entries"), bytes(size))
}
