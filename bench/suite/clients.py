"""Runs a load with stele-load, redis-benchmark or a client library's driver."""

import json
import math
import os
import re
import select
import signal
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from . import BenchError
from .install import client_environment
from .model import Load
from .resp import Address

# With no -r, redis-benchmark sends its key template as it stands.
PLAIN_KEY = "key:__rand_int__"
FIRST_KEY = "key:000000000000"

_DRIVER_LIMIT_SECONDS = 60


@dataclass(frozen=True)
class Outcome:
    requests: int
    batches: int
    gets: int
    hits: int
    written_bytes: int
    seconds: float
    p50_us: float
    p99_us: float
    p999_us: float
    cpu_seconds: float | None = None  # the client's, if it can leave out its own start

    @property
    def rate(self) -> float:
        return self.requests / self.seconds if self.requests else 0


def _output_of(argv: Sequence[object], limit_seconds: float, launcher: Sequence[Path]) -> str:
    name = Path(str(argv[0])).name
    try:
        done = subprocess.run([*launcher, *map(str, argv)], capture_output=True, text=True,
                              timeout=limit_seconds, env=client_environment())
    except subprocess.TimeoutExpired:
        raise BenchError(f"{name} did not finish in {limit_seconds:.0f} s") from None
    if done.returncode != 0:
        raise BenchError(f"{name} failed: {done.stderr.strip()[-1000:]}")
    return done.stdout


def _load_words(endpoints: Sequence[Address], *loads: Load) -> list[str]:
    words: list[str] = []
    for load in loads:
        words += ["+", f"host={endpoints[0].host}",
                  *(f"port={endpoint.port}" for endpoint in endpoints)]
        words += [f"{name}={int(value) if isinstance(value, bool) else value}"
                  for name, value in asdict(load).items()]
    return words[1:]


def stele_load(program: Path, endpoints: Sequence[Address], *loads: Load,
               launcher: Sequence[Path] = ()) -> list[Outcome]:
    """Runs the loads side by side until the first one ends."""
    output = _output_of([program, *_load_words(endpoints, *loads)], 600 + loads[0].seconds,
                        launcher)
    return [Outcome(**json.loads(line)) for line in output.splitlines()]


@contextmanager
def running_load(program: Path, endpoints: Sequence[Address],
                 load: Load) -> Iterator[Callable[[], Outcome]]:
    """Has stele-load running as the block starts. Gives the call that ends it."""
    with subprocess.Popen([str(program), *_load_words(endpoints, load), "until_interrupted=1"],
                          env=client_environment(), text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as client:
        def finish() -> Outcome:
            client.send_signal(signal.SIGINT)
            output, errors = client.communicate()  # it gives up on a silent server by itself
            if client.returncode != 0:
                raise BenchError(f"{program.name} failed: {errors.strip()[-1000:]}")
            return Outcome(**json.loads(output.splitlines()[-1]))

        try:
            # It is readable once it has failed too, and finish() reports that.
            if not select.select([client.stdout], [], [], _DRIVER_LIMIT_SECONDS)[0]:
                raise BenchError(f"{program.name} did not start")
            yield finish
        finally:
            client.kill()


def redis_benchmark(program: Path, endpoint: Address | Path, flags: Sequence[object], load: Load,
                    seconds: float, expected_rate: float, launcher: Sequence[Path]) -> Outcome:
    """redis-benchmark takes a count and no duration, so the count comes from an earlier rate."""
    batches = max(round(seconds * expected_rate / load.pipeline), 2 * load.clients)
    count = batches * load.pipeline
    where = ["-s", endpoint] if isinstance(endpoint, Path) else [
        "-h", endpoint.host, "-p", endpoint.port]
    argv = [program, *where, *flags, "-t", "get" if load.reads else "set",
            "-n", count, "-c", load.clients, "-P", load.pipeline, "-d", load.value_bytes]
    if load.keys > 1:
        argv += ["-r", load.keys]
    output = _output_of(argv, 60 + 20 * seconds, launcher)

    rate = re.search(r"throughput summary: (\S+)", output)
    steps = sorted((float(ms) * 1000, int(seen)) for ms, seen in re.findall(
        r"<= ([\d.]+) milliseconds \(cumulative count (\d+)\)", output))
    summary = re.search(r"avg +min +p50 +p95 +p99 +max\s+(.*)", output)
    if not rate or not steps or not summary:
        raise BenchError(f"cannot read the output of {program}; it must be version 6.2 or later")
    _, _, p50_us, _, p99_us, _ = (float(ms) * 1000 for ms in summary[1].split())
    # It does not look at replies. The runner asks the server whether they were hits.
    gets = count if load.reads else 0
    return Outcome(
        requests=count, batches=batches, gets=gets, hits=gets,
        written_bytes=(count - gets) * (load.key_bytes + load.value_bytes),
        seconds=max(count / float(rate[1]), 0.001), p50_us=p50_us, p99_us=p99_us,
        p999_us=next(us for us, seen in steps if seen >= 0.999 * steps[-1][1]))


@contextmanager
def warm_driver(command: Sequence[Path], endpoint: Address | Path, load: Load, value: str, *,
                warm_ups: int, reconnect: bool, cpu: int) -> Iterator[Callable[[], list[Outcome]]]:
    """Starts a library's driver and lets it warm up. Gives the call that makes the timed run.

    A driver takes HOST PORT KEYS VALUE WARM_UPS SECONDS RATE RECONNECT; with port 0, the host is a
    Unix socket. It reads random keys, and fails unless each holds VALUE. After WARM_UPS GETs it
    prints "ready" and waits for its input to end. It then reads for SECONDS, and prints the seconds
    that passed, the CPU seconds that it used, and each GET's nanoseconds.
    """
    where = (endpoint, 0) if isinstance(endpoint, Path) else endpoint
    words = (*command, *where, load.keys, value, warm_ups, load.seconds, load.rate, int(reconnect))
    with subprocess.Popen([str(word) for word in words], env=client_environment(), text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          preexec_fn=lambda: os.sched_setaffinity(0, {cpu})) as driver:
        def run() -> list[Outcome]:
            try:
                output, errors = driver.communicate(timeout=_DRIVER_LIMIT_SECONDS + load.seconds)
            except subprocess.TimeoutExpired:
                raise BenchError(f"{command[-1].name} did not finish") from None
            if driver.returncode != 0:
                raise BenchError(f"{command[-1].name} failed: {(errors or output).strip()[-1000:]}")
            _, seconds, cpu_seconds, *times = output.split()
            latencies_ns, count = sorted(map(int, times)), len(times)
            p50_us, p99_us, p999_us = (latencies_ns[math.ceil(share * count) - 1] / 1000
                                       for share in (0.5, 0.99, 0.999))
            return [Outcome(requests=count, batches=count, gets=count, hits=count, written_bytes=0,
                            seconds=float(seconds), p50_us=p50_us, p99_us=p99_us, p999_us=p999_us,
                            cpu_seconds=float(cpu_seconds))]

        try:
            # A driver that has failed is readable too, and run() reports it.
            if not select.select([driver.stdout], [], [], _DRIVER_LIMIT_SECONDS)[0]:
                raise BenchError(f"{command[-1].name} did not finish warming up")
            yield run
        finally:
            driver.kill()
