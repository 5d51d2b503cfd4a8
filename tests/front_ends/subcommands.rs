//! What kiln tells its user.

use kiln_harness::{Compiler, Line, Sandbox, sandbox, stderr, stdout};
use serde_json::Value;

use crate::fixture::*;

fn kiln(sandbox: &Sandbox, arguments: &str) -> String {
    stdout(&sandbox.run(&sandbox.kiln().args(arguments.split(' '))))
}

#[test]
fn explain_names_the_cause_of_each_unit() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    assert_has(&stderr(&sandbox.try_run(&sandbox.kiln().arg("explain"))), "no record");
    sandbox.link(&hip.link(&OBJECTS, "app"));
    assert_has(&kiln(&sandbox, "explain"), "Lowered (the first link of this output):");

    sandbox.write("physics.hip", PHYSICS.replace("3 * x", "5 * x"));
    sandbox.compile(&hip, &["physics.hip"]);
    sandbox.link(&hip.link(&OBJECTS, "app").env("KILN_TRACE", "trace.json")).assert_lowered(1);
    sandbox.link(&hip.link(&OBJECTS, "other").env("KILN_EXACT", "1"));
    let explanation = kiln(&sandbox, "explain ../work/app");
    for part in
        ["route split", "Lowered (`law(int)` in physics.o changed):\n    first(int*)\n", "Critical path"]
    {
        assert_has(&explanation, part);
    }
    assert_has(&kiln(&sandbox, "explain"), "other\n  route whole");

    let trace: Value = serde_json::from_slice(&sandbox.read("trace.json")).unwrap();
    let slice =
        trace["traceEvents"].as_array().unwrap().iter().find(|event| event["name"] == "first(int*)").unwrap();
    assert!(slice["ph"] == "X" && slice["dur"].as_u64().unwrap() > 0);

    sandbox.link(&hip.flags(&["-O2"]).link(&OBJECTS, "app"));
    assert_has(&kiln(&sandbox, "explain"), "`-O3` became `-O2`");
}

#[test]
fn stats_and_the_cache_commands() {
    let hip = Compiler::hip(19);
    let (sandbox, link) = (compiled(&hip), hip.link(&OBJECTS, "app"));
    let units = sandbox.link(&link).units;
    sandbox.link(&link);
    let reason = sandbox.link(&link.clone().env("KILN_EXACT", "1")).reason;
    let stats: Value = serde_json::from_str(&kiln(&sandbox, "stats --json")).unwrap();
    assert_eq!(
        [&stats["links"], &stats["links_split"], &stats["units_reused"], &stats["whole_reasons"][&reason]],
        [3, 2, units, 1]
    );
    assert_has(&kiln(&sandbox, "stats"), &format!("Reasons for whole:\n     1  {reason}\n"));

    assert_has(&kiln(&sandbox, "cache verify"), "sound\n");
    assert_has(&kiln(&sandbox, "cache export saved"), "exported");
    assert_has(&kiln(&sandbox, "cache clear"), "0 entries (0 B) kept");
    assert_has(&kiln(&sandbox, "cache import saved"), "imported");
    sandbox.link(&link).assert_lowered(0);
    assert_has(&kiln(&sandbox, "cache trim 1"), "evicted");
    sandbox.link(&link).assert_lowered(units);
    assert_has(&kiln(&sandbox, "stats --zero"), "Links       0 ");
}

#[test]
fn progress_shows_on_a_terminal_and_nowhere_else() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    quirky_lld(&sandbox, "usleep(1300000)");
    let link = hip.link(&OBJECTS, "app").arg("-Bbin").env("KILN_EXACT", "1");
    assert_eq!(sandbox.link(&link).assert_route("whole").stderr, "");

    let words: Vec<_> = link
        .arg("-O2")
        .after(sandbox.kiln())
        .words
        .iter()
        .map(|word| format!("'{}'", word.display()))
        .collect();
    let terminal = Line::new("script")
        .args(["-qec", &words.join(" "), "/dev/null"])
        .env("KILN_EXACT", "1")
        .env("TERM", "xterm");
    let shown = stdout(&sandbox.run(&terminal));
    assert_has(&shown, "\rkiln: ");
    assert!(shown.ends_with(" \r") && !shown.contains('\x1b'), "{shown:?}");
}

#[test]
fn config_help_completions_and_the_man_page() {
    let sandbox = sandbox!();
    sandbox.write("kiln.toml", "jobs = 3\r\n");
    let settings = kiln(&sandbox, "config");
    let origin = |setting: &str| {
        settings.lines().find(|line| line.starts_with(setting)).unwrap().rsplit(['/', ' ']).next().unwrap()
    };
    assert_eq!(
        [origin("jobs = 3"), origin("strict = true"), origin("exact = false")],
        ["kiln.toml", "KILN_STRICT", "default"]
    );

    assert_has(&kiln(&sandbox, "--help"), "KILN_EXACT");
    assert_has(&kiln(&sandbox, "man"), "KILN_EXACT");
    sandbox.write("completions", kiln(&sandbox, "completions bash"));
    let complete =
        "source ./completions; COMP_WORDS=(kiln exp); COMP_CWORD=1; _kiln kiln exp kiln; echo $COMPREPLY";
    assert_eq!(stdout(&sandbox.run(&line("bash -c").arg(complete))), "explain\n");
    assert_has(&stderr(&sandbox.try_run(&sandbox.kiln().arg("explian"))), "'explain'");
}
