//! The order in which facts travel along calls.

use petgraph::graph::{DiGraph, NodeIndex};

use crate::escape::Facts;
use crate::program::{PerSymbol, Program, SymbolId};
use crate::variables::Placement;

/// The sets of symbols that can reach each other, by calls or through constants. Callees come first.
pub struct Cycles(Vec<Vec<SymbolId>>);

impl Cycles {
    pub fn find(program: &Program, facts: &Facts, placements: &PerSymbol<Placement>) -> Self {
        let users =
            facts.live(program).filter(|&id| placements[id] != Placement::Data && !program.is_kernel(id));
        let mut graph: DiGraph<(), ()> = DiGraph::new();
        for _ in program.ids() {
            graph.add_node(());
        }
        graph.extend_with_edges(
            users.flat_map(|id| program.references(id).map(move |(target, _)| (id.0, target.0))),
        );
        let live = |nodes: Vec<NodeIndex>| {
            let ids = nodes.into_iter().map(|node| SymbolId(node.index() as u32));
            ids.filter(|&id| facts.of[id].is_live && !program.is_kernel(id)).collect()
        };
        Self(petgraph::algo::kosaraju_scc(&graph).into_iter().map(live).collect())
    }

    /// Each live symbol but the kernels, with its cycle's number and whether it can reach itself.
    pub fn callees_first(&self, program: &Program) -> impl Iterator<Item = (u32, SymbolId, bool)> {
        (0..).zip(&self.0).flat_map(move |(number, cycle)| {
            let is_recursive = |id| cycle.len() > 1 || program.references(id).any(|(target, _)| target == id);
            cycle.iter().map(move |&id| (number, id, is_recursive(id)))
        })
    }

    /// The kernels, and then every other live symbol.
    pub fn callers_first(&self, program: &Program) -> impl Iterator<Item = SymbolId> {
        program.ids().filter(|&id| program.is_kernel(id)).chain(self.0.iter().rev().flatten().copied())
    }
}
