//! Holds a command's output to the user's budgets, whatever route made it.

use bytes::Bytes;
use kiln_inspect::budget;
use kiln_process::{self as process, Exit, say};

use super::state::Session;

impl Session {
    /// A stand-in leaves that to the outer kiln.
    pub(super) fn has_output_to_check(&self) -> bool {
        !self.config.budgets.is_empty() && self.outer.is_none()
    }

    /// Removes an output that fails, so that the next build does not take it for finished.
    pub(super) fn check_output(&self) -> Exit {
        if !self.has_output_to_check() {
            return Exit::SUCCESS;
        }
        let output = self.output();
        let Some(file) = output.is_file().then(|| kiln_offload::map(output).ok()).flatten() else {
            say(format_args!("warning: cannot check the budgets: {} is no file to read", output.display()));
            return Exit::SUCCESS;
        };
        let exit = self.check_budgets(&file);
        if exit.failed() {
            process::remove_output(output);
        }
        exit
    }

    pub fn check_budgets(&self, file: &[u8]) -> Exit {
        let budgets: Vec<_> = self.config.budgets.iter().map(|(budget, _)| budget.clone()).collect();
        if budgets.is_empty() {
            return Exit::SUCCESS;
        }
        let errors: Vec<_> = match budget::check(file, &budgets) {
            Ok(findings) => {
                findings.unchecked.iter().for_each(|unchecked| say(format_args!("warning: {unchecked}")));
                findings.violations.iter().map(ToString::to_string).collect()
            }
            Err(error) => vec![format!("cannot check the budgets: {error}")],
        };
        errors.iter().for_each(|error| say(format_args!("error: {error}")));
        if errors.is_empty() { Exit::SUCCESS } else { Exit::FAILURE }
    }

    /// A kernel over a limit fails the link only for a user who has set budgets: stock would link it.
    pub(super) fn warn_of_limits(&self, code_object: Bytes) {
        if self.config.budgets.is_empty() {
            self.hold_later(move || {
                let violations = budget::over_limits(&code_object).into_iter().flatten();
                violations
                    .flat_map(|violation| {
                        process::own_line(format_args!("warning: {violation}")).into_bytes()
                    })
                    .collect()
            });
        }
    }
}
