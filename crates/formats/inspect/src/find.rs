//! Finds the code objects in a file, through whatever contains them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail, ensure};
use bytes::Bytes;
use kiln_codeobject::{CodeObject, Function, Image, Kernel, ReadError, Symbol, SymbolKind, Vendor};
use kiln_offload::{archive, binary, bitcode, bundle, compressed};
use memchr::memmem;
use object::{Object, ObjectSection};

use crate::fatbin;
use crate::text::printable;

/// The sections of host files in which runtimes look for device code.
const SECTIONS: [&[u8]; 4] = [b".hip_fatbin", b".nv_fatbin", b"__nv_relfatbin", binary::SECTION];
const ELF: &[u8] = b"\x7fELF";
const DEEPEST_NESTING: u32 = 8;

pub struct Found {
    path: PathBuf,
    pub code_objects: Vec<Embedded>,
    saw_bitcode: bool,
}

pub struct Embedded {
    /// What its container calls it, by which a runtime chooses. Empty if it has no name.
    pub label: String,
    pub bytes: Bytes,
}

/// One code object, read.
pub struct DeviceCode<'a> {
    pub label: &'a str,
    pub bytes: &'a [u8],
    pub object: CodeObject,
    pub image: Image<'a>,
}

/// Fails if the file has no code object.
pub fn find(path: &Path) -> Result<Found> {
    let mut found = Found { path: path.into(), code_objects: Vec::new(), saw_bitcode: false };
    let file = kiln_offload::map(path).with_context(|| format!("cannot read {}", path.display()))?;
    found.search(&file, "", 0).with_context(|| path.display().to_string())?;
    match (found.code_objects.is_empty(), found.saw_bitcode) {
        (true, true) => {
            bail!("{} holds bitcode, not yet kernels: inspect what it is linked into", path.display())
        }
        (true, false) => bail!("{} holds no AMD or NVIDIA code object", path.display()),
        (false, _) => Ok(found),
    }
}

/// The code objects in a file that is in memory, if it has any.
pub(crate) fn code_objects_in(file: &[u8]) -> Result<Vec<Embedded>> {
    let mut found = Found { path: PathBuf::new(), code_objects: Vec::new(), saw_bitcode: false };
    // A program may be large, so only its device code is copied.
    let is_host_file = file.starts_with(ELF) && Vendor::of(file).is_none();
    for part in if is_host_file { device_sections(file)? } else { vec![file] } {
        found.search(&Bytes::copy_from_slice(part), "", 0)?;
    }
    Ok(found.code_objects)
}

impl Found {
    pub fn read(&self) -> Result<Vec<DeviceCode<'_>>> {
        let all: Result<_> = self.code_objects.iter().map(Embedded::read).collect();
        all.with_context(|| self.path.display().to_string())
    }

    fn search(&mut self, bytes: &Bytes, label: &str, depth: u32) -> Result<()> {
        ensure!(depth < DEEPEST_NESTING, "containers are nested more than {DEEPEST_NESTING} deep");
        if Vendor::of(bytes).is_some() {
            self.code_objects.push(Embedded { label: label.into(), bytes: bytes.clone() });
        } else if bitcode::is_bitcode(bytes) {
            self.saw_bitcode = true;
        } else {
            for (label, part) in self.parts(bytes)? {
                self.search(&part, &label, depth + 1)?;
            }
        }
        Ok(())
    }

    /// What is directly inside a container, with labels. Other files have no parts.
    fn parts(&self, bytes: &Bytes) -> Result<Vec<(String, Bytes)>> {
        let unlabelled = |part| (String::new(), part);
        Ok(if archive::is_archive(bytes) {
            archive::members(&self.path, bytes)?.into_iter().map(|member| unlabelled(member.data)).collect()
        } else if bytes.starts_with(bundle::MAGIC) || bytes.starts_with(compressed::MAGIC) {
            bundle_entries(bytes.clone())?.into_iter().map(|entry| (entry.id, entry.data)).collect()
        } else if bytes.starts_with(binary::MAGIC) {
            // A runtime takes the target's features from the code object, so they are left out.
            let label = |image: &binary::Image| {
                let processor = image.string("arch").split(':').next().unwrap_or_default();
                format!("{}-{processor}", image.string("triple"))
            };
            binary::read(bytes)?.into_iter().map(|image| (label(&image), image.data)).collect()
        } else if bytes.starts_with(fatbin::MAGIC) {
            fatbin::cubins(bytes)?.into_iter().map(unlabelled).collect()
        } else if bytes.starts_with(ELF) {
            device_sections(bytes)?.into_iter().map(|part| unlabelled(bytes.slice_ref(part))).collect()
        } else {
            Vec::new()
        })
    }
}

