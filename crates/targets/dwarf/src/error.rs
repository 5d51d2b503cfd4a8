//! Why debug information can't be rewritten.

#[derive(Debug, thiserror::Error)]
pub enum Unsupported {
    #[error("its debug information can't be read: {0}")]
    Malformed(#[from] gimli::Error),
    #[error("it has the section {0}")]
    Section(String),
    #[error("its debug information has {0}")]
    Feature(&'static str),
    #[error("its debug information has a position that its unit had not")]
    UnknownPosition,
}
