//! What is lowered again, and what may never change the output.

use std::fs;

use kiln_harness::{Case, code_objects, compare, sandbox};

const VARIANTS: [(&str, &str); 3] = [
    ("variables_exist_once", "hip19 gfx90a gfx906"),
    ("dispatch_table", "hip22"),
    ("openmp_variables", "openmp19"),
];

#[test]
fn linking_again_lowers_nothing_and_gives_the_same_bytes() {
    for (name, variant) in VARIANTS {
        let case = Case::new(sandbox!(), name, variant);
        let (sandbox, link) = (&case.sandbox, case.link_line("app"));
        let cold = sandbox.link(&link);
        assert!(cold.assert_route("split").lowered > 0);
        let first = sandbox.read("app");
        fs::remove_file(sandbox.path("app")).unwrap();
        sandbox.stop_daemon();

        assert_eq!(sandbox.link(&link).assert_route("split").assert_lowered(0).units, cold.units);
        assert!(sandbox.read("app") == first, "{name}: the warm link has other bytes");
    }
}

#[test]
fn the_number_of_jobs_does_not_change_the_bytes() {
    for (name, variant) in VARIANTS {
        let case = Case::new(sandbox!(), name, variant);
        let [one, four] = ["1", "4"].map(|jobs| {
            let report = case.sandbox.link(&case.link_line("app").env("KILN_JOBS", jobs));
            assert!(report.assert_route("split").lowered > 0);
            case.sandbox.stop_daemon();
            fs::remove_dir_all(case.sandbox.kiln_dir()).unwrap();
            case.sandbox.read("app")
        });
        assert!(one == four, "{name}: the bytes depend on KILN_JOBS");
    }
}

#[test]
fn the_two_methods_agree_in_interface_and_resources_and_share_no_result() {
    for (name, variant) in VARIANTS.into_iter().chain([("dispatch_tree", "hip19")]) {
        let case = Case::new(sandbox!(), name, variant);
        let [programs, library] = ["programs", "library"].map(|method| {
            let report = case.sandbox.link(&case.link_line(method).env("KILN_METHOD", method));
            assert_eq!(report.assert_route("split").reason, "");
            (report.lowered, case.sandbox.path(method))
        });
        assert!(programs.0 > 0 && programs.0 == library.0, "{name}");
        let comparison = compare(&programs.1, &library.1);
        assert!(comparison.kernels().count() > 0);
        comparison
            .kernels()
            .for_each(|kernel| assert_eq!(kernel.old.resources, kernel.new.resources, "{name}"));
    }
}

/// Another folder gives statics, `__hip_cuid_*` and OpenMP's kernels other names.
#[test]
fn the_same_sources_in_another_folder_lower_nothing() {
    let variants = [
        ("statics_with_one_name", "hip19"),
        ("host_visible_variables", "hip22"),
        ("dispatch_tree", "hip22"),
        ("openmp_regions", "openmp19"),
    ];
    for (name, variant) in variants {
        let here = Case::new(sandbox!(), name, variant);
        here.sandbox.link(&here.link_line("app")).assert_route("split");

        let mut elsewhere = sandbox!();
        elsewhere.set_env("KILN_DIR", here.sandbox.kiln_dir());
        // A real build has its folder among its arguments, which clang hashes too.
        let include = elsewhere.folder();
        let there = Case::new(elsewhere, name, &format!("{variant} -I{}", include.display()));
        there.link_both_ways().assert_lowered(0);
        let [first, second] =
            [here.sandbox.path("app"), there.sandbox.path("ours")].map(|path| code_objects(&path));
        assert!(first != second, "{name}: the folder changed no name, so this shows nothing");
    }
}

#[test]
fn an_edit_lowers_only_what_reaches_it() {
    for variant in ["hip19", "hip22", "cuda22"] {
        let case = Case::new(sandbox!(), "cross_file_calls", variant);
        case.link_both_ways();
        case.edit("kernels.hip", "+ 100;", "+ 101;");
        case.link_both_ways().assert_lowered(1);
        // Two of the three kernels inline this.
        case.edit("library.hip", "2 * x", "5 * x");
        case.link_both_ways().assert_lowered(2);
        case.edit(
            "library.hip",
            "__device__ int twice",
            "// A comment.\n__device__ int unused() { return 1; }\n__device__ int twice",
        );
        case.link_both_ways().assert_lowered(0);
    }
}

#[test]
fn exact_links_equal_the_stock_links_byte_for_byte() {
    for variant in ["hip15", "hip19 gfx90a gfx906", "hip22 gfx90a gfx1030", "new22"] {
        let case = Case::new(sandbox!(), "lds_in_callees", variant);
        let sandbox = &case.sandbox;
        sandbox.run(&case.link_line("stock"));
        let exact = case.link_line("app").env("KILN_EXACT", "1");
        sandbox.link(&exact).assert_route("whole").assert_lowered(case.compiler.targets.len() as u32);
        assert!(code_objects(&sandbox.path("app")) == code_objects(&sandbox.path("stock")), "{variant}");
        sandbox.link(&exact).assert_route("whole").assert_lowered(0);
    }
}

#[test]
fn function_units_can_be_turned_off() {
    let case = Case::new(sandbox!(), "dispatch_table", "hip22");
    let with = case.link_both_ways();
    let without = case.sandbox.link(&case.link_line("app").env("KILN_FUNCTION_UNITS", "0"));
    // Its four functions go back into their kernels' unit.
    assert!(without.assert_route("split").units + 4 <= with.units, "{} and {}", with.units, without.units);
}
