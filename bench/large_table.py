"""Times the link of one kernel and a table of 200 MB."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random

from compiles import Bench
from measure import measure
from project import TOOLS
from report import table, target_table
from rows import COLD, EDIT, PROGRAMS, STOCK, WARM
from targets import Target

SIZE, BLOCK = 200_000_000, 40_000
ROCM_STOCK, BY_PROGRAMS = "stock, ROCm's layout", "kiln, cold by programs"
FLAGS = ["-O3", "-fgpu-rdc", "--offload-arch=gfx90a", "--rocm-path=/usr"]
KERNEL = """struct dim3 {{ int x; }};
extern "C" int hipLaunchKernel(void*, dim3, dim3, void**, long, void*);
extern __attribute__((device)) const {element} table[];
__attribute__((global)) void look_up({element}* p, int i) {{ *p = table[i + {edit}]; }}
int main() {{}}
"""


def module(element: str) -> Iterator[str]:
    """As IR, since a compiler would need minutes and many gigabytes for the source."""
    random = Random(1)
    yield 'target triple = "amdgcn-amd-amdhsa"\n@table = hidden addrspace(4) constant '
    if element == "double":
        block = ", ".join(f"double {random.uniform(1, 2)!r}" for _ in range(BLOCK // 8))
        yield f"[{SIZE // 8} x double] [{block}"
        yield from [f", {block}"] * (SIZE // BLOCK - 1)
        yield "], align 8\n"
    else:
        yield f'[{SIZE} x i8] c"'
        yield from ["".join(f"\\{random.getrandbits(8):02X}" for _ in range(BLOCK))] * (SIZE // BLOCK)
        yield '", align 1\n'


def compile_file(bench: Bench, clang: str, name: str, text: str) -> None:
    (bench.folder / f"{name}.hip").write_text(text)
    bench.run([clang, *FLAGS, "-w", "-nogpuinc", "-nogpulib", "-c", f"{name}.hip"])


def make_table(bench: Bench, clang: str, element: str) -> None:
    """The object is kept between runs."""
    if (bench.folder / "table.o").exists():
        return
    source = bench.folder / "table.ll"
    with source.open("w") as file:
        file.writelines(module(element))
    bench.run([str(Path(clang).with_name("opt")), source.name, "-o", "table.bc"])
    compile_file(bench, clang, "empty", "")
    section = "--update-section=__CLANG_OFFLOAD_BUNDLE__hip-amdgcn-amd-amdhsa--gfx90a=table.bc"
    bench.run([str(Path(clang).with_name("llvm-objcopy")), section, "empty.o", "table.o"])
    source.unlink()
    source.with_suffix(".bc").unlink()


def take(bench: Bench, row: str, driver: list[str]) -> None:
    command = [*driver, *FLAGS, "--hip-link", "kernel.o", "table.o", "-lamdhip64", "-o", "app"]
    (bench.folder / "app").unlink(missing_ok=True)
    bench.samples.setdefault(row, []).append(measure(command, bench.folder, bench.env))
    print(f"  {row}: {bench.samples[row][-1].wall:.3f} s", file=sys.stderr)
    if bench.kiln in driver:
        report = bench.reports[row] = json.loads(Path(bench.env["KILN_REPORT"]).read_text())
        if report["route"] != "split":
            sys.exit(f"{row} was not split: {report['reason']}")


def section(kiln: str, root: Path, llvm: int, repeats: int, element: str) -> str:
    title = f"A table of {SIZE // 10**6} MB of `{element}`, LLVM {llvm}"
    print(title, file=sys.stderr)
    bench = Bench(kiln, root / f"table-{element}-llvm{llvm}")
    clang, rocm = f"/usr/lib/llvm-{llvm}/bin/clang++", str(TOOLS / f"rocm-{llvm}/bin/amdclang++")
    make_table(bench, clang, element)
    for edit in range(1, 1 + repeats):
        compile_file(bench, clang, "kernel", KERNEL.format(element=element, edit=0))
        take(bench, STOCK, [clang])
        take(bench, ROCM_STOCK, [rocm])
        for row, driver in (
            (BY_PROGRAMS, ["env", "KILN_METHOD=programs", kiln, clang]),
            (PROGRAMS, [kiln, rocm]),
        ):
            with bench.empty_caches():
                take(bench, row, driver)
        with bench.empty_caches():
            take(bench, COLD, [kiln, clang])
            take(bench, WARM, [kiln, clang])
            compile_file(bench, clang, "kernel", KERNEL.format(element=element, edit=edit))
            take(bench, EDIT, [kiln, clang])

    def cells(row: str) -> list[str]:
        cost, report = bench.cost(row), bench.reports.get(row)
        lowered = f"{report['lowered']} of {report['units']}" if report else ""
        return [row, f"{cost.wall:.2f} s", f"{cost.cpu:.2f} s", f"{cost.memory / 1e6:.0f} MB", lowered]

    found = [Target("one edit, units lowered", bench.reports[EDIT]["lowered"], "", 1)]
    for row, reference in ((COLD, STOCK), (BY_PROGRAMS, STOCK), (PROGRAMS, ROCM_STOCK)):
        cost, stock = bench.cost(row), bench.cost(reference)
        found.append(Target(f"{row}: wall, against stock", cost.wall / stock.wall, "x", 1.5))
        found.append(Target(f"{row}: memory, against stock", cost.memory / stock.memory, "x", 2))
    rows = table(["link", "wall", "CPU", "peak memory", "units lowered"], map(cells, bench.samples))
    return f"### {title}\n\n{rows}{target_table(found)}"


def sections(kiln: str, root: Path, llvm: int, repeats: int) -> str:
    return "".join(section(kiln, root, llvm, repeats, element) for element in ("double", "char"))
