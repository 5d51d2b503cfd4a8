//! `clamp-link`, on objects made as HCC made them.

use std::fs;
use std::os::unix::fs::symlink;

use kiln_harness::{Line, llvm_tool, stderr, stdout};

use crate::toolchains::assert_uncached;
use crate::workshop::{Workshop, assert_has};

/// Prints its bundle, and exits with the sum of its files' numbers.
const MAIN: &str = "#include <unistd.h>
    extern char _binary_kernel_bundle_start[], _binary_kernel_bundle_end[];
    int sum;
    int main() {
      write(1, _binary_kernel_bundle_start, _binary_kernel_bundle_end - _binary_kernel_bundle_start);
      return sum;
    }";

impl Workshop {
    /// An object whose constructor adds `number` to the sum, through a serialiser of a shared name.
    fn hcc_object(&self, path: &str, number: u32, device_source: Option<&str>) {
        let host = format!(
            "extern int sum;
             int lambda__cxxamp_serialize() {{ return {number}; }}
             __attribute__((constructor)) static void add() {{ sum += lambda__cxxamp_serialize(); }}"
        );
        self.write("host.c", host);
        self.tool("clang", "-c host.c");
        self.write(path, self.read("host.o"));
        if let Some(source) = device_source {
            self.opencl("device", source, "-O2");
            self.run(&Line::new("ld").args(["-r", "-b", "binary", "device.bc", "-o", "device.o"]));
            self.run(&Line::new("objcopy").args(["--rename-section", ".data=.kernel_ir", "device.o"]));
            self.run(&Line::new("ld").args(["-r", "-z", "noexecstack", "host.o", "device.o", "-o", path]));
        }
    }

    /// Links a C program as `hcc` would: the driver's own `ld` line, given to `linker`.
    fn clamp_link(&self, linker: Line, words: &[&str]) -> Line {
        self.write("main.c", MAIN);
        self.tool("clang", "-c main.c -o main.cpu");
        let plan = stderr(&self.run(&self.line("clang", "-### -no-pie main.cpu -o app")));
        let ld = plan.lines().last().unwrap().split_whitespace().skip(1).map(|word| word.trim_matches('"'));
        linker
            .args(ld.flat_map(|word| if word == "main.cpu" { [words, &[word]].concat() } else { vec![word] }))
    }

    fn clamp(&self, words: &str) -> Line {
        self.clamp_link(self.kiln("clamp-link"), &words.split_whitespace().collect::<Vec<_>>())
    }

    /// Runs the program, leaves its bundle in `bundle`, and returns its sum.
    fn run_app(&self) -> i32 {
        let output = self.try_run(&Line::new(self.path("app")));
        self.write("bundle", output.stdout);
        output.status.code().unwrap()
    }

    /// Cuts a target's code object out of `bundle`, by the format's own table.
    fn extract(&self, target: &str) -> &'static str {
        let bundle = self.read("bundle");
        let id = format!("hcc-amdgcn-amd-amdhsa--{target}");
        let at = bundle.windows(id.len()).position(|window| window == id.as_bytes()).unwrap();
        let number = |at: usize| u64::from_le_bytes(bundle[at..at + 8].try_into().unwrap()) as usize;
        self.write("code", &bundle[number(at - 24)..][..number(at - 16)]);
        "code"
    }
}

fn kernel(name: &str) -> String {
    format!("kernel void {name}(global float *p) {{ *p = exp(*p); }}")
}

