//! Lists of keys.

use kiln_digest::Digest;
use kiln_job::{Cache, parts_key};

pub fn keys_in(concatenated: &[u8]) -> impl Iterator<Item = Digest> {
    concatenated.chunks(size_of::<Digest>()).filter_map(|key| key.try_into().ok())
}

/// The records that a link was made from, with the list itself. A link that is known whole never
/// asks for them, but the link after the next edit will, so they travel with it.
pub async fn parts_of(cache: &dyn Cache, key: Digest) -> Vec<Digest> {
    let list = parts_key(key);
    let Some(parts) = cache.record(list).await else { return Vec::new() };
    keys_in(&parts.data).chain([list]).collect()
}
