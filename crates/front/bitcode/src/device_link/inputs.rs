//! The command's inputs, and which of them a link takes.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use kiln_offload::archive;

use crate::module::{Role, symbols};
use crate::patch::Fixups;
use crate::{Error, Llvm, Module, Source, Vendor, read_file};

pub struct Inputs {
    modules: Vec<Module>,
    /// For each module, whether it is taken only to define a symbol that another needs.
    lazy: Vec<bool>,
}

impl Inputs {
    pub fn load(paths: &[PathBuf], whole_archive: bool, fixups: &Fixups, llvm: &Llvm) -> Result<Self, Error> {
        let (mut sources, mut lazy) = (Vec::new(), Vec::new());
        for path in paths {
            let bytes = read_file(path)?;
            let is_archive = archive::is_archive(&bytes);
            if is_archive {
                let members = archive::members(path, &bytes).map_err(Error::about(path.display()))?;
                // A library may hold host objects too.
                let members = members.into_iter().filter(|member| !member.data.starts_with(b"\x7fELF"));
                sources.extend(members.map(|member| Source { name: member.name, bytes: member.data }));
            } else if bytes.is_empty() {
                return Err(Error::about(path.display())("the file is empty"));
            } else {
                sources.push(Source { name: path.display().to_string(), bytes });
            }
            lazy.resize(sources.len(), is_archive && !whole_archive);
        }
        Ok(Self { modules: Module::load_all(&sources, fixups, llvm)?, lazy })
    }

    pub fn serve(&self, vendor: Vendor) -> bool {
        self.modules.iter().any(|module| module.serves(vendor))
    }

    /// Those that an input names, or AMD if none does.
    pub fn vendors(&self) -> Vec<Vendor> {
        let named = |vendor: &Vendor| self.modules.iter().any(|module| module.vendor == Some(*vendor));
        let vendors: Vec<_> = Vendor::ALL.into_iter().filter(named).collect();
        if vendors.is_empty() { vec![Vendor::Amd] } else { vendors }
    }

    /// Whether the AMD inputs call anything that they do not define.
    pub fn need_rocm_libraries(&self) -> bool {
        let all: HashSet<_> =
            self.select(Vendor::Amd).into_iter().flat_map(|module| symbols(&module.text)).collect();
        all.iter().any(|&(_, name)| !name.starts_with("@llvm.") && !all.contains(&(Role::Defines, name)))
    }

    /// The vendor's files, and the first archive member to define each symbol that is then lacking.
    /// With nothing but archives, every member.
    pub fn select(&self, vendor: Vendor) -> Vec<&Module> {
        let candidates = (0..self.modules.len()).filter(|&index| self.modules[index].serves(vendor));
        let (mut members, mut taken): (Vec<_>, Vec<_>) = candidates.partition(|&index| self.lazy[index]);
        if taken.is_empty() {
            taken = std::mem::take(&mut members);
        }
        let named = |index: usize, wanted: Role| {
            symbols(&self.modules[index].text).filter(move |(role, _)| *role == wanted).map(|(_, name)| name)
        };
        let providers: HashMap<_, _> = members
            .iter()
            .rev()
            .flat_map(|&index| named(index, Role::Defines).map(move |name| (name, index)))
            .collect();
        let mut defined: HashSet<_> = taken.iter().flat_map(|&index| named(index, Role::Defines)).collect();
        let mut searched = 0;
        while let Some(&user) = taken.get(searched) {
            for name in named(user, Role::Needs) {
                if let Some(&member) = providers.get(name).filter(|_| !defined.contains(name)) {
                    defined.extend(named(member, Role::Defines));
                    taken.push(member);
                }
            }
            searched += 1;
        }
        taken.sort_unstable();
        taken.into_iter().map(|index| &self.modules[index]).collect()
    }
}
