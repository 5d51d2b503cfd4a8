//! An input, as the toolchain prints it. Whatever form it came in, its text is then regular.

use bytes::Bytes;
use kiln_ir::line::{GlobalKind, GlobalLine, property};
use kiln_job::Release;
use kiln_offload::bitcode::is_bitcode;
use rayon::prelude::*;

use crate::patch::Fixups;
use crate::text::{edit_lines, module_flags, target_property};
use crate::{Error, Llvm, Vendor, stream};

/// Bitcode or IR text.
#[derive(Clone, Debug)]
pub struct Source {
    /// What the user calls it.
    pub name: String,
    pub bytes: Bytes,
}

impl Source {
    /// One for each of the bitcode files that lie end to end in `bytes`.
    pub fn split(name: &str, bytes: Bytes) -> Vec<Self> {
        let files = stream::split(bytes);
        let several = files.len() > 1;
        let name = |index| if several { format!("{name}[{index}]") } else { name.into() };
        files.into_iter().enumerate().map(|(index, bytes)| Self { name: name(index), bytes }).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Module {
    pub name: String,
    /// `None` for a module with no triple, which serves any.
    pub vendor: Option<Vendor>,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Defines,
    Needs,
}

impl Module {
    pub fn load_all(sources: &[Source], fixups: &Fixups, llvm: &Llvm) -> Result<Vec<Self>, Error> {
        let modules: Vec<_> = sources.par_iter().map(|source| Self::load(source, fixups, llvm)).collect();
        modules.into_iter().collect()
    }

    fn load(source: &Source, fixups: &Fixups, llvm: &Llvm) -> Result<Self, Error> {
        let Source { name, bytes } = source;
        let print = |bytes: &[u8]| {
            let text = llvm.filter("opt", &["-S", "-disable-verify"], name, bytes)?;
            String::from_utf8(text).map_err(Error::about(name))
        };
        let fix = |text| fixups.apply_to_ir(text).map_err(Error::about(name));
        let text = if is_bitcode(bytes) {
            refuse_newer(source, llvm)?;
            fix(print(bytes)?)?
        } else if bytes.contains(&0) {
            return Err(Error::about(name)("neither LLVM bitcode nor IR text"));
        } else {
            // Fixed first: the attributes to be stripped may be ones that this LLVM cannot read.
            print(fix(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').into())?.as_bytes())?
        };
        let foreign =
            |triple| Error::about(name)(format!("its target, {triple}, is neither amdgcn nor nvptx64"));
        let triple = target_property(&text, "triple");
        let vendor =
            triple.map(|triple| Vendor::of_triple(triple).ok_or_else(|| foreign(triple))).transpose()?;
        // Keys must not move with the folder.
        let text = edit_lines(&text, |line| {
            matches!(property(line), Some(("source_filename", _))).then(String::new)
        });
        Ok(Self { name: name.clone(), vendor, text })
    }

    pub fn serves(&self, vendor: Vendor) -> bool {
        self.vendor.is_none_or(|own| own == vendor)
    }

    pub(crate) fn code_object_version(&self) -> Option<u32> {
        code_object_version_flag(&self.text).map(|(_, version)| version)
    }
}

/// The flag's name, which LLVM 18 changed, and the version.
pub(crate) fn code_object_version_flag(text: &str) -> Option<(&str, u32)> {
    module_flags(text, "_code_object_version").last().map(|flag| (flag.name, flag.value / 100))
}

/// The symbols through which a module is tied to others, each with its `@`.
pub(crate) fn symbols(text: &str) -> impl Iterator<Item = (Role, &str)> {
    const UNTIED: [&str; 5] = ["internal", "private", "extern_weak", "available_externally", "appending"];
    text.lines().filter_map(GlobalLine::parse).filter(|global| !global.has_any(&UNTIED)).map(|global| {
        let is_elsewhere = global.kind == GlobalKind::Declare || global.has_any(&["external"]);
        (if is_elsewhere { Role::Needs } else { Role::Defines }, global.name.text)
    })
}

/// An older LLVM may misread newer bitcode, and does not always notice.
fn refuse_newer(source: &Source, llvm: &Llvm) -> Result<(), Error> {
    match stream::writer_version(&source.bytes) {
        Some(writer) if Release::of_version(&writer) > Some(llvm.release) => {
            Err(Error::about(&source.name)(format!(
                "this bitcode is from LLVM {writer}, but the toolchain in {} is LLVM {}; set KILN_LLVM to a newer one",
                llvm.bin.display(),
                llvm.version,
            )))
        }
        _ => Ok(()),
    }
}
