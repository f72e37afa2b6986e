"""Samples of a cluster that loses a primary, hands over, moves slots or fills a replica."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import BenchError, clients, writers
from .clusters import Cluster
from .model import Load, Row
from .results import Sample
from .writers import Route, Writer

_WEIGHING_SECONDS = 0.1
_FILL_LIMIT_SECONDS = 120


def sample(row: Row, cluster: Cluster, stele_load: Path, load: Load, seconds: float) -> Sample:
    """`seconds` is how long the writers go on before the event, and after it."""
    if row.event == "fill":
        return _fill(cluster, stele_load, load)
    planned, seeds = row.event in ("handover", "move"), cluster.seeds()
    # In Valkey Cluster, the third is a primary that no fault touches.
    route = Route(seeds[2] if seeds else cluster.endpoints[0], seeds, patient=planned)
    old_keys = [f"{load.prefix}{number}" for number in range(load.keys)]
    writers.fill(route, old_keys, load)

    slots = writers.spread_slots(load.clients)
    near = [Writer(route, slot, load) for slot in slots]
    far = [Writer(Route(cluster.endpoints[-1], seeds), slot, load, far=True)
           for slot in slots[:len(slots) // row.stage.shards] if row.event == "cut"]
    with _running(near + far):
        cluster.wait_until(lambda: all(writer.waits for writer in near + far), "the first write")
        time.sleep(seconds)
        if any(writer.errors for writer in near + far):
            raise BenchError("writes failed before anything had happened")
        successor = cluster.replica()
        figures = (_change if planned else _fault)(row, cluster, near, seconds)
        if row.event != "move" and successor.info("replication")["role"] != "master":
            raise BenchError("the replica did not take over")

    acknowledged = [key for writer in near + far for key in writer.acknowledged]
    return figures | {
        "acknowledged": len(acknowledged), "errors": sum(writer.errors for writer in near),
        "lost": writers.count_lost(route, old_keys + acknowledged, load)}


def _fault(row: Row, cluster: Cluster, near: Sequence[Writer], seconds: float) -> Sample:
    began = time.monotonic()
    faults = {"kill": cluster.killed, "freeze": cluster.frozen, "cut": cluster.cut_off}
    with faults[str(row.event)]():
        struck = time.monotonic()
        cluster.wait_until(lambda: all(writer.accepted[-1].began > struck for writer in near),
                           "the failover")
    time.sleep(seconds)
    resumed = max(next(span.ended for span in writer.accepted if span.began > struck)
                  for writer in near)
    return {"resume_seconds": resumed - began}


def _change(row: Row, cluster: Cluster, near: Sequence[Writer], seconds: float) -> Sample:
    began = time.monotonic()
    cluster.hand_over() if row.event == "handover" else cluster.add_shard()
    ended = time.monotonic()
    time.sleep(seconds)
    cluster.wait_until(lambda: all(writer.waits[-1].began > ended for writer in near), "the pause")
    longest = max(span.ended - span.began for writer in near for span in writer.waits
                  if span.ended > began)
    return {"pause_ms": longest * 1000, "change_seconds": ended - began}


@contextmanager
def _running(all_writers: Sequence[Writer]) -> Iterator[None]:
    for writer in all_writers:
        writer.start()
    try:
        yield
    finally:
        for writer in all_writers:
            writer.stopping = True
        for writer in all_writers:
            writer.join()
        if failure := next(filter(None, (writer.failure for writer in all_writers)), None):
            raise BenchError(f"a writer failed: {failure!r}") from failure


def _fill(cluster: Cluster, stele_load: Path, load: Load) -> Sample:
    cluster.stop_replica()
    weights = [cluster.memory_bytes()]
    weighed = 0.0
    with ExitStack() as stack:
        finish = load.rate and stack.enter_context(
            clients.running_load(stele_load, cluster.endpoints, load))
        spare = cluster.add_server()
        cluster.wait_answering(spare)
        began = time.monotonic()
        in_sync = cluster.enlist(spare)

        def done() -> bool:
            nonlocal weighed
            if time.monotonic() > weighed + _WEIGHING_SECONDS:
                weights.append(cluster.memory_bytes())
                weighed = time.monotonic()
            return in_sync()

        cluster.wait_until(done, "filling the replica", _FILL_LIMIT_SECONDS)
        figures: Sample = {"fill_seconds": time.monotonic() - began,
                           "extra_mb": (max(weights) - weights[0]) / 2**20}
        if finish:
            outcome = finish()
            figures |= {"requests": outcome.requests, "rate": outcome.rate}
    if not (held := spare.info("keyspace").get("db0", "")).startswith(f"keys={load.keys},"):
        raise BenchError(f"the replica should have {load.keys} keys, and has '{held}'")
    return figures | {"keys": load.keys}
