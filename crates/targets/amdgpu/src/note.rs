//! The metadata note: a MessagePack map that tells the runtime about each kernel.

use std::borrow::Cow;
use std::collections::BTreeSet;

use kiln_plan::Renaming;
use kiln_reason::{Reason, Symbol};
use kiln_relocatable::Object;
use rmpv::{Value, ValueRef};

const OWNER: &[u8; 8] = b"AMDGPU\0\0";
const OWNER_LENGTH: u32 = 7;
const NT_AMDGPU_METADATA: u32 = 32;
const HEADER_SIZE: usize = 12 + OWNER.len();
const USUAL_ENTRY_SIZE: usize = 512;

const KERNELS: &str = "amdhsa.kernels";
const PRINTF: &str = "amdhsa.printf";
const TARGET: &str = "amdhsa.target";

#[derive(Default)]
pub struct Note {
    pub kernels: Vec<KernelEntry>,
    pub printf: Vec<Value>,
    others: Vec<(Value, Value)>,
}

/// It is encoded as soon as it is read, so that merging thousands of them is only copying.
pub struct KernelEntry {
    encoded: Vec<u8>,
    name: Vec<u8>,
    largest_work_group: u64,
    /// Its `arch_vgprs` still count the AGPRs, on processors with one file for both.
    resources: Resources,
}

/// What a kernel reserves, or what a function needs reserved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    /// The vector registers that are not AGPRs. For gfx908 LLVM gives only the greater of the two.
    pub arch_vgprs: u64,
    pub agprs: u64,
    pub sgprs: u64,
    pub stack: u64,
    pub lds: u64,
    /// `None` where the code object's version doesn't say.
    pub dynamic_stack: Option<bool>,
    pub wavefront_size: u64,
    pub hidden_arguments: BTreeSet<String>,
}

pub(crate) fn unreadable(why: impl ToString) -> Reason {
    Reason::UnreadableObject { why: why.to_string() }
}

pub(crate) fn symbol(name: &[u8]) -> Symbol {
    String::from_utf8_lossy(name).into()
}

fn header(size: usize) -> Vec<u8> {
    [&OWNER_LENGTH.to_le_bytes()[..], &(size as u32).to_le_bytes(), &NT_AMDGPU_METADATA.to_le_bytes(), OWNER]
        .concat()
}

fn field<'a>(map: &'a ValueRef<'a>, name: &str) -> &'a ValueRef<'a> {
    let ValueRef::Map(fields) = map else { return &ValueRef::Nil };
    fields.iter().find(|(key, _)| text(key) == Some(name)).map_or(&ValueRef::Nil, |(_, value)| value)
}

fn text<'a>(value: &'a ValueRef<'_>) -> Option<&'a str> {
    if let ValueRef::String(text) = value { text.as_str() } else { None }
}

impl Note {
    /// The object's note, and the index of the section that holds it and nothing else.
    pub fn read(object: &Object<'_>) -> Result<(Self, usize), Reason> {
        Self::read_renamed(object, &Renaming::default())
    }

    /// The same, with its kernels' real names.
    pub fn read_renamed(object: &Object<'_>, renaming: &Renaming) -> Result<(Self, usize), Reason> {
        let unreadable = || unreadable("it has no metadata note that kiln can merge");
        let section =
            object.sections.iter().position(|section| section.is_note() && section.name == b".note");
        let section = section.ok_or_else(unreadable)?;
        let data = &object.sections[section].data;
        let mut rest = data.get(HEADER_SIZE..).ok_or_else(unreadable)?;
        let Ok(ValueRef::Map(entries)) = rmpv::decode::read_value_ref(&mut rest) else {
            return Err(unreadable());
        };
        if !data.starts_with(&header(data.len() - HEADER_SIZE - rest.len())) || rest.len() > 3 {
            return Err(unreadable());
        }
        let mut note = Self::default();
        for (key, value) in entries {
            match (text(&key), value) {
                (Some(KERNELS), ValueRef::Array(kernels)) => {
                    let kernels = kernels.into_iter().map(|kernel| KernelEntry::renamed(kernel, renaming));
                    note.kernels = kernels.collect::<Result<_, _>>()?
                }
                (Some(PRINTF), ValueRef::Array(formats)) => {
                    note.printf = formats.iter().map(ValueRef::to_owned).collect()
                }
                (_, value) => note.others.push((key.to_owned(), value.to_owned())),
            }
        }
        Ok((note, section))
    }

    pub fn append(&mut self, other: Self) -> Result<(), Reason> {
        self.kernels.extend(other.kernels);
        self.printf.extend(other.printf);
        for (key, value) in other.others {
            let Some((_, known)) = self.others.iter_mut().find(|(known, _)| *known == key) else {
                self.others.push((key, value));
                continue;
            };
            // A unit with no code may leave open a feature, such as `xnack`, that others settle.
            let settles = |longer: &Value, shorter: &Value| {
                let added = longer
                    .as_str()
                    .zip(shorter.as_str())
                    .and_then(|(longer, shorter)| longer.strip_prefix(shorter));
                key.as_str() == Some(TARGET) && added.is_some_and(|added| added.starts_with(':'))
            };
            if settles(&value, known) {
                *known = value;
            } else if *known != value && !settles(known, &value) {
                return Err(Reason::NotesDiffer { key: key.to_string() });
            }
        }
        Ok(())
    }

