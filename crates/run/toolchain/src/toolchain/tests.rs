use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;

const BIN: &str = "/usr/lib/llvm-19/bin";
const LIBRARY: &str = "libLLVM.so.19.1";

fn discover(bin: impl AsRef<Path>, memory: &Memory) -> Toolchain {
    Toolchain::discover(bin.as_ref(), None, memory).unwrap()
}

fn library_of(version: u32) -> PathBuf {
    format!("/usr/lib/{}-linux-gnu/libLLVM.so.{version}.1", std::env::consts::ARCH).into()
}

/// A folder with `bin` and `lib`, and copies of these programs. They look in that `lib` first.
fn prefix(programs: &[&str]) -> (TempDir, PathBuf, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let [bin, lib] = ["bin", "lib"].map(|name| folder.path().join(name));
    [&bin, &lib].into_iter().for_each(|path| fs::create_dir(path).unwrap());
    for name in programs {
        fs::copy(Path::new(BIN).join(name), bin.join(name)).unwrap();
    }
    (folder, bin, lib)
}

fn compile(source: &str, output: &Path, flags: &[&str]) {
    let file = output.with_extension("c");
    fs::write(&file, source).unwrap();
    let mut compiler = Command::new(Path::new(BIN).join("clang"));
    compiler.arg(file).arg("-o").arg(output).arg("-Wl,--no-as-needed").args(flags);
    assert!(compiler.status().unwrap().success());
}

fn opaque_program(bin: &Path, cuda: Option<&Path>) -> PathBuf {
    match Toolchain::discover(bin, cuda, &Memory::none()) {
        Err(ToolchainError::Opaque { program }) => program,
        other => panic!("{other:?}"),
    }
}

#[test]
fn identity_follows_content_and_not_place() {
    let (folder, bin, _) = prefix(&["ld.lld", "llvm-as", "llvm-dis", "opt"]);
    let memory = Memory::new(&folder.path().join("kiln"));
    let (installed, copy) = (discover(BIN, &memory), discover(&bin, &memory));
    assert_eq!(installed.id(), copy.id());
    assert_eq!(installed.id(), Toolchain::of_lld(Path::new("/usr/bin/lld-19"), &memory).unwrap().id());

    let opt = bin.join("opt");
    fs::write(&opt, [fs::read(&opt).unwrap(), vec![0]].concat()).unwrap();
    assert!(installed.is_current() && !copy.is_current());
    assert_ne!(installed.id(), discover(&bin, &memory).id());
}

#[test]
fn only_llvms_own_libraries_count() {
    let toolchain = discover(BIN, &Memory::none());
    assert!(toolchain.loaded.len() > 3);
    assert!(toolchain.llvm_libraries.values().all(|parts| *parts == [toolchain.library().unwrap()]));
    let version = toolchain.command(Tool::Lld).unwrap().arg("--version").output().unwrap();
    assert!(String::from_utf8_lossy(&version.stdout).contains("LLD 19"));
}

#[test]
fn a_folder_without_a_linker_is_refused() {
    let error = Toolchain::discover(Path::new("/etc"), None, &Memory::none()).unwrap_err();
    assert_eq!(error.to_string(), "no ld.lld in /etc");
}

#[test]
fn every_release_shows_what_its_tools_are() {
    for version in [15, 19, 22] {
        for tool in [Tool::Lld, Tool::LlvmAs, Tool::LlvmDis, Tool::Opt, Tool::NvlinkWrapper] {
            let program = PathBuf::from(format!("/usr/lib/llvm-{version}/bin/{}", tool.program_name()));
            let is = |tool: &Tool| genuine::is_the_tool(*tool, &program, &[]).unwrap();
            assert_eq!(Tool::ALL.into_iter().filter(is).collect::<Vec<_>>(), [tool], "LLVM {version}");
        }
    }
}

