//! One file carries what a build used from one CI run to the next.

use std::fs;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use kiln_connection::{RunFolder, Transport};
use kiln_harness::{Line, stderr, stdout, succeed};
use kiln_proto::v1::AdminRequest;
use kiln_proto::v1::admin_request::Kind;

use crate::project::Machine;

impl Machine {
    fn export(&self) -> PathBuf {
        self.run(&self.kiln().args(["cache", "export", "saved/kiln cache"]));
        self.path("saved/kiln cache")
    }

    fn importing(file: &Path) -> Self {
        let machine = Self::new(&[]);
        machine.run(&machine.kiln().args(["cache", "import"]).arg(file));
        machine
    }
}

#[test]
fn each_run_passes_on_what_it_used_and_no_more() {
    let first = Machine::new(&[]);
    first.build_from_nothing();
    first.stop_daemon();
    let file = first.export();
    let bytes = first.read(&file);
    assert_eq!(first.read(first.export()), bytes);

    let linked_nothing = Machine::importing(&file);
    assert_eq!(linked_nothing.read(linked_nothing.export()), bytes);

    let unchanged = Machine::importing(&file);
    unchanged.build().assert_lowered(0);
    assert_eq!(unchanged.code(), first.code());

    // The run before knew its whole link, and still passes on the units.
    let edited = Machine::importing(&unchanged.export());
    edited.edit("3");
    edited.build().assert_lowered(1);

    // The first form of the kernel was imported there but not used.
    Machine::importing(&edited.export()).build().assert_lowered(1);
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let first = Machine::new(&[]);
    first.build_from_nothing();
    let good = first.read(first.export());
    let changed = |at: usize| [&good[..at], &[good[at] ^ 0x40], &good[at + 1..]].concat();

    let second = Machine::new(&[]);
    for (bytes, cause) in [
        (b"PK".to_vec(), "not written by"),
        (changed(12), "format 65"),
        (changed(23), "larger than"),
        (changed(100), "checksum"),
        (good[..good.len() / 2].to_vec(), "truncated"),
    ] {
        second.write("bad", bytes);
        let output = second.try_run(&second.kiln().args(["cache", "import", "bad"]));
        let message = stderr(&output);
        assert!(!output.status.success() && message.contains("bad") && message.contains(cause), "{message}");
    }
    second.build();
    assert_eq!(second.code(), first.code());
}

#[test]
fn an_export_goes_through_pipes_and_links_as_any_programs_output_does() {
    let first = Machine::new(&[]);
    first.build_from_nothing();
    let bytes = first.read(first.export());
    let export_to = |path: &str| first.run(&first.kiln().args(["cache", "export", path]));
    assert!(export_to("/dev/fd/1").stdout == bytes);

    first.write("target", "old");
    symlink("target", first.path("link")).unwrap();
    export_to("link");
    assert!(first.path("link").is_symlink() && first.read("target") == bytes);

    let (second, pipe) = (Machine::new(&[]), first.path("pipe"));
    first.run(&Line::new("mkfifo").arg(&pipe));
    let mut importing = second.command(&second.kiln().args(["cache", "import"]).arg(&pipe)).spawn().unwrap();
    export_to("pipe");
    assert!(importing.wait().unwrap().success() && fs::metadata(pipe).unwrap().file_type().is_fifo());
    second.build().assert_lowered(0);

    let third = Machine::new(&[]);
    let mut from_input = third.command(&third.kiln().args(["cache", "import", "/dev/stdin"]));
    succeed(from_input.stdin(fs::File::open(first.path("target")).unwrap()));
    third.build().assert_lowered(0);
}

#[test]
fn a_full_disk_costs_an_export_nothing_that_the_cache_has() {
    let first = Machine::new(&[]);
    first.build_from_nothing();
    let file = first.export();
    let bytes = first.read(&file);

    let empty = Machine::new(&[]);
    let said = stdout(&empty.run(&empty.kiln().args(["cache", "export"]).arg(&file)));
    assert!(said.contains("left as it was") && first.read(&file) == bytes, "{said}");

    // Results can't be written, so the link falls back.
    let full = Machine::importing(&file);
    full.build().assert_lowered(0);
    let staging = full.kiln_dir().join("store/v2/staging");
    fs::remove_dir_all(&staging).and_then(|()| fs::write(&staging, "")).unwrap();
    full.edit("3");
    full.reported(&full.link_line().after(full.kiln()).env("KILN_STRICT", "0")).assert_route("fallback");
    let larger = full.write("larger", [&bytes[..], &bytes].concat());
    assert!(stdout(&full.run(&full.kiln().args(["cache", "export"]).arg(larger))).contains("left as it was"));

    // The list of what the build uses can't be written.
    let second = Machine::importing(&file);
    fs::create_dir(second.kiln_dir().join("build.keys")).unwrap();
    second.edit("3");
    second.build().assert_lowered(1);
    let third = Machine::importing(&second.export());
    third.edit("3");
    third.build().assert_lowered(0);
}

#[tokio::test]
async fn a_released_client_still_finds_the_socket_and_names_the_file() {
    let first = Machine::new(&[]);
    first.build_from_nothing();
    let second = Machine::new(&[]);
    second.counter("/links");
    let path = || Bytes::from(first.path("by path").into_os_string().into_encoded_bytes());
    for (machine, kind) in [(&first, Kind::Export(path())), (&second, Kind::Import(path()))] {
        let transport =
            Transport::local(&RunFolder::open(&machine.kiln_dir().join("run")).unwrap()).await.unwrap();
        let request = AdminRequest { kind: Some(kind), ..Default::default() };
        assert!(transport.linker().administer(request).await.unwrap().get_ref().entries > 0);
    }
    second.build().assert_lowered(0);
}

#[test]
fn a_link_that_came_whole_from_the_store_exports_its_kernels() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [(); 2].map(|()| Machine::new(&[("KILN_REMOTE", folder.path().to_str().unwrap())]));
    first.build_from_nothing();
    first.stop_daemon();
    second.build().assert_lowered(0);
    let third = Machine::importing(&second.export());
    third.edit("3");
    third.build().assert_lowered(1);
}
