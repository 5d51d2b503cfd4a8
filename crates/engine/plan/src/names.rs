//! What symbols are called inside a unit.
//!
//! Real names carry things that must not reach a key: a hash of the file's path, a line number, a
//! count of the strings before this one. So a unit calls its symbols `__kiln_0_`, `__kiln_1_` and
//! so on, and a [`Renaming`] puts the real names back into its object. Names that the back end
//! derives, such as `__kiln_0_.kd`, are restored the same way.

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use kiln_digest::KeyBuilder;
use kiln_ir::{is_listed, unescape};
use memchr::memmem::Finder;

use crate::Plan;
use crate::known::{LIBRARY_FUNCTIONS, LIBRARY_VARIABLES};
use crate::program::{Scope, SymbolId};
use crate::unit::{Form, Members};
use crate::variables::Placement;

pub const PLACEHOLDER_PREFIX: &str = "__kiln_";

/// Ghosts are this and a number. An old linker leaves each in the object as an undefined symbol.
pub const GHOST_PREFIX: &str = "__ghost_of_";
/// A defined LDS variable is this and its rank. It has an address in each kernel, and no symbol.
pub const LDS_PREFIX: &str = "__lds_";

/// What a function unit calls its function, which is its first member.
pub const FUNCTION_NAME: &str = "@__kiln_0_";

/// No mangled name that LLVM treats as a library function is longer.
const MAX_LIBRARY_NAME: usize = 32;

/// The real name behind each of a unit's placeholders.
#[derive(Clone, Debug, Default)]
pub struct Renaming(Vec<Vec<u8>>);

impl Renaming {
    /// `text`, with the real name wherever it has a placeholder.
    pub fn apply<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        // Most texts are one name, which takes less time to search than a finder does to make.
        static FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(PLACEHOLDER_PREFIX));
        let (mut restored, mut done) = (Vec::new(), 0);
        for start in FINDER.find_iter(text) {
            let rest = &text[start + PLACEHOLDER_PREFIX.len()..];
            let digits = &rest[..rest.iter().take_while(|byte| byte.is_ascii_digit()).count()];
            let index = str::from_utf8(digits).ok().and_then(|digits| digits.parse::<usize>().ok());
            if let Some(name) = index.and_then(|index| self.0.get(index))
                && start >= done
                && rest.get(digits.len()) == Some(&b'_')
            {
                restored.extend_from_slice(&text[done..start]);
                restored.extend_from_slice(name);
                done = start + PLACEHOLDER_PREFIX.len() + digits.len() + 1;
            }
        }
        if done == 0 { Cow::Borrowed(text) } else { Cow::Owned([&restored, &text[done..]].concat()) }
    }
}

/// The bytes of a name as the IR spells it. An unnamed global is called what a back end would call it.
pub fn real_name(spelt: &str) -> Vec<u8> {
    let is_unnamed = spelt.bytes().all(|byte| byte.is_ascii_digit());
    if is_unnamed { format!("__unnamed_{spelt}").into_bytes() } else { unescape(spelt) }
}

fn placeholder(index: usize) -> String {
    format!("{PLACEHOLDER_PREFIX}{index}_")
}

/// Names the local symbols that become visible to other units, so that none clashes.
pub fn promote(plan: &Plan) -> HashMap<SymbolId, String> {
    let program = &plan.program;
    let homes = plan.units.iter().flat_map(|unit| &unit.homes);
    let mut uses: HashMap<String, u32> = HashMap::default();
    let mut names = HashMap::default();
    for &id in homes.filter(|&&id| program.global(id).linkage.is_local()) {
        let global = program.global(id);
        let stem = if program.rules.renames_symbols {
            global.name.to_string()
        } else {
            // Here the name is in the key, so it should stay put when its neighbours change.
            let mut key = KeyBuilder::new("promoted name");
            match global.variable().filter(|variable| variable.constant).and(global.contents()) {
                Some(contents) => key.digest(contents.digest()),
                None => key
                    .text(program.module_of(id).source_filename.rsplit('/').next().unwrap_or_default())
                    .text(&global.name),
            };
            format!("_local_{:.16}", key.finish())
        };
        let count = uses.entry(stem.clone()).or_default();
        *count += 1;
        let is_free = *count == 1 && program.named(&stem).is_none();
        let name = if is_free { stem } else { format!("{stem}$kiln{count}") };
        names.insert(id, name);
    }
    names
}

