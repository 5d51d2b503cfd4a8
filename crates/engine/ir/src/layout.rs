//! The size and alignment of a type, by the module's data layout.

use crate::lex::{split_brackets, split_list};
use crate::{Module, NodeId, Template};

/// Far more parts than any type that fits in shared memory needs.
const MAX_STEPS: u32 = 100_000;
const MAX_DEPTH: u32 = 100;

/// In bytes. The size includes the padding that an array would add.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub size: u64,
    pub alignment: u64,
}

impl Module {
    /// `None` for a type that has no size, or that this doesn't know.
    pub fn layout(&self, value_type: &Template) -> Option<Layout> {
        Measurer { module: self, steps: 0 }.template(value_type, 0)
    }
}

struct Measurer<'a> {
    module: &'a Module,
    steps: u32,
}

impl Measurer<'_> {
    fn template(&mut self, template: &Template, depth: u32) -> Option<Layout> {
        let names: Vec<String> = template.nodes().map(|node| format!("%{}", node.0)).collect();
        let mut text = String::new();
        (names.len() == template.references().len()).then(|| template.fill(&names, &mut text))?;
        self.measure(text.trim_start_matches("type "), depth + 1)
    }

    fn measure(&mut self, text: &str, depth: u32) -> Option<Layout> {
        self.steps += 1;
        if self.steps > MAX_STEPS || depth > MAX_DEPTH {
            return None;
        }
        if let Some(node) = text.strip_prefix('%') {
            return self.template(&self.module.node(NodeId(node.parse().ok()?)).template, depth);
        }
        let Some((inner, _)) = split_brackets(text) else { return self.scalar(text) };
        if text.starts_with('{') {
            return self.structure(inner, false, depth);
        } else if text.starts_with("<{") {
            return self.structure(split_brackets(inner)?.0, true, depth);
        }
        let (count, element) = inner.split_once(" x ")?;
        let count: u64 = count.parse().ok()?;
        if text.starts_with('[') {
            let element = self.measure(element, depth + 1)?;
            return Some(Layout { size: element.size.checked_mul(count)?, ..element });
        }
        let bits = self.bits(element)?.checked_mul(count)?;
        padded(bits, self.specified(&format!("v{bits}"), 0).or(bits.max(8).checked_next_power_of_two())?)
    }

    fn structure(&mut self, fields: &str, packed: bool, depth: u32) -> Option<Layout> {
        let (mut size, mut alignment) = (0u64, 1);
        for field in split_list(fields) {
            let field = self.measure(field, depth + 1)?;
            let field_alignment = if packed { 1 } else { field.alignment };
            size = size.checked_next_multiple_of(field_alignment)?.checked_add(field.size)?;
            alignment = alignment.max(field_alignment);
        }
        Some(Layout { size: size.checked_next_multiple_of(alignment)?, alignment })
    }

    fn scalar(&self, name: &str) -> Option<Layout> {
        let bits = self.bits(name)?;
        let alignment = if let Some(pointer) = pointer_entry(name) {
            self.specified(&pointer, 1).or(self.specified("p", 1)).unwrap_or(64)
        } else if name.starts_with('i') {
            // That of the next width that has one, or else of the widest.
            let width = bits.max(8).checked_next_power_of_two()?;
            let widest = self.specified("i128", 0).filter(|_| width >= 128);
            widest.or(self.specified(&format!("i{}", width.min(64)), 0)).unwrap_or(width.min(32))
        } else {
            self.specified(&format!("f{bits}"), 0).unwrap_or(bits)
        };
        padded(bits, alignment)
    }

    fn bits(&self, name: &str) -> Option<u64> {
        match (name, pointer_entry(name)) {
            (_, Some(pointer)) => Some(self.specified(&pointer, 0).or(self.specified("p", 0)).unwrap_or(64)),
            ("half" | "bfloat", _) => Some(16),
            ("float", _) => Some(32),
            ("double", _) => Some(64),
            _ => name.strip_prefix('i')?.parse().ok(),
        }
    }

    /// A number from an entry of the data layout, such as `p3:32:32`.
    fn specified(&self, entry: &str, field: usize) -> Option<u64> {
        let mut entries = self.module.data_layout.split('-');
        entries
            .find_map(|text| text.strip_prefix(entry)?.strip_prefix(':'))?
            .split(':')
            .nth(field)?
            .parse()
            .ok()
    }
}

fn pointer_entry(name: &str) -> Option<String> {
    let space = name.strip_prefix("ptr")?;
    Some(format!("p{}", space.trim_start_matches(" addrspace(").trim_end_matches(')')))
}

fn padded(bits: u64, alignment_in_bits: u64) -> Option<Layout> {
    let alignment = (alignment_in_bits / 8).max(1);
    Some(Layout { size: bits.div_ceil(8).checked_next_multiple_of(alignment)?, alignment })
}