fn device_sections(bytes: &[u8]) -> Result<Vec<&[u8]>> {
    let read = || -> object::Result<_> {
        let mut parts = Vec::new();
        for section in object::File::parse(bytes)?.sections() {
            let name = section.name_bytes()?;
            if SECTIONS.iter().chain([&bundle::MAGIC]).any(|known| name.starts_with(known)) {
                parts.push(section.data()?);
            }
        }
        Ok(parts)
    };
    read().context("damaged ELF file")
}

/// Without relocatable device code, each source file adds a bundle to the section.
fn bundle_entries(mut rest: Bytes) -> Result<Vec<bundle::Entry>> {
    let mut entries = Vec::new();
    loop {
        let contents = bundle::read(&rest)?;
        let (magic, end) = if rest.starts_with(bundle::MAGIC) {
            let filled = contents.entries().iter().filter(|entry| !entry.data.is_empty());
            let ends = filled.map(|entry| entry.data.as_ptr_range().end.addr() - rest.as_ptr().addr());
            (bundle::MAGIC, ends.max().unwrap_or(1))
        } else {
            // With the version and method, the magic is too long for a stream to hold by chance.
            (&rest[..8], 1)
        };
        entries.extend_from_slice(contents.entries());
        match memmem::find(&rest[end..], magic) {
            Some(gap) => rest = rest.slice(end + gap..),
            None => return Ok(entries),
        }
    }
}

impl Embedded {
    pub fn read(&self) -> Result<DeviceCode<'_>> {
        let named = |error: ReadError| match self.label.as_str() {
            "" => Error::from(error),
            label => Error::from(error).context(printable(label)),
        };
        let object = CodeObject::read(&self.bytes).map_err(named)?;
        let image = Image::read(&self.bytes, &object).map_err(named)?;
        Ok(DeviceCode { label: &self.label, bytes: &self.bytes, object, image })
    }
}

impl DeviceCode<'_> {
    /// The address of the kernel's first instruction.
    pub fn entry(&self, kernel: &Kernel) -> Option<u64> {
        let named = || {
            self.image.symbols.iter().find(|symbol| symbol.name == kernel.name).map(|symbol| symbol.address)
        };
        let described = kernel.descriptor.map(|descriptor| descriptor.entry);
        described.filter(|entry| self.image.functions.contains_key(entry)).or_else(named)
    }

    pub fn function(&self, kernel: &Kernel) -> Option<&Function> {
        self.image.functions.get(&self.entry(kernel)?)
    }

    /// The symbols that the host can look up. CUDA's runtime finds no function but a kernel.
    pub fn exports(&self) -> impl Iterator<Item = &Symbol> {
        let is_helper = |symbol: &Symbol| {
            symbol.kind == SymbolKind::Function && self.object.kernel(&symbol.name).is_none()
        };
        let hidden = move |symbol: &Symbol| self.object.vendor == Vendor::Nvidia && is_helper(symbol);
        self.image.symbols.iter().filter(move |symbol| symbol.exported && !hidden(symbol))
    }
}
