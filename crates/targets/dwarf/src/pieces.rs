//! Finds the entries that can move to another unit, and gives equal ones equal identities.
//!
//! A *piece* is a type, a namespace, or a function without code, with its members or variables. A type or a
//! function inside it is a piece of its own, because LLVM lists only those that the object uses: a class is the
//! same class whichever of them it has.

use gimli::DwTag;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use xxhash_rust::xxh3::xxh3_128;

use crate::encode::Encode;
use crate::entry::{Described, EntryId, Value};

pub type Identity = u128;

pub struct Piece {
    pub identity: Identity,
    /// Its head, and then the others in order.
    pub entries: Vec<EntryId>,
}

/// One object's.
pub struct Pieces {
    /// Each comes after the one that it is in.
    pub all: Vec<Piece>,
    /// For each entry that can move, its piece and its place in that.
    pub of: Vec<Option<(usize, usize)>>,
}

fn starts_piece(tag: DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_array_type
            | gimli::DW_TAG_atomic_type
            | gimli::DW_TAG_base_type
            | gimli::DW_TAG_class_type
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_enumeration_type
            | gimli::DW_TAG_namespace
            | gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_ptr_to_member_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_rvalue_reference_type
            | gimli::DW_TAG_structure_type
            | gimli::DW_TAG_subprogram
            | gimli::DW_TAG_subroutine_type
            | gimli::DW_TAG_template_alias
            | gimli::DW_TAG_typedef
            | gimli::DW_TAG_union_type
            | gimli::DW_TAG_unspecified_type
            | gimli::DW_TAG_volatile_type
    )
}

impl Pieces {
    /// `number` tells this object from the others.
    pub fn new(object: &Described<'_>, number: usize) -> Self {
        let mut pieces = Self::find(object);
        pieces.identify(object, number);
        pieces
    }

