//! What each of a target's rules changes.

use kiln_plan::{Plan, TargetRules};

use crate::fixture::{TOY, function, kernel, line, plan, text, try_plan, unit_names};

fn with(rules: &'static TargetRules, text: &str) -> Plan {
    try_plan(rules, true, &[text]).unwrap()
}

#[test]
fn lds_is_laid_out_for_function_units_where_the_target_can_be_told() {
    let text = [
        "@tile = internal addrspace(9) global [4 x i32] undef\n".into(),
        function("internal void @f(i32 %n) #0", &"store i32 %n, ptr addrspace(9) @tile\n".repeat(64)),
        function("toy_kernel void @k(i32 %n) #1", "call void @f(i32 %n)"),
        "attributes #0 = { noinline }\nattributes #1 = { \"toy-other\" \"toy-threads\"=\"64\" }\n".into(),
    ]
    .concat();
    let plan = with(&TOY, &text);
    assert!(line(&plan, "k", "k").contains(" toy-lds=16 "));
    assert_eq!(Vec::from_iter(&plan.units[1].function().unwrap().launch_bounds), ["\"toy-threads\"=\"64\""]);
    assert!(!with(&TargetRules { lds_size_attribute: None, ..TOY }, &text).has_function_units());
}

#[test]
fn real_names_are_in_the_text_only_where_objects_keep_them() {
    let text = kernel("named", "");
    assert!(!with(&TOY, &text).text(0).contains("named"));
    assert!(with(&TargetRules { renames_symbols: false, ..TOY }, &text).text(0).contains("named"));
}

#[test]
fn copies_keep_the_names_that_the_back_end_knows() {
    let text = [
        function("internal void @__toy_sine()", ""),
        function("internal void @helper()", ""),
        function("internal void @setup()", "call void @__toy_sine()\ncall void @helper()"),
        "@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 1, ptr @setup, ptr null }]\n".into(),
    ]
    .concat();
    let kept =
        |rules| ["__toy_sine", "helper", "setup"].map(|name| with(rules, &text).text(0).contains(name));
    assert_eq!(kept(&TOY), [true, false, false]);
    assert_eq!(kept(&TargetRules { names_constructors: true, ..TOY }), [true, false, true]);
}

#[test]
fn a_function_that_no_kernel_reaches_has_a_unit_only_if_it_is_exported() {
    let text = function("void @f()", "");
    assert_eq!(unit_names(&with(&TOY, &text)), ["exports of 0.o", "variables"]);
    assert_eq!(unit_names(&with(&TargetRules { exports_functions: false, ..TOY }, &text)), ["variables"]);
}

#[test]
fn what_units_share_is_not_hidden_where_that_would_make_it_internal() {
    let text = "@v = internal global i8 0\n".to_owned()
        + &kernel("a", "store i8 1, ptr @v")
        + &kernel("b", "store volatile i8 2, ptr @v");
    let is_hidden = |rules| line(&with(rules, &text), "variables", "v").contains("hidden");
    assert!(is_hidden(&TOY) && !is_hidden(&TargetRules { internalises_hidden: true, ..TOY }));
}

#[test]
fn kernels_whose_formats_are_numbered_share_a_unit() {
    let says = "call void @say(ptr %p)";
    let source =
        [kernel("a", says), kernel("b", says), kernel("quiet", ""), "declare void @say(ptr)\n".into()]
            .concat();
    let plan = plan(&[&source]);
    assert_eq!(unit_names(&plan), ["a", "quiet", "variables"]);
    assert!(text(&plan, "quiet").contains("!{!no format}"));
    assert_eq!(with(&TargetRules { numbered_printf: None, ..TOY }, &source).units.len(), 4);
}

#[test]
fn an_annotation_goes_with_its_symbol_and_can_make_a_kernel() {
    let notes = "!toy.notes = !{!0}\n!0 = !{ptr @a, !\"kernel\", i32 1}\n";
    let plan = plan(&[&(function("void @a()", "") + &kernel("b", "") + notes)]);
    assert_eq!(plan.units[0].kernels, 1);
    assert!(
        text(&plan, "a").contains("!{ptr @a, !kernel, i32 1}") && !text(&plan, "b").contains("toy.notes")
    );
}
