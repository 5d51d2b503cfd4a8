//! OpenCL C and generated IR become the code that was asked for.

use crate::workshop::{Workshop, assert_has, kernel_calling};

const BOTH: &str = "filter.bc weights.bc";

#[test]
fn opencl_with_maths_images_and_samplers_is_split_and_cached() {
    for version in [19, 22] {
        let shop = Workshop::with_opencl(version, "-O2");
        let link = || shop.device_link(&format!("{BOTH} --arch gfx906 -o out"));
        let cold = link();
        assert!(cold.assert_route("split").lowered >= 3 && cold.stderr.is_empty(), "{cold:?}");
        assert_eq!(shop.metadata("out", ".symbol"), ["blur.kd", "report.kd", "waves.kd"]);
        assert_has(
            &shop.metadata("out", ".value_kind").join(" "),
            &["image", "sampler", "hidden_printf_buffer"],
        );
        assert_has(
            &shop.instructions("out", "blur").join("\n"),
            &["image_sample", "image_store", "v_exp_f32"],
        );
        let symbols = shop.tool("llvm-nm", "out");
        assert!(!symbols.contains(" U ") && !symbols.contains("never_called"), "{symbols}");

        link().assert_lowered(0);
        shop.opencl("filter", &include_str!("sources/filter.cl").replace("i + 2", "i + 3"), "-O2");
        link().assert_route("split").assert_lowered(1);
    }
}

#[test]
fn keys_do_not_move_with_the_folder() {
    let (first, mut second) = (Workshop::with_opencl(19, "-O2"), Workshop::with_opencl(19, "-O2"));
    assert_ne!(first.read("filter.bc"), second.read("filter.bc"));
    second.sandbox.set_env("KILN_DIR", first.kiln_dir());
    let words = format!("{BOTH} --arch gfx906 -o out");
    first.device_link(&words).assert_route("split");
    second.device_link(&words).assert_lowered(0);
    assert_eq!(first.read("out"), second.read("out"));
}

#[test]
fn each_printf_writes_the_number_of_its_own_format() {
    for flags in ["-O2", "-O3 -mcpu=gfx90a", "-O2 -Xclang -disable-llvm-passes"] {
        let shop = Workshop::new(19);
        shop.opencl("a", r#"kernel void a() { printf("from a %d\n", 9); }"#, flags);
        shop.opencl("b", r#"kernel void b() { printf("from b %d\n", 9); }"#, flags);
        // An allocator that leaves the number in plain sight.
        let allocator = "define ptr addrspace(1) @__printf_alloc(i32 %size) {
            ret ptr addrspace(1) inttoptr (i64 4096 to ptr addrspace(1)) }";
        shop.write("alloc.ll", allocator);
        shop.device_link("a.bc b.bc alloc.ll --no-device-libs --arch gfx906 -o out").assert_route("split");
        let notes = shop.tool("llvm-readelf", "--notes out");
        for (kernel, number) in [("a", 1), ("b", 2)] {
            assert_eq!(notes.matches(&format!("{number}:1:4:from {kernel}")).count(), 1, "{notes}");
            let code = shop.instructions("out", kernel);
            assert!(
                code.iter().any(|line| line.starts_with("v_mov") && line.ends_with(&format!(", {number}"))),
                "{code:?}"
            );
        }
    }
}

#[test]
fn a_printf_that_was_optimised_away_is_no_obstacle() {
    let shop = Workshop::with_opencl(19, "-O2");
    let source = r#"static void say(int on) { if (on) printf("debug\n"); } kernel void quiet() { say(0); }"#;
    shop.opencl("quiet", source, "-O2");
    assert_has(&shop.tool("llvm-dis", "quiet.bc -o -"), &["llvm.printf.fmts"]);
    shop.device_link(&format!("{BOTH} quiet.bc --arch gfx906 -o out")).assert_route("split");
}

#[test]
fn code_for_another_processor_is_made_again_for_the_target() {
    let source = "kernel void k(global double *p) { p[0] = p[1] * p[2] + p[3]; }";
    let shop = Workshop::new(19);
    shop.opencl("old", source, "-O2 -mcpu=gfx803");
    shop.opencl("new", source, "-O2 -mcpu=gfx90a:xnack-");
    for name in ["old", "new"] {
        shop.device_link(&format!("{name}.bc --arch gfx90a:xnack+:sramecc- -o {name}"));
        assert_has(&shop.metadata(name, "amdhsa.target")[0], &["--gfx90a:sramecc-:xnack+"]);
    }
    assert_eq!(shop.instructions("old", "k"), shop.instructions("new", "k"));
}

#[test]
fn outdated_triples_are_rewritten_on_every_release() {
    for (version, triple) in
        [(15, "amdgcn--amdhsa-hcc"), (19, "amdgcn--amdhsa"), (22, "amdgcn-amd-amdhsa-opencl")]
    {
        let shop = Workshop::new(version);
        shop.write("k.ll", kernel_calling(triple, "__ocml_exp_f32"));
        let report = shop.device_link("k.ll --arch gfx900 -o out");
        assert_eq!(report.assert_route("split").stderr, "");
        assert_eq!(shop.metadata("out", "amdhsa.target"), ["amdgcn-amd-amdhsa--gfx900"]);
    }
}

#[test]
fn flags_choose_the_control_libraries_and_modes() {
    let shop = Workshop::new(19);
    shop.write("k.ll", kernel_calling("amdgcn-amd-amdhsa", "__ocml_exp_f32"));
    let length = |flags: &str| {
        shop.device_link(&format!("k.ll --arch gfx1030 {flags} -o out"));
        shop.instructions("out", "entry").iter().position(|line| line == "s_endpgm").unwrap()
    };
    let careful = length("");
    assert_eq!(shop.metadata("out", ".wavefront_size"), ["32"]);
    assert!(length("--fast-math") < careful);
    length("--wave-size 64 --flush-denormals");
    assert_eq!(shop.metadata("out", ".wavefront_size"), ["64"]);
    assert_has(
        &shop.tool("llvm-objdump", "-D --disassemble-symbols=entry.kd out"),
        &["float_denorm_mode_32 0"],
    );
}

#[test]
fn the_unroll_threshold_decides_whether_a_private_array_needs_scratch() {
    let shop = Workshop::new(19);
    let source = "kernel void k(global float *p) {
        float a[60];
        for (int i = 0; i < 60; i++) a[i] = exp(p[i]) * p[i + 300];
        for (int i = 0; i < 60; i++) p[i] = a[59 - i]; }";
    shop.opencl("k", source, "-O2 -Xclang -disable-llvm-passes");
    let needs_scratch = |flags: &str| {
        shop.device_link(&format!("k.bc --arch gfx906 -O2 {flags} -o out")).assert_route("split");
        shop.metadata("out", ".private_segment_fixed_size") != ["0"]
    };
    assert!(!needs_scratch("--unroll-threshold-private 5000"));
    assert!(needs_scratch("--unroll-threshold-private 1"));
}

