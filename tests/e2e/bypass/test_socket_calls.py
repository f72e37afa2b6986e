"""Seeded random socket calls give the same bytes and outcomes with and without stele-run.

The program in tests/socket_calls checks each call itself. To repeat a failure, run the command
that the test prints; `--only SCENARIO` narrows it.
"""

from pathlib import Path

import pytest

from harness import BUILD_DIR, Lab, Stack, count, program, seconds
from harness.pace import PATIENCE_SECONDS

SOCKET_CALLS = BUILD_DIR / "tests" / "stele-socket-calls"
# Enough for every scenario to run twice.
STEPS = 72

TRANSPORTS = pytest.mark.parametrize("transport", ["tcp", "unix"])
THREADS = pytest.mark.parametrize("threads", [1, pytest.param(2, marks=pytest.mark.threads)])


def compare(lab: Lab, stele: Stack, transport: str, threads: int, seed: int, steps: int) -> None:
    if transport == "tcp" and lab.bind_address != "127.0.0.1":
        pytest.skip("the program connects only to 127.0.0.1")
    path = lab.folder / "proxy.sock"
    proxy = lab.proxy(stele.server, "--unixsocket", path, "--threads", threads)
    proxy.wait_attached()
    target = ["--port", str(proxy.port)] if transport == "tcp" else ["--unixsocket", str(path)]

    def transcript(*launcher: Path, env: dict[str, str] | None = None) -> list[str]:
        done = lab.run(*launcher, SOCKET_CALLS, *target, "--seed", seed, "--steps", steps,
                       "--deadline", round(seconds(PATIENCE_SECONDS)), env=env, timeout=600)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    with proxy.counting() as grown:
        plain = transcript()
    assert len(plain) == steps
    assert grown["bypass_input_bytes"] == grown["bypass_output_bytes"] == 0

    # Connections move onto rings after the usual number of writes, and then at their first.
    for env in (None, {"STELE_RUN_AFTER": "1"}):
        with proxy.counting() as grown, proxy.on_another_core():
            assert transcript(program("stele-run"), env=env) == plain
        assert grown["bypass_input_bytes"] > 0
        assert grown["bypass_output_bytes"] > 0


@TRANSPORTS
@THREADS
def test_same_as_a_plain_socket(lab: Lab, stele: Stack, transport: str, threads: int) -> None:
    seed = 2 * threads + (transport == "unix")
    compare(lab, stele, transport, threads, seed, STEPS)


@pytest.mark.soak
@TRANSPORTS
@THREADS
@pytest.mark.parametrize("seed", range(100, 103))
def test_many_seeds(lab: Lab, stele: Stack, transport: str, threads: int, seed: int) -> None:
    compare(lab, stele, transport, threads, 4 * seed + 2 * threads + (transport == "unix"),
            count(10 * STEPS))
