//! Makes the type [`Reason`](crate::Reason) from one row for each kind.

use serde::{Deserialize, Serialize};

/// A name as the linker has it, which a report may demangle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symbol(String);

impl<T: Into<String>> From<T> for Symbol {
    fn from(name: T) -> Self {
        Self(name.into())
    }
}

/// What a reason's field can be.
pub trait Detail {
    fn shown(&self, spell: &dyn Fn(&str) -> String) -> String;
}

impl Detail for String {
    fn shown(&self, _: &dyn Fn(&str) -> String) -> String {
        self.clone()
    }
}

impl Detail for Symbol {
    fn shown(&self, spell: &dyn Fn(&str) -> String) -> String {
        spell(&self.0)
    }
}

macro_rules! reasons {
    ($($(#[$note:meta])* $kind:ident $({ $($field:ident: $type:ty),* })? => $text:literal,)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[serde(into = "Parts", from = "Parts")]
        pub enum Reason {
            $($(#[$note])* $kind $({ $($field: $type),* })?,)*
        }

        /// A reason as it is stored and sent. One of a kind that a later release adds still has its text.
        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub struct Parts {
            pub kind: String,
            pub text: String,
            pub details: std::collections::BTreeMap<String, String>,
        }

        impl Reason {
            /// The name by which counters and scripts know it.
            pub fn kind(&self) -> &'static str {
                match self {
                    $(Self::$kind { .. } => stringify!($kind),)*
                }
            }

            /// Its text, with each symbol as `spell` has it.
            pub fn describe(&self, spell: &dyn Fn(&str) -> String) -> String {
                use $crate::table::Detail;
                match self {
                    $(Self::$kind $({ $($field),* })? => format!($text $($(, $field = $field.shown(spell))*)?),)*
                }
            }
        }

        impl From<Reason> for Parts {
            fn from(reason: Reason) -> Self {
                use $crate::table::Detail;
                let details = match &reason {
                    $(Reason::$kind $({ $($field),* })? => {
                        [$($((stringify!($field).to_owned(), $field.shown(&str::to_owned))),*)?].into()
                    })*
                };
                Self { kind: reason.kind().into(), text: reason.to_string(), details }
            }
        }

        impl From<Parts> for Reason {
            fn from(Parts { kind, text, mut details }: Parts) -> Self {
                let mut known = || {
                    Some(match kind.as_str() {
                        $(stringify!($kind) => Self::$kind $({ $($field: details.remove(stringify!($field))?.into()),* })?,)*
                        _ => return None,
                    })
                };
                known().unwrap_or(Self::Other { text })
            }
        }
    };
}

pub(crate) use reasons;