impl Plan {
    fn linked_name(&self, id: SymbolId) -> &str {
        self.promoted_names.get(&id).map_or(self.program.name(id), String::as_str)
    }

    /// The name of each member, with its sigil, and of each alias after them.
    pub(crate) fn names(&self, members: &Members, aliases: &[SymbolId]) -> (Vec<String>, Renaming) {
        // The back end orders LDS by name.
        let mut lds: Vec<SymbolId> =
            members.iter().map(|&(id, _)| id).filter(|&id| self.placements[id] == Placement::Lds).collect();
        lds.sort_by_key(|&id| self.program.name(id));
        let lds_ranks: HashMap<SymbolId, usize> = lds.into_iter().zip(0..).collect();

        let rules = self.program.rules;
        let mut kept = HashSet::default();
        let (mut names, mut renaming) = (Vec::new(), Renaming::default());
        for (index, (id, form)) in
            members.iter().copied().chain(aliases.iter().map(|&id| (id, Form::Home))).enumerate()
        {
            let real = if form == Form::Copy { self.program.name(id) } else { self.linked_name(id) };
            let kernel = match self.placements[id] {
                Placement::WithKernel(kernel) => {
                    members.get_index_of(&(kernel, Form::Home)).map(|at| (kernel, at))
                }
                _ => None,
            };
            let name = if !self.program.symbols[id].is_defined
                || (!self.program.renames_symbols() && form != Form::Copy)
            {
                real.to_owned()
            } else if let Some(rank) = lds_ranks.get(&id) {
                format!("{LDS_PREFIX}{rank:06}")
            } else if let Some((kernel, at)) = kernel {
                placeholder(at) + &real[self.program.name(kernel).len()..]
            } else if rules.numbered_printf.is_some_and(|printf| printf.allocator == real)
                || (self.keeps_name(id, form) && kept.insert(real))
            {
                real.to_owned()
            } else {
                placeholder(index)
            };
            names.push(if name.starts_with(PLACEHOLDER_PREFIX) && kernel.is_none() {
                ["@", &name].concat()
            } else {
                ["@\"", &name, "\""].concat()
            });
            renaming.0.push(real_name(real));
        }
        (names, renaming)
    }

    fn keeps_name(&self, id: SymbolId, form: Form) -> bool {
        let global = self.program.global(id);
        match form {
            _ if global.variable().is_some() => {
                !global.linkage.is_local() && is_listed(LIBRARY_VARIABLES, &global.name)
            }
            Form::Copy => self.optimiser_may_know(id),
            _ if self.program.scope != Scope::Link => {
                !self.program.is_kernel(id) && self.optimiser_may_know(id)
            }
            // A warning has the name as its source spells it, which LLVM can't work out from a placeholder.
            Form::Home => self.program.is_marked(id) && !self.function_units.contains_key(&id),
            _ => false,
        }
    }

    /// The optimiser recognises library and runtime functions by name. A copy keeps such a name,
    /// unless another member of its unit may need it.
    fn optimiser_may_know(&self, id: SymbolId) -> bool {
        let global = self.program.global(id);
        let name = &*global.name;
        let rules = self.program.rules;
        let is_reserved = is_listed(LIBRARY_FUNCTIONS, name) || is_listed(rules.library_functions, name);
        let is_unique = self.program.named(name).is_none_or(|named| named == id);
        let is_shared = self.facts.of[id].escapes && !self.program.renames_symbols();
        let names_its_entry =
            rules.names_constructors && self.facts.constructors.iter().any(|entry| entry.function == id);
        global.function().is_some()
            && is_unique
            && !is_shared
            && (is_reserved
                || names_its_entry
                || self.program.is_marked(id)
                || !(global.linkage.is_local() || name.len() > MAX_LIBRARY_NAME))
    }
}
