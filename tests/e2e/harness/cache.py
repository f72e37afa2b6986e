"""Things that the tests install for themselves, once, outside the source tree."""

import fcntl
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest


def _installed(name: str, tool: str, arguments: Callable[[Path], Sequence[str]]) -> Path:
    """Skips the test if the tool is missing. A tool that is there and fails, fails the test."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stele-tests"
    folder, finished = root / name, root / f"{name}.finished"
    if finished.exists():
        return folder
    if not shutil.which(tool):
        pytest.skip(f"installing {name} needs {tool}")
    root.mkdir(parents=True, exist_ok=True)
    with (root / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            done = subprocess.run([tool, *arguments(folder)], capture_output=True, text=True,
                                  timeout=600, cwd=root)
            assert done.returncode == 0, f"{tool} failed:\n{done.stdout}{done.stderr}"
            finished.touch()
    return folder


def from_conda_forge(name: str, package: str) -> Path:
    return _installed(name, "micromamba", lambda folder: [
        "create", "--yes", "--quiet", "--prefix", str(folder), "--override-channels",
        "--channel", "conda-forge", package])


def libfabric_2() -> Path:
    """The shared library of conda-forge's libfabric 2.x, which has efa-direct."""
    return from_conda_forge("libfabric-2", "libfabric>=2.3,<3") / "lib/libfabric.so.1"


def docker_compose() -> Path:
    return from_conda_forge("docker-compose", "docker-compose") / "bin/docker-compose"


def newer_tool(name: str) -> Path:
    """One of Redis 8's or Valkey 9's programs, such as valkey-cli."""
    maker = name.partition("-")[0]
    major = {"redis": 8, "valkey": 9}[maker]
    return from_conda_forge(f"{maker}-{major}", f"{maker}-server={major}") / "bin" / name


def node_modules(*packages: str) -> Path:
    """A folder for NODE_PATH that holds these NAME@VERSION packages."""
    prefix = _installed("+".join(packages).replace("/", "-"), "npm", lambda folder: [
        "install", "--prefix", str(folder), "--ignore-scripts", "--no-audit", "--no-fund",
        *packages])
    return prefix / "node_modules"