#[test]
fn the_code_object_version_is_selectable() {
    let shop = Workshop::new(22);
    shop.opencl("k", "kernel void k(global int *p) { *p = get_local_size(0); }", "-O2");
    for version in 4..=6 {
        shop.device_link(&format!("k.bc --arch gfx906 --code-object-version {version} -o out"));
        const EI_ABIVERSION: usize = 8;
        assert_eq!(shop.read("out")[EI_ABIVERSION], version - 2);
        let hidden = shop.metadata("out", ".value_kind").contains(&"hidden_group_size_x".into());
        assert_eq!(hidden, version >= 5);
    }
}

#[test]
fn an_archive_gives_the_members_that_are_needed() {
    let shop = Workshop::with_opencl(19, "-O2");
    shop.opencl("spare", "kernel void spare(global int *p) { *p = 1; }", "-O2");
    shop.tool("llvm-ar", "rc lib.a spare.bc weights.bc");
    shop.device_link("lib.a filter.bc --arch gfx906 -o out");
    assert_eq!(shop.metadata("out", ".symbol"), ["blur.kd", "report.kd", "waves.kd"]);
    shop.device_link("lib.a filter.bc --whole-archive --arch gfx906 -o out");
    assert_eq!(shop.metadata("out", ".symbol"), ["blur.kd", "report.kd", "spare.kd", "waves.kd"]);
}

#[test]
fn a_library_keeps_its_functions_for_a_later_link() {
    let shop = Workshop::with_opencl(19, "-O2");
    shop.run(&shop.kiln("device-link weights.bc --library --arch gfx90a -o library.bc"));
    assert_has(&shop.tool("llvm-nm", "library.bc"), &["T weight", "T never_called"]);
    shop.device_link("filter.bc library.bc --arch gfx906 -o later").assert_route("split");
    shop.device_link(&format!("{BOTH} --arch gfx906 -o direct"));
    assert_eq!(shop.instructions("later", "report"), shop.instructions("direct", "report"));
}

#[test]
fn exact_and_fallback_give_the_linkers_own_bytes() {
    let shop = Workshop::with_opencl(19, "-O2");
    let link = |output: &str| shop.kiln(&format!("device-link {BOTH} --arch gfx906 -o {output}"));
    shop.reported(&link("whole").env("KILN_EXACT", "1")).assert_route("whole");

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let broken =
        link("direct").env("KILN_SERVER", format!("http://{closed}")).env("KILN_DIR", shop.write("file", ""));
    assert!(!shop.try_run(&broken).status.success() && !shop.path("direct").exists());
    shop.reported(&broken.env("KILN_STRICT", "0")).assert_route("fallback");
    assert_eq!(shop.read("whole"), shop.read("direct"));
}
