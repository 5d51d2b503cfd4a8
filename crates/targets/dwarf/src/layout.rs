//! Says which unit of the output each entry goes into, and under which other entry.
//!
//! Each source file gets a *shared* unit, which has no code. A piece goes into that of the first file that has it.

use foldhash::HashMap;
use gimli::DwAt;

use crate::entry::{Described, EntryId, Value};
use crate::pieces::{Identity, Pieces};

/// What a shared unit has of the attributes of the unit that it is modelled on.
pub const SHARED_ROOT: [DwAt; 6] = [
    gimli::DW_AT_producer,
    gimli::DW_AT_language,
    gimli::DW_AT_name,
    gimli::DW_AT_comp_dir,
    gimli::DW_AT_stmt_list,
    gimli::DW_AT_str_offsets_base,
];

/// An index into [`Layout::nodes`].
pub type NodeId = usize;

/// An entry of the output.
pub struct Node {
    /// The entry that it is written from, and that one's object.
    pub entry: EntryId,
    pub object: usize,
    pub root: NodeId,
    pub children: Vec<NodeId>,
}

#[derive(Default)]
pub struct Layout {
    pub nodes: Vec<Node>,
    pub shared_roots: Vec<NodeId>,
    pub objects: Vec<Placed>,
}

/// Where one object's entries went.
#[derive(Default)]
pub struct Placed {
    pub roots: Vec<NodeId>,
    /// For each entry, what a reference to it means.
    pub nodes: Vec<NodeId>,
}

#[derive(Default)]
struct Builder<'a> {
    layout: Layout,
    /// By version, and the values of [`SHARED_ROOT`].
    shared_roots: HashMap<(u16, Vec<&'a [u8]>), NodeId>,
    /// The first node of each piece. Its others follow.
    pieces: HashMap<Identity, NodeId>,
    /// A namespace is in every unit that has something in it.
    namespaces: HashMap<(NodeId, Identity), NodeId>,
}

#[derive(Clone, Copy)]
struct Source<'s, 'a> {
    number: usize,
    object: &'s Described<'a>,
    pieces: &'s Pieces,
}

impl Layout {
    pub fn new(objects: &[Described<'_>], pieces: &[Pieces]) -> Self {
        let mut builder = Builder::default();
        for (number, (object, pieces)) in objects.iter().zip(pieces).enumerate() {
            builder.place(Source { number, object, pieces });
        }
        builder.layout
    }
}

impl<'a> Builder<'a> {
    fn place(&mut self, source: Source<'_, 'a>) {
        let Source { object, pieces, .. } = source;
        let (mut placed, mut shared_root) = (Placed::default(), None);
        for (id, entry) in object.entries.iter().enumerate() {
            let node = match (entry.parent, pieces.of[id]) {
                (None, _) => {
                    shared_root = None;
                    placed.roots.push(self.add(source, id, None));
                    placed.roots[entry.unit]
                }
                (Some(parent), None) => {
                    let parent = self.scope(source, &placed, placed.roots[entry.unit], parent);
                    self.add(source, id, Some(parent))
                }
                (Some(parent), Some((piece, 0))) => match self.pieces.get(&pieces.all[piece].identity) {
                    Some(&first) => first,
                    None => {
                        let root = *shared_root.get_or_insert_with(|| self.shared_root(source, id));
                        let first = if entry.tag == gimli::DW_TAG_namespace {
                            self.scope(source, &placed, root, id)
                        } else {
                            let parent = self.scope(source, &placed, root, parent);
                            self.add_piece(source, piece, parent)
                        };
                        self.pieces.insert(pieces.all[piece].identity, first);
                        first
                    }
                },
                (_, Some((piece, place))) => placed.nodes[pieces.all[piece].entries[0]] + place,
            };
            placed.nodes.push(node);
        }
        self.layout.objects.push(placed);
    }

    fn add(&mut self, source: Source<'_, 'a>, entry: EntryId, parent: Option<NodeId>) -> NodeId {
        let nodes = &mut self.layout.nodes;
        let id = nodes.len();
        let root = parent.map_or(id, |parent| nodes[parent].root);
        parent.into_iter().for_each(|parent| nodes[parent].children.push(id));
        nodes.push(Node { entry, object: source.number, root, children: Vec::new() });
        id
    }

    fn add_piece(&mut self, source: Source<'_, 'a>, piece: usize, parent: NodeId) -> NodeId {
        let first = self.layout.nodes.len();
        for &id in &source.pieces.all[piece].entries {
            let inside = source.object.entries[id].parent.and_then(|parent| source.pieces.of[parent]);
            let inside = inside.filter(|&(other, _)| other == piece).map(|(_, place)| first + place);
            self.add(source, id, inside.or(Some(parent)));
        }
        first
    }

    /// The node for what is in `entry`, and is to go into the unit of `root` unless its scope is elsewhere.
    fn scope(&mut self, source: Source<'_, 'a>, placed: &Placed, root: NodeId, entry: EntryId) -> NodeId {
        let Some(parent) = source.object.entries[entry].parent else { return root };
        let is_namespace = source.object.entries[entry].tag == gimli::DW_TAG_namespace;
        let Some((piece, _)) = source.pieces.of[entry].filter(|_| is_namespace) else {
            return placed.nodes[entry];
        };
        let key = (root, source.pieces.all[piece].identity);
        if let Some(&known) = self.namespaces.get(&key) {
            return known;
        }
        let parent = self.scope(source, placed, root, parent);
        let node = self.add(source, entry, Some(parent));
        self.namespaces.insert(key, node);
        node
    }

    fn shared_root(&mut self, source: Source<'_, 'a>, entry: EntryId) -> NodeId {
        let unit = source.object.unit_of(entry);
        let attributes = source.object.attributes_of(unit.root).iter();
        let values =
            attributes.filter(|one| SHARED_ROOT.contains(&one.name)).filter_map(|one| match one.value {
                Value::Text(bytes) | Value::Constant(bytes) => Some(bytes),
                _ => None,
            });
        let key = (unit.version, values.collect());
        if let Some(&known) = self.shared_roots.get(&key) {
            return known;
        }
        let root = self.add(source, unit.root, None);
        self.shared_roots.insert(key, root);
        self.layout.shared_roots.push(root);
        root
    }
}
