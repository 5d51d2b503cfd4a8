//! clang's new driver: HIP and CUDA on 22, and OpenMP on 19, whose wrapper lowers bitcode itself.

use kiln_harness::{Compiler, Line, Sandbox, sandbox};

use crate::failures::assert_fails_like_stock;
use crate::fixture::*;

#[test]
fn hip_for_two_targets() {
    let hip = Compiler::hip_new_driver().targets(&["gfx90a:xnack+", "gfx906"]);
    let sandbox = compiled(&hip);
    sandbox.run(&line("ar rc libphysics.a physics.o"));
    let inputs = ["main.o", "-L.", "-lphysics"];
    let report = link_both(&sandbox, &hip.clone().link_flags(&["-Wl,--dependency-file=app.d"]), &inputs);
    assert_eq!(report.assert_route("split").rest["targets"].as_array().unwrap().len(), 2);
    assert_runs(&sandbox, "app");
    sandbox.write("Makefile", "app:\n\tfalse\ninclude app.d\n");
    sandbox.run(&line("make -q app"));

    let bytes = sandbox.read("app");
    sandbox.link(&hip.link(&inputs, "app")).assert_route("split").assert_lowered(0);
    assert!(bytes == sandbox.read("app"));
    sandbox.link(&hip.link(&inputs, "app").env("KILN_EXACT", "1")).assert_route("whole");
    assert_same_code_objects(&sandbox);
}

#[test]
fn targets_are_linked_at_once() {
    let hip = Compiler::hip_new_driver().targets(&["gfx90a", "gfx906"]);
    let sandbox = compiled(&hip);
    // Each target's linker waits for the other's, so in turn they would never end.
    let body = format!(
        "touch $$.started; for i in $(seq 1200); do [ $(ls *.started | wc -l) = 2 ] && break; sleep 0.1; done\n\
         [ $i -lt 1200 ] && exec {} {} \"$@\"",
        sandbox.kiln().words[0].display(),
        kiln_harness::llvm_tool(22, "ld.lld").display()
    );
    let linker = format!("-Wl,--device-compiler=--ld-path={}", script(&sandbox, "meeting", &body).display());
    sandbox.link(&hip.link(&OBJECTS, "app").arg(linker)).assert_route("split");
}

#[test]
fn stock_links_take_turns_as_they_would_without_kiln() {
    let hip = Compiler::hip_new_driver().targets(&["gfx90a", "gfx906"]);
    let sandbox = compiled(&hip);
    let lld = kiln_harness::llvm_tool(22, "ld.lld");
    let body = format!("mkdir busy && sleep 1 && rmdir busy && exec {} \"$@\"", lld.display());
    std::fs::create_dir(sandbox.path("bin")).unwrap();
    let lonely = script(&sandbox, "bin/ld.lld", &body);
    let kiln = sandbox.kiln().words.remove(0);
    let body = format!("KILN_JOBS=$JOBS exec {} {} \"$@\"", kiln.display(), lonely.display());
    let linker = format!("-Wl,--device-compiler=--ld-path={}", script(&sandbox, "linker", &body).display());
    let link = hip.link(&OBJECTS, "app").arg(linker);

    sandbox.link(&link.clone().args(["-Xoffload-linker", "-Map=/dev/null"])).assert_route("whole");
    let broken = link.env("KILN_STRICT", "0").env("JOBS", "no number");
    sandbox.link(&broken).assert_route("fallback");
}

#[test]
fn a_device_link_error_is_the_toolchains() {
    let hip = Compiler::hip_new_driver();
    assert_fails_like_stock(&compiled(&hip), &hip.link(&["main.o"], "app"), "undefined hidden symbol: law");
}

#[test]
fn a_relocatable_link() {
    let hip = Compiler::hip_new_driver();
    let sandbox = compiled(&hip);
    sandbox.link(&hip.driver().args(OBJECTS).args(["--hip-link", "-r", "-o", "all.o"])).assert_route("split");
    sandbox.run(&line("g++ all.o -lamdhip64 -o app"));
    assert_runs(&sandbox, "app");
}

#[test]
fn hip_on_llvm_19() {
    let hip = Compiler::hip(19).flags(&["--offload-new-driver"]).targets(&["gfx90a", "gfx906"]);
    let sandbox = compiled(&hip);
    link_both(&sandbox, &hip, &OBJECTS).assert_route("split");
    assert_runs(&sandbox, "app");
}

