//! The host link: the bundle's object, the objects less their device code, then all the rest.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use kiln_bitcode::host_object::Embedding;
use kiln_bitcode::{Error, Llvm, Source, write_file};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};
use rayon::prelude::*;

use crate::inputs::{DEVICE_SECTION, Inputs};

const BUNDLE: Embedding = Embedding {
    section: ".kernel",
    writable: true,
    alignment: 1,
    symbol: "_binary_kernel_bundle",
    weak: true,
};

pub fn link(inputs: &Inputs, bundle: &[u8], llvm: &Llvm) -> Result<(), Error> {
    let folder = tempfile::tempdir().map_err(Error::about("cannot make a temporary folder"))?;
    let bundle_object = folder.path().join("kernel_bundle.o");
    write_file(&bundle_object, &inputs.host.embed(bundle, &BUNDLE)?)?;

    let mut defined = HashSet::new();
    let edits: Vec<_> = inputs.objects.iter().map(|object| objcopy_options(object, &mut defined)).collect();
    let copy = |(index, (object, options)): (usize, (&Source, Vec<String>))| {
        let path = folder.path().join(copy_name(index, object));
        if options.is_empty() {
            write_file(&path, &object.bytes)?;
        } else {
            write_file(&path, &llvm.filter("llvm-objcopy", &options, &object.name, &object.bytes)?)?;
        }
        Ok(path)
    };
    let objects: Vec<PathBuf> =
        inputs.objects.par_iter().zip(edits).enumerate().map(copy).collect::<Result<_, Error>>()?;

    let mut ld = Command::new("ld");
    ld.arg("--allow-multiple-definition").arg(bundle_object).args(objects);
    ld.args(&inputs.cpu_objects).args(&inputs.other_arguments);
    if llvm.trace {
        eprintln!("+ {ld:?}");
    }
    match ld.status().map_err(Error::about("cannot run ld"))? {
        status if status.success() => Ok(()),
        status => Err(Error::Reported(status.code().unwrap_or(1))),
    }
}

/// The number keeps equal names apart, and the name makes `ld`'s messages readable.
fn copy_name(index: usize, object: &Source) -> String {
    let name = Path::new(&object.name).file_name().unwrap_or_default().to_string_lossy();
    format!("{index}-{name:.50}")
}

/// HCC gives each kernel's functor a serialiser, and two files' lambdas can have the same name. Each
/// file must call its own, so only the first definition stays global.
fn objcopy_options(object: &Source, serialisers: &mut HashSet<String>) -> Vec<String> {
    let Ok(file) = object::File::parse(&object.bytes[..]) else { return Vec::new() };
    let mut options = Vec::new();
    if file.section_by_name(DEVICE_SECTION).is_some() {
        options.push(format!("--remove-section={DEVICE_SECTION}"));
    }
    for symbol in file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_weak()) {
        let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
        if let Ok(name) = symbol.name()
            && name.contains("__cxxamp_serialize")
            && section.is_some_and(|section| section.kind() == SectionKind::Text)
            && !serialisers.insert(name.into())
        {
            options.push(format!("--localize-symbol={name}"));
        }
    }
    if !options.is_empty() {
        options.extend(["-".into(), "-".into()]);
    }
    options
}
