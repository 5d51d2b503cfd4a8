//! Lets jobs start, in order, when there is a slot for them and memory enough.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use tokio::sync::Notify;

use crate::lock;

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

pub struct Admission {
    state: Mutex<State>,
    memory: u64,
    changed: Notify,
}

#[derive(Default)]
struct State {
    slots: usize,
    running: usize,
    reserved: u64,
    line: VecDeque<u64>,
    next_ticket: u64,
}

/// A place in the line, and then a slot. Dropping it gives up either.
pub struct Slot<'a> {
    admission: &'a Admission,
    ticket: u64,
    reserved: Option<u64>,
}

impl Admission {
    pub fn new(slots: usize, memory: u64) -> Self {
        Self {
            state: State { slots, ..State::default() }.into(),
            memory: memory.max(1),
            changed: Notify::new(),
        }
    }

    pub fn slots(&self) -> usize {
        lock(&self.state).slots
    }

    pub fn resize(&self, slots: usize) {
        lock(&self.state).slots = slots;
        self.changed.notify_waiters();
    }

    pub async fn admit(&self, need: Need) -> Slot<'_> {
        let memory = match need {
            Need::Memory(memory) => memory.min(self.memory),
            Need::WholeMachine => self.memory,
        };
        let mut slot = Slot { admission: self, ticket: lock(&self.state).join(), reserved: None };
        loop {
            let changed = self.changed.notified();
            if lock(&self.state).start(slot.ticket, memory, self.memory) {
                slot.reserved = Some(memory);
                self.changed.notify_waiters();
                return slot;
            }
            changed.await;
        }
    }
}

impl State {
    fn join(&mut self) -> u64 {
        self.next_ticket += 1;
        self.line.push_back(self.next_ticket);
        self.next_ticket
    }

    fn start(&mut self, ticket: u64, memory: u64, budget: u64) -> bool {
        let fits = self.running < self.slots && memory <= budget - self.reserved;
        if !fits || self.line.front() != Some(&ticket) {
            return false;
        }
        self.line.pop_front();
        self.running += 1;
        self.reserved += memory;
        true
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.admission.state);
        match self.reserved {
            Some(memory) => (state.running, state.reserved) = (state.running - 1, state.reserved - memory),
            None => state.line.retain(|&ticket| ticket != self.ticket),
        }
        self.admission.changed.notify_waiters();
    }
}

/// Three quarters of the machine's memory, or of the tightest control group round this process.
pub fn default_memory() -> u64 {
    let system = rustix::system::sysinfo();
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = Path::new(groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default());
    let limit = |group: &Path| {
        fs::read_to_string(Path::new("/sys/fs/cgroup").join(group).join("memory.max"))
            .ok()?
            .trim()
            .parse()
            .ok()
    };
    group.ancestors().filter_map(limit).fold(system.totalram * u64::from(system.mem_unit), u64::min) / 4 * 3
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
