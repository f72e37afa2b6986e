"""Samples of a server that saves or loads its data. Stele and the peers take the same commands."""

import time
from collections.abc import Callable
from pathlib import Path

from . import BenchError, clients
from .model import Load, Row
from .results import Sample
from .systems import Deployment

_LIMIT_SECONDS = 600
_POLL_SECONDS = 0.01
_WEIGHING_SECONDS = 0.1


def sample(row: Row, deployment: Deployment, stele_load: Path, load: Load) -> Sample:
    if row.snapshot == "load":
        return _load(deployment, load.keys)
    # Freeing the last file's blocks is no part of saving.
    deployment.snapshot.unlink(missing_ok=True)
    if row.snapshot == "save":
        cpu_before = deployment.cpu_seconds()
        seconds = _save(deployment)
        _confirm_saved(deployment)
        return {"save_seconds": seconds, "cpu_seconds": deployment.cpu_seconds() - cpu_before,
                "file_mb": deployment.snapshot.stat().st_size / 2**20}

    # Weighing a large process takes the client's core for long enough to spoil a tail.
    weighs = "extra_mb" in row.metrics
    weights = [deployment.memory_bytes()] if weighs else []

    def weigh() -> None:
        weights.append(deployment.memory_bytes())
        time.sleep(_WEIGHING_SECONDS)

    with clients.running_load(stele_load, deployment.endpoints, load) as finish:
        seconds = _save(deployment, weigh if weighs else None)
        outcome = finish()
    _confirm_saved(deployment)
    figures = {"requests": outcome.requests, "rate": outcome.rate, "save_seconds": seconds}
    if weighs:
        return figures | {"extra_mb": (max(weights) - weights[0]) / 2**20}
    return figures | {"p50_us": outcome.p50_us, "p99_us": outcome.p99_us,
                      "p999_us": outcome.p999_us}


def _save(deployment: Deployment, pause: Callable[[], None] | None = None) -> float:
    """Seconds until the file has its name, which both give it once it is synced.

    Valkey's INFO would be up to a tenth of a second late, and asking is work for the server.
    """
    began = asked = time.monotonic()
    deployment.server.call("BGSAVE")
    while True:
        pause() if pause else time.sleep(_POLL_SECONDS)
        now = time.monotonic()
        if deployment.snapshot.exists():
            return now - began
        if now > began + _LIMIT_SECONDS:
            raise BenchError(f"the save did not end in {_LIMIT_SECONDS} s")
        if now > asked + 2:
            asked = now
            if not _saving(deployment) and not deployment.snapshot.exists():
                raise BenchError("the save left no file")


def _saving(deployment: Deployment) -> bool:
    info = deployment.server.info("persistence")
    if info["rdb_last_bgsave_status"] != "ok":
        raise BenchError(f"the save failed; is there room in {deployment.snapshot.parent}?")
    return info["rdb_bgsave_in_progress"] != "0"


def _confirm_saved(deployment: Deployment) -> None:
    deployment.wait_until(lambda: not _saving(deployment), "the save", _LIMIT_SECONDS)


def _load(deployment: Deployment, keys: int) -> Sample:
    if not deployment.snapshot.exists():
        _save(deployment)
        _confirm_saved(deployment)
    # Both are to find the file in the page cache.
    with deployment.snapshot.open("rb") as file:
        while file.read(1 << 20):
            pass

    def answers() -> bool:
        try:
            deployment.server.call("DBSIZE")
        except BenchError:  # not listening yet, or LOADING
            return False
        return True

    cpu_before = deployment.meters().proxy_cpu_seconds
    deployment.stop_server()
    began = time.monotonic()
    deployment.start_server()
    deployment.wait_until(answers, "loading", _LIMIT_SECONDS)
    seconds, cpu_seconds = time.monotonic() - began, deployment.cpu_seconds() - cpu_before
    if (loaded := int(deployment.server.call("DBSIZE"))) != keys:
        raise BenchError(f"it loaded {loaded} keys of {keys}")
    return {"load_seconds": seconds, "cpu_seconds": cpu_seconds, "keys": loaded}
