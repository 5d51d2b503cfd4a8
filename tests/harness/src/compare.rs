//! Judges kiln's output against the stock link's.

use std::path::Path;

use kiln_codeobject::Vendor;
use kiln_inspect::{Comparison, DeviceCode, Found};

use crate::disassembly::disassemble;
use crate::machine::{self, Grid, Observation};
use crate::{outside_readers, references, reservations};

/// The one target that the machine runs.
const RUNNABLE: &str = "gfx90a";

#[track_caller]
fn find(path: &Path) -> Found {
    kiln_inspect::find(path).unwrap_or_else(|error| panic!("{error:#}"))
}

#[track_caller]
fn read(found: &Found) -> Vec<DeviceCode<'_>> {
    found.read().unwrap_or_else(|error| panic!("{error:#}"))
}

/// The bytes of each code object in a file of any kind.
#[track_caller]
pub fn code_objects(path: &Path) -> Vec<Vec<u8>> {
    find(path).code_objects.iter().map(|embedded| embedded.bytes.to_vec()).collect()
}

/// Fails the test on any of the [`faults`].
#[track_caller]
pub fn compare(stock: &Path, ours: &Path) -> Comparison {
    let comparison = faults(stock, ours);
    assert!(comparison.faults.is_empty(), "the links differ:\n  {}", comparison.faults.join("\n  "));
    comparison
}

/// What `kiln verify` finds, and what takes longer to find.
#[track_caller]
pub fn faults(stock: &Path, ours: &Path) -> Comparison {
    let (stock, ours) = (find(stock), find(ours));
    let (stock, ours) = (read(&stock), read(&ours));
    let mut comparison = kiln_inspect::compare(&stock, &ours);
    for ours in ours.iter().filter(|ours| stock.iter().all(|stock| stock.bytes != ours.bytes)) {
        let Some(stock) = stock.iter().find(|stock| stock.object.target == ours.object.target) else {
            continue;
        };
        let mut faults = references::faults(stock, ours);
        faults.extend(outside_readers::debug_faults(stock, ours));
        if ours.object.vendor == Vendor::Amd {
            let mut wrong = reservations::faults(ours, &disassemble(ours.bytes));
            if !wrong.is_empty() {
                let inherited = reservations::faults(stock, &disassemble(stock.bytes));
                wrong.retain(|fault| !inherited.contains(fault));
            }
            faults.extend(wrong);
            faults.extend(outside_readers::comgr_faults(ours));
            if ours.object.metadata_notes != 1 {
                faults.push(format!("it has {} metadata notes", ours.object.metadata_notes));
            }
        }
        comparison.faults.extend(faults.iter().map(|fault| format!("{}: {fault}", ours.object.target)));
    }
    comparison
}

/// Runs a file's gfx90a kernels on the machine. `noise` seeds all that they should not depend on.
#[track_caller]
pub fn execute(path: &Path, grid: Grid, noise: u64) -> Result<Vec<Observation>, String> {
    let found = find(path);
    let all = read(&found);
    let code = all.iter().find(|code| code.object.target.starts_with(RUNNABLE)).expect("code for gfx90a");
    machine::run(code, &disassemble(code.bytes), grid, noise)
}

/// Runs both links' kernels, and returns the first difference in what they do.
#[track_caller]
pub fn execution_faults(stock: &Path, ours: &Path, grid: Grid) -> Option<String> {
    let expected = execute(stock, grid, 1).unwrap_or_else(|why| panic!("the stock link does not run: {why}"));
    assert!(expected.iter().any(|launch| !launch.written.is_empty()), "no kernel writes to its buffer");
    let found = match execute(ours, grid, 2) {
        Ok(found) => found,
        Err(why) => return Some(format!("running {why}")),
    };
    let (expected, found) = expected.iter().zip(&found).find(|(expected, found)| expected != found)?;
    Some(format!("a launch gave\n    {found:?}\n  in place of\n    {expected:?}"))
}

/// Reads a file as far as `kiln verify` does.
pub fn read_everything(path: &Path) -> Result<Comparison, String> {
    let found = kiln_inspect::find(path).map_err(|error| error.to_string())?;
    let code = found.read().map_err(|error| error.to_string())?;
    Ok(kiln_inspect::compare(&code, &code))
}
