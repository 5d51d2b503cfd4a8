//! Writes the joined module.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use kiln_ir::{Function, GlobalId, Kind, Module, UnnamedAddress, Use, escape, is_listed, tokens};

use super::choice::Choice;
use super::versions::Version;
use crate::write::lists::Lists;
use crate::write::sink::{Mode, Origins, Sink};

/// How the joined module differs from the optimised file.
#[derive(Clone, Copy)]
pub struct Changes {
    /// The operands of module flags to add.
    pub more_flags: &'static [&'static str],
    pub hides_nothing: bool,
}

struct Writer<'a> {
    changes: Changes,
    choice: &'a Choice<'a>,
    /// Of all that is kept, with the sigil.
    names: HashMap<Version, String>,
}

pub fn module(choice: &Choice<'_>, changes: Changes) -> String {
    let (writer, file) = (Writer { changes, choice, names: names(choice) }, choice.versions.file());
    let mut header = format!(
        "source_filename = {}\ntarget datalayout = \"{}\"\ntarget triple = \"{}\"\n",
        if file.source_filename.is_empty() { "\"\"" } else { &file.source_filename },
        file.data_layout,
        file.triple
    );
    header.extend(file.assembly.iter().map(|line| format!("module asm{} {line}\n", file.assembly_target)));
    let comdats: BTreeSet<_> = choice.kept.iter().filter_map(|&version| writer.comdat(version)).collect();
    header.extend(comdats.iter().map(|name| format!("$\"{name}\" = comdat any\n")));

    let mut sink = Sink::new(&writer, Mode::Text);
    choice.kept.iter().for_each(|&version| writer.write_global(&mut sink, version));
    writer.write_lists(&mut sink);
    writer.write_named_metadata(&mut sink);
    sink.finish(header)
}

/// What other files see has its own name. A second local symbol of a name is numbered, as LLVM would do it.
fn names(choice: &Choice<'_>) -> HashMap<Version, String> {
    let (public, local): (Vec<Version>, Vec<Version>) =
        choice.kept.iter().partition(|&&one| choice.is_public(one));
    let (mut taken, mut next_number) = (HashSet::default(), 1);
    let name = |version: Version| {
        let stem = escape(choice.versions.name(version));
        let mut name = stem.clone();
        while !taken.insert(name.clone()) {
            name = format!("{stem}.{next_number}");
            next_number += 1;
        }
        (version, format!("@\"{name}\""))
    };
    public.into_iter().chain(local).map(name).collect()
}

