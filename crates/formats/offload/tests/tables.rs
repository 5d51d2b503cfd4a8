//! Tables in bitcode: from each release's own writer, and under damage.
#![allow(clippy::unwrap_used)]

use std::io::Write;
use std::process::{Command, Stdio};

use kiln_offload::bitcode::{STAND_IN_PREFIX, lift_tables};

const MODULE: &str = r#"
%pair = type { i8, [3 x i32] }
@table = constant [2 x %pair] [%pair { i8 -1, [3 x i32] [i32 1, i32 2, i32 3] }, %pair zeroinitializer], align 4
@same = global [2 x %pair] [%pair { i8 -1, [3 x i32] [i32 1, i32 2, i32 3] }, %pair zeroinitializer], align 4
@short = constant [2 x i8] c"a\00", align 1
@pinned = constant [4 x i16] [i16 1, i16 2, i16 3, i16 4], section "own", align 2
@like_pinned = constant [4 x i16] [i16 1, i16 2, i16 3, i16 4], align 2
@loose = constant [4 x i64] [i64 1, i64 2, i64 3, i64 4], align 1
@address = constant { ptr, [4 x float] } { ptr @short, [4 x float] [float 1.0, float 2.0, float 3.0, float 4.0] }, align 8
define i32 @first() {
  ret i32 1
}
define i8 @second(i64 %index) {
  %at = getelementptr [2 x %pair], ptr @table, i64 0, i64 %index
  %value = load i8, ptr %at
  ret i8 %value
}
"#;
const TEXT_SIZE: u64 = 20;

fn filter(release: u32, program: &str, input: &[u8]) -> Vec<u8> {
    let mut command = Command::new(format!("/usr/lib/llvm-{release}/bin/{program}"));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    output.stdout
}

#[test]
fn only_the_tables_own_lines_change() {
    for release in [15, 19, 22] {
        let original = filter(release, "llvm-as", MODULE.as_bytes());
        assert!(lift_tables(&original, 100).unwrap().is_none());
        let lifted = lift_tables(&original, TEXT_SIZE).unwrap().unwrap();
        let image = [0xff_u32, 1, 2, 3, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
        assert_eq!((lifted.variables, lifted.tables.values().collect()), (2, vec![&image.into()]));

        let [before, after] = [original, lifted.bitcode]
            .map(|file| String::from_utf8(filter(release, "llvm-dis", &file)).unwrap());
        let value =
            format!("[77 x i8] c\"{STAND_IN_PREFIX}{}\", align 4", lifted.tables.keys().next().unwrap());
        let changed: Vec<_> = after.lines().zip(before.lines()).filter(|(new, old)| new != old).collect();
        let changed: Vec<_> = changed.into_iter().map(|(new, _)| new).collect();
        assert_eq!(changed, [format!("@table = constant {value}"), format!("@same = global {value}")]);
        assert_eq!(after.lines().count(), before.lines().count());
    }
}

#[test]
fn damage_never_panics() {
    let original = filter(19, "llvm-as", MODULE.as_bytes());
    let mut outcomes = [0; 2];
    for bit in 0..original.len() * 8 {
        let mut file = original.clone();
        file[bit / 8] ^= 1 << (bit % 8);
        outcomes[usize::from(lift_tables(&file, TEXT_SIZE).is_ok())] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}
