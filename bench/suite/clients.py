"""Runs a load with stele-load or with redis-benchmark. Both inherit the runner's CPU."""

import json
import re
import subprocess
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from . import BenchError
from .model import Load
from .resp import Address, password

# With no -r, redis-benchmark sends its key template as it stands.
PLAIN_KEY = "key:__rand_int__"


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

    @property
    def rate(self) -> float:
        return self.requests / self.seconds if self.requests else 0


def _output_of(argv: Sequence[object], limit_seconds: float) -> str:
    name = Path(str(argv[0])).name
    try:
        done = subprocess.run([str(word) for word in argv], capture_output=True, text=True,
                              timeout=limit_seconds)
    except subprocess.TimeoutExpired:
        raise BenchError(f"{name} did not finish in {limit_seconds:.0f} s") from None
    if done.returncode != 0:
        raise BenchError(f"{name} failed: {done.stderr.strip()[-1000:]}")
    return done.stdout


def stele_load(program: Path, endpoints: Sequence[Address], *loads: Load) -> list[Outcome]:
    """Runs the loads side by side until the first one ends."""
    words: list[str] = []
    for load in loads:
        words += ["+", f"host={endpoints[0].host}",
                  *(f"port={endpoint.port}" for endpoint in endpoints)]
        words += [f"{name}={int(value) if isinstance(value, bool) else value}"
                  for name, value in asdict(load).items()]
    output = _output_of([program, *words[1:]], 600 + loads[0].seconds)
    return [Outcome(**json.loads(line)) for line in output.splitlines()]


def redis_benchmark(program: Path, endpoint: Address, load: Load, seconds: float,
                    expected_rate: float) -> Outcome:
    """redis-benchmark takes a count and no duration, so the count comes from an earlier rate."""
    batches = max(round(seconds * expected_rate / load.pipeline), 2 * load.clients)
    count = batches * load.pipeline
    argv = [program, "-h", endpoint.host, "-p", endpoint.port, "-t", "get" if load.reads else "set",
            "-n", count, "-c", load.clients, "-P", load.pipeline, "-d", load.value_bytes]
    if load.keys > 1:
        argv += ["-r", load.keys]
    if password():
        argv += ["-a", password()]
    output = _output_of(argv, 60 + 20 * seconds)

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
