"""MULTI, WATCH and the blocking commands."""

import time

import pytest

from harness import Client, Error, Lab, Node, eventually, pipeline
from like_redis import assert_like_redis, wait_for_blocked

SESSIONS = [
    "MULTI; SET a 1; INCR a; GET a; EXEC; GET a",
    "MULTI; EXEC; EXEC; DISCARD",
    "MULTI; MULTI; WATCH a; UNWATCH; PING; EXEC",
    "MULTI; SET a 2; DISCARD; GET a",
    "MULTI; SET a 3; NOSUCH x; SET a 4; EXEC; GET a",
    "MULTI; SET a; EXEC; MULTI; EXEC now; EXEC",
    "MULTI; LPUSH a x; SET b 1; EXEC",
    "MULTI; SET a 5; RESET; EXEC; GET a",
    "MULTI; SELECT 3; SET a three; EXEC; GET a; SELECT 0; GET a",
    "MULTI; CLIENT SETNAME inside; EXEC; CLIENT GETNAME",
    "MULTI; BLPOP none 0; BLMOVE none b LEFT LEFT 0; BZPOPMIN none 0; BLMPOP 0 1 none LEFT; EXEC",
    "MULTI; EVAL 'return redis.call(\"incr\", \"n\")' 0; EVAL 'return +' 0; GET n; EXEC",
    "WATCH a; SET a own; MULTI; GET a; EXEC; MULTI; GET a; EXEC",
    "WATCH a; SET a own; MULTI; NOSUCH; EXEC",
    "WATCH a; SET a own; UNWATCH; MULTI; PING; EXEC",
    "WATCH a; SET a own; WATCH b; MULTI; DISCARD; MULTI; PING; EXEC",
    "WATCH a; SELECT 1; SET a other; MULTI; PING; EXEC",
    "WATCH a; SET a own; RESET; MULTI; PING; EXEC",
    "BLPOP none 0.01; BLMOVE none b LEFT LEFT 0.01; BZPOPMAX none 0.01; PING",
]

# What another client does while `s` (a string), `l` (a list) and `none` are watched.
INTERFERENCE = [
    "GET s", "SET s 1", "SET s 2 NX", "APPEND s x", "INCR s", "DEL s", "DEL none", "SET none 1",
    "EXPIRE s 100", "EXPIRE none 100", "PERSIST s", "RENAME s t", "RENAME other none", "MOVE s 1",
    "COPY other none", "LPUSH l y", "LPOP l", "LREM l 0 absent", "SET other 2", "FLUSHDB",
    "FLUSHALL", "SWAPDB 0 1", "SWAPDB 1 2", "GETDEL s", "LPOP none",
]


@pytest.mark.parametrize("protocol", [2, 3])
def test_transactions_reply_as_redis_does(endpoint: Node, redis: Node, protocol: int) -> None:
    assert_like_redis(endpoint, redis, SESSIONS, protocol)


def commits(client: Client) -> bool:
    return client.batch(["MULTI", "PING", "EXEC"])[2] is not None


def test_watch_fails_on_the_same_changes_as_in_redis(endpoint: Node, redis: Node) -> None:
    def outcomes(node: Node) -> dict[tuple[str, str], bool]:
        watcher, other = node.connect(), node.connect()
        found = {}
        for command in INTERFERENCE:
            for keys in ("s l", "none"):
                other.batch(["FLUSHALL", "SET s 1", "RPUSH l x", "SET other 1"])
                assert watcher("WATCH", *keys.split()) == "OK"
                other(*command.split())
                found[command, keys] = commits(watcher)
        return found

    assert outcomes(endpoint) == outcomes(redis)


def test_watch_sees_a_key_that_a_swap_brings_in(endpoint: Node) -> None:
    watcher, other = endpoint.connect(), endpoint.connect()
    watcher("WATCH", "k")
    other.batch(["SELECT 1", "SET k v", "SWAPDB 0 1"])
    assert not commits(watcher)


def test_watch_and_expiry(endpoint: Node) -> None:
    client = endpoint.connect()
    assert client.batch(["SET k v", "WATCH k", "PEXPIRE k 1", "UNWATCH"])[2] == 1
    time.sleep(0.005)
    client("WATCH", "k")
    assert commits(client), "a key that had expired before WATCH has not changed since"

    def expires_while_watched() -> bool:
        alive = client.batch(["UNWATCH", "SET k v PX 30", "WATCH k", "EXISTS k"])[3]
        time.sleep(0.035)
        return bool(alive)

    eventually(expires_while_watched, "the key lives until it is watched")
    assert not commits(client)


