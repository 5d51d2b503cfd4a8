//! What a code object says about one kernel, in the same terms for both vendors.

use serde::Serialize;

use crate::Descriptor;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Kernel {
    pub name: String,
    /// What the caller passes.
    pub arguments: Vec<Argument>,
    /// What the runtime adds after them.
    pub hidden_arguments: Vec<Argument>,
    /// The size of both together.
    pub argument_bytes: u32,
    pub max_work_group_size: u32,
    pub required_work_group_size: Option<[u32; 3]>,
    pub wave_size: u32,
    /// `init` or `fini` for the kernels that run constructors and destructors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    #[serde(flatten)]
    pub resources: Resources,
    /// What AMD hardware is told. It should agree with the rest, which is from the metadata.
    #[serde(skip)]
    pub descriptor: Option<Descriptor>,
}

impl Kernel {
    /// The most work-items that the kernel says it can be launched with.
    pub fn largest_work_group(&self) -> u32 {
        let product = |shape: [u32; 3]| shape.into_iter().fold(1, u32::saturating_mul);
        self.required_work_group_size.map_or(self.max_work_group_size, product)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Argument {
    /// AMD's value kind, such as `global_buffer`, `by_value`, `image` or `sampler`.
    pub kind: String,
    pub offset: u32,
    pub size: u32,
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    pub address_space: Option<String>,
    /// An image's or pipe's declared access, such as `read_only`.
    pub access: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Resources {
    /// What a lane takes of the register file: VGPRs and AGPRs together, or the greater where each
    /// has a file of its own. On NVIDIA, a thread's registers.
    #[serde(rename = "vgprs")]
    pub vector_registers: u32,
    pub agprs: u32,
    pub sgprs: u32,
    /// Cubins do not record spills.
    pub vgpr_spills: Option<u32>,
    pub sgpr_spills: Option<u32>,
    /// Static LDS (shared memory) of a work-group.
    pub lds_bytes: u32,
    /// Stack of a work-item, as far as the compiler could bound it.
    pub scratch_bytes: u32,
    /// The compiler could not bound the stack, so the runtime adds to it.
    pub dynamic_stack: bool,
}

impl Resources {
    pub fn spills(&self) -> Option<u32> {
        Some(self.vgpr_spills?.saturating_add(self.sgpr_spills?))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PrintfFormat {
    pub id: u64,
    /// The sizes of the arguments, separated by colons. HIP leaves them out.
    pub argument_sizes: String,
    pub text: String,
}

impl PrintfFormat {
    /// Reads OpenCL's `ID:COUNT:SIZE:...:TEXT`, or HIP's `0:0:HASH,TEXT`.
    pub(crate) fn parse(entry: &str) -> Option<Self> {
        if let Some((hash, text)) = entry.strip_prefix("0:0:").and_then(|rest| rest.split_once(',')) {
            let id = u64::from_str_radix(hash, 16).ok()?;
            return Some(Self { id, argument_sizes: String::new(), text: text.into() });
        }
        let (id, rest) = entry.split_once(':')?;
        let (count, rest) = rest.split_once(':')?;
        let mut fields: Vec<_> = rest.splitn(usize::from(count.parse::<u16>().ok()?) + 1, ':').collect();
        let text = fields.pop()?.into();
        Some(Self { id: id.parse().ok()?, argument_sizes: fields.join(":"), text })
    }
}

#[cfg(test)]
mod tests {
    use super::PrintfFormat;

    #[test]
    fn both_forms_of_printf_format_are_read() {
        let format = |id, sizes: &str, text: &str| {
            Some(PrintfFormat { id, argument_sizes: sizes.into(), text: text.into() })
        };
        assert_eq!(PrintfFormat::parse("2:2:4:8:a:%d,%f"), format(2, "4:8", "a:%d,%f"));
        assert_eq!(PrintfFormat::parse("1:0:a, b"), format(1, "", "a, b"));
        assert_eq!(PrintfFormat::parse("0:0:ff,x, %d"), format(255, "", "x, %d"));
        assert_eq!(PrintfFormat::parse("no"), None);
    }
}
