//! The ways in which a kernel can ask for more than its processor has.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    /// A work-group's waves must all be resident at once, so they share the register files.
    VectorRegisters {
        used: u32,
        limit: u32,
        work_items: u32,
    },
    Sgprs {
        used: u32,
        limit: u32,
    },
    Lds {
        used: u32,
        limit: u32,
    },
    Scratch {
        used: u32,
        limit: u32,
    },
    Arguments {
        used: u32,
        limit: u32,
    },
}

impl Excess {
    /// The limit on arguments is the runtime's, and not every runtime has it.
    pub fn prevents_launch(&self) -> bool {
        !matches!(self, Self::Arguments { .. })
    }
}

/// Completes a sentence about the kernel.
impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (used, what, limit) = match *self {
            Self::VectorRegisters { used, limit, work_items } => {
                return write!(
                    f,
                    "has {used} vector registers; the limit for a work-group of {work_items} is {limit}"
                );
            }
            Self::Sgprs { used, limit } => (used, "SGPRs", limit),
            Self::Lds { used, limit } => (used, "bytes of LDS", limit),
            Self::Scratch { used, limit } => (used, "bytes of scratch", limit),
            Self::Arguments { used, limit } => (used, "bytes of arguments", limit),
        };
        write!(f, "has {used} {what}; the limit is {limit}")
    }
}
