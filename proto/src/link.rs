//! A device link on the wire.

mod cause;
mod outcome;

use kiln_job::{Method, Release};
use kiln_link::{Argument, CompileSteps, DeviceLink, File, LinkCommand, Linker, Split, Target, TargetId};
use kiln_reason::Reason;

use crate::job::{decode_identity, decode_tool, encode_programs};
use crate::v1::argument::Kind;
use crate::{Malformed, convert_all, decode_digest, encode_all, encode_digest, required, v1};

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// A client of another release may know options that this one does not.
    #[error(transparent)]
    NotPortable(Reason),
}

impl From<LinkError> for tonic::Status {
    fn from(error: LinkError) -> Self {
        match error {
            LinkError::Malformed(error) => error.into(),
            LinkError::NotPortable(reason) => Self::failed_precondition(reason.to_string()),
        }
    }
}

impl From<&DeviceLink> for v1::DeviceLink {
    fn from(link: &DeviceLink) -> Self {
        let method = match link.method {
            Method::Programs => v1::Method::Programs,
            Method::Library => v1::Method::Library,
        };
        let split = match link.split {
            Split::Never => v1::Split::Never,
            Split::Kernels => v1::Split::Kernels,
            Split::KernelsAndFunctions => v1::Split::KernelsAndFunctions,
        };
        Self {
            toolchain: encode_digest(link.toolchain.id().0),
            programs: encode_programs(&link.toolchain),
            release: link.release.map(|release| release.0),
            tools: link.tools.iter().map(|tool| tool.program_name().into()).collect(),
            method: method.into(),
            triple: link.target.triple.clone(),
            target_id: link.target.id.0.clone(),
            linker: link.command.linker().tool().program_name().into(),
            arguments: encode_all(link.command.arguments()),
            split: split.into(),
            output: link.output.clone(),
        }
    }
}

impl TryFrom<v1::DeviceLink> for DeviceLink {
    type Error = LinkError;

    fn try_from(link: v1::DeviceLink) -> Result<Self, LinkError> {
        let linker = required(Linker::of(decode_tool(&link.linker)?), "linker")?;
        let method = match link.method() {
            v1::Method::Unspecified => None,
            v1::Method::Programs => Some(Method::Programs),
            v1::Method::Library => Some(Method::Library),
        };
        let split = match link.split() {
            v1::Split::Unspecified => None,
            v1::Split::Never => Some(Split::Never),
            v1::Split::Kernels => Some(Split::Kernels),
            v1::Split::KernelsAndFunctions => Some(Split::KernelsAndFunctions),
        };
        Ok(Self {
            toolchain: decode_identity(link.toolchain, link.programs)?,
            release: link.release.map(Release),
            tools: link.tools.iter().map(|name| decode_tool(name)).collect::<Result<_, _>>()?,
            method: required(method, "method")?,
            target: Target { triple: link.triple, id: TargetId(link.target_id) },
            command: LinkCommand::read(linker, &convert_all(link.arguments)?)
                .map_err(LinkError::NotPortable)?,
            split: required(split, "split")?,
            output: link.output,
        })
    }
}

impl From<&Argument> for v1::Argument {
    fn from(argument: &Argument) -> Self {
        let kind = match argument {
            Argument::Word(word) => Kind::Word(word.clone()),
            Argument::FileOption { prefix, file } => {
                Kind::FileOption(v1::FileOption { prefix: prefix.clone(), file: Some(file.into()) })
            }
            Argument::Input(file) => Kind::Input(file.into()),
            Argument::Compile(steps) => {
                let CompileSteps { compiler, assembler, keeps_assembly } = steps.clone();
                Kind::Compile(v1::CompileSteps { compiler, assembler, keeps_assembly })
            }
            Argument::Archive(members) => Kind::Archive(v1::Archive { members: encode_all(members) }),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<v1::Argument> for Argument {
    type Error = Malformed;

    fn try_from(argument: v1::Argument) -> Result<Self, Malformed> {
        Ok(match required(argument.kind, "argument")? {
            Kind::Word(word) => Self::Word(word),
            Kind::FileOption(option) => {
                Self::FileOption { prefix: option.prefix, file: required(option.file, "file")?.try_into()? }
            }
            Kind::Input(file) => Self::Input(file.try_into()?),
            Kind::Compile(v1::CompileSteps { compiler, assembler, keeps_assembly }) => {
                Self::Compile(CompileSteps { compiler, assembler, keeps_assembly })
            }
            Kind::Archive(archive) => Self::Archive(convert_all(archive.members)?),
        })
    }
}

impl From<&File> for v1::File {
    fn from(file: &File) -> Self {
        Self { name: file.name.clone(), digest: encode_digest(file.digest) }
    }
}

impl TryFrom<v1::File> for File {
    type Error = Malformed;

    fn try_from(file: v1::File) -> Result<Self, Malformed> {
        Ok(Self { name: file.name, digest: decode_digest(file.digest)? })
    }
}
