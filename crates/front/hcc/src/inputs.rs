//! Sorts `ld`'s arguments into objects with device code and everything else.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use kiln_bitcode::host_object::Host;
use kiln_bitcode::{Error, Source, read_file};
use kiln_offload::archive;
use object::{Object, ObjectKind, ObjectSection};

pub const DEVICE_SECTION: &str = ".kernel_ir";

pub struct Inputs {
    pub device_code: Vec<Source>,
    /// Objects that have the device section, and their neighbours in archives.
    pub objects: Vec<Source>,
    pub cpu_objects: Vec<OsString>,
    pub other_arguments: Vec<OsString>,
    pub output: PathBuf,
    pub host: Host,
    archives_taken: HashSet<PathBuf>,
}

/// An argument, with its value if that is a word of its own.
enum Argument<'a> {
    Folder(&'a OsStr),
    Library(&'a OsStr),
    Output(&'a OsStr),
    /// Whether `-l` may find shared libraries from here on.
    Dynamic(bool),
    File(&'a Path),
    Other,
}

impl Inputs {
    pub fn sort(words: Vec<OsString>) -> Result<Self, Error> {
        let mut inputs = Self {
            device_code: Vec::new(),
            objects: Vec::new(),
            cpu_objects: Vec::new(),
            other_arguments: Vec::new(),
            output: "a.out".into(),
            host: Host::this_machine(),
            archives_taken: HashSet::new(),
        };
        let arguments = parse(&words);
        let folder = |(argument, _): &(Argument<'_>, _)| match argument {
            Argument::Folder(folder) => Some(PathBuf::from(folder)),
            _ => None,
        };
        let folders: Vec<_> = arguments.iter().filter_map(folder).collect();
        let mut dynamic = true;
        for (argument, words) in arguments {
            let mut taken = false;
            match argument {
                Argument::File(path) => taken = inputs.take(path)?,
                Argument::Library(name) => {
                    taken =
                        find_library(name, &folders, dynamic).map_or(Ok(false), |path| inputs.take(&path))?;
                }
                Argument::Output(path) => inputs.output = path.into(),
                Argument::Dynamic(allowed) => dynamic = allowed,
                Argument::Folder(_) | Argument::Other => {}
            }
            if !taken {
                inputs.other_arguments.extend_from_slice(words);
            }
        }
        Ok(inputs)
    }

    /// Whether the file needs no place among the other arguments. `ld` reports those it cannot read.
    fn take(&mut self, path: &Path) -> Result<bool, Error> {
        if !path.is_file() {
            return Ok(false);
        }
        if path.extension() == Some("cpu".as_ref()) {
            self.cpu_objects.push(path.into());
            return Ok(true);
        }
        let bytes = read_file(path)?;
        if !archive::is_archive(&bytes) {
            let object = Source { name: path.display().to_string(), bytes };
            let Some(bitcode) = self.device_section(&object)? else { return Ok(false) };
            self.add(object, Some(bitcode));
            return Ok(true);
        }

        let identity = path.canonicalize().map_err(Error::about(path.display()))?;
        if self.archives_taken.contains(&identity) {
            return Ok(true);
        }
        let mut members = Vec::new();
        for member in archive::members(path, &bytes).map_err(Error::about(path.display()))? {
            let object = Source { name: member.name, bytes: member.data };
            members.push((self.device_section(&object)?, object));
        }
        if members.iter().all(|(bitcode, _)| bitcode.as_ref().is_none_or(Bytes::is_empty)) {
            return Ok(false);
        }
        self.archives_taken.insert(identity);
        members.into_iter().for_each(|(bitcode, object)| self.add(object, bitcode));
        Ok(true)
    }

    fn add(&mut self, object: Source, bitcode: Option<Bytes>) {
        self.device_code.extend(Source::split(&object.name, bitcode.unwrap_or_default()));
        self.objects.push(object);
    }

    /// Also learns the host from the object.
    fn device_section(&mut self, object: &Source) -> Result<Option<Bytes>, Error> {
        if !object.bytes.starts_with(&object::elf::ELFMAG) {
            return Ok(None);
        }
        let damaged = || Error::about(format!("{}: truncated or corrupt ELF object", object.name));
        let file = object::File::parse(&object.bytes[..]).map_err(damaged())?;
        if file.kind() != ObjectKind::Relocatable {
            return Ok(None);
        }
        self.host = Host { architecture: file.architecture(), endianness: file.endianness() };
        let section = file.section_by_name(DEVICE_SECTION).map(|section| section.data()).transpose();
        Ok(section.map_err(damaged())?.map(|data| object.bytes.slice_ref(data)))
    }
}

/// Each argument with its words.
fn parse(mut words: &[OsString]) -> Vec<(Argument<'_>, &[OsString])> {
    let mut arguments = Vec::new();
    while let [word, rest @ ..] = words {
        let value = |short: &str, long: &str| {
            if word == short || word == long {
                return Some((rest.first()?.as_os_str(), 2));
            }
            let bytes = word.as_bytes();
            let joined = bytes
                .strip_prefix(short.as_bytes())
                .or_else(|| bytes.strip_prefix(format!("{long}=").as_bytes()));
            Some((OsStr::from_bytes(joined?), 1))
        };
        let (argument, length) = if let Some((folder, length)) = value("-L", "--library-path") {
            (Argument::Folder(folder), length)
        } else if let Some((name, length)) = value("-l", "--library") {
            (Argument::Library(name), length)
        } else if let Some((path, length)) = value("-o", "--output") {
            (Argument::Output(path), length)
        } else if let Some((_, length)) = value("-R", "--just-symbols").or_else(|| value("-h", "-soname")) {
            (Argument::Other, length)
        } else {
            let argument = match word.as_bytes() {
                b"-Bstatic" | b"-static" | b"--static" | b"-dn" => Argument::Dynamic(false),
                b"-Bdynamic" | b"-dy" => Argument::Dynamic(true),
                [b'-', ..] => Argument::Other,
                _ => Argument::File(Path::new(word)),
            };
            (argument, 1)
        };
        arguments.push((argument, &words[..length]));
        words = &words[length..];
    }
    arguments
}

/// The file that `ld` would choose, if it is in one of the `-L` folders.
fn find_library(name: &OsStr, folders: &[PathBuf], dynamic: bool) -> Option<PathBuf> {
    let suffixes = if dynamic { &[".so", ".a"][..] } else { &[".a"] };
    let names: Vec<_> = match name.as_bytes().strip_prefix(b":") {
        Some(file) => vec![file.to_vec()],
        None => suffixes.iter().map(|suffix| [b"lib", name.as_bytes(), suffix.as_bytes()].concat()).collect(),
    };
    let mut paths =
        folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(OsStr::from_bytes(name))));
    paths.find(|path| path.is_file())
}