    fn find(object: &Described<'_>) -> Self {
        let mut pieces = Self { all: Vec::new(), of: vec![None; object.entries.len()] };
        let is_bound = |id| {
            let is_bound = |value: &Value<'_>| {
                matches!(value, Value::Bound { .. } | Value::LineTable | Value::StringOffsets)
            };
            object.pin(id).is_some() || object.attributes_of(id).iter().any(|one| is_bound(&one.value))
        };
        for (id, entry) in object.entries.iter().enumerate() {
            let Some(parent) = entry.parent else { continue };
            let is_in_namespace = object.entries[parent].tag == gimli::DW_TAG_namespace;
            let is_outermost =
                object.entries[parent].parent.is_none() || (is_in_namespace && pieces.of[parent].is_some());
            // What stays in a namespace gets a copy of it.
            let end = if entry.tag == gimli::DW_TAG_namespace { id + 1 } else { entry.end };
            let piece = match pieces.of[parent] {
                _ if is_outermost && (!starts_piece(entry.tag) || (id..end).any(is_bound)) => continue,
                None if !is_outermost => continue,
                Some((piece, _)) if !starts_piece(entry.tag) => piece,
                _ => {
                    pieces.all.push(Piece { identity: 0, entries: Vec::new() });
                    pieces.all.len() - 1
                }
            };
            pieces.of[id] = Some((piece, pieces.all[piece].entries.len()));
            pieces.all[piece].entries.push(id);
        }
        pieces
    }

    fn identify(&mut self, object: &Described<'_>, number: usize) {
        let (mut graph, mut targets, mut text) = (DiGraph::<(), ()>::new(), Vec::new(), Vec::new());
        graph.reserve_nodes(self.all.len());
        self.all.iter().for_each(|_| _ = graph.add_node(()));
        for piece in 0..self.all.len() {
            text.clear();
            let own = self.describe(object, number, piece, &mut text);
            self.all[piece].identity = xxh3_128(&text);
            own.iter()
                .for_each(|&target| _ = graph.add_edge(NodeIndex::new(piece), NodeIndex::new(target), ()));
            targets.push(own);
        }
        // Each comes after those that it refers to.
        for cycle in kosaraju_scc(&graph) {
            self.settle(&cycle, &targets, &mut text);
        }
    }

    /// Writes all of a piece but which other pieces it refers to, and returns those.
    fn describe(&self, object: &Described<'_>, number: usize, piece: usize, out: &mut Vec<u8>) -> Vec<usize> {
        let mut targets = Vec::new();
        let bytes = |out: &mut Vec<u8>, bytes: &[u8]| {
            out.unsigned(bytes.len() as u64);
            out.extend_from_slice(bytes);
        };
        let mut refer = |out: &mut Vec<u8>, target: EntryId| match self.of[target] {
            Some((other, place)) => {
                out.push(u8::from(other == piece));
                out.offset(place);
                targets.extend((other != piece).then_some(other));
            }
            None if object.entries[target].parent.is_none() => {
                out.extend([2, object.unit_of(target).version as u8]);
                let language = object.attributes_of(target).iter().find_map(|one| match one.value {
                    Value::Constant(code) if one.name == gimli::DW_AT_language => Some(code),
                    _ => None,
                });
                bytes(out, language.unwrap_or_default());
            }
            // An entry that stays is like no other.
            None => {
                out.push(3);
                [number, target].into_iter().for_each(|index| out.offset(index));
            }
        };
        for &id in &self.all[piece].entries {
            let (entry, attributes) = (&object.entries[id], object.attributes_of(id));
            out.extend([entry.tag.0, attributes.len() as u16].map(u16::to_le_bytes).as_flattened());
            entry.parent.into_iter().for_each(|parent| refer(out, parent));
            for attribute in attributes {
                out.unsigned(attribute.name.0.into());
                let mut kind = |form: gimli::DwForm| out.unsigned(form.0.into());
                match attribute.value {
                    Value::Text(text) => {
                        kind(gimli::DW_FORM_string);
                        bytes(out, text);
                    }
                    Value::Entry(target) => {
                        kind(gimli::DW_FORM_ref_addr);
                        refer(out, target);
                    }
                    Value::Line(line) => out.unsigned(line),
                    Value::File(file) => {
                        let file = &object.unit_of(id).lines.files[file];
                        bytes(out, &file.directory_from(b"").unwrap_or_default());
                        bytes(out, file.name);
                    }
                    Value::Implicit(value) => {
                        kind(attribute.form);
                        out.signed(value);
                    }
                    Value::Constant(value) => {
                        kind(attribute.form);
                        bytes(out, value);
                    }
                    Value::Bound { .. } | Value::LineTable | Value::StringOffsets => {}
                }
            }
        }
        targets
    }

    /// Folds into the identities of pieces that refer to each other those of all that they refer to.
    ///
    /// Each round tells more of them apart. Once one tells no more, its identities together say what each kind
    /// of piece holds and which kinds it refers to, which is all that there is to say.
    fn settle(&mut self, cycle: &[NodeIndex], targets: &[Vec<usize>], text: &mut Vec<u8>) {
        let mut fold = |own: Identity, others: &mut dyn Iterator<Item = Identity>| {
            text.clear();
            others.chain([own]).for_each(|identity| text.extend_from_slice(&identity.to_le_bytes()));
            xxh3_128(text)
        };
        let mut next = |all: &[Piece], piece: usize| {
            fold(all[piece].identity, &mut targets[piece].iter().map(|&target| all[target].identity))
        };
        if let [only] = cycle {
            self.all[only.index()].identity = next(&self.all, only.index());
            return;
        }
        let mut kinds = Vec::new();
        loop {
            let mut finer: Vec<Identity> = cycle.iter().map(|piece| next(&self.all, piece.index())).collect();
            cycle
                .iter()
                .zip(&finer)
                .for_each(|(piece, &identity)| self.all[piece.index()].identity = identity);
            finer.sort_unstable();
            finer.dedup();
            if std::mem::replace(&mut kinds, finer).len() == kinds.len() {
                break;
            }
        }
        let whole = fold(0, &mut kinds.into_iter());
        for piece in cycle {
            let piece = &mut self.all[piece.index()];
            piece.identity = fold(piece.identity, &mut [whole].into_iter());
        }
    }
}
