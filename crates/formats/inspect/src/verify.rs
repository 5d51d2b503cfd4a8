//! `kiln verify`: runs a link as it is and through kiln, and compares the two.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fmt, fs, io};

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use kiln_config::Config;
use serde::{Deserialize, Serialize};

use crate::comparison_text::ComparisonText;
use crate::{Comparison, compare_files, text};

#[derive(Debug, clap::Args)]
#[group(id = "verify")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The link or compile command. Its own output file is not written
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true, value_name = "LINK-COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Serialize)]
struct Verdict {
    ok: bool,
    #[serde(flatten)]
    served: Served,
    #[serde(flatten)]
    comparison: Comparison,
    #[serde(skip)]
    way_out: Option<String>,
}

/// From kiln's report of the link.
#[derive(Serialize, Deserialize)]
struct Served {
    route: String,
    reason: String,
}

/// Exits with 1 if the comparison finds a fault. A link that fails is an error.
/// `read` gives the kernels of an output.
pub fn run(args: &Args, read: impl Fn(&Path) -> Result<Bytes>) -> Result<ExitCode> {
    let [program, arguments @ ..] = &args.command[..] else { bail!("no link command was given") };
    let folder = tempfile::Builder::new().prefix("kiln-verify-").tempdir()?;
    let report = folder.path().join("report.json");

    let stock = link(Command::new(program).args(arguments), folder.path(), "stock")?;
    let mut launcher = Command::new(env::current_exe()?);
    launcher.args(&args.command).env("KILN_REPORT", &report).env("KILN_VERIFY", "0");
    // There would be nothing to verify without it.
    launcher.envs(arguments.contains(&"-c".into()).then_some(("KILN_COMPILES", "1")));
    let ours = link(&mut launcher, folder.path(), "kiln")?;
    let served: Served = serde_json::from_slice(&fs::read(&report).context("kiln wrote no report")?)?;
    if served.route == "passthrough" {
        bail!("there is nothing to verify: kiln runs this command untouched ({})", served.reason);
    }

    let comparison =
        compare_files(&[read(&stock)?], &[read(&ours)?]).context("cannot read the output's device code")?;
    if comparison.targets.is_empty() && comparison.faults.is_empty() {
        bail!("there is nothing to verify: the output holds no AMD or NVIDIA code object");
    }
    let way_out = comparison.way_out(&Config::load()?.exact_kernels);
    let verdict = Verdict { ok: comparison.faults.is_empty(), served, comparison, way_out };
    text::print(args.json, &verdict, &verdict)?;
    Ok(if verdict.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Both links write to one path, because clang hashes its arguments into the names of statics.
fn link(command: &mut Command, folder: &Path, side: &str) -> Result<PathBuf> {
    let (output, kept) = (folder.join("output"), folder.join(side));
    let status = command.arg("-o").arg(&output).stdout(io::stderr()).status();
    let status = status.with_context(|| format!("cannot start {}", command.get_program().display()))?;
    if !status.success() {
        bail!("the {side} link failed ({status})");
    }
    fs::rename(output, &kept).with_context(|| format!("the {side} link wrote no output"))?;
    Ok(kept)
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", ComparisonText { comparison: &self.comparison, every_kernel: true })?;
        self.way_out.iter().try_for_each(|advice| writeln!(f, "{advice}\n"))?;
        let Served { route, reason } = &self.served;
        let reason =
            if reason.is_empty() { String::new() } else { format!(" ({})", text::printable(reason)) };
        match self.comparison.faults.len() {
            0 => writeln!(
                f,
                "route {route}{reason}: the same interface as the stock link, and no sign of a slower kernel"
            ),
            faults => writeln!(f, "route {route}{reason}: {}", text::count(faults, "fault")),
        }
    }
}
