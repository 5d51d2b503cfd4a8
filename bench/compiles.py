"""Times compiles, and the whole cycle of an edit: by clang, behind ccache, and cut by kiln."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure import Cost, first_day, measure, median
from project import HEADER, TOOLS, Project
from report import table, target_table
from targets import Target
from workloads import WORKLOADS, attention, prim

CLANG, FRONT_END, HOST = "clang", "the device's front end", "the host's pass"
CCACHE_EDIT, CCACHE_HEADER = "ccache, one kernel edited", "ccache, a header edited"
COLD, EDIT, HEADER_EDIT = ("kiln, cold", "kiln, one kernel edited", "kiln, a header edited")
STOCK_CYCLE, LINK_CYCLE, FULL_CYCLE = "stock", "kiln links", "kiln compiles and links"
SMALL = "__attribute__((global)) void add(int* p) {{ *p += {}; }}\n"


@dataclass
class File:
    """`text` maps an edit to the source."""

    name: str
    flags: list[str]
    text: Callable[[int], str]


def files() -> list[File]:
    libraries = f"--rocm-device-lib-path={next(Path('/usr/lib').glob('*/amdgcn/bitcode'))}"
    bare = ["-xhip", "--offload-arch=gfx90a", "--rocm-path=/usr"]
    hip = [*bare, libraries, "-mcode-object-version=5", "-include", str(HEADER)]
    cuda = ["-xcuda", "--offload-arch=sm_90", f"--cuda-path={TOOLS}/cuda"]
    launch = (
        'struct dim3 { int x; };\nextern "C" int hipLaunchKernel(void*, dim3, dim3, void**, long, void*);\n'
    )
    return [
        File("attention", hip, attention),
        File("attention, -fgpu-rdc", [*hip, "-fgpu-rdc"], attention),
        File("attention, CUDA", cuda, attention),
        File("prim", hip, lambda edit: prim(1, edit)["prim001.hip"]),
        File("one line", [*bare, "-nogpuinc", "-nogpulib"], lambda edit: launch + SMALL.format(edit + 1)),
    ]


class Bench:
    """The samples of one table, and a cache of its own for each round."""

    def __init__(self, kiln: str, folder: Path) -> None:
        self.kiln, self.folder = kiln, folder
        self.env = {
            name: value for name, value in os.environ.items() if not name.startswith(("KILN_", "CCACHE_"))
        }
        self.samples: dict[str, list[Cost]] = {}
        self.reports: dict[str, dict[str, float]] = {}
        folder.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def empty_caches(self) -> Iterator[None]:
        with first_day(self.kiln, self.env) as folder:
            self.env |= {"KILN_COMPILES": "1", "CCACHE_DIR": f"{folder}/ccache"}
            yield

    def run(self, command: list[str]) -> None:
        subprocess.run(command, cwd=self.folder, env=self.env, check=True, stdout=subprocess.DEVNULL)

    def take(self, row: str, *commands: list[str]) -> None:
        """One sample of the commands, one after the other."""
        costs = [measure(command, self.folder, self.env) for command in commands]
        total = Cost(sum(cost.wall for cost in costs), sum(cost.cpu for cost in costs), 0, 0, 0)
        self.samples.setdefault(row, []).append(total)
        print(f"  {row}: {total.wall:.3f} s", file=sys.stderr)
        if commands[-1][0] == self.kiln:
            report = json.loads(Path(self.env["KILN_REPORT"]).read_text())
            if report["route"] != "split":
                sys.exit(f"{row} was not split: {report['reason']}")
            self.reports[row] = report

    def cost(self, row: str) -> Cost:
        return median(self.samples[row])

    def rows(self, first_heading: str) -> str:
        def cells(row: str) -> list[str]:
            report = self.reports.get(row)
            lowered = f"{report['lowered']} of {report['units']}" if report else ""
            return [row, f"{self.cost(row).wall:.2f} s", f"{self.cost(row).cpu:.2f} s", lowered]

        return table([first_heading, "wall", "CPU", "units lowered"], map(cells, self.samples))


def compile_round(bench: Bench, file: File, command: list[str], edit: int) -> None:
    def write(edit: int, header: str) -> None:
        (bench.folder / "shared.h").write_text(header)
        (bench.folder / "file.cpp").write_text(f'#include "shared.h"\n{file.text(edit)}')

    write(0, "")
    plan = subprocess.run([*command, "-###"], cwd=bench.folder, capture_output=True, text=True, check=True)
    device = next(shlex.split(line) for line in plan.stderr.splitlines() if '"-cc1"' in line)
    bench.take(FRONT_END, [*device, "-emit-llvm-bc", "-disable-llvm-passes", "-o", "/dev/null"])
    bench.take(HOST, [*command, "--offload-host-only"])
    bench.take(CLANG, command)
    shutil.copy(bench.folder / "file.o", bench.folder / "stock.o")
    with bench.empty_caches():
        # A build starts the daemon and names the toolchain once, not for each file.
        (bench.folder / "file.cpp").write_text("")
        bench.run([bench.kiln, *command])
        write(0, "")
        bench.take(COLD, [bench.kiln, *command])
        shutil.copy(bench.folder / "file.o", bench.folder / "kiln.o")
        for row, cached, text in (
            (EDIT, CCACHE_EDIT, ""),
            (HEADER_EDIT, CCACHE_HEADER, "struct Unused {};\n"),
        ):
            write(edit, text)
            bench.take(row, [bench.kiln, *command])
            if edit == 1:
                bench.take(cached, ["ccache", *command])


def identical_kernels(bench: Bench, file: File, driver: list[str]) -> Iterator[Target]:
    outputs = ["stock.o", "kiln.o"]
    if "-fgpu-rdc" in file.flags:
        link = [*driver, *file.flags[1:], "--hip-link", "-no-hip-rt", "-Wl,--unresolved-symbols=ignore-all"]
        for name in outputs:
            bench.run([*link, name, "-o", f"{name}.linked"])
        outputs = [f"{name}.linked" for name in outputs]
    diff = subprocess.run(
        [bench.kiln, "inspect", "--json", "--diff", *outputs],
        cwd=bench.folder,
        capture_output=True,
        check=False,
    )
    kernels = json.loads(diff.stdout)["targets"][0]["kernels"]
    share = 100 * sum(kernel["identical_instructions"] for kernel in kernels) / len(kernels)
    yield Target(f"kernels with stock's instructions, of {len(kernels)}", share, "%", 98, at_least=True)
    yield Target("kernels that are worse", sum(kernel["worse"] for kernel in kernels), "", 0)


def compile_targets(bench: Bench, file: File) -> Iterator[Target]:
    clang, cold = bench.cost(CLANG), bench.cost(COLD)
    if file.name == "one line":
        yield Target("cold wall, over clang", 1e3 * (cold.wall - clang.wall), " ms", 30)
        yield Target("cold CPU, over clang", 1e3 * (cold.cpu - clang.cpu), " ms", 30)
        return
    yield Target("cold CPU, against clang", cold.cpu / clang.cpu, "x", 1.15)
    yield Target("cold wall, against clang", cold.wall / clang.wall, "x", 0.8)
    own = bench.cost(FRONT_END).wall + bench.cost(HOST).wall + bench.reports[EDIT]["lowering_seconds"]
    yield Target(
        "one edit, over front end, host pass and kernel", 1e3 * (bench.cost(EDIT).wall - own), " ms", 300
    )
    yield Target("units lowered after a header's edit", bench.reports[HEADER_EDIT]["lowered"], "", 0)


def compiles(kiln: str, root: Path, llvm: int, repeats: int) -> Iterator[str]:
    driver = [f"/usr/lib/llvm-{llvm}/bin/clang++", "-O3", "-std=c++17", "-w"]
    for number, file in enumerate(files()):
        print(f"compiling {file.name}", file=sys.stderr)
        bench = Bench(kiln, root / f"compile-{number}")
        # A few milliseconds need more samples.
        for edit in range(1, 1 + repeats * (7 if file.name == "one line" else 1)):
            compile_round(bench, file, [*driver, *file.flags, "-c", "file.cpp", "-o", "file.o"], edit)
        found = [*compile_targets(bench, file), *identical_kernels(bench, file, driver)]
        yield f"### Compiling {file.name}, LLVM {llvm}\n\n{bench.rows('compile')}{target_table(found)}"


def cycle(kiln: str, root: Path, workload: str, llvm: int, repeats: int) -> str:
    """From a saved edit to a linked program."""
    project = Project(root, workload, llvm)
    bench, link = Bench(kiln, project.folder), project.link("app")
    original = WORKLOADS[workload](1, 0)
    source = next(name for name, text in WORKLOADS[workload](1, 1).items() if text != original[name])
    compile_it = [*project.driver, *project.compile_flags, "-w", "-c", source]
    ways = {FULL_CYCLE: ([kiln], [kiln]), LINK_CYCLE: ([], [kiln]), STOCK_CYCLE: ([], [])}
    # The object is a link to one that is kept between runs.
    (project.folder / source).with_suffix(".o").unlink()
    for row, (before_compile, before_link) in ways.items():
        with bench.empty_caches():
            for edit in range(0 if before_link else 1, 1 + repeats):
                (project.folder / source).write_text(WORKLOADS[workload](1, edit)[source])
                commands = [*before_compile, *compile_it], [*before_link, *link]
                if edit:
                    bench.take(row, *commands)
                else:
                    bench.run(commands[0])
                    bench.run(commands[1])
    project.edit(0)
    return f"### An edit of {workload}, compiled and linked, LLVM {llvm}\n\n{bench.rows('cycle')}"
