//! Small kernels that share a unit only to save time.
//!
//! LLVM takes about as long to set up and tear down its passes as to lower a hundred instructions. In a program with
//! very many kernels below that, neighbours share those costs. They call nothing and have no LDS, so none has a say in
//! another's code.

use kiln_digest::Digest;
use kiln_names::lasting_names;

use crate::Plan;
use crate::program::SymbolId;
use crate::variables::Placement;

const MAX_INSTRUCTIONS: u32 = 100;
/// Fewer cost a few seconds apart, and then each is reused whatever its neighbours do.
const FEWEST: usize = 1000;
const MEAN_SIZE: u8 = 16;

impl Plan {
    /// Pairs that share a unit, from among `roots`. A kernel's name says whether it starts a new one, so adding or
    /// removing a kernel changes at most its own crowd and the one before.
    pub(crate) fn crowds(&self, roots: &[SymbolId]) -> Vec<[SymbolId; 2]> {
        let program = &self.program;
        let small: Vec<_> = roots.iter().copied().filter(|&id| self.is_small_leaf(id)).collect();
        if small.len() < FEWEST {
            return Vec::new();
        }
        let starts_crowd = |id| {
            Digest::of(lasting_names(&[program.name(id)])[0].as_bytes()).as_bytes()[0]
                .is_multiple_of(MEAN_SIZE)
        };
        let pairs = small.windows(2).map(|pair| [pair[0], pair[1]]);
        pairs
            .filter(|&[a, b]| program.symbols[a].module == program.symbols[b].module && !starts_crowd(b))
            .collect()
    }

    fn is_small_leaf(&self, id: SymbolId) -> bool {
        let (program, facts) = (&self.program, &self.facts.of[id]);
        let is_inert = |used: SymbolId| match self.placements[used] {
            Placement::Constant | Placement::Data | Placement::Copied => {
                program.references(used).next().is_none()
            }
            Placement::None => program.name(used).starts_with("llvm."),
            Placement::Lds | Placement::WithKernel(_) => false,
        };
        program.defined_function(id).is_some_and(|it| it.is_kernel && it.instructions <= MAX_INSTRUCTIONS)
            && !facts.calls_indirectly
            && program.references(id).all(|(used, _)| is_inert(used))
    }
}
