//! The step that assembles the host object round the bundle.

use std::ffi::OsStr;
use std::io::BufWriter;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use anyhow::{Result, ensure};
use kiln_offload::embed::assemble;

use crate::files::{Files, Held};
use crate::plan::{DriverPlan, is_temporary};
use kiln_command::CommandLine;

/// Returns `false` for a step that the real assembler must do, with its script in place.
pub fn embed(step: &CommandLine, plan: &DriverPlan, files: &mut Files) -> Result<bool> {
    let is_script = |word: &&_| Path::new(word).extension().is_some_and(|extension| extension == "mcin");
    let Some(script_path) = step.arguments.iter().find(is_script) else { return Ok(false) };
    let script = &plan.embedding_script[..];
    ensure!(!script.is_empty(), "the driver does not show how it embeds the bundle");

    let words: Vec<_> = step.arguments.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    if let ["-triple", triple, "-o", _, _, "--filetype=obj"]
    | ["-target", triple, "-o", _, "-x", "assembler", _, "-c"] = words[..]
        && is_temporary(&step.arguments[3])
        && let Some(bundle) = &plan.bundle
    {
        let (script, bundle) = (String::from_utf8_lossy(script).replace('\0', ""), files.read(bundle)?);
        // Straight to its file: only the host's linker reads it.
        if let Ok(object) = assemble(&script, triple, &bundle)
            && object.write(BufWriter::new(files.create(&step.arguments[3])?)).is_ok()
        {
            return Ok(true);
        }
    }
    // A program that registers no kernel or variable has none.
    if let Some(bundle) = &plan.bundle {
        files.write_out(bundle)?;
    }
    let data = files.resolve(OsStr::from_bytes(script)).into_vec().into();
    files.hold(script_path, Held::File { name: String::new(), data });
    Ok(false)
}
