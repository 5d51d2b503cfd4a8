"""The ways of linking one workload, each measured into a row.

A round takes one sample of every row, so that a machine whose speed drifts treats them all alike.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measure import ON_ONE_CORE, Cost, cpu_in_turns, first_day, measure, median
from project import TOOLS, Project

STOCK, ONE_PARTITION, NEW_DRIVER = "stock", "stock, one partition", "stock, new driver"
PARTITION_PER_CORE, HOST = "stock, a partition a core", "host link alone"
THIN_COLD, THIN_WARM, THIN_EDIT = "ThinLTO, cold", "ThinLTO, nothing changed", "ThinLTO, one edit"
COLD, WARM, EDIT = "kiln, cold", "kiln, nothing changed", "kiln, one edit"
ONE_CORE, LIBRARY = "kiln, cold on one core", "kiln, second program of a library"
PROGRAMS, PROGRAMS_WARM, PROGRAMS_EDIT = (f"{row}, ROCm's layout" for row in (COLD, WARM, EDIT))
CORES = len(os.sched_getaffinity(0))
FIRST_WITH_PARTITIONS = 21
RUN_ONCE = ("library", "farm")
# A link that takes more seconds than this is not repeated.
LONGEST_REPEATED = 90


@dataclass
class Row:
    cost: Cost
    # Medians of the figures in kiln's report, and of the comparison with the stock link.
    figures: dict[str, float] = field(default_factory=dict)
    walls: list[float] = field(default_factory=list)


@dataclass
class Results:
    workload: str
    scale: int
    llvm: int
    rows: dict[str, Row] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    # A table of the cold link on a simulated farm.
    farm: str = ""
    # For a cold row, samples of its CPU time against one partition's, with both on one core.
    in_turns: dict[str, list[float]] = field(default_factory=dict)


class Runner:
    def __init__(self, kiln: str, root: Path, results: Results, groups: list[str]) -> None:
        self.kiln, self.root, self.results = kiln, root, results
        self.groups = [name for name in GROUPS if name in groups]
        # From 1. It is also the number of the round's edit.
        self.round = 0
        # Of the samples that the running group has taken.
        self.walls: list[float] = []
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("KILN_")}
        self.plain = self.project("plain")
        self.samples: dict[str, list[Row]] = {}
        # What the other rows' code is compared with.
        self.reference = self.plain.folder / "reference"
        self.reference.unlink(missing_ok=True)

    def project(self, flavour: str) -> Project:
        return Project(self.root, self.results.workload, self.results.llvm, self.results.scale, flavour)

    def run_round(self) -> None:
        self.round += 1
        self.groups = [name for name in self.groups if self.run_group(name)]

    def run_group(self, name: str) -> bool:
        """Says whether to run it again."""
        self.walls.clear()
        GROUPS[name](self)
        return name not in RUN_ONCE and bool(self.walls) and max(self.walls) <= LONGEST_REPEATED

    def take(
        self, name: str, command: list[str], folder: Path, figures: Callable[[], dict[str, float]] = dict
    ) -> None:
        """Adds one sample to a row."""
        samples = self.samples.setdefault(name, [])
        samples.append(Row(measure(command, folder, self.env), figures()))
        self.walls.append(samples[-1].cost.wall)
        print(f"  {name}: {self.walls[-1]:.3f} s", file=sys.stderr)
        medians = {key: statistics.median(row.figures[key] for row in samples) for key in samples[0].figures}
        costs = [row.cost for row in samples]
        self.results.rows[name] = Row(median(costs), medians, [cost.wall for cost in costs])

    @contextmanager
    def may_fail(self, name: str) -> Iterator[None]:
        try:
            yield
        except subprocess.CalledProcessError as error:
            errors = (line for line in (error.stderr or "").splitlines() if "error:" in line)
            self.results.failures[name] = next(errors, str(error))

    def difference(self, old: Path, new: Path) -> dict[str, Any]:
        command = [self.kiln, "inspect", "--json", "--diff", str(old), str(new)]
        comparison: dict[str, Any] = json.loads(subprocess.check_output(command))
        return comparison

    def compared(self, program: Path) -> dict[str, float]:
        if not self.reference.exists():
            subprocess.run(self.plain.link(self.reference.name), cwd=self.plain.folder, check=True)
        comparison = self.difference(self.reference, program)
        target = comparison["targets"][0]
        return {
            "kernels": len(target["kernels"]),
            "identical": sum(kernel["identical_instructions"] for kernel in target["kernels"]),
            "size_ratio": target["bytes"][1] / target["bytes"][0],
            "code_ratio": target["code_bytes"][1] / target["code_bytes"][0],
            "faults": len(comparison["faults"]),
        }

    def stock_link(self, name: str, project: Project, *flags: str) -> None:
        self.take(
            name, project.link("app", *flags), project.folder, lambda: self.compared(project.folder / "app")
        )

    def stock(self) -> None:
        self.take(STOCK, self.plain.link(self.reference.name), self.plain.folder)

    def best(self) -> None:
        if self.results.llvm >= FIRST_WITH_PARTITIONS:
            self.stock_link(ONE_PARTITION, self.plain, "-flto-partitions=1")
            self.stock_link(PARTITION_PER_CORE, self.plain, f"-flto-partitions={CORES}")
            self.stock_link(NEW_DRIVER, self.project("new-driver"), f"--offload-jobs={CORES}")

    def thin(self) -> None:
        with self.may_fail(THIN_COLD):
            project = self.project("thin")
            cache = project.folder / "thin-cache"
            flags = ("-Xoffload-linker", f"--thinlto-cache-dir={cache}")
            shutil.rmtree(cache, ignore_errors=True)
            self.stock_link(THIN_COLD, project, *flags)
            self.take(THIN_WARM, project.link("app", *flags), project.folder)
            project.edit(self.round)
            self.take(THIN_EDIT, project.link("app", *flags), project.folder)

    def host(self) -> None:
        self.take(HOST, *self.plain.host_link)

    def empty_cache(self) -> AbstractContextManager[Path]:
        return first_day(self.kiln, self.env)

    def report(self) -> dict[str, float]:
        report = json.loads(Path(self.env["KILN_REPORT"]).read_text())
        if report["route"] != "split":
            sys.exit(f"kiln took the route {report['route']}: {report['reason']}")
        return {key: report[key] for key in ("units", "lowered", "lowering_seconds", "serial_seconds")}

    def kiln_rows(self) -> None:
        project, folder = self.plain, self.plain.folder
        link = [self.kiln, *project.link("app")]
        with self.empty_cache():
            self.take(COLD, link, folder, lambda: self.report() | self.compared(folder / "app"))
            self.take(WARM, link, folder, self.report)
            project.edit(self.round)
            self.take(EDIT, link, folder, self.report)
            project.edit(0)

    def one_core(self) -> None:
        with self.empty_cache():
            self.take(
                ONE_CORE, [*ON_ONE_CORE, self.kiln, *self.plain.link("app")], self.plain.folder, self.report
            )

    def rocm_link(self, output: str) -> list[str]:
        return [str(TOOLS / f"rocm-{self.results.llvm}/llvm/bin/clang++"), *self.plain.link(output)[1:]]

    def turns(self) -> None:
        if self.results.llvm < FIRST_WITH_PARTITIONS:
            return
        stock = self.plain.link("one-partition", "-flto-partitions=1")
        for name, link in ((COLD, self.plain.link("app")), (PROGRAMS, self.rocm_link("by-programs"))):
            with self.empty_cache():
                start = time.perf_counter()
                ratio = cpu_in_turns([self.kiln, *link], stock, self.plain.folder, self.env)
                self.walls.append(time.perf_counter() - start)
                self.report()
            print(f"  {name}, in turns with one partition: {ratio:.3f}x", file=sys.stderr)
            self.results.in_turns.setdefault(name, []).append(ratio)

    def programs(self) -> None:
        """A toolchain without libLLVM, and whether the two methods agree."""
        project, folder = self.plain, self.plain.folder
        link = [self.kiln, *self.rocm_link("by-programs")]

        def figures() -> dict[str, float]:
            report = self.report()
            if self.round == 1:
                measure([self.kiln, *project.link("by-library")], folder, self.env)
            comparison = self.difference(folder / "by-programs", folder / "by-library")
            kernels = comparison["targets"][0]["kernels"]
            differing = sum({**k["old"], "code_bytes": 0} != {**k["new"], "code_bytes": 0} for k in kernels)
            agreement = {"faults_between": len(comparison["faults"]), "other_resources": differing}
            return report | self.compared(folder / "by-programs") | agreement

        with self.empty_cache():
            self.take(PROGRAMS, link, folder, figures)
            self.take(PROGRAMS_WARM, link, folder, self.report)
            project.edit(self.round)
            self.take(PROGRAMS_EDIT, link, folder, self.report)
            project.edit(0)

    def farm(self, *words: str) -> str:
        program = Path(self.kiln).parent / "examples/farm"
        return subprocess.check_output([program, *words], env=self.env, text=True)

    def replay(self) -> None:
        with self.empty_cache():
            measure([self.kiln, *self.plain.link("app")], self.plain.folder, self.env)
            self.results.farm = self.farm("replay")

    def dispatch_rate(self) -> str:
        worker, toolchain = Path(self.kiln).with_name("kiln-worker"), Path(self.plain.driver[0]).parent
        return self.farm("dispatch", str(worker), str(toolchain))

    def library(self) -> None:
        """Two programs with other main files take all their kernels from one archive."""
        project, folder = self.plain, self.plain.folder
        (folder / "libshared.a").unlink(missing_ok=True)
        members = [name for name in project.objects if name != "main.o"]
        subprocess.run(["ar", "rc", "libshared.a", *members], cwd=folder, check=True)
        archive = ["-Wl,--whole-archive", "libshared.a", "-Wl,--no-whole-archive"]
        with self.empty_cache():
            measure([self.kiln, *project.link_of(["main.o", *archive], "first")], folder, self.env)
            for n in range(3):
                inputs = [project.other_main(n), *archive]
                self.take(LIBRARY, [self.kiln, *project.link_of(inputs, f"second{n}")], folder, self.report)

    def passthrough(self, *words: str) -> float:
        """The seconds that `kiln WORDS` adds to a compile, over many alternating runs."""
        command = [self.plain.driver[0], "-c", "-xc", "/dev/null", "-o", "nothing.o"]
        with self.empty_cache():
            del self.env["KILN_REPORT"]
            walls = [
                [
                    measure(c, self.plain.folder, self.env).wall
                    for c in (command, [self.kiln, *words, *command])
                ]
                for _ in range(50)
            ]
        return statistics.median(launched - bare for bare, launched in walls)


GROUPS: dict[str, Callable[[Runner], None]] = {
    "stock": Runner.stock,
    "best": Runner.best,
    "thin": Runner.thin,
    "host": Runner.host,
    "kiln": Runner.kiln_rows,
    "one-core": Runner.one_core,
    "turns": Runner.turns,
    "programs": Runner.programs,
    "library": Runner.library,
    "farm": Runner.replay,
}
