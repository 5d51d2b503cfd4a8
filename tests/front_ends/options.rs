//! Options that reach the device linker.

use kiln_harness::{Compiler, Line, Report, code_objects, llvm_tool, sandbox, stderr, stdout};

use crate::fixture::*;

#[test]
fn each_optimisation_level_has_its_own_key() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    for level in ["-O0", "-O1", "-O2", "-O3"] {
        let report = link_both(&sandbox, &hip.clone().flags(&[level]), &OBJECTS);
        report.assert_route("split").assert_lowered(report.units);
    }
}

#[test]
fn code_object_versions_and_generic_targets() {
    for (llvm, version, target) in
        [(19, 4, "gfx906"), (22, 5, "gfx90a:sramecc-:xnack-"), (22, 6, "gfx10-3-generic")]
    {
        let hip =
            Compiler::hip(llvm).targets(&[target]).flags(&[&format!("-mcode-object-version={version}")]);
        let report = link_both(&compiled(&hip), &hip, &OBJECTS);
        assert_eq!(report.assert_route("split").rest["targets"][0]["target"], target);
    }
}

#[test]
fn llvm_options_are_in_the_key() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    for (threshold, is_new) in [(4, true), (5, true), (4, false)] {
        let hip = hip.clone().link_flags(&["-mllvm", &format!("-unroll-threshold={threshold}")]);
        let report = link_both(&sandbox, &hip, &OBJECTS);
        report.assert_route("split").assert_lowered(if is_new { report.units } else { 0 });
    }
}

#[test]
fn a_file_that_an_option_names_is_in_the_key_by_content() {
    let hip = Compiler::hip(19).link_flags(&["-Xoffload-linker", "--version-script=exports"]);
    let sandbox = compiled(&hip);
    for (hidden, lowered) in [("__hip_cuid*", 1), ("none*", 1), ("__hip_cuid*", 0)] {
        sandbox.write("exports", format!("{{ local: {hidden}; }};"));
        link_both(&sandbox, &hip, &OBJECTS).assert_route("whole").assert_lowered(lowered);
        assert_same_code_objects(&sandbox);
    }
}

#[test]
fn options_that_write_files_still_write_them() {
    let hip = Compiler::hip(22);
    let sandbox = compiled(&hip);
    let written = |part: &str| {
        let names = std::fs::read_dir(sandbox.folder()).unwrap().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.to_string_lossy().contains(part)).count()
    };
    for (flags, file) in [
        (&["-save-temps"][..], "precodegen.bc"),
        (&["-fsave-optimization-record"], "opt.ld.yaml"),
        (&["-Xoffload-linker", "-Map=device.map"], "device.map"),
    ] {
        assert_eq!(written(file), 0);
        let report = sandbox.link(&hip.clone().link_flags(flags).link(&OBJECTS, "app"));
        assert!(report.assert_route("whole").reason.contains("uncached"), "{}", report.reason);
        assert!(written(file) > 0, "no {file}");
        assert_runs(&sandbox, "app");
    }
}

#[test]
fn warnings_are_the_toolchains_cold_and_warm() {
    let hip = Compiler::hip(19).link_flags(&["-Xoffload-linker", "-zunheard-of", "-nogpulib"]);
    let sandbox = compiled(&hip);
    let stock = stderr(&sandbox.run(&hip.link(&OBJECTS, "stock")));
    assert!(stock.contains("argument unused") && stock.contains("lld: warning: unknown -z"), "{stock}");
    for lowered in [1, 0] {
        let report = sandbox.link(&hip.link(&OBJECTS, "app"));
        assert_eq!(report.assert_route("whole").assert_lowered(lowered).stderr, stock);
    }
}

