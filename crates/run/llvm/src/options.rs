//! LLVM's options are global, so they decide which tasks one process can take.

use kiln_job::{LibraryTask, PRINT_CLOBBERS};

/// Those that a process has been given.
pub struct Options {
    /// Whether it can switch [`PRINT_CLOBBERS`], which changes no code, on and off.
    switches: bool,
    lasting: Option<Vec<String>>,
    prints_clobbers: bool,
}

impl Options {
    pub fn new(switches: bool) -> Self {
        Self { switches, lasting: None, prints_clobbers: false }
    }

    pub fn switches(&self) -> bool {
        self.switches
    }

    pub fn prints_clobbers(&self) -> bool {
        self.prints_clobbers
    }

    pub fn suit(&self, task: &LibraryTask) -> bool {
        match (task, &self.lasting) {
            (LibraryTask::Lower { options, .. }, Some(lasting)) => self.that_last(options).eq(lasting),
            _ => true,
        }
    }

    /// For a task that they suit. Returns the words that LLVM must read before it.
    pub fn adopt(&mut self, task: &LibraryTask) -> Option<Vec<String>> {
        let LibraryTask::Lower { options, .. } = task else { return None };
        let prints = options.iter().any(|option| option == PRINT_CLOBBERS);
        let has_switched = std::mem::replace(&mut self.prints_clobbers, prints) != prints;
        if self.lasting.is_some() {
            return has_switched.then(|| vec![format!("{PRINT_CLOBBERS}={prints}")]);
        }
        self.lasting = Some(self.that_last(options).cloned().collect());
        Some(options.clone())
    }

    fn that_last<'a>(&self, options: &'a [String]) -> impl Iterator<Item = &'a String> {
        options.iter().filter(|option| !(self.switches && *option == PRINT_CLOBBERS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(options: &[&str]) -> LibraryTask {
        let (cpu, features, passes) = Default::default();
        let options = options.iter().map(|&option| option.into()).collect();
        LibraryTask::Lower { cpu, features, passes, codegen_level: None, options }
    }

    #[test]
    fn only_the_lists_of_clobbers_are_switched_and_only_where_that_is_known_to_work() {
        let (plain, printing) = (task(&["-a"]), task(&["-a", PRINT_CLOBBERS]));
        for switches in [false, true] {
            let mut options = Options::new(switches);
            assert_eq!(options.adopt(&printing).unwrap(), ["-a", PRINT_CLOBBERS]);
            assert_eq!(options.adopt(&printing), None);
            assert_eq!(options.suit(&plain), switches);
            assert!(options.suit(&LibraryTask::Disassemble) && !options.suit(&task(&["-b", PRINT_CLOBBERS])));
        }
        let mut options = Options::new(true);
        assert_eq!(options.adopt(&plain).unwrap(), ["-a"]);
        assert_eq!(options.adopt(&printing).unwrap(), ["-print-regusage=true"]);
        assert_eq!(options.adopt(&LibraryTask::Disassemble), None);
        assert_eq!(options.adopt(&plain).unwrap(), ["-print-regusage=false"]);
    }
}
