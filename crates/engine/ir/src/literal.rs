//! Constant operands, as far as it matters whether two are equal.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::GlobalId;
use crate::lex::{Class, Token, tokens};

/// Unequal constants may read alike, so this may guide a choice but never proves anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Literal {
    Integer(i64),
    /// In or near this global.
    Address(GlobalId),
    /// Its text's hash.
    Other(u64),
}

impl Literal {
    /// `operand` is a type, any attributes, and a value. `None` if the value is not a constant.
    pub(crate) fn read(operand: &str, global: impl Fn(&Token<'_>) -> Option<GlobalId>) -> Option<Self> {
        let last = tokens(operand).last().filter(|last| last.class != Class::Local)?;
        Some(match (last.class, last.text.parse()) {
            (Class::Word, Ok(number)) => Self::Integer(number),
            _ if matches!(last.text, "true" | "false") => Self::Integer((last.text == "true").into()),
            (Class::Word, Err(_)) => Self::Other(FixedState::default().hash_one(last.text)),
            _ => match tokens(operand).find(|token| token.class == Class::Global) {
                Some(name) => Self::Address(global(&name)?),
                None => Self::Other(FixedState::default().hash_one(operand)),
            },
        })
    }
}
