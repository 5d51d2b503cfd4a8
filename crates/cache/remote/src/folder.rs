//! A store in a shared folder.
//!
//! A call to a file server that has stopped can't be cancelled. So calls run on a bounded number of
//! threads of their own, which the daemon neither needs for links nor waits for as it exits.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::{Semaphore, oneshot};

use crate::line::Line;
use crate::objects::{Answer, Objects, append};

const MOST_THREADS: usize = 32;
const PIECE: usize = 64 << 10;

pub struct Folder {
    root: Arc<Path>,
    line: Arc<Line>,
    threads: Arc<Semaphore>,
}

impl Folder {
    pub fn new(root: &Path, line: Arc<Line>) -> Self {
        Self { root: root.into(), line, threads: Arc::new(Semaphore::new(MOST_THREADS)) }
    }

    /// `call` is given the store's folder and the object's path.
    async fn on_thread<T: Send + 'static>(
        &self,
        path: &str,
        call: impl FnOnce(&Path, &Path, &Line) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let permit = self.threads.clone().acquire_owned().await.map_err(io::Error::other)?;
        let (root, path, line) = (self.root.clone(), self.root.join(path), self.line.clone());
        let (sender, result) = oneshot::channel();
        thread::Builder::new().name("remote folder".into()).spawn(move || {
            let _ = sender.send(call(&root, &path, &line));
            drop(permit);
        })?;
        let named = |error| io::Error::other(format!("{}: {error}", self.root.display()));
        result.await.map_err(io::Error::other)?.map_err(named)
    }
}

#[async_trait]
impl Objects for Folder {
    async fn get(&self, path: &str) -> io::Result<Answer> {
        self.on_thread(path, read).await
    }

    async fn has(&self, path: &str) -> io::Result<bool> {
        self.on_thread(path, |_, path, _| path.try_exists()).await
    }

    async fn put(&self, path: &str, bytes: Bytes) -> io::Result<()> {
        self.on_thread(path, move |root, path, line| write(root, path, &bytes, line)).await
    }
}

fn read(root: &Path, path: &Path, line: &Line) -> io::Result<Answer> {
    let mut file = match File::open(path) {
        Ok(file) => file,
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        Err(_) if root.try_exists()? => return Ok(Answer::Missing),
        Err(_) => return Ok(Answer::Doubtful("its folder does not exist")),
    };
    let (mut bytes, mut piece) = (Vec::new(), vec![0; PIECE]);
    while let length @ 1.. = file.read(&mut piece)? {
        line.moved(length);
        append(&mut bytes, &piece[..length])?;
    }
    Ok(Answer::Found(bytes))
}

/// The object appears whole, or leaves no file behind.
fn write(root: &Path, path: &Path, bytes: &[u8], line: &Line) -> io::Result<()> {
    let staging = root.join("staging");
    fs::create_dir_all(&staging)?;
    let mut staged =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(staging)?;
    for piece in bytes.chunks(PIECE) {
        staged.write_all(piece)?;
        line.moved(piece.len());
    }
    // NFS reports a full disk only now.
    staged.as_file().sync_data()?;
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    staged.persist(path)?;
    Ok(())
}
