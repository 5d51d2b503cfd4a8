//! Makes the stock link's warnings out of the units'.
//!
//! The stock link warns once for each place in its code. A split link may hold a function in several
//! units, each of which then warns, and most warnings don't say which function they are about. So a
//! warning that several units give is either one warning, or one for each. It is one for each if no
//! function that they share can be its cause.
//!
//! A stock link in partitions makes copies too, and repeats their warnings. The count here is that of one
//! partition: the others depend on a search in the back end, and tell the user nothing.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kiln_plan::{Plan, UnitId, UnitSource};
use kiln_reason::Reason;
use object::{Object, ObjectSymbol, SymbolKind};

use crate::linking::MISSED_TRANSFORMATION;

const MARKED_CALL: &str = "marked \"dontcall-warn\"";

/// Parts of the warnings that are one line long, and say the same of a function in any module. From
/// llvm/lib/IR/DiagnosticInfo.cpp.
const KNOWN: [&str; 3] = [MARKED_CALL, ") exceeds limit (", MISSED_TRANSFORMATION];

/// LLVM says unasked why it can't vectorise a loop that a pragma marks, as `omp simd` does, and then warns of that
/// loop. Only its programs print the remark, so it is left out by every method. From LoopVectorizationLegality.cpp.
fn is_remark(line: &str) -> bool {
    line.contains(": loop not vectorized: ") && !line.contains("warning: ") && !line.contains("error: ")
}

/// The units that have something, in order.
type Holders = Vec<UnitId>;

/// `diagnostics` and `objects` are each unit's. `also_known` adds to [`KNOWN`].
pub fn merge(
    plan: &Plan,
    sources: &[UnitSource],
    diagnostics: &[Vec<u8>],
    objects: &[Bytes],
    also_known: &[&str],
) -> Result<Vec<u8>, Reason> {
    let texts: Vec<_> = diagnostics.iter().map(|text| String::from_utf8_lossy(text)).collect();
    let warnings: Vec<Vec<&str>> =
        texts.iter().map(|text| text.lines().filter(|line| !is_remark(line)).collect()).collect();
    let is_known = |line: &str| KNOWN.iter().chain(also_known).any(|part| line.contains(part));
    if let Some(unknown) = warnings.iter().flatten().find(|line| !is_known(line)) {
        return Err(Reason::UnknownWarning { warning: format!("{unknown:.200}") });
    }
    if warnings.iter().all(Vec::is_empty) {
        return Ok(Vec::new());
    }
    let shared = shared_functions(plan, sources, objects)?;
    let lines = count(&warnings, &shared, &plan.callers_of_marked_functions())?;
    Ok(lines.iter().flat_map(|&line| [line, "\n"]).collect::<String>().into_bytes())
}

/// The functions that several units hold. One that was inlined is part of its callers.
fn shared_functions(
    plan: &Plan,
    sources: &[UnitSource],
    objects: &[Bytes],
) -> Result<BTreeMap<String, Holders>, Reason> {
    let mut holders: BTreeMap<String, Holders> = BTreeMap::new();
    for (unit, (source, object)) in sources.iter().zip(objects).enumerate() {
        let object = object::File::parse(&object[..])
            .map_err(|error| Reason::UnreadableObject { why: error.to_string() })?;
        let stand_ins: BTreeSet<&[u8]> =
            source.callees.iter().map(|callee| callee.name.trim_start_matches('@').as_bytes()).collect();
        let functions = object.symbols().filter(|s| s.kind() == SymbolKind::Text && s.is_definition());
        let names = functions.filter_map(|symbol| symbol.name_bytes().ok());
        for name in names.filter(|name| !stand_ins.contains(name)) {
            let name = String::from_utf8_lossy(&source.renaming.apply(name)).into_owned();
            holders.entry(name).or_default().push(unit);
        }
    }
    // The others are the back end's own.
    let defined = plan.all_ingredients().filter(|ingredient| ingredient.global.contents().is_some());
    let defined: BTreeSet<&str> = defined.map(|ingredient| &*ingredient.global.name).collect();
    holders.retain(|name, units| units.len() > 1 && defined.contains(&**name));
    Ok(holders)
}

fn count<'a>(
    warnings: &[Vec<&'a str>],
    shared: &BTreeMap<String, Holders>,
    callers_of_marked: &BTreeSet<&str>,
) -> Result<Vec<&'a str>, Reason> {
    let given =
        || warnings.iter().enumerate().flat_map(|(unit, lines)| lines.iter().map(move |&line| (unit, line)));
    let mut givers: BTreeMap<&str, BTreeSet<UnitId>> = BTreeMap::new();
    for (unit, line) in given() {
        givers.entry(line).or_default().insert(unit);
    }
    // For each warning that counts once, the unit whose word is taken.
    let mut speakers: BTreeMap<&str, UnitId> = BTreeMap::new();
    for (&line, givers) in &givers {
        let all_give = |holders: &Holders| holders.iter().all(|unit| givers.contains(unit));
        let can_cause = |name: &str| !line.contains(MARKED_CALL) || callers_of_marked.contains(name);
        let doubt = match named_function(line).map(|name| shared.get_key_value(name)) {
            Some(Some((_, holders))) if all_give(holders) => {
                speakers.insert(line, holders[0]);
                None
            }
            Some(copied) => copied,
            None => shared.iter().find(|(name, holders)| all_give(holders) && can_cause(name)),
        };
        if let Some((function, _)) = doubt {
            return Err(Reason::WarningInCopies { function: function.as_str().into() });
        }
    }
    let counted = given().filter(|(unit, line)| speakers.get(line).is_none_or(|speaker| speaker == unit));
    Ok(counted.map(|(_, line)| line).collect())
}

fn named_function(warning: &str) -> Option<&str> {
    let (_, rest) = ["function '", " in '"].into_iter().find_map(|start| warning.split_once(start))?;
    Some(rest.split_once('\'')?.0).filter(|_| !warning.contains(MARKED_CALL))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: &str = "stack frame size (80) exceeds limit (8) in function 'copied'";
    const LOOP: &str = "loop not unrolled";
    const CALL: &str = "call to copied marked \"dontcall-warn\"";

    /// The first two units hold `copied`.
    fn merged(warnings: &[&[&'static str]], callers: &[&str]) -> Result<Vec<&'static str>, Reason> {
        let warnings: Vec<_> = warnings.iter().map(|lines| lines.to_vec()).collect();
        count(&warnings, &[("copied".into(), vec![0, 1])].into(), &callers.iter().copied().collect())
    }

    fn unsure() -> Result<Vec<&'static str>, Reason> {
        Err(Reason::WarningInCopies { function: "copied".into() })
    }

    #[test]
    fn a_warning_that_names_a_copied_function_counts_once_if_the_copies_agree() {
        assert_eq!(merged(&[&[FRAME], &[FRAME]], &[]), Ok(vec![FRAME]));
        assert_eq!(merged(&[&[FRAME], &[]], &[]), unsure());
    }

    #[test]
    fn a_warning_with_no_name_counts_each_time_unless_a_copy_may_be_its_cause() {
        assert_eq!(merged(&[&[LOOP, LOOP], &[], &[LOOP]], &[]), Ok(vec![LOOP; 3]));
        assert_eq!(merged(&[&[LOOP], &[LOOP]], &[]), unsure());
        assert_eq!(merged(&[&[CALL], &[CALL]], &[]), Ok(vec![CALL; 2]));
        assert_eq!(merged(&[&[CALL], &[CALL]], &["copied"]), unsure());
    }
}
