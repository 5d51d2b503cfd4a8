//! Reads inputs without copying them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;

/// A file's bytes, mapped where it can be.
pub fn map(path: &Path) -> io::Result<Bytes> {
    let mut file = File::open(path)?;
    if !file.metadata()?.is_file() {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        return Ok(bytes.into());
    }
    // SAFETY: the map is private and read-only. Like every linker, kiln relies on a build not
    // rewriting a link's inputs while the link runs.
    #[allow(unsafe_code)]
    let map = unsafe { memmap2::MmapOptions::new().map_copy_read_only(&file)? };
    Ok(Bytes::from_owner(map))
}
