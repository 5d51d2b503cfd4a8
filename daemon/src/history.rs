//! Finished commands, for `kiln explain`: a file for each user and output.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use kiln_digest::KeyBuilder;
use kiln_proto::v1::LinkRecord;
use prost::Message;

const ROOM: u64 = 64 << 20;
const BLOCK_SIZE: u64 = 4096;

pub struct History {
    folder: PathBuf,
}

impl History {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn add(&self, record: &LinkRecord) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        replace_file(&self.path(&record.user, Some(&record.output)), &record.encode_to_vec())?;
        replace_file(&self.path(&record.user, None), record.output.as_bytes())
    }

    /// Without an output, the user's last link.
    pub fn find(&self, user: &str, output: Option<String>) -> Option<LinkRecord> {
        let output = output.or_else(|| fs::read_to_string(self.path(user, None)).ok())?;
        LinkRecord::decode(&*fs::read(self.path(user, Some(&output))).ok()?).ok()
    }

    /// Forgets the oldest links that don't fit.
    pub fn prune(&self) -> io::Result<()> {
        let mut files = Vec::new();
        for file in fs::read_dir(&self.folder)?.flatten() {
            let Ok(metadata) = file.metadata() else { continue };
            files.push((metadata.modified()?, metadata.len().max(BLOCK_SIZE), file.path()));
        }
        files.sort_unstable();
        let mut size = 0;
        for (_, file_size, path) in files.into_iter().rev() {
            if size > ROOM {
                // Another daemon may be pruning too.
                fs::remove_file(path).ok();
            }
            size += file_size;
        }
        Ok(())
    }

    fn path(&self, user: &str, output: Option<&str>) -> PathBuf {
        self.folder.join(KeyBuilder::new("history").text(user).texts(output.as_slice()).finish().to_string())
    }
}

/// A reader sees the old bytes or the new ones.
pub fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
