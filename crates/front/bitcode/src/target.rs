//! GPU targets, and which of them the toolchain has.

use std::fmt;
use std::path::Path;

use kiln_link::{Target, TargetId};

use crate::text::target_property;
use crate::{Error, Llvm};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Vendor {
    Amd,
    Nvidia,
}

impl Vendor {
    pub const ALL: [Self; 2] = [Self::Amd, Self::Nvidia];

    pub fn triple(self) -> &'static str {
        match self {
            Self::Amd => "amdgcn-amd-amdhsa",
            Self::Nvidia => "nvptx64-nvidia-cuda",
        }
    }

    /// By the architecture alone, since the rest has had many spellings.
    pub(crate) fn of_triple(triple: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|vendor| vendor.triple().split('-').next() == triple.split('-').next())
    }

    /// What clang makes of an empty file, which shows its defaults.
    pub(crate) fn empty_module(self, llvm: &Llvm) -> Result<String, Error> {
        let target = format!("--target={}", self.triple());
        match llvm.ask("clang", &[&target, "-nogpulib", "-S", "-emit-llvm", "-xc", "-", "-o", "-"], "")? {
            (true, text) if target_property(&text, "datalayout").is_some() => Ok(text),
            (_, text) => Err(Error::Message(format!("this LLVM cannot compile for {self}:\n{text}"))),
        }
    }

    fn processors(self, llvm: &Llvm) -> Result<Vec<String>, Error> {
        let target = format!("--target={}", self.triple());
        let (_, listing) = llvm.ask("clang", &[&target, "-nogpulib", "--print-supported-cpus"], "")?;
        let names =
            listing.lines().map(str::trim).filter(|name| name.starts_with("gfx") || name.starts_with("sm_"));
        Ok(names.map(Into::into).collect())
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Amd => "AMD",
            Self::Nvidia => "NVIDIA",
        })
    }
}

/// A processor that the toolchain knows, with its features in canonical order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    pub vendor: Vendor,
    pub id: TargetId,
}

impl Gpu {
    pub fn parse(id: &str, llvm: &Llvm) -> Result<Self, Error> {
        let mut parts: Vec<_> = id.split(':').collect();
        parts[1..].sort_unstable();
        let mut known = Vec::new();
        for vendor in Vendor::ALL {
            known.extend(vendor.processors(llvm)?);
            if known.iter().any(|name| name == parts[0]) {
                let features: &[_] = if vendor == Vendor::Amd { &["sramecc", "xnack"] } else { &[] };
                let valid =
                    |part: &&str| part.strip_suffix(['+', '-']).is_some_and(|name| features.contains(&name));
                if let Some(feature) = parts[1..].iter().find(|part| !valid(part)) {
                    let advice = "AMD targets take sramecc and xnack, each with + or -";
                    return Err(Error::Message(format!(
                        "unknown feature `{feature}` in target `{id}`; {advice}"
                    )));
                }
                return Ok(Self { vendor, id: TargetId(parts.join(":")) });
            }
        }
        let advice = suggestions(parts[0], &known).map(|names| format!("; did you mean {names}?"));
        Err(Error::Message(format!(
            "LLVM {} has no target `{}`{}",
            llvm.version,
            parts[0],
            advice.unwrap_or_default()
        )))
    }

    /// Leaves out targets that only stand for others, and gfx6, which has no flat address space.
    pub(crate) fn all(vendor: Vendor, llvm: &Llvm, cuda: Option<&Path>) -> Result<Vec<Self>, Error> {
        let mut names = vendor.processors(llvm)?;
        match (vendor, cuda) {
            (Vendor::Amd, _) => names.retain(|name| !name.ends_with("generic") && !name.starts_with("gfx6")),
            (Vendor::Nvidia, Some(cuda)) => {
                let (_, help) = llvm.ask(cuda.join("bin/ptxas"), &["--help"], "")?;
                names.retain(|name| !name.ends_with(['a', 'f']) && help.contains(&format!("'{name}'")));
            }
            (Vendor::Nvidia, None) => {}
        }
        Ok(names.into_iter().map(|name| Self { vendor, id: TargetId(name) }).collect())
    }

    /// This machine's GPUs.
    pub(crate) fn native(llvm: &Llvm) -> Result<Vec<Self>, Error> {
        let mut gpus = Vec::new();
        for program in ["amdgpu-arch", "nvptx-arch"] {
            let Ok(listing) = std::process::Command::new(llvm.bin.join(program)).output() else { continue };
            if listing.status.success() {
                for id in String::from_utf8_lossy(&listing.stdout).split_whitespace() {
                    gpus.push(Self::parse(id, llvm)?);
                }
            }
        }
        if gpus.is_empty() {
            let asked = format!("amdgpu-arch and nvptx-arch in {}", llvm.bin.display());
            return Err(Error::Message(format!(
                "--arch native: no GPU was found by {asked}; name a target instead"
            )));
        }
        Ok(gpus)
    }

    pub fn target(&self) -> Target {
        Target { triple: self.vendor.triple().into(), id: self.id.clone() }
    }

    /// As `-mattr` takes them: `+xnack` for `xnack+`.
    pub(crate) fn features(&self) -> Vec<String> {
        let turn = |feature: &str| {
            let (name, sign) = feature.split_at(feature.len() - 1);
            format!("{sign}{name}")
        };
        self.id.0.split(':').skip(1).map(turn).collect()
    }

    /// From gfx10 on, waves have 32 lanes unless 64 are asked for.
    pub(crate) fn has_wave32(&self) -> bool {
        self.id.0.starts_with("gfx1")
    }
}

/// The nearest names, if any is near.
fn suggestions(misspelt: &str, known: &[String]) -> Option<String> {
    let plain = |name: &str| name.to_ascii_lowercase().replace(['_', '-'], "").replace('o', "0");
    let distance = |name: &String| strsim::damerau_levenshtein(&plain(misspelt), &plain(name));
    let least = known.iter().map(distance).min().filter(|least| *least <= 2)?;
    let nearest: Vec<_> =
        known.iter().filter(|name| distance(name) == least).map(|name| format!("`{name}`")).collect();
    Some(nearest.join(" or "))
}
