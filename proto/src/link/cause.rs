//! Why a unit was lowered, on the wire. A reader takes a unit with no `cause` that it knows for reused,
//! so each later cause goes with an earlier one.

use kiln_link::Cause;

use crate::v1::unit_report::{Cause as Wire, FinerCause};
use crate::v1::{Empty, OptionsChanged, SymbolChanged};

pub fn encode(cause: Cause) -> (Wire, Option<FinerCause>) {
    let surroundings = |finer| (Wire::SurroundingsChanged(Empty {}), finer);
    match cause {
        Cause::FirstLink => (Wire::FirstLink(Empty {}), None),
        Cause::NewUnit => (Wire::NewUnit(Empty {}), None),
        Cause::ToolchainChanged => (Wire::ToolchainChanged(Empty {}), None),
        Cause::OptionsChanged { removed, added } => {
            (Wire::OptionsChanged(OptionsChanged { removed, added }), None)
        }
        Cause::CompileFlagsChanged { removed, added } => {
            let change = OptionsChanged { removed, added };
            (Wire::OptionsChanged(change.clone()), Some(FinerCause::CompileFlagsChanged(change)))
        }
        Cause::SymbolChanged { symbol, file } => (Wire::SymbolChanged(SymbolChanged { symbol, file }), None),
        Cause::SymbolChangedByFlag { symbol, file } => {
            let change = SymbolChanged { symbol, file };
            (Wire::SymbolChanged(change.clone()), Some(FinerCause::SymbolChangedByFlag(change)))
        }
        Cause::NeighbourChanged { symbol, file } => {
            surroundings(Some(FinerCause::NeighbourChanged(SymbolChanged { symbol, file })))
        }
        Cause::InputChanged { file } => {
            let change = SymbolChanged { symbol: String::new(), file: file.clone() };
            (Wire::SymbolChanged(change), Some(FinerCause::InputChanged(file)))
        }
        Cause::DebugInformationChanged { file } => {
            surroundings(Some(FinerCause::DebugInformationChanged(file)))
        }
        Cause::SurroundingsChanged => surroundings(None),
        Cause::Evicted => (Wire::Evicted(Empty {}), None),
    }
}

pub fn decode(cause: Wire, finer: Option<FinerCause>) -> Cause {
    match (finer, cause) {
        (Some(FinerCause::CompileFlagsChanged(OptionsChanged { removed, added })), _) => {
            Cause::CompileFlagsChanged { removed, added }
        }
        (Some(FinerCause::SymbolChangedByFlag(SymbolChanged { symbol, file })), _) => {
            Cause::SymbolChangedByFlag { symbol, file }
        }
        (Some(FinerCause::NeighbourChanged(SymbolChanged { symbol, file })), _) => {
            Cause::NeighbourChanged { symbol, file }
        }
        (Some(FinerCause::InputChanged(file)), _) => Cause::InputChanged { file },
        (Some(FinerCause::DebugInformationChanged(file)), _) => Cause::DebugInformationChanged { file },
        (None, Wire::FirstLink(_)) => Cause::FirstLink,
        (None, Wire::NewUnit(_)) => Cause::NewUnit,
        (None, Wire::ToolchainChanged(_)) => Cause::ToolchainChanged,
        (None, Wire::OptionsChanged(OptionsChanged { removed, added })) => {
            Cause::OptionsChanged { removed, added }
        }
        (None, Wire::SymbolChanged(SymbolChanged { symbol, file })) => Cause::SymbolChanged { symbol, file },
        (None, Wire::SurroundingsChanged(_)) => Cause::SurroundingsChanged,
        (None, Wire::Evicted(_)) => Cause::Evicted,
    }
}
