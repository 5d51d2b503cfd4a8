//! The comparisons can fail: each of these spoils a stock link, and is caught.

use kiln_harness::{Case, Grid, code_objects, execution_faults, faults, sandbox};
use object::{Object, ObjectSection, ObjectSymbol};

/// A case's stock code object, in the file `right`.
struct Subject(Case);

impl Subject {
    fn new(case: &str, variant: &str) -> Self {
        let subject = Self(Case::new(sandbox!(), case, variant));
        subject.0.sandbox.write("right", subject.link());
        subject
    }

    fn link(&self) -> Vec<u8> {
        self.0.sandbox.run(&self.0.link_line("app"));
        code_objects(&self.0.sandbox.path("app")).remove(0)
    }

    fn right(&self) -> Vec<u8> {
        self.0.sandbox.read("right")
    }

    fn edited(&self, file: &str, from: &str, to: &str) -> Vec<u8> {
        self.0.edit(file, from, to);
        let bytes = self.link();
        self.0.edit(file, to, from);
        bytes
    }

    /// With `change` made to the bytes from a symbol on.
    fn patched(&self, symbol: &str, change: impl FnOnce(&mut [u8])) -> Vec<u8> {
        let mut bytes = self.right();
        let file = object::File::parse(&*bytes).unwrap();
        let symbol = file.symbol_by_name(symbol).unwrap();
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        let offset = section.file_range().unwrap().0 + symbol.address() - section.address();
        change(&mut bytes[offset as usize..]);
        bytes
    }

    #[track_caller]
    fn reading_finds(&self, wrong: &[u8], expected: &str) {
        let sandbox = &self.0.sandbox;
        let found = faults(&sandbox.path("right"), &sandbox.write("wrong", wrong)).faults;
        assert!(found.iter().any(|fault| fault.contains(expected)), "{expected:?} is not in {found:#?}");
    }

    #[track_caller]
    fn running_finds(&self, wrong: &[u8], expected: &str) {
        let sandbox = &self.0.sandbox;
        let found = execution_faults(&sandbox.path("right"), &sandbox.write("wrong", wrong), Grid::LOPSIDED);
        assert!(
            found.as_ref().is_some_and(|fault| fault.contains(expected)),
            "{expected:?} is not in {found:?}"
        );
    }
}

/// Sets every small number that has `key` in the metadata.
fn set_metadata(bytes: &mut [u8], key: &str, value: u8) {
    for at in key.len()..bytes.len() {
        if bytes[..at].ends_with(key.as_bytes()) && bytes[at] < 0x80 {
            bytes[at] = value;
        }
    }
}

#[test]
fn a_kernel_that_reserves_too_little() {
    let subject = Subject::new("dispatch_table", "hip19");
    let descriptor = "_Z3runILb0EEvPi.kd";

    let few_registers = subject.patched(descriptor, |bytes| bytes[48] &= !0x3f);
    subject.reading_finds(&few_registers, "disagree on its VGPRs");
    subject.reading_finds(&few_registers, "it reserves 8 VGPRs, but `_Z8positioni` uses 32");
    subject.running_finds(&few_registers, "is not reserved");

    let no_lds = subject.patched(descriptor, |bytes| bytes[..4].fill(0));
    subject.reading_finds(&no_lds, "disagree on its LDS");

    let no_group_z = subject.patched(descriptor, |bytes| bytes[53] &= !2);
    subject.running_finds(&no_group_z, "run<false>");
}

#[test]
fn the_same_instructions_with_fewer_resources() {
    let subject = Subject::new("dispatch_tree", "hip19");
    let mut bytes = subject.right();
    set_metadata(&mut bytes, ".sgpr_count", 8);
    subject.reading_finds(&bytes, "the same code reserves 8 SGPRs");

    let short_stack =
        subject.patched("_Z10whole_treePi.kd", |bytes| bytes[4..8].copy_from_slice(&[160, 0, 0, 0]));
    subject.running_finds(&short_stack, "outside the stack");
}

#[test]
fn another_interface() {
    let subject = Subject::new("cross_file_calls", "hip19");
    let edited = |from, to| subject.edited("kernels.hip", from, to);
    subject.reading_finds(&edited("void first", "void renamed"), "kernel `first(int*)` is missing");
    subject
        .reading_finds(&edited("void first", "__launch_bounds__(64) void first"), "largest work-group size");
    subject.reading_finds(
        &edited("out[0] = twice(out[5])", "RESERVE_REGISTERS(); out[0] = twice(out[5])"),
        "occupancy fell from 8 to 4",
    );

    let mut bytes = subject.right();
    set_metadata(&mut bytes, ".size", 2);
    subject.reading_finds(&bytes, "its arguments changed");
}

#[test]
fn other_constants() {
    let subject = Subject::new("constant_tables", "hip19");
    let wrong = subject.edited("tables.hip", "5, 7}", "5, 9}");
    subject.reading_finds(&wrong, "refers to other bytes");
    let wrong = subject.edited("tables.hip", "\"abc\"", "\"abd\"");
    subject.reading_finds(&wrong, "refers to other bytes");
    subject.running_finds(&wrong, "spells");
}

#[test]
fn a_variable_that_exists_twice() {
    let subject = Subject::new("variables_exist_once", "hip19");
    let copy = "static volatile int copy; out[2] = *(int*)opaque(&copy);";
    let wrong = subject.edited("reader.hip", "out[2] = function_static();", copy);
    subject.running_finds(&wrong, "reader");
}

#[test]
fn a_callee_with_another_lds_address() {
    let subject = Subject::new("lds_in_callees", "hip22 -flto-partitions=1");
    let wrong =
        subject.edited("callees.hip", "large_tile()[96 + thread_id()]", "large_tile()[32 + thread_id()]");
    subject.running_finds(&wrong, "a launch gave");
}

#[test]
fn several_metadata_notes() {
    let subject = Subject::new("cross_file_calls", "hip22 -flto-partitions=1");
    let partitioned = Subject::new("cross_file_calls", "hip22");
    subject.reading_finds(&partitioned.right(), "metadata notes");
}
