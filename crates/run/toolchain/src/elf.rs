//! Reads parts of this machine's own programs and libraries, which may be very large.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use memchr::memmem;
use object::{Object, ObjectSection, ReadCache, ReadRef};

/// `None` if it has no such section, or is not an ELF file.
pub fn section(path: &Path, name: &str) -> io::Result<Option<Vec<u8>>> {
    let file = ReadCache::new(File::open(path)?);
    let Ok(elf) = object::File::parse(&file) else { return Ok(None) };
    Ok(elf.section_by_name(name).and_then(|section| section.data().ok()).map(<[u8]>::to_vec))
}

/// Whether that section holds one of these texts. `None` as for [`section`].
pub fn section_holds(path: &Path, name: &str, texts: &[&str]) -> io::Result<Option<bool>> {
    // Tried first, since libLLVM has megabytes of names.
    const HEAD: u64 = 64 << 10;
    let file = ReadCache::new(File::open(path)?);
    let Ok(elf) = object::File::parse(&file) else { return Ok(None) };
    let Some((start, size)) = elf.section_by_name(name).and_then(|section| section.file_range()) else {
        return Ok(None);
    };
    let within = |size| file.read_bytes_at(start, size).ok().map(|data| holds(data, texts));
    Ok(within(size.min(HEAD)).filter(|&found| found).or_else(|| within(size)))
}

fn holds(data: &[u8], texts: &[&str]) -> bool {
    texts.iter().any(|text| memmem::find(data, text.as_bytes()).is_some())
}

/// Whether it is an ELF file with one of these texts among its constants.
pub fn has_constant(path: &Path, texts: &[&str]) -> io::Result<bool> {
    let file = ReadCache::new(File::open(path)?);
    let Ok(elf) = object::File::parse(&file) else { return Ok(false) };
    // BOLT leaves most of them in `.bolt.org.rodata`.
    let constants =
        elf.sections().filter(|section| section.name().is_ok_and(|name| name.contains(".rodata")));
    let mut constants = constants.filter_map(|section| section.data().ok());
    Ok(constants.any(|data| holds(data, texts)))
}

/// Its `DT_RPATH` and `DT_RUNPATH`: lists of folders in which the loader looks for its libraries.
pub fn run_paths(path: &Path) -> io::Result<Vec<OsString>> {
    const TAGS: [usize; 2] = [15, 29];
    let (Some(entries), Some(texts)) = (section(path, ".dynamic")?, section(path, ".dynstr")?) else {
        return Ok(Vec::new());
    };
    let words: Vec<_> = entries.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word)).collect();
    let text_at = |start: usize| texts.get(start..)?.split(|&byte| byte == 0).next();
    let lists = words.as_chunks().0.iter().filter(|[tag, _]| TAGS.contains(tag));
    Ok(lists.filter_map(|&[_, start]| text_at(start)).map(|list| OsStr::from_bytes(list).into()).collect())
}