#[test]
fn a_wrapper_has_no_identity_whatever_it_is_made_of() {
    let (_folder, bin, _) = prefix(&[]);
    let lld = bin.join("ld.lld");
    let script =
        "#!/bin/sh\n# target emulation unknown: -m or at least one .o file required\nexec lld \"$@\"";
    fs::write(&lld, script).unwrap();
    assert_eq!(opaque_program(&bin, None), lld);

    let shim =
        format!("#include <unistd.h>\nint main(int n, char **words) {{ execv(\"{BIN}/ld.lld\", words); }}");
    for flags in [&[][..], &["-static"], &[library_of(19).to_str().unwrap()]] {
        compile(&shim, &lld, flags);
        assert_eq!(opaque_program(&bin, None), lld, "{flags:?}");
    }
}

#[test]
fn a_wrapper_round_ptxas_leaves_the_nvidia_linker_without_identity() {
    let (cuda, bin, _) = prefix(&[]);
    ["ptxas", "nvlink"].into_iter().for_each(|name| fs::write(bin.join(name), "#!/bin/sh").unwrap());
    assert_eq!(opaque_program(Path::new(BIN), Some(cuda.path())), bin.join("ptxas"));
}

#[test]
fn a_wrapper_round_an_optional_tool_is_left_out() {
    let (_folder, bin, _) = prefix(&["ld.lld"]);
    let without = discover(&bin, &Memory::none());
    fs::write(bin.join("opt"), "#!/bin/sh\nexec opt-19 \"$@\"").unwrap();
    let with = discover(&bin, &Memory::none());
    assert_eq!((with.id(), with.tools()), (without.id(), [Tool::Lld].into()));
}

#[test]
fn a_tools_code_may_be_static_or_in_a_library_that_is_then_part_of_it() {
    let (_folder, bin, lib) = prefix(&[]);
    let (lld, library) = (bin.join("ld.lld"), lib.join("liblldELF.so"));
    let code = "const char *LLVMLink() { return \"target emulation unknown: -m or at least one .o file required\"; }";
    let main = "const char *LLVMLink(); int main() { return *LLVMLink(); }";
    compile(&format!("{code} {main}"), &lld, &["-static"]);
    assert_eq!(discover(&bin, &Memory::none()).library(), None);

    compile(code, &library, &["-shared", "-fPIC"]);
    compile(main, &lld, &[library.to_str().unwrap()]);
    let before = discover(&bin, &Memory::none());
    compile(code, &library, &["-shared", "-fPIC", "-O2"]);
    assert_ne!(before.id(), discover(&bin, &Memory::none()).id());
}

#[test]
fn a_library_that_comes_to_hide_the_hashed_one_is_noticed() {
    let (_folder, bin, lib) = prefix(&["ld.lld"]);
    let toolchain = Arc::new(discover(&bin, &Memory::none()));
    symlink(library_of(19), lib.join(LIBRARY)).unwrap();
    assert!(toolchain.confirmed().unwrap().search.unchanged(), "it is the same file by another path");

    fs::remove_file(lib.join(LIBRARY)).unwrap();
    compile("int LLVMOther;", &lib.join(LIBRARY), &["-shared"]);
    assert!(toolchain.is_current() && toolchain.confirmed().is_none());
}

#[test]
fn a_process_must_have_mapped_the_hashed_library_and_no_other_llvm() {
    let toolchain = discover(BIN, &Memory::none());
    let own: Vec<_> = toolchain.loaded.iter().map(|path| fs::canonicalize(path).unwrap()).collect();
    let but_llvm: Vec<_> = own.iter().filter(|path| !libraries::is_libllvm(path)).cloned().collect();
    assert!(toolchain.is_what_was_mapped(&own));
    assert!(!toolchain.is_what_was_mapped(&but_llvm));
    for libraries in [own, but_llvm] {
        assert!(!toolchain.is_what_was_mapped(&[libraries, vec![library_of(22)]].concat()));
    }
}
