//! `kiln inspect`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::compare::compare_by;
use crate::comparison_text::ComparisonText;
use crate::listing::{Listing, TargetListing};
use crate::{Matching, Screen, find, text};

#[derive(Debug, clap::Args)]
#[group(id = "inspect")]
pub struct Args {
    /// A program, library, object, bundle or code object
    #[arg(required_unless_present = "diff", conflicts_with = "diff")]
    file: Option<PathBuf>,
    /// Show what moved between two files
    #[arg(long, num_args = 2, value_names = ["OLD", "NEW"], action = clap::ArgAction::Set)]
    diff: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// With --diff, list every kernel and every fault
    #[arg(long, requires = "diff")]
    all: bool,
    #[command(flatten)]
    screen: Screen,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if let Some(file) = &args.file {
        let found = find(file)?;
        let code = found.read()?;
        let listing = Listing { targets: code.iter().map(TargetListing::new).collect() };
        text::print(args.json, &listing, args.screen, listing.text(args.screen))?;
    } else if let [old, new] = &args.diff[..] {
        let comparison = compare_by(Matching::AcrossBuilds, &find(old)?.read()?, &find(new)?.read()?);
        let text = ComparisonText { comparison: &comparison, screen: args.screen, all: args.all };
        text::print(args.json, &comparison, args.screen, text)?;
    }
    Ok(ExitCode::SUCCESS)
}
