//! Which modules leave a mark on the target machine that lowers them.

use kiln_ir::line::{lines_with, string};
use kiln_ir::{Class, tokens};

/// No result may depend on what the process lowered before. A target machine keeps the last
/// function's fast-maths attributes and, if it `emits` an object, the addresses of the members of `llvm.used`.
///
/// This runs on every unit, so only the few lines that could hold either are lexed.
pub fn marks_its_machine(text: &[u8], emits: bool) -> bool {
    let Ok(text) = str::from_utf8(text) else { return true };
    lines_with(text, "-fp-math").any(turns_on_fast_maths)
        || emits && lines_with(text, "llvm.used").any(names_used_list)
}

/// Attributes may be in a group, or spelt out on a function or a call.
fn turns_on_fast_maths(line: &str) -> bool {
    let is_fast_maths = |key| string(key).is_some_and(|key| key.ends_with("-fp-math"));
    let words: Vec<_> = tokens(line).map(|token| token.text).collect();
    words.windows(3).any(|words| matches!(words, [key, "=", "\"true\""] if is_fast_maths(key)))
}

fn names_used_list(line: &str) -> bool {
    tokens(line).any(|token| token.class == Class::Global && token.name().starts_with("llvm.used"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fast_maths_and_used_lists_mark_it_wherever_they_are() {
        let marking: [&[u8]; 5] = [
            br#"attributes #0 = { "no-nans-fp-math"="false" "unsafe-fp-math"="true" }"#,
            br#"define void @"a;b"() nounwind "no-infs-fp-math"="true" {"#,
            b"; a unit\n@llvm.used = appending global [1 x ptr] [ptr @f]\n",
            br#"@"llvm.used" = appending global [1 x ptr] [ptr @f]"#,
            b"; \xff can't be lexed",
        ];
        for text in marking {
            assert!(marks_its_machine(text, true), "{}", text.escape_ascii());
        }
    }

    #[test]
    fn the_optimiser_alone_leaves_only_fast_maths() {
        assert!(marks_its_machine(br#"attributes #0 = { "unsafe-fp-math"="true" }"#, false));
        assert!(!marks_its_machine(b"@llvm.used = appending global [1 x ptr] [ptr @f]", false));
    }

    #[test]
    fn lookalikes_do_not() {
        let text = r#"@s = constant [10 x i8] c"@llvm.used" ; "unsafe-fp-math"="true"
@llvm.compiler.used = appending global [1 x ptr] [ptr @s]
attributes #0 = { "unsafe-fp-math"="false" "no-trapping-math"="true" }"#;
        assert!(!marks_its_machine(text.as_bytes(), true));
    }
}
