//! Each reason for which a program is not split, beside the like that is.

use kiln_reason::Reason;

use crate::fixture::{function, kernel, plan, refusal, text};

/// Compares a refusal's kind and fields, without spelling out each conversion.
macro_rules! assert_refused {
    ($texts:expr, $kind:ident { $($field:ident: $value:expr),* }) => {
        assert_eq!(refusal(&$texts), Reason::$kind { $($field: $value.into()),* })
    };
}

fn flag(fields: &str) -> String {
    format!("!llvm.module.flags = !{{!0}}\n!0 = !{{{fields}}}\n")
}

fn assembly(text: &str) -> String {
    kernel("k", &format!("call void asm sideeffect \"{text}\", \"\"()"))
}

#[test]
fn inputs_that_do_not_agree() {
    assert_eq!(refusal(&[]), Reason::NoDeviceCode);
    assert_refused!(
        ["target triple = \"a\"", "target triple = \"b\""],
        TargetsDiffer { first: "0.o", second: "1.o" }
    );
    assert_refused!(["@v = global i8 0"; 2], DefinedTwice { symbol: "v", first: "0.o", second: "1.o" });
    assert_refused!(
        ["@v = common global i8 0", "@v = common global i64 0"],
        CommonVariablesDiffer { symbol: "v", first: "0.o", second: "1.o" }
    );
    assert_refused!(
        ["@v = weak global i8 0\n@a = alias i8, ptr @v", "@v = global i8 1"],
        AliasOfOverridden { symbol: "a" }
    );
}

#[test]
fn module_flags_that_can_not_be_merged() {
    let (one, two) = (flag("i32 1, !\"f\", i32 1"), flag("i32 1, !\"f\", i32 2"));
    assert_refused!([&one, &two], ModuleFlagsDiffer { flag: "f" });
    let [one, two] = [one, two].map(|text| text.replace("{i32 1,", "{i32 7,"));
    assert!(text(&plan(&[&one, &two]), "variables").contains("!{i32 7, !f, i32 2}"));
    for behaviour in ["5", "9"] {
        assert_refused!(
            [&flag(&format!("i32 {behaviour}, !\"f\", i32 1"))],
            UnknownFlagBehaviour { flag: "f", behaviour: behaviour }
        );
    }
    assert_refused!([&flag("i32 1, !\"EnableSplitLTOUnit\", i32 0")], ThinLto { file: "0.o" });
}

#[test]
fn text_that_the_index_does_not_know() {
    assert_refused!(
        ["@v = global ptr @w"],
        UnreadableIr { file: "0.o", what: "an undefined name", text: "@w" }
    );
    assert_refused!(["%list = type { %list* }"], TypedPointers { file: "0.o" });
    assert_refused!(
        ["@llvm.new = appending global [0 x i8] []"],
        SpecialVariable { file: "0.o", symbol: "llvm.new" }
    );
    assert_refused!(
        ["@v = global i16 0\n@a = alias i8, getelementptr (i8, ptr @v, i64 1)"],
        AliasIntoSymbol { file: "0.o", symbol: "a" }
    );
    for line in ["target feature = \"x\"", "$c = comdat largest"] {
        assert_refused!([line], UnknownIrEntity { file: "0.o", line: line });
    }
    for (text, keyword) in [
        ("@s = thread_local global i8 0", "thread_local"),
        ("@s = ifunc void (), ptr @s", "ifunc"),
        ("@s = global i8 0, partition \"p\"", "partition"),
        (&function("void @s() prefix i32 1", ""), "prefix"),
        (&function("void @s() gc \"g\"", ""), "gc"),
    ] {
        assert_refused!([text], UnknownIrKeyword { file: "0.o", symbol: "s", keyword: keyword });
    }
}

#[test]
fn operands_that_are_no_plain_address() {
    for operand in ["blockaddress(@k, %1)", "dso_local_equivalent @k", "no_cfi @k"] {
        let store = format!("store ptr {operand}, ptr %p");
        assert_refused!([&kernel("k", &store)], UnknownIrEntity { file: "0.o", line: store });
        let table = format!("@table = global ptr {operand}\n") + &kernel("k", "");
        assert_refused!([&table], UnknownIrEntity { file: "0.o", line: operand });
    }
    let bundled = kernel("k", "call void %p() [ \"deopt\"(i32 1) ]");
    assert_refused!([&bundled], UnknownIrEntity { file: "0.o", line: "\"deopt\"(i32 1) ]" });
}

#[test]
fn uses_that_no_unit_can_have() {
    assert_refused!(
        [&(kernel("a", "") + &kernel("b", "call void @a()"))],
        CalledAsFunction { caller: "b", callee: "a" }
    );
    assert_refused!(
        ["@llvm.used = appending global [0 x ptr] []\n@v = global ptr @llvm.used"],
        NoAddress { symbol: "llvm.used" }
    );
    assert_refused!(
        ["@tile = internal addrspace(9) global i8 undef\n@v = global ptr addrspace(9) @tile"],
        HoldsLdsAddress { holder: "v", variable: "tile" }
    );
}

