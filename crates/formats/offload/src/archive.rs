//! Static libraries. A thin one holds only the paths of its members.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use object::archive::{MAGIC, THIN_MAGIC};
use object::read::archive::{ArchiveFile, ArchiveMember};

use crate::Error;

#[derive(Clone, Debug)]
pub struct Member {
    /// Such as `libm.a(sin.o)`. It need not be unique.
    pub name: String,
    pub data: Bytes,
    /// Where a thin archive's member is.
    pub path: Option<PathBuf>,
}

pub fn is_archive(file: &[u8]) -> bool {
    file.starts_with(&MAGIC) || is_thin(file)
}

pub fn is_thin(file: &[u8]) -> bool {
    file.starts_with(&THIN_MAGIC)
}

/// The members of the archive at `path`, in order.
pub fn members(path: &Path, file: &Bytes) -> Result<Vec<Member>, Error> {
    let corrupt = |_| Error::Corrupt("archive");
    let read = |member: ArchiveMember| {
        let name = Path::new(OsStr::from_bytes(member.name()));
        let outside = member.is_thin().then(|| path.parent().unwrap_or(path).join(name));
        let data = match &outside {
            Some(path) if !path.is_file() => {
                return Err(Error::Unreadable {
                    path: path.clone(),
                    error: std::io::ErrorKind::NotFound.into(),
                });
            }
            Some(path) => {
                crate::map(path).map_err(|error| Error::Unreadable { path: path.clone(), error })?
            }
            None => file.slice_ref(member.data(&file[..]).map_err(corrupt)?),
        };
        Ok(Member { name: format!("{}({})", path.display(), name.display()), data, path: outside })
    };
    let archive = ArchiveFile::parse(&file[..]).map_err(corrupt)?;
    archive.members().map(|member| read(member.map_err(corrupt)?)).collect()
}
