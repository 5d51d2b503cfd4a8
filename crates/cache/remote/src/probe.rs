//! Tries a store with one small object, `v1/check`.
//!
//! Writers leave it there. To a reader that is refused an entry, it shows whether that is the store's
//! word for a miss.

use std::io;
use std::time::Duration;

use bytes::Bytes;

use crate::entry::FORMAT_VERSION;
use crate::line::too_slow;
use crate::objects::{Answer, Objects};

const CONTENTS: &[u8] = b"kiln";

/// WebDAV takes several requests to make its folders.
const TIMEOUTS_FOR_A_WRITE: u32 = 4;

pub struct Probe<'a> {
    objects: &'a dyn Objects,
    path: String,
    timeout: Duration,
}

impl<'a> Probe<'a> {
    pub async fn new(
        opening: impl Future<Output = io::Result<&'a dyn Objects>>,
        timeout: Duration,
    ) -> io::Result<Self> {
        let objects = within(timeout, opening).await?;
        Ok(Self { objects, path: format!("v{FORMAT_VERSION}/check"), timeout })
    }

    pub async fn ask(&self) -> io::Result<Answer> {
        within(self.timeout, self.objects.get(&self.path)).await
    }

    pub async fn read(&self) -> io::Result<Answer> {
        match self.ask().await? {
            Answer::Found(bytes) if bytes != CONTENTS => Err(io::Error::other(format!(
                "it answers for {} with something that kiln did not write, such as a login page",
                self.path
            ))),
            answer => Ok(answer),
        }
    }

    /// Mends a damaged probe too. A silent store fails after one time-out.
    pub async fn write(&self) -> io::Result<()> {
        self.ask().await?;
        let put = self.objects.put(&self.path, Bytes::from_static(CONTENTS));
        within(self.timeout.saturating_mul(TIMEOUTS_FOR_A_WRITE), put).await?;
        match self.read().await? {
            Answer::Found(_) => Ok(()),
            _ => Err(io::Error::other("it takes a file, but does not give it back")),
        }
    }

    pub async fn write_if_absent(&self) -> io::Result<()> {
        match self.ask().await? {
            Answer::Found(bytes) if bytes == CONTENTS => Ok(()),
            _ => self.write().await,
        }
    }
}

async fn within<T>(time: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(time, work).await.map_err(|_| too_slow(time))?
}
