//! Which small kernels share a unit.

use std::collections::HashSet;

use kiln_plan::Plan;

use crate::fixture::*;

fn kernels(numbers: impl Iterator<Item = u32>) -> String {
    numbers.map(|n| kernel(&format!("k{n}"), &format!("store i32 {n}, ptr %p"))).collect()
}

fn keys(plan: &Plan) -> HashSet<kiln_digest::Digest> {
    (0..plan.units.len()).map(|unit| plan.source(unit).fingerprint).collect()
}

#[test]
fn only_very_many_share_units() {
    assert!(plan(&[&kernels(0..999)]).units.iter().all(|unit| unit.kernels <= 1));
    assert!((40..100).contains(&plan(&[&kernels(0..1000)]).units.len()));
}

#[test]
fn a_kernel_with_a_callee_lds_or_many_instructions_stays_alone() {
    let others = [
        "@lds = internal addrspace(9) global i32 poison\n".into(),
        function("void @helper()", ""),
        kernel("calls", "call void @helper()"),
        kernel("shares", "store volatile i32 1, ptr addrspace(9) @lds"),
        kernel("long", &"store volatile i32 1, ptr %p\n".repeat(100)),
    ];
    let plan = plan(&[&[kernels(0..500), others.concat(), kernels(500..1000)].concat()]);
    for name in ["calls", "shares", "long"] {
        assert!(plan.units.iter().any(|unit| unit.name == name && unit.kernels == 1), "{name}");
    }
}

#[test]
fn a_kernel_more_or_less_changes_at_most_two_units_and_another_file_none() {
    let all = keys(&plan(&[&kernels(0..1001)]));
    for left_out in 100..120 {
        let fewer = keys(&plan(&[&kernels((0..1001).filter(|&n| n != left_out))]));
        assert!(fewer.difference(&all).count() <= 1 && all.difference(&fewer).count() <= 2, "{left_out}");
    }
    assert!(all.is_subset(&keys(&plan(&[&kernels(2000..2005), &kernels(0..1001)]))));
}