#[test]
fn objects_and_archives_become_one_program_with_one_bundle() {
    let shop = Workshop::new(19);
    shop.hcc_object("one two/same.o", 1, Some(&kernel("first")));
    shop.hcc_object("other/same.o", 2, Some(&kernel("second")));
    shop.hcc_object("member.o", 4, Some(&kernel("third")));
    shop.hcc_object("neighbour.o", 8, None);
    shop.hcc_object("unused.o", 16, None);
    shop.hcc_object("empty.obj", 32, None);
    shop.run(
        &Line::new("objcopy")
            .arg("--add-section")
            .arg(format!(".kernel_ir={}", shop.write("0", "").display()))
            .arg("empty.obj"),
    );
    shop.tool("llvm-ar", "rc libdevice.a member.o neighbour.o");
    shop.tool("llvm-ar", "rc libhost.a unused.o");
    shop.write(
        "words",
        "'one two/same.o' other/same.o empty.obj --amdgpu-target=gfx906 --amdgpu-target=gfx900",
    );
    let link = shop.clamp("@words -ldevice -lhost -L. ./libdevice.a");

    let report = shop.reported(&link);
    assert!(report.assert_route("split").lowered >= 2 && report.units >= 6, "{report:?}");
    assert_eq!(shop.run_app(), 1 + 2 + 4 + 8 + 32);
    let host = format!("host-{}-unknown-linux", std::env::consts::ARCH);
    assert_eq!(
        shop.bundle_ids("bundle"),
        ["hcc-amdgcn-amd-amdhsa--gfx900", "hcc-amdgcn-amd-amdhsa--gfx906", &host]
    );
    assert_eq!(shop.metadata(shop.extract("gfx906"), ".symbol"), ["first.kd", "second.kd", "third.kd"]);
    assert_eq!(shop.metadata(shop.extract("gfx900"), "amdhsa.target"), ["amdgcn-amd-amdhsa--gfx900"]);
    assert!(shop.read("bundle").ends_with(&shop.read("code")));

    let sections = shop.tool("llvm-readelf", "-S app");
    let kernel = sections.lines().find(|line| line.contains(" .kernel ")).unwrap();
    assert!(
        kernel.contains(" WA ") && kernel.ends_with(" 1") && !sections.contains(".kernel_ir"),
        "{sections}"
    );
    shop.reported(&link.clone().env("KMTHINLTO", "1")).assert_route("split").assert_lowered(0);
    shop.reported(&link.env("KMTHINLTO", "0")).assert_route("whole").assert_lowered(2);
}

#[test]
fn a_partial_link_keeps_each_objects_kernels() {
    let shop = Workshop::new(22);
    shop.hcc_object("a.o", 1, Some(&kernel("first")));
    shop.hcc_object("b.o", 1, Some(&kernel("second")));
    shop.run(&Line::new("ld").args(["-r", "--allow-multiple-definition", "a.o", "b.o", "-o", "both.o"]));
    shop.reported(&shop.clamp("both.o")).assert_route("split");
    shop.run_app();
    assert_eq!(shop.metadata(shop.extract("gfx900"), ".symbol"), ["first.kd", "second.kd"]);
}

#[test]
fn the_variable_overwrites_targets_by_position_and_no_kernels_still_give_a_bundle() {
    let shop = Workshop::new(19);
    let link = shop.clamp("--amdgpu-target=gfx803 --amdgpu-target=gfx906");
    shop.run(&link.env("HCC_AMDGPU_TARGET", "gfx908"));
    shop.run_app();
    assert_eq!(
        shop.bundle_ids("bundle")[..2],
        ["hcc-amdgcn-amd-amdhsa--gfx906", "hcc-amdgcn-amd-amdhsa--gfx908"]
    );
    assert_eq!(shop.metadata(shop.extract("gfx908"), "amdhsa.target"), ["amdgcn-amd-amdhsa--gfx908"]);
}

