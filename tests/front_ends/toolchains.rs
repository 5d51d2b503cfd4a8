//! Linkers whose work kiln can't name: wrappers, and those that a variable alters.

use std::fs;

use kiln_harness::{Compiler, Sandbox, llvm_tool, stdout};

use crate::fixture::*;

/// A site's `lld`, which starts the one in the folder that `SITE_LLVM` names.
fn install_wrapper(sandbox: &mut Sandbox) {
    fs::create_dir(sandbox.path("site")).unwrap();
    script(sandbox, "site/lld", "echo ran >> log; exec \"${SITE_LLVM:?}/lld\" \"$@\"");
    sandbox.set_env("SITE_LLVM", llvm_tool(19, "lld").parent().unwrap());
}

#[test]
fn a_script_runs_for_every_link_with_the_users_variables() {
    let hip = Compiler::hip(19).link_flags(&["-Bsite"]);
    let mut sandbox = compiled(&hip);
    install_wrapper(&mut sandbox);
    assert_uncached(&link_both(&sandbox, &hip, &OBJECTS), "site/lld is a script");
    assert_same_code_objects(&sandbox);
    assert_uncached(&sandbox.link(&hip.link(&OBJECTS, "app")), "site/lld is a script");
    assert_eq!(text(&sandbox, "log"), "ran\n".repeat(3));
}

#[test]
fn a_variable_that_alters_the_linker_is_obeyed_with_a_warm_cache() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    let link = || hip.link(&OBJECTS, "app");
    sandbox.link(&link()).assert_route("split");
    assert_uncached(&sandbox.link(&link().env("LLD_VERSION", "our own lld")), "LLD_VERSION is set");
    assert_has(&text(&sandbox, "app"), "our own lld");
    // The loader only warns of an auditor that it can't find.
    assert_uncached(&sandbox.link(&link().env("LD_AUDIT", "absent.so")), "LD_AUDIT is set");
}

#[test]
fn doctor_says_that_their_links_are_not_cached() {
    let mut sandbox = sources();
    install_wrapper(&mut sandbox);
    let site = sandbox.path("site").display().to_string();
    for (variable, value, why) in [("COMPILER_PATH", &*site, "is a script"), ("LLD_VERSION", "1", "is set")] {
        let output = sandbox.try_run(&sandbox.kiln().args(["doctor", "clang-19"]).env(variable, value));
        let shown = stdout(&output);
        let line = shown.lines().find(|line| line.contains("clang-19, HIP")).unwrap();
        assert!(!line.starts_with("ok") && line.contains(why) && line.contains("uncached"), "{shown}");
    }
}
