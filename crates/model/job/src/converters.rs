//! The programs that turn bitcode into text and back.
//!
//! AMD's packages have no `llvm-as` or `llvm-dis`. With no passes `opt` does the work of either, and
//! only takes longer to start.

use std::collections::BTreeSet;

use crate::job::Step;
use crate::toolchain::Tool;

/// Without this, `opt` merges debug types that have one name, as a linker does later.
const KEEP_TYPES: &str = "-disable-debug-info-type-map";
const KEEP_ORDER_OF_USES: &str = "--preserve-ll-uselistorder";

#[derive(Clone, Copy, Debug)]
pub struct Converters {
    pub assembler: Tool,
    pub disassembler: Tool,
}

impl Converters {
    /// It names `opt` for what `tools` lacks, whether or not they have that.
    pub fn among(tools: &BTreeSet<Tool>) -> Self {
        let or_opt = |tool| if tools.contains(&tool) { tool } else { Tool::Opt };
        Self { assembler: or_opt(Tool::LlvmAs), disassembler: or_opt(Tool::LlvmDis) }
    }

    pub fn assemble(self, text: &str, bitcode: &str) -> Step {
        let for_opt = (self.assembler == Tool::Opt).then_some(KEEP_TYPES);
        Step::new(self.assembler, for_opt.into_iter().chain([text, "-o", bitcode]))
    }

    pub fn disassemble(self, bitcode: &str, text: &str) -> Step {
        let for_opt = (self.disassembler == Tool::Opt).then_some([KEEP_TYPES, "-S"]).into_iter().flatten();
        Step::new(self.disassembler, for_opt.chain([KEEP_ORDER_OF_USES, bitcode, "-o", text]))
    }
}
