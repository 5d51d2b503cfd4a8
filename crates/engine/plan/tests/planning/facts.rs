//! What a unit is told of the whole program.

use crate::fixture::{function, kernel, line, plan, text, unit_names};

const ACCESSOR: &str = "@v = internal global i32 7\ndefine hidden ptr @place() {\n  ret ptr @v\n}\n";
const READ: &str = "%a = call ptr @place()\n%x = load i32, ptr %a";

fn reader_sees(other: &str, rest: &str) -> String {
    line(&plan(&[&[ACCESSOR, &kernel("reads", READ), &kernel("other", other), rest].concat()]), "reads", "v")
}

#[test]
fn a_variable_that_is_only_read_through_calls_is_copied() {
    let look = function("hidden void @look(ptr %q)", "%x = load i8, ptr %q");
    let seen = reader_sees("%a = call ptr @place()\ncall void @look(ptr %a)", &look);
    assert_eq!(seen, "@v = internal addrspace(0) global i32 7");
}

#[test]
fn every_way_to_write_it_ends_that() {
    let rest = [
        function("hidden void @set(ptr %q)", "%x = load i32, ptr %q\nstore i32 %x, ptr %q"),
        // So many that they are not kept together.
        (0..8).map(|number| kernel(&format!("k{number}"), READ)).collect(),
        function("hidden void @variadic(i32 %n, ...)", ""),
        function("hidden void @bare(ptr %q) #0", ""),
        function("hidden void @wider(i32 %n, ptr %q)", ""),
        "declare void @outside(ptr)\nattributes #0 = { naked }\n".into(),
    ];
    for other in [
        "call void @set(ptr %a)",
        "call void @outside(ptr %a)",
        "call void (i32, ...) @variadic(i32 0, ptr %a)",
        "call void @bare(ptr %a)",
        "call void @wider(ptr %a)",
        "%b = invoke ptr @place() to label %1 unwind label %2\nstore i32 1, ptr %b",
        "store ptr %a, ptr %p",
        "store ptr @place, ptr %p",
    ] {
        let seen = reader_sees(&format!("%a = call ptr @place()\n{other}"), &rest.concat());
        assert_eq!(seen, "@v = external hidden addrspace(0) global i32", "{other}");
    }
    for holder in ["@holder = global ptr @v\n", "@alias = alias ptr (), ptr @place\n"] {
        assert!(reader_sees(READ, holder).contains("external"), "{holder}");
    }
}

#[test]
fn a_variable_that_is_set_to_one_value_keeps_its_kernels_together() {
    let kernels = [kernel("sets", "store i32 4, ptr @v"), kernel("apart", ""), kernel("reads", READ)];
    let plan = plan(&[&(ACCESSOR.to_owned() + &kernels.concat())]);
    assert_eq!(unit_names(&plan), ["sets", "apart", "variables"]);
    assert_eq!((plan.units[0].kernels, plan.units[0].held_by.as_deref()), (2, Some("v")));
    assert!(line(&plan, "sets", "v").contains("internal"));
}

#[test]
fn a_ghost_passes_what_the_other_callers_do_and_no_more_enters_the_key() {
    let with_others = |arguments: &[&str]| {
        let call = |(index, arguments)| kernel(&format!("k{index}"), &format!("call void @f({arguments})"));
        let kernels: String = ["i32 5, i32 1"].iter().chain(arguments).enumerate().map(call).collect();
        plan(&[&(function("hidden void @f(i32 %m, i32 %n) #0", "")
            + &kernels
            + "attributes #0 = { noinline }\n")])
    };
    assert!(!text(&with_others(&[]), "k0").contains("ghost"));
    let haunted = with_others(&["i32 9, i32 1"]);
    assert!(
        text(&haunted, "k0").contains("@f(i32 5, i32 poison) minsize\n  call void @f(i32 9, i32 poison)")
    );
    let fingerprint = |others: &[&str]| with_others(others).source(0).fingerprint;
    assert_eq!(haunted.source(0).fingerprint, fingerprint(&["i32 9, i32 1", "i32 7, i32 1"]));
    assert_ne!(haunted.source(0).fingerprint, fingerprint(&["i32 9, i32 2"]));
    assert_eq!(fingerprint(&["i32 100, i32 1"]), fingerprint(&["i32 101, i32 1"]));
    assert!(text(&with_others(&["i32 -100, i32 1"]), "k0").contains("@f(i32 -127, i32 poison)"));
}

#[test]
fn only_the_order_of_a_local_values_uses_is_kept() {
    let body = "store i8 0, ptr %p\nstore i8 1, ptr %p\nuselistorder ptr %p, { 1, 0 }";
    let text = text(&plan(&[&(kernel("k", body) + "uselistorder i8 0, { 1, 0 }\n")]), "k");
    assert!(text.contains("  uselistorder ptr %p") && !text.contains("uselistorder i8"), "{text}");
}
