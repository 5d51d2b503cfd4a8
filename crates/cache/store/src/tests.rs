use std::fs;
use std::path::PathBuf;

use super::*;

fn key(n: u8) -> Digest {
    Digest::of(&[n])
}

/// Stores a record with one blob of 1,000 bytes of `fill`, and returns the winner's blob.
async fn put(store: &Store, n: u8, fill: u8) -> Digest {
    let blobs = vec![store.put_blob(vec![fill; 1000].into()).await.unwrap()];
    store.put_record(key(n), Record { blobs, data: Bytes::new() }).await.unwrap().blobs[0]
}

async fn present(store: &Store) -> Vec<u8> {
    let mut present = Vec::new();
    for n in 0..10 {
        present.extend(store.record(key(n)).await.map(|_| n));
    }
    present
}

fn blob_file(folder: &Path, digest: Digest) -> PathBuf {
    folder.join(format!("v1/blobs/{digest:.2}/{digest}"))
}

#[tokio::test]
async fn the_first_record_wins_until_its_blob_is_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), u64::MAX).unwrap();
    let first = put(&store, 0, 1).await;
    assert_eq!(put(&store, 0, 2).await, first);

    fs::write(blob_file(folder.path(), first), [1; 999]).unwrap();
    assert_eq!(store.record(key(0)).await, None);
    assert!(matches!(store.blob(first).await, Err(CacheError::Missing(_))));
    assert_eq!(put(&store, 0, 2).await, Digest::of(&[2; 1000]));
}

#[tokio::test]
async fn eviction_follows_last_use_across_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), u64::MAX).unwrap();
    for n in 0..5 {
        put(&store, n, n).await;
    }
    store.record(key(0)).await.unwrap();
    store.close().await.unwrap();
    drop(store);

    let store = Store::open(folder.path(), 2500).unwrap();
    store.maintain().await.unwrap();
    assert_eq!(present(&store).await, [0, 4]);
    assert!((2000..=2500).contains(&store.size()), "{}", store.size());
}

#[tokio::test]
async fn a_hold_keeps_what_is_used_during_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), 1).unwrap();
    put(&store, 0, 0).await;
    put(&store, 1, 1).await;
    let hold = store.hold();
    store.record(key(1)).await.unwrap();
    put(&store, 2, 2).await;
    store.maintain().await.unwrap();
    assert_eq!(present(&store).await, [1, 2]);

    drop(hold);
    store.maintain().await.unwrap();
    assert_eq!((present(&store).await, store.size()), (vec![], 0));
}

#[tokio::test]
async fn verify_drops_a_damaged_blob_and_its_record() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path(), u64::MAX).unwrap();
    put(&store, 0, 0).await;
    fs::write(blob_file(folder.path(), put(&store, 1, 1).await), [9; 1000]).unwrap();
    let tally = store.verify().await.unwrap();
    assert_eq!((tally.entries, tally.removed_entries), (2, 2));
    assert_eq!(store.verify().await.unwrap().removed_entries, 0);
}

#[tokio::test]
async fn a_damaged_index_costs_only_its_records() {
    let damages: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.clear(),
        |bytes| bytes.fill(0xff),
        |bytes| bytes.iter_mut().step_by(97).for_each(|byte| *byte ^= 0x55),
    ];
    for (damage, name) in damages.iter().flat_map(|damage| [(damage, "db"), (damage, "conf")]) {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), u64::MAX).unwrap();
        let blob = put(&store, 0, 0).await;
        store.close().await.unwrap();
        drop(store);
        let path = folder.path().join("v1/index").join(name);
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(&path, bytes).unwrap();

        let store = Store::open(folder.path(), u64::MAX).unwrap();
        store.maintain().await.unwrap();
        assert!(store.size() >= 1000);
        assert_eq!(put(&store, 0, 0).await, blob);
        assert_eq!(present(&store).await, [0]);
    }
}
