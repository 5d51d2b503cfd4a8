//! The user's LLVM: where it is, how to run its programs, and what it says of itself.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::{env, fs};

use kiln_digest::KeyBuilder;
use kiln_job::{Release, Trait};
use kiln_toolchain::Memory;

use crate::Error;

pub struct Llvm {
    pub bin: PathBuf,
    /// Such as `19.1.7`.
    pub version: String,
    pub release: Release,
    pub memory: Memory,
    /// Print each command before running it.
    pub trace: bool,
}

impl Llvm {
    /// The toolchain in `bin`, or else that of the clang on `PATH`, ROCm's, or the newest of Debian's.
    pub fn find(bin: Option<PathBuf>, memory: &Memory, trace: bool) -> Result<Self, Error> {
        let bin = bin.or_else(installed).ok_or_else(|| {
            Error::Message("found no LLVM; set KILN_LLVM to the folder of clang, opt and ld.lld".into())
        })?;
        let mut llvm =
            Self { bin, version: String::new(), release: Release(0), memory: memory.clone(), trace };
        let (_, banner) = llvm.ask("opt", &["--version"], "")?;
        let version = banner.split("LLVM version ").nth(1).and_then(|rest| rest.split_whitespace().next());
        llvm.version = version.unwrap_or_default().into();
        llvm.release = Release::of_version(&llvm.version).ok_or_else(|| {
            Error::Message(format!("cannot tell the version of {}/opt: {banner}", llvm.bin.display()))
        })?;
        Ok(llvm)
    }

    pub fn is_toolchain(bin: &Path) -> bool {
        ["clang", "opt", "llvm-link"].iter().all(|program| bin.join(program).is_file())
    }

    /// Runs a program as a filter. `subject` stands for its input in messages.
    pub fn filter(
        &self,
        program: &str,
        args: &[impl AsRef<OsStr>],
        subject: &str,
        input: &[u8],
    ) -> Result<Vec<u8>, Error> {
        // Typed pointers can't be linked with opaque ones.
        let opaque = (self.release.has(Trait::KeepsTypedPointers) && matches!(program, "opt" | "llvm-link"))
            .then_some("-opaque-pointers");
        let output = self.output(Command::new(self.bin.join(program)).args(opaque).args(args), input)?;
        let messages = String::from_utf8_lossy(&output.stderr).replace("<stdin>", subject);
        if !output.status.success() {
            return Err(Error::Message(format!("{program} failed on {subject}:\n{}", messages.trim_end())));
        }
        eprint!("{messages}");
        Ok(output.stdout)
    }

    /// Whether a program succeeds, and all that it prints. The answer is remembered, unless the
    /// program is a script, which may start another tomorrow.
    pub fn ask(
        &self,
        program: impl AsRef<Path>,
        args: &[&str],
        input: &str,
    ) -> Result<(bool, String), Error> {
        let program = self.bin.join(program);
        let mut key = KeyBuilder::new("answer of a program");
        key.bytes(program.as_os_str().as_encoded_bytes()).texts(args).text(input);
        let is_script = kiln_offload::map(&program).is_ok_and(|file| file.starts_with(b"#!"));
        let memory = if is_script { &Memory::none() } else { &self.memory };
        memory.recall_or(key.finish(), |watched| {
            watched.add(&program);
            for cuda in args.iter().filter_map(|word| word.strip_prefix("--cuda-path=")) {
                watched.add(&Path::new(cuda).join("bin/ptxas"));
            }
            let output = self.output(Command::new(&program).args(args), input.as_bytes())?;
            // A signal, or the loader's failure, says nothing lasting about the program.
            if matches!(output.status.code(), None | Some(127)) {
                let cause = format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
                return Err(Error::about(program.display())(cause.trim_end()));
            }
            Ok((
                output.status.success(),
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
            ))
        })
    }

    fn output(&self, command: &mut Command, input: &[u8]) -> Result<Output, Error> {
        if self.trace {
            eprintln!("+ {command:?}");
        }
        let cannot_run = Error::about(format!("cannot run {}", command.get_program().display()));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let output = child.and_then(|mut child| {
            // These programs read all their input before they write much, or stop without reading.
            let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
            child.wait_with_output()
        });
        output.map_err(cannot_run)
    }
}

/// Every file of this name in the folders of `PATH`.
pub fn on_path(program: &str) -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).map(|folder| folder.join(program)).filter(|path| path.is_file()).collect()
}

fn installed() -> Option<PathBuf> {
    let compilers = ["amdclang", "clang"].into_iter().flat_map(on_path);
    let beside_compilers =
        compilers.filter_map(|path| Some(fs::canonicalize(path).ok()?.parent()?.to_owned()));
    let debian = (15..100).rev().map(|major| format!("/usr/lib/llvm-{major}/bin").into());
    let complete = |bin: &PathBuf| Llvm::is_toolchain(bin) && bin.join("ld.lld").is_file();
    beside_compilers.chain(["/opt/rocm/llvm/bin".into()]).chain(debian).find(complete)
}
