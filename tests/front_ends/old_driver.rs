//! clang's old HIP driver, whose plan kiln follows by itself.

use kiln_harness::{Compiler, Line, Sandbox, llvm_tool, stdout, wait_until};

use crate::fixture::*;

/// Also leaves it in the file `bundle`.
fn fat_binary(sandbox: &Sandbox, program: &str) -> Vec<u8> {
    sandbox.run(&line(&format!("objcopy -O binary -j .hip_fatbin {program} bundle")));
    sandbox.read("bundle")
}

fn links_like_stock(version: u32) {
    let hip = Compiler::hip(version).targets(&["gfx90a:xnack+", "gfx906"]);
    let sandbox = compiled(&hip);
    let cold = link_both(&sandbox, &hip, &OBJECTS);
    cold.assert_route("split").assert_lowered(cold.units);
    assert_eq!(cold.rest["targets"][1]["target"], "gfx90a:xnack+");
    assert_runs(&sandbox, "app");

    let bytes = sandbox.read("app");
    sandbox.link(&hip.link(&OBJECTS, "app")).assert_route("split").assert_lowered(0);
    assert!(bytes == sandbox.read("app"), "a warm link's bytes differ");

    sandbox.link(&hip.link(&OBJECTS, "app").env("KILN_EXACT", "1")).assert_route("whole");
    assert!(fat_binary(&sandbox, "stock") == fat_binary(&sandbox, "app"), "the exact route's bundle differs");
    let exports = |program: &str| stdout(&sandbox.run(&line(&format!("nm -g {program}"))));
    assert_eq!(exports("stock"), exports("app"));
}

#[test]
fn llvm_15() {
    links_like_stock(15);
}

#[test]
fn llvm_19() {
    links_like_stock(19);
}

#[test]
fn llvm_22() {
    links_like_stock(22);
}

#[test]
fn a_warm_link_starts_only_the_host_linker_until_an_input_changes() {
    let hip = Compiler::hip(22);
    let (sandbox, link) = (compiled(&hip), hip.link(&OBJECTS, "app"));
    sandbox.link(&link);
    // A plan is remembered only once its inputs are older than a tick of the file system's clock.
    wait_until("a remembered plan", || programs_started(&sandbox, &link).0 == ["ld"]);

    // Another ID gives the object other symbols, which the old plan does not define.
    sandbox.compile(&hip.clone().compile_flags(&["-cuid=other"]), &["physics.hip"]);
    let (programs, report) = programs_started(&sandbox, &link);
    report.assert_route("split").assert_lowered(0);
    assert_eq!(programs, ["clang++", "ld"]);
    assert_runs(&sandbox, "app");
}

#[test]
fn a_remembered_plan_notices_a_library_that_appears_earlier_in_the_path() {
    let hip = Compiler::hip(22);
    let (sandbox, inputs) = (compiled(&hip), ["main.o", "-Learly", "-Llate", "-lphysics"]);
    sandbox.run(&line("mkdir early late"));
    sandbox.run(&line("ar rc late/libphysics.a physics.o"));
    sandbox.link(&hip.link(&inputs, "app"));
    wait_until("a remembered plan", || programs_started(&sandbox, &hip.link(&inputs, "app")).0 == ["ld"]);

    sandbox.write("physics.hip", PHYSICS.replace("second", "third"));
    sandbox.compile(&hip, &["physics.hip"]);
    sandbox.run(&line("ar rc early/libphysics.a physics.o"));
    link_both(&sandbox, &hip, &inputs).assert_route("split");
}

#[test]
fn every_host_linker() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    for linker in ["bfd", "gold", "lld", "mold"] {
        let hip = hip.clone().link_flags(&[&format!("-fuse-ld={linker}"), "-Wl,--dependency-file=app.d"]);
        link_both(&sandbox, &hip, &OBJECTS).assert_route("split");
        assert_runs(&sandbox, "app");
        assert!(!stdout(&sandbox.run(&line("readelf -SW app"))).contains("__CLANG_OFFLOAD"), "{linker}");

        // Make finds the program up to date until an object changes.
        sandbox.write("Makefile", "app:\n\tfalse\ninclude app.d\n");
        sandbox.run(&line("make -q app"));
        assert!(!sandbox.try_run(&line("make -q -W physics.o app")).status.success(), "{linker}");
    }
}

