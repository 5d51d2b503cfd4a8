//! The export file: [`MAGIC`], the format's version, each packed entry after its length, then a
//! length of zero. Numbers are little-endian.

use std::io;

use indexmap::IndexSet;
use kiln_digest::Digest;
use kiln_job::Cache;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};

use crate::entry::{self, Entry, FORMAT_VERSION};
use crate::keys::parts_of;

const MAGIC: &[u8; 12] = b"kiln export\n";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    pub records: u64,
    /// The size of the file.
    pub bytes: u64,
}

impl Transfer {
    const EMPTY: Self =
        Self { records: 0, bytes: (MAGIC.len() + size_of::<u32>() + size_of::<u64>()) as u64 };

    fn count(&mut self, packed: &[u8]) {
        self.records += 1;
        self.bytes += (size_of::<u64>() + packed.len()) as u64;
    }
}

/// Records that have been evicted are left out.
pub async fn export(
    cache: &dyn Cache,
    mut keys: IndexSet<Digest>,
    file: impl AsyncWrite + Unpin,
) -> io::Result<Transfer> {
    for key in keys.clone() {
        keys.extend(parts_of(cache, key).await);
    }
    keys.sort_unstable();

    let (mut file, mut transfer) = (BufWriter::new(file), Transfer::EMPTY);
    file.write_all(MAGIC).await?;
    file.write_u32_le(FORMAT_VERSION).await?;
    for key in keys {
        let Some(record) = cache.record(key).await else { continue };
        let Ok(entry) = Entry::gather(cache, key, record).await else { continue };
        let packed = entry.pack().await?;
        file.write_u64_le(packed.len() as u64).await?;
        file.write_all(&packed).await?;
        transfer.count(&packed);
    }
    file.write_u64_le(0).await?;
    file.flush().await?;
    Ok(transfer)
}

/// Returns the file's keys too. Each entry is checked, so those before a damaged one are kept.
pub async fn import(
    cache: &dyn Cache,
    file: impl AsyncRead + Unpin,
) -> io::Result<(Transfer, IndexSet<Digest>)> {
    let mut file = BufReader::new(file);
    let mut magic = Vec::new();
    (&mut file).take(MAGIC.len() as u64).read_to_end(&mut magic).await?;
    if magic != MAGIC {
        return Err(io::Error::other("it was not written by `kiln cache export`"));
    }
    let version = file.read_u32_le().await.map_err(name_truncation)?;
    if version != FORMAT_VERSION {
        return Err(io::Error::other(format!("it has format {version}; this kiln reads {FORMAT_VERSION}")));
    }
    let (mut transfer, mut keys) = (Transfer::EMPTY, IndexSet::new());
    while let Some(packed) = next_entry(&mut file).await.map_err(name_truncation)? {
        transfer.count(&packed);
        let entry = Entry::unpack(packed).await?;
        keys.insert(entry.key);
        entry.store(cache).await.map_err(io::Error::other)?;
    }
    Ok((transfer, keys))
}

async fn next_entry(file: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<Vec<u8>>> {
    let length = file.read_u64_le().await?;
    if length > entry::MAX_SIZE as u64 {
        return Err(entry::too_large());
    }
    let mut packed = Vec::new();
    if file.take(length).read_to_end(&mut packed).await? as u64 != length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok((length > 0).then_some(packed))
}

fn name_truncation(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof { io::Error::other("it is truncated") } else { error }
}
