"""RQ's ordinary work. Usage: python3 rq_jobs.py URL"""

import datetime
import sys
import time

from redis import Redis
from rq import Queue, Retry, Worker, get_current_job


def add(*numbers: int) -> int:
    return sum(numbers)


def add_to_earlier(number: int) -> int:
    return int(get_current_job().dependency.return_value()) + number


def fail_at_first(failures: int) -> int:
    job = get_current_job()
    attempt = int(job.connection.incr(f"attempts:{job.id}"))
    if attempt <= failures:
        raise ValueError(f"attempt {attempt} failed")
    return attempt


def main(url: str) -> None:
    connection = Redis.from_url(url)
    queue = Queue(connection=connection)
    first = queue.enqueue("rq_jobs.add", 1, 2)
    second = queue.enqueue("rq_jobs.add_to_earlier", 10, depends_on=first)
    flaky = queue.enqueue("rq_jobs.fail_at_first", 2, retry=Retry(2))
    doomed = queue.enqueue("rq_jobs.fail_at_first", 9)
    due, distant = (queue.enqueue_in(datetime.timedelta(seconds=delay), "rq_jobs.add", 4, 5)
                    for delay in (0, 3600))
    assert len(queue) == 3 and second.is_deferred and due.is_scheduled

    while not due.is_finished:
        Worker([queue], connection=connection).work(burst=True, with_scheduler=True)
        time.sleep(0.05)

    assert [job.return_value() for job in (first, second, flaky, due)] == [3, 13, 3, 9]
    assert "attempt 1 failed" in doomed.latest_result().exc_string
    assert queue.failed_job_registry.get_job_ids() == [doomed.id]
    assert queue.scheduled_job_registry.get_job_ids() == [distant.id]
    print("done")


if __name__ == "__main__":
    main(sys.argv[1])
