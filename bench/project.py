"""A workload in a folder, compiled for one way of linking."""

import hashlib
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from workloads import EMPTY_MAIN, WORKLOADS

HEADER = Path(__file__).resolve().with_name("hip_on_new_clang.h")
# What scripts/setup has installed.
TOOLS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "kiln-dev"
FLAVOURS = {"plain": [], "new-driver": ["--offload-new-driver"], "thin": ["-foffload-lto=thin"]}


class Project:
    def __init__(self, root: Path, workload: str, llvm: int, scale: int = 1, flavour: str = "plain") -> None:
        self.workload, self.scale = workload, scale
        self.folder = root / f"{workload}-x{scale}-llvm{llvm}-{flavour}"
        self.objects: list[str] = []
        libraries = f"--rocm-device-lib-path={next(Path('/usr/lib').glob('*/amdgcn/bitcode'))}"
        self.driver = [
            f"/usr/lib/llvm-{llvm}/bin/clang++",
            "-O3",
            "--offload-arch=gfx90a",
            "--rocm-path=/usr",
        ]
        if workload == "openmp":
            self.driver += ["-fopenmp", libraries, *FLAVOURS[flavour]]
            self.compile_flags, self.link_flags = [], []
        else:
            self.driver += ["-fgpu-rdc", *FLAVOURS[flavour]]
            self.compile_flags = ["-std=c++17", "-mcode-object-version=5", libraries, "-include", str(HEADER)]
            self.link_flags = ["--hip-link", "-lamdhip64"]
        self.edit(0)

    def edit(self, edit: int) -> None:
        """Brings the sources and objects to that edit. Objects are kept by content between runs."""
        sources = WORKLOADS[self.workload](self.scale, edit)
        (self.folder / "kept").mkdir(parents=True, exist_ok=True)
        for name, text in sources.items():
            (self.folder / name).write_text(text)
        headers = HEADER.read_text() + "".join(text for name, text in sources.items() if name.endswith(".h"))
        units = sorted(name for name in sources if not name.endswith(".h"))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            self.objects = list(pool.map(lambda name: self.compile(name, headers + sources[name]), units))

    def compile(self, source: str, text: str) -> str:
        output = self.folder / Path(source).with_suffix(".o")
        command = [*self.driver, *self.compile_flags, "-w", "-c", source]
        kept = self.folder / "kept" / hashlib.sha256(f"{command}{text}".encode()).hexdigest()
        if not kept.exists():
            output.unlink(missing_ok=True)
            subprocess.run(command, cwd=self.folder, check=True)
            os.link(output, kept)
        elif not (output.exists() and output.samefile(kept)):
            output.unlink(missing_ok=True)
            os.link(kept, output)
        return output.name

    def other_main(self, number: int) -> str:
        """An object to take the place of `main.o`, with one kernel of its own."""
        if self.workload == "openmp":
            name, kernel = "second.cpp", "void own(int* out) {\n#pragma omp target map(out[:1])\n"
        else:
            name, kernel = "second.hip", "__global__ void own(int* out) {\n"
        text = f"{kernel}*out = {number};\n}}\n{EMPTY_MAIN}"
        (self.folder / name).write_text(text)
        return self.compile(name, text)

    def link(self, output: str, *flags: str) -> list[str]:
        return self.link_of(self.objects, output, *flags)

    def link_of(self, inputs: list[str], output: str, *flags: str) -> list[str]:
        return [*self.driver, *inputs, *self.link_flags, *flags, "-o", output]

    @cached_property
    def host_link(self) -> tuple[list[str], Path]:
        """The stock link's last step, and the folder that holds its inputs."""
        folder = self.folder / "steps"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        command = self.link_of([f"../{name}" for name in self.objects], "host", "-save-temps", "-v")
        # The host link is the same either way, and the OpenMP optimiser would take minutes.
        command += ["-Wl,--offload-opt=-openmp-opt-disable"] * (self.workload == "openmp")
        steps = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stderr
        last = [line for line in steps.splitlines() if line.startswith(' "')][-1]
        return [word for word in shlex.split(last) if word not in ("--verbose", "-verbose")], folder