    /// Such as `gfx90a`. Empty before code object version 4.
    pub fn processor(&self) -> &str {
        let target = self.others.iter().find(|(key, _)| key.as_str() == Some(TARGET));
        // It follows a triple of four parts, of which the last may be empty.
        let id = target.and_then(|(_, value)| value.as_str()?.splitn(5, '-').nth(4));
        id.and_then(|id| id.split(':').next()).unwrap_or_default()
    }

    /// Whether AGPRs lie after the other vector registers in one file, and count among them.
    pub fn has_unified_registers(&self) -> bool {
        self.processor() != "gfx908"
    }

    pub fn into_section(self) -> Result<Vec<u8>, Reason> {
        let mut seen = BTreeSet::new();
        let formats: Vec<Value> = self
            .printf
            .into_iter()
            .filter(|format| seen.insert(format.as_slice().map(<[u8]>::to_vec)))
            .collect();
        let printf = (!formats.is_empty()).then(|| (PRINTF.into(), Value::Array(formats)));
        let others: Vec<(Value, Value)> = printf.into_iter().chain(self.others).collect();
        let mut section = vec![0; HEADER_SIZE];
        rmp::encode::write_map_len(&mut section, 1 + others.len() as u32).map_err(unreadable)?;
        rmp::encode::write_str(&mut section, KERNELS).map_err(unreadable)?;
        rmp::encode::write_array_len(&mut section, self.kernels.len() as u32).map_err(unreadable)?;
        self.kernels.iter().for_each(|kernel| section.extend_from_slice(&kernel.encoded));
        for value in others.iter().flat_map(|(key, value)| [key, value]) {
            rmpv::encode::write_value(&mut section, value).map_err(unreadable)?;
        }
        let header = header(section.len() - HEADER_SIZE);
        section[..HEADER_SIZE].copy_from_slice(&header);
        section.resize(section.len().next_multiple_of(4), 0);
        Ok(section)
    }
}

impl KernelEntry {
    fn renamed(entry: ValueRef<'_>, renaming: &Renaming) -> Result<Self, Reason> {
        let ValueRef::Map(fields) = entry else { return Self::new(&entry) };
        let mut names = Vec::new();
        for (index, (_, value)) in fields.iter().enumerate() {
            let ValueRef::String(text) = value else { continue };
            let name = renaming.apply(text.as_bytes());
            if matches!(name, Cow::Owned(_)) || text.is_err() {
                let name = String::from_utf8(name.into_owned());
                names.push((index, name.map_err(|_| unreadable("a kernel's name is not UTF-8"))?));
            }
        }
        let mut fields = fields;
        for (index, name) in &names {
            fields[*index].1 = name.as_str().into();
        }
        Self::new(&ValueRef::Map(fields))
    }

    fn new(entry: &ValueRef<'_>) -> Result<Self, Reason> {
        let number = |name: &str| field(entry, name).as_u64().unwrap_or(0);
        let arguments = field(entry, ".args").as_array().into_iter().flatten();
        let kinds = arguments.filter_map(|argument| text(field(argument, ".value_kind")));
        let resources = Resources {
            arch_vgprs: number(".vgpr_count"),
            agprs: number(".agpr_count"),
            sgprs: number(".sgpr_count"),
            stack: number(".private_segment_fixed_size"),
            lds: number(".group_segment_fixed_size"),
            dynamic_stack: match *field(entry, ".uses_dynamic_stack") {
                ValueRef::Boolean(is_used) => Some(is_used),
                _ => None,
            },
            wavefront_size: number(".wavefront_size"),
            hidden_arguments: kinds
                .filter(|kind| kind.starts_with("hidden_") && *kind != "hidden_none")
                .map(String::from)
                .collect(),
        };
        let largest_work_group = match field(entry, ".reqd_workgroup_size").as_array() {
            Some(shape) => shape.iter().filter_map(ValueRef::as_u64).fold(1, u64::saturating_mul),
            None => number(".max_flat_workgroup_size"),
        };
        let name = match field(entry, ".name") {
            ValueRef::String(name) => name.as_bytes(),
            ValueRef::Binary(name) => name,
            _ => &[],
        };
        let mut encoded = Vec::with_capacity(USUAL_ENTRY_SIZE);
        rmpv::encode::write_value_ref(&mut encoded, entry).map_err(unreadable)?;
        Ok(Self { encoded, name: name.into(), largest_work_group, resources })
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn symbol(&self) -> Symbol {
        symbol(self.name())
    }

    /// What it takes of the register file, AGPRs included.
    pub fn vector_registers(&self) -> u64 {
        self.resources.arch_vgprs
    }

    pub fn largest_work_group(&self) -> u64 {
        self.largest_work_group
    }

    #[cfg(test)]
    pub fn with(fields: &[(&str, u64)]) -> Self {
        Self::new(&ValueRef::Map(fields.iter().map(|&(key, value)| (key.into(), value.into())).collect()))
            .unwrap()
    }

    pub fn resources(&self, unified_registers: bool) -> Resources {
        let agprs = if unified_registers { self.resources.agprs } else { 0 };
        Resources { arch_vgprs: self.vector_registers().saturating_sub(agprs), ..self.resources.clone() }
    }
}

impl Resources {
    /// Raises the registers to cover `other`'s.
    pub fn cover_registers(&mut self, other: &Self) {
        (self.arch_vgprs, self.agprs, self.sgprs) =
            (self.arch_vgprs.max(other.arch_vgprs), self.agprs.max(other.agprs), self.sgprs.max(other.sgprs));
    }