#[test]
fn cuda() {
    let cuda = Compiler::cuda().targets(&["sm_80", "sm_90"]);
    let sandbox = compiled_for_cuda(&cuda);
    let report = link_both(&sandbox, &cuda, &OBJECTS);
    assert_eq!(report.assert_route("split").rest["targets"][1]["target"], "sm_90");
    assert_runs(&sandbox, "app");
    sandbox.link(&cuda.link(&OBJECTS, "app")).assert_route("split").assert_lowered(0);
}

const REGIONS: &str = r#"
    extern "C" int puts(const char*);
    #pragma omp declare target
    int law(int);
    #pragma omp end declare target
    int main() {
      int x[8] = {};
      #pragma omp target teams distribute parallel for map(x)
      for (int i = 0; i < 8; i++) x[i] = law(i);
      #pragma omp target map(x)
      x[0] = x[7];
      puts(x[0] == 21 ? "linked" : "wrong");
    }
"#;

/// Of the archive's members one is needed, one has a kernel, and one has neither.
fn openmp_program(compiler: &Compiler) -> (Sandbox, [&'static str; 2]) {
    let sandbox = sandbox!();
    let on_device =
        |code: &str| format!("#pragma omp declare target\n{code}\n#pragma omp end declare target\n");
    sandbox.write("main.cpp", REGIONS);
    sandbox.write("law.cpp", on_device("int law(int x) { return 3 * x; }"));
    sandbox.write("region.cpp", "void region(int* p) {\n#pragma omp target map(p[0:1])\n*p = 5;\n}");
    sandbox.write(
        "spare.cpp",
        on_device("int absent();\n__attribute__((visibility(\"hidden\"))) int spare() { return absent(); }"),
    );
    sandbox.compile(compiler, &["main.cpp", "law.cpp", "region.cpp", "spare.cpp"]);
    sandbox.run(&Line::new(kiln_harness::llvm_tool(19, "llvm-ar")).args([
        "rc",
        "libparts.a",
        "spare.o",
        "region.o",
        "law.o",
    ]));
    (sandbox, ["main.o", "libparts.a"])
}

/// With no GPU the regions run on the host, once the runtime has taken the images.
fn assert_offloads(sandbox: &Sandbox) {
    let run = Line::new(sandbox.path("app")).env("LD_LIBRARY_PATH", "/usr/lib/llvm-19/lib");
    assert_eq!(sandbox.run(&run).stdout, b"linked\n");
}

#[test]
fn openmp_for_two_amd_targets() {
    let openmp = Compiler::openmp("gfx90a").targets(&["gfx90a", "gfx906"]);
    let (sandbox, inputs) = openmp_program(&openmp);
    let report = link_both(&sandbox, &openmp, &inputs);
    assert!(report.assert_route("split").units >= 6, "{}", report.rest);
    assert_offloads(&sandbox);
    sandbox.link(&openmp.link(&inputs, "app")).assert_route("split").assert_lowered(0);

    sandbox.link(&openmp.link(&inputs, "app").env("KILN_EXACT", "1")).assert_route("whole");
    assert_same_code_objects(&sandbox);
}

#[test]
fn openmp_compiled_and_linked_at_once_for_a_target_with_features() {
    let (openmp, sandbox) = (Compiler::openmp("gfx90a:xnack+"), sandbox!());
    sandbox.write("main.cpp", REGIONS.replace("int law(int);", "int law(int x) { return 3 * x; }"));
    let report = sandbox.link(&openmp.source_driver().args(["main.cpp", "-o", "app"]));
    report.assert_route("split");
    let note = b"amdgcn-amd-amdhsa--gfx90a:xnack+";
    assert!(sandbox.read("app").windows(note.len()).any(|bytes| bytes == note));
    assert_offloads(&sandbox);
}

#[test]
fn openmp_with_host_lto() {
    let openmp = Compiler::openmp("gfx90a").flags(&["-flto"]).link_flags(&["-fuse-ld=lld"]);
    let (sandbox, inputs) = openmp_program(&openmp);
    link_both(&sandbox, &openmp, &inputs).assert_route("split");
    assert_offloads(&sandbox);
}

#[test]
fn openmp_for_nvidia() {
    let openmp = Compiler::openmp("sm_80");
    let (sandbox, inputs) = openmp_program(&openmp);
    link_both(&sandbox, &openmp, &inputs).assert_route("split");
    assert_offloads(&sandbox);
}

#[test]
fn an_openmp_link_error_is_the_wrappers() {
    let (openmp, sandbox) = (Compiler::openmp("gfx90a"), sandbox!());
    sandbox.write("main.cpp", REGIONS);
    sandbox.compile(&openmp, &["main.cpp"]);
    assert_fails_like_stock(&sandbox, &openmp.link(&["main.o"], "app"), "undefined").assert_route("whole");
}
