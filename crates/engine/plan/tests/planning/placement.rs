//! Where a variable lives, which depends on what each operand does with it.

use crate::fixture::{function, kernel, line, plan, text};

const COPIED: &str = "@v = internal addrspace(0) global i32 7";
const SHARED: &str = "@v = external hidden addrspace(0) global i32";

/// How a kernel has `@v`, if it does `body` and too many others read it for all to share a unit.
fn seen(definition: &str, body: &str, more: &str) -> String {
    let declarations = "declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)\ndeclare void @llvm.assume(i1)\n\
                        declare void @say(ptr, ...)\n";
    let readers: String = (0..8).map(|n| kernel(&format!("reader{n}"), "%x = load i32, ptr @v")).collect();
    let kernels = kernel("k", body) + &readers;
    line(&plan(&[&format!("@v = {definition}\n{kernels}{declarations}"), more]), "k", "v")
}

#[test]
fn a_variable_that_is_only_read_is_copied() {
    for body in [
        "%x = load i32, ptr @v, align 4",
        "%x = load i8, ptr addrspace(1) getelementptr inbounds nuw (i8, ptr addrspace(1) addrspacecast (ptr @v to ptr addrspace(1)), i64 1)",
        "tail call void @llvm.memcpy.p0.p0.i64(ptr %p, ptr noundef align 4 dereferenceable(4) @v, i64 4, i1 false)",
        "call void (ptr, ...) @say(ptr @v)",
    ] {
        assert_eq!(seen("internal global i32 7", body, ""), COPIED, "{body}");
    }
}

#[test]
fn any_other_use_leaves_one_variable() {
    for body in [
        "%x = load i32, ptr @v\n%y = add i32 %x, 1\nstore i32 %y, ptr @v",
        "%x = load volatile i32, ptr @v",
        "%x = icmp eq ptr %p, @v",
        "%x = load i8, ptr getelementptr (i8, ptr null, i64 ptrtoint (ptr @v to i64))",
        "call void @llvm.memcpy.p0.p0.i64(ptr @v, ptr @v, i64 4, i1 false)",
        "call void @llvm.memcpy.p0.p0.i64(ptr %p, ptr @v, i64 4, i1 true)",
        "call void @llvm.assume(i1 true) [ \"align\"(ptr @v, i64 4) ]",
        "call void (ptr, ...) @say(ptr %p, ptr @v)",
        "call void (ptr, ...) @say(ptr %p) [ \"convergencectrl\"(ptr @v) ]",
    ] {
        assert_eq!(seen("internal global i32 7", body, ""), SHARED, "{body}");
    }
}

#[test]
fn only_an_undefined_formatter_is_trusted() {
    let own = function("hidden void @say(ptr %q, ...)", "store i32 1, ptr %q");
    assert_eq!(seen("internal global i32 7", "call void (ptr, ...) @say(ptr @v)", &own), SHARED);
    let literal =
        seen("private unnamed_addr constant i32 7", "call void (ptr, ...) @say(ptr %p, ptr @v)", "");
    assert!(literal.starts_with("@v = private"), "{literal}");
}

#[test]
fn a_constant_whose_address_is_seen_exists_once_and_is_shown() {
    let shown = "@v = available_externally hidden addrspace(0) constant i32 7";
    assert_eq!(seen("internal constant i32 7", "store ptr @v, ptr %p", ""), shown);
}

#[test]
fn what_the_host_may_write_is_never_folded() {
    let line = seen("protected externally_initialized constant i32 7", "%x = load i32, ptr @v", "");
    assert_eq!(line, "@v = external protected addrspace(0) externally_initialized constant i32");
}

#[test]
fn a_variable_moves_in_with_its_only_user() {
    let plan = plan(&[&("@v = internal global i32 7\n".to_owned() + &kernel("k", "store i32 1, ptr @v"))]);
    assert_eq!(line(&plan, "k", "v"), COPIED);
    assert!(!text(&plan, "variables").contains("@v"));
}

#[test]
fn what_only_the_compiler_sees_is_not_kept() {
    let plan =
        plan(&["@kept = internal global i8 1\n@note = private constant i8 2, section \"llvm.metadata\"\n\
                       @llvm.used = appending global [2 x ptr] [ptr @kept, ptr @note]\n"]);
    let data = text(&plan, "variables");
    assert!(data.contains("@kept =") && !data.contains("@note"), "{data}");
}

#[test]
fn debug_information_does_without_what_a_unit_lacks() {
    let code = function("toy_kernel void @k() !dbg !0", "#dbg_value(ptr @v, !1, !DIExpression(), !1)");
    let nodes = "@v = global i32 7\n!0 = distinct !DISubprogram(templateParams: !2)\n\
                 !1 = !DITemplateValueParameter(value: ptr @v)\n!2 = !{!1}\n";
    let text = text(&plan(&[&(code + nodes)]), "k");
    assert!(text.contains("#dbg_value(ptr null") && text.contains("(value: ptr null)"), "{text}");
}
