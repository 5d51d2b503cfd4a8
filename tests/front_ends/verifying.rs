//! Which commands `KILN_VERIFY` can compare, and which it must not claim to have compared.

use kiln_harness::{Compiler, faults};

use crate::fixture::*;

#[test]
fn an_old_file_under_the_outputs_name_verifies_nothing() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    sandbox.run(&hip.link(&OBJECTS, "app"));
    let report = sandbox.link(&hip.link(&OBJECTS, "app").arg("-Wl,-o,other").env("KILN_VERIFY", "1"));
    assert_eq!(report.rest["verified"], false);
    assert!(report.stderr.contains("the stock link did not write it"), "{}", report.stderr);
    assert_runs(&sandbox, "other");
}

#[test]
fn a_librarys_own_name_is_no_input() {
    let hip = Compiler::hip(19).flags(&["-fPIC"]);
    let sandbox = compiled(&hip);
    let link = hip.link(&OBJECTS, "libx.so").arg("-shared").env("KILN_VERIFY", "1");
    sandbox.run(&link);
    for name in ["-Wl,-soname,libx.so", "-Wl,-h,libx.so"] {
        let report = sandbox.link(&link.clone().arg(name));
        assert_eq!(report.rest["verified"], true, "{}", report.stderr);
    }
}

#[test]
fn a_kernel_that_the_stock_link_cannot_launch_either_is_a_warning() {
    let (hip, sandbox) = (Compiler::hip(19), sources());
    let hungry = r#"__attribute__((amdgpu_flat_work_group_size(1024, 1024)))
        __global__ void hungry() { asm volatile("" ::: "v200"); } int main() {}"#;
    sandbox.write("main.hip", hungry);
    let link = hip.link(&sandbox.compile(&hip, &["main.hip"]), "app");
    let report = sandbox.link(&link.env("KILN_VERIFY", "1"));
    assert_eq!(report.rest["verified"], true);
    for part in ["0 worse; 0 faults", "warning: gfx90a: `hungry()`: it can't launch on either side"] {
        assert!(report.stderr.contains(part), "{}", report.stderr);
    }

    sandbox.write("main.hip", hungry.replace("v200", "v20"));
    sandbox.run(&hip.link(&sandbox.compile(&hip, &["main.hip"]), "lean"));
    let found = faults(&sandbox.path("lean"), &sandbox.path("app")).faults;
    assert!(found.iter().any(|fault| fault.contains("it can't launch: ")), "{found:?}");
}
