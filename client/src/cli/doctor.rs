//! `kiln doctor`: tries each thing that a link needs, and says how to mend it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use kiln_config::Config;
use kiln_connection::{Administration, Connection, StatsReply, sibling_program};
use kiln_job::Tool;
use kiln_toolchain::{Memory, Toolchain};

use crate::text::{bytes, count, plain};
use kiln_command::{Identified, file_name, folders_in, identified, programs_named};

/// With less than this free, links soon fall back.
const LEAST_FREE: u64 = 256 << 20;

#[derive(Default)]
struct Findings {
    faults: u32,
}

impl Findings {
    fn line(&self, mark: &str, topic: &str, text: impl Display) {
        let _ = writeln!(io::stdout(), "{mark:<4}  {topic:<12}  {}", plain(&text.to_string()));
    }

    fn fault(&mut self, topic: &str, error: anyhow::Error, remedy: &str) {
        self.faults += 1;
        self.line("FAIL", topic, format_args!("{error:#}"));
        self.line("", "", format_args!("To mend it: {remedy}."));
    }

    fn check(&mut self, topic: &str, result: Result<String>, remedy: &str) {
        match result {
            Ok(state) => self.line("ok", topic, state),
            Err(error) => self.fault(topic, error, remedy),
        }
    }
}

pub fn run(compiler: Option<&OsStr>) -> ExitCode {
    let mut findings = Findings::default();
    match Config::load() {
        Ok(config) => examine(&mut findings, &config, compiler),
        Err(error) => findings.fault("settings", error.into(), "correct or remove that setting"),
    }
    ExitCode::from(u8::from(findings.faults > 0))
}

fn examine(findings: &mut Findings, config: &Config, compiler: Option<&OsStr>) {
    findings.check("programs", programs(), "install kiln, kilnd and kiln-worker in one folder");
    findings.check("cache", cache(&config.dir), "free some space, or set KILN_DIR to a folder of your own");
    let toolchains = toolchains(findings, config, compiler);

    let local = Connection::open_local(config);
    let stats =
        local.as_ref().map_err(|error| anyhow::anyhow!("{error}")).and_then(|local| Ok(local.stats()?));
    let remedy = format!("read {}, run `kiln stop`, and try again", config.log_file().display());
    findings.check("daemon", stats.map(|stats| daemon(&stats)), &remedy);

    if let Some(url) = &config.server {
        match Connection::open(config).and_then(|server| server.stats()) {
            Ok(stats) => server(findings, url, &stats, &toolchains),
            Err(error) => findings.fault(
                "server",
                error.into(),
                "check KILN_SERVER, KILN_TOKEN and KILN_CA, and that kilnd listens there",
            ),
        }
    }
    let services = [
        ("remote cache", &config.remote_url, Administration::CheckRemote, "KILN_REMOTE"),
        ("engine", &config.reapi_url, Administration::CheckEngine, "KILN_REAPI"),
    ];
    for (topic, address, check, variable) in services {
        if let (Some(_), Ok(local)) = (address, &local) {
            let remedy = format!(
                "check {variable} and its credentials, then run `kiln stop` so that the daemon reads them again"
            );
            findings.check(
                topic,
                local.administer(check).map(|_| "answers".to_owned()).map_err(Into::into),
                &remedy,
            );
        }
    }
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

fn server(findings: &mut Findings, url: &str, stats: &StatsReply, toolchains: &[(PathBuf, Toolchain)]) {
    let workers = count(stats.workers.len() as u64, "worker", "workers");
    findings.line("ok", "server", format_args!("{url}, version {}, {workers}", stats.version));
    for (compiler, toolchain) in toolchains {
        let mut offered = stats.workers.iter().flat_map(|worker| &worker.toolchains);
        if !offered.any(|id| id[..] == toolchain.id().0.as_bytes()[..]) {
            let advice = "so its links run on this machine; start a kiln-worker with a copy of it";
            findings.line(
                "warn",
                "server",
                format_args!("no worker has the toolchain of {}, {advice}", compiler.display()),
            );
        }
    }
}

/// A compiler that was not asked about may be one that is never used for a GPU, so it can only warn.
fn toolchains(
    findings: &mut Findings,
    config: &Config,
    compiler: Option<&OsStr>,
) -> Vec<(PathBuf, Toolchain)> {
    let remedy = "install the lld and llvm packages of the compiler's own version (Debian: lld-N and llvm-N)";
    let named = compiler.map(PathBuf::from).or_else(|| config.llvm.as_ref().map(|bin| bin.join("clang")));
    let compilers = named.clone().map_or_else(compilers_on_path, |compiler| vec![compiler]);
    let (mut sound, mut any_links) = (Vec::new(), false);
    for compiler in compilers {
        let found = toolchain(&compiler, &Memory::new(&config.dir));
        any_links |= found.is_ok();
        match found {
            Ok(Err(reason)) => findings.line(
                "warn",
                "toolchain",
                format_args!("{}: {reason}, so its links are stock links, uncached", compiler.display()),
            ),
            Ok(Ok(toolchain)) => {
                let method = if toolchain.library().is_some() { "its libLLVM" } else { "its programs" };
                findings.line(
                    "ok",
                    "toolchain",
                    format_args!("{}: {:.12}, lowers with {method}", compiler.display(), toolchain.id()),
                );
                sound.push((compiler, toolchain));
            }
            Err(error) if named.is_some() => findings.fault("toolchain", error, remedy),
            Err(error) => findings.line("warn", "toolchain", format_args!("{error:#}")),
        }
    }
    if !any_links && named.is_none() {
        let remedy =
            "install clang, lld and llvm, or name your compiler: kiln doctor /opt/rocm/llvm/bin/clang";
        findings.fault("toolchain", anyhow::anyhow!("no clang on PATH can link GPU code"), remedy);
    }
    sound
}

fn compilers_on_path() -> Vec<PathBuf> {
    let files =
        folders_in("PATH").into_iter().filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    let is_compiler = |path: &PathBuf| {
        ["clang", "amdclang"]
            .contains(&file_name(path).trim_end_matches(|c: char| c.is_ascii_digit() || c == '-'))
    };
    let (mut paths, mut seen): (Vec<_>, _) =
        (files.map(|entry| entry.path()).filter(is_compiler).collect(), BTreeSet::new());
    paths.sort();
    paths.retain(|path| fs::canonicalize(path).is_ok_and(|real| seen.insert(real)));
    paths
}

fn toolchain(compiler: &Path, memory: &Memory) -> Result<Identified> {
    let name = compiler.display();
    let answer = Command::new(compiler)
        .arg("-print-prog-name=lld")
        .output()
        .with_context(|| format!("cannot run {name}"))?;
    let lld = programs_named(OsStr::from_bytes(answer.stdout.trim_ascii())).next();
    let lld = lld.with_context(|| format!("{name} finds no lld"))?;
    let toolchain = identified(Toolchain::of_lld(&lld, memory))?;
    for tool in [Tool::LlvmAs, Tool::LlvmDis, Tool::Opt] {
        ensure!(
            toolchain.iter().all(|toolchain| toolchain.program(tool).is_some()),
            "there is no {} beside the lld of {name}, or only a wrapper",
            tool.program_name()
        );
    }
    Ok(toolchain)
}
