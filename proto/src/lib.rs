//! The wire types, and their conversions to and from the types that the rest of kiln uses.
//!
//! # Invariants
//!
//! - Within one [`PROTOCOL_VERSION`], messages only gain fields, so released peers keep working.
//! - What a peer sends is checked as it is converted. A bad message is [`Malformed`], never a panic.

mod blob;
mod job;
mod link;
mod reason;

use std::time::Duration;

use bytes::Bytes;
use kiln_digest::Digest;

pub use blob::{Assembler, INLINE_BUDGET, PIECE_SIZE, chunks};
pub use link::LinkError;
pub use reason::{decode_detours, encode_detours};

/// Generated from `kiln/v1/*.proto`.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("kiln.v1");
}

/// Sent with every call. Raise it when a peer that ignores a change would go wrong.
pub const PROTOCOL_VERSION: &str = "1";
pub const PROTOCOL_HEADER: &str = "kiln-protocol";

/// The largest message that either side accepts. Blobs are sent in pieces, so it doesn't bound them.
pub const MAX_MESSAGE: usize = 64 << 20;

/// A peer sent something that the protocol does not allow.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

impl From<Malformed> for tonic::Status {
    fn from(error: Malformed) -> Self {
        Self::invalid_argument(error.0)
    }
}

pub fn required<T>(field: Option<T>, name: &str) -> Result<T, Malformed> {
    field.ok_or_else(|| Malformed(format!("a message lacks its {name}")))
}

pub fn encode_digest(digest: Digest) -> Bytes {
    Bytes::copy_from_slice(digest.as_bytes())
}

pub fn decode_digest(bytes: impl AsRef<[u8]>) -> Result<Digest, Malformed> {
    Digest::try_from(bytes.as_ref()).map_err(|error| Malformed(error.to_string()))
}

pub fn micros(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}

impl FromIterator<Digest> for v1::Digests {
    fn from_iter<I: IntoIterator<Item = Digest>>(digests: I) -> Self {
        Self { digests: digests.into_iter().map(encode_digest).collect() }
    }
}

impl v1::Counters {
    pub fn add(&mut self, other: &Self) {
        macro_rules! add {
            ($($field:ident)*) => {
                // A field that is left out here does not compile.
                let Self { $($field,)* whole_reasons: _, fallback_reasons: _, reason_counts: _ } = other;
                $(self.$field = self.$field.saturating_add(*$field);)*
            };
        }
        add!(
            links links_split links_whole links_fallback links_failed links_known links_compared
            compiles compiles_split compiles_whole compiles_fallback
            units_lowered units_reused time_saved bytes_received engine_jobs engine_errors
            jobs_run jobs_cached jobs_merged jobs_failed jobs_retried jobs_duplicated jobs_cancelled
            kernels_compared kernels_identical kernels_worse
        );
        self.add_reasons(other);
    }

    /// The share of units that were reused, once there have been any.
    pub fn hit_rate(&self) -> Option<f64> {
        let units = self.units_lowered.saturating_add(self.units_reused);
        (units > 0).then(|| self.units_reused as f64 / units as f64)
    }
}

fn convert_all<A: TryInto<B, Error = Malformed>, B>(items: Vec<A>) -> Result<Vec<B>, Malformed> {
    items.into_iter().map(A::try_into).collect()
}

fn encode_all<'a, A, B: From<&'a A>>(items: &'a [A]) -> Vec<B> {
    items.iter().map(B::from).collect()
}
