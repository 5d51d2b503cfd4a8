//! Which definition wins, and which archive members are taken.

use crate::fixture::{file_of, function, kernel, line, plan};

fn calls(callee: &str) -> String {
    kernel("k", &format!("call void @{callee}()")) + &format!("declare void @{callee}()\n")
}

fn defines(linkage: &str, name: &str) -> String {
    function(&format!("{linkage}hidden void @{name}()"), "")
}

fn member(text: &str) -> String {
    format!("; lazy\n{text}")
}

#[test]
fn a_strong_definition_beats_weak_ones_and_else_the_first_wins() {
    let (weak, strong) = (defines("weak ", "f"), defines("", "f"));
    assert_eq!(file_of(&plan(&[&calls("f"), &weak, &strong, &weak]), "f"), Some("2.o"));
    assert_eq!(file_of(&plan(&[&calls("f"), &weak, &weak]), "f"), Some("1.o"));
}

#[test]
fn a_comdat_comes_whole_from_its_first_input() {
    let copy = format!("$g = comdat any\n{}", function("hidden void @f() comdat($g)", ""));
    assert_eq!(file_of(&plan(&[&calls("f"), &copy, &copy]), "f"), Some("1.o"));
}

#[test]
fn locals_of_one_name_stay_apart() {
    let file = |n: u32| {
        format!("@v = internal global i32 {n}\n") + &kernel(&format!("k{n}"), "%x = load i32, ptr @v")
    };
    let plan = plan(&[&file(1), &file(2)]);
    assert!(line(&plan, "k1", "v").ends_with("i32 1") && line(&plan, "k2", "v").ends_with("i32 2"));
}

#[test]
fn an_alias_stands_for_its_target() {
    let alias = defines("", "f") + "@other = hidden alias void (), ptr @f\n";
    assert!(line(&plan(&[&calls("other"), &alias]), "k", "f").starts_with("define internal"));
}

#[test]
fn the_first_member_to_offer_a_name_is_taken_even_before_its_user() {
    let offer = member(&defines("", "f"));
    assert_eq!(file_of(&plan(&[&offer, &calls("f"), &offer]), "f"), Some("0.o"));
}

#[test]
fn a_member_brings_the_members_that_it_needs_and_no_others() {
    let needs = member(&(function("hidden void @f()", "call void @g()") + "declare void @g()\n"));
    let plan = plan(&[&calls("f"), &member(&defines("", "g")), &needs, &member(&kernel("unwanted", ""))]);
    assert_eq!((file_of(&plan, "g"), file_of(&plan, "unwanted")), (Some("1.o"), None));
}

#[test]
fn a_weak_reference_takes_no_member() {
    let plan = plan(&[&calls("f").replace("declare", "declare extern_weak"), &member(&defines("", "f"))]);
    assert_eq!(line(&plan, "k", "f"), "declare extern_weak void @f()");
}
