#!/usr/bin/env python3
"""Self-checking programs for an NVIDIA sm_90 GPU, linked by the stock toolchain and by kiln.

`build` needs the toolchains and no GPU. `run` needs a GPU, Python and the folder that `build`
filled, which holds a copy of this script.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
CUDA = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "kiln-dev/cuda"
OPENMP_LIBRARIES = "/usr/lib/llvm-19/lib"
EDITIONS = ("cold", "edited")
LINKERS = ("stock", "kiln")
ROUNDS = 3
SLOWEST_MEAN = 1.01
SLOWEST_KERNEL = 1.03
# These test what only a link can do, such as overriding a weak function.
SEVERAL_FILES = ("calls", "indirect", "variables")
# Every machine has its own, which must match its loader.
C_LIBRARY = ("libc.so", "libm.so")


def commands(sources: Path, cuda: Path) -> tuple[list[str], list[str]]:
    """A program's compile and link commands, less their files."""
    shared = ["-O3", "--offload-arch=sm_90", "-foffload-lto", f"--cuda-path={cuda}"]
    if (sources / "main.cpp").exists():
        driver = ["/usr/lib/llvm-19/bin/clang++", *shared, "-fopenmp", "-Wno-unknown-cuda-version"]
        return driver, driver
    driver = ["/usr/lib/llvm-22/bin/clang++", *shared, "-fgpu-rdc", "--offload-new-driver"]
    includes = ["-nogpuinc", f"-I{HERE}", f"-I{HERE.parent}/harness/include"]
    runtime = [f"-L{cuda}/lib64", "-lcudart_static", "-ldl", "-lrt", "-lpthread"]
    return driver + includes, [*driver, f"-Wl,--device-compiler=--cuda-path={cuda}", *runtime]


def build_program(sources: Path, folder: Path, kiln: str, cuda: Path) -> None:
    compiler, linker = commands(sources, cuda)
    files = sorted([*sources.glob("*.cu"), *sources.glob("*.cpp")])
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        link = [linker[0], *(f"{file.stem}.o" for file in files), *linker[1:], "-s", "-o"]
        env = {**os.environ, "KILN_DIR": f"{work}/kiln", "KILN_STRICT": "1"}
        try:
            for edit, edition in enumerate(EDITIONS):
                changed = [str(file) for file in files if not edit or file.stem == "main"]
                subprocess.run([*compiler, f"-DEDIT={edit}", "-c", *changed], cwd=work, check=True)
                subprocess.run([*link, folder / f"stock-{edition}"], cwd=work, check=True)
                report = folder / f"{edition}.json"
                env["KILN_REPORT"] = str(report)
                subprocess.run([kiln, *link, folder / f"kiln-{edition}"], cwd=work, env=env, check=True)
                served = json.loads(report.read_text())
                print(
                    folder.name, edition, *(f"{key}={served[key]}" for key in ("route", "units", "lowered"))
                )
                if served["route"] != "split":
                    sys.exit(f"{folder.name} was not split: {served['reason']}")
        finally:
            subprocess.run([kiln, "stop"], env=env, check=False, capture_output=True)


def compile_program(sources: Path, folder: Path, kiln: str, cuda: Path) -> None:
    """The same with its compiles cut. A CUDA program becomes one file, without relocatable code."""
    compiler, linker = commands(sources, cuda)
    files = [str(file) for file in sorted([*sources.glob("*.cu"), *sources.glob("*.cpp")])]
    if files[0].endswith(".cu") and sources.name not in SEVERAL_FILES:
        relocatable = ("-fgpu-rdc", "-foffload-lto", "--offload-new-driver", "-Wl,--device-compiler")
        compiler, linker = ([w for w in line if not w.startswith(relocatable)] for line in (compiler, linker))
        files = [*(f"-include{file}" for file in files[1:]), files[0]]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        env = {**os.environ, "KILN_DIR": f"{work}/kiln", "KILN_STRICT": "1", "KILN_COMPILES": "1"}
        try:
            for edit, edition in enumerate(EDITIONS):
                build = [*compiler, f"-DEDIT={edit}", *files, *linker[1:], "-s", "-o", "app"]
                env["KILN_REPORT"] = str(folder / f"{edition}.json")
                for by, launcher in zip(LINKERS, ([], [kiln])):
                    subprocess.run([*launcher, *build], cwd=work, env=env, check=True)
                    shutil.move(f"{work}/app", folder / f"{by}-{edition}")
                served = json.loads(Path(env["KILN_REPORT"]).read_text())
                print(folder.name, edition, *(served[key] for key in ("route", "units", "lowered", "reason")))
        finally:
            subprocess.run([kiln, "stop"], env=env, check=False, capture_output=True)


