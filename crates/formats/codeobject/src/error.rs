//! Why a file could not be read.

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("not an AMD or NVIDIA code object")]
    Foreign,
    #[error("damaged ELF file: {0}")]
    Elf(#[from] object::Error),
    #[error("damaged metadata note: {0}")]
    Note(#[from] rmp_serde::decode::Error),
    #[error("damaged code object: {0}")]
    Damaged(String),
    #[error("code object version {0} is not supported; versions 4 and later are")]
    Version(u32),
}