#[test]
fn calls_are_inlined_unless_asked_for_and_extra_libraries_follow_the_target() {
    let shop = Workshop::new(19);
    shop.hcc_object("a.o", 1, Some("float extra(float); kernel void k(global float *p) { *p = extra(*p); }"));
    shop.opencl("extra", "__attribute__((noinline)) float extra(float x) { return exp(x); }", "-O2");
    let calls = |words: &str, variable: &str| {
        shop.reported(&shop.clamp(words).env(variable, "extra.bc")).assert_route("split");
        shop.run_app();
        shop.instructions(shop.extract("gfx900"), "k").join(" ").contains("s_swappc")
    };
    assert!(!calls("a.o", "HCC_EXTRA_LIBRARIES"));
    assert!(calls("a.o --amdgpu-func-calls", "HCC_EXTRA_LIBRARIES_GFX900"));

    let before = fs::read_dir(shop.folder().with_file_name("tmp")).unwrap().count();
    for (link, cause) in [
        (shop.clamp("a.o").env("HCC_EXTRA_LIBRARIES_GFX906", "extra.bc"), "extra"),
        (shop.clamp("").env("KMOPTLLC", "-no-such-flag"), "no-such-flag"),
        (shop.clamp("-labsent"), "-labsent"),
    ] {
        let output = shop.try_run(&link);
        assert!(!output.status.success());
        assert_has(&stderr(&output), &[cause]);
    }
    assert_eq!(fs::read_dir(shop.folder().with_file_name("tmp")).unwrap().count(), before);
}

#[test]
fn dumps_show_the_code_that_the_program_got() {
    let shop = Workshop::new(19);
    shop.hcc_object("a.o", 1, Some(&kernel("first")));
    let link = shop.clamp("a.o -dump-llvm -dump-dir=dumps").env("KMDUMPISA", "1").env("KMDUMPBUNDLE", "1");
    assert_has(&stderr(&shop.run(&link.env("KMDBSCRIPT", "1"))), &["--allow-multiple-definition"]);
    shop.run_app();
    assert_eq!(shop.read("dump.bundle"), shop.read("bundle"));
    for suffix in ["hsaco", "isabin"] {
        assert_eq!(shop.read(format!("dumps/dump-gfx900.{suffix}")), shop.read(shop.extract("gfx900")));
    }
    assert_has(&String::from_utf8_lossy(&shop.read("dumps/dump-gfx900.isa")), &["<first>", "v_exp_f32"]);
    assert_has(&shop.tool("llvm-nm", "dumps/dump.linked.bc"), &["T first", "U _Z3expf"]);
    assert!(!shop.tool("llvm-nm", "dumps/dump-gfx900.opt.bc").contains(" U "));
}

#[test]
fn under_its_own_name_it_uses_the_toolchain_beside_it_and_the_oldest_code_object_that_can() {
    let mut shop = Workshop::new(15);
    shop.sandbox.unset_env("KILN_LLVM");
    fs::create_dir(shop.path("bin")).unwrap();
    for program in ["clang", "opt", "llvm-link", "llvm-as", "llvm-dis", "llvm-objcopy", "ld.lld"] {
        symlink(llvm_tool(15, program), shop.path("bin").join(program)).unwrap();
    }
    symlink(&shop.kiln("").words[0], shop.path("bin/clamp-link")).unwrap();
    shop.hcc_object("a.o", 1, Some(&kernel("first")));
    for (option, target, version) in [("-O3", "gfx900", 2), ("--hcc-cov3", "gfx900", 3), ("-O3", "gfx90a", 4)]
    {
        let words = ["a.o", option, &format!("--amdgpu-target={target}")];
        let report = shop.reported(&shop.clamp_link(Line::new(shop.path("bin/clamp-link")), &words));
        report.assert_route(if version == 2 { "whole" } else { "split" });
        assert_eq!(shop.run_app(), 1);
        let header = stdout(&shop.run(&shop.line("llvm-readelf", "-h").arg(shop.extract(target))));
        let abi = header.lines().find_map(|line| line.trim().strip_prefix("ABI Version:")).unwrap();
        assert_eq!(abi.trim(), (version - 2).to_string());
    }
}

#[test]
fn a_device_linker_that_is_a_script_is_run_directly() {
    let mut shop = Workshop::new(19);
    shop.hcc_object("a.o", 3, Some(&kernel("a")));
    shop.wrap("ld.lld");
    assert_uncached(&shop.reported(&shop.clamp("--amdgpu-target=gfx906 a.o")), "ld.lld is a script");
    assert_eq!(shop.run_app(), 3);
    assert_eq!(shop.metadata(shop.extract("gfx906"), ".symbol"), ["a.kd"]);
}
