//! A job's action on the wire.

use kiln_job::{Action, Identity, LibraryTask, Manifest, ProgramDigests, Step, Tool, ToolchainId};

use crate::v1::action::Kind;
use crate::{Malformed, convert_all, decode_digest, encode_all, encode_digest, required, v1};

pub fn decode_tool(name: &str) -> Result<Tool, Malformed> {
    let tool = Tool::ALL.into_iter().find(|tool| tool.program_name() == name);
    tool.ok_or_else(|| Malformed(format!("{name:?} is not a program that jobs may run")))
}

pub fn encode_programs(toolchain: &Identity) -> Vec<v1::ToolchainProgram> {
    let encode = |(tool, program): (&Tool, &ProgramDigests)| v1::ToolchainProgram {
        name: tool.program_name().into(),
        digest: encode_digest(program.file),
        libraries: program.libraries.iter().copied().map(encode_digest).collect(),
    };
    toolchain.manifest().into_iter().flat_map(|manifest| &manifest.0).map(encode).collect()
}

pub fn decode_identity(
    id: impl AsRef<[u8]>,
    programs: Vec<v1::ToolchainProgram>,
) -> Result<Identity, Malformed> {
    let id = ToolchainId(decode_digest(id)?);
    if programs.is_empty() {
        return Ok(id.into());
    }
    let decode = |program: v1::ToolchainProgram| {
        let libraries = program.libraries.iter().map(decode_digest).collect::<Result<_, _>>()?;
        Ok((decode_tool(&program.name)?, ProgramDigests { file: decode_digest(program.digest)?, libraries }))
    };
    let manifest = Manifest(programs.into_iter().map(decode).collect::<Result<_, Malformed>>()?);
    Identity::checked(id, manifest).map_err(|error| Malformed(error.to_string()))
}

impl From<&Step> for v1::Step {
    fn from(step: &Step) -> Self {
        Self { tool: step.tool.program_name().into(), args: step.args.clone() }
    }
}

impl TryFrom<v1::Step> for Step {
    type Error = Malformed;

    fn try_from(step: v1::Step) -> Result<Self, Malformed> {
        Ok(Self { tool: decode_tool(&step.tool)?, args: step.args })
    }
}

impl From<&Action> for v1::Action {
    fn from(action: &Action) -> Self {
        let kind = match action {
            Action::Programs(steps) => Kind::Programs(v1::Programs { steps: encode_all(steps) }),
            Action::Library(task) => match task.clone() {
                LibraryTask::Disassemble => Kind::Disassemble(v1::Empty {}),
                LibraryTask::Lower { cpu, features, passes, codegen_level, options } => {
                    let codegen_level = codegen_level.map(Into::into);
                    Kind::Lower(v1::Lower { cpu, features, passes, codegen_level, options })
                }
            },
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<v1::Action> for Action {
    type Error = Malformed;

    fn try_from(action: v1::Action) -> Result<Self, Malformed> {
        let level = |level| u8::try_from(level).map_err(|_| Malformed(format!("there is no level {level}")));
        Ok(match required(action.kind, "action")? {
            Kind::Programs(programs) => Self::Programs(convert_all(programs.steps)?),
            Kind::Disassemble(_) => Self::Library(LibraryTask::Disassemble),
            Kind::Lower(lower) => Self::Library(LibraryTask::Lower {
                cpu: lower.cpu,
                features: lower.features,
                passes: lower.passes,
                codegen_level: lower.codegen_level.map(level).transpose()?,
                options: lower.options,
            }),
        })
    }
}
