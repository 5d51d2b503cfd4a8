"""The results as Markdown tables and as a chart."""

import math
import os
import platform
from collections.abc import Iterable
from pathlib import Path

from rows import COLD, CORES, EDIT, STOCK, THIN_EDIT, WARM, Results, Row
from targets import Target

BARS = {STOCK: "#8c959f", THIN_EDIT: "#c9a227", COLD: "#f0a070", EDIT: "#e0662b", WARM: "#9c3a10"}


def hardware() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next(
        (line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine()
    )
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{CORES} cores of {model}, {memory:.0f} GiB"


def title(results: Results) -> str:
    return (
        f"{results.workload}{f' at scale {results.scale}' if results.scale > 1 else ''}, LLVM {results.llvm}"
    )


def table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = [headings, ["---"] + ["---:"] * (len(headings) - 1), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines) + "\n" if lines[2:] else ""


def cells(name: str, row: Row) -> list[str]:
    def share(part: str, whole: str) -> str:
        return f"{row.figures[part]:.0f} of {row.figures[whole]:.0f}" if whole in row.figures else ""

    memory = f"{row.cost.memory / 1e6:.0f} MB" if row.cost.memory else ""
    spread = f"{min(row.walls):.2f} to {max(row.walls):.2f}" if len(row.walls) > 1 else "one run"
    times = [f"{row.cost.wall:.2f} s", spread, f"{row.cost.cpu:.2f} s"]
    return [name, *times, memory, share("lowered", "units"), share("identical", "kernels")]


def target_table(targets: Iterable[Target]) -> str:
    def line(target: Target) -> list[str]:
        bound = f"at {'least' if target.at_least else 'most'} {target.limit:g}{target.unit}"
        value = f"{target.value:.{2 if target.unit == 'x' else 1 if target.unit else 0}f}{target.unit}"
        return [target.name, value, bound, "met" if target.met() else "**missed**"]

    return table(["figure", "measured", "target", ""], map(line, targets))


def section(results: Results, targets: Iterable[Target]) -> str:
    headings = ["link", "wall", "range", "CPU", "peak memory", "units lowered", "kernels identical to stock"]
    text = f"### {title(results)}\n\n" + table(headings, (cells(*item) for item in results.rows.items()))
    text += "".join(f"{name} fails: `{why}`\n\n" for name, why in results.failures.items())
    return text + target_table(targets)


def chart(all_results: list[Results]) -> str:
    """Wall times as bars. The scale is logarithmic, since they span three orders of magnitude."""
    left, least, decade, step = 190, 0.01, 110, 18
    shapes, y = [], 14
    for results in all_results:
        y += step
        shapes.append(f'<text x="10" y="{y}" font-weight="bold">{title(results)}</text>')
        for name in filter(results.rows.__contains__, BARS):
            y += step
            wall = results.rows[name].cost.wall
            width = max(1, round(decade * math.log10(wall / least)))
            shapes += [
                f'<text x="{left - 8}" y="{y}" text-anchor="end">{name}</text>',
                f'<rect x="{left}" y="{y - 11}" width="{width}" height="14" fill="{BARS[name]}"/>',
                f'<text x="{left + width + 6}" y="{y}">{wall:.2f} s</text>',
            ]
        y += step // 2
    y += step
    shapes.append(
        f'<text x="10" y="{y}" fill="#57606a">Wall time, logarithmic from 10 ms. {hardware()}.</text>'
    )
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{y + 12}" font-family="sans-serif"'
    background = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([f'{svg} font-size="12">', background, *shapes, "</svg>\n"])