#[test]
fn a_shared_library() {
    let hip = Compiler::hip(22).flags(&["-fPIC"]);
    let sandbox = compiled(&hip);
    link_both(&sandbox, &hip.link_flags(&["-shared"]), &OBJECTS).assert_route("split");
    sandbox.run(&line("gcc ./app -o program"));
    assert_runs(&sandbox, "program");
}

#[test]
fn relocatable_objects_and_static_libraries() {
    for (version, flag) in [(19, "-r"), (22, "--emit-static-lib"), (15, "--emit-static-lib")] {
        let hip = Compiler::hip(version);
        let sandbox = compiled(&hip);
        let link = |output| hip.driver().args(OBJECTS).args(["--hip-link", flag, "-o", output]);
        sandbox.run(&link("stock"));
        sandbox.link(&link("app")).assert_route("split");
        let bundles =
            |file| stdout(&sandbox.run(&line("readelf -SW").arg(file))).matches("__CLANG_OFFLOAD").count();
        assert_eq!(bundles("app"), bundles("stock"));

        let (bytes, elsewhere) = (sandbox.read("app"), sandbox.sibling());
        sandbox.link(&link("app").env("KILN_DIR", elsewhere.kiln_dir())).assert_route("split");
        assert!(bytes == sandbox.read("app"), "temporary names reach the output of {flag}");
        sandbox.run(&line("g++ app -lamdhip64 -o program"));
        assert_runs(&sandbox, "program");
    }
}

#[test]
fn host_lto() {
    let hip = Compiler::hip(15).flags(&["-flto"]).link_flags(&["-fuse-ld=lld"]);
    let sandbox = compiled(&hip);
    link_both(&sandbox, &hip, &OBJECTS).assert_route("split");
    assert_runs(&sandbox, "app");
}

#[test]
fn compressed_bundles_in_and_out() {
    for version in [19, 22] {
        let hip = Compiler::hip(version).flags(&["--offload-compress"]).link_flags(&["-fuse-ld=lld"]);
        let sandbox = compiled(&hip);
        // Only host bitcode gets a compressed bundle, and these drivers can link it only without kernels.
        sandbox.write("physics.hip", PHYSICS.replace("__global__", "__device__"));
        sandbox.compile(&hip.clone().flags(&["-flto"]), &["physics.hip"]);
        assert!(sandbox.read("physics.o").starts_with(b"CCOB"));
        link_both(&sandbox, &hip, &OBJECTS).assert_route("split");

        let [stock, ours] = ["stock", "app"].map(|program| {
            let header = fat_binary(&sandbox, program)[..8].to_vec();
            let bundler = Line::new(llvm_tool(version, "clang-offload-bundler"));
            let listed = stdout(&sandbox.run(&bundler.args(["-list", "-type=o", "-input=bundle"])));
            (header, listed)
        });
        assert_eq!(ours, stock);
    }
}

#[test]
fn an_object_for_any_xnack_setting_is_left_to_the_bundler() {
    let hip = Compiler::hip(19).targets(&["gfx90a:xnack+"]);
    let sandbox = compiled(&hip);
    sandbox.compile(&Compiler::hip(19), &["physics.hip"]);
    link_both(&sandbox, &hip, &OBJECTS).assert_route("split");
    assert!(
        programs_started(&sandbox, &hip.link(&OBJECTS, "app"))
            .0
            .contains(&"clang-offload-bundler".to_owned())
    );
}

#[test]
fn a_target_that_no_object_has_gets_the_stock_links_empty_code_object() {
    let sandbox = compiled(&Compiler::hip(19));
    let hip = Compiler::hip(19).targets(&["gfx90a", "gfx906"]);
    sandbox.run(&hip.link(&OBJECTS, "stock"));
    let report = sandbox.link(&hip.link(&OBJECTS, "app").env("KILN_EXACT", "1"));
    assert_eq!(report.assert_route("whole").rest["targets"][0]["route"], "passthrough");
    assert!(fat_binary(&sandbox, "stock") == fat_binary(&sandbox, "app"));
}

#[test]
fn a_program_with_no_kernel_links_under_strict() {
    let models = [Compiler::hip(15), Compiler::hip(19), Compiler::hip(22), Compiler::hip_new_driver()];
    for hip in models {
        for source in ["int main() {}", "__device__ int unused() { return 1; } int main() {}"] {
            let sandbox = sources();
            sandbox.write("a.hip", source);
            let report = sandbox.link(&hip.link(&sandbox.compile(&hip, &["a.hip"]), "app"));
            assert!(["split", "whole", "passthrough"].contains(&&*report.route), "{report:?}");
            sandbox.run(&line("./app"));
        }
    }
}
