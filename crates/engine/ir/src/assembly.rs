//! What a piece of assembly can touch besides its own instructions.
//!
//! Two languages come here, and the text doesn't say which it is in. In that of LLVM's assembler,
//! which AMDGPU uses, `;` starts a comment. In PTX it ends a statement. The text is read both ways,
//! and the further reach counts.

/// Ordered from the least to the greatest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// It means the same in a unit as in the whole program, if the symbols that it names do.
    OwnCode,
    /// It sets or defines symbols, or changes the assembler's state, but reads no file.
    Symbols,
    /// It may do anything, such as read a file.
    Unknown { directive: String },
}

/// A final `*` stands for any ending. Macros (`.macro`, `.irp`, `.irpc`) are left out, since they
/// can spell any directive.
const DIRECTIVES: [(Reach, &str); 5] = [
    // `initializeDirectiveKindMap` in llvm/lib/MC/MCParser/AsmParser.cpp.
    (
        Reach::OwnCode,
        ".byte .short .hword .value .2byte .word .int .long .4byte .quad .8byte .octa .single .float .double \
         .ascii .asciz .string .sleb128 .uleb128 .zero .space .skip .fill .align .balign .balignw .balignl \
         .p2align .p2alignw .p2alignl .if .ifeq .ifne .ifge .ifgt .ifle .iflt .ifb .ifnb .ifc .ifnc .ifeqs \
         .ifnes .elseif .else .endif .rept .rep .endr .err .error",
    ),
    // The PTX ISA's directives that declare something in a function's own scope.
    (Reach::OwnCode, ".reg .reg.* .param .param.* .local.* .pragma .branchtargets .callprototype"),
    // AsmParser.cpp again, and ELFAsmParser.cpp beside it. `.local` is also PTX, for stack memory.
    (
        Reach::Symbols,
        ".set .equ .equiv .eqv .globl .global .extern .weak .weakref .local .hidden .protected .internal .type \
         .size .comm .common .lcomm .symver .ifdef .ifndef .ifnotdef .org .reloc .section .pushsection \
         .popsection .previous .subsection .text .data .bss .rodata .tdata .tbss .ident .version .file .loc \
         .cfi_* .addrsig .addrsig_sym .lto_discard .lto_set_conditional .purgem .macros_on .macros_off \
         .warning .print .end",
    ),
    // `ParseDirective` in llvm/lib/Target/AMDGPU/AsmParser/AMDGPUAsmParser.cpp.
    (
        Reach::Symbols,
        ".amdhsa_* .end_amdhsa_kernel .amdgcn_target .amdgpu_lds .amdgpu_metadata .end_amdgpu_metadata \
         .amdgpu_hsa_kernel .amd_kernel_code_t .end_amd_kernel_code_t .hsa_code_object_version \
         .hsa_code_object_isa",
    ),
    // The rest of the PTX ISA's directives. It has none that reads a file.
    (
        Reach::Symbols,
        ".func .entry .visible .alias .shared .shared.* .const .const.* .global.* .tex .target .address_size \
         .calltargets .noreturn .maxnreg .maxntid .reqntid .minnctapersm .maxnctapersm",
    ),
];

/// `text` is unescaped. Module-level assembly is one piece, with a newline after each of its lines.
pub fn reach(text: &[u8]) -> Reach {
    read(text).reach
}

/// What the planner must know of one piece of assembly.
#[derive(Debug)]
pub struct Assembly {
    pub reach: Reach,
    /// Each operand that could be a symbol's name.
    pub names: Vec<Box<[u8]>>,
}

pub fn read(text: &[u8]) -> Assembly {
    let mut found = Assembly { reach: Reach::OwnCode, names: Vec::new() };
    // Each vanishes before the text is assembled, and so joins what is on either side of it.
    for joiner in ["$(", "\\("] {
        if memchr::memmem::find(text, joiner.as_bytes()).is_some() {
            found.reach = unknown(joiner.as_bytes());
        }
    }
    for language in [Language::Llvm, Language::Ptx] {
        let (words, mut scopes) = (Words { rest: text, language, starts_line: true }.collect::<Vec<_>>(), 0);
        for statement in words.split(|word| word.is_empty()) {
            found.statement(statement, language, &mut scopes);
        }
    }
    found.names.sort_unstable();
    found.names.dedup();
    found
}

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Llvm,
    Ptx,
}

