//! Several targets, both vendors, and the containers that hold them.

use kiln_harness::{Line, stdout};

use crate::workshop::{Workshop, assert_has, kernel_calling};

fn both_vendors() -> Workshop {
    let shop = Workshop::new(22);
    shop.write("amd.ll", kernel_calling("amdgcn-amd-amdhsa", "__ocml_exp_f32"));
    shop.write("nvidia.ll", kernel_calling("nvptx64-nvidia-cuda", "__nv_expf"));
    shop
}

#[test]
fn mixed_inputs_go_to_their_vendors_targets_in_every_container() {
    let shop = both_vendors();
    let link = |words: &str| shop.device_link(&format!("amd.ll nvidia.ll {words}"));
    link("--arch gfx90a -o gfx90a").assert_route("split");
    link("--arch sm_90 -o sm_90").assert_route("split");
    assert_has(&shop.tool("llvm-readelf", "-h -s sm_90"), &["NVIDIA CUDA", "entry"]);

    link("--arch gfx90a,sm_90 -o bundle").assert_lowered(0);
    link("--arch gfx90a,sm_90 --emit offload-binary -o binary");
    for (arch, id) in
        [("gfx90a", "hipv4-amdgcn-amd-amdhsa--gfx90a"), ("sm_90", "hip-nvptx64-nvidia-cuda--sm_90")]
    {
        shop.tool(
            "clang-offload-bundler",
            &format!("--unbundle --type=o --input=bundle --targets={id} --output=a"),
        );
        shop.tool("llvm-offload-binary", &format!("binary --image=file=b,arch={arch}"));
        assert!(shop.read("a") == shop.read(arch) && shop.read("b") == shop.read(arch), "{arch}");
    }

    link("--arch gfx90a,sm_90 --emit host-object --symbol code -o code.o");
    let program = "#include <unistd.h>
        extern const char code_start[], code_end[];
        int main() { return write(1, code_start, code_end - code_start) < 0 || (long)code_start % 4096; }";
    shop.write("main.c", program);
    shop.tool("clang", "main.c code.o -Wl,--fatal-warnings -o app");
    let output = shop.run(&Line::new(shop.path("app")));
    assert!(output.stdout == shop.read("bundle"), "{}", stdout(&output));
}

#[test]
fn all_is_every_target_that_the_toolchain_and_its_libraries_have() {
    let shop = both_vendors();
    shop.device_link("amd.ll nvidia.ll --arch all -o out").assert_route("split");
    let ids = shop.bundle_ids("out").join(" ");
    assert_has(&ids, &["gfx803", "gfx90a", "gfx1030", "sm_50", "sm_90"]);
    assert!(!ids.contains("generic") && !ids.contains("sm_20"), "{ids}");
}

#[test]
fn native_is_what_the_toolchains_probe_prints() {
    let mut shop = both_vendors();
    // A toolchain whose only difference is a probe that finds a GPU, or none.
    let bin = shop.write("bin/amdgpu-arch", "").with_file_name("");
    for program in ["clang", "opt", "llvm-link", "llvm-as", "llvm-dis", "ld.lld"] {
        std::os::unix::fs::symlink(kiln_harness::llvm_tool(22, program), bin.join(program)).unwrap();
    }
    shop.sandbox.set_env("KILN_LLVM", &bin);
    assert_has(&shop.refusal("device-link amd.ll --arch native -o out"), &["no GPU"]);

    shop.write("probe.c", "int puts(const char*); int main() { puts(\"gfx908\\ngfx908\"); }");
    shop.tool("clang", "probe.c -o bin/amdgpu-arch");
    shop.device_link("amd.ll --arch native -o out");
    assert_eq!(shop.metadata("out", "amdhsa.target"), ["amdgcn-amd-amdhsa--gfx908"]);
}
