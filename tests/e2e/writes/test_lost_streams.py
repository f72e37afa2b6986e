"""A stream that the fabric fails or damages is a lost connection. No write runs twice."""

import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from harness import KIB, Closed, Error, Fabric, Lab, eventually, number_in, numbered
from harness.fabrics import counters, writing_device
from harness.history import Load, expect_linearizable

FAILING = {"DELAY_US": 50, "WRITE_FAIL_RATE": 0.002, "LATE_US": 2000}
HAUNTED = {"DELAY_US": 50, "DUPLICATE_RATE": 0.5, "LATE_US": 100_000}


@pytest.mark.fabrics("srd", "efa-direct")
@pytest.mark.parametrize("faults", [FAILING, HAUNTED], ids=["failing", "haunted"])
def test_each_write_runs_at_most_once_and_each_acknowledged_one_has(
        lab: Lab, fabric: Fabric, tmp_path: Path, faults: dict[str, object]) -> None:
    stack = lab.stack("--maxmemory", "512mb",
                      fabric=writing_device(fabric, tmp_path, None, **faults))
    proxy, nodes, over = stack.proxy, (stack.proxy, stack.server), False

    def push(key: str) -> list[int]:
        dice, acknowledged, number = random.Random(key), [], 0
        while not over:
            with suppress(ConnectionError), proxy.connect() as client:
                if key == "pinned":
                    client("WATCH", "unrelated")
                while not over:
                    number += 1
                    value = numbered(key, number, dice.choice([20, 3 * KIB, 60 * KIB]))
                    if not isinstance(client("RPUSH", key, value), Error):
                        acknowledged.append(number)
        return acknowledged

    def losses() -> int:
        return sum(node.info("stele").number("fabric_write_errors") for node in nodes)

    keys = ["a", "b", "pinned"]
    with ThreadPoolExecutor(len(keys)) as threads:
        pushed = threads.map(push, keys)
        try:
            eventually(lambda: losses() >= 2, "streams are lost")
        finally:
            over = True
    for key, acknowledged in zip(keys, pushed):
        stored = [number_in(key, value) for value in stack.server.ask("LRANGE", key, 0, -1)]
        assert len(set(stored)) == len(stored) and set(acknowledged) <= set(stored)
        assert [number for number in stored if number in set(acknowledged)] == acknowledged
    assert "was lost" in proxy.log() + stack.server.log()
    assert [counters(node)["receiver_not_ready"] for node in nodes] == [0, 0]


@pytest.mark.fabrics("srd")
def test_every_answer_is_one_that_redis_could_give(lab: Lab, fabric: Fabric,
                                                   tmp_path: Path) -> None:
    stack = lab.stack(fabric=writing_device(fabric, tmp_path, None, **{**HAUNTED, **FAILING}))
    load = Load([stack.server, stack.proxy, stack.proxy, stack.other_proxy])
    try:
        eventually(lambda: len(load.mishaps) >= 4, "streams are lost")
        load.wait_for_progress()
    finally:
        load.stop()
    expect_linearizable(load.history, lab.folder)


def test_a_killed_peer_ends_its_streams_and_frees_their_rings(lab: Lab) -> None:
    stack = lab.stack()
    subscriber = stack.other_proxy.connect()
    subscriber("SUBSCRIBE", "news")
    stack.other_proxy.kill()
    eventually(lambda: stack.server.info("stele").number("fabric_streams") == 1, "its rings go")

    client = stack.proxy.connect()
    stack.server.freeze()
    sent = stack.proxy.counter("fabric_write_bytes")
    client.send("INCR", "n")
    eventually(lambda: stack.proxy.counter("fabric_write_bytes") > sent, "the write is in the ring")
    stack.server.kill()
    with pytest.raises(Closed):
        client.read()
    assert stack.proxy.counter("fabric_write_memory_bytes") == 0
    stack.server.start()
    eventually(lambda: stack.proxy.ask("INCR", "n") == 1, "the write was not sent again")


def test_nonsense_in_a_ring_ends_only_its_own_connection(lab: Lab) -> None:
    server = lab.server()
    scribbler, bystander = lab.proxy(server), lab.proxy(server)
    maps = Path(f"/proc/{scribbler.pid}/maps").read_text()
    (start, end), = re.findall(r"^(\w+)-(\w+) .*stele-rings", maps, re.MULTILINE)

    client = scribbler.connect()
    server.freeze()
    sent = scribbler.counter("fabric_write_bytes")
    client.send("SET", "k", "v")
    eventually(lambda: scribbler.counter("fabric_write_bytes") > sent, "the write is in the ring")
    with open(f"/proc/{scribbler.pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(int(start, 16))
        memory.write(random.Random(1).randbytes(int(end, 16) - int(start, 16)))
    server.thaw()
    assert client.read_to_end() == b""
    assert bystander.ask("SETNX", "k", "other") == 1
    assert scribbler.ask("GETDEL", "k") == b"other"
    assert server.info("stele").number("fabric_write_errors") == 1