impl Assembly {
    /// `scopes` counts the open braces. Only PTX has them, and what they enclose is private.
    fn statement(&mut self, mut words: &[&[u8]], language: Language, scopes: &mut u32) {
        let is_llvm = language == Language::Llvm;
        let mut reach = Reach::OwnCode;
        let operands = loop {
            words = match words {
                [] => break words,
                [b"{", rest @ ..] => {
                    *scopes += 1;
                    rest
                }
                [b"}", rest @ ..] => {
                    *scopes = scopes.saturating_sub(1);
                    rest
                }
                [label, b":", rest @ ..] => {
                    if is_llvm && *scopes == 0 && !is_private_label(label) {
                        reach = Reach::Symbols;
                    }
                    rest
                }
                [_, b"=", rest @ ..] if is_llvm => {
                    reach = Reach::Symbols;
                    break rest;
                }
                [first, rest @ ..] => {
                    reach = reach.max(match first {
                        _ if *scopes > 0 && matches!(*first, b".local" | b".shared") => Reach::OwnCode,
                        [b'.', second, ..] if is_llvm || second.is_ascii_alphabetic() => directive(first),
                        // A directive may be quoted, or come from an operand.
                        [b'"' | b'$', ..] if is_llvm => unknown(first),
                        _ => Reach::OwnCode,
                    });
                    break rest;
                }
            };
        };
        self.reach = reach.max(self.reach.clone());
        for (index, operand) in operands.iter().enumerate() {
            // A register, or a kind of relocation.
            let is_marked = index > 0 && matches!(operands[index - 1], b"%" | b"@");
            match operand {
                // Whether a quote opens a string is in doubt once one spans lines.
                [b'"', ..] if is_llvm && operand.contains(&b'\n') => self.reach = unknown(b"\""),
                [b'"', name @ .., b'"'] => self.names.push(name.into()),
                [b'$', b'0'..=b'9' | b'{', ..] | [b'0'..=b'9', ..] => {}
                [first, ..] if in_word(*first) && !is_marked => self.names.push((*operand).into()),
                _ => {}
            }
        }
    }
}

/// A fixed name, even one that starts with `.L`, is shared by all the functions of a module.
fn is_private_label(label: &[u8]) -> bool {
    label.iter().all(u8::is_ascii_digit) || memchr::memmem::find(label, b"${:uid}").is_some()
}

fn directive(word: &[u8]) -> Reach {
    let name = String::from_utf8_lossy(word).to_ascii_lowercase();
    let matches = |row: &str| row.strip_suffix('*').map_or(row == name, |start| name.starts_with(start));
    let row = DIRECTIVES.iter().find(|(_, names)| names.split(' ').any(matches));
    row.map_or_else(|| unknown(word), |(reach, _)| reach.clone())
}

fn unknown(word: &[u8]) -> Reach {
    Reach::Unknown { directive: String::from_utf8_lossy(word).chars().take(40).collect() }
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'?' | b'\\' | 0x80..)
}

/// The tokens, less comments. An empty one ends a statement. See llvm/lib/MC/MCParser/AsmLexer.cpp.
struct Words<'a> {
    rest: &'a [u8],
    language: Language,
    starts_line: bool,
}

