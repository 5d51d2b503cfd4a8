//! Lets jobs start, in order, when there is a slot for them and memory enough.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::lock::lock;

/// A rough guess at what LLVM takes: this much, and so many times its input.
const BASE_MEMORY: u64 = 100 << 20;
const MEMORY_PER_BYTE: u64 = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Memory(u64),
    /// Nothing runs beside it.
    WholeMachine,
}

impl Need {
    pub fn for_input(size: u64) -> Self {
        Self::Memory(BASE_MEMORY + size * MEMORY_PER_BYTE)
    }
}

pub struct Admission(Mutex<State>);

struct State {
    free_memory: u64,
    all_memory: u64,
    slots: usize,
    running: usize,
    line: VecDeque<Arc<Ticket>>,
}

struct Ticket {
    memory: u64,
    admitted: Notify,
}

/// A place in the line, and then a slot. Dropping it gives up either.
pub struct Slot<'a> {
    admission: &'a Admission,
    ticket: Arc<Ticket>,
}

impl Admission {
    pub fn new(slots: usize, memory: u64) -> Self {
        let memory = memory.max(1);
        Self(
            State { free_memory: memory, all_memory: memory, slots, running: 0, line: VecDeque::new() }
                .into(),
        )
    }

    pub fn slots(&self) -> usize {
        lock(&self.0).slots
    }

    pub fn memory_per_slot(&self) -> u64 {
        let state = lock(&self.0);
        state.all_memory / state.slots.max(1) as u64
    }

    pub fn resize(&self, slots: usize) {
        self.change(|state| state.slots = slots);
    }

    pub async fn admit(&self, need: Need) -> Slot<'_> {
        let memory = match need {
            Need::Memory(memory) => memory,
            Need::WholeMachine => u64::MAX,
        };
        let ticket =
            Arc::new(Ticket { memory: memory.min(lock(&self.0).all_memory), admitted: Notify::new() });
        let slot = Slot { admission: self, ticket: ticket.clone() };
        self.change(|state| state.line.push_back(ticket));
        slot.ticket.admitted.notified().await;
        slot
    }

    /// Applies an event, and starts the jobs that then fit.
    fn change(&self, event: impl FnOnce(&mut State)) {
        let state = &mut *lock(&self.0);
        event(state);
        while state.running < state.slots
            && let Some(first) = state.line.front().filter(|first| first.memory <= state.free_memory)
        {
            state.running += 1;
            state.free_memory -= first.memory;
            first.admitted.notify_one();
            state.line.pop_front();
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.admission.change(|state| {
            match state.line.iter().position(|other| Arc::ptr_eq(other, &self.ticket)) {
                Some(place) => drop(state.line.remove(place)),
                None => {
                    state.running -= 1;
                    state.free_memory += self.ticket.memory;
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::pin::{Pin, pin};
    use std::task::{Context, Poll, Waker};

    use super::*;

    fn started<T>(job: Pin<&mut impl Future<Output = T>>) -> Option<T> {
        let Poll::Ready(slot) = job.poll(&mut Context::from_waker(Waker::noop())) else { return None };
        Some(slot)
    }

    #[test]
    fn a_job_waits_for_memory_and_is_not_overtaken() {
        let admission = Admission::new(8, 100);
        let first = started(pin!(admission.admit(Need::Memory(60)))).unwrap();
        let mut alone = pin!(admission.admit(Need::WholeMachine));
        let mut small = pin!(admission.admit(Need::Memory(1)));
        assert!(started(alone.as_mut()).is_none() && started(small.as_mut()).is_none());

        drop(first);
        let alone = started(alone).unwrap();
        assert!(started(small.as_mut()).is_none());
        drop(alone);
        assert!(started(small).is_some());
        assert!(started(pin!(admission.admit(Need::Memory(1000)))).is_some(), "too large still runs, alone");
    }

    #[test]
    fn slots_can_be_added_and_a_place_given_up() {
        let admission = Admission::new(1, 100);
        let _first = started(pin!(admission.admit(Need::Memory(1)))).unwrap();
        assert!(started(pin!(admission.admit(Need::Memory(1)))).is_none());
        admission.resize(2);
        assert!(started(pin!(admission.admit(Need::Memory(1)))).is_some());
    }
}
