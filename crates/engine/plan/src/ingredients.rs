//! The definitions that go into units, for telling the user which one changed.

use kiln_ir::Global;

use crate::program::SymbolId;
use crate::{InputModule, Plan, UnitId};

/// A symbol of the program.
#[derive(Clone, Copy)]
pub struct Ingredient<'a> {
    /// Tells it from the plan's other symbols.
    pub number: u32,
    pub global: &'a Global,
    pub input: &'a InputModule,
}

impl Plan {
    /// The definitions in a unit, its own first.
    pub fn ingredients(&self, unit: UnitId) -> impl Iterator<Item = Ingredient<'_>> {
        let members = self.members(&self.units[unit]).into_iter();
        members.filter(|(_, form)| form.has_contents()).map(|(id, _)| self.ingredient(id))
    }

    /// All that is live, defined or not.
    pub fn all_ingredients(&self) -> impl Iterator<Item = Ingredient<'_>> {
        self.facts.live(&self.program).map(|id| self.ingredient(id))
    }

    /// What its body or initializer refers to, in order.
    pub fn ingredients_of(&self, user: Ingredient<'_>) -> impl Iterator<Item = Ingredient<'_>> {
        self.program.references(SymbolId(user.number)).map(|(id, _)| self.ingredient(id))
    }

    pub fn inputs(&self) -> &[InputModule] {
        &self.program.inputs
    }

    fn ingredient(&self, id: SymbolId) -> Ingredient<'_> {
        let input = &self.program.inputs[self.program.symbols[id].module];
        Ingredient { number: id.0, global: self.program.global(id), input }
    }
}
