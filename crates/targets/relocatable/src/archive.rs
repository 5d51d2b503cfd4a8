//! Packs objects into one file, for a linker that is told to take them all.

use crate::Object;

/// An `ar` archive with no symbol index. Its members are named by number.
pub struct Archive {
    bytes: Vec<u8>,
    members: usize,
}

impl Default for Archive {
    fn default() -> Self {
        Self { bytes: object::archive::MAGIC.into(), members: 0 }
    }
}

impl Archive {
    pub fn add(&mut self, object: &[u8]) {
        self.add_with(|bytes| bytes.extend_from_slice(object));
    }

    pub fn add_object(&mut self, object: &Object<'_>) {
        self.add_with(|bytes| object.append_to(bytes));
    }

    fn add_with(&mut self, append: impl FnOnce(&mut Vec<u8>)) {
        let (name, start) = (format!("{}.o/", self.members), self.bytes.len());
        let header = |size: usize| format!("{name:<16}{0:<12}{0:<6}{0:<6}{1:<8}{size:<10}`\n", 0, 644);
        self.bytes.extend(header(0).bytes());
        let member = self.bytes.len();
        append(&mut self.bytes);
        self.bytes.splice(start..member, header(self.bytes.len() - member).into_bytes());
        self.bytes.resize(self.bytes.len().next_multiple_of(2), b'\n');
        self.members += 1;
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}
