"""The figures that kiln aims for, worked out from the rows that were measured."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from measure import Cost
from rows import (
    COLD,
    EDIT,
    FIRST_WITH_PARTITIONS,
    HOST,
    LIBRARY,
    ONE_CORE,
    ONE_PARTITION,
    PROGRAMS,
    PROGRAMS_EDIT,
    PROGRAMS_WARM,
    STOCK,
    THIN_EDIT,
    WARM,
    Results,
)

# Of a cold link: wall time against the best stock link, and CPU time against one partition.
COLD_WALL = {"prim": 0.8, "solver": 0.95, "dispatch": 0.65, "tree": 0.7, "openmp": 0.85, "many": 1.15}
CPU_BY_PROGRAMS = {"prim": 1.3, "solver": 1.6}


@dataclass
class Target:
    name: str
    value: float
    unit: str
    limit: float
    at_least: bool = False

    def met(self) -> bool:
        return self.value >= self.limit if self.at_least else self.value <= self.limit


def measured(candidates: list[Callable[[], Target]]) -> Iterator[Target]:
    """Those whose rows were all run."""
    for candidate in candidates:
        with suppress(KeyError):
            yield candidate()


def of_workload(results: Results) -> Iterator[Target]:
    rows = results.rows
    dispatcher = results.workload in ("dispatch", "tree")

    def wall(name: str) -> float:
        return rows[name].cost.wall

    def best_stock() -> float:
        return min([wall(STOCK), *(row.cost.wall for name, row in rows.items() if name.startswith(STOCK))])

    def one_partition() -> Cost:
        return rows[ONE_PARTITION if results.llvm >= FIRST_WITH_PARTITIONS else STOCK].cost

    def over_host(row: str) -> float:
        return 1e3 * (wall(row) - wall(HOST) - rows[row].figures["lowering_seconds"])

    def cpu_ratio(row: str) -> float:
        return rows[row].cost.cpu / one_partition().cpu

    def in_turns(row: str) -> float:
        return statistics.median(results.in_turns[row])

    def client_megabytes() -> float:
        return max(rows[name].cost.client_memory for name in (COLD, WARM, EDIT)) / 1e6

    candidates: list[Callable[[], Target]] = [
        lambda: Target("cold CPU, against one partition", cpu_ratio(COLD), "x", 1.1),
        lambda: Target(
            "the same in ROCm's layout", cpu_ratio(PROGRAMS), "x", CPU_BY_PROGRAMS[results.workload]
        ),
        lambda: Target("cold CPU, in turns with one partition", in_turns(COLD), "x", 1.1),
        lambda: Target(
            "the same in ROCm's layout", in_turns(PROGRAMS), "x", CPU_BY_PROGRAMS[results.workload]
        ),
        lambda: Target(
            "cold wall, against the best stock link",
            wall(COLD) / best_stock(),
            "x",
            COLD_WALL[results.workload],
        ),
        lambda: Target("nothing changed, over the host link", over_host(WARM), " ms", 100),
        lambda: Target("the same in ROCm's layout", over_host(PROGRAMS_WARM), " ms", 100),
        lambda: Target("one edit, over the host link and its lowering", over_host(EDIT), " ms", 250),
        lambda: Target("the same in ROCm's layout", over_host(PROGRAMS_EDIT), " ms", 250),
        lambda: Target("one edit, speed-up on ThinLTO", wall(THIN_EDIT) / wall(EDIT), "x", 3, at_least=True),
        lambda: Target("one edit, units lowered", rows[EDIT].figures["lowered"], "", 4 if dispatcher else 2),
        # Its own kernel, and the data unit, which names every file.
        lambda: Target("second program, units lowered", rows[LIBRARY].figures["lowered"], "", 2),
        lambda: Target("code object's size", rows[COLD].figures["size_ratio"], "x", 1.1),
        lambda: Target("faults that `kiln verify` would find", rows[COLD].figures["faults"], "", 0),
        lambda: Target("faults between the two methods", rows[PROGRAMS].figures["faults_between"], "", 0),
        lambda: Target(
            "kernels whose resources differ between them", rows[PROGRAMS].figures["other_resources"], "", 0
        ),
        lambda: Target("client's memory", client_megabytes(), " MB", 100),
    ]
    if dispatcher or results.workload == "openmp":
        candidates.append(
            lambda: Target(
                "cold wall on one core, against one partition", wall(ONE_CORE) / one_partition().wall, "x", 1
            )
        )
    if dispatcher:
        candidates += [
            lambda: Target("units", rows[COLD].figures["units"], "", 90, at_least=True),
            lambda: Target("bytes of instructions", rows[COLD].figures["code_ratio"], "x", 1.02),
            lambda: Target("one edit, speed-up on stock", wall(STOCK) / wall(EDIT), "x", 10, at_least=True),
        ]
    return measured(candidates)


def serial_share(results: Results) -> Target:
    cold = results.rows[COLD]
    share = cold.figures["serial_seconds"] / cold.cost.cpu
    return Target("serial stages' share of cold CPU", 100 * share, "%", 3)


def of_growth(small: Results, large: Results) -> Iterator[Target]:
    before, after, limit = small.rows, large.rows, 1.1 * large.scale

    def edit_growth() -> float:
        host_growth = after[HOST].cost.wall - before[HOST].cost.wall
        return (after[EDIT].cost.wall - host_growth) / before[EDIT].cost.wall

    return measured(
        [
            lambda: Target(
                "cold wall, against scale 1", after[COLD].cost.wall / before[COLD].cost.wall, "x", limit
            ),
            lambda: Target(
                "daemon's memory, against scale 1",
                after[COLD].cost.daemon_memory / before[COLD].cost.daemon_memory,
                "x",
                limit,
            ),
            lambda: Target("one edit less the host link's growth, against scale 1", edit_growth(), "x", 2),
            lambda: serial_share(large),
        ]
    )
