//! An input of a linker, in memory.

use std::path::Path;

use anyhow::{Context, Result};
use bytes::Bytes;
use kiln_offload::archive;

#[derive(Clone)]
pub struct Member {
    /// What the user calls it.
    pub name: String,
    pub data: Bytes,
}

#[derive(Clone)]
pub enum InputFile {
    Single(Member),
    Archive {
        members: Vec<Member>,
        /// Its members are files of their own.
        is_thin: bool,
    },
}

impl InputFile {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.to_string_lossy().into_owned();
        let data = kiln_offload::map(path).with_context(|| format!("cannot read {name}"))?;
        if !archive::is_archive(&data) {
            return Ok(Self::Single(Member { name, data }));
        }
        let members = archive::members(path, &data).context(name)?;
        let members = members.into_iter().map(|member| Member { name: member.name, data: member.data });
        Ok(Self::Archive { members: members.collect(), is_thin: archive::is_thin(&data) })
    }

    pub fn members(&self) -> &[Member] {
        match self {
            Self::Single(member) => std::slice::from_ref(member),
            Self::Archive { members, .. } => members,
        }
    }
}