#[test]
fn remarks_are_the_toolchains() {
    let hip = Compiler::hip(19).link_flags(&["-Rpass=inline"]);
    let (sandbox, link) = (compiled(&hip), hip.link(&OBJECTS, "app"));
    let stock = sandbox.run(&link);
    assert!(stdout(&stock).contains("inlined into"));
    assert_eq!(sandbox.run(&link.after(sandbox.kiln()).env("KILN_REPORT", "report.json")), stock);
    Report::read(&sandbox.path("report.json")).assert_route("whole");
}

#[test]
fn verbose_links_show_the_drivers_commands() {
    let hip = Compiler::hip(19).link_flags(&["-v"]);
    let report = link_both(&compiled(&hip), &hip, &OBJECTS);
    assert!(report.assert_route("split").stderr.contains("-plugin-opt=mcpu=gfx90a"));
}

#[test]
fn an_option_that_kiln_does_not_know_goes_to_the_users_own_linker() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    for option in ["--no-rosegment", "--mllvm=-align-all-functions=10"] {
        let hip = hip.clone().link_flags(&["-Xoffload-linker", option]);
        let name = option.trim_start_matches("--mllvm=");
        assert_uncached(&link_both(&sandbox, &hip, &OBJECTS), &format!("does not know the option `{name}`"));
        assert_same_code_objects(&sandbox);
    }
}

#[test]
fn an_option_that_only_the_linker_program_has_is_obeyed() {
    let (hip, sandbox) = (Compiler::hip(22).compile_flags(&["-ffp-contract=off"]), sources());
    let kernel = "__global__ void scale(float* p) { p[thread_id()] = p[64] * p[128] + p[192]; }";
    sandbox.write("physics.hip", [PHYSICS, kernel].concat());
    sandbox.compile(&hip, &["main.hip", "physics.hip"]);
    for (mode, is_fused) in [("on", false), ("fast", true)] {
        let hip = hip.clone().link_flags(&["-Xoffload-linker", &format!("-mllvm=-fp-contract={mode}")]);
        assert_has(&link_both(&sandbox, &hip, &OBJECTS).assert_route("split").reason, "-fp-contract");
        sandbox.write("device", &code_objects(&sandbox.path("app"))[0]);
        let listing = sandbox.run(&Line::new(llvm_tool(22, "llvm-objdump")).args(["-d", "device"]));
        assert_eq!(stdout(&listing).contains("v_fma"), is_fused, "{mode}");
    }
}

#[test]
fn a_pass_that_the_driver_adds_sees_the_whole_program() {
    let flags = ["-nogpulib", "--hipstdpar"].map(String::from).into_iter();
    let folders = ["path", "thrust-path", "prim-path"].map(|name| format!("--hipstdpar-{name}=include"));
    let mut hip = Compiler::hip(22);
    hip.flags.extend(flags.chain(folders));
    let sandbox = sandbox!();
    for name in ["hipstdpar_lib.hpp", "thrust/empty", "rocprim/empty"] {
        sandbox.write(format!("include/{name}"), "");
    }
    // The pass has kernels reach the host's variables through this table.
    let program = r#"
        struct Entry { const char* name; void** address; };
        struct Table { unsigned long size; Entry* entries; Entry sample; };
        extern "C" { inline __constant__ Table __hipstdpar_symbol_indirection_table{}; }
        Table* table = &__hipstdpar_symbol_indirection_table;
        int offset;
        __global__ void shift(int* p) { *p += offset; }
        __global__ void clear(int* p) { *p = 0; }
        int main() { offset = 4; }"#;
    sandbox.write("main.hip", program);
    sandbox.compile(&hip, &["main.hip"]);
    for lowered in [1, 0] {
        let report = link_both(&sandbox, &hip, &["main.o"]);
        assert_has(&report.assert_route("whole").assert_lowered(lowered).reason, "hipstdpar");
        assert_same_code_objects(&sandbox);
    }
}

