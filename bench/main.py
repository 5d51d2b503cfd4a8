"""Times every stock way to link and compile GPU code, and kiln, side by side."""

import argparse
import dataclasses
import json
import os
import sys
from pathlib import Path

import compiles
import large_table
import network
import report
import targets
from measure import adopt_orphans
from rows import COLD, GROUPS, Results, Runner
from workloads import WORKLOADS

OPENMP_LLVM = 19
# The workloads that are also linked at a larger scale.
SCALED = ("solver", "dispatch")
# The workload that only kiln links, for the share of its serial stages.
SERIAL = "apart"


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    rows = [*GROUPS, "passthrough", "scale", "cycle", "network", "compiles", "table", "serial"]
    workloads = [name for name in WORKLOADS if name != SERIAL]
    parser.add_argument("--workloads", nargs="*", choices=workloads, default=workloads)
    parser.add_argument(
        "--rows", nargs="+", choices=rows, default=rows, help="which groups of rows to measure"
    )
    parser.add_argument("--repeats", type=int, default=3, help="each figure is the median of this many runs")
    parser.add_argument("--llvm", type=int, choices=(19, 22), default=22, help="OpenMP always uses 19")
    parser.add_argument("--scale", type=int, default=10, help="the size for the scale rows")
    parser.add_argument("--folder", type=Path, default=Path("target/bench"), help="for objects and results")
    parser.add_argument("--kiln", type=os.path.abspath, required=True, help="the kiln program")
    args = parser.parse_args()
    if min(args.repeats, args.scale) < 1:
        parser.error("--repeats and --scale must be at least 1")
    return args


def serial_stages(runner: Runner) -> str:
    with runner.empty_cache():
        runner.take(COLD, [runner.kiln, *runner.plain.link("app")], runner.plain.folder, runner.report)
    return report.section(runner.results, [targets.serial_share(runner.results)])


def main() -> None:
    args = options()
    folder = args.folder.resolve()
    adopt_orphans()

    text = f"Medians of {args.repeats} runs, for gfx90a, on {report.hardware()}.\n\n"
    everything = []
    for workload in args.workloads:
        results = Results(workload, 1, OPENMP_LLVM if workload == "openmp" else args.llvm)
        large = Results(workload, args.scale, args.llvm)
        runner = Runner(args.kiln, folder, results, args.rows)
        runners = [runner]
        if "scale" in args.rows and workload in SCALED:
            runners.append(Runner(args.kiln, folder, large, ["stock", "host", "kiln"]))
        for each in runners * args.repeats:
            print(report.title(each.results), file=sys.stderr)
            each.run_round()

        found = list(targets.of_workload(results))
        if "passthrough" in args.rows and workload == args.workloads[0]:
            found.append(targets.Target("added to a compile", 1e3 * runner.passthrough(), " ms", 5))
            found.append(
                targets.Target("the same under kiln wrap", 1e3 * runner.passthrough("wrap"), " ms", 30)
            )
        everything.append(results)
        text += report.section(results, found)
        if "farm" in args.rows:
            text += f"{results.farm}\n"
            text += f"{runner.dispatch_rate()}\n" if workload == args.workloads[0] else ""
        if "cycle" in args.rows and workload != "openmp":
            text += compiles.cycle(args.kiln, folder, workload, args.llvm, args.repeats)
        if large.rows:
            everything.append(large)
            text += report.section(large, targets.of_growth(results, large))
        (folder / "results.md").write_text(text)
        (folder / "results.svg").write_text(report.chart(everything))
        (folder / "results.json").write_text(json.dumps(list(map(dataclasses.asdict, everything)), indent=1))
    if "network" in args.rows:
        text += network.section(args.kiln, folder, args.llvm, args.repeats)
        (folder / "results.md").write_text(text)
    for section in (
        compiles.compiles(args.kiln, folder, args.llvm, args.repeats) if "compiles" in args.rows else []
    ):
        text += section
        (folder / "results.md").write_text(text)
    if "table" in args.rows:
        text += large_table.sections(args.kiln, folder, args.llvm, args.repeats)
        (folder / "results.md").write_text(text)
    if "serial" in args.rows:
        text += serial_stages(Runner(args.kiln, folder, Results(SERIAL, 1, args.llvm), []))
        (folder / "results.md").write_text(text)
    print(f"{text}The tables and a chart are in {folder}/results.*")


if __name__ == "__main__":
    main()
