//! Gives a plan the ID that the driver would give each source.
//!
//! The ID goes into symbols' names, and is a hash of the source's path and of all the driver's options, `-###`
//! among them. Releases and configurations differ in what exactly they hash, so each way is tried on the plan's
//! own ID first. If none fits, that ID stays: it is as unique, and only its name differs from stock's.
//! See `CUIDOptions` in clang/lib/Driver/Driver.cpp.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use kiln_command::{CommandLine, Word, spelt_by_driver};
use memchr::memmem;

use crate::plan::DriverPlan;

/// The driver was given the `added` words, and then the user's.
pub fn restore(plan: &mut DriverPlan, configured: &[OsString], added: &[OsString], users: &CommandLine) {
    let mut ways = Vec::new();
    for mode in [&[][..], &["--driver-mode=g++".into()]] {
        for words in [users.arguments.clone(), with_targets_last(&users.arguments)] {
            let spelt = |added, last| spelt_by_driver(&[configured, mode, added, &words, last].concat());
            // A command that links names a folder for the side files of its compiles.
            let stem = users.output().map_or("a".as_ref(), Path::as_os_str);
            let folder = [OsString::from_iter(["-dumpdir ".as_ref(), stem, "-".as_ref()])];
            ways.extend([&[][..], &folder].map(|last| (spelt(added, last), spelt(&[], last))));
        }
    }
    let mut ids = BTreeMap::new();
    for step in &plan.steps {
        let Some((planned, source)) = step.joined("-cuid=").next().zip(step.arguments.last()) else {
            continue;
        };
        let real = Path::new(source).canonicalize().unwrap_or_default();
        for path in [source.as_bytes(), real.as_os_str().as_bytes()] {
            let way = ways.iter().find(|(asked, _)| hash(&[path, asked]) == planned.as_bytes());
            ids.extend(way.map(|(_, stock)| (planned.as_bytes().to_vec(), hash(&[path, stock]))));
        }
    }
    for (planned, stock) in ids {
        let words = plan.steps.iter_mut().flat_map(|step| &mut step.arguments);
        for word in words.filter(|word| word.after("-cuid=") == Some(OsStr::from_bytes(&planned))) {
            *word = OsString::from_vec([b"-cuid=", &stock[..]].concat());
        }
        // The symbols that a link defines for a source are named after a hash of its ID.
        let (old, new) = (hash(&[&planned]), hash(&[&stock]));
        while let Some(start) = memmem::find(&plan.embedding_script, &old).filter(|_| old != new) {
            plan.embedding_script.splice(start..start + old.len(), new.iter().copied());
        }
    }
}

/// Since LLVM 21 the driver sorts the targets, and gives each to its architecture.
fn with_targets_last(words: &[OsString]) -> Vec<OsString> {
    let list = |word: &OsString| {
        ["--offload-arch=", "--cuda-gpu-arch="].iter().find_map(|name| Some(word.after(name)?.to_owned()))
    };
    let lists: Vec<_> = words.iter().filter_map(list).collect();
    let targets: BTreeSet<_> = lists.iter().flat_map(|list| list.split_at_each(b',')).collect();
    let given = targets.into_iter().flat_map(|target| {
        let option = if target.starts_with("sm_") { "-Xarch_nvptx64" } else { "-Xarch_amdgcn" };
        [option.into(), OsString::from_iter(["--offload-arch=".as_ref(), target])]
    });
    words.iter().filter(|word| list(word).is_none()).cloned().chain(given).collect()
}

fn hash(parts: &[&[u8]]) -> Vec<u8> {
    let low_half = u128::from_le_bytes(md5::compute(parts.concat()).0) as u64;
    format!("{low_half:x}").into_bytes()
}
