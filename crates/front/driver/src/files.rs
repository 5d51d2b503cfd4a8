//! The temporary files of a plan, kept in memory until a real program needs them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use tempfile::TempDir;

use crate::plan::{TEMPORARY, temporary_in};
use kiln_command::{CommandLine, InputFile, Member};
use kiln_process as process;

pub enum Held {
    /// `name` is the user's file that it came from.
    File { name: String, data: Bytes },
    /// One target's modules from an archive. `step` makes the real file.
    Archive { members: Vec<Member>, step: Rc<CommandLine> },
    /// The object at `path` without its device code. `step` makes the real file.
    HostObject { path: OsString, step: Rc<CommandLine> },
}

/// A real program failed or printed something, which only the driver's own run would word as stock does.
#[derive(Debug, thiserror::Error)]
#[error("a step of the driver's plan had something to say")]
pub struct NoisyStep;

pub struct Files {
    folder: TempDir,
    held: HashMap<OsString, Held>,
    use_original_objects: bool,
}

impl Files {
    pub fn new() -> Result<Self> {
        Ok(Self { folder: process::temporary_folder()?, held: HashMap::new(), use_original_objects: false })
    }

    pub fn hold(&mut self, path: impl Into<OsString>, file: Held) {
        self.held.insert(path.into(), file);
    }

    /// From now on a program gets the user's object in place of its host part.
    pub fn use_original_objects(&mut self) {
        self.use_original_objects = true;
    }

    pub fn read(&self, path: &OsStr) -> Result<Bytes> {
        match self.held.get(path) {
            Some(Held::File { data, .. }) => Ok(data.clone()),
            _ => {
                let path = self.resolve(path);
                kiln_offload::map(path.as_ref()).with_context(|| format!("cannot read {}", path.display()))
            }
        }
    }

    pub fn device_input(&self, path: &Path) -> Result<InputFile> {
        match self.held.get(path.as_os_str()) {
            Some(Held::File { name, data }) => {
                Ok(InputFile::Single(Member { name: name.clone(), data: data.clone() }))
            }
            Some(Held::Archive { members, .. }) => {
                Ok(InputFile::Archive { members: members.clone(), is_thin: false })
            }
            _ => InputFile::read(self.resolve(path.as_os_str()).as_ref()),
        }
    }

    /// Runs a step that is not a link. The error may be a [`NoisyStep`].
    pub fn run(&mut self, step: &CommandLine) -> Result<()> {
        let (exit, printed) = process::run_quietly(self.prepare(step)?)?;
        ensure!(!exit.failed() && printed.output.is_empty() && printed.errors.is_empty(), NoisyStep);
        Ok(())
    }

    pub fn prepare(&mut self, step: &CommandLine) -> Result<Command> {
        Ok(self.resolved(step)?.command())
    }

    /// The step with real paths, and with every file that it names written out.
    pub fn resolved(&mut self, step: &CommandLine) -> Result<CommandLine> {
        let mut arguments = Vec::new();
        for word in &step.arguments {
            match self.held.get(word) {
                Some(Held::HostObject { path, .. }) if self.use_original_objects => {
                    arguments.push(path.clone())
                }
                _ => {
                    temporary_in(word).map_or(Ok(()), |path| self.write_out(path))?;
                    arguments.push(self.resolve(word));
                }
            }
        }
        Ok(CommandLine::new(&step.program, arguments))
    }

    /// For a file that is not worth holding.
    pub fn create(&mut self, path: &OsStr) -> Result<fs::File> {
        self.held.remove(path);
        let real = PathBuf::from(self.resolve(path));
        let file = real.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::File::create(&real));
        file.with_context(|| format!("cannot write {}", real.display()))
    }

    pub fn write_out(&mut self, path: &OsStr) -> Result<()> {
        let real = PathBuf::from(self.resolve(path));
        let failed = || format!("cannot write {}", real.display());
        real.parent().map_or(Ok(()), fs::create_dir_all).with_context(failed)?;
        match self.held.remove(path) {
            Some(Held::File { data, .. }) => fs::write(&real, data).with_context(failed),
            Some(Held::Archive { step, .. } | Held::HostObject { step, .. }) => self.run(&step),
            None => Ok(()),
        }
    }

    pub fn resolve(&self, word: &OsStr) -> OsString {
        let parts: Vec<_> = word.as_bytes().split(|&byte| byte == TEMPORARY).collect();
        OsString::from_vec(parts.join(self.folder.path().as_os_str().as_bytes()))
    }
}
