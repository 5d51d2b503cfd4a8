//! What the user should hear when workers on demand fail: once, and not with every link.

use std::sync::Mutex;

use crate::sync::lock;

#[derive(Default)]
pub struct Notice(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Nothing,
    Waiting(String),
    Told,
}

impl Notice {
    /// A line for a link's note. There is no other until a worker has served again.
    pub fn take(&self) -> Option<String> {
        let mut state = lock(&self.0);
        let State::Waiting(line) = &mut *state else { return None };
        let line = std::mem::take(line);
        *state = State::Told;
        Some(line)
    }

    /// The log gets every problem.
    pub(super) fn report(&self, problem: String) {
        tracing::warn!("{problem}");
        let mut state = lock(&self.0);
        if matches!(*state, State::Nothing) {
            *state = State::Waiting(problem);
        }
    }

    pub(super) fn note_recovery(&self) {
        let mut state = lock(&self.0);
        if matches!(*state, State::Told) {
            *state = State::Nothing;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_is_told_once_until_it_has_been_mended() {
        let notice = Notice::default();
        let after = |problem: &str| {
            notice.report(problem.into());
            notice.take()
        };
        assert_eq!([after("first"), after("second")], [Some("first".into()), None]);
        notice.note_recovery();
        assert_eq!([notice.take(), after("third")], [None, Some("third".into())]);
    }
}
