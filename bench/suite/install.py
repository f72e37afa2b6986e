"""Builds Stele, fetches the peers, and describes what a run was made with."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Collection, Mapping
from pathlib import Path

from . import SOURCE_DIR, BenchError, say
from .model import BASELINE, LIBRARIES, SYSTEMS
from .processes import environment

# By system: the conda-forge package, whose program has the same name, and its major version.
_CONDA_PEERS = {"valkey": ("valkey-server", 9), "redis8": ("redis-server", 8)}
_HOST_PROGRAMS = {"redis": "redis-server", "twemproxy": "nutcracker",
                  "redis-benchmark": "redis-benchmark", "etcd": "etcd"}
_OWN_FILES = {
    "stele": "bin/stele-server", "stele-proxy": "bin/stele-proxy", "stele-load": "bin/stele-load",
    "responder": "bin/stele-responder", "fake-efa": "lib/libstele-fake-efa.so",
    "stele-run": "bin/stele-run", "stele-cluster": "bin/stele-cluster"}
_IOREDIS = "ioredis@6.2.0"


def _cache(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stele-bench" / name


def client_environment() -> dict[str, str]:
    return {**environment(), "NODE_PATH": str(_cache(_IOREDIS) / "node_modules")}


def build_release() -> Path:
    steps = "source scripts/common.sh; install_packages build run bench; build release"
    if subprocess.run(["bash", "-euc", f"exec >&2; {steps}", "bench/run"],
                      cwd=SOURCE_DIR).returncode != 0:
        raise BenchError("the build failed")
    return SOURCE_DIR / "build"


def _from_conda(name: str, package: str, file: str) -> Path | None:
    """A file of a conda-forge package, which is installed into the user's cache on first use."""
    prefix = _cache(name)
    if not (prefix / file).exists() and shutil.which("micromamba"):
        say(f"Installing {package} from conda-forge into {prefix}")
        done = subprocess.run(
            ["micromamba", "create", "--yes", "--quiet", "--prefix", str(prefix),
             "--override-channels", "--channel", "conda-forge", package],
            capture_output=True, text=True)
        if done.returncode != 0:
            say(f"That failed: {done.stderr.strip()[-500:]}")
    return prefix / file if (prefix / file).exists() else None


def _conda_peer(system: str) -> Path | None:
    package, major = _CONDA_PEERS[system]
    if program := _from_conda(system, f"{package}={major}", f"bin/{package}"):
        return program
    on_path = shutil.which(package)
    if on_path and _version(Path(on_path)).startswith(f"{major}."):
        return Path(on_path)
    say(f"{package} {major} is missing: put it on PATH, or install micromamba to have it fetched")
    return None


def _driver(library: str, build_dir: Path) -> Path | None:
    """The library's driver, if it can load the library. ioredis is fetched on first use."""
    prefix = _cache(_IOREDIS)
    if library == "ioredis" and not (prefix / "node_modules").exists() and shutil.which("npm"):
        say(f"Installing {_IOREDIS} from npm into {prefix}")
        done = subprocess.run(["npm", "install", "--prefix", str(prefix), "--ignore-scripts",
                               "--no-audit", "--no-fund", _IOREDIS], capture_output=True, text=True)
        if done.returncode != 0:
            say(f"That failed: {done.stderr.strip()[-500:]}")
    scripts = SOURCE_DIR / "bench/drivers"
    driver = {"hiredis": build_dir / "bin/stele-hiredis", "phpredis": scripts / "phpredis.php",
              "ioredis": scripts / "ioredis.js", "redis-py": scripts / "redis_py.py"}[library]
    try:
        subprocess.run([driver, "--version"], capture_output=True, check=True,
                       env=client_environment())
    except (OSError, subprocess.CalledProcessError):
        say(f"{library} is missing: {driver} --version fails")
        return None
    return driver


def find_programs(build_dir: Path, wanted: Collection[str]) -> dict[str, Path]:
    """Those that exist. Wanted peers are fetched, and wanted programs of ours must be built."""
    programs = {name: build_dir / file for name, file in _OWN_FILES.items()
                if (build_dir / file).exists()}
    if absent := [name for name in _OWN_FILES if name in wanted and name not in programs]:
        raise BenchError(f"{build_dir / _OWN_FILES[absent[0]]} is not built")
    search = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin"
    programs |= {name: Path(found) for name, program in _HOST_PROGRAMS.items()
                 if (name != "etcd" or name in wanted)
                 and (found := shutil.which(program, path=search))}
    programs |= {system: peer for system in _CONDA_PEERS
                 if system in wanted and (peer := _conda_peer(system))}
    programs |= {library: driver for library in LIBRARIES
                 if library in wanted and (driver := _driver(library, build_dir))}
    if "libfabric-2" in wanted:
        if library := _from_conda("libfabric-2", "libfabric>=2.3,<3", "lib/libfabric.so.1"):
            programs["libfabric-2"] = library
        else:
            say("libfabric 2 is missing, so efa-direct is not counted; micromamba would fetch it")
    return programs


def baseline_programs(build_dir: Path) -> dict[str, Path]:
    programs = {BASELINE: build_dir / _OWN_FILES["stele"],
                f"{BASELINE}-proxy": build_dir / _OWN_FILES["stele-proxy"]}
    if absent := [path for path in programs.values() if not path.exists()]:
        raise BenchError(f"--baseline: {absent[0]} is not built")
    return programs


def describe_baseline(build_dir: Path) -> str:
    return (f"Stele {_version(build_dir / _OWN_FILES['stele'])}, {build_type(build_dir)} build, "
            f"in {build_dir}")


def _version(program: Path) -> str:
    done = subprocess.run([program, "--version"], capture_output=True, text=True,
                          env=client_environment())
    found = re.search(r"\d+\.\d+\.\d+", done.stdout + done.stderr)
    return found[0] if found else "of unknown version"


def versions(programs: Mapping[str, Path], systems: Collection[str]) -> str:
    names = {**SYSTEMS, "redis8": "Redis", "twemproxy": "twemproxy"}
    listed = [name for name in ("stele", *_CONDA_PEERS, *_HOST_PROGRAMS, *LIBRARIES)
              if name in programs and (name in systems or name not in SYSTEMS)]
    return ", ".join(f"{names.get(name, name)} {_version(programs[name])}" for name in listed)


def build_type(build_dir: Path) -> str:
    found = re.search(r"^CMAKE_BUILD_TYPE:\w+=(.+)", _read(build_dir / "CMakeCache.txt"), re.M)
    return found[1] if found else "unknown"


def hardware() -> str:
    model = re.search(r"^model name\s*: (.+)", _read(Path("/proc/cpuinfo")), re.M)
    gibibytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (f"{model[1] if model else platform.machine()}, {os.cpu_count()} CPUs, "
            f"{gibibytes:.0f} GiB, Linux {platform.release().partition('-')[0]}")


def file_system(folder: Path) -> str:
    return subprocess.run(["df", "--output=fstype", folder], capture_output=True, text=True,
                          check=True).stdout.split()[-1]


def certificate(folder: Path) -> tuple[Path, Path]:
    """One for 127.0.0.1 that is its own authority, and its key. It is made on first use."""
    files = folder / "tls.crt", folder / "tls.key"
    if not files[0].exists():
        done = subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-noenc", "-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1",
             "-out", files[0], "-keyout", files[1]], capture_output=True, text=True)
        if done.returncode != 0:
            raise BenchError(f"openssl made no certificate: {done.stderr.strip()[-500:]}")
    return files


def _read(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""
