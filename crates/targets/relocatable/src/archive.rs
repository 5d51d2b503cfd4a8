//! Packs objects into one file, for a linker that is told to take them all.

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
        let name = format!("{}.o/", self.members);
        self.bytes
            .extend(format!("{name:<16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`\n", 0, 644, object.len()).bytes());
        self.bytes.extend_from_slice(object);
        self.bytes.resize(self.bytes.len().next_multiple_of(2), b'\n');
        self.members += 1;
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}
