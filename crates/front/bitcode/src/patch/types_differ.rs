//! Why a function can't be made an identity.

#[derive(Debug, thiserror::Error)]
#[error("`{function}` cannot return its argument: it takes `{takes}` and returns `{returns}`")]
pub(crate) struct TypesDiffer {
    pub function: String,
    pub takes: String,
    pub returns: String,
}
