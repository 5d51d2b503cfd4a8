//! `explain` and `stats` are about the user's links, and count only what those did.

use kiln_harness::Compiler;
use serde_json::json;

use crate::fixture::{Project, assert_says};

const TWINS: &str = "__global__ void left(int* p) { *p += 1; } __global__ void right(int* p) { *p += 1; }
    __global__ void edited(int* p) { *p = 2; } int main() {}";

#[test]
fn a_first_link_has_no_hits_and_saves_nothing() {
    let mut project = Project::hip(TWINS);
    project.sandbox.write("kiln.toml", "jobs = 2");
    let cold = project.link();
    assert_eq!((cold.reused, &cold.rest["twins"]), (1, &json!(1)));
    assert_says(&project.says("explain"), &["lowered and 1 equal to those, 0 reused (0 ms saved)"]);
    let stats = project.stats();
    assert_eq!([&stats["hit_rate"], &stats["seconds_saved"]], [0.0, 0.0]);
    assert_says(&project.says("stats"), &["(2 slots;"]);

    // One slot would take as long again as the cold link's jobs did, and more slots less.
    let lowering = cold.rest["lowering_seconds"].as_f64().unwrap();
    let [one, many] = ["1", "8"].map(|jobs| {
        project.sandbox.set_env("KILN_JOBS", jobs);
        project.link().assert_lowered(0).rest["seconds_saved"].as_f64().unwrap()
    });
    assert!(
        (one - lowering).abs() < 1e-4 && (lowering / 8.0..one).contains(&many),
        "{lowering}: {one}, {many}"
    );
}

/// The table of names in `a.o` shows only at the join, which has `b.o` lowered again with its true lines.
#[test]
fn a_unit_that_was_lowered_before_the_link_changed_its_plan_is_not_reused() {
    let other = "__global__ void other(int* p) { *p = 1; }";
    let source = "__global__ void first(int* p) { *p *= 3; } int main() {}";
    let project =
        Project::new(Compiler::hip(19).compile_flags(&["-g"]), &[("a.hip", source), ("b.hip", other)]);
    project.compile_with("a.hip", &["-gpubnames"]);
    let cold = project.link();
    assert!(cold.reason.contains("their true lines"), "{}", cold.reason);
    assert_eq!((cold.lowered, cold.reused), (3, 0));
}

#[test]
fn explain_has_what_the_users_last_link_waited_for() {
    let project = Project::hip(TWINS);
    project.link();
    project.save("a.hip", &TWINS.replace("= 2", "= 3"));
    project.link().assert_lowered(1);
    let before = project.stats();
    project.sandbox.run(&project.verify_line(&[]));

    let (explanation, after) = (project.says("explain"), project.stats());
    assert!(explanation.lines().next().unwrap().ends_with("/app"), "{explanation}");
    for counter in ["links", "units_reused", "seconds_saved"] {
        assert_eq!(before[counter], after[counter], "{counter}");
    }
    let slowest = explanation.split_once("Slowest:\n").unwrap().1.split_once("  Critical").unwrap().0;
    assert!(slowest.lines().count() == 1 && slowest.contains("edited(int*)"), "{explanation}");
}

#[test]
fn a_link_that_passes_through_leaves_a_trace_and_starts_no_daemon() {
    let mut project = Project::new(Compiler::hip(19).without_rdc(), &[("a.hip", TWINS)]);
    project.sandbox.link(&project.link_line()).assert_route("passthrough");
    let kept = std::fs::read_dir(project.sandbox.kiln_dir()).unwrap();
    assert_eq!(kept.map(|entry| entry.unwrap().file_name()).collect::<Vec<_>>(), ["passed"]);
    for words in ["explain", "explain app"] {
        let parts = [
            "/app\n  route passthrough",
            "no input has relocatable device code",
            "-fgpu-rdc",
            "KILN_COMPILES=1",
        ];
        assert_says(&project.says(words), &parts);
    }

    project.compiler = Compiler::hip(19);
    project.save("a.hip", TWINS);
    project.link();
    assert!(!project.says("explain").contains("passthrough"));
    project
        .sandbox
        .link(&project.compiler.link(&["-xc", "/dev/null", "-shared"], "tool"))
        .assert_route("passthrough");
    assert_says(&project.says("explain"), &["/tool\n  route passthrough", "/app\n  route split"]);
}
