//! How a task fails.

/// LLVM refused the input. It has said why on standard error.
#[derive(Debug, thiserror::Error)]
#[error("LLVM rejected the input")]
pub struct Rejected;

/// Says why, as the linker would.
pub fn reject(message: &str) -> Rejected {
    eprintln!("ld.lld: error: {message}");
    Rejected
}
