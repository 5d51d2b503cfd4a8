//! What a linker needs to know of LLVM bitcode without parsing its modules.

mod assembly;
mod stream;
mod symbols;

pub use assembly::assembly;
pub use stream::is_bitcode;
pub(crate) use symbols::string_table;
pub use symbols::{Symbol, SymbolTable};
