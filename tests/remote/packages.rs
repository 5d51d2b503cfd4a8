//! Each way to install gives three programs that work away from the checkout.

use std::fs;
use std::path::{Path, PathBuf};

use kiln_harness::{Compiler, Line, Sandbox, sandbox, stdout};

#[test]
fn the_deb_and_the_tarball_install_and_link() {
    let sandbox = sandbox!();
    let programs = Path::new(env!("CARGO_BIN_EXE_kiln")).parent().unwrap();
    let script = Line::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/package"));
    // Debug builds are large, and how tightly they are packed is not under test.
    let script = script.env("DPKG_DEB_COMPRESSOR_LEVEL", "1");
    let listing = stdout(&sandbox.run(&script.args(["--into", "packages", "--programs"]).arg(programs)));
    let [tarball, deb] = listing.lines().collect::<Vec<_>>()[..] else { panic!("{listing}") };

    fs::create_dir(sandbox.path("prefix")).unwrap();
    sandbox.run(&Line::new("tar").args(["--strip-components=1", "-C", "prefix", "-xf", tarball]));

    // An empty system of its own, so the C library that the package depends on is not registered.
    sandbox.write("system/var/lib/dpkg/status", "");
    let dpkg = Line::new("dpkg").arg(format!("--root={}", sandbox.path("system").display()));
    sandbox.run(&dpkg.args(["--log=log", "--force-depends,not-root,bad-path", "--install", deb]));
    assert!(
        stdout(&sandbox.run(&Line::new("dpkg-deb").args(["--field", deb, "Depends"]))).contains("libc6 (>=")
    );
    assert!(sandbox.path("system/lib/systemd/system/kilnd.service").is_file());

    for prefix in [sandbox.path("prefix"), sandbox.path("system/usr")] {
        assert_links(&prefix);
        let manual = sandbox.run(&Line::new("man").arg("-M").arg(prefix.join("share/man")).arg("kiln"));
        assert!(stdout(&manual).contains("KILN_DIR"));
        let completions = prefix.join("share/bash-completion/completions/kiln");
        sandbox.run(&Line::new("bash").args(["-c", "source \"$0\" && complete -p kiln"]).arg(completions));
        assert!(prefix.join("share/doc/kiln/LICENSE-APACHE").is_file());
    }
}

/// `scripts/test-install` runs `cargo install`, then this.
#[test]
#[ignore = "needs an installation at TEST_PREFIX"]
fn an_installation_links() {
    assert_links(&PathBuf::from(std::env::var_os("TEST_PREFIX").unwrap()));
}

fn assert_links(prefix: &Path) {
    let (sandbox, hip) = (Sandbox::new(prefix.join("bin/kiln")), Compiler::hip(19));
    sandbox.write("a.hip", "__global__ void k(int* p) { *p = 1; } int main() {}");
    let link = hip.link(&sandbox.compile(&hip, &["a.hip"]), "app");
    assert!(sandbox.link(&link).assert_route("split").lowered > 0);
    sandbox.link(&link).assert_lowered(0);
    assert_eq!(kiln_harness::code_objects(&sandbox.path("app")).len(), 1);
}
