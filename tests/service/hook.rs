//! A real toolchain whose processes a test can hold up or break.
//!
//! A script in place of a program would have no identity. So the programs are true copies, and
//! `hook.c` comes in under the name of a library that they load and that no identity covers.

use std::env::consts::ARCH;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use kiln_harness::{Line, Sandbox, llvm_tool, wait_for};

use crate::rig::processes;

const HOOK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/service/hook.c");
const HOOKED_LIBRARY: &str = "libzstd.so.1";
pub const LIBLLVM: &str = "libLLVM.so.19.1";

pub fn system_library(name: &str) -> PathBuf {
    format!("/usr/lib/{ARCH}-linux-gnu/{name}").into()
}

pub struct Hooked {
    pub bin: PathBuf,
    orders: PathBuf,
}

impl Hooked {
    pub fn new(sandbox: &Sandbox, programs: &[&str]) -> Self {
        let [bin, lib, orders] = ["bin", "lib", "orders"].map(|name| sandbox.path("hooked").join(name));
        [&bin, &lib, &orders].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        // Debian's programs, and their libLLVM, look in `../lib` first.
        symlink(system_library(LIBLLVM), lib.join(LIBLLVM)).unwrap();
        let compiler = Line::new(llvm_tool(19, "clang")).args([HOOK, "-shared", "-fPIC"]);
        let real_symbols = format!("-Wl,--filter={}", system_library(HOOKED_LIBRARY).display());
        let compiler = compiler.args([real_symbols, format!("-DORDERS={orders:?}")]);
        sandbox.run(&compiler.arg("-o").arg(lib.join(HOOKED_LIBRARY)));

        let hooked = Self { bin, orders };
        programs.iter().for_each(|name| hooked.install(name));
        hooked
    }

    pub fn install(&self, program: &str) {
        fs::copy(llvm_tool(19, program), self.bin.join(program)).unwrap();
    }

    /// `order` is a verb of `hook.c` and a program's name, such as `crash-ld.lld`.
    pub fn order(&self, order: &str) {
        fs::write(self.orders.join(order), "").unwrap();
    }

    pub fn order_loading(&self, program: &str, library: &Path) {
        symlink(library, self.orders.join(format!("load-{program}"))).unwrap();
    }

    pub fn cancel_orders(&self) {
        fs::read_dir(&self.orders).unwrap().for_each(|order| fs::remove_file(order.unwrap().path()).unwrap());
    }
}

/// A toolchain whose linker waits until the test lets it go on.
pub struct Gate {
    pub bin: PathBuf,
    hooked: Hooked,
}

impl Gate {
    pub fn closed(sandbox: &Sandbox) -> Self {
        let hooked = Hooked::new(sandbox, &["ld.lld"]);
        hooked.order("wait-ld.lld");
        Self { bin: hooked.bin.clone(), hooked }
    }

    pub fn open(&self) {
        self.hooked.cancel_orders();
    }

    pub fn open_for(&self, pid: u32) {
        self.hooked.order(&format!("pass-{pid}"));
    }

    /// The processes that wait at it.
    pub fn waiting(&self) -> Vec<u32> {
        let linker = format!("{}/ld.lld\0", self.bin.display());
        let waits =
            |pid: &u32| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"at the gate\n");
        processes(|command| command.starts_with(&linker)).into_iter().filter(waits).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<u32> {
        wait_for(&format!("{count} jobs at the gate"), || {
            Some(self.waiting()).filter(|pids| pids.len() == count)
        })
    }
}
