//! Gives a plan the ID that the driver would give each source.
//!
//! The ID goes into symbols' names, and is a hash of the source's path and of all the driver's options, `-###`
//! among them. Releases and configurations differ in what exactly they hash, so each way is tried on the plan's
//! own ID first. If none fits, that ID stays: it is as unique, and only its name differs from stock's.
//! See `CUIDOptions` in clang/lib/Driver/Driver.cpp.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use kiln_command::{Word, spelt_by_driver};
use memchr::memmem;

use crate::plan::DriverPlan;

/// The driver was given the `added` words, and then the user's.
pub fn restore(plan: &mut DriverPlan, configured: &[OsString], added: &[OsString], users: &[OsString]) {
    let mut ids: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
    for step in &plan.steps {
        let Some((planned, source)) = step.joined("-cuid=").next().zip(step.arguments.last()) else {
            continue;
        };
        let real = Path::new(source).canonicalize().unwrap_or_default();
        let ways = [source.as_os_str(), real.as_os_str()].into_iter().flat_map(|path| {
            [&[][..], &["--driver-mode=g++".into()]].map(|mode| {
                let id = |added| {
                    hash(&[path.as_bytes(), &spelt_by_driver(&[configured, mode, added, users].concat())])
                };
                (id(added), id(&[]))
            })
        });
        ids.extend(ways.into_iter().find(|(guessed, _)| guessed == planned.as_bytes()));
    }
    for (planned, stock) in ids {
        let mut words = plan.steps.iter_mut().flat_map(|step| &mut step.arguments);
        for word in words.by_ref().filter(|word| word.after("-cuid=") == Some(OsStr::from_bytes(&planned))) {
            *word = OsString::from_vec([b"-cuid=", &stock[..]].concat());
        }
        // The symbols that a link defines for a source are named after a hash of its ID.
        let (old, new) = (hash(&[&planned]), hash(&[&stock]));
        while let Some(start) = memmem::find(&plan.embedding_script, &old).filter(|_| old != new) {
            plan.embedding_script.splice(start..start + old.len(), new.iter().copied());
        }
    }
}

fn hash(parts: &[&[u8]]) -> Vec<u8> {
    let low_half = u128::from_le_bytes(md5::compute(parts.concat()).0) as u64;
    format!("{low_half:x}").into_bytes()
}
