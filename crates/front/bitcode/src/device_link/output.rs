//! The containers that code objects leave in.

use bytes::Bytes;
use kiln_offload::{binary, bundle};

use crate::host_object::{Embedding, Host};
use crate::{Error, Gpu, Vendor};

/// HIP's runtime maps each code object straight from the file.
const PAGE: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One target's code object or cubin
    CodeObject,
    /// A clang offload bundle, as hipModuleLoad takes it
    Bundle,
    /// An LLVM offload binary for each target, end to end
    OffloadBinary,
    /// An object for this machine, with the bundle in its section .hip_fatbin
    #[value(alias = "object")]
    HostObject,
}

impl Format {
    pub fn choose(asked: Option<Self>, gpus: &[Gpu]) -> Result<Self, Error> {
        match (asked, gpus.len()) {
            (_, 0) => Err(Error::Message("--arch names no target that the inputs are for".into())),
            (Some(Self::CodeObject), count @ 2..) => {
                Err(Error::Message(format!("a code object holds one target, not {count}; use --emit bundle")))
            }
            (Some(format), _) => Ok(format),
            (None, 1) => Ok(Self::CodeObject),
            (None, _) => Ok(Self::Bundle),
        }
    }

    pub fn pack(self, gpus: &[Gpu], code_objects: Vec<Bytes>, symbol: &str) -> Result<Vec<u8>, Error> {
        match self {
            Self::CodeObject => Ok(code_objects.concat()),
            Self::Bundle => Ok(bundle(gpus, code_objects)),
            Self::OffloadBinary => Ok(gpus.iter().zip(code_objects).flat_map(offload_binary).collect()),
            Self::HostObject => {
                let embedding = Embedding {
                    section: ".hip_fatbin",
                    writable: false,
                    alignment: PAGE as u64,
                    symbol,
                    weak: false,
                };
                Host::this_machine().embed(&bundle(gpus, code_objects), &embedding)
            }
        }
    }
}

fn bundle(gpus: &[Gpu], code_objects: Vec<Bytes>) -> Vec<u8> {
    let host = format!("host-{}-unknown-linux-gnu-", Host::this_machine().cpu());
    let mut entries = vec![bundle::Entry { id: host, data: Bytes::new() }];
    for (gpu, data) in gpus.iter().zip(code_objects) {
        let kind = if gpu.vendor == Vendor::Amd { "hipv4" } else { "hip" };
        entries.push(bundle::Entry { id: format!("{kind}-{}--{}", gpu.vendor.triple(), gpu.id), data });
    }
    bundle::write(&entries, PAGE)
}

fn offload_binary((gpu, data): (&Gpu, Bytes)) -> Vec<u8> {
    const OBJECT: u16 = 1;
    const CUBIN: u16 = 3;
    const NO_PROGRAMMING_MODEL: u16 = 0;
    binary::write(&binary::Image {
        image_kind: if gpu.vendor == Vendor::Amd { OBJECT } else { CUBIN },
        offload_kind: NO_PROGRAMMING_MODEL,
        strings: vec![("triple".into(), gpu.vendor.triple().into()), ("arch".into(), gpu.id.0.clone())],
        data,
    })
}
