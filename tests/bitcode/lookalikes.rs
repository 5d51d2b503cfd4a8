//! Strings, quoted names and metadata that look like IR mean nothing to the front end.

use crate::workshop::{Workshop, assert_has, kernel_calling};

const AMD: &str = "amdgcn-amd-amdhsa";

fn string(name: &str, text: &str) -> String {
    format!("@{name} = addrspace(1) constant [{} x i8] c\"{text}\"\n", text.len())
}

/// A module for code object version 5, whose kernel does `body`.
fn version_5(body: &str, rest: &str) -> String {
    format!(
        "target triple = \"{AMD}\"
         define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
           {body}
           ret void
         }}
         {rest}
         !llvm.module.flags = !{{!0}}
         !0 = !{{i32 1, !\"amdhsa_code_object_version\", i32 500}}\n"
    )
}

#[test]
fn only_code_reads_implicit_arguments() {
    let shop = Workshop::new(19);
    let flags = "--arch gfx906 --code-object-version 4 -o out";
    shop.write("quotes.ll", version_5("", &string("note", "@llvm.amdgcn.implicitarg.ptr()")));
    shop.device_link(&format!("quotes.ll {flags}")).assert_route("split");

    // Code that asks `__oclc_ABI_version` suits any layout. Naming it in a string doesn't.
    let read = "%all = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
                %first = load i32, ptr addrspace(4) %all
                store i32 %first, ptr addrspace(1) %out";
    let note = string("note", "@__oclc_ABI_version @__oclc_ABI_version");
    let rest = format!("declare ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()\n{note}");
    shop.write("reads.ll", version_5(read, &rest));
    assert_has(&shop.refusal(&format!("device-link reads.ll {flags}")), &["-mcode-object-version=4"]);
}

#[test]
fn a_node_is_a_flag_only_in_the_list_of_flags() {
    let shop = Workshop::new(19);
    let rest = "!notes = !{!1}\n!1 = !{i32 1, !\"oldest_code_object_version\", i32 400}";
    // LLVM numbers the nodes in the order of their lists, so each order hides the flag from one end.
    for module in [version_5("", rest), version_5("", "") + rest] {
        shop.write("k.ll", module);
        assert_has(&shop.device_link("k.ll --arch gfx906 -o out").assert_route("whole").reason, &["!notes"]);
        const EI_ABIVERSION: usize = 8;
        assert_eq!(shop.read("out")[EI_ABIVERSION], 5 - 2);
    }
}

#[test]
fn a_string_does_not_choose_the_vendor() {
    let shop = Workshop::new(19);
    let print = "declare i32 @printf(ptr addrspace(1), ...)
                 define void @say() {
                   call i32 (ptr addrspace(1), ...) @printf(ptr addrspace(1) @format)
                   ret void
                 }\n";
    let module = kernel_calling("nvptx64-nvidia-cuda", "other") + print + &string("format", AMD);
    shop.write("k.ll", module);
    shop.run(&shop.kiln("device-link k.ll --library --arch sm_80 -o library.bc"));
    let symbols = shop.tool("llvm-nm", "library.bc");
    assert!(symbols.contains("U printf") && !symbols.contains("__printf_alloc"), "{symbols}");
}

#[test]
fn a_quoted_name_picks_its_archive_member() {
    let shop = Workshop::new(19);
    let name = "\"internal (@f) ; = {\"";
    shop.write("k.ll", kernel_calling(AMD, name));
    shop.write("member.ll", format!("define float @{name}(float %x) {{ ret float %x }}"));
    shop.tool("llvm-as", "member.ll -o member.bc");
    shop.tool("llvm-ar", "rc lib.a member.bc");
    shop.device_link("k.ll lib.a --arch gfx906 -o out");
    assert_eq!(shop.metadata("out", ".symbol"), ["entry.kd"]);
}

#[test]
fn a_brace_in_a_string_or_a_comment_does_not_end_an_attribute_group() {
    let shop = Workshop::new(19);
    let group = "attributes #0 = { \"pattern\"=\"{}\" ; }\n\tnounwind }";
    shop.write("k.ll", format!("declare void @\"f #0\"()\t#0\n{group}\n"));
    shop.run(&shop.kiln("patch k.ll --strip-attributes"));
    assert_eq!(shop.read("k.ll"), b"declare void @\"f #0\"()\n\n\n");
}
