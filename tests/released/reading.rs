//! Each released format is still read in full.

use std::sync::Arc;

use kiln_job::Cache;
use kiln_remote::{RemoteCache, RemoteSettings, RemoteStore};
use serde_json::Value;

use crate::fixture::{Machine, store_in};

/// `machine` must still have the released store in its working folder.
async fn assert_has_every_released_record(cache: &dyn Cache, machine: &Machine) {
    let released = store_in(&machine.path("cache"));
    for key in machine.released_keys() {
        assert_eq!(cache.record(key).await.unwrap(), released.record(key).await.unwrap());
    }
}

#[test]
fn the_store_opens_whole() {
    let machine = Machine::upgraded();
    assert_eq!(machine.prints_now(&["cache", "verify"]), machine.printed_then("verify"));
}

#[test]
fn the_counters_keep_their_names_and_values_and_count_on() {
    let machine = Machine::upgraded();
    let (then, now) = (machine.printed_then("stats").parse::<Value>().unwrap(), machine.stats());
    let of_one_daemon = ["version", "pid", "remote", "workers"];
    for (name, value) in then.as_object().unwrap() {
        let today = now.get(name).unwrap_or_else(|| panic!("`{name}` is gone"));
        assert!(today == value || of_one_daemon.contains(&name.as_str()), "{name}: {value}, now {today}");
    }

    machine.link(&machine.link_line().env("KILN_EXACT", "1")).assert_route("whole");
    assert_eq!((&then["links_whole"], &machine.stats()["links_whole"]), (&1.into(), &2.into()));
    let text = machine.prints_now(&["stats"]);
    let (reason, _) = then["fallback_reasons"].as_object().unwrap().iter().next().unwrap();
    assert!(text.contains(reason), "{text}");
}

#[test]
fn the_history_explains_links_of_each_route() {
    let machine = Machine::upgraded();
    let timeless = |text: String| -> Vec<String> {
        let line = |line: &str| {
            line.rsplit_once(", ").filter(|_| line.ends_with(" ago")).unwrap_or((line, "")).0.into()
        };
        text.lines().map(line).collect()
    };
    for name in ["spoilt", "whole", "fallback"] {
        let now = machine.prints_now(&["explain", &format!("/build/{name}.out")]);
        assert_eq!(timeless(now), timeless(machine.printed_then(&format!("explain-{name}"))));
    }
}

#[tokio::test]
async fn the_export_file_is_imported() {
    let machine = Machine::fresh();
    let said = machine.prints_now(&["cache", "import", "kiln.cache"]);
    assert_eq!(said, machine.printed_then("export").replace("exported", "imported"));
    machine.stop_daemon();
    assert_has_every_released_record(&store_in(&machine.kiln_dir()), &machine).await;
}

#[tokio::test]
async fn the_remote_folder_is_read() {
    let machine = Machine::fresh();
    let mut settings = RemoteSettings::new(machine.path("remote").to_str().unwrap());
    settings.timeout *= 100;
    let cache =
        RemoteCache::new(Arc::new(store_in(&machine.path("empty"))), RemoteStore::new(&settings).unwrap());
    assert_has_every_released_record(&cache, &machine).await;
    let counters = cache.store().counters();
    assert_eq!((counters.hits, counters.errors), (machine.released_keys().len() as u64, 0));
}
