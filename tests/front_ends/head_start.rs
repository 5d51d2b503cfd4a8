//! Device links that begin on the last plan, while the driver works out today's.

use kiln_harness::{Compiler, Report, Sandbox, wait_until};

use crate::fixture::*;

fn old_wrapper() -> Compiler {
    Compiler::hip(19).flags(&["--offload-new-driver"])
}

/// Requires that the jobs of a link after an edit end while the driver still waits.
fn assert_edit_is_linked_ahead(sandbox: &Sandbox, hip: &Compiler, inputs: &[&str]) {
    // With this file as a pipe, the driver waits until the test writes to it.
    sandbox.write("slow.cfg", "");
    sandbox.write("outer.cfg", "@slow.cfg");
    let link = hip.link(inputs, "app").arg("--config=./outer.cfg");
    sandbox.link(&link);

    let jobs_run = || {
        let stats = sandbox.run(&sandbox.kiln().args(["stats", "--json"])).stdout;
        serde_json::from_slice::<serde_json::Value>(&stats).unwrap()["jobs_run"].as_u64().unwrap()
    };
    let before = jobs_run();
    sandbox.write("physics.hip", PHYSICS.replace("= 7", "= 8"));
    sandbox.compile(hip, &["physics.hip"]);
    sandbox.run(&line("rm slow.cfg"));
    sandbox.run(&line("mkfifo slow.cfg"));
    std::thread::scope(|scope| {
        let linking =
            scope.spawn(|| sandbox.reported(&link.after(sandbox.kiln()).after(line("timeout 300"))));
        wait_until("the index, the kernel and the join", || jobs_run() == before + 3);
        sandbox.write("slow.cfg", "");
        linking.join().unwrap().assert_route("split").assert_lowered(1);
    });
    sandbox.run(&hip.link(inputs, "stock"));
    assert_same_kernels(sandbox);
    assert_runs(sandbox, "app");
}

#[test]
fn an_edit_is_linked_while_the_driver_is_asked_again() {
    for hip in [Compiler::hip(22), old_wrapper()] {
        assert_edit_is_linked_ahead(&compiled(&hip), &hip, &OBJECTS);
    }
}

#[test]
fn a_first_link_starts_the_daemon_while_the_driver_is_asked() {
    let hip = Compiler::hip(22);
    let sandbox = compiled(&hip);
    sandbox.run(&line("mkfifo slow.cfg"));
    sandbox.write("outer.cfg", "@slow.cfg");
    let link = hip.link(&OBJECTS, "app").arg("--config=./outer.cfg");
    std::thread::scope(|scope| {
        let linking =
            scope.spawn(|| sandbox.reported(&link.after(sandbox.kiln()).after(line("timeout 300"))));
        wait_until("the daemon's log", || sandbox.kiln_dir().join("kilnd.log").exists());
        sandbox.write("slow.cfg", "");
        linking.join().unwrap().assert_route("split");
    });
    assert_runs(&sandbox, "app");
}

/// One with a thin archive can never be, and one with inputs written a moment ago not yet.
#[test]
fn a_plan_that_cannot_be_remembered_still_serves_as_a_guess() {
    let hip = Compiler::hip(22);
    let sandbox = compiled(&hip);
    sandbox.write("host.c", "int unused;");
    sandbox.run(&line("gcc -c host.c"));
    sandbox.run(&line("ar rcT libthin.a host.o"));
    assert_edit_is_linked_ahead(&sandbox, &hip, &["main.o", "physics.o", "libthin.a"]);
}

#[test]
fn a_plan_follows_the_files_that_a_configuration_includes() {
    let sandbox = compiled(&Compiler::hip(22).targets(&["gfx90a", "gfx906"]));
    let link = Compiler::hip(22).link(&OBJECTS, "app").arg("--config=./outer.cfg");
    sandbox.write("outer.cfg", "# see @nothing\n@inner.cfg");
    sandbox.write("inner.cfg", "--offload-arch=gfx906");
    let targets = |report: Report| report.assert_route("split").rest["targets"].as_array().unwrap().len();
    assert_eq!(targets(sandbox.link(&link)), 2);
    wait_until("a remembered plan", || programs_started(&sandbox, &link).0 == ["ld"]);

    sandbox.write("inner.cfg", "");
    assert_eq!(targets(sandbox.link(&link)), 1, "the work done on the old plan was kept");
    assert_runs(&sandbox, "app");
}

#[test]
fn images_for_a_wrappers_old_words_are_not_used() {
    let hip = old_wrapper();
    let sandbox = compiled(&hip);
    sandbox.write("other.hip", PHYSICS.replace("second", "third"));
    sandbox.compile(&hip, &["other.hip"]);
    let link = |output| hip.link(&["main.o"], output).arg("--config=./inputs.cfg");
    for object in ["physics.o", "other.o"] {
        sandbox.write("inputs.cfg", object);
        sandbox.run(&link("stock"));
        assert_eq!(
            sandbox.link(&link("app")).assert_route("split").rest["targets"].as_array().unwrap().len(),
            1
        );
        assert_same_kernels(&sandbox);
    }
}