    /// The most that any kernel of an object reserves.
    pub(crate) fn greatest<'a>(
        kernels: impl Iterator<Item = &'a KernelEntry>,
        unified_registers: bool,
    ) -> Option<Self> {
        kernels.map(|kernel| kernel.resources(unified_registers)).reduce(|mut most, other| {
            most.cover_registers(&other);
            (most.stack, most.lds) = (most.stack.max(other.stack), most.lds.max(other.lds));
            most.dynamic_stack = most.dynamic_stack.max(other.dynamic_stack);
            most.hidden_arguments.extend(other.hidden_arguments);
            most
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(target: &str, formats: &[&str]) -> Note {
        Note {
            kernels: vec![KernelEntry::with(&[(".vgpr_count", 100), (".agpr_count", 36)])],
            printf: formats.iter().map(|&format| format.into()).collect(),
            others: vec![(TARGET.into(), format!("amdgcn-amd-amdhsa--{target}").into())],
        }
    }

    #[test]
    fn a_merged_note_has_every_kernel_each_format_once_and_the_settled_target() {
        let mut merged = note("gfx90a", &["1:0:a"]);
        merged.append(note("gfx90a:xnack-", &["1:0:a", "2:0:b"])).unwrap();
        merged.append(note("gfx90a", &[])).unwrap();
        let section = merged.into_section().unwrap();
        let map = rmpv::decode::read_value(&mut &section[HEADER_SIZE..]).unwrap();
        assert_eq!(map[KERNELS].as_array().unwrap().len(), 3);
        assert_eq!(map[PRINTF], Value::Array(vec!["1:0:a".into(), "2:0:b".into()]));
        assert_eq!(map[TARGET].as_str(), Some("amdgcn-amd-amdhsa--gfx90a:xnack-"));
    }

    #[test]
    fn a_merged_note_is_encoded_as_one_value_would_be() {
        // An array's length has a wider form from 16 on, and again from 65,536 on.
        for count in [0, 15, 16, 65_536] {
            let mut merged = note("gfx90a", &["1:0:a"]);
            merged.kernels = (0..count).map(|number| KernelEntry::with(&[(".sgpr_count", number)])).collect();
            let kernels = (0..count).map(|number| Value::Map(vec![(".sgpr_count".into(), number.into())]));
            let map = Value::Map(vec![
                (KERNELS.into(), Value::Array(kernels.collect())),
                (PRINTF.into(), Value::Array(merged.printf.clone())),
                merged.others[0].clone(),
            ]);
            let mut description = Vec::new();
            rmpv::encode::write_value(&mut description, &map).unwrap();
            let mut expected = [header(description.len()), description].concat();
            expected.resize(expected.len().next_multiple_of(4), 0);
            assert!(merged.into_section().unwrap() == expected, "{count} kernels");
        }
    }

    #[test]
    fn a_name_that_is_not_text_is_refused() {
        let entry = rmpv::decode::read_value_ref(&mut &b"\x81\xa5.name\xa1\xff"[..]).unwrap();
        assert!(matches!(
            KernelEntry::renamed(entry, &Renaming::default()),
            Err(Reason::UnreadableObject { .. })
        ));
    }

    #[test]
    fn notes_for_different_targets_are_not_merged() {
        for (first, second) in [("gfx90a:xnack+", "gfx90a:xnack-"), ("gfx90", "gfx90a")] {
            assert!(matches!(note(first, &[]).append(note(second, &[])), Err(Reason::NotesDiffer { .. })));
        }
    }

    #[test]
    fn agprs_are_among_the_vector_registers_only_in_a_unified_file() {
        for (target, expected) in [("gfx942:xnack-", 64), ("gfx908:xnack-", 100)] {
            let note = note(target, &[]);
            assert_eq!(note.kernels[0].resources(note.has_unified_registers()).arch_vgprs, expected);
        }
    }
}
