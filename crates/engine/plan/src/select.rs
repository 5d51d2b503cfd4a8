//! Which archive members the linker takes, and in what order.
//!
//! This follows lld. A lazy member offers its symbols, and the first offer of a name stands. It is
//! taken as soon as anything, earlier or later on the command line, needs one of them; a weak
//! reference needs nothing. Its own needs are met before those of the file that asked for it.

use foldhash::HashMap;
use kiln_ir::{Global, Linkage};

use crate::InputModule;

#[derive(Clone, Copy)]
enum State {
    Needed,
    Offered(usize),
    Defined,
}

struct Selection<'a> {
    inputs: &'a [InputModule],
    names: HashMap<&'a str, State>,
    is_taken: Vec<bool>,
    taken: Vec<usize>,
}

pub fn linked_inputs(inputs: &[InputModule]) -> Vec<InputModule> {
    if inputs.iter().all(|input| !input.lazy) {
        return inputs.to_vec();
    }
    let mut selection = Selection {
        inputs,
        names: HashMap::default(),
        is_taken: vec![false; inputs.len()],
        taken: Vec::new(),
    };
    for (index, input) in inputs.iter().enumerate() {
        if !input.lazy || selection.offer(index) {
            selection.take(index);
        }
    }
    selection.taken.into_iter().map(|index| inputs[index].clone()).collect()
}

/// In the order of the bitcode's symbol table: functions first.
fn symbols(input: &InputModule) -> impl Iterator<Item = &Global> {
    let visible =
        || input.module.globals.iter().filter(|g| !g.linkage.is_local() && !g.name.starts_with("llvm."));
    visible().filter(|g| g.function().is_some()).chain(visible().filter(|g| g.function().is_none()))
}

impl<'a> Selection<'a> {
    /// Returns whether the member is needed already.
    fn offer(&mut self, index: usize) -> bool {
        symbols(&self.inputs[index]).filter(|global| global.is_defined()).any(|global| {
            matches!(self.names.entry(&global.name).or_insert(State::Offered(index)), State::Needed)
        })
    }

    fn take(&mut self, index: usize) {
        let mut pending = vec![self.add(index)];
        while let Some(needs) = pending.last_mut() {
            let Some(name) = needs.next() else {
                pending.pop();
                continue;
            };
            if let State::Offered(member) = *self.names.entry(name).or_insert(State::Needed)
                && !self.is_taken[member]
            {
                pending.push(self.add(member));
            }
        }
    }

    /// Records an input's definitions, and returns the names that it needs.
    fn add(&mut self, index: usize) -> impl Iterator<Item = &'a str> + use<'a> {
        self.is_taken[index] = true;
        self.taken.push(index);
        let input = &self.inputs[index];
        self.names.extend(symbols(input).filter(|g| g.is_defined()).map(|g| (&*g.name, State::Defined)));
        symbols(input).filter(|g| !g.is_defined() && g.linkage != Linkage::ExternWeak).map(|g| &*g.name)
    }
}
