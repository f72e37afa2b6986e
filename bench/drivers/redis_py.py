#!/usr/bin/python3
"""Times GETs through redis-py. bench/suite/clients.py describes what a driver takes and prints."""

import os
import random
import sys
import time

import redis


def run(host: str, port: int, keys: int, value: bytes, warm_ups: int, seconds: float) -> None:
    client = redis.Redis(host, port, unix_socket_path=None if port else host,
                         password=os.environ.get("REDISCLI_AUTH"))

    def timed_get() -> int:
        key = f"key:{random.randrange(keys):012}"
        began = time.perf_counter_ns()
        if (reply := client.get(key)) != value:
            sys.exit(f"unexpected reply: {reply!r}")
        return time.perf_counter_ns() - began

    for _ in range(warm_ups):
        timed_get()
    print("ready", flush=True)
    sys.stdin.read()

    cpu_before, start = time.process_time(), time.perf_counter()
    latencies_ns = [timed_get()]
    while (elapsed := time.perf_counter() - start) < seconds:
        latencies_ns.append(timed_get())
    print(elapsed, time.process_time() - cpu_before)
    print("\n".join(map(str, latencies_ns)))


if sys.argv[1] == "--version":
    print(redis.__version__)
else:
    run(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4].encode(), int(sys.argv[5]),
        float(sys.argv[6]))
