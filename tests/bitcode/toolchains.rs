//! A toolchain whose linker kiln can't name is run directly.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use kiln_harness::{Line, Report, llvm_tool};

use crate::workshop::{Workshop, assert_has};

impl Workshop {
    /// Chooses a copy of LLVM 19's folder in which `program` is a script. It needs one of the user's
    /// variables, and adds a line to `log` for each run.
    pub fn wrap(&mut self, program: &str) {
        let real = llvm_tool(19, "clang").with_file_name("");
        fs::create_dir(self.path("site")).unwrap();
        for name in ["clang", "ld.lld", "llvm-as", "llvm-dis", "llvm-link", "llvm-objcopy", "opt"] {
            if name != program {
                symlink(real.join(name), self.path("site").join(name)).unwrap();
            }
        }
        let log = self.path("log");
        let body = format!("echo \"$@\" >> {}; exec \"${{SITE_LLVM:?}}/{program}\" \"$@\"", log.display());
        let text = self.write("script", format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(text, Permissions::from_mode(0o755)).unwrap();
        // A file that any thread of this process had open for writing may be busy when it is started.
        self.run(&Line::new("cp").args(["script", &format!("site/{program}")]));
        let site = self.path("site");
        self.sandbox.set_env("KILN_LLVM", site);
        self.sandbox.set_env("SITE_LLVM", real);
    }

    fn runs_with(&self, word: &str) -> usize {
        String::from_utf8_lossy(&self.read("log")).matches(word).count()
    }
}

#[track_caller]
pub fn assert_uncached(report: &Report, why: &str) {
    assert_has(&report.assert_route("whole").reason, &[why, "uncached"]);
}

const LINK: &str = "filter.bc weights.bc --arch gfx906 -o";

#[test]
fn a_linker_that_is_a_script_runs_every_time() {
    let mut shop = Workshop::with_opencl(19, "-O2");
    shop.reported(&shop.kiln(&format!("device-link {LINK} exact")).env("KILN_EXACT", "1"))
        .assert_route("whole");
    shop.wrap("ld.lld");
    for runs in [1, 2] {
        assert_uncached(&shop.device_link(&format!("{LINK} out")), "ld.lld is a script");
        assert_eq!(shop.runs_with("-shared"), runs);
        assert_eq!(shop.read("out"), shop.read("exact"));
    }
}

#[test]
fn what_an_optimiser_that_is_a_script_prepared_is_not_remembered() {
    let mut shop = Workshop::with_opencl(19, "-O2");
    shop.wrap("opt");
    for runs in [2, 4] {
        shop.device_link(&format!("{LINK} out")).assert_route("split");
        assert_eq!(shop.runs_with("lto-pre-link"), runs);
    }
}

#[test]
fn a_variable_that_alters_the_linker_is_obeyed() {
    let shop = Workshop::with_opencl(19, "-O2");
    let link = shop.kiln(&format!("device-link {LINK} out")).env("LLD_VERSION", "our own lld");
    assert_uncached(&shop.reported(&link), "LLD_VERSION is set");
    assert_has(&shop.tool("llvm-readelf", "-p .comment out"), &["our own lld"]);
}
