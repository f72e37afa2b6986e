"""Commands that wait for a list or a sorted set, at the proxy and at the server."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from harness import Client, Error, Node, Stack, count, eventually, pipeline


def wait_until_blocked(stele: Stack, clients: int) -> None:
    eventually(lambda: stele.server.info("clients").number("blocked_clients") == clients,
               f"{clients} clients are blocked")


@pytest.fixture(autouse=True)
def nobody_blocked(stele: Stack) -> None:
    wait_until_blocked(stele, 0)


def block(stele: Stack, endpoint: Node, *commands: str, protocol: int = 2) -> Client:
    """A new client, once the server has it waiting."""
    before = stele.server.info("clients").number("blocked_clients")
    client = endpoint.connect(protocol)
    client.write(pipeline(*commands))
    wait_until_blocked(stele, before + 1)
    return client


@pytest.mark.parametrize("waits, wakes, reply", [
    ("BLPOP x k 0", "RPUSH k a b", [b"k", b"a"]),
    ("BRPOP x k 0", "RPUSH k a b", [b"k", b"b"]),
    ("BLMPOP 0 2 x k RIGHT COUNT 5", "RPUSH k a b", [b"k", [b"b", b"a"]]),
    ("BLMOVE k x LEFT LEFT 0", "RPUSH k a b", b"a"),
    ("BRPOPLPUSH k x 0", "RPUSH k a b", b"b"),
    ("BZPOPMIN x k 0", "ZADD k 1 a 2 b", [b"k", b"a", b"1"]),
    ("BZPOPMAX x k 0", "ZADD k 1 a 2 b", [b"k", b"b", b"2"]),
    ("BZMPOP 0 2 x k MIN COUNT 5", "ZADD k 1 a 2 b", [b"k", [[b"a", b"1"], [b"b", b"2"]]]),
])
def test_a_write_ends_a_wait(
        stele: Stack, endpoint: Node, waits: str, wakes: str, reply: Any) -> None:
    waiter = block(stele, endpoint, waits)
    assert endpoint.connect().batch([wakes]) == [2]
    assert waiter.read() == reply


@pytest.mark.parametrize("arrival", [
    ["RPUSH other a", "RENAME other k"],
    ["RPUSH other a", "COPY other k"],
    ["RPUSH other a", "LMOVE other k LEFT LEFT"],
    ["SELECT 1", "RPUSH k a", "MOVE k 0"],
    ["SELECT 1", "RPUSH k a", "SWAPDB 0 1"],
    [("EVAL", "return redis.call('RPUSH', KEYS[1], 'a')", 1, "k")],
    ["SET k string", "DEL k", "ZADD k 1 member", "FLUSHALL", "RPUSH k a"],
    ["MULTI", "RPUSH k gone", "DEL k", "EXEC", "RPUSH k a"],
    ["SELECT 1", "RPUSH k elsewhere", "SELECT 0", "RPUSH k a"],
    ["SET x string", "RPUSH k a"],
], ids=str)
def test_only_a_list_that_stays_ends_the_wait(
        stele: Stack, endpoint: Node, arrival: list[Any]) -> None:
    waiter = block(stele, endpoint, "BLPOP x k 0")
    endpoint.connect().batch(arrival)
    assert waiter.read() == [b"k", b"a"]


def test_clients_are_served_in_order_of_arrival(stele: Stack, endpoint: Node) -> None:
    first, second, third = (block(stele, endpoint, "BLPOP k 0") for _ in range(3))
    writer = endpoint.connect()
    # Those who wait come before the writer's own next command.
    assert writer.batch(["RPUSH k a b", "LPOP k"]) == [2, None]
    assert (first.read(), second.read()) == ([b"k", b"a"], [b"k", b"b"])
    writer("RPUSH", "k", "c")
    assert third.read() == [b"k", b"c"]


def test_a_move_wakes_the_next_in_a_chain(stele: Stack, endpoint: Node) -> None:
    chain = [block(stele, endpoint, command)
             for command in ("BLPOP c 0", "BRPOPLPUSH b c 0", "BRPOPLPUSH a b 0")]
    endpoint.connect()("RPUSH", "a", "job")
    assert [client.read() for client in chain] == [[b"c", b"job"], b"job", b"job"]


def test_a_move_to_another_type_loses_nothing(stele: Stack, endpoint: Node) -> None:
    waiter = block(stele, endpoint, "BRPOPLPUSH k target 0")
    assert endpoint.connect().batch(["SET target x", "RPUSH k a", "LRANGE k 0 -1"])[2] == [b"a"]
    assert waiter.read().text.startswith("WRONGTYPE")


@pytest.mark.parametrize("protocol, null", [(2, b"*-1\r\n"), (3, b"_\r\n")])
def test_a_timeout_is_never_early(endpoint: Node, protocol: int, null: bytes) -> None:
    client = endpoint.connect(protocol)
    started = time.monotonic()
    assert client.raw("BLPOP", "k", 0.05) == null
    assert time.monotonic() - started >= 0.049
    assert client.batch(["RPUSH k a", "LLEN k"]) == [1, 1]


def test_transactions_and_scripts_do_not_wait(endpoint: Node) -> None:
    client = endpoint.connect()
    client.batch(["MULTI", "BLPOP k 0", "BLMOVE k x LEFT LEFT 0", "BZPOPMIN k 0"])
    assert client.raw("EXEC") == b"*3\r\n*-1\r\n$-1\r\n*-1\r\n"
    assert client("EVAL", "return redis.call('BLMPOP', 0, 1, KEYS[1], 'LEFT')", 1, "k") is None


def test_a_pipeline_resumes_behind_the_wait(stele: Stack, endpoint: Node) -> None:
    writer = endpoint.connect()
    writer("SET", "flag", "old")
    stele.proxy.warm("flag")
    waiter = block(stele, endpoint, "GET flag", "BLPOP k 0", "GET flag")
    assert waiter.read() == b"old"
    writer.batch(["SET flag new", "RPUSH k a"])
    assert (waiter.read(), waiter.read()) == ([b"k", b"a"], b"new")


def test_a_client_that_left_takes_nothing(stele: Stack, endpoint: Node) -> None:
    block(stele, endpoint, "BLPOP k 0").close()
    wait_until_blocked(stele, 0)
    assert endpoint.connect().batch(["RPUSH k a", "LLEN k"]) == [1, 1]


@pytest.mark.parametrize("how, reply", [
    ("TIMEOUT", None), ("ERROR", Error("UNBLOCKED client unblocked via CLIENT UNBLOCK"))])
def test_client_unblock(stele: Stack, endpoint: Node, how: str, reply: Any) -> None:
    waiter = block(stele, endpoint, "CLIENT ID", "BLPOP k 0")
    waiter_id = waiter.read()
    other = endpoint.connect()
    assert other("CLIENT", "UNBLOCK", waiter_id, how) == 1
    assert waiter.read() == reply
    assert other("CLIENT", "UNBLOCK", waiter_id) == 0


def test_a_queue_delivers_each_job_once(stele: Stack) -> None:
    def work(node: Node) -> list[int]:
        client = node.connect()
        return list(iter(lambda: int(client("BLPOP", "jobs", 0)[1]), -1))

    nodes = [stele.proxy, stele.proxy, stele.proxy, stele.server]
    jobs = list(range(count(500)))
    with ThreadPoolExecutor(len(nodes)) as pool:
        taken = pool.map(work, nodes)
        producer = stele.proxy.connect()
        for job in jobs + [-1] * len(nodes):
            producer("RPUSH", "jobs", job)
        assert sorted(job for share in taken for job in share) == jobs


def test_blocking_pops_and_warm_reads_share_a_connection(stele: Stack) -> None:
    producer, worker = stele.server.connect(), stele.proxy.connect()
    for job in (b"%d" % i for i in range(50)):
        worker.send("BLPOP", "jobs", 0)
        assert producer("SET", "k", job) == "OK"
        assert producer("RPUSH", "jobs", job) == 1
        assert worker.read() == [b"jobs", job]
        assert [worker("GET", "k") for _ in range(20)] == [job] * 20
