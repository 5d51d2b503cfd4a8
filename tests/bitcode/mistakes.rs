//! Bad input is refused with its cause, and leaves the old output alone.

use crate::workshop::{Workshop, assert_has, kernel_calling};

#[test]
fn each_mistake_is_named() {
    let shop = Workshop::new(19);
    shop.write("k.ll", kernel_calling("amdgcn-amd-amdhsa", "__ocml_sin_f32"));
    shop.write("lonely.ll", kernel_calling("amdgcn-amd-amdhsa", "nowhere"));
    shop.write("host.ll", "target triple = \"x86_64-pc-linux-gnu\"");
    shop.write("garbled.ll", "define oops");
    shop.write("empty.bc", "");
    shop.opencl(
        "implicit",
        "kernel void k(global int *p) { *p = __builtin_amdgcn_workgroup_size_x(); }",
        "-O2",
    );
    shop.write("cut.bc", &shop.read("implicit.bc")[..600]);
    let newer = Workshop::new(22);
    newer.opencl("k", "kernel void k() {}", "");
    shop.write("newer.bc", newer.read("k.bc"));
    shop.write("out", "the last good link");

    for (words, cause) in [
        ("k.ll --arch gfx9O6", &["did you mean `gfx906`"][..]),
        ("k.ll --arch sm90", &["did you mean `sm_90`"]),
        ("k.ll --arch gfx90a:xnack", &["unknown feature `xnack`"]),
        ("k.ll --arch gfx1030:xnack+", &["gfx1030:xnack+"]),
        ("k.ll --arch sm_90", &["no input is for NVIDIA"]),
        ("k.ll --arch gfx1151", &["k.ll", "oclc_isa_version_1151"]),
        ("k.ll --arch gfx906 --wave-size 32", &["gfx906", "32"]),
        ("k.ll --arch gfx906 --code-object-version 2", &["LLVM 19", "version 2"]),
        ("k.ll --arch gfx906,gfx908 --emit code-object", &["one target"]),
        ("implicit.bc --arch gfx906 --code-object-version 4", &["implicit.bc", "-mcode-object-version=4"]),
        ("newer.bc --arch gfx906", &["newer.bc", "LLVM 22.", "LLVM 19."]),
        ("lonely.ll --arch gfx906", &["undefined symbol: nowhere"]),
        ("host.ll --arch gfx906", &["host.ll", "x86_64"]),
        ("garbled.ll --arch gfx906", &["garbled.ll:1"]),
        ("cut.bc --arch gfx906", &["cut.bc"]),
        ("empty.bc --arch gfx906", &["empty.bc", "empty"]),
        ("absent.bc --arch gfx906", &["absent.bc", "No such file"]),
    ] {
        assert_has(&shop.refusal(&format!("device-link {words} -o out")), cause);
        assert_eq!(shop.read("out"), b"the last good link");
    }
}
