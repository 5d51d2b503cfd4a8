//! Short digests of a program's files and definitions, in which a later link can see what was edited.

use std::collections::BTreeMap;

use foldhash::HashMap;
use kiln_digest::Digest;
use kiln_ir::{Kind, Linkage, Module, Node, NodeKind, Reference, Template};
use kiln_names::{lasting_names, marks_compile};
use kiln_plan::{Ingredient, Plan};
use serde::{Deserialize, Serialize};

use crate::compile_flags;

/// How far literals that point to literals are followed.
const LITERAL_DEPTH: u32 = 3;

#[derive(Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub files: BTreeMap<String, FileMarks>,
    /// By [`Definition::identity`].
    pub definitions: BTreeMap<u64, Marks>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct FileMarks {
    pub flags: Option<Vec<String>>,
    /// Changes with the compile command, where the compiler leaves a sign of that.
    pub command: Option<u64>,
    /// Of its debug information, or of all its bytes if the link is not split.
    pub rest: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Marks {
    /// Its body or value, with its literals and the names of all else that it uses.
    pub code: u32,
    /// Its type and attributes. The compiler infers some from its callees.
    pub heading: u32,
    /// Its own debug information.
    pub places: u32,
}

/// A function or variable that has a name in the source.
pub struct Definition<'a> {
    pub ingredient: Ingredient<'a>,
    /// The same in each build.
    pub identity: u64,
    pub marks: Marks,
}

impl Snapshot {
    pub fn new(plan: &Plan, definitions: &[Definition<'_>]) -> Self {
        let files = plan.inputs().iter().map(|input| (input.name.clone(), FileMarks::new(&input.module)));
        let definitions = definitions.iter().map(|definition| (definition.identity, definition.marks));
        Self { files: files.collect(), definitions: definitions.collect() }
    }
}

impl FileMarks {
    fn new(module: &Module) -> Self {
        let mark = module.globals.iter().find(|global| marks_compile(&global.name));
        // The mark may have no hash in it.
        let mark = mark.filter(|global| !global.name.ends_with('_'));
        Self {
            flags: compile_flags::of(module),
            command: mark.map(|global| of_text(&global.name)),
            rest: debug_information(module, module.nodes.iter()),
        }
    }
}

pub fn definitions(plan: &Plan) -> Vec<Definition<'_>> {
    let named: Vec<_> = plan.all_ingredients().filter(|ingredient| !is_literal(ingredient)).collect();
    let symbols: Vec<&str> = named.iter().map(|ingredient| &*ingredient.global.name).collect();
    let identity = |(ingredient, name): (&Ingredient<'_>, std::borrow::Cow<'_, str>)| {
        let is_of_one_file = ingredient.global.linkage.is_local() || name != *ingredient.global.name;
        let file = if is_of_one_file { &*ingredient.input.name } else { "" };
        (ingredient.number, mix([of_text(&name), of_text(file)]))
    };
    let identities: HashMap<u32, u64> = named.iter().zip(lasting_names(&symbols)).map(identity).collect();

    let define = |ingredient: Ingredient<'_>| {
        let (global, module) = (ingredient.global, &ingredient.input.module);
        let (heading, described) = match &global.kind {
            Kind::Function(function) => {
                (of_templates([&function.result, &function.parameters]), function.body.as_ref()?)
            }
            Kind::Variable(variable) => {
                variable.initializer.as_ref()?;
                (
                    mix([of_templates([&variable.value_type]), variable.alignment.unwrap_or(0)]),
                    &variable.trailer,
                )
            }
            _ => return None,
        };
        let locations = plan.ingredients_of(ingredient).filter(|&used| is_location(plan, used));
        let locations = locations.map(|location| code(plan, location, &identities, LITERAL_DEPTH));
        let places = mix(
            locations.chain([debug_information(module, described.nodes().map(|node| module.node(node)))])
        );
        let [code, heading, places] = [code(plan, ingredient, &identities, LITERAL_DEPTH), heading, places]
            .map(|mark| (mark >> 32) as u32);
        Some((identities[&ingredient.number], Marks { code, heading, places }))
    };
    let defined = named.iter().filter_map(|&ingredient| Some((ingredient, define(ingredient)?)));
    defined.map(|(ingredient, (identity, marks))| Definition { ingredient, identity, marks }).collect()
}

/// Its name, such as `.str.3` or `0`, is the compiler's, so it counts as part of whatever uses it.
fn is_literal(ingredient: &Ingredient<'_>) -> bool {
    ingredient.global.linkage == Linkage::Private && ingredient.global.variable().is_some()
}

/// A source location for the OpenMP runtime, which is debug information in all but form: the string
/// `;FILE;FUNCTION;LINE;COLUMN;;`, or a record that points to one.
fn is_location(plan: &Plan, ingredient: Ingredient<'_>) -> bool {
    let is_string = |literal: Ingredient<'_>| {
        let text = literal.global.contents().map_or("", Template::text).trim();
        is_literal(&literal) && text.starts_with("c\";") && text.ends_with(";;\\00\"")
    };
    is_literal(&ingredient) && (is_string(ingredient) || plan.ingredients_of(ingredient).any(is_string))
}

fn code(plan: &Plan, user: Ingredient<'_>, identities: &HashMap<u32, u64>, depth: u32) -> u64 {
    let used = plan.ingredients_of(user).map(|used| match identities.get(&used.number) {
        Some(&identity) => identity,
        None if !is_literal(&user) && is_location(plan, used) => 0,
        None => depth.checked_sub(1).map_or(0, |depth| code(plan, used, identities, depth)),
    });
    mix(used.chain([of_templates(user.global.contents())]))
}

/// A template's digest leaves out lines and checksums, which some units have in their keys.
fn debug_information<'a>(module: &Module, nodes: impl Iterator<Item = &'a Node>) -> u64 {
    let position = |reference: &Reference| match *reference {
        Reference::Line(line) => Some(line.into()),
        Reference::Checksum(digits) => Some(short(Digest::of(module.text(digits)))),
        _ => None,
    };
    let nodes = nodes.filter(|node| matches!(node.kind, NodeKind::Debug | NodeKind::CompileUnit));
    mix(nodes.flat_map(|Node { template, .. }| {
        template.references().iter().filter_map(position).chain([short(template.digest())])
    }))
}

fn of_templates<'a>(templates: impl IntoIterator<Item = &'a Template>) -> u64 {
    mix(templates.into_iter().map(|template| short(template.digest())))
}

pub fn of_text(text: &str) -> u64 {
    short(Digest::of(text.as_bytes()))
}

pub fn short(digest: Digest) -> u64 {
    digest.as_bytes()[..8].iter().fold(0, |short, &byte| short << 8 | u64::from(byte))
}

/// The parts are hashes already, and a collision would spoil only a report.
fn mix(parts: impl IntoIterator<Item = u64>) -> u64 {
    parts
        .into_iter()
        .fold(0, |mixed, part| (mixed.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}
