"""Pinned child processes, and what the kernel knows about them."""

import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from . import BenchError

_PRIVATE = "Private_Clean|Private_Dirty|Private_Hugetlb"


class Cpus(NamedTuple):
    client: int
    serving: int

    @staticmethod
    def choose() -> "Cpus":
        """Two of the allowed CPUs, on different physical cores if there are such."""
        client, *others = sorted(os.sched_getaffinity(0))
        apart = [cpu for cpu in others if _siblings(cpu) != _siblings(client)]
        return Cpus(client, (apart or others or [client])[0])

    @staticmethod
    def check(client: int, serving: int) -> "Cpus":
        if not {client, serving} <= (allowed := os.sched_getaffinity(0)):
            raise BenchError(f"the CPUs must be among {sorted(allowed)}")
        return Cpus(client, serving)


def _siblings(cpu: int) -> str:
    path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return path.read_text() if path.exists() else str(cpu)


_ports_given: set[int] = set()


def free_port() -> int:
    """Never the same twice, because the process that gets it may not be listening yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port: int = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def environment() -> dict[str, str]:
    """Settings left in the caller's environment would change what is measured, unlabelled."""
    return {name: text for name, text in os.environ.items()
            if not name.startswith(("STELE_", "ETCD_"))}


def _mapped_bytes(pid: int, fields: str) -> int:
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return sum(map(int, re.findall(rf"^(?:{fields}): +(\d+) kB", rollup, re.M))) * 1024


class Daemon:
    """A serving process. It and all its threads stay on one CPU."""

    def __init__(self, argv: Sequence[object], cpu: int, folder: Path,
                 env: Mapping[str, str] = {}, group: int | None = None) -> None:
        self._name = Path(str(argv[0])).name
        self._log = tempfile.TemporaryFile(dir=folder)
        self._process = subprocess.Popen(
            [str(word) for word in argv], env={**environment(), **env}, cwd=folder,
            stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log, group=group,
            preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))

    def check_alive(self) -> None:
        if (status := self._process.poll()) is not None:
            self._log.seek(0)
            log = self._log.read()[-2000:].decode(errors="replace")
            raise BenchError(f"{self._name} exited with status {status}:\n{log.rstrip()}")

    def cpu_seconds(self) -> float:
        """User and system time of all threads, from the scheduler's nanosecond clock."""
        self.check_alive()
        # The id that clock_getcpuclockid(3) returns; Python has no binding for it.
        return time.clock_gettime(~self._process.pid << 3 | 2)

    def children_cpu_seconds(self) -> float:
        """Of those that it has waited for, in the kernel's ticks."""
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def resident_bytes(self) -> int:
        return _mapped_bytes(self._process.pid, "Rss|Shared_Hugetlb|Private_Hugetlb")

    def private_bytes(self) -> int:
        return _mapped_bytes(self._process.pid, _PRIVATE)

    def children_private_bytes(self) -> int:
        """A page that either side writes to after a fork leaves a copy that is the child's own."""
        pid, total = self._process.pid, 0
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
                total += _mapped_bytes(int(child), _PRIVATE)
        return total

    def send(self, signal_number: int) -> None:
        self._process.send_signal(signal_number)

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._log.close()
