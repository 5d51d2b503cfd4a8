//! The subcommands. `--help`, the completions and the man page all come from [`Cli`].

mod bitcode;
mod cache;
mod doctor;
mod explain;
mod export_file;
mod settings;
mod stats;
mod stop;
mod wrap;

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, ValueHint};

pub use bitcode::clamp_link;

use kiln_command::{CommandLine, Word};
use kiln_inspect::Screen;
use kiln_process::say;

use crate::kernels;
use crate::session::OFF_THE_RECORD;

/// Known without building the parser, which every command of a build would pay for.
const SUBCOMMANDS: &[&str] = &[
    "wrap",
    "explain",
    "stats",
    "inspect",
    "verify",
    "doctor",
    "config",
    "cache",
    "stop",
    "device-link",
    "patch",
    "clamp-link",
    "completions",
    "man",
    "help",
];

/// A per-kernel cache and parallel back end for GPU compiles and links.
///
/// It lowers each kernel on its own, in parallel, and lowers again only those that changed. Put
/// `kiln wrap` before a build, or `kiln` before one command. A command with no device link runs untouched,
/// unless KILN_COMPILES=1 has kiln cut its compiles too.
///
///   kiln wrap make -j8
///
///   kiln clang++ -fgpu-rdc --hip-link --offload-arch=gfx90a *.o -lamdhip64 -o app
#[derive(Parser)]
#[command(name = "kiln", version, verbatim_doc_comment, arg_required_else_help = true)]
#[command(override_usage = "kiln <COMPILER> [ARGUMENTS]...\n       kiln <COMMAND>", after_long_help = settings::help())]
enum Cli {
    /// Run a build, and send its device links, and with KILN_COMPILES=1 its compiles, through kiln
    Wrap {
        /// The build's command, such as `make -j8`
        #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },
    /// Say what a link or compile did: its route, what was lowered again and why, and where the time went
    Explain {
        /// The program, library or object that was made (default: the last one)
        #[arg(value_hint = ValueHint::FilePath)]
        output: Option<PathBuf>,
        /// List every unit
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        screen: Screen,
    },
    /// Show the hit rate, the time saved, and why links were not split
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Set the counters to zero first
        #[arg(long)]
        zero: bool,
    },
    /// Show the kernels in a file, or what moved between two files
    Inspect(kiln_inspect::inspect::Args),
    /// Link or compile with and without kiln, and compare every kernel
    Verify(kiln_inspect::verify::Args),
    /// Link a small program with each toolchain, and try the cache, the farm and the remote cache
    Doctor {
        /// The compiler to check (default: the one in KILN_LLVM, or each clang and flang on PATH and in ROCm)
        #[arg(value_hint = ValueHint::CommandName)]
        compiler: Option<OsString>,
    },
    /// Print each setting, and where it came from
    Config,
    /// Export, import, verify, trim or clear the cache
    Cache {
        #[command(subcommand)]
        action: cache::Action,
        /// Act on the farm's cache, not this machine's
        #[arg(long, global = true)]
        server: bool,
    },
    /// Stop this machine's daemon once its uploads have ended, or kill it if it is frozen
    Stop,
    /// Link bitcode or IR text from any compiler, for AMD or NVIDIA
    DeviceLink(Box<kiln_bitcode::device_link::Args>),
    /// Apply the fix-ups for generated code to one file
    Patch(kiln_bitcode::patch::Args),
    /// Take the place of HCC's link script
    #[command(disable_help_flag = true)]
    ClampLink {
        /// The script's arguments
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<OsString>,
    },
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write kiln.1 and a page for each subcommand into this folder instead
        #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
        into: Option<PathBuf>,
    },
}

/// Also true of a near miss that is no program, for which the parser has a suggestion.
pub fn is_subcommand_or_option(word: &OsStr) -> bool {
    let is_near = |name: &&str| {
        word.to_str().is_some_and(|word| word.len() > 3 && strsim::osa_distance(word, name) == 1)
    };
    word.starts_with("-")
        || SUBCOMMANDS.iter().any(|name| word == *name)
        || SUBCOMMANDS.iter().any(is_near) && kiln_command::programs_named(word).next().is_none()
}

pub fn run() -> ExitCode {
    let cli = Cli::parse();
    // `verify` and `inspect --diff` keep 1 for what they find.
    let on_error = ExitCode::from(if matches!(cli, Cli::Inspect(_) | Cli::Verify(_)) { 2 } else { 1 });
    dispatch(cli).unwrap_or_else(|error| {
        say(format_args!("error: {error:#}"));
        on_error
    })
}

fn dispatch(cli: Cli) -> Result<ExitCode> {
    let mut output = Vec::new();
    match cli {
        Cli::Wrap { mut command } => return Ok(wrap::run(CommandLine::new(command.remove(0), command))),
        Cli::Inspect(arguments) => return kiln_inspect::inspect::run(&arguments),
        Cli::Verify(arguments) => {
            let (program, words) = arguments.command.split_first().context("no command was given")?;
            let line = CommandLine::new(program, words.into());
            let mut kiln = Command::new(env::current_exe()?);
            kiln.env(OFF_THE_RECORD, "1");
            return kiln_inspect::verify::run(&arguments, kiln, |output| kernels::of_output(&line, output));
        }
        Cli::Doctor { compiler } => return Ok(doctor::run(compiler.as_deref())),
        Cli::DeviceLink(arguments) => return Ok(bitcode::device_link(*arguments)),
        Cli::Patch(arguments) => return Ok(bitcode::status(kiln_bitcode::patch::run(arguments))),
        Cli::ClampLink { arguments } => return Ok(clamp_link(&arguments, None)),
        Cli::Explain { output: linked, all, screen } => {
            output = explain::run(linked.as_deref(), all, screen)?.into()
        }
        Cli::Stats { json, zero } => output = stats::run(json, zero)?.into(),
        Cli::Config => output = settings::show()?.into(),
        Cli::Cache { action, server } => output = cache::run(action, server)?.into(),
        Cli::Stop => output = stop::run()?.into(),
        Cli::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "kiln", &mut output)
        }
        Cli::Man { into: None } => clap_mangen::Man::new(Cli::command()).render(&mut output)?,
        Cli::Man { into: Some(folder) } => clap_mangen::generate_to(Cli::command(), folder)?,
    }
    match io::stdout().write_all(&output) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_list_of_subcommands_is_the_parsers() {
        let mut command = Cli::command();
        command.build();
        assert_eq!(command.get_subcommands().map(clap::Command::get_name).collect::<Vec<_>>(), SUBCOMMANDS);
    }
}
