//! `kiln doctor`: tries each thing that a link needs, and says how to mend it.

mod findings;
mod packages;
mod probe;
mod toolchains;

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use kiln_config::{Config, without_secrets};
use kiln_connection::{Administration, Connection, StatsReply, sibling_program};

use self::findings::Findings;
use super::settings;
use crate::text::{bytes, count};

/// With less than this free, links soon fall back.
const LEAST_FREE: u64 = 256 << 20;

pub fn run(compiler: Option<&OsStr>) -> ExitCode {
    let mut findings = Findings::default();
    match settings::load() {
        Ok(config) => examine(&mut findings, &config, compiler),
        Err(error) => findings.fault("settings", error.into(), "correct or remove that setting"),
    }
    ExitCode::from(u8::from(findings.faults > 0))
}

fn examine(findings: &mut Findings, config: &Config, compiler: Option<&OsStr>) {
    findings.check("programs", programs(), "install kiln, kilnd and kiln-worker in one folder");
    findings.check("cache", cache(&config.dir), "free some space, or set KILN_DIR to a folder of your own");

    let local = Connection::open_local(config);
    let stats =
        local.as_ref().map_err(|error| anyhow::anyhow!("{error}")).and_then(|local| Ok(local.stats()?));
    let remedy = format!("read {}, run `kiln stop`, and try again", config.log_file().display());
    findings.check("daemon", stats.map(|stats| daemon(&stats)), &remedy);

    if let Some(url) = &config.server {
        let stats = Connection::open_to_ask(config).and_then(|server| server.stats());
        let remedy = "check KILN_SERVER, KILN_TOKEN and KILN_CA, and that kilnd listens there";
        findings.check(
            "server",
            stats.map(|stats| server(&without_secrets(url), &stats)).map_err(Into::into),
            remedy,
        );
    }
    let services = [
        ("remote cache", &config.remote_url, Administration::CheckRemote, "KILN_REMOTE"),
        ("engine", &config.reapi_url, Administration::CheckEngine, "KILN_REAPI"),
    ];
    for (topic, address, check, variable) in services {
        if let (Some(_), Ok(local)) = (address, &local) {
            let remedy = format!("check {variable} and its credentials");
            findings.check(
                topic,
                local.administer(check).map(|_| "answers".to_owned()).map_err(Into::into),
                &remedy,
            );
        }
    }
    toolchains::examine(findings, config, compiler);
}

fn programs() -> Result<String> {
    for name in ["kilnd", "kiln-worker"] {
        let path = sibling_program(name)?;
        ensure!(path.is_file(), "there is no {}", path.display());
    }
    Ok(format!("kiln {} at {}", env!("CARGO_PKG_VERSION"), std::env::current_exe()?.display()))
}

fn cache(folder: &Path) -> Result<String> {
    let probe = || {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        tempfile::tempfile_in(folder)?.write_all(b"kiln")
    };
    probe().with_context(|| format!("cannot write in {}", folder.display()))?;
    let disk = rustix::fs::statvfs(folder)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    ensure!(free >= LEAST_FREE, "only {} is free for {}", bytes(free), folder.display());
    Ok(format!("{}, {} free", folder.display(), bytes(free)))
}

fn daemon(stats: &StatsReply) -> String {
    format!(
        "version {}, process {}, cache {} of {}",
        stats.version,
        stats.pid,
        bytes(stats.cache_bytes),
        bytes(stats.cache_limit)
    )
}

fn server(url: &str, stats: &StatsReply) -> String {
    format!("{url}, version {}, {}", stats.version, count(stats.workers.len() as u64, "worker", "workers"))
}
