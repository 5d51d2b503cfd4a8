//! `kiln verify`: runs a link as it is and through kiln, and compares the two.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{fmt, fs};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use kiln_config::Config;
use kiln_reason::Detours;
use serde::{Deserialize, Serialize};

use crate::comparison_text::ComparisonText;
use crate::{Comparison, Matching, Screen, compare_files_by, text};

#[derive(Debug, clap::Args)]
#[group(id = "verify")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// List every kernel and every fault, and show the compiler's warnings
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    screen: Screen,
    /// The link or compile command. Its own output file is not written
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true, value_name = "LINK-COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Serialize)]
struct Verdict<'a> {
    ok: bool,
    #[serde(flatten)]
    served: Served,
    #[serde(flatten)]
    comparison: Comparison,
    #[serde(skip)]
    way_out: Option<String>,
    #[serde(skip)]
    args: &'a Args,
}

/// From kiln's report of the link.
#[derive(Serialize, Deserialize)]
struct Served {
    route: String,
    reason: String,
    #[serde(skip_serializing)]
    detours: Detours,
}

/// Exits with 1 if the comparison finds a fault. A link that fails is an error.
/// `kiln` starts a kiln whose links count for nothing, and `read` gives the kernels of an output.
pub fn run(args: &Args, mut kiln: Command, read: impl Fn(&Path) -> Result<Bytes>) -> Result<ExitCode> {
    let [program, arguments @ ..] = &args.command[..] else { bail!("no link command was given") };
    let folder = tempfile::Builder::new().prefix("kiln-verify-").tempdir()?;
    let report = folder.path().join("report.json");

    let (stock, _) = link(Command::new(program).args(arguments), folder.path(), "stock")?;
    kiln.args(&args.command).env("KILN_REPORT", &report).env("KILN_VERIFY", "0");
    // There would be nothing to verify without it.
    kiln.envs(arguments.contains(&"-c".into()).then_some(("KILN_COMPILES", "1")));
    let (ours, warnings) = link(&mut kiln, folder.path(), "kiln")?;
    if args.all {
        io::stderr().write_all(&warnings)?;
    }
    let served: Served = serde_json::from_slice(&fs::read(&report).context("kiln wrote no report")?)?;
    if served.route == "passthrough" {
        bail!("there is nothing to verify: kiln runs this command untouched ({})", served.reason);
    }

    let comparison = compare_files_by(Matching::for_command(arguments), &[read(&stock)?], &[read(&ours)?])
        .context("cannot read the output's device code")?;
    if comparison.targets.is_empty() && comparison.faults.is_empty() {
        bail!("there is nothing to verify: the output holds no AMD or NVIDIA code object");
    }
    let way_out = comparison.way_out(&Config::load()?.exact_kernels, args.screen);
    let verdict = Verdict { ok: comparison.faults.is_empty(), served, comparison, way_out, args };
    text::print(args.json, &verdict, args.screen, &verdict)?;
    Ok(if verdict.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Both links write to one path, because clang hashes its arguments into the names of statics.
/// Also returns what the link printed, which is shown here only if it failed.
fn link(command: &mut Command, folder: &Path, side: &str) -> Result<(PathBuf, Vec<u8>)> {
    let (output, kept) = (folder.join("output"), folder.join(side));
    let ended = command.arg("-o").arg(&output).stdin(Stdio::inherit()).output();
    let ended = ended.with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let printed = [ended.stdout, ended.stderr].concat();
    if !ended.status.success() {
        io::stderr().write_all(&printed)?;
        bail!("the {side} link failed ({})", ended.status);
    }
    fs::rename(output, &kept).with_context(|| format!("the {side} link wrote no output"))?;
    Ok((kept, printed))
}

impl fmt::Display for Verdict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Args { screen, all, .. } = *self.args;
        write!(f, "{}", ComparisonText { comparison: &self.comparison, screen, all })?;
        let Served { route, detours, .. } = &self.served;
        let names = self.comparison.names(screen);
        let reason = detours.describe(&|symbol| names.of(symbol));
        let reason =
            if reason.is_empty() { String::new() } else { format!(" ({})", text::printable(&reason)) };
        match self.comparison.faults.len() {
            0 => writeln!(
                f,
                "route {route}{reason}: the same interface as the stock link, and no sign of a slower kernel"
            ),
            faults => {
                writeln!(f, "route {route}{reason}: {}", text::count(faults, "fault"))?;
                let otherwise =
                    "to have the stock link's code, link with KILN_EXACT=1, and please report the fault";
                writeln!(f, "{}", self.way_out.as_deref().unwrap_or(otherwise))
            }
        }
    }
}
