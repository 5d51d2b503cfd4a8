//! The fix-ups, alone and within a link.

use crate::workshop::{Workshop, assert_has, kernel_calling};

#[test]
fn patched_ir_assembles_and_keeps_its_convention_and_encoding() {
    let shop = Workshop::new(19);
    let ir = b"; caf\xe9\r\ntarget triple = \"spir64\"\r\n\
        declare spir_func i32 addrspace(1)* @magic_pointer_id(i32 addrspace(1)*) #0\r\n\
        declare spir_func float @other(float) #0\r\n\
        attributes #0 = { from_a_later_llvm }\r\n";
    for name in ["k.ll", "k.nvvm", "k.spir"] {
        shop.write(name, ir);
        shop.run(&shop.kiln(&format!("patch {name} --identity magic_*_id --strip-attributes")));
        assert!(shop.read(name).starts_with(b"; caf\xe9\r\n"));
        shop.tool("llvm-as", &format!("{name} -o k.bc"));
        let header = "define linkonce_odr spir_func ptr addrspace(1) @magic_pointer_id(";
        assert_has(
            &shop.tool("llvm-dis", "k.bc -o -"),
            &[header, "ret ptr addrspace(1) %value", "declare spir_func float"],
        );
    }
}

#[test]
fn patched_sources_compile_to_the_identity() {
    let shop = Workshop::new(19);
    let cuda = "-xcuda --cuda-device-only -nogpuinc -nogpulib -D__device__=__attribute__((device))";
    for (name, qualifier, flags) in
        [("k.cl", "", "--target=amdgcn-amd-amdhsa -nogpulib"), ("k.cu", "__device__", cuda)]
    {
        shop.write(
            name,
            format!("{qualifier} int magic_i32_id(int);\n{qualifier} int f() {{ return magic_i32_id(42); }}"),
        );
        shop.run(&shop.kiln(&format!("patch {name} --identity magic_*_id")));
        assert_has(&shop.tool("clang", &format!("{flags} -O2 -S -emit-llvm {name} -o -")), &["ret i32 42"]);
    }
}

#[test]
fn differing_types_fail_by_name_and_change_nothing() {
    let shop = Workshop::new(19);
    for (name, text) in [("k.ll", "declare i32 @magic_bad_id(float)"), ("k.cl", "int magic_bad_id(float);")] {
        shop.write(name, text);
        assert_has(&shop.refusal(&format!("patch {name} --identity magic_*_id")), &[name, "magic_bad_id"]);
        assert_eq!(shop.read(name), text.as_bytes());
    }
    assert_has(
        &shop.refusal("device-link k.ll --identity magic_*_id --arch gfx906 -o out"),
        &["magic_bad_id"],
    );
}

#[test]
fn a_link_applies_them_before_it_makes_keys() {
    let shop = Workshop::new(19);
    let ir = kernel_calling("amdgcn-amd-amdhsa", "magic_f32_id");
    shop.write("a.ll", &ir);
    shop.write("b.ll", ir.replace("@entry", "@second"));
    shop.tool("llvm-as", "b.ll -o b.bc");
    assert_has(&shop.refusal("device-link a.ll --arch gfx906 -o out"), &["magic_f32_id"]);
    shop.device_link("a.ll b.bc --identity magic_*_id --arch gfx906 -o out").assert_route("split");
    assert!(!shop.instructions("out", "second").join(" ").contains("s_swappc"));

    shop.write("a.ll", ir.replace("float %x) {", "float %x) #0 {") + "attributes #0 = { noinline optnone }");
    shop.run(&shop.kiln("patch a.ll --identity magic_*_id"));
    shop.device_link("a.ll b.bc --identity magic_*_id --strip-attributes --arch gfx906 -o out")
        .assert_lowered(0);
}
