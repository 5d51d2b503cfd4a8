use std::fs;
use std::path::PathBuf;

use super::*;
use crate::neighbours::host;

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
    let store = Store::open(folder.path());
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
    let store = Store::open(folder.path());
    for n in 0..5 {
        put(&store, n, n).await;
    }
    store.record(key(0)).await.unwrap();
    store.publish().await;

    let store = Store::open(folder.path());
    store.maintain(2500).await.unwrap();
    assert_eq!(present(&store).await, [0, 4]);
    assert!((2000..=2500).contains(&store.size().await));
}

#[tokio::test]
async fn a_hold_keeps_what_is_used_during_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path());
    put(&store, 0, 0).await;
    put(&store, 1, 1).await;
    let hold = store.hold();
    store.record(key(1)).await.unwrap();
    put(&store, 2, 2).await;
    store.maintain(1).await.unwrap();
    assert_eq!(present(&store).await, [1, 2]);

    drop(hold);
    store.maintain(1).await.unwrap();
    assert_eq!((present(&store).await, store.size().await), (vec![], 0));
}

#[tokio::test]
async fn verify_drops_a_damaged_blob_and_its_record() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path());
    put(&store, 0, 0).await;
    fs::write(blob_file(folder.path(), put(&store, 1, 1).await), [9; 1000]).unwrap();
    let tally = store.verify().await.unwrap();
    assert_eq!((tally.entries, tally.removed_entries), (2, 2));
    assert_eq!(store.verify().await.unwrap().removed_entries, 0);
}

#[tokio::test]
async fn a_record_that_is_damaged_or_under_another_name_is_a_miss() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path());
    let file = |n| folder.path().join(format!("v2/records/{:.2}/{}", key(n), key(n)));
    for n in 0..4 {
        put(&store, n, n).await;
    }
    fs::copy(file(0), file(1)).unwrap();
    fs::write(file(2), "").unwrap();
    fs::write(file(3), [fs::read(file(3)).unwrap(), vec![0]].concat()).unwrap();
    assert_eq!(present(&store).await, [0]);
    assert_eq!(put(&store, 1, 7).await, Digest::of(&[7; 1000]));
}

#[tokio::test]
async fn two_stores_on_one_folder_share_results_their_size_and_their_holds() {
    let folder = tempfile::tempdir().unwrap();
    let [one, other] = [(); 2].map(|()| Store::open(folder.path()));
    assert_eq!(one.size().await, 0);
    let old = put(&one, 0, 0).await;
    assert_eq!(put(&other, 0, 9).await, old);
    one.publish().await;
    assert!((2000..2100).contains(&other.size().await));

    let long_ago = SystemTime::now() - Duration::from_secs(60);
    other.publish().await;
    fs::File::open(blob_file(folder.path(), old)).unwrap().set_modified(long_ago).unwrap();
    let hold = one.hold();
    put(&one, 1, 1).await;
    one.publish().await;
    other.trim(0).await.unwrap();
    assert_eq!(present(&other).await, [1]);

    drop(hold);
    one.publish().await;
    other.trim(0).await.unwrap();
    assert_eq!((present(&one).await, one.size().await), (vec![], 0));
}

#[tokio::test]
async fn the_hold_of_a_killed_process_ends_and_what_it_wrote_is_counted() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path());
    assert_eq!(store.size().await, 0);
    put(&Store::open(folder.path()), 0, 0).await;
    fs::create_dir(folder.path().join("v2/holds")).unwrap();
    fs::write(folder.path().join("v2/holds").join(host() + "killed"), 1000_u64.to_le_bytes()).unwrap();
    // Another host's lock may not show here.
    let elsewhere = folder.path().join("v2/holds/elsewhere");
    fs::write(&elsewhere, 1000_u64.to_le_bytes()).unwrap();
    store.maintain(1).await.unwrap();
    assert!(elsewhere.exists() && store.size().await > 1000);

    fs::remove_file(elsewhere).unwrap();
    store.maintain(1).await.unwrap();
    assert_eq!(present(&store).await, []);
}

/// Records 0 to 2 as release 0.1 stored them. The first was used last.
async fn released_store() -> (tempfile::TempDir, sled::Db) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path());
    let db = sled::Config::new().path(folder.path().join("v1/index")).flush_every_ms(None).open().unwrap();
    for (n, last_use) in [(0, 3_000_000_u64), (1, 1_000_000), (2, 2_000_000)] {
        let blob = store.put_blob(vec![n; 1000].into()).await.unwrap();
        let record = postcard::to_stdvec(&(vec![blob], Bytes::new())).unwrap();
        db.insert([b"r", &key(n).as_bytes()[..]].concat(), record).unwrap();
        for (kind, name) in [(b"ur", key(n)), (b"ub", blob)] {
            db.insert([kind, &name.as_bytes()[..]].concat(), &last_use.to_le_bytes()).unwrap();
        }
    }
    db.flush().unwrap();
    (folder, db)
}

/// sled's threads keep its lock for a moment.
fn close(folder: &Path, db: sled::Db) {
    drop(db);
    fs::File::open(folder.join("v1/index/db")).unwrap().lock().unwrap();
}

#[tokio::test]
async fn the_released_index_is_left_while_in_use_and_then_migrated_with_its_order() {
    let (folder, db) = released_store().await;
    Store::open(folder.path()).maintain(u64::MAX).await.unwrap();
    assert!(Store::needs_migration(folder.path()));
    close(folder.path(), db);

    let store = Store::open(folder.path());
    assert!(store.record(key(1)).await.is_some());
    store.maintain(2500).await.unwrap();
    assert!(!Store::needs_migration(folder.path()));
    assert_eq!(present(&Store::open(folder.path())).await, [0, 1]);
}

#[tokio::test]
async fn a_passing_error_leaves_the_released_index() {
    let (folder, db) = released_store().await;
    close(folder.path(), db);
    let (file, aside) = (folder.path().join("v1/index/conf"), folder.path().join("aside"));
    fs::rename(&file, &aside).unwrap();
    std::os::unix::fs::symlink(&file, &file).unwrap();
    Store::open(folder.path()).maintain(u64::MAX).await.unwrap();
    fs::rename(&aside, &file).unwrap();
    assert_eq!(present(&Store::open(folder.path())).await, [0, 1, 2]);
}

#[tokio::test]
async fn a_damaged_released_index_costs_only_its_records() {
    let damages: [fn(&mut Vec<u8>); 4] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.clear(),
        |bytes| bytes.fill(0xff),
        |bytes| bytes.iter_mut().step_by(97).for_each(|byte| *byte ^= 0x55),
    ];
    for (damage, name) in damages.iter().flat_map(|damage| [(damage, "db"), (damage, "conf")]) {
        let (folder, db) = released_store().await;
        close(folder.path(), db);
        let path = folder.path().join("v1/index").join(name);
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(&path, bytes).unwrap();

        let store = Store::open(folder.path());
        store.maintain(u64::MAX).await.unwrap();
        assert!(store.size().await >= 3000 && !Store::needs_migration(folder.path()));
        assert_eq!(put(&store, 0, 0).await, Digest::of(&[0; 1000]));
        assert!(present(&store).await.contains(&0));
    }
}
