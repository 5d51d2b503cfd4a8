//! `kiln wrap`, round builds that know nothing of kiln.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use kiln_harness::{Compiler, Line, Sandbox, llvm_tool, sandbox, stderr, stdout};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::fixture::*;

fn wrapped(sandbox: &Sandbox, build: &Line) -> Line {
    build.after(sandbox.kiln().arg("wrap"))
}

/// kiln's one line, which must be the last.
#[track_caller]
fn summary(sandbox: &Sandbox, build: &Line) -> String {
    let said = stderr(&sandbox.run(&wrapped(sandbox, build)));
    assert_eq!(said.matches("kiln: ").count(), 1, "{said}");
    said.lines().last().unwrap().strip_prefix("kiln: ").unwrap().into()
}

fn words(line: &Line) -> String {
    line.words.iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

fn shell(script: &str) -> Line {
    line("sh -c").arg(script)
}

/// Two programs, by a compiler that is named by its path.
fn make_project() -> Sandbox {
    let (sandbox, hip) = (sources(), Compiler::hip(19));
    let (compile, link) = (words(&hip.compile("$<", "$@")), words(&hip.link(&["$^"], "$@")));
    sandbox.write(
        "Makefile",
        format!("all: app twin\napp twin: main.o physics.o\n\t+{link}\n%.o: %.hip\n\t{compile}\n"),
    );
    sandbox
}

#[test]
fn make_is_split_and_then_lowers_nothing() {
    let sandbox = make_project();
    let cold = summary(&sandbox, &line("make -j2"));
    assert!(cold.starts_with("2 device links (2 split), ") && !cold.contains("), 0 of"), "{cold}");
    assert_runs(&sandbox, "app");
    assert_has(
        &summary(&sandbox, &line("make")),
        "saw no device link: no clang, flang or lld ran. The build may be up to date",
    );
    assert_has(&summary(&sandbox, &line("make -B -j2")), "2 device links (2 split), 0 of 6 units lowered, ");
    assert_has(
        &summary(&sandbox, &line("make -B main.o")),
        "saw no device link: the compiler ran, but linked nothing",
    );
    let whole = summary(&sandbox, &line("make -W main.o app").env("KILN_EXACT", "1"));
    assert_has(&whole, "1 device link (1 whole)");
    assert_has(&whole, "not split: the stock link's exact bytes");
}

#[test]
fn a_link_is_seen_once_however_it_is_started() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    let link = hip.link(&OBJECTS, "app");
    sandbox.write(
        "start.c",
        "#include <unistd.h>\nint main(int n, char** words) { execv(words[1], words + 1); }",
    );
    sandbox.run(&line("gcc -static start.c -o start"));
    let python = line("python3 -c").arg("import subprocess, sys; subprocess.run(sys.argv[1:], check=True)");
    let on_path = Line::new("clang++-19").args(&link.words[1..]);
    let by_amdllvm = hip.clone().as_rocm().link(&OBJECTS, "app");
    for build in [
        link.after(line("./start")),
        link.after(python),
        link.after(sandbox.kiln()),
        on_path,
        by_amdllvm,
        link,
    ] {
        assert_has(&summary(&sandbox, &build), "1 device link (1 split)");
    }
    let by_variable = Line::new(&hip.program).args(OBJECTS).args(["-lamdhip64", "-o", "app"]);
    let options = "# +-fgpu-rdc +--hip-link +--offload-arch=gfx90a +--rocm-path=/usr";
    assert_has(
        &summary(&sandbox, &by_variable.env("CCC_OVERRIDE_OPTIONS", options)),
        "1 device link (1 split)",
    );
    let nested = sandbox.run(&wrapped(&sandbox, &wrapped(&sandbox, &hip.link(&OBJECTS, "app"))));
    assert_eq!(stderr(&nested).matches("1 device link (1 split), 0 of").count(), 2);
}

#[test]
fn a_device_linker_that_the_build_starts_itself_is_seen() {
    let (sandbox, direct) = (sandbox!(), Compiler::direct(19));
    sandbox.write("a.cl", "kernel void one(global int* p) { *p = 1; }");
    sandbox.compile(&direct, &["a.cl"]);
    let link =
        Line::new(llvm_tool(19, "ld.lld")).args(["-shared", "-plugin-opt=mcpu=gfx90a", "a.o", "-o", "out"]);
    assert_has(&summary(&sandbox, &link), "1 device link (1 split)");
}

#[test]
fn a_failed_link_keeps_its_words_and_status() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    let link = hip.link(&["main.o"], "app");
    let (stock, ours) = (sandbox.try_run(&link), sandbox.try_run(&wrapped(&sandbox, &link)));
    assert_eq!(ours.status, stock.status);
    assert_eq!(stderr(&ours).matches("undefined hidden symbol: law(int)").count(), 1, "{}", stderr(&ours));
    assert_has(stderr(&ours).lines().last().unwrap(), "1 device link (1 failed)");
}

