//! Links the programs of `tests/gpu` as their script does, and compares them. They run only on a GPU.

use kiln_harness::{Line, Report, cuda_path, faults, program, sandbox};

const SUITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu/suite.py");

fn links_like_stock(name: &str, kernels: usize) {
    let sandbox = sandbox!();
    let options = ["--only", name, "--kiln", env!("CARGO_BIN_EXE_kiln"), "--cuda"];
    sandbox.run(&Line::new(program("python3")).args([SUITE, "build", "."]).args(options).arg(cuda_path()));
    let file = |file: &str| sandbox.path(name).join(file);
    for edition in ["cold", "edited"] {
        let comparison = faults(&file(&format!("stock-{edition}")), &file(&format!("kiln-{edition}")));
        assert_eq!(comparison.kernels().count(), kernels);
        assert!(comparison.faults.is_empty(), "{:#?}", comparison.faults);
    }
    let edited = Report::read(&file("edited.json"));
    edited.assert_route("split");
    assert!((1..=2).contains(&edited.lowered) && edited.reused > 0, "{edited:?}");
}

macro_rules! programs {
    ($($name:ident: $kernels:literal,)*) => {
        $(#[test]
        fn $name() {
            links_like_stock(stringify!($name), $kernels);
        })*
    };
}

programs! {
    calls: 5,
    indirect: 5,
    openmp: 8,
    printing: 2,
    shared_memory: 4,
    symbols: 5,
    templates: 100,
    variables: 4,
}

#[test]
fn the_script_can_cut_the_compiles() {
    let sandbox = sandbox!();
    let options = ["--compiles", "--only", "symbols", "--kiln", env!("CARGO_BIN_EXE_kiln"), "--cuda"];
    sandbox.run(&Line::new(program("python3")).args([SUITE, "build", "."]).args(options).arg(cuda_path()));
    // The kernel is optimised alone, and gets its code with the others that use constant memory.
    Report::read(&sandbox.path("symbols/edited.json")).assert_route("split").assert_lowered(2);
    let comparison = faults(&sandbox.path("symbols/stock-edited"), &sandbox.path("symbols/kiln-edited"));
    assert!(comparison.kernels().count() == 5 && comparison.faults.is_empty(), "{:#?}", comparison.faults);
}
