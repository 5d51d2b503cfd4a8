//! The files that HCC's users ask for to see what their kernels became.

use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use kiln_bitcode::prepare::{link_files, link_modules};
use kiln_bitcode::{Error, Llvm, Module, PreparedLink, Vendor, write_file};

pub struct Dumps {
    pub folder: PathBuf,
    pub isa: bool,
    pub llvm: bool,
    pub bundle: bool,
}

impl Dumps {
    /// A split link never holds the whole program as one module, so these are made for the dump.
    pub fn bitcode(
        &self,
        modules: &[Module],
        requests: &[PreparedLink],
        level: u8,
        llvm: &Llvm,
    ) -> Result<(), Error> {
        if !self.llvm {
            return Ok(());
        }
        self.write("dump.linked.bc", &link_modules(&modules.iter().collect::<Vec<_>>(), Vendor::Amd, llvm)?)?;
        for request in requests {
            let name = format!("dump-{}.opt.bc", request.target.id);
            let linked = link_files(request.inputs.iter().map(|(_, bitcode)| &bitcode[..]), llvm)?;
            self.write(&name, &llvm.filter("opt", &[format!("-passes=lto<O{level}>")], &name, &linked)?)?;
        }
        Ok(())
    }

    /// All three are of the very code that the program gets.
    pub fn code(&self, requests: &[PreparedLink], code_objects: &[Bytes], llvm: &Llvm) -> Result<(), Error> {
        if !self.isa {
            return Ok(());
        }
        for (request, code_object) in requests.iter().zip(code_objects) {
            let name = |suffix| format!("dump-{}.{suffix}", request.target.id);
            self.write(&name("hsaco"), code_object)?;
            self.write(&name("isabin"), code_object)?;
            let words = ["--disassemble", &format!("--mcpu={}", request.target.id.processor()), "-"];
            self.write(&name("isa"), &llvm.filter("llvm-objdump", &words, &name("hsaco"), code_object)?)?;
        }
        Ok(())
    }

    /// HCC put this one in the working folder, whatever the others' was.
    pub fn bundle(&self, bundle: &[u8]) -> Result<(), Error> {
        if self.bundle { write_file(Path::new("dump.bundle"), bundle) } else { Ok(()) }
    }

    fn write(&self, name: &str, contents: &[u8]) -> Result<(), Error> {
        fs::create_dir_all(&self.folder).map_err(Error::about(self.folder.display()))?;
        write_file(&self.folder.join(name), contents)
    }
}