#[test]
fn programs_that_it_cannot_see_into_run_as_ever() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    let link = hip.link(&OBJECTS, "app");
    let container = line(
        "bwrap --bind /usr /usr --bind /tmp /tmp --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev",
    );
    for blind in [line("env -i PATH=/usr/bin"), container] {
        assert_has(&summary(&sandbox, &link.after(blind)), "clear LD_PRELOAD");
        assert_runs(&sandbox, "app");
    }
    sandbox.write("checked.c", "int main() {}");
    sandbox.write("own.c", "const char* __asan_default_options() { return \"\"; }");
    sandbox.run(&line("gcc -fsanitize=address checked.c -o checked"));
    sandbox.run(&line("gcc -fsanitize=address checked.c own.c -o own"));
    summary(
        &sandbox,
        &shell("ASAN_OPTIONS=detect_leaks=0 ./checked && ./own").env("ASAN_OPTIONS", "detect_leaks=0"),
    );
    // Under another name clang would be another driver.
    let renamed = line("bash -c")
        .arg(format!("exec -a clang-cpp {} -E -dM - </dev/null", llvm_tool(19, "clang").display()));
    assert_eq!(sandbox.run(&wrapped(&sandbox, &renamed)).stdout, sandbox.run(&renamed).stdout);
}

#[test]
fn a_server_that_outlives_the_build_goes_on_without_kiln() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    let saved = stdout(&sandbox.run(&wrapped(&sandbox, &line("env -0"))));
    let variables = saved.split('\0').filter_map(|pair| pair.split_once('='));
    let later = variables.fold(hip.link(&OBJECTS, "app"), |line, (name, value)| line.env(name, value));
    assert_eq!(
        stderr(&sandbox.run(&later.env("KILN_REPORT", "report"))),
        stderr(&sandbox.run(&hip.link(&OBJECTS, "stock")))
    );
    assert!(!sandbox.path("report").exists());
}

#[test]
fn the_builds_status_streams_and_ignored_signals_are_its_own() {
    let mut sandbox = sandbox!();
    let status = |sandbox: &Sandbox, build: Line| sandbox.try_run(&wrapped(sandbox, &build)).status;
    assert_eq!(status(&sandbox, shell("exit 7")).code(), Some(7));
    assert_eq!(status(&sandbox, shell("kill -TERM $$")).signal(), Some(Signal::TERM.as_raw()));
    assert_eq!(status(&sandbox, line("no-such-build")).code(), Some(127));
    assert_eq!(stdout(&sandbox.run(&wrapped(&sandbox, &line("echo --help -- -j8")))), "--help -- -j8\n");
    let without_children = wrapped(&sandbox, &shell("exit 5")).after(line("env --ignore-signal=CHLD"));
    assert_eq!(sandbox.try_run(&without_children).status.code(), Some(5));
    sandbox.write("plain.text", "exit 6");
    sandbox.run(&line("install plain.text no-first-line"));
    assert_eq!(status(&sandbox, line("./no-first-line")).code(), Some(6));
    let survivor = wrapped(&sandbox, &shell("kill -HUP $$; echo alive")).after(line("nohup"));
    assert_eq!(stdout(&sandbox.run(&survivor)), "alive\n");
    let on_terminal = words(&wrapped(&sandbox, &line("sh -c 'test -t 0 -a -t 1 -a -t 2 && echo terminal'")));
    assert_has(&stdout(&sandbox.run(&line("script /dev/null -qec").arg(on_terminal))), "terminal");

    // A part of a parallel make still has its jobserver.
    sandbox.write(
        "Makefile",
        format!(
            "outer:\n\t+{}\ninner:\n\t@echo $(MAKEFLAGS)\n",
            words(&wrapped(&sandbox, &line("make inner")))
        ),
    );
    let output = sandbox.run(&line("make -s -j3"));
    assert!(stdout(&output).contains("jobserver") && !stderr(&output).contains("warning"), "{output:?}");

    // The loader would cut the first at its space, and the build removes the second.
    for folder in [sandbox.kiln_dir().join("my cache"), sandbox.path("build/kiln")] {
        sandbox.set_env("KILN_DIR", folder);
        let said = stderr(&sandbox.run(&wrapped(&sandbox, &shell("rm -rf build; clang-19 --version"))));
        assert!(said.starts_with("kiln: saw no device link: the compiler ran"), "{said}");
    }
}

#[test]
fn a_signal_reaches_the_build_which_decides_how_it_ends() {
    let sandbox = sandbox!();
    let build = shell("trap 'kill $!; exit 9' INT TERM; sleep 600 & echo ready; wait");
    for signal in [Signal::INT, Signal::TERM] {
        let line = wrapped(&sandbox, &build).after(line("env --default-signal"));
        let mut child = sandbox.command(&line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(9));
    }
    assert_eq!(fs::read_dir(sandbox.path("../tmp")).unwrap().count(), 0);
}

#[test]
fn a_signal_to_the_whole_group_comes_once_and_the_build_dies_with_kiln() {
    let sandbox = sandbox!();
    // It says each signal's number. The kernel delivers the lower number first.
    let build = line("python3 -uc").arg(
        "import signal
both = {signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, both)
print('ready')
while True: print(int(signal.sigwait(both)))",
    );
    let line = wrapped(&sandbox, &build).after(line("env --default-signal"));
    let mut kiln = sandbox.command(&line).stdout(Stdio::piped()).process_group(0).spawn().unwrap();
    let (id, mut output) = (Pid::from_child(&kiln), BufReader::new(kiln.stdout.take().unwrap()));
    let mut next_line = || (&mut output).lines().next().unwrap().unwrap();
    assert_eq!(next_line(), "ready");
    kill_process_group(id, Signal::INT).unwrap();
    assert_eq!(next_line(), "2");
    kill_process(id, Signal::TERM).unwrap();
    assert_eq!(next_line(), "15");
    kiln.kill().unwrap();
    kiln.wait().unwrap();
    assert_eq!(output.read_to_end(&mut Vec::new()).unwrap(), 0);
}
