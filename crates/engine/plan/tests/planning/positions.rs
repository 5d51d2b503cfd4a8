//! What a unit has in place of lines, and when it must have the true ones.

use kiln_plan::Plan;

use crate::fixture::{function, plan, text};

/// A kernel in one file, which has a line of another: of a function there, or else of its own.
fn source(own: [u32; 2], other: u32, is_included: bool) -> String {
    let body = "call void @llvm.trap(), !dbg !1\ncall void @llvm.trap(), !dbg !2";
    let ([first, second], code) = (own, function("toy_kernel void @k() !dbg !0", body));
    let scope = if is_included { "DILexicalBlockFile(scope: !0, " } else { "DISubprogram(" };
    format!(
        "{code}declare void @llvm.trap()\n\
         !0 = distinct !DISubprogram(name: \"(lambda at a:{first})\", file: !4, line: {first})\n\
         !1 = !DILocation(line: {second}, scope: !0)\n\
         !2 = !DILocation(line: {other}, scope: !3)\n\
         !3 = distinct !{scope}file: !5)\n\
         !4 = !DIFile(filename: \"a\", checksum: \"{first:032}\")\n\
         !5 = !DIFile(filename: \"b\")\n"
    )
}

fn unit(source: &str) -> String {
    text(&plan(&[source]), "k")
}

/// Whether they have one key. They must have one text just then.
fn are_alike(one: &str, other: &str) -> bool {
    let key = |plan: Plan| plan.source(0).fingerprint;
    let are_alike = key(plan(&[one])) == key(plan(&[other]));
    assert_eq!(unit(one) == unit(other), are_alike);
    are_alike
}

#[test]
fn a_key_has_the_order_of_each_files_lines_and_no_more() {
    let first = source([10, 20], 15, false);
    assert!(are_alike(&first, &source([15, 700], 15, false)));
    assert!(!are_alike(&first, &source([20, 10], 15, false)));
    assert!(!are_alike(&first, &source([10, 10], 15, false)));
    assert!(!are_alike(&first, &source([10, 0], 15, false)));
}

#[test]
fn the_lines_of_one_function_are_compared_whatever_their_files() {
    let first = source([10, 20], 20, true);
    assert!(are_alike(&first, &source([11, 30], 30, true)));
    assert!(!are_alike(&first, &source([10, 20], 21, true)));
}

#[test]
fn what_may_hide_or_use_a_line_keeps_the_true_ones() {
    let flag = |name: &str, value: u32| {
        format!("!llvm.module.flags = !{{!9}}\n!9 = !{{i32 7, !\"{name}\", i32 {value}}}\n!5 =")
    };
    let changes = [
        ("DISubprogram(file", "DISubprogram(endLine: 9, file".into()),
        ("DISubprogram(file", "DINovelty(file".into()),
        ("!5 =", flag("openmp-device", 51)),
        ("!5 =", flag("Dwarf Version", 3)),
        ("!5 =", flag("DWARF64", 1)),
    ];
    for (from, to) in changes {
        let [one, other] = [20, 21].map(|line| source([10, line], 15, false).replace(from, &to));
        assert!(plan(&[&one]).source(0).positions.is_none(), "{to}");
        assert!(unit(&one).contains("(lambda at a:10)") && unit(&one).contains("line: 20,"), "{to}");
        assert!(!are_alike(&one, &other), "{to}");
    }
}
