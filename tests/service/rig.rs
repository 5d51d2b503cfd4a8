//! What these tests share: services to start, and a program to link.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};

use bytes::Bytes;
use kiln_config::Config;
use kiln_connection::{Connection, ConnectionError, Counters, Links, StatsReply};
use kiln_digest::Digest;
use kiln_harness::{Line, Sandbox, llvm_tool, wait_for, wait_until};
use kiln_job::{Method, Release, Tool};
use kiln_link::{Argument, DeviceLink, LinkCommand, LinkOutcome, Linker, Split, Target, TargetId};
use kiln_toolchain::{Memory, Toolchain};
use rustix::process::{Pid, Signal};

pub const KILND: &str = env!("CARGO_BIN_EXE_kilnd");
const WORKER: &str = env!("CARGO_BIN_EXE_kiln-worker");
const LINKER_WORDS: [&str; 6] =
    ["-m", "elf64_amdgpu", "--no-undefined", "-shared", "-plugin-opt=mcpu=gfx90a", "-plugin-opt=O3"];

pub fn llvm() -> PathBuf {
    llvm_tool(19, "ld.lld").parent().unwrap().into()
}

/// A daemon or a worker. Dropping it kills it.
pub struct Service {
    child: Child,
    log: PathBuf,
}

impl Service {
    pub fn start(sandbox: &Sandbox, line: &Line) -> Self {
        let log = sandbox.path(format!("{}.log", fastrand::u64(..)));
        let child = sandbox.command(line).stderr(File::create(&log).unwrap()).spawn().unwrap();
        Self { child, log }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Waits for a line of the JSON log.
    pub fn logged(&mut self, message: &str) -> serde_json::Value {
        wait_for(&format!("{message:?} in the log"), || {
            let (ended, log) = (self.child.try_wait().unwrap(), self.log());
            let mut lines =
                log.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
            let line = lines.find(|line| line["message"] == message);
            assert!(line.is_some() || ended.is_none(), "it ended early:\n{log}");
            line
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        send(self.pid(), signal);
    }

    pub fn exit(&mut self) -> ExitStatus {
        wait_for("a service to exit", || self.child.try_wait().unwrap())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        if std::thread::panicking() {
            eprintln!("{}", self.log());
        }
    }
}

pub fn send(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub fn daemon_line(flags: &[&str]) -> Line {
    Line::new(KILND).args(["--log-format", "json"]).args(flags)
}

pub fn worker_line(url: &str, bin: &Path) -> Line {
    Line::new(WORKER).args(["--log-format", "json", "--server", url, "--toolchain"]).arg(bin)
}

/// The settings that `sandbox` gives a command, with these variables.
pub fn config(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Config {
    let variable = |name: &str| match name {
        "KILN_DIR" => Some(sandbox.kiln_dir().into()),
        "XDG_CONFIG_HOME" => Some(sandbox.config_dir().into()),
        _ => variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()),
    };
    Config::from_sources(&variable, &sandbox.folder(), None).unwrap()
}

/// A daemon that listens on a free port of loopback, as well as on its socket.
pub struct Farm {
    pub daemon: Service,
    pub address: String,
    pub sandbox: Sandbox,
}

impl Farm {
    pub fn start(flags: &[&str]) -> Self {
        Self::start_in(kiln_harness::sandbox!(), flags)
    }

    pub fn start_in(sandbox: Sandbox, flags: &[&str]) -> Self {
        let mut daemon = Service::start(&sandbox, &daemon_line(flags).args(["--listen", "127.0.0.1:0"]));
        let address = daemon.logged("listening")["address"].as_str().unwrap().into();
        daemon.logged("ready");
        Self { daemon, address, sandbox }
    }

    /// Kills the daemon, and starts another at its address.
    pub fn restart(&mut self, flags: &[&str]) {
        self.daemon.signal(Signal::KILL);
        self.daemon.exit();
        self.daemon = Service::start(&self.sandbox, &daemon_line(flags).args(["--listen", &self.address]));
        self.daemon.logged("ready");
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn worker(&self, bin: &Path, flags: &[&str]) -> Service {
        let mut worker = Service::start(&self.sandbox, &worker_line(&self.url(), bin).args(flags));
        worker.logged("connected");
        worker
    }

    pub fn local(&self) -> Config {
        config(&self.sandbox, &[])
    }

    /// For a client whose own machine is `home`.
    pub fn remote(&self, home: &Sandbox) -> Config {
        config(home, &[("KILN_SERVER", &self.url())])
    }

    pub fn stats(&self) -> StatsReply {
        Connection::open(&self.local()).unwrap().stats().unwrap()
    }

    pub fn counters(&self) -> Counters {
        self.stats().counters.unwrap()
    }
}

/// IR whose kernels depend on `seed`, except for the first `shared`, which every seed has.
pub fn source(seed: u32, kernels: u32, shared: u32) -> String {
    let kernel = |n| {
        let value = if n < shared { n } else { 1000 * (seed + 1) + n };
        format!(
            "define protected amdgpu_kernel void @k{n}(ptr addrspace(1) %p) {{\n  \
             store i32 {value}, ptr addrspace(1) %p\n  ret void\n}}\n"
        )
    };
    let layout = "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128-\
                  p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-\
                  v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9";
    let header = format!("target datalayout = \"{layout}\"\ntarget triple = \"amdgcn-amd-amdhsa\"\n");
    (0..kernels).map(kernel).fold(header, |text, kernel| text + &kernel)
}

/// One device link, ready to send.
#[derive(Clone)]
pub struct Program {
    pub toolchain: Toolchain,
    pub link: DeviceLink,
    pub contents: HashMap<Digest, Bytes>,
    bitcode: PathBuf,
}

impl Program {
    /// It is linked whole, as one job.
    pub fn new(sandbox: &Sandbox, bin: &Path, text: &str) -> Self {
        let name = format!("{:.8}", Digest::of(text.as_bytes()));
        let bitcode = sandbox.path(format!("{name}.bc"));
        let text = sandbox.write(format!("{name}.ll"), text);
        sandbox.run(&Line::new(llvm_tool(19, "llvm-as")).arg(text).arg("-o").arg(&bitcode));
        let bytes = Bytes::from(sandbox.read(&bitcode));
        let digest = Digest::of(&bytes);

        let toolchain = Toolchain::discover(bin, None, &Memory::new(&sandbox.folder())).unwrap();
        let words = LINKER_WORDS.map(|word| Argument::Word(word.into()));
        let input = Argument::Input(kiln_link::File { name: "a.o".into(), digest });
        let link = DeviceLink {
            toolchain: toolchain.identity().clone(),
            release: Some(Release(19)),
            tools: toolchain.tools(),
            method: Method::Programs,
            target: Target { triple: "amdgcn-amd-amdhsa".into(), id: TargetId("gfx90a".into()) },
            command: LinkCommand::read(Linker::Lld, &[&words[..], &[input]].concat()).unwrap(),
            split: Split::Never,
            output: format!("/{name}"),
        };
        Self { toolchain, link, contents: [(digest, bytes)].into(), bitcode }
    }

    pub fn small(sandbox: &Sandbox, bin: &Path, seed: u32) -> Self {
        Self::new(sandbox, bin, &source(seed, 1, 0))
    }

    pub fn with_words(mut self, words: &[&str]) -> Self {
        let mut arguments = self.link.command.arguments().to_vec();
        arguments.extend(words.iter().map(|&word| Argument::Word(word.into())));
        self.link.command = LinkCommand::read(Linker::Lld, &arguments).unwrap();
        self
    }

    pub fn try_link(&self, config: &Config) -> Result<Links, ConnectionError> {
        let links = std::slice::from_ref(&self.link);
        Connection::open(config)?.link(&self.toolchain, links, &self.contents, &mut |_| ())
    }

    /// The code object, from the daemon that `config` names and no other.
    #[track_caller]
    pub fn link(&self, config: &Config) -> Bytes {
        let Links { results, note } = self.try_link(config).unwrap();
        assert!(matches!(results[0].outcome, LinkOutcome::Linked(_)), "{:?}", results[0].outcome);
        assert_eq!(note, None);
        results[0].code_object.clone()
    }

    pub fn link_in_background(&self, config: &Config) -> std::thread::JoinHandle<Bytes> {
        let (program, config) = (self.clone(), config.clone());
        std::thread::spawn(move || program.link(&config))
    }

    pub fn line(&self, linker: &Path, output: impl AsRef<Path>) -> Line {
        Line::new(linker).args(LINKER_WORDS).arg(&self.bitcode).arg("-o").arg(output.as_ref())
    }

    pub fn stock(&self, sandbox: &Sandbox) -> Bytes {
        let output = self.bitcode.with_extension("out");
        sandbox.run(&self.line(&llvm_tool(19, "ld.lld"), &output));
        sandbox.read(output).into()
    }
}

/// The live processes whose arguments, each ended by a NUL, suit.
pub fn processes(suits: impl Fn(&str) -> bool) -> Vec<u32> {
    let pids =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| suits(&line)))
        .collect()
}

pub fn wait_until_gone(pid: u32) {
    wait_until("a process to end", || {
        fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty()
    });
}

/// Every file under `folder`.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// `kiln` linking the IR text `input` for one target.
pub fn device_link(sandbox: &Sandbox, input: &str, output: &str) -> Line {
    sandbox.kiln().args(["device-link", input, "--arch", "gfx90a", "-o", output]).env("KILN_LLVM", llvm())
}

/// `kiln` before the stock link of `program`, as a build would run it.
pub fn command_for(sandbox: &Sandbox, program: &Program, output: &str) -> Line {
    program.line(program.toolchain.program(Tool::Lld).unwrap(), output).after(sandbox.kiln())
}

/// A file of tokens, each named by [`token`].
pub fn token_file(sandbox: &Sandbox) -> String {
    let lines = ["read", "link", "worker", "admin"].map(|role| format!("{role} {}\n", token(role)));
    sandbox.write("tokens", lines.concat()).to_str().unwrap().into()
}

pub fn token(role: &str) -> String {
    format!("{role}-0123456789abcdef")
}
