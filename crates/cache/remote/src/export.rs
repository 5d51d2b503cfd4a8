//! The export file: [`MAGIC`], the format's version, each packed entry after its length, then a
//! length of zero. Numbers are little-endian.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;
use kiln_digest::Digest;
use kiln_job::Cache;
use serde::{Deserialize, Serialize};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};

use crate::entry::{self, Entry, FORMAT_VERSION};
use crate::keys::parts_of;

const MAGIC: &[u8; 12] = b"kiln export\n";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    pub records: u64,
    /// The size of the file.
    pub bytes: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {verb} {}: {cause}", path.display())]
pub struct TransferError {
    pub(crate) verb: &'static str,
    pub(crate) path: PathBuf,
    pub(crate) cause: io::Error,
}

/// The file appears whole or not at all. Records that have been evicted are left out.
pub async fn write(cache: &dyn Cache, mut keys: IndexSet<Digest>, path: &Path) -> io::Result<Transfer> {
    for key in keys.clone() {
        keys.extend(parts_of(cache, key).await);
    }
    keys.sort_unstable();

    let folder = path.parent().unwrap_or(path);
    tokio::fs::create_dir_all(folder).await?;
    let (file, staged) = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)?
        .into_parts();
    let mut file = BufWriter::new(File::from_std(file));
    file.write_all(MAGIC).await?;
    file.write_u32_le(FORMAT_VERSION).await?;
    let mut records = 0;
    for key in keys {
        let Some(record) = cache.record(key).await else { continue };
        let Ok(entry) = Entry::gather(cache, key, record).await else { continue };
        let packed = entry.pack().await?;
        file.write_u64_le(packed.len() as u64).await?;
        file.write_all(&packed).await?;
        records += 1;
    }
    file.write_u64_le(0).await?;
    file.flush().await?;
    staged.persist(path)?;
    Ok(Transfer { records, bytes: file.get_ref().metadata().await?.len() })
}

/// Returns the file's keys too. Each entry is checked, so those before a damaged one are kept.
pub async fn read(cache: &dyn Cache, path: &Path) -> io::Result<(Transfer, Vec<Digest>)> {
    let mut file = BufReader::new(File::open(path).await?);
    let mut magic = Vec::new();
    (&mut file).take(MAGIC.len() as u64).read_to_end(&mut magic).await?;
    if magic != MAGIC {
        return Err(io::Error::other("it was not written by `kiln cache export`"));
    }
    let version = file.read_u32_le().await.map_err(name_truncation)?;
    if version != FORMAT_VERSION {
        return Err(io::Error::other(format!("it has format {version}; this kiln reads {FORMAT_VERSION}")));
    }
    let mut keys = Vec::new();
    while let Some(packed) = next_entry(&mut file).await.map_err(name_truncation)? {
        let entry = Entry::unpack(packed).await?;
        keys.push(entry.key);
        entry.store(cache).await.map_err(io::Error::other)?;
    }
    Ok((Transfer { records: keys.len() as u64, bytes: file.get_ref().metadata().await?.len() }, keys))
}

async fn next_entry(file: &mut BufReader<File>) -> io::Result<Option<Vec<u8>>> {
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