impl<'a> Words<'a> {
    fn cut(&mut self, length: usize) -> &'a [u8] {
        let word;
        (word, self.rest) = self.rest.split_at(length.min(self.rest.len()));
        word
    }

    fn length_until(&self, from: usize, is_end: impl Fn(u8) -> bool) -> usize {
        (from..self.rest.len()).find(|&at| is_end(self.rest[at])).unwrap_or(self.rest.len())
    }

    fn blank_length(&self) -> usize {
        let line = || self.length_until(0, |byte| matches!(byte, b'\n' | b'\r'));
        match self.rest {
            [b' ' | b'\t' | 0 | 0x0b | 0x0c, ..] => 1,
            [b'/', b'*', rest @ ..] => memchr::memmem::find(rest, b"*/").map_or(2, |end| end + 4),
            [b'/', b'/', ..] => line(),
            [b';', ..] if self.language == Language::Llvm => line(),
            [b'#', ..] if self.starts_line => line(),
            rest if rest.starts_with(b"${:comment}") => line(),
            _ => 0,
        }
    }

    fn string_length(&self) -> usize {
        let mut at = 1;
        while let Some(&byte) = self.rest.get(at).filter(|&&byte| byte != b'"') {
            at += 1 + usize::from(byte == b'\\');
        }
        at + 1
    }

    /// An operand such as `${0:c}` is part of the word that it touches.
    fn word_length(&self) -> usize {
        let mut length = self.length_until(0, |byte| !in_word(byte));
        while self.rest[length - 1..].starts_with(b"${") {
            let close = self.length_until(length, |byte| matches!(byte, b'}' | b'\n'));
            length = self.length_until(close + usize::from(self.rest.get(close) == Some(&b'}')), |byte| {
                !in_word(byte)
            });
        }
        length
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        while !self.cut(self.blank_length()).is_empty() {}
        let word = match self.rest {
            [] => return None,
            [b'\n' | b'\r' | b';', ..] => &self.cut(1)[1..],
            [b'"', ..] => self.cut(self.string_length()),
            [b'\'', b'\\', _, b'\'', ..] => self.cut(4),
            [b'\'', _, b'\'', ..] => self.cut(3),
            // As in PTX's `ld.shared::cta`, which is no label.
            [b':', b':', ..] => self.cut(2),
            [first, ..] if in_word(*first) => self.cut(self.word_length()),
            _ => self.cut(1),
        };
        self.starts_line = word.is_empty();
        Some(word)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instructions_and_private_labels_are_own_code() {
        for text in [
            "",
            "v_mov_b32 $0, 55 ; note: \"@quoted\" it's } ... %x",
            "buffer_load_dword $0, $1, $2, 0 offen offset:${3:c}\n v_add_f32 v0, $|v1$|, v2",
            "1: s_cbranch_scc1 1b\nloop${:uid}:\n.p2align 4\n.LONG 0xbf800000",
            ".rept 4\ns_nop 0\n.endr // done: \"\n# so: \"\n/* .incbin \"x\"\n */",
            "{\n\t.reg .pred p;\n\tWAIT:\n\tmbarrier.try_wait.shared::cta.b64 p, [$0];\n\t@p bra WAIT;\n}",
            "{ .reg.b32 t; .local .b8 s[4]; mov.b64 {t, $0}, $1; }",
            "ld.global.L1::no_allocate.u32 $0, [$1]; .pragma \"nounroll\";",
        ] {
            assert_eq!(reach(text.as_bytes()), Reach::OwnCode, "{text}");
        }
    }

    #[test]
    fn what_defines_or_sets_a_symbol_is_told() {
        for text in [
            ".set MAGIC, 47",
            "MAGIC = 47",
            ".Lagain:",
            "s_nop 0\nagain /* */ : s_nop 0",
            "\"odd name\":",
            ".pushsection .rodata\n.long 1\n.popsection",
            ".amdhsa_kernel k\n.amdhsa_next_free_vgpr 1\n.end_amdhsa_kernel",
            "mov.u32 $0, 1; .global .u32 counter;",
        ] {
            assert_eq!(reach(text.as_bytes()), Reach::Symbols, "{text}");
        }
    }

    #[test]
    fn no_spelling_hides_a_directive() {
        for (text, directive) in [
            (".incbin \"x\"", ".incbin"),
            ("a: 1: .InClude \"x\"", ".InClude"),
            ("s_nop 0; .incbin \"x\"", ".incbin"),
            ("s_nop 0\r/* a */.incbin\"x\"", ".incbin"),
            ("; a \" b /*\n.incbin \"x\" ; */", ".incbin"),
            (".byte '\"'\n.incbin \"x\"", ".incbin"),
            ("\".incbin\" \"x\"", "\".incbin\""),
            (".inc${0:c} \"x\"", ".inc${0:c}"),
            ("$0 \"x\"", "$0"),
            ("a$($): .incbin \"x\"", "$("),
            (".irp d, incbin\n.endr", ".irp"),
            (".macro m\n.endr", ".macro"),
            (".not_yet_invented", ".not_yet_invented"),
        ] {
            assert_eq!(reach(text.as_bytes()), Reach::Unknown { directive: directive.into() }, "{text}");
        }
    }

    #[test]
    fn operands_may_be_names() {
        let names = read(b"s_add_u32 s20, table@rel32@lo+4, $0, \"a b\", %tid.x // other").names;
        assert_eq!(names, [&b"a b"[..], b"s20", b"table"].map(Box::from));
    }

    #[test]
    fn no_text_makes_it_panic() {
        let mut rng = fastrand::Rng::with_seed(1);
        let reaches: std::collections::BTreeSet<Reach> = (0..20_000)
            .map(|_| {
                let text = (0..rng.usize(..10)).filter_map(|_| rng.choice(*b"${}:;\"'\\/*\n.a="));
                reach(&text.collect::<Vec<_>>())
            })
            .collect();
        assert!(reaches.contains(&Reach::OwnCode) && reaches.contains(&Reach::Symbols));
    }
}
