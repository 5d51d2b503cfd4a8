"""Links on a real daemon and real workers, with a delaying relay between all of them."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import report
from measure import measure
from project import Project
from rows import CORES

WORKLOAD = "solver"
# In milliseconds, each way.
DELAYS = (1, 30)
COLD, EDIT, WARM = "cold", "one edit", "nothing changed"
MOST_ROUND_TRIPS = {EDIT: 6, WARM: 3}


@dataclass
class Sample:
    wall: float
    round_trips: int
    client_sent: int
    client_received: int
    workers_received: int
    workers_sent: int


class Relay:
    """`farm relay`, which answers each line with the round trips and bytes since the last."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdin and process.stdout
        self.questions, self.answers = process.stdin, process.stdout
        self.url = self.answers.readline().strip()

    def take(self) -> list[int]:
        print(file=self.questions, flush=True)
        return [int(word) for word in self.answers.readline().split()]


class Farm:
    """A daemon with an empty cache, and a worker of one slot for each core. `stack` ends them."""

    def __init__(self, kiln: Path, toolchain: Path, delay: int, stack: ExitStack) -> None:
        self.kiln, self.stack = kiln, stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        logs = ["--log-format", "json"]
        daemon = self.start("daemon", "kilnd", "--listen", "127.0.0.1:0", *logs)
        address = logged(daemon, "listening")["address"]
        self.to_clients, self.to_workers = (
            Relay(self.start("relay", "examples/farm", "relay", address, str(delay))) for _ in range(2)
        )
        flags = ["--server", self.to_workers.url, "--slots", "1", "--toolchain", str(toolchain), *logs]
        for worker in [self.start(f"worker{n}", "kiln-worker", *flags) for n in range(CORES)]:
            logged(worker, "connected")
        self.to_workers.take()

    def env(self, machine: str) -> dict[str, str]:
        env = {name: value for name, value in os.environ.items() if not name.startswith("KILN_")}
        return env | {"KILN_DIR": str(self.folder / machine), "XDG_CONFIG_HOME": str(self.folder)}

    def start(self, machine: str, program: str, *words: str) -> "subprocess.Popen[str]":
        return self.stack.enter_context(running([str(self.kiln.parent / program), *words], self.env(machine)))

    def link(self, project: Project) -> Sample:
        path = self.folder / "report"
        settings = {"KILN_SERVER": self.to_clients.url, "KILN_REPORT": str(path), "KILN_STRICT": "1"}
        cost = measure([str(self.kiln), *project.link("app")], project.folder, self.env("client") | settings)
        account = json.loads(path.read_text())
        if account["route"] != "split" or account["notes"]:
            sys.exit(f"the farm did not split the link: {account['reason']} {account['notes']}")
        (round_trips, up, down), (_, results, jobs) = self.to_clients.take(), self.to_workers.take()
        return Sample(cost.wall, round_trips, up, down, jobs, results)


@contextmanager
def running(command: list[str], env: dict[str, str]) -> Iterator["subprocess.Popen[str]"]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()


def logged(process: "subprocess.Popen[str]", message: str) -> dict[str, str]:
    line = ""
    for line in process.stderr or []:
        event: dict[str, str] = json.loads(line) if line.startswith("{") else {}
        if event.get("message") == message:
            return event
    sys.exit(f"{process.args!r} ended as it started: {line}")


def cells(name: str, delay: int, samples: list[Sample]) -> list[str]:
    def kilobytes(field: str) -> str:
        return f"{statistics.median(getattr(sample, field) for sample in samples) / 1e3:,.1f} kB"

    round_trips, most = max(sample.round_trips for sample in samples), MOST_ROUND_TRIPS.get(name)
    target = f"at most {most}: {'met' if round_trips <= most else '**missed**'}" if most else ""
    wall = f"{statistics.median(sample.wall for sample in samples):.2f} s"
    sizes = map(kilobytes, ("client_sent", "client_received", "workers_received", "workers_sent"))
    return [name, f"{delay} ms", wall, str(round_trips), target, *sizes]


def section(kiln: str, root: Path, llvm: int, repeats: int) -> str:
    project = Project(root, WORKLOAD, llvm)
    samples: dict[tuple[str, int], list[Sample]] = {(n, d): [] for n in (COLD, EDIT, WARM) for d in DELAYS}
    for edit in range(1, repeats + 1):
        for delay in DELAYS:
            print(f"{WORKLOAD} on a farm, {delay} ms away", file=sys.stderr)
            with ExitStack() as stack:
                farm = Farm(Path(kiln), Path(project.driver[0]).parent, delay, stack)
                samples[COLD, delay].append(farm.link(project))
                samples[WARM, delay].append(farm.link(project))
                project.edit(edit)
                samples[EDIT, delay].append(farm.link(project))
                project.edit(0)
    headings = ["link", "delay each way", "wall", "round trips", "target"]
    headings += ["client sends", "client receives", "workers receive", "workers send"]
    return (
        f"### {WORKLOAD} on a farm, LLVM {llvm}\n\n"
        f"A daemon and {CORES} workers of one slot, behind a delaying TCP relay on loopback.\n\n"
    ) + report.table(headings, (cells(*key, taken) for key, taken in samples.items()))
