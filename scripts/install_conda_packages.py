"""Installs conda-forge packages on a machine without micromamba: FOLDER PACKAGE..."""

import asyncio
import sys

import rattler


async def install(folder: str, packages: list[str]) -> None:
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=folder, show_progress=False)


asyncio.run(install(sys.argv[1], sys.argv[2:]))
