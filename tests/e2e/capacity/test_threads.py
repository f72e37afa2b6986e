"""A proxy with several threads. `-m threads` selects these, to run under ThreadSanitizer."""

import itertools
import random
import time
from collections.abc import Callable

import pytest

from harness import (LARGE, Fabric, Lab, Proxy, Stack, count, eventually, meanwhile, number_in,
                     numbered)

THREADS = 4
pytestmark = [pytest.mark.threads, pytest.mark.fabrics("local", "tcp", "srd")]


@pytest.fixture
def stack(lab: Lab, fabric: Fabric) -> Stack:
    return lab.stack("--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru", fabric=fabric,
                     lease_ms=400, proxy_flags=["--threads", THREADS, "--near-cache", "4mb"])


def test_the_threads_look_like_one_proxy(stack: Stack) -> None:
    proxy = stack.proxy
    assert stack.server.info("stele").number("sessions") == THREADS
    clients = [proxy.connect() for _ in range(2 * THREADS)]
    ids = [client("CLIENT", "ID") for client in clients]
    assert len(set(ids)) == len(clients)
    assert clients[0]("SET", "k", "v") == "OK"

    def read_everywhere() -> None:
        for client in clients:
            assert client("GET", "k") == b"v"

    assert proxy.measure(read_everywhere, read_everywhere)["one_sided_gets"] == len(clients)
    assert proxy.counter("descriptors") == THREADS, "clients are spread over all the threads"
    listed = clients[0]("CLIENT", "LIST").decode()
    assert all(f"id={number} " in listed for number in ids)
    for number, client in zip(ids[1:THREADS], clients[1:]):
        client.send("BLPOP", "never", 0)
        eventually(lambda: clients[0]("CLIENT", "UNBLOCK", number) == 1, "it is unblocked")
        assert client.read() is None
        assert clients[0]("CLIENT", "KILL", "ID", number) == 1
        assert client.read_to_end() == b""


def owner_of_keys(proxy: Proxy, name: str) -> Callable[[], None]:
    """A step that writes and reads its own keys, and reads those of the others."""
    client, dice, versions = proxy.connect(), random.Random(name), itertools.count()

    def step() -> None:
        key, version = f"{name}:{dice.randrange(8)}", next(versions)
        theirs = [f"{dice.randrange(THREADS)}:{dice.randrange(8)}" for _ in range(4)]
        value = numbered(key, version, dice.choice([16, 1000, 2 * LARGE]))
        _, *own, others = client.batch([("SET", key, value), ("GET", key), ("MGET", *theirs)])
        assert all(seen is None or number_in(key, seen) == version for seen in own)
        for other, seen in zip(theirs, others):
            assert seen is None or number_in(other, seen) >= 0

    return step


def test_mixed_work_while_clients_come_and_go(stack: Stack) -> None:
    proxy = stack.proxy

    def observe() -> None:
        with proxy.connect() as client:
            client.batch(["CLIENT SETNAME observer", "INFO everything", "CLIENT LIST", "SELECT 1",
                          "CONFIG GET max*", "PUBLISH news n", "RPUSH jobs j", "LTRIM jobs 0 9"])

    def visit() -> None:
        with proxy.connect(protocol=3) as client:
            assert client.batch(["MULTI", "INCR visits", "EXEC"])[2][0] > 0
            assert client.batch(["SUBSCRIBE news"])[0][0] == b"subscribe"
            client.send("BLPOP", "never", 0)

    def enough() -> bool:
        time.sleep(0.1)
        return (proxy.counter("one_sided_gets") > count(1000)
                and stack.server.info("stele").number("slabs_reused") > 0)

    with meanwhile(*(owner_of_keys(proxy, str(i)) for i in range(THREADS))):
        with meanwhile(observe, visit, pause=0.005):
            eventually(enough, "one-sided reads and reuse of slabs", within=120)
    assert proxy.counter("fallback_checksum") == 0

    stack.server.restart()
    eventually(lambda: stack.server.info("stele").number("sessions") == THREADS, "all attach again")
