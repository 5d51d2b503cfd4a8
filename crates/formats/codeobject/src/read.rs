//! Hands a code object to its vendor's reader.

use crate::{CodeObject, ReadError, Vendor, amd, elf, nvidia};

impl CodeObject {
    /// Reads the metadata, and none of the code.
    pub fn read(bytes: &[u8]) -> Result<Self, ReadError> {
        let mut object = match Vendor::of(bytes).ok_or(ReadError::Foreign)? {
            Vendor::Amd => amd::read(&elf::File::parse(bytes)?)?,
            Vendor::Nvidia => nvidia::read(&elf::File::parse(bytes)?)?,
        };
        object.kernels.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(object)
    }
}
