//! Why a module has no index.

use kiln_reason::Reason;

/// A [`Reason`] that has yet to learn which file it is about.
#[derive(Debug)]
pub enum IndexError {
    TooLarge,
    Malformed { what: &'static str, text: String },
    TypedPointers,
    UnknownEntity(String),
    UnknownKeyword { symbol: String, keyword: String },
    AliasIntoSymbol(String),
    SpecialVariable(String),
}

fn excerpt(text: &str) -> String {
    text.chars().take(100).collect()
}

impl IndexError {
    pub fn malformed(what: &'static str, text: &str) -> Self {
        Self::Malformed { what, text: excerpt(text) }
    }

    pub fn unknown_entity(line: &str) -> Self {
        Self::UnknownEntity(excerpt(line))
    }

    pub fn unknown_keyword(symbol: &str, keyword: &str) -> Self {
        Self::UnknownKeyword { symbol: symbol.into(), keyword: excerpt(keyword) }
    }

    pub fn in_file(self, file: &str) -> Reason {
        let file = file.to_owned();
        match self {
            Self::TooLarge => Reason::IrTooLarge { file },
            Self::Malformed { what, text } => Reason::UnreadableIr { file, what: what.into(), text },
            Self::TypedPointers => Reason::TypedPointers { file },
            Self::UnknownEntity(line) => Reason::UnknownIrEntity { file, line },
            Self::UnknownKeyword { symbol, keyword } => {
                Reason::UnknownIrKeyword { file, symbol: symbol.into(), keyword }
            }
            Self::AliasIntoSymbol(symbol) => Reason::AliasIntoSymbol { file, symbol: symbol.into() },
            Self::SpecialVariable(symbol) => Reason::SpecialVariable { file, symbol: symbol.into() },
        }
    }
}
