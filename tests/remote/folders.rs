//! A shared folder that is missing, hangs or refuses.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kiln_job::{Cache, Record, parts_key};
use kiln_remote::RemoteSettings;
use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::TempDir;

use crate::entries::{Host, key};
use crate::servers::files_in;

/// Makes the folders above it.
fn place_of(store: &Path, number: u32) -> PathBuf {
    let path = store.join(format!("v1/{0:.2}/{0}", key(number)));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}

#[tokio::test]
async fn nothing_is_created_before_the_first_upload_and_a_reader_hears_of_a_missing_folder() {
    let parent = TempDir::new().unwrap();
    let writer = Host::new(parent.path().join("not/mounted").to_str().unwrap());
    assert_eq!(writer.find(0..2).await, 0);
    writer.assert_no_trouble();

    let reader = writer.read_only();
    reader.make(0..2, 10).await;
    assert_eq!(reader.find(0..4).await, 2);
    assert_eq!(fs::read_dir(&parent).unwrap().count(), 0);
    assert!(reader.store().take_warning().unwrap().contains("does not exist"));
    assert!(reader.fault().await.contains("does not exist"));

    writer.make(2..4, 10).await;
    assert_eq!(files_in(parent.path()).len(), 2);
    reader.check().await.unwrap();
}

#[tokio::test]
async fn a_failed_upload_leaves_no_file() {
    let store = TempDir::new().unwrap();
    fs::create_dir(place_of(store.path(), 0)).unwrap();
    let host = Host::new(store.path().to_str().unwrap());
    host.make(0..1, 100_000).await;
    assert_eq!((host.counters().errors, files_in(store.path())), (1, Vec::new()));
}

#[test]
fn a_hung_folder_holds_no_thread_that_links_need_and_is_named_once() {
    let store = TempDir::new().unwrap();
    // Opening a pipe that has no writer hangs, as a call to a dead file server does.
    let pipes: Vec<_> = (0..40).map(|number| place_of(store.path(), number)).collect();
    pipes.iter().for_each(|pipe| mkfifoat(CWD, pipe, Mode::RUSR | Mode::WUSR).unwrap());
    let runtime =
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(4).enable_all().build().unwrap();
    let settings = RemoteSettings::new(store.path().to_str().unwrap());
    let links = runtime.block_on(async {
        let host = Host::with(&RemoteSettings { timeout: Duration::from_secs(1), ..settings });
        let link = async || {
            let found = host.find(0..40).await;
            host.make(40..42, 10).await;
            (found, host.store().take_warning().is_some())
        };
        tokio::time::timeout(Duration::from_secs(30), async { [link().await, link().await] }).await
    });
    runtime.shutdown_background();
    for pipe in pipes {
        fs::File::options().read(true).write(true).open(pipe).unwrap();
    }
    assert_eq!(links, Ok([(0, true), (0, false)]));
}

#[tokio::test]
async fn a_link_that_came_whole_can_fetch_its_kernels_for_an_export() {
    let store = TempDir::new().unwrap();
    let [first, second] = [(); 2].map(|()| Host::new(store.path().to_str().unwrap()));
    let (link, kernels) = (key(0), [1, 2, 3].map(key));
    let list = Record { blobs: Vec::new(), data: kernels.iter().flat_map(|key| *key.as_bytes()).collect() };
    first.put_record(parts_key(link), list).await.unwrap();
    first.make(0..6, 10).await;

    assert_eq!(second.find(0..1).await + second.find(4..5).await, 2);
    second.fetch_parts([link, key(4)], &*second.local).await;
    for wanted in kernels.into_iter().chain([parts_key(link)]) {
        assert!(second.local.record(wanted).await.is_some());
    }
    assert!(second.local.record(key(5)).await.is_none());
    assert_eq!(second.counters().misses, 0);
}