def copy_libraries(program: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    env = {**os.environ, "LD_LIBRARY_PATH": OPENMP_LIBRARIES}
    for line in subprocess.check_output(["ldd", program], env=env, text=True).splitlines():
        name, _, place = line.strip().partition(" => ")
        if place and not name.startswith(C_LIBRARY):
            shutil.copyfile(place.rpartition(" (")[0], folder / name)


def build(args: argparse.Namespace) -> None:
    folder, kiln = args.folder.resolve(), shutil.which(args.kiln)
    if not kiln:
        sys.exit(f"cannot find {args.kiln}: name the program with --kiln")
    for name in args.only or sorted(main.parent.name for main in HERE.glob("*/main.*")):
        make = compile_program if args.compiles else build_program
        make(HERE / name, folder / name, os.path.abspath(kiln), args.cuda)
    if args.openmp_runtime:
        copy_libraries(folder / "openmp/stock-cold", folder / "lib")
    shutil.copy(__file__, folder)


def launch(program: Path) -> tuple[list[str], dict[str, float]]:
    """A program's results, and each kernel's time."""
    env = {**os.environ, "OMP_TARGET_OFFLOAD": "mandatory"}
    if program.parent.name == "openmp":
        folders = [str(program.parent.parent / "lib"), OPENMP_LIBRARIES, env.get("LD_LIBRARY_PATH", "")]
        env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    done = subprocess.run([program], env=env, text=True, capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{program.name} exited with {done.returncode}: {done.stderr.strip()}")
    lines = done.stdout.splitlines()
    times = [line.split() for line in lines if line.startswith("time ")]
    return [line for line in lines if line.startswith("result ")], {name: float(ms) for _, name, ms in times}


def time_ratios(folder: Path, edition: str, rounds: int) -> list[float]:
    """kiln's time over stock's, for each kernel. The two take turns, and the best time counts."""
    stock, ours = zip(*([launch(folder / f"{by}-{edition}") for by in LINKERS] for _ in range(rounds)))
    expected, kernels = stock[0]
    if not expected or any(results != expected for results, _ in stock + ours):
        raise RuntimeError("the results differ")
    return [min(t[name] for _, t in ours) / min(t[name] for _, t in stock) for name in kernels]


def settled_ratios(folder: Path, edition: str) -> list[float]:
    """If a kernel seems slower, the program is timed again for longer, and that counts."""
    ratios = time_ratios(folder, edition, ROUNDS)
    return ratios if max(ratios) <= SLOWEST_KERNEL else time_ratios(folder, edition, 3 * ROUNDS)


def run(args: argparse.Namespace) -> None:
    programs = sorted(stock.parent for stock in args.folder.resolve().glob("*/stock-cold"))
    if not programs:
        sys.exit(f"{args.folder} holds no programs")
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=False)
    failed = False
    for edition in EDITIONS:
        every: list[float] = []
        for folder in programs:
            try:
                ratios = settled_ratios(folder, edition)
            except RuntimeError as error:
                print(f"{folder.name}, {edition}: FAILED: {error}")
                failed = True
                continue
            every += ratios
            print(f"{folder.name}, {edition}: equal results; {summary(ratios)}", flush=True)
        if every:
            print(f"all, {edition}: {summary(every)}")
            failed |= statistics.geometric_mean(every) > SLOWEST_MEAN or max(every) > SLOWEST_KERNEL
    sys.exit(failed)


def summary(ratios: list[float]) -> str:
    mean = statistics.geometric_mean(ratios)
    return (
        f"{len(ratios)} kernels take {mean:.4f}x the stock time (geometric mean), at worst {max(ratios):.3f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    actions = parser.add_subparsers(required=True)
    builder = actions.add_parser("build", help="link each program both ways, cold and after an edit")
    builder.add_argument("folder", type=Path)
    builder.add_argument("--kiln", default="kiln", help="the kiln program")
    builder.add_argument("--cuda", type=Path, default=CUDA, help="the CUDA toolkit")
    builder.add_argument("--only", nargs="+", metavar="PROGRAM")
    builder.add_argument("--compiles", action="store_true", help="cut the compiles, not only the links")
    builder.add_argument("--openmp-runtime", action="store_true", help="copy its libraries too (190 MB)")
    builder.set_defaults(action=build)
    runner = actions.add_parser("run", help="compare the programs' results and their kernels' times")
    runner.add_argument("folder", type=Path, nargs="?", default=HERE)
    runner.set_defaults(action=run)
    args = parser.parse_args()
    args.action(args)


if __name__ == "__main__":
    main()
