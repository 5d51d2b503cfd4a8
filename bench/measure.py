"""Measures a command together with the daemon and workers that serve it.

The benchmark adopts orphans, so a daemon stays among its descendants, and the cost of a command
is what all of them spent while it ran.
"""

import ctypes
import os
import resource
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
SAMPLE_SECONDS = 0.05
TICKS = os.sysconf("SC_CLK_TCK")
ON_ONE_CORE = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]


@dataclass
class Cost:
    wall: float
    cpu: float
    # In bytes, less mapped files: all processes together, the command itself, and kilnd.
    memory: float
    client_memory: float
    daemon_memory: float


def median(costs: list[Cost]) -> Cost:
    return Cost(*(statistics.median(getattr(cost, field.name) for cost in costs) for field in fields(Cost)))


def adopt_orphans() -> None:
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError("cannot adopt the daemon, so its time would not count")


def reap_orphans() -> None:
    with suppress(ChildProcessError):
        while True:
            os.wait()


def read(path: str) -> str:
    """Empty if the process has ended."""
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


def descendants(parent: int) -> Iterator[int]:
    with suppress(OSError):
        for task in os.listdir(f"/proc/{parent}/task"):
            for child in map(int, read(f"/proc/{parent}/task/{task}/children").split()):
                yield child
                yield from descendants(child)


def cpu_seconds() -> float:
    """Of every descendant so far, living or not."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    stats = (read(f"/proc/{pid}/stat").rpartition(")")[2].split() for pid in descendants(os.getpid()))
    return (
        ended.ru_utime + ended.ru_stime + sum(int(ticks) for stat in stats for ticks in stat[11:15]) / TICKS
    )


def private_bytes(pid: int) -> int:
    pages = read(f"/proc/{pid}/statm").split()
    return (int(pages[1]) - int(pages[2])) * resource.getpagesize() if pages else 0


def measure(command: list[str], folder: Path, env: dict[str, str]) -> Cost:
    """Raises CalledProcessError if the command fails."""
    cost, done = Cost(0, -cpu_seconds(), 0, 0, 0), threading.Event()

    def sample(client: int) -> None:
        while not done.wait(SAMPLE_SECONDS):
            sizes = {pid: private_bytes(pid) for pid in descendants(os.getpid())}
            daemons = (size for pid, size in sizes.items() if read(f"/proc/{pid}/comm") == "kilnd\n")
            cost.memory = max(cost.memory, sum(sizes.values()))
            cost.client_memory = max(cost.client_memory, sizes.get(client, 0))
            cost.daemon_memory = max(cost.daemon_memory, sum(daemons))

    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True) as process:
        sampler = threading.Thread(target=sample, args=(process.pid,))
        sampler.start()
        try:
            _, errors = process.communicate()
            cost.wall = time.perf_counter() - start
        finally:
            done.set()
            sampler.join()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command, stderr=errors)
    cost.cpu += cpu_seconds()
    return cost


def cpu_in_turns(command: list[str], yardstick: list[str], folder: Path, env: dict[str, str]) -> float:
    """The ratio of two commands' CPU times, when they run at once on one core.

    Whatever slows that core then slows both. The yardstick must leave no process behind.
    """
    before = cpu_seconds()
    with subprocess.Popen([*ON_ONE_CORE, *yardstick], cwd=folder, env=env) as other:
        subprocess.run([*ON_ONE_CORE, *command], cwd=folder, env=env, check=True)
        _, status, usage = os.wait4(other.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, yardstick)
    seconds = usage.ru_utime + usage.ru_stime
    return (cpu_seconds() - before - seconds) / seconds


@contextmanager
def first_day(kiln: str, env: dict[str, str]) -> Iterator[Path]:
    """Points `env` at a new folder: kiln has no daemon, no cache, and knows nothing of the toolchain."""
    with tempfile.TemporaryDirectory() as folder:
        env |= {"KILN_DIR": f"{folder}/kiln", "KILN_REPORT": f"{folder}/report", "KILN_STRICT": "1"}
        env["XDG_CONFIG_HOME"] = folder
        try:
            yield Path(folder)
        finally:
            subprocess.run([kiln, "stop"], env=env, check=True, capture_output=True)
            reap_orphans()