def test_transactions_at_the_memory_limits(lab: Lab) -> None:
    server = lab.server("--client-query-buffer-limit", "1mb", lease_ms=50)
    client, other = server.connect(), server.connect()
    value = "x" * 100_000

    replies = client.batch(["MULTI", *[("SET", "k", value)] * 12, "EXEC", "EXISTS k"])
    assert Error("ERR the transaction is larger than client-query-buffer-limit") in replies
    assert replies[-2:] == [Error("EXECABORT Transaction discarded because of previous errors."), 0]

    oom = "OOM command not allowed when used memory > 'maxmemory'."
    other.batch([("SET", f"k{i}", value) for i in range(30)])
    client.batch(["MULTI", "SET k v"])
    assert other("CONFIG", "SET", "maxmemory", "1mb") == "OK"
    assert client("EXEC") == Error(f"EXECABORT Transaction discarded because of: {oom}")
    assert client.batch(["MULTI", "GET k", "DISCARD"]) == ["OK", Error(oom), "OK"]

    client("WATCH", *[f"k{i}" for i in range(30)])
    other("CONFIG", "SET", "maxmemory-policy", "allkeys-random")
    assert not commits(client), "an eviction is a change"


def block(endpoint: Node, observer: Client, *commands: str) -> list[Client]:
    """A client for each command, blocked in this order."""
    clients = []
    for command in commands:
        clients.append(endpoint.connect())
        clients[-1].send(*command.split())
        wait_for_blocked(observer, len(clients))
    return clients


def test_waiters_are_served_in_order_and_by_type(endpoint: Node) -> None:
    client = endpoint.connect()
    sorted_set, first, second, third = block(
        endpoint, client, "BZPOPMIN q 0", "BLPOP q 0", "BLPOP other q 0", "BRPOP q 0")
    assert client("RPUSH", "q", "a", "b") == 2
    assert (first.read(), second.read()) == ([b"q", b"a"], [b"q", b"b"])
    assert client.batch(["ZADD q 1 m", "RPUSH q c"]) == [1, 1]
    assert (sorted_set.read(), third.read()) == ([b"q", b"m", b"1"], [b"q", b"c"])
    assert client("EXISTS", "q") == 0


@pytest.mark.parametrize("commands", [
    ["MULTI", "RPUSH q early", "DEL q", "RPUSH q x", "RPUSH first later", "EXEC"],
    [("EVAL", "redis.call('rpush', 'q', 'early') redis.call('lset', 'q', 0, 'x')", 0)],
    ["RPUSH source x", "RENAME source q"],
    ["RPUSH source x", "COPY source q"],
    ["SELECT 1", "RPUSH q x", "SWAPDB 0 1"],
    ["SELECT 1", "RPUSH q x", "MOVE q 0"],
    ["SET first text", "SET q text", "FLUSHDB", "SET first text", "RPUSH q x"],
], ids=["multi", "script", "rename", "copy", "swapdb", "move", "other-types"])
def test_whatever_makes_a_list_wakes_its_waiter(
        endpoint: Node, commands: list[str | tuple[str | int, ...]]) -> None:
    client = endpoint.connect()
    [waiter] = block(endpoint, client, "BLPOP first q 0")
    waiter.send("ECHO", "next")
    client.batch(commands)
    assert (waiter.read(), waiter.read()) == ([b"q", b"x"], b"next")


def test_an_element_passes_along_a_chain_of_waiters(endpoint: Node) -> None:
    client, watcher = endpoint.connect(), endpoint.connect()
    last, middle = block(endpoint, client, "BLPOP c 0", "BLMOVE b c LEFT LEFT 0")
    watcher("WATCH", "c")
    assert client.batch(["RPUSH b x", "EXISTS b c"]) == [1, 0]
    assert (middle.read(), last.read()) == (b"x", [b"c", b"x"])
    assert not commits(watcher)


def test_a_wait_lasts_its_timeout_though_it_is_stirred(endpoint: Node) -> None:
    client, waiter = endpoint.connect(), endpoint.connect()
    start = time.monotonic()
    waiter.send("BLPOP", "q", 0.15)
    while not waiter.has_input(0.01):
        client.batch(["MULTI", "RPUSH q x", "DEL q", "EXEC"])
    assert waiter.read() is None
    assert time.monotonic() - start >= 0.15


def test_a_waiter_that_has_gone_takes_nothing(endpoint: Node) -> None:
    client = endpoint.connect()
    [waiter] = block(endpoint, client, "BLPOP q 0")
    waiter.close()
    wait_for_blocked(client, 0)
    assert client.batch(["RPUSH q x", "LLEN q"]) == [1, 1]


def test_client_unblock(endpoint: Node) -> None:
    client, waiter = endpoint.connect(), endpoint.connect()
    waiter_id = waiter("CLIENT", "ID")
    assert client("CLIENT", "UNBLOCK", waiter_id) == 0
    waiter.write(pipeline("BLPOP q 0", "BLPOP q 9000000000"))
    for reason, reply in [("TIMEOUT", None),
                          ("ERROR", Error("UNBLOCKED client unblocked via CLIENT UNBLOCK"))]:
        wait_for_blocked(client, 1)
        assert client("CLIENT", "UNBLOCK", waiter_id, reason) == 1
        assert waiter.read() == reply
