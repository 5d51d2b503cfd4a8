//! A budget is held against the output, whatever route made it.

use kiln_harness::{Compiler, Line, Report, Sandbox, stderr};

use crate::fixture::*;

fn ask_for_occupancy(sandbox: &Sandbox, least: u32) {
    sandbox.write("kiln.toml", format!("[[budget]]\nkernel = \"sec*\"\nmin_occupancy = {least}\n"));
}

#[track_caller]
fn assert_judged(sandbox: &Sandbox, link: &Line, route: &str) {
    let link = link.clone().env("KILN_STRICT", "0");
    ask_for_occupancy(sandbox, 8);
    sandbox.link(&link).assert_route(route);
    assert_runs(sandbox, "app");

    ask_for_occupancy(sandbox, 9);
    let output = sandbox.try_run(&link.after(sandbox.kiln()).env("KILN_REPORT", "report.json"));
    let error = "kiln: error: kernel `second(int*)` for gfx90a has occupancy 8";
    assert_eq!(stderr(&output).matches(error).count(), 1, "{}", stderr(&output));
    assert!(output.status.code() == Some(1) && !sandbox.path("app").exists());
    assert_eq!(Report::read(&sandbox.path("report.json")).assert_route(route).rest["failed"], true);
}

#[test]
fn every_route_of_a_device_link() {
    for hip in [Compiler::hip(19), Compiler::hip_new_driver()] {
        let sandbox = compiled(&hip);
        let link = || hip.link(&OBJECTS, "app");
        assert_judged(&sandbox, &link(), "split");
        assert_judged(&sandbox, &link().arg("-v"), "split");
        assert_judged(&sandbox, &link().env("KILN_EXACT", "1"), "whole");
        assert_judged(&sandbox, &link().arg("-Rpass-analysis=kernel-resource-usage"), "whole");
        assert_judged(&sandbox, &link().env("KILN_DIR", sandbox.path("main.o/not a folder")), "fallback");
    }
}

#[test]
fn kernels_that_were_lowered_before_the_link() {
    let (hip, sandbox) = (Compiler::hip(19).flags(&["-fno-gpu-rdc"]), sources());
    sandbox.write("main.hip", [PHYSICS, MAIN].concat());
    sandbox.compile(&hip, &["main.hip"]);
    assert_judged(&sandbox, &line("g++ main.o -lamdhip64 -o app"), "passthrough");
}

#[test]
fn spills_cannot_be_checked_on_nvidia_and_kiln_says_so() {
    let cuda = Compiler::cuda();
    let sandbox = compiled_for_cuda(&cuda);
    sandbox.write("kiln.toml", "[[budget]]\nkernel = \"*\"\nno_spills = true\n");
    let report = sandbox.link(&cuda.link(&OBJECTS, "app"));
    let warning = "kiln: warning: `no_spills` in the budget for `*` can't be checked on sm_90";
    assert_eq!(report.assert_route("split").stderr.matches(warning).count(), 1, "{}", report.stderr);
}

#[test]
fn a_command_that_only_looks_as_if_it_linked_nothing_or_names_no_output() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    let link = hip.link(&OBJECTS, "app").args(["-mllvm", "-print-after=nothing"]);
    assert_judged(&sandbox, &link, "whole");

    let plain = hip.flags(&["-fno-gpu-rdc"]);
    sandbox.write("alone.hip", "__global__ void second() {} int main() {}");
    let link = plain.driver().args(sandbox.compile(&plain, &["alone.hip"])).args(&plain.link_flags);
    assert_has(&stderr(&sandbox.try_run(&link.after(sandbox.kiln()))), "has occupancy 8");
    assert!(!sandbox.path("a.out").exists());
}
