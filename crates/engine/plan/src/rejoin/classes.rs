//! Which versions of a symbol are equal.
//!
//! Two are if their text is, and so is all that they refer to. Functions can refer to each other, so versions
//! with equal text start in one class, and classes are parted until none changes.

use std::borrow::Cow;
use std::cell::RefCell;

use foldhash::{HashMap, HashSet};
use kiln_digest::{Digest, KeyBuilder};
use kiln_ir::{GlobalId, Kind, Linkage, Module, Use};
use rayon::prelude::*;

use super::versions::{Version, Versions};
use crate::write::sink::{Mode, Origins, Sink};

/// Whether a use means the slice's own version, and not whichever one the joined module has by that name.
///
/// A caller relies on what the optimiser inferred from the body that it saw, unless a linker may replace that.
pub fn means_own_version(versions: &Versions<'_>, target: Version, usage: Use) -> bool {
    let global = versions.global(target);
    let is_exact = global.linkage == Linkage::External && global.function().is_some() && global.is_defined();
    global.linkage.is_local() || (is_exact && usage == Use::Call)
}

/// The class of each definition whose name has several. Any other is alone in its class.
pub fn find(versions: &Versions<'_>) -> HashMap<Version, Digest> {
    let can_be_equal = |&version: &Version| {
        let global = versions.global(version);
        match &global.kind {
            Kind::Function(_) => {
                global.is_defined() && (global.linkage.is_local() || global.linkage == Linkage::External)
            }
            Kind::Variable(variable) => global.linkage.is_local() && variable.constant,
            Kind::Alias(..) | Kind::Used(_) | Kind::Structors(_) => false,
        }
    };
    let groups =
        versions.groups().map(|group| group.iter().copied().filter(can_be_equal).collect::<Vec<_>>());
    let candidates: Vec<Version> = groups.filter(|group| group.len() > 1).flatten().collect();
    let shapes: Vec<_> = candidates.par_iter().map(|&version| shape(versions, version)).collect();

    let mut classes: HashMap<Version, Digest> =
        candidates.iter().zip(&shapes).map(|(&version, (text, _))| (version, *text)).collect();
    let count = |classes: &HashMap<Version, Digest>| classes.values().collect::<HashSet<_>>().len();
    loop {
        let refine = |(version, (_, targets)): (&Version, &(Digest, Vec<Version>))| {
            let mut key = KeyBuilder::new("class");
            key.digest(classes[version]);
            for target in targets {
                match classes.get(target) {
                    Some(&class) => key.digest(class),
                    None => key.number(target.slice as u64).number(target.global.0.into()),
                };
            }
            (*version, key.finish())
        };
        let finer = candidates.iter().zip(&shapes).map(refine).collect();
        if count(&finer) == count(&classes) {
            return classes;
        }
        classes = finer;
    }
}

/// A digest of its text, and the slice's own versions that it refers to. A variable's alignment is left out.
fn shape(versions: &Versions<'_>, version: Version) -> (Digest, Vec<Version>) {
    let (recorder, global) = (Recorder { versions, targets: RefCell::default() }, versions.global(version));
    let mut sink = Sink::new(&recorder, Mode::Fingerprint);
    global.templates().for_each(|template| sink.template(version.slice, template));
    let mut key = KeyBuilder::new("shape");
    key.bytes(versions.name(version)).text(&sink.finish(global.binding(true)));
    key.number(global.variable().map_or(0, |variable| variable.address_space.into()));
    (key.finish(), recorder.targets.into_inner())
}

struct Recorder<'a> {
    versions: &'a Versions<'a>,
    targets: RefCell<Vec<Version>>,
}

impl Origins for Recorder<'_> {
    fn module(&self, index: usize) -> &Module {
        self.versions.slices[index].module
    }

    fn operand(&self, slice: usize, global: GlobalId, usage: Use) -> Cow<'_, str> {
        let target = Version { slice, global };
        let is_own = usage != Use::Debug && means_own_version(self.versions, target, usage);
        self.targets.borrow_mut().extend(is_own.then_some(target));
        format!("{is_own} {}", kiln_ir::escape(self.versions.name(target))).into()
    }
}
