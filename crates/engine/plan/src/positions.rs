//! Neutral positions: what a unit's debug information has in place of lines, names and checksums.
//!
//! A comment moves every line below it, and must not change a key. But LLVM merges the locations of
//! instructions by comparing their lines. So a unit numbers the lines that it has from 1, file by file and
//! in their order, and [`Positions`] holds the true ones for the join. Strings are numbered as they come.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::{FixedState, FoldHasher, RandomState};
use indexmap::IndexSet;
use kiln_digest::Digest;
use kiln_ir::{Module, Node, NodeId, Reference, TextId};
use petgraph::unionfind::UnionFind;

/// A neutral string is this and a number. No name in a source has such spaces.
pub const NEUTRAL_TEXT_PREFIX: &str = "kiln text ";

/// The truth behind one unit's neutral positions. Each method gives `None` for what the unit never had.
#[derive(Clone, Debug, Default)]
pub struct Positions {
    lines: Vec<u32>,
    texts: Vec<Arc<[u8]>>,
    /// A short hash of the debug information as the unit has it, so that reports can tell whether that changed.
    pub sketch: u64,
}

impl Positions {
    /// Line 0, which is no line, stands for itself.
    pub fn line(&self, neutral: u64) -> Option<u64> {
        let Some(index) = neutral.checked_sub(1) else { return Some(0) };
        self.lines.get(usize::try_from(index).ok()?).map(|&line| line.into())
    }

    /// A string that is not neutral stands for itself.
    pub fn text<'a>(&'a self, text: &'a [u8]) -> Option<&'a [u8]> {
        let Some(number) = text.strip_prefix(NEUTRAL_TEXT_PREFIX.as_bytes()) else { return Some(text) };
        Some(self.texts.get(str::from_utf8(number).ok()?.parse::<usize>().ok()?)?)
    }

    pub fn checksum(&self, neutral: [u8; 16]) -> Option<[u8; 16]> {
        let digits = self.texts.get(usize::try_from(u128::from_be_bytes(neutral)).ok()?)?;
        Some(u128::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?.to_be_bytes())
    }

    /// LLVM's diagnostics, with the true line in each one's `FILE:LINE:COLUMN: `.
    pub fn in_diagnostics<'a>(&self, diagnostics: &'a [u8]) -> Cow<'a, [u8]> {
        if self.lines.is_empty() {
            return diagnostics.into();
        }
        let restore = |message: &[u8]| {
            let mut fields: Vec<&[u8]> = message.split(|&byte| byte == b':').collect();
            let number = |field: &[u8]| str::from_utf8(field).ok()?.parse::<u64>().ok();
            let (at, neutral) = fields.windows(3).enumerate().skip(1).find_map(|(at, place)| {
                number(place[1]).filter(|_| place[2].starts_with(b" "))?;
                Some((at, number(place[0])?))
            })?;
            let line = self.line(neutral)?.to_string();
            fields[at] = line.as_bytes();
            Some(fields.join(&b':'))
        };
        let messages = diagnostics.split_inclusive(|&byte| byte == b'\n');
        messages.flat_map(|message| restore(message).unwrap_or_else(|| message.to_vec())).collect()
    }
}

/// Gives one unit's neutral positions.
pub struct Neutraliser<'a> {
    /// For each file, by its content, the number of its group.
    groups: HashMap<Option<Digest>, usize>,
    /// Each line with its file's group, in order.
    lines: Vec<(usize, u32)>,
    texts: IndexSet<&'a Arc<[u8]>, RandomState>,
    sketch: FoldHasher<'static>,
}

fn file_of(module: &Module, node: &Node) -> Option<Digest> {
    let of_scope = |scope: NodeId| module.node(scope).place.file;
    module.node(node.place.file.or_else(|| of_scope(node.place.scope?))?).content
}

impl<'a> Neutraliser<'a> {
    /// `nodes` are all the unit's, or at least those that are placed. `None` if one may hide a line.
    pub fn new(nodes: impl Iterator<Item = (&'a Module, &'a Node)>) -> Option<Self> {
        let mut files: IndexSet<Option<Digest>, RandomState> = IndexSet::default();
        let (mut lines, mut neighbours) = (Vec::new(), Vec::new());
        let mut sketch = FixedState::default().build_hasher();
        for (module, node) in nodes.filter(|(_, node)| node.is_placed) {
            if node.place.is_unknown {
                return None;
            }
            sketch.write(node.template.digest().as_bytes());
            let file = files.insert_full(file_of(module, node)).0;
            lines.extend(node.template.references().iter().filter_map(|reference| match *reference {
                Reference::Line(line) => Some((file, line)),
                _ => None,
            }));
            if let Some(scope) = node.place.scope.filter(|_| node.place.file.is_some()) {
                neighbours.push((file, files.insert_full(file_of(module, module.node(scope))).0));
            }
        }
        // LLVM compares the lines within a function, whatever their files. Those files are numbered as one.
        let mut groups = UnionFind::new(files.len());
        neighbours.into_iter().for_each(|(one, other)| _ = groups.union(one, other));
        let groups = groups.into_labeling();
        lines.iter_mut().for_each(|(file, _)| *file = groups[*file]);
        lines.sort_unstable();
        lines.dedup();
        Some(Self {
            groups: files.into_iter().zip(groups).collect(),
            lines,
            texts: IndexSet::default(),
            sketch,
        })
    }

    /// `line` is one of `node`'s.
    pub fn line(&mut self, module: &Module, node: &Node, line: u32) -> usize {
        let wanted = (self.groups[&file_of(module, node)], line);
        let neutral = self.lines.partition_point(|&other| other < wanted) + 1;
        self.sketch.write_usize(neutral);
        neutral
    }

    pub fn text(&mut self, module: &'a Module, text: TextId) -> String {
        format!("\"{NEUTRAL_TEXT_PREFIX}{}\"", self.texts.insert_full(module.text(text)).0)
    }

    pub fn checksum(&mut self, module: &'a Module, digits: TextId) -> String {
        format!("\"{:032x}\"", self.texts.insert_full(module.text(digits)).0)
    }

    pub fn finish(self) -> Positions {
        let lines = self.lines.into_iter().map(|(_, line)| line).collect();
        Positions { lines, texts: self.texts.into_iter().cloned().collect(), sketch: self.sketch.finish() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_line_of_a_diagnostics_place_is_restored() {
        let positions = Positions { lines: vec![40, 700], ..Positions::default() };
        let neutral = "ld.lld: warning: a:1/b.c:2:1: 1:2: x\n<unknown>:0:0: y\nsize (2) exceeds: 1\n";
        let restored = positions.in_diagnostics(neutral.as_bytes());
        assert_eq!(str::from_utf8(&restored).unwrap(), neutral.replace("c:2:", "c:700:"));
    }
}
