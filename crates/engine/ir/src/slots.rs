//! Follows values through the stack slots that a front end keeps every parameter and variable in.
//!
//! The optimiser sees through those before it does anything else. This reading takes no account of loops or
//! branches, so like a [`Literal`] it may guide a choice and never proves anything.

use foldhash::HashMap;

use crate::lex::{Class, split_list, tokens};
use crate::{Instruction, Literal, Origin};

#[derive(Default)]
pub struct Slots<'a> {
    /// What each holds, once it has been stored to.
    contents: HashMap<&'a str, Option<Origin>>,
    /// The values that were loaded from one, and the addresses of their fields.
    loaded: HashMap<&'a str, Origin>,
}

impl<'a> Slots<'a> {
    pub fn origin(&self, value: &str) -> Option<Origin> {
        self.loaded.get(value).copied()
    }

    /// `origin` tells where an operand, with its type, comes from.
    pub fn read(&mut self, line: &'a str, origin: impl Fn(&Self, &str) -> Origin) {
        let Some(instruction) = Instruction::parse(line) else { return };
        let result = instruction.result.trim_matches([' ', '=']);
        let local = |operand: &'a str| {
            tokens(operand).filter(|token| token.class == Class::Local).last().map(|token| token.text)
        };
        let operands = || split_list(instruction.operands);
        match instruction.opcode {
            "alloca" => _ = self.contents.insert(result, None),
            "addrspacecast"
                if local(instruction.operands).is_some_and(|slot| self.contents.contains_key(slot)) =>
            {
                self.contents.insert(result, None);
            }
            "store" if !self.contents.is_empty() => {
                let [value, place, ..] = operands()[..] else { return };
                let stored = origin(self, value);
                if let Some(held) = local(place).and_then(|slot| self.contents.get_mut(slot)) {
                    *held =
                        Some(if held.is_none_or(|held| held == stored) { stored } else { Origin::Computed });
                }
            }
            "load" if !self.contents.is_empty() => {
                let held = operands().get(1).and_then(|place| *self.contents.get(local(place)?)?);
                self.loaded.extend(held.map(|held| (result, held)));
            }
            "getelementptr" if !self.loaded.is_empty() => {
                let [_, base, ref indexes @ ..] = operands()[..] else { return };
                let is_fixed = indexes.iter().all(|index| local(index).is_none());
                let base = local(base).and_then(|base| self.origin(base)).filter(|_| is_fixed);
                let is_address = |base: &Origin| {
                    matches!(base, Origin::Parameter(_) | Origin::Literal(Literal::Address(_)))
                };
                self.loaded.extend(base.filter(is_address).map(|base| (result, base)));
            }
            _ => {}
        }
    }
}
