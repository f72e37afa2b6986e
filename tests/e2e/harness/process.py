"""One child process: its signals, its log, and whether it behaved."""

import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from .pace import PATIENCE_SECONDS, eventually, seconds

_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


def sanitizer_report(output: str) -> str | None:
    found = _SANITIZER_REPORT.search(output)
    return output[found.start():][:6000] if found else None


def command_line(argv: Sequence[str], env: Mapping[str, str], prefix: Sequence[str]) -> list[str]:
    """Each wrapper execs the next, so the pid is the program's, and only it sees `env`."""
    settings = [f"{name}={value}" for name, value in env.items()]
    return [*prefix, "setpriv", "--pdeathsig", "KILL", "env", *settings, *argv]


def inherited_environment(preloaded: bool = True) -> dict[str, str]:
    """Ours, without the variables that would change the programs' settings.

    If the tests run under stele-run, so does a child that is `preloaded`.
    """
    env = {name: value for name, value in os.environ.items()
           if not name.startswith("STELE_") or name == "STELE_RUN_AFTER"}
    if not preloaded:
        env.pop("LD_PRELOAD", None)
    return env


def split_cores() -> tuple[list[int], list[int]]:
    """The calling thread's cores, in two halves. A lone core is in both."""
    cores = sorted(os.sched_getaffinity(0))
    half = len(cores) // 2
    return cores[:half] or cores, cores[half:]


class Process:
    """Standard output and error go to one log, which restarts append to.

    The process dies with the thread that started it, so start it from the test's own thread.
    """

    _PRELOADED = True
    cores: Sequence[int] = ()  # where it runs; by default, wherever the tests do

    def __init__(self, argv: Sequence[str], log_path: Path, env: Mapping[str, str],
                 prefix: Sequence[str] = ()) -> None:
        self.argv = list(argv)
        self.env = dict(env)
        self.name = log_path.stem
        self._prefix = prefix
        self._log_path = log_path
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._child, f"{self.name} is not running"
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def frozen(self) -> bool:
        return self.running and _stat(Path(f"/proc/{self.pid}"))[0] == "T"

    def log(self) -> str:
        return self._log_path.read_text(errors="replace")

    def describe(self) -> str:
        return f"$ {shlex.join(self.argv)}\n{self.log()[-8000:]}"

    def wait_for_log(self, pattern: str) -> None:
        eventually(lambda: re.search(pattern, self.log()), f"{self.name} logs /{pattern}/")

    def launch(self) -> None:
        assert self._child is None, f"{self.name} is running already"
        pin = ["taskset", "--cpu-list", ",".join(map(str, self.cores))] if self.cores else []
        with self._log_path.open("ab") as log:
            self._child = subprocess.Popen(
                command_line(self.argv, self.env, [*self._prefix, *pin]),
                env=inherited_environment(self._PRELOADED), stdin=subprocess.DEVNULL, stdout=log,
                stderr=log, cwd=self._log_path.parent)

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    def freeze(self) -> None:
        """SIGSTOP. Returns once every thread has stopped."""
        self.signal(signal.SIGSTOP)
        threads = Path(f"/proc/{self.pid}/task")
        eventually(lambda: all(_stat(thread)[0] == "T" for thread in threads.iterdir()),
                   f"{self.name} stops")

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    @contextmanager
    def on_another_core(self) -> Iterator[None]:
        """Keeps it off the cores of the calling thread and what that starts, given two cores."""
        ours, its = split_cores()
        threads = [int(thread) for thread in os.listdir(f"/proc/{self.pid}/task")]
        os.sched_setaffinity(0, ours)
        try:
            for thread in threads:
                os.sched_setaffinity(thread, its)
            yield
        finally:
            for thread in 0, *threads:
                os.sched_setaffinity(thread, ours + its)

    def kill(self) -> None:
        """SIGKILL. Removes the shared-memory files that libfabric names after the process."""
        pid = self.pid
        mapped = re.findall(r"/dev/shm/\S+", Path(f"/proc/{pid}/maps").read_text())
        self.signal(signal.SIGKILL)
        self.wait()
        for path in mapped:
            if re.search(rf"(?<!\d){pid}(?!\d)", path):
                Path(path).unlink(missing_ok=True)

    def wait(self) -> int:
        """Waits for an exit that the test expects, and returns its status."""
        assert self._child, f"{self.name} is not running"
        status = self._child.wait(seconds(PATIENCE_SECONDS))
        self._child = None
        return status

    def stop(self) -> None:
        """SIGTERM, which must end the process with status 0."""
        if self._child is None:
            return
        if not self.running:
            raise AssertionError(f"{self.name} exited by itself with status {self.wait()}")
        self.thaw()
        self.signal(signal.SIGTERM)
        try:
            status = self.wait()
        except subprocess.TimeoutExpired:
            self.kill()
            raise AssertionError(f"{self.name} ignored SIGTERM") from None
        assert status == 0, f"{self.name} exited with status {status} on SIGTERM"

    def fault(self) -> str | None:
        """What has gone wrong so far: a sanitizer's report, or an exit that nobody waited for."""
        if report := sanitizer_report(self.log()):
            return f"{self.name}: {report}"
        if self._child is not None and not self.running:
            return f"{self.name} exited by itself with status {self._child.returncode}"
        return None

    def cpu_seconds(self) -> float:
        """Time on a CPU, in all threads. Unlike /proc's tick counts, this clock is exact."""
        return time.clock_gettime(~self.pid << 3 | 2)  # what clock_getcpuclockid(3) gives

    def status(self, field: str) -> int:
        """A number from /proc/PID/status, such as Threads; sizes such as VmRSS are in bytes."""
        found = re.search(rf"^{field}:\s*(\d+)( kB)?", Path(f"/proc/{self.pid}/status").read_text(),
                          re.MULTILINE)
        assert found, field
        return int(found[1]) * (1024 if found[2] else 1)

    def open_files(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    @property
    def sanitized(self) -> bool:
        """Whether a sanitizer's shadow memory is mapped, which makes memory figures meaningless."""
        return self.status("VmSize") > 1 << 43


def _stat(task: Path) -> list[str]:
    return (task / "stat").read_text().rpartition(")")[2].split()
