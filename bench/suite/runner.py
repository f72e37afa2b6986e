"""Takes the samples: sets each stage, then runs its systems in turn, round after round."""

import os
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from . import BenchError, clients, clusters, events, network, say, snapshots
from .clients import Outcome
from .metrics import METRICS
from .model import LIBRARIES, PROXIED, SYSTEMS, Load, Row
from .results import Block, Line, Sample, label
from .rows import OPERATION_ROWS
from .systems import Deployment, Entrant, Site

# Enough for Node.js to compile its hot paths. A trial makes fewer, but enough to get rings.
_WARM_UPS, _MIN_WARM_UPS = 5000, 200


@dataclass(frozen=True)
class Plan:
    systems: Sequence[str]
    fabrics: Sequence[str]
    rounds: int
    seconds: float
    scale: float
    client: str


class Runner:
    def __init__(self, plan: Plan, site: Site) -> None:
        self._plan = plan
        self._site = site
        self._rates: dict[Entrant, float] = {}  # of each one's latest run
        for address in site.remotes.values():
            if address.info("keyspace"):
                raise BenchError(f"{address} holds keys, and the benchmark would erase them")
        os.sched_setaffinity(0, {site.cpus.client})

    def run(self, rows: Sequence[Row], keep: Callable[[Block], None]) -> None:
        """Hands over each row's results as soon as it has them."""
        began = time.monotonic()
        for _, neighbours in groupby(rows, lambda row: (row.stage, row.load.value_bytes,
                                                        row.all_systems, row.restart)):
            with ExitStack() as stage:
                deployments: list[Deployment] = []
                for row in neighbours:
                    say(f"[{rows.index(row) + 1}/{len(rows)}, {time.monotonic() - began:.0f} s] "
                        f"{row.name}: {row.title}")
                    if reason := self._obstacle(row):
                        say(f"  skipped: {reason}")
                        keep(Block(row.name, "", [], skipped=reason))
                    else:
                        keep(self._measure(row, deployments, stage))

    def _obstacle(self, row: Row) -> str:
        if self._site.remotes and (row.stage.fake_device or row.weighs
                                   or row.stage.shards or row.name in OPERATION_ROWS):
            return "it needs a freshly started server on this host"
        if self._site.remotes and row.one_core:
            return "it needs the server on this host"
        if row.stage.fake_device and "fake-efa" not in self._site.programs:
            return "the fake EFA device is not built"
        if row.stage.shards and "etcd" not in self._site.programs:
            return "etcd is not installed"
        if row.stage.can_be_cut and (why := network.obstacle()):
            return why
        if self._client(row) not in self._site.programs:
            return f"{self._client(row)} is not installed"
        return "" if self._entrants(row) else "none of its systems is selected and available"

    def _client(self, row: Row) -> str:
        return self._plan.client if row.client == "either" else row.client

    def _entrants(self, row: Row) -> list[Entrant]:
        fabrics = self._plan.fabrics
        if row.stage.fake_device:
            fabrics = ["efa-direct"] * ("libfabric-2" in self._site.programs) + ["srd"]
            fabrics += ["efa"] * (not row.stage.device_writes)
        per_system = {"stele-direct": fabrics[:1], **dict.fromkeys(PROXIED, fabrics)}
        return [Entrant(system, fabric) for system in SYSTEMS
                if system in row.all_systems and system in self._plan.systems
                and (system != "valkey-unix" or self._client(row) != "stele-load")  # TCP only
                and not self._site.lacks(system) for fabric in per_system.get(system, [""])]

    def _set_stage(self, row: Row, stage: ExitStack) -> list[Deployment]:
        if row.stage.can_be_cut:
            stage.enter_context(network.private())
        setting = row.stage, row.load.value_bytes, self._site, stage
        deployments = [clusters.start(entrant, *setting, self._plan.scale) if row.stage.shards
                       else Deployment(entrant, *setting) for entrant in self._entrants(row)]
        # Remote systems may share a server, so all are filled before any is warmed. The peers go
        # first because Stele waits out a lease when it starts.
        for deployment in reversed(deployments):
            with _blaming(deployment):
                deployment.wait_ready()
                for load in row.stage.fill:
                    self._drive(deployment, load)
                if row.client == "redis-benchmark":
                    deployment.endpoints[0].call("SET", clients.PLAIN_KEY,
                                                 "x" * row.load.value_bytes)
        for deployment in deployments:
            with _blaming(deployment):
                for load in row.stage.warm:
                    for endpoint in deployment.endpoints:
                        clients.stele_load(self._site.programs["stele-load"], [endpoint],
                                           load.scaled(self._plan.scale))
        return deployments

    def _measure(self, row: Row, deployments: list[Deployment], stage: ExitStack) -> Block:
        samples: dict[Entrant, list[Sample]] = {entrant: [] for entrant in self._entrants(row)}
        for round_number in range(1 if row.once else self._plan.rounds):
            if row.restart or not deployments:
                stage.close()
                deployments[:] = self._set_stage(row, stage)
            if not (round_number or row.load.requests or row.restart or row.snapshot or row.event
                    or row.client in LIBRARIES):
                for deployment in deployments:
                    with _blaming(deployment):
                        self._rehearse(row, deployment)
            # A different system opens each round.
            first = round_number % len(deployments)
            for deployment in deployments[first:] + deployments[:first]:
                with _blaming(deployment):
                    sample = self._sample(row, deployment, round_number)
                samples[deployment.entrant].append(sample)
                say(f"  {round_number + 1} {label(*deployment.entrant):34} {_brief(row, sample)}")
        return Block(row.name, self._client(row), [
            Line(deployment.entrant.system, deployment.fabric_in_use or deployment.entrant.fabric,
                 samples[deployment.entrant]) for deployment in deployments])

    def _drive(self, deployment: Deployment, *loads: Load,
               launcher: Sequence[Path] = ()) -> list[Outcome]:
        return clients.stele_load(self._site.programs["stele-load"], deployment.endpoints,
                                  *(load.scaled(self._plan.scale) for load in loads),
                                  launcher=launcher)

    def _run_load(self, row: Row, deployment: Deployment, load: Load,
                  seconds: float) -> list[Outcome]:
        if self._client(row) == "redis-benchmark":
            outcomes = [clients.redis_benchmark(
                self._site.programs["redis-benchmark"], *deployment.client_target(),
                load.scaled(self._plan.scale), seconds, self._rates[deployment.entrant],
                deployment.launcher)]
        else:
            beside = [replace(row.background, seed=load.seed)] if row.background else []
            outcomes = self._drive(
                deployment, replace(load, seconds=0 if load.requests else seconds), *beside,
                launcher=deployment.launcher)
        self._rates[deployment.entrant] = outcomes[0].rate
        return outcomes

    def _ready_client(self, row: Row, deployment: Deployment,
                      load: Load) -> AbstractContextManager[Callable[[], list[Outcome]]]:
        """Gives the call that makes the timed run."""
        seconds, cpus = self._plan.seconds * row.length, self._site.cpus
        if row.client not in LIBRARIES:
            return nullcontext(lambda: self._run_load(row, deployment, load, seconds))
        return clients.warm_driver(
            [*deployment.launcher, self._site.programs[row.client]],
            deployment.unix_socket or deployment.endpoints[0],
            replace(load.scaled(self._plan.scale), seconds=seconds),
            deployment.server.call("GET", clients.FIRST_KEY),  # a fill gives all keys one value
            warm_ups=max(round(_WARM_UPS * self._plan.scale), _MIN_WARM_UPS),
            reconnect=row.reconnect, cpu=cpus.serving if row.one_core else cpus.client)

    def _rehearse(self, row: Row, deployment: Deployment) -> None:
        """A run of a third of the length, thrown away. It also finds redis-benchmark's count."""
        seconds = self._plan.seconds / 3
        self._rates[deployment.entrant] = 0
        if self._client(row) == "redis-benchmark":
            self._run_load(row, deployment, row.load, 0)
        # Handshakes take most of a short run, so over TLS the count grows until they do not.
        for _ in range(10 if row.stage.tls else 0):
            if self._run_load(row, deployment, row.load, 3 * seconds)[0].seconds > 2 * seconds:
                break
        self._run_load(row, deployment, replace(_load_for(row, deployment), seed=1000), seconds)

    def _handshake_costs(self, row: Row, deployment: Deployment) -> list[float]:
        """The meters' growth in the shortest run. It follows each program's openssl.cnf."""
        rate, meters_before = self._rates[deployment.entrant], deployment.meters()
        self._run_load(row, deployment, row.load, 0)
        self._rates[deployment.entrant] = rate
        return [after - before for before, after in zip(meters_before, deployment.meters())]

    def _sample(self, row: Row, deployment: Deployment, round_number: int) -> Sample:
        load = replace(_load_for(row, deployment), seed=100 + round_number)
        if row.event:
            assert isinstance(deployment, clusters.Cluster)
            return events.sample(row, deployment, self._site.programs["stele-load"],
                                 load.scaled(self._plan.scale), self._plan.seconds)
        if row.snapshot:
            return snapshots.sample(row, deployment, self._site.programs["stele-load"],
                                    load.scaled(self._plan.scale))
        if row.prime:
            load = replace(load, prefix=f"{round_number}:")
            deployment.server.call("FLUSHALL")
            for step in row.prime:
                self._drive(deployment, replace(step, prefix=load.prefix))
        resident_before = deployment.resident_bytes() if row.weighs else 0
        handshakes = self._handshake_costs(row, deployment) if row.stage.tls else [0, 0]

        with self._ready_client(row, deployment, load) as run:
            # The INFO calls stay outside the window in which CPU time is counted.
            counters_before, linked_clients = deployment.counters(), deployment.linked_clients()
            meters_before, client_before = deployment.meters(), _client_cpu_seconds()
            began = time.monotonic()
            outcome, *background = run()
        client_seconds, window = _client_cpu_seconds() - client_before, time.monotonic() - began
        if outcome.cpu_seconds is not None:
            client_seconds, window = outcome.cpu_seconds, outcome.seconds
        server_us, proxy_us = (
            max(after - before - handshake, 0) * 1e6 / outcome.requests
            for before, after, handshake in zip(meters_before, deployment.meters(), handshakes))
        counts = {name: count - counters_before[name]
                  for name, count in deployment.counters().items()}
        if not row.misses_expected and (outcome.hits < outcome.gets or counts.get("misses")):
            raise BenchError("some GETs found no value")

        client_us = client_seconds * 1e6 / outcome.requests
        both_us = client_us + proxy_us + server_us
        sample: Sample = {
            "requests": outcome.requests, "seconds": outcome.seconds, "rate": outcome.rate,
            "p50_us": outcome.p50_us, "p99_us": outcome.p99_us, "p999_us": outcome.p999_us,
            "server_cpu_us": server_us, "cpu_us": server_us + proxy_us, "client_cpu_us": client_us,
            "both_cpu_us": both_us, "client_busy": client_seconds / window,
            "both_busy": both_us * outcome.requests / 1e6 / window,
            **{name: count for name, count in counts.items() if count}}
        if deployment.endpoints[0] != deployment.server:
            sample["proxy_cpu_us"] = proxy_us
        if outcome.gets:
            sample["hit_ratio"] = outcome.hits / outcome.gets
        if background:
            sample["background_rate"] = background[0].requests / outcome.seconds
        if "entry_bytes" in row.metrics:
            sample["entry_bytes"] = (
                deployment.resident_bytes() - resident_before) / outcome.requests
        elif row.weighs:
            beyond = deployment.resident_bytes() - outcome.written_bytes
            sample["overhead_bytes"] = beyond / outcome.requests
            sample["growth_bytes"] = (beyond - resident_before) / outcome.requests
        if deployment.entrant.system in PROXIED:
            sample.update(_stele_shares(counts, [outcome, *background]))
        if row.stage.device_writes:
            sample["tcp_bytes"] = counts["tcp_bytes"]
            sample["write_doorbells_per_batch"] = counts["fabric_write_doorbells"] / outcome.batches
        if deployment.launcher:
            on_rings = counts.get("bypass_input_bytes", 0) + counts.get("bypass_output_bytes", 0)
            sample["ring_share"] = on_rings / (outcome.gets * _wire_bytes_per_get(load))
            sample["linked_clients"] = linked_clients
        return sample


