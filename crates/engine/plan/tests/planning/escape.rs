//! Whose address gets out, and so who must be lowered with whom.

use crate::fixture::{function, kernel, line, plan, text, unit_names};

const OPENMP: &str = "!llvm.module.flags = !{!0}\n!0 = !{i32 7, !\"openmp-device\", i32 51}\n";

/// Whether `@f` is put beside a kernel that calls through a pointer, if another kernel does `body`.
fn escapes(body: &str, more: &str) -> bool {
    let functions =
        function("internal void @f()", "") + &kernel("k", body) + &kernel("caller", "call void %p()");
    let plan = plan(&[&(functions + more)]);
    plan.units.iter().any(|unit| unit.held_by.as_deref() == Some("f"))
}

#[test]
fn a_function_that_is_only_called_or_compared_does_not_escape() {
    for body in ["call void @f()", "%x = icmp eq ptr @f, %p", "%x = icmp ne ptr %p, @f"] {
        assert!(!escapes(body, ""), "{body}");
    }
}

#[test]
fn each_operand_has_its_own_use() {
    for body in [
        "store ptr @f, ptr %p",
        "%x = select i1 icmp ne (ptr @f, ptr null), ptr @f, ptr %p",
        "%x = icmp eq i64 %n, ptrtoint (ptr @f to i64)",
        "%x = icmp ult ptr @f, %p",
        "%x = phi ptr [ @f, %a ], [ null, %b ]",
    ] {
        assert!(escapes(body, ""), "{body}");
    }
}

#[test]
fn the_openmp_runtime_is_trusted_only_in_openmp_and_by_entry_point() {
    let passed_to = |callee: &str, flags: &str| {
        escapes(&format!("call void @{callee}(ptr @f)"), &format!("declare void @{callee}(ptr)\n{flags}"))
    };
    assert!(!passed_to("__kmpc_parallel_51", OPENMP));
    assert!(passed_to("__kmpc_parallel_51", ""));
    assert!(passed_to("__kmpc_remember", OPENMP));
}

#[test]
fn an_escaping_function_lives_with_all_that_may_call_it() {
    let plan = plan(&[&[
        function("internal void @f()", ""),
        function("internal void @dispatch(ptr %q)", "call void %q()"),
        kernel("stores", "store ptr @f, ptr %p"),
        kernel("first", "call void %p()"),
        kernel("second", "call void @dispatch(ptr %p)"),
    ]
    .concat()]);
    assert_eq!(unit_names(&plan), ["first", "stores", "variables"]);
    assert_eq!(line(&plan, "stores", "f"), "declare external hidden void @f()");
    assert!(
        line(&plan, "first", "f").starts_with("define hidden") && text(&plan, "first").contains("@second(")
    );
}
