"""--under-stele-run. The tests would pass over the socket too, so the rings' bytes are counted."""

import os
import subprocess
from collections.abc import Generator
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import pytest

from .lab import BUILD_DIR, PRELOAD_LIBRARY
from .nodes import Proxy, Server
from .pace import seconds
from .process import inherited_environment, split_cores
from .resp import Info
from .shared import LABS

COUNTERS = "bypass_input_bytes", "bypass_output_bytes"
# On a loaded machine a client takes longer between requests than the proxy waits by default.
PATIENT_SPIN = "--bypass-spin-us", 20_000


def _counters(proxy: Proxy) -> dict[str, int]:
    """Asked by a client that is not preloaded, so that asking adds nothing. Empty if no answer."""
    env = inherited_environment(preloaded=False)
    if proxy.password is not None:
        env["REDISCLI_AUTH"] = proxy.password
    try:
        reply = subprocess.run(
            [*(proxy.host.prefix if proxy.host else ()), "redis-cli", "-h", proxy.ip, "-p",
             str(proxy.port), "INFO", "stele"], env=env, capture_output=True, timeout=seconds(5))
    except subprocess.TimeoutExpired:
        return {}
    info = Info.parse(reply.stdout)
    return {name: info.number(name) for name in COUNTERS if name in info}


def _keep_clients_off_the_proxies_cores() -> None:
    """Two sides that share a core use the socket, and a busy machine tends to put them on one."""
    clients, proxies = split_cores()
    if clients == proxies:
        raise pytest.UsageError("--under-stele-run: the rings need a second core")
    os.sched_setaffinity(0, clients)
    Proxy.cores = proxies
    Server.cores = clients + proxies


class RingTally:
    """A plugin. A worker notes each test's bytes in its report; the controller adds them up."""

    def __init__(self) -> None:
        if str((BUILD_DIR / PRELOAD_LIBRARY).resolve()) not in Path("/proc/self/maps").read_text():
            raise pytest.UsageError(f"--under-stele-run: start pytest by {BUILD_DIR}/bin/stele-run")
        Proxy.expects_links = True
        _keep_clients_off_the_proxies_cores()
        self._last_seen: WeakKeyDictionary[Proxy, dict[str, int]] = WeakKeyDictionary()
        self._by_file: dict[str, dict[str, int]] = {}

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        yield
        for lab in item.stash.get(LABS, []):
            for process in lab.processes:
                if isinstance(process, Proxy) and process.running:
                    item.user_properties += self._growth(process).items()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and not report.skipped:
            totals = self._by_file.setdefault(report.fspath, dict.fromkeys(COUNTERS, 0))
            for name, grown in report.user_properties:
                if name in totals and isinstance(grown, int):
                    totals[name] += grown

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_worker = hasattr(session.config, "workerinput")
        if not is_worker and session.exitstatus == pytest.ExitCode.OK and self._failures():
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("bytes that the rings carried")
        for file, totals in sorted(self._by_file.items()):
            requests, replies = totals.values()
            terminalreporter.line(f"{requests:>14,} in {replies:>14,} out  {file}")
        for failure in self._failures():
            terminalreporter.line(f"FAILED: {failure}", red=True)

    def _growth(self, proxy: Proxy) -> dict[str, int]:
        last = self._last_seen.setdefault(proxy, dict.fromkeys(COUNTERS, 0))
        now = _counters(proxy)
        # A restart or CONFIG RESETSTAT starts a counter again.
        grown = {name: value - last[name] if value >= last[name] else value
                 for name, value in now.items()}
        last.update(now)
        return grown

    def _failures(self) -> list[str]:
        return [f"{name} never grew in {file}" for file, totals in sorted(self._by_file.items())
                for name, total in totals.items() if total == 0]
