//! Tells a toolchain whose links can't be cached from one that is broken.

use kiln_reason::Reason;
use kiln_toolchain::{Toolchain, ToolchainError};

/// The error says why the toolchain's links must run here, uncached.
pub type Identified = Result<Toolchain, Reason>;

pub fn identified(found: Result<Toolchain, ToolchainError>) -> Result<Identified, ToolchainError> {
    match found {
        Err(ToolchainError::Opaque { program }) => {
            Ok(Err(Reason::OpaqueProgram { program: program.display().to_string() }))
        }
        Err(ToolchainError::Altered { variable }) => Ok(Err(Reason::VariableIsSet { name: variable.into() })),
        found => found.map(Ok),
    }
}
