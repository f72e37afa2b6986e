"""Celery's ordinary work, with Redis as broker and result backend.

Usage: python3 celery_tasks.py URL [sharded]
"""

import sys
import time
from typing import Any

from celery import Celery, chord
from celery.contrib.testing.worker import start_worker

DELAY_SECONDS = 0.2


def add(*numbers: int) -> int:
    return sum(numbers)


def total(numbers: list[int]) -> int:
    return sum(numbers)


def clock() -> float:
    return time.time()


def fail_at_first(task: Any, failures: int) -> int:
    attempt = int(task.request.retries) + 1
    if attempt <= failures:
        raise task.retry(exc=ValueError(f"attempt {attempt} failed"), countdown=0, max_retries=2)
    return attempt


def main(url: str, sharded: bool) -> None:
    app = Celery(broker=url, backend=url)
    if sharded:
        # The broker's transactions span its keys, so a hash tag keeps those on one shard.
        app.conf.broker_transport_options = {"global_keyprefix": "{broker}"}
    adding, totalling, timing = map(app.task, (add, total, clock))
    failing = app.task(fail_at_first, bind=True)

    with start_worker(app, perform_ping_check=False):
        # Their ids are random, so on several shards the results lie on all of them.
        sums = [adding.delay(i, i) for i in range(20)]
        assert [result.get() for result in sums] == list(range(0, 40, 2))
        assert (adding.s(1, 2) | adding.s(10)).delay().get() == 13
        # A chord has transactions over several keys, which Celery 5.2 cannot tag.
        if not sharded:
            assert chord(adding.s(i, 1) for i in range(5))(totalling.s()).get() == 15
        assert failing.delay(2).get() == 3
        assert str(failing.delay(9).get(propagate=False)) == "attempt 3 failed"
        sent = time.time()
        assert timing.apply_async(countdown=DELAY_SECONDS).get() >= sent + DELAY_SECONDS
    print("done")


if __name__ == "__main__":
    main(sys.argv[1], sharded="sharded" in sys.argv[2:])
