//! Locks that outlive a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No lock here guards an invariant that a panic could leave half kept and harmful.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
