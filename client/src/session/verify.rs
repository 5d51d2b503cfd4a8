//! `KILN_VERIFY`: compares each link with the stock link, and keeps the stock output unless they agree.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kiln_command::{CommandLine, Word};
use kiln_connection::Verification;
use kiln_inspect::{Comparison, Matching, Screen, compare_files_by};
use kiln_link::Route;
use kiln_process::{self as process, Exit, say};
use kiln_reason::Reason;
use tempfile::TempDir;

use super::state::{Session, full_path};
use crate::kernels;
use crate::text::{count, plain};

const FAULTS_SHOWN: usize = 5;
/// Options whose value is no input, though it may be the output's name.
const NAME_THE_OUTPUT: [&str; 7] = ["-o", "--output", "-soname", "--soname", "-h", "-MT", "-MQ"];

/// Changes whenever a file is written or replaced.
#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self { inode: file.ino(), changed: (file.ctime(), file.ctime_nsec()) })
    }
}

/// A copy of what the user's own command made.
pub struct StockOutput {
    line: CommandLine,
    path: PathBuf,
    /// Of the output, as that command left it.
    stamp: Option<Stamp>,
    _folder: TempDir,
}

/// Whose output the user gets.
pub enum Choice {
    Ours,
    Stock,
    Neither,
}

impl Session {
    /// `None` unless this command is to be verified. It runs first, so that the other files that both
    /// links write, such as a map, describe kiln's.
    pub(super) fn link_stock(&self, original: &Command) -> Option<Result<StockOutput>> {
        let link = || {
            let line =
                CommandLine::new(original.get_program(), original.get_args().map(Into::into).collect());
            check_repeatable(&line.with_linker_words()?, self.output())?;
            let before = Stamp::of(self.output());
            let (exit, _) = process::run_quietly(line.command())?;
            ensure!(!exit.failed(), "the stock link failed");
            ensure!(self.output().is_file(), "it is no file to read");
            // An option that only the linker reads can send the output elsewhere, and leave an old file here.
            let stamp = Stamp::of(self.output());
            ensure!(stamp != before, "the stock link did not write it");
            let folder = process::temporary_folder()?;
            let path = folder.path().join("stock");
            fs::copy(self.output(), &path).context("cannot keep the stock link's output")?;
            Ok(StockOutput { line, path, stamp, _folder: folder })
        };
        (self.config.verify && self.outer.is_none()).then(link)
    }

    /// Follows a link that succeeded.
    pub(super) fn verify(&self, stock: Result<StockOutput>) -> Exit {
        if !matches!(self.account.borrow().record(self.output()).route, Route::Split | Route::Whole) {
            return Exit::SUCCESS;
        }
        let stock = stock.and_then(|stock| {
            ensure!(Stamp::of(self.output()) != stock.stamp, "kiln's link did not write it");
            Ok(stock)
        });
        let stock = match stock {
            Ok(stock) => stock,
            Err(error) => {
                say(format_args!("cannot verify {}: {error:#}", self.shown_output()));
                return Exit::SUCCESS;
            }
        };
        let read = |path: &Path| kernels::of_output(&stock.line, path);
        let matching = Matching::for_command(&stock.line.arguments);
        let comparison =
            read(&stock.path).and_then(|stock| compare_files_by(matching, &[stock], &[read(self.output())?]));
        match self.choose(comparison) {
            Choice::Ours => Exit::SUCCESS,
            Choice::Neither => Exit::FAILURE,
            Choice::Stock => {
                process::remove_output(self.output());
                fs::copy(&stock.path, self.output()).map_or_else(
                    |error| {
                        say(format_args!("error: cannot write {}: {error}", self.shown_output()));
                        process::remove_output(self.output());
                        Exit::FAILURE
                    },
                    |_| Exit::SUCCESS,
                )
            }
        }
    }

    /// Tells the user of a comparison, and accounts for it.
    pub fn choose(&self, comparison: Result<Comparison>) -> Choice {
        let output = self.shown_output();
        let comparison = match comparison {
            Ok(comparison) => comparison,
            Err(error) => {
                let reason = Reason::Unverifiable { error: format!("{error:#}") };
                say(format_args!("{output}: {}, so this is the stock link's", plain(&reason.to_string())));
                self.account.borrow_mut().note_route(Route::Fallback, reason);
                return Choice::Stock;
            }
        };
        let found = Verification {
            kernels: comparison.kernels().count() as u32,
            identical: comparison.kernels().filter(|kernel| kernel.identical_instructions).count() as u32,
            worse: comparison.kernels().filter(|kernel| kernel.worse).count() as u32,
            faults: comparison.faults.len() as u32,
        };
        self.account.borrow_mut().verification = Some(found);
        let (kernels, faults) =
            (count(found.kernels, "kernel", "kernels"), count(found.faults, "fault", "faults"));
        say(format_args!(
            "verify {output}: {kernels}, {} identical to the stock link's, {} worse; {faults}",
            found.identical, found.worse
        ));
        let [warnings, faults] = comparison.briefly(FAULTS_SHOWN);
        faults.iter().for_each(say);
        warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
        if found.faults == 0 {
            return Choice::Ours;
        }
        comparison.way_out(&self.config.exact_kernels, Screen::default()).iter().for_each(say);
        if self.missed(Reason::DiffersFromStock).failed() { Choice::Neither } else { Choice::Stock }
    }

    fn shown_output(&self) -> String {
        plain(&self.output().display().to_string())
    }
}

/// A second run must find the inputs that the first did.
fn check_repeatable(line: &CommandLine, output: &Path) -> Result<()> {
    let previous = std::iter::once(&line.program).chain(&line.arguments);
    let may_precede_input = |word: &OsStr| !NAME_THE_OUTPUT.iter().any(|option| word == *option);
    for (_, word) in previous.zip(&line.arguments).filter(|(previous, _)| may_precede_input(previous)) {
        let path = Path::new::<OsStr>(word);
        let is_stream = word == "-" || path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir());
        // `/dev/stdin` and `/dev/fd/N` can look like regular files, and those in `/dev/shm` are.
        let is_in_memory =
            path.starts_with("/dev/shm") && !path.components().any(|part| part == Component::ParentDir);
        let is_device = word.starts_with("/dev/") && !is_in_memory;
        ensure!(!is_stream && !is_device, "{} can be read only once", path.display());
        ensure!(!path.is_file() || full_path(path) != output, "it is also an input");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_repeatable(input: impl AsRef<OsStr>) -> bool {
        check_repeatable(&CommandLine::new("clang", vec![input.as_ref().into()]), "/app".as_ref()).is_ok()
    }

    #[test]
    fn only_shared_memory_holds_ordinary_files_under_dev() {
        assert!(is_repeatable(tempfile::NamedTempFile::new_in("/dev/shm").unwrap().path()));
        for input in ["/dev/stdin", "/dev/fd/63", "/dev/shm/../fd/63", "/dev/shmem"] {
            assert!(!is_repeatable(input), "{input}");
        }
    }
}
