//! Release 0.1 stored LLVM 22's code for a link by LLVM 19. However it comes, it is a miss.

use kiln_digest::{Digest, KeyBuilder};
use kiln_harness::compare;
use kiln_job::{Cache, Method, Tool, ToolchainId};
use kiln_link::{Argument, DeviceLink, File, LinkCommand, Linker, Split, Target, TargetId};

use crate::fixture::{LINKER_WORDS, Machine, store_in};

#[test]
fn the_link_is_lowered_again_and_is_right() {
    let importing = Machine::fresh();
    importing.prints_now(&["cache", "import", "kiln.cache"]);
    let mut sharing = Machine::fresh();
    sharing.0.set_env("KILN_REMOTE", sharing.path("remote"));
    sharing.0.set_env("KILN_REMOTE_TIMEOUT", "60s");

    let clean = Machine::fresh();
    clean.run(&clean.link_line());
    std::fs::rename(clean.path("out"), clean.path("stock")).unwrap();
    clean.link(&clean.link_line()).assert_route("split");
    compare(&clean.path("stock"), &clean.path("out"));
    assert!(clean.read("out") != clean.read("spoilt.out"));

    for machine in [&Machine::upgraded(), &importing, &sharing] {
        let cached_before = machine.stats()["jobs_cached"].clone();
        let report = machine.link(&machine.link_line());
        assert!(report.assert_route("split").lowered >= 2 && report.reused == 0, "{report:?}");
        assert_eq!(machine.stats()["jobs_cached"], cached_before);
        assert!(machine.read("out") == clean.read("out"));
    }
    let remote = &sharing.stats()["remote"];
    assert!(remote["misses"] != 0 && remote["hits"] == 0 && remote["errors"] == 0, "{remote}");
}

/// With a later build of LLVM, the link above misses whatever the keys are. This one names the
/// toolchain of that day, as a released client does.
#[tokio::test]
async fn the_same_link_on_the_same_toolchain_has_another_key() {
    let machine = Machine::fresh();
    let toolchain = ToolchainId(machine.printed_then("toolchain").parse().unwrap());
    let file = File { name: "kernels.bc".into(), digest: Digest::of(&machine.read("kernels.bc")) };
    let mut arguments = LINKER_WORDS.map(|word| Argument::Word(word.into())).to_vec();
    arguments.push(Argument::Input(file.clone()));
    let link = DeviceLink {
        release: None,
        toolchain: toolchain.into(),
        tools: [Tool::Lld, Tool::LlvmAs, Tool::LlvmDis, Tool::Opt].into(),
        method: Method::Library,
        target: Target { triple: "amdgcn-amd-amdhsa".into(), id: TargetId("gfx90a".into()) },
        command: LinkCommand::read(Linker::Lld, &arguments).unwrap(),
        split: Split::KernelsAndFunctions,
        output: "/build/spoilt.out".into(),
    };

    let mut released_key = KeyBuilder::new("device link");
    released_key.digest(toolchain.0).number(link.method as u64).number(link.split as u64);
    released_key.texts(&[&link.target.triple, &link.target.id.0, "ld.lld"]);
    for word in LINKER_WORDS {
        released_key.text("word").text(word);
    }
    released_key.text("input").digest(file.digest);

    let store = store_in(&machine.path("cache"));
    let spoilt = store.record(released_key.finish()).await.unwrap();
    assert_eq!(spoilt.blobs, [Digest::of(&machine.read("spoilt.out"))]);
    assert_eq!(store.record(link.key()).await, None);
}