impl Writer<'_> {
    /// The index by which the sink knows the file as it was.
    fn file(&self) -> usize {
        self.choice.versions.slices.len()
    }

    fn comdat(&self, version: Version) -> Option<&str> {
        let versions = self.choice.versions;
        let is_in_one = self.choice.is_public(version) && versions.global(version).is_defined();
        versions.plan.program.global(versions.original(version).filter(|_| is_in_one)?).comdat.as_deref()
    }

    fn write_global(&self, sink: &mut Sink<'_>, version: Version) {
        let (global, name) = (self.choice.versions.global(version), &self.names[&version]);
        let promises = self.choice.promises(version);
        let binding = promises.map_or("internal ".into(), |_| global.binding(global.is_defined()));
        let binding = if self.changes.hides_nothing { binding.replace("hidden ", "") } else { binding };
        let unnamed_address = promises.map_or(global.unnamed_address, |promises| promises.unnamed_address);
        let comdat = self.comdat(version).map(|name| format!(" comdat($\"{name}\")"));
        match &global.kind {
            Kind::Function(function) => {
                sink.text(if global.is_defined() { "define " } else { "declare " });
                sink.text(&binding);
                self.write_function(sink, version, function, unnamed_address, comdat.unwrap_or_default());
            }
            Kind::Variable(variable) => {
                sink.text(&format!(
                    "{name} = {binding}{}{}",
                    unnamed_address.keyword(),
                    variable.kind(false)
                ));
                sink.template(version.slice, &variable.value_type);
                if let Some(initializer) = &variable.initializer {
                    sink.text(" ");
                    sink.template(version.slice, initializer);
                }
                let alignment = promises.and_then(|promises| promises.alignment);
                let fields = comdat.into_iter().chain(alignment.map(|bytes| format!(" align {bytes}")));
                fields.for_each(|field| sink.text(&format!(",{field}")));
                sink.template(version.slice, &variable.trailer);
                sink.text("\n");
            }
            Kind::Alias(_, definition) => {
                sink.text(&format!("{name} = {binding}{}", unnamed_address.keyword()));
                sink.template(version.slice, definition);
                sink.text("\n");
            }
            // Nothing refers to one.
            Kind::Used(_) | Kind::Structors(_) => {}
        }
    }

    fn write_function(
        &self,
        sink: &mut Sink<'_>,
        version: Version,
        function: &Function,
        unnamed_address: UnnamedAddress,
        comdat: String,
    ) {
        sink.template(version.slice, &function.result);
        sink.text(&self.names[&version]);
        let mut parameters = sink.filled(version.slice, &function.parameters);
        let stated =
            tokens(&parameters).find(|token| token.depth == 0 && token.text.ends_with("unnamed_addr"));
        if let Some(word) = stated.map(|word| word.start..word.end()) {
            parameters.replace_range(word, unnamed_address.keyword().trim_end());
        }
        sink.text(&parameters);
        let Some(body) = &function.body else { return sink.text("\n") };
        // A comdat stands after the section, and before all else.
        let mut body = sink.filled(version.slice, body);
        let mut words = tokens(&body);
        let section = words.next().filter(|first| first.text == "section").and_then(|_| words.next());
        let place = section.map_or(0, |name| name.end());
        body.insert_str(place, &comdat);
        sink.text(&body);
    }

    fn write_lists(&self, sink: &mut Sink<'_>) {
        let (versions, mut lists) = (self.choice.versions, Lists::default());
        for &(id, version) in &self.choice.listed {
            let space = versions.global(version).variable().map_or(0, |variable| variable.address_space);
            let name = self.operand(version.slice, version.global, Use::Address);
            lists.keep(&name, space, versions.plan.facts.of[id].is_retained);
        }
        for version in versions.all() {
            let global = versions.global(version);
            let Kind::Structors(entries) = &global.kind else { continue };
            for entry in entries {
                lists.construct(
                    &global.name,
                    entry.priority,
                    &self.operand(version.slice, entry.function, Use::Call),
                );
            }
        }
        let original =
            |list: &str| versions.file().globals.iter().find(|global| &*global.name == list)?.list_space;
        lists.write(sink, |list| format!("addrspace({}) ", original(list).unwrap_or_default()));
    }

    /// The file's own lists, but an entry about one symbol comes from the slice that the symbol does.
    fn write_named_metadata(&self, sink: &mut Sink<'_>) {
        let (versions, mut lists) = (self.choice.versions, BTreeMap::<&str, Vec<String>>::new());
        let file = versions.file();
        let flags = lists.entry("llvm.module.flags").or_default();
        flags.extend(file.flags.iter().map(|flag| sink.node((self.file(), flag.node))));
        flags.extend(
            self.changes.more_flags.iter().map(|operands| sink.new_node(&format!("!{{{operands}}}"))),
        );
        for list in &file.named_metadata {
            let closed = list.operands.iter().filter(|&&node| file.node(node).content.is_some());
            closed
                .for_each(|&node| lists.entry(&list.name).or_default().push(sink.node((self.file(), node))));
        }
        for (slice, module) in versions.slices.iter().map(|slice| slice.module).enumerate() {
            let of_target = |name: &str| is_listed(versions.plan.program.rules.known.lists, name);
            for list in module.named_metadata.iter().filter(|list| of_target(&list.name)) {
                for &node in &list.operands {
                    let about = module.node(node).template.globals().next();
                    if about.is_some_and(|(global, _)| self.names.contains_key(&Version { slice, global })) {
                        lists.entry(&list.name).or_default().push(sink.node((slice, node)));
                    }
                }
            }
        }
        for (name, operands) in lists {
            sink.text(&format!("!{name} = !{{{}}}\n", operands.join(", ")));
        }
    }
}

impl Origins for Writer<'_> {
    fn module(&self, index: usize) -> &Module {
        let versions = self.choice.versions;
        versions.slices.get(index).map_or(versions.file(), |slice| slice.module)
    }

    /// Only debug information can refer to what is not kept. Anything else would make LLVM refuse the module.
    fn operand(&self, slice: usize, global: GlobalId, usage: Use) -> Cow<'_, str> {
        let name = self.names.get(&self.choice.meaning(Version { slice, global }, usage));
        name.map_or(if usage == Use::Debug { "null" } else { "@__missing" }, String::as_str).into()
    }
}