def _load_for(row: Row, deployment: Deployment) -> Load:
    return replace(row.load, wait=deployment.entrant.system == "valkey-wait")


def _wire_bytes_per_get(load: Load) -> int:
    framing = f"*2\r\n$3\r\nGET\r\n${load.key_bytes}\r\n\r\n${load.value_bytes}\r\n\r\n"
    return len(framing) + load.key_bytes + load.value_bytes


def _stele_shares(counts: dict[str, int], outcomes: Sequence[Outcome]) -> Sample:
    shares = {"compacted_mb": counts["compacted_bytes"] / 2**20}
    if gets := sum(outcome.gets for outcome in outcomes):
        # A baseline may be from before reads other than GET were counted.
        shares["one_sided"] = counts.get("one_sided_reads", counts["one_sided_gets"]) / gets
        shares["reads_per_get"] = counts["fabric_reads"] / gets
        shares["bytes_per_get"] = counts["fabric_read_bytes"] / gets
        shares["doorbells_per_batch"] = counts["fabric_doorbells"] / sum(
            outcome.batches for outcome in outcomes)
    return shares


def _client_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _brief(row: Row, sample: Sample) -> str:
    shown = [name for name in row.metrics
             if name in sample and name not in ("p99_us", "cpu_us", "client_busy")]
    return ", ".join(f"{METRICS[name].heading} {METRICS[name].show(sample[name])}"
                     for name in shown)


@contextmanager
def _blaming(deployment: Deployment) -> Iterator[None]:
    """Names the system in an error, and prefers a dead process's last words to the symptom."""
    try:
        yield
    except BenchError as error:
        deployment.check_alive()
        raise BenchError(f"{label(*deployment.entrant)}: {error}") from error
