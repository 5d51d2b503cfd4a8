//! Which steps of a plan must wait for which.

use std::ffi::OsStr;

use kiln_command::{CommandLine, Word};

use crate::plan::{is_temporary, mentions};

/// The one temporary file that a step writes. `None` if that is not known.
pub fn produces(step: &CommandLine) -> Option<&OsStr> {
    let is_option = |word: &OsStr| ["-o", "--output-file", "--create"].iter().any(|option| word == *option);
    let separate = step.arguments.windows(2).filter(|pair| is_option(&pair[0])).map(|pair| &*pair[1]);
    let mut outputs = separate.chain(step.arguments.iter().filter_map(|word| word.after("-output=")));
    outputs.next().filter(|output| is_temporary(output) && outputs.next().is_none())
}

pub fn is_compiler(step: &CommandLine) -> bool {
    step.arguments.first().is_some_and(|first| first == "-cc1")
}

/// For each step, the earlier ones that it may read from. One that writes where the user can see holds up all
/// that follow it, but for compilers, which read no other step's final output.
pub fn needs(steps: &[CommandLine]) -> Vec<Vec<usize>> {
    let of = |(index, step): (usize, &CommandLine)| {
        let is_needed = |&earlier: &usize| match produces(&steps[earlier]) {
            Some(file) => mentions(step, file.as_ref()),
            None => !is_compiler(step),
        };
        (0..index).filter(is_needed).collect()
    };
    steps.iter().enumerate().map(of).collect()
}

/// For each step, whether it is a compiler or one waits for it. The others are the link's.
pub fn needed_by_compilers(steps: &[CommandLine]) -> Vec<bool> {
    let mut is_needed: Vec<bool> = steps.iter().map(is_compiler).collect();
    for (index, needs) in needs(steps).into_iter().enumerate().rev() {
        if is_needed[index] {
            needs.into_iter().for_each(|need| is_needed[need] = true);
        }
    }
    is_needed
}
