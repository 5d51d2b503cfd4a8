//! What a linker needs to know of LLVM bitcode without parsing its instructions.

mod assembly;
mod constants;
mod stream;
mod symbols;
mod tables;
mod types;
mod write;

pub use assembly::assembly;
pub use stream::is_bitcode;
pub(crate) use symbols::string_table;
pub use symbols::{Symbol, SymbolTable};
pub use tables::{Lifted, STAND_IN_PREFIX, STAND_IN_SIZE, lift_tables, stands_for};