#[test]
fn symbols_and_intrinsics_that_need_the_whole_program() {
    let calls =
        |name: &str| kernel("k", &format!("call void @{name}()")) + &format!("declare void @{name}()\n");
    assert_refused!(
        [&calls("__asan_report")],
        NeedsWholeProgram { feature: "a sanitizer", symbol: "__asan_report" }
    );
    assert_refused!(
        ["@my_toy_table = global i8 0"],
        NeedsWholeProgram { feature: "the toy's table", symbol: "my_toy_table" }
    );
    for name in ["llvm.localescape", "llvm.experimental.stackmap", "llvm.other.target"] {
        assert_refused!([&calls(name)], UnknownIntrinsic { name: name });
    }
    for name in ["llvm.trap", "llvm.experimental.noalias.scope.decl", "llvm.toy.barrier"] {
        assert!(text(&plan(&[&calls(name)]), "k").contains(name));
    }
}

#[test]
fn metadata_that_names_a_symbol() {
    let nodes = "@v = internal global i8 0\n!0 = distinct !{!0, !1}\n!1 = !{ptr @v}\n";
    for user in [
        &function("toy_kernel void @s() !associated !1", ""),
        &kernel("s", "fence seq_cst, !annotation !0"),
        &kernel("s", "call void %p(metadata !0)"),
        "@s = global i8 0, !toy.hint !0\n",
    ] {
        assert_refused!([&format!("{user}{nodes}")], MetadataNamesSymbol { symbol: "s", named: "v" });
    }
    for (list, entry) in [("llvm.ident", "!1"), ("other", "!1"), ("toy.notes", "!0"), ("toy.notes", "!2")] {
        let text = format!("{nodes}@w = global i8 0\n!2 = !{{ptr @v, ptr @w}}\n!{list} = !{{{entry}}}\n");
        assert_refused!([&text], UnknownMetadata { file: "0.o", name: list });
    }
}

#[test]
fn metadata_and_attributes_of_unknown_kinds() {
    assert_refused!(["!other = !{!0}\n!0 = !{}"], UnknownMetadata { file: "0.o", name: "other" });
    for user in [
        &function("toy_kernel void @s() !other !0", ""),
        &kernel("s", "fence seq_cst, !tbaa !0, !other !0"),
        &(kernel("k", "call void @s()") + "declare !other !0 void @s()\n"),
        "@s = global i8 0, !other !0\n",
    ] {
        assert_refused!(
            [&format!("{user}!0 = !{{}}")],
            UnknownAttachment { symbol: "s", attachment: "other" }
        );
    }
    let group = "attributes #0 = { nounwind \"target-cpu\"=\"x\" \"probe-stack\"=\"probe\" }";
    for user in [function("toy_kernel void @s() #0", ""), kernel("s", "call void %p() #0")] {
        assert_refused!([&(user + group)], UnknownAttribute { symbol: "s", attribute: "probe-stack" });
    }
}

#[test]
fn dead_code_and_the_targets_own_words_refuse_nothing() {
    let dead = function("internal void @dead() #0 !other !1", "call void asm \".set x, 1\", \"\"()");
    let live = function("toy_kernel void @k() #1", "fence seq_cst, !toy.hint !0, !callees !1");
    let rest =
        "attributes #0 = { \"other\" }\nattributes #1 = { \"toy-fast\" }\n!0 = !{}\n!1 = !{ptr @dead}\n";
    assert!(text(&plan(&[&(dead + &live + rest)]), "k").contains("fence seq_cst, !toy.hint !1\n"));
}

#[test]
fn assembly_that_reaches_beyond_its_own_code() {
    assert_refused!([&assembly("again: jump again")], AssemblySetsSymbols { place: "k" });
    assert_refused!(["module asm \"nop\"\nmodule asm \".set x, 1\""], AssemblySetsSymbols { place: "0.o" });
    assert_refused!(
        [&assembly("nop\\0A.incbin \\22x\\22")],
        UnknownDirective { place: "k", directive: ".incbin" }
    );
    assert!(text(&plan(&["module asm \"; a note\""]), "variables").contains("module asm ; a note"));
}

#[test]
fn assembly_that_names_what_a_unit_may_rename_or_drop() {
    let user = assembly("load $0, s@low+4");
    for other in
        ["@s = internal global i8 0", "@s = addrspace(9) global i8 undef", &function("void @s()", "")]
    {
        assert_refused!([&user, other], AssemblyNamesSymbol { place: "k", symbol: "s" });
    }
    assert!(text(&plan(&[&user, "@s = global i8 0"]), "k").contains("s@low"));
    assert_refused!(
        ["module asm \".long s\"", "; lazy\n@s = global i8 0"],
        AssemblyNamesSymbol { place: "0.o", symbol: "s" }
    );
}
