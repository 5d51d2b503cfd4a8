"""The ways of linking one workload, each measured into a row."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measure import Cost, measure, median, reap_orphans
from project import Project

STOCK, ONE_PARTITION, NEW_DRIVER = "stock", "stock, one partition", "stock, new driver"
PARTITION_PER_CORE, HOST = "stock, a partition a core", "host link alone"
THIN_COLD, THIN_WARM, THIN_EDIT = "ThinLTO, cold", "ThinLTO, nothing changed", "ThinLTO, one edit"
COLD, WARM, EDIT = "kiln, cold", "kiln, nothing changed", "kiln, one edit"
LIBRARY = "kiln, second program of a library"
CORES = len(os.sched_getaffinity(0))
FIRST_WITH_PARTITIONS = 21


@dataclass
class Row:
    cost: Cost
    # Medians of the figures in kiln's report, and of the comparison with the stock link.
    figures: dict[str, float] = field(default_factory=dict)


@dataclass
class Results:
    workload: str
    scale: int
    llvm: int
    rows: dict[str, Row] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    # A table of the cold link on a simulated farm.
    farm: str = ""


class Runner:
    def __init__(self, kiln: str, root: Path, repeats: int, results: Results) -> None:
        self.kiln, self.root, self.repeats, self.results = kiln, root, repeats, results
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("KILN_")}
        self.plain = self.project("plain")
        self.samples: dict[str, list[Row]] = {}
        # What the other rows' code is compared with.
        self.reference = self.plain.folder / "reference"
        self.reference.unlink(missing_ok=True)

    def project(self, flavour: str) -> Project:
        return Project(self.root, self.results.workload, self.results.llvm, self.results.scale, flavour)

    def has_rivals(self) -> bool:
        return self.results.workload != "openmp" and self.results.llvm >= FIRST_WITH_PARTITIONS

    def take(
        self, name: str, command: list[str], folder: Path, figures: Callable[[], dict[str, float]] = dict
    ) -> None:
        """Adds one sample to a row."""
        samples = self.samples.setdefault(name, [])
        samples.append(Row(measure(command, folder, self.env), figures()))
        print(f"  {name}: {samples[-1].cost.wall:.3f} s", file=sys.stderr)
        medians = {key: statistics.median(row.figures[key] for row in samples) for key in samples[0].figures}
        self.results.rows[name] = Row(median([row.cost for row in samples]), medians)

    @contextmanager
    def may_fail(self, name: str) -> Iterator[None]:
        try:
            yield
        except subprocess.CalledProcessError as error:
            self.results.failures[name] = (error.stderr or str(error)).strip().partition("\n")[0]

    def compared(self, program: Path) -> dict[str, float]:
        if not self.reference.exists():
            subprocess.run(self.plain.link(self.reference.name), cwd=self.plain.folder, check=True)
        command = [self.kiln, "inspect", "--json", "--diff", str(self.reference), str(program)]
        comparison: dict[str, Any] = json.loads(subprocess.check_output(command))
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
        for _ in range(self.repeats):
            self.take(STOCK, self.plain.link(self.reference.name), self.plain.folder)

    def best(self) -> None:
        if not self.has_rivals():
            return
        new_driver = self.project("new-driver")
        for _ in range(self.repeats):
            self.stock_link(ONE_PARTITION, self.plain, "-flto-partitions=1")
            self.stock_link(PARTITION_PER_CORE, self.plain, f"-flto-partitions={CORES}")
            self.stock_link(NEW_DRIVER, new_driver, f"--offload-jobs={CORES}")

    def thin(self) -> None:
        if not self.has_rivals():
            return
        project = self.project("thin")
        cache = project.folder / "thin-cache"
        flags = ("-Xoffload-linker", f"--thinlto-cache-dir={cache}")
        with self.may_fail(THIN_COLD):
            for _ in range(self.repeats):
                shutil.rmtree(cache, ignore_errors=True)
                self.stock_link(THIN_COLD, project, *flags)
                self.take(THIN_WARM, project.link("app", *flags), project.folder)
            for edit in range(1, self.repeats + 1):
                project.edit(edit)
                self.take(THIN_EDIT, project.link("app", *flags), project.folder)

    def host(self) -> None:
        command, folder = self.plain.host_link()
        for _ in range(self.repeats):
            self.take(HOST, command, folder)

    @contextmanager
    def empty_cache(self) -> Iterator[None]:
        """kiln as on its first day: no daemon, and nothing known of the toolchain."""
        with tempfile.TemporaryDirectory() as folder:
            self.env |= {"KILN_DIR": f"{folder}/kiln", "KILN_REPORT": f"{folder}/report", "KILN_STRICT": "1"}
            self.env["XDG_CONFIG_HOME"] = folder
            try:
                yield
            finally:
                subprocess.run([self.kiln, "stop"], env=self.env, check=True, capture_output=True)
                reap_orphans()

    def report(self) -> dict[str, float]:
        report = json.loads(Path(self.env["KILN_REPORT"]).read_text())
        if report["route"] != "split":
            sys.exit(f"kiln took the route {report['route']}: {report['reason']}")
        return {key: report[key] for key in ("units", "lowered", "lowering_seconds", "serial_seconds")}

    def kiln_rows(self) -> None:
        project, folder = self.plain, self.plain.folder
        link = [self.kiln, *project.link("app")]
        for repeat in range(1, self.repeats + 1):
            with self.empty_cache():
                self.take(COLD, link, folder, lambda: self.report() | self.compared(folder / "app"))
                self.take(WARM, link, folder, self.report)
                project.edit(repeat)
                self.take(EDIT, link, folder, self.report)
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
        if self.results.workload not in ("prim", "solver"):
            return
        project, folder = self.plain, self.plain.folder
        (folder / "libshared.a").unlink(missing_ok=True)
        members = [name for name in project.objects if name != "main.o"]
        subprocess.run(["ar", "rc", "libshared.a", *members], cwd=folder, check=True)
        archive = ["-Wl,--whole-archive", "libshared.a", "-Wl,--no-whole-archive"]
        with self.empty_cache():
            measure([self.kiln, *project.link_of(["main.o", *archive], "first")], folder, self.env)
            for n in range(self.repeats):
                text = f"__global__ void own(int* out) {{ *out = {n}; }}\nint main() {{}}\n"
                (folder / "second.hip").write_text(text)
                inputs = [project.compile("second.hip", text), *archive]
                self.take(LIBRARY, [self.kiln, *project.link_of(inputs, f"second{n}")], folder, self.report)

    def passthrough(self) -> float:
        """The seconds that kiln adds to a compile, over many alternating runs."""
        command = [self.plain.driver[0], "-c", "-xc", "/dev/null", "-o", "nothing.o"]
        with self.empty_cache():
            del self.env["KILN_REPORT"]
            walls = [
                [measure(c, self.plain.folder, self.env).wall for c in (command, [self.kiln, *command])]
                for _ in range(50)
            ]
        return statistics.median(launched - bare for bare, launched in walls)


GROUPS: dict[str, Callable[[Runner], None]] = {
    "stock": Runner.stock,
    "best": Runner.best,
    "thin": Runner.thin,
    "host": Runner.host,
    "kiln": Runner.kiln_rows,
    "library": Runner.library,
    "farm": Runner.replay,
}
