//! Fix-ups for generated code, and `kiln patch`, which applies them to a file.

mod ir;
mod prototypes;
mod types_differ;

use std::path::PathBuf;

use wildmatch::WildMatch;

use self::types_differ::TypesDiffer;
use crate::{Error, read_file, write_file};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Fixups {
    /// Give each declared one-argument function that matches a body that returns its argument
    #[arg(long, value_name = "PATTERN")]
    pub identity: Vec<String>,
    /// Remove the attribute groups from IR
    #[arg(long)]
    pub strip_attributes: bool,
}

/// Fix up generated code in place
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// IR text (.ll, .nvvm, .spir), or source with prototypes (.cu, .cl)
    pub file: PathBuf,
    #[command(flatten)]
    pub fixups: Fixups,
    /// Write here instead; - is the standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<(), Error> {
    let refuse = |cause: &str| Err(Error::about(args.file.display())(cause));
    if args.fixups.identity.is_empty() && !args.fixups.strip_attributes {
        return refuse("nothing to do; give --identity or --strip-attributes");
    }
    let bytes = read_file(&args.file)?;
    if kiln_offload::bitcode::is_bitcode(&bytes) {
        return refuse("this is bitcode, not text; `kiln device-link` takes the same options");
    }
    let (mark, bytes) = bytes.split_at(if bytes.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 });
    // One character for each byte, so that any encoding comes back as it went in.
    let text: String = bytes.iter().copied().map(char::from).collect();
    let patched = match args.file.extension().and_then(|extension| extension.to_str()) {
        Some("ll" | "nvvm" | "spir" | "amdgpu") => args.fixups.apply_to_ir(text),
        Some("cu" | "cl" | "hip") => prototypes::define_identities(&text, &args.fixups.matcher()),
        _ => return refuse("expected a .ll, .nvvm, .spir, .cu or .cl file"),
    };
    let patched = patched.map_err(Error::about(args.file.display()))?;
    let patched: Vec<u8> = mark.iter().copied().chain(patched.chars().map(|c| c as u8)).collect();
    write_file(args.output.as_ref().unwrap_or(&args.file), &patched)
}

impl Fixups {
    pub(crate) fn apply_to_ir(&self, mut text: String) -> Result<String, TypesDiffer> {
        if self.strip_attributes {
            text = ir::strip_attribute_groups(&text);
        }
        if self.identity.is_empty() { Ok(text) } else { ir::define_identities(&text, &self.matcher()) }
    }

    fn matcher(&self) -> impl Fn(&str) -> bool {
        let patterns: Vec<_> = self.identity.iter().map(|pattern| WildMatch::new(pattern)).collect();
        move |name| patterns.iter().any(|pattern| pattern.matches(name))
    }
}