#[test]
fn the_device_linkers_dependency_file_is_written_cold_and_warm() {
    let hip = Compiler::hip(19).link_flags(&["-Xoffload-linker", "--dependency-file=device.d"]);
    let sandbox = compiled(&hip);
    for is_cold in [true, false] {
        let report = sandbox.link(&hip.link(&OBJECTS, "app"));
        report.assert_route("split").assert_lowered(if is_cold { report.units } else { 0 });
        assert_has(&text(&sandbox, "device.d"), "physics");
        std::fs::remove_file(sandbox.path("device.d")).unwrap();
    }
}

#[test]
fn what_opt_would_write_into_functions_is_left_to_the_linker() {
    for (target, option) in
        [("gfx90a", "-mllvm=-denormal-fp-math-f32=preserve-sign"), ("gfx1030", "-mllvm=-mattr=+cumode")]
    {
        let (mut sandbox, hip) = (sandbox!(), Compiler::hip(22).targets(&[target]));
        sandbox.set_env("KILN_METHOD", "programs");
        let program = "#include <large.h>
            __device__ NOINLINE float big(float x, int n) { return large<1>(n) / x; }
            __global__ void one(float* p) { p[thread_id()] = big(p[1], thread_id()); }
            __global__ void two(float* p) { p[thread_id()] = big(p[2], thread_id()) + 1; }
            int main() {}";
        sandbox.write("main.hip", program);
        sandbox.compile(&hip, &["main.hip"]);
        let report = link_both(&sandbox, &hip.link_flags(&["-Xoffload-linker", option]), &["main.o"]);
        assert_eq!(report.assert_route("split").units, 4);
        let modes = |name| {
            let found = kiln_inspect::find(&sandbox.path(name)).unwrap();
            let descriptor = found.read().unwrap()[0].object.kernels[0].descriptor.unwrap();
            (descriptor.float_mode(), descriptor.spans_two_units())
        };
        assert_eq!(modes("app"), modes("stock"), "{option}");
    }
}

#[test]
fn a_library_that_only_an_input_names_keeps_the_link_out_of_the_cache() {
    let (sandbox, direct) = (sandbox!(), Compiler::direct(19).compile_flags(&["-xc"]));
    let kernel = r#"#pragma comment(lib, "value")
        int value(void);
        __attribute__((amdgpu_kernel, visibility("protected"))) void k(int* p) { *p = value(); }"#;
    sandbox.write("k.c", kernel);
    let options = ["-shared", "-plugin-opt=mcpu=gfx90a", "-L.", "k.o", "-o"];
    let link = |output| Line::new(llvm_tool(19, "ld.lld")).args(options).arg(output);
    for value in [1111, 2222] {
        sandbox.write("value.c", format!("int value(void) {{ return {value}; }}"));
        sandbox.compile(&direct, &["k.c", "value.c"]);
        sandbox.run(&Line::new(llvm_tool(19, "llvm-ar")).args(["rc", "libvalue.a", "value.o"]));
        sandbox.run(&link("stock"));
        assert_uncached(&sandbox.link(&link("app")), "may ask the linker for libraries");
        assert_same_code_objects(&sandbox);
    }
}

#[test]
fn a_variable_that_lld_does_not_read_changes_nothing() {
    let hip = Compiler::hip(19);
    compiled(&hip).link(&hip.link(&OBJECTS, "app").env("LLD_DIR", "anywhere")).assert_route("split");
}

#[test]
fn every_spelling_of_a_partial_link_drops_the_sections_that_stock_does() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    sandbox.write("partial", "-r");
    for option in ["-Wl,-relocatable", "-Wl,@partial"] {
        let link = |output| {
            hip.driver().args(OBJECTS).args([
                "--hip-link",
                "-no-hip-rt",
                "-nostdlib",
                "-no-pie",
                option,
                "-o",
                output,
            ])
        };
        sandbox.run(&link("stock"));
        sandbox.link(&link("app")).assert_route("split");
        assert_eq!(
            text(&sandbox, "app").matches("OFFLOAD_BUNDLE").count(),
            text(&sandbox, "stock").matches("OFFLOAD_BUNDLE").count()
        );
    }
}
