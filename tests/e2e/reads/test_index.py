"""Reads of keys that a proxy has never seen, present or missing, cost the server nothing."""

import itertools
import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

import pytest

from harness import (KIB, LARGE, MIB, Client, Closed, Error, Fabric, Lab, Proxy, Stack, Word,
                     count, eventually, pipeline, same, value_of)
from harness.fabrics import counters, device

Commands = Sequence[str | Sequence[Word]]

VALUES: dict[str, Callable[[str], Commands]] = {
    "missing": lambda key: [],
    "string": lambda key: [("SET", key, "a short string")],
    "empty": lambda key: [("SET", key, "")],
    "expiring": lambda key: [("SET", key, "v", "EX", 1000)],
    "large": lambda key: [("SET", key, value_of(key, MIB + 5))],
    "hash": lambda key: [("HSET", key, "z", "last", "f", "value", "", "", "a", "first")],
    "wide hash": lambda key: [("HSET", key, "f", "v", *(i // 2 for i in range(4000)))],
    "long hash": lambda key: [("HSET", key, "f", value_of(key, LARGE - 2))],
}
# Their values are on the server's heap, but their records say what they are.
OTHER_VALUES: dict[str, Callable[[str], Commands]] = {
    "list": lambda key: [("RPUSH", key, "x")],
    "set": lambda key: [("SADD", key, "x"), ("EXPIRE", key, 1000)],
    "zset": lambda key: [("ZADD", key, 1, "x")],
    "counter": lambda key: [("INCR", key)],
    "huge hash": lambda key: [("HSET", key, "f", value_of(key, LARGE))],
}
OF_ANY_TYPE = ["EXISTS {0}", "EXISTS {0} {0}:no {0}", "TYPE {0}", "TTL {0}"]
OF_VALUES = ["GET {0}", "MGET {0} {0}:no", "STRLEN {0}", "GETRANGE {0} 3 7", "SUBSTR {0} -5 -2",
             "HGET {0} f", "HGET {0} no", "HMGET {0} f no a", "HGETALL {0}", "HEXISTS {0} f",
             "HLEN {0}", "HKEYS {0}", "HVALS {0}", "HSTRLEN {0} f",
             "MULTI; GET {0}; HGET {0} f; EXISTS {0}; EXEC"]


def raw_replies(client: Client, commands: Commands) -> list[bytes]:
    client.write(pipeline(*commands))
    return [client.read_raw() for _ in commands]


def wait_for_index(proxy: Proxy, db: int = 0) -> None:
    """After a flush, a proxy has to be told where the new buckets are."""
    with proxy.connect() as client:
        def misses_one_sided() -> bool:
            before = client.info("stele")
            client.batch([("SELECT", db), "EXISTS absent"])
            return client.info("stele").since(before)["one_sided_reads"] > 0

        eventually(misses_one_sided, "a miss is one-sided")


def one_sided_replies(stack: Stack, client: Client, write: Callable[[str], Commands],
                      reads: str) -> tuple[Commands, list[bytes]]:
    """The commands and their replies, from a try in which the server ran nothing.

    A TTL is rightly left to the server if it is about to round the other way, and so is any read
    that meets an injected fault or a pause.
    """
    with stack.server.connect() as direct:
        for _ in range(5):
            key = uuid4().hex
            commands = reads.format(key).split(";")
            direct.batch(["DEL " + " ".join(k.decode() for k in [b"-", *direct("KEYS", "*")]),
                          *write(key)])
            before = direct.info("stats")
            replies = raw_replies(client, commands)
            if direct.info("stats").since(before)["total_commands_processed"] == 1:  # our INFO
                return commands, replies
    raise AssertionError(f"the server kept running {reads}: {stack.proxy.info('stele')}")


@pytest.mark.parametrize("kind", [*VALUES, *OTHER_VALUES])
def test_a_first_read_gives_the_servers_own_answer(fabric_stele: Stack, kind: str) -> None:
    wait_for_index(fabric_stele.proxy)
    protocols = itertools.cycle([2, 3] if len(kind) % 2 else [3, 2])
    for reads in OF_ANY_TYPE + OF_VALUES * (kind in VALUES):
        protocol = next(protocols)
        with fabric_stele.proxy.connect(protocol) as client:
            commands, first = one_sided_replies(fabric_stele, client,
                                                (VALUES | OTHER_VALUES)[kind], reads)
            if first == [b":1000\r\n"] or first == [b":999\r\n"]:
                continue
            with fabric_stele.server.connect(protocol) as direct:
                assert same(first, raw_replies(direct, commands)), commands
            assert same(first, raw_replies(client, commands)), commands


def test_part_of_a_large_value_is_read_without_the_rest(fabric_stele: Stack) -> None:
    proxy, value, dice = fabric_stele.proxy, value_of("large", 5 * MIB + 3), random.Random(1)
    client = proxy.connect()
    starts = [0, 1, 7, 8, *(dice.randrange(len(value)) for _ in range(20)), len(value) - 1]

    def read() -> None:
        assert client.batch(["EXISTS k", "STRLEN k", "GETRANGE k 9 8"]) == [1, len(value), b""]
        for start in starts:
            assert client("GETRANGE", "k", start, start + 999) == value[start:start + 1000]

    wait_for_index(proxy)
    grown = proxy.measure(read, prepare=lambda: fabric_stele.server.ask("SET", "k", value))
    assert (grown["one_sided_reads"], grown["server_reads"]) == (len(starts) + 3, 0)
    assert grown["fabric_read_bytes"] < 40 * KIB
    for start, stop in (5, 3 * MIB), (MIB - 3, -2), (0, -1), (-(1 << 40), 1 << 40):
        assert same(client("GETRANGE", "k", start, stop), value[start:][:stop - start + 1]
                    if stop >= 0 else value[start:len(value) + stop + 1])


@pytest.mark.fabrics("srd", "efa-direct")
def test_the_device_counts_the_round_trips(lab: Lab, fabric: Fabric) -> None:
    stack = lab.stack(fabric=device(fabric, lab.folder), lease_ms=1000)
    client, direct = stack.proxy.connect(), stack.server.connect()

    def round_trips(change: str, reads: str) -> int:
        """These fabrics ring one doorbell for all the reads that are posted together."""
        for _ in range(5):
            direct.batch(["DEL a b", "SET a 1 EX 1000", "SET b 2"])
            client("GET", "b")
            direct.batch([change])
            before, asked = counters(stack.proxy), stack.proxy.counter("server_reads")
            client.batch(reads.split(";"))
            if stack.proxy.counter("server_reads") == asked:
                break
        return counters(stack.proxy)["doorbells"] - before["doorbells"]

    wait_for_index(stack.proxy)
    assert round_trips("PING", "GET b") == 1
    assert round_trips("PING", "GET missing") == 1
    assert round_trips("SET c 3", "GET c") == 2
    assert round_trips("HSET h f v", "HGET h f; GET missing; MGET b absent") == 2
    assert round_trips("SET b 3", "GET b") == 3
    assert round_trips("PING", "TTL a") == 3


@pytest.mark.fabrics("local", "srd")
@pytest.mark.parametrize("touch", ["EXPIRE k 1000", "GETEX k EX 1000", "PERSIST k; EXPIRE k 999"])
def test_a_session_that_moves_between_proxies_stays_one_sided(fabric_stele: Stack,
                                                              touch: str) -> None:
    proxies, requests = [fabric_stele.proxy, fabric_stele.other_proxy], count(200)
    clients = [proxy.connect() for proxy in proxies]
    assert clients[0]("SET", "k", "session", "EX", 1000) == "OK"
    with proxies[0].counting() as first, proxies[1].counting() as second:
        for client in itertools.islice(itertools.cycle(clients), requests):
            assert client("GET", "k") == b"session"
            client.batch(touch.split(";"))
    assert first["one_sided_gets"] + second["one_sided_gets"] >= 0.95 * requests


def share_of_first_reads(proxy: Proxy, client: Client, numbers: range) -> float:
    with proxy.counting() as grown:
        for at in range(0, len(numbers), 500):
            some = numbers[at:at + 500]
            assert client.batch(("GET", n) for n in some) == [b"%d" % n for n in some]
    return grown["one_sided_gets"] / len(numbers)


def fill(client: Client, numbers: range) -> None:
    for at in range(0, len(numbers), 5000):
        assert client("MSET", *(n for n in numbers[at:at + 5000] for _ in range(2))) == "OK"


def test_the_index_is_followed_as_it_grows_shrinks_and_changes_places(lab: Lab) -> None:
    stack = lab.stack("--maxmemory", "16mb", lease_ms=1000)
    proxy, client, direct = stack.proxy, stack.proxy.connect(), stack.server.connect()
    for numbers in range(100), range(100, 3000), range(3000, 40_000):
        fill(direct, numbers)
        assert share_of_first_reads(proxy, client, numbers) > 0.9
    assert direct("DEL", *range(1000, 40_000)) == 39_000
    fill(direct, range(1000))
    assert share_of_first_reads(proxy, client, range(1000)) > 0.9

    assert direct("SWAPDB", 0, 5) == "OK" and client("GET", 7) is None
    wait_for_index(proxy, db=5)
    assert client("SELECT", 5) == "OK"
    assert share_of_first_reads(proxy, client, range(1000)) > 0.9


def test_keys_stored_before_any_proxy_came_are_read_one_sided(lab: Lab) -> None:
    server = lab.server(lease_ms=1000)
    fill(server.connect(), range(50_000))
    proxy = lab.proxy(server)
    proxy.wait_attached()
    assert share_of_first_reads(proxy, proxy.connect(), range(50_000)) > 0.9


def test_a_key_that_compaction_has_moved_is_still_one_sided(lab: Lab) -> None:
    stack = lab.stack("--maxmemory", "8mb", lease_ms=1000)
    client, direct, dice = stack.proxy.connect(), stack.server.connect(), random.Random(1)
    kept = {f"kept{i}": value_of(i, 40 * KIB if i % 50 == 0 else 500) for i in range(200)}
    for key, value in kept.items():
        direct.batch([("SET", key, value), *(("SET", dice.randrange(3000), "x" * 900)
                                             for _ in range(20))])
    stack.proxy.warm(*kept)
    while direct.info("stele").number("compacted_bytes") < 4 * MIB:
        direct.batch(("SET", dice.randrange(5000), "x" * 900) for _ in range(1000))
    with stack.proxy.counting() as grown:
        assert same([client("GET", key) for key in kept], list(kept.values()))
    assert grown["fabric_reads"] > 1.5 * len(kept), "too few had moved"
    assert grown["one_sided_gets"] >= 0.9 * len(kept)


def reads_until_one_sided(proxy: Proxy, client: Client, *command: Word) -> int:
    for reads in range(100):
        if proxy.measure(lambda: client(*command))["one_sided_reads"]:
            return reads
    raise AssertionError(f"{command} is never one-sided")


def test_a_hash_is_packed_when_that_is_cheap_or_once_it_is_being_read(stele: Stack) -> None:
    proxy, client = stele.proxy, stele.proxy.connect()
    wait_for_index(proxy)
    for field in range(9):
        assert client("HINCRBY", "h", f"{field:0100}", 1) == 1
        assert reads_until_one_sided(proxy, client, "HLEN", "h") == 0
    assert client("HSET", "h", "long", "v" * 2000) == 1
    assert reads_until_one_sided(proxy, client, "HLEN", "h") == 0

    assert client("HINCRBY", "h", "n", 1) == 1
    names = client("HKEYS", "h")
    assert reads_until_one_sided(proxy, client, "HGET", "h", "n") == 2
    assert client("HKEYS", "h") == names and client("OBJECT", "ENCODING", "h") == b"hashtable"
    assert client("HDEL", "h", "absent") == 0
    assert reads_until_one_sided(proxy, client, "HGET", "h", "n") == 0


def test_a_hash_that_is_written_often_is_not_packed_after_every_few_reads(stele: Stack) -> None:
    proxy, client = stele.proxy, stele.proxy.connect()
    wait_for_index(proxy)
    assert client("HSET", "h", *(i // 2 for i in range(4000))) == 2000
    assert client("HINCRBY", "h", 7, 1) == 8
    assert 50 < reads_until_one_sided(proxy, client, "HGET", "h", 7) < 80


@pytest.mark.parametrize("verb", ["RENAME", "COPY"])
def test_a_packed_hash_can_take_a_name_that_no_record_holds(stele: Stack, verb: str) -> None:
    client, name = stele.proxy.connect(), "n" * (20 * KIB)
    client.batch(["HSET h b 1 a 2", "EXPIRE h 1000", (verb, "h", name)])
    assert client.batch([("HGETALL", name), ("TTL", name), "EXISTS h"]) == [
        [b"b", b"1", b"a", b"2"], pytest.approx(1000, abs=30), int(verb == "COPY")]


def test_a_pipeline_of_reads_for_the_server_is_sent_as_one(stele: Stack) -> None:
    client = stele.proxy.connect()
    client.batch([("HSET", "big", "f", "v", "pad", "p" * LARGE), "HSET small f w"])
    wait_for_index(stele.proxy)
    replies: list[Any] = []

    def read() -> None:
        replies[:] = client.batch(["HGET big f", "HGET small f"] * 30)

    grown = stele.proxy.measure(read)
    assert replies == [b"v", b"w"] * 30
    # One at a time, each would have the buckets of all the later ones read again.
    assert grown["fabric_reads"] < 3 * len(replies)


def test_a_reply_that_repeats_a_field_is_streamed_from_the_server(lab: Lab) -> None:
    stack = lab.stack(proxy_flags=["--client-output-buffer-limit", "normal 4mb 0 0"])
    client, value = stack.proxy.connect(), value_of("f", 20 * KIB)
    assert client("HSET", "h", "f", value) == 1
    wait_for_index(stack.proxy)
    with stack.proxy.counting() as grown, suppress(Closed):
        assert same(client("HMGET", "h", *["f"] * 2000), [value] * 2000)
    assert (grown["one_sided_reads"], grown["server_reads"]) == (0, 1)


def test_a_long_transaction_of_reads_is_one_sided(stele: Stack) -> None:
    client, keys = stele.proxy.connect(), [f"{i:040}" for i in range(5)] * 400
    client.batch(("SET", key, key) for key in keys[:5])
    wait_for_index(stele.proxy)

    def read() -> None:
        *queued, values = client.batch(["MULTI", *(("GET", key) for key in keys), "EXEC"])
        assert queued == ["OK"] + ["QUEUED"] * len(keys) and values == [k.encode() for k in keys]

    # A pause of the client's in the middle sends it to the server.
    assert any(stele.proxy.measure(read)["one_sided_gets"] == len(keys) for _ in range(5))


def test_a_transaction_that_has_not_arrived_whole_is_the_servers(stele: Stack) -> None:
    client = stele.proxy.connect()
    client.write(pipeline("MULTI", "GET k") + b"*2\r\n$3\r\nGE")
    assert [client.read(), client.read()] == ["OK", "QUEUED"]
    assert stele.server.ask("SET", "k", "later") == "OK"
    client.write(b"T\r\n$1\r\nk\r\n" + pipeline("EXEC"))
    assert [client.read(), client.read()] == ["QUEUED", [b"later"] * 2]


def test_shards_and_threads_read_through_the_index(lab: Lab) -> None:
    servers = [lab.server("--slots", slots, lease_ms=1000) for slots in ("0-8191", "8192-16383")]
    proxy = lab.proxy(servers, "--threads", 2)
    proxy.wait_attached()
    clients = [proxy.connect() for _ in range(4)]
    # "a" is on the second server, and "b" on the first.
    clients[0].batch(["SET a 1", "HSET b f 2", "SET {b}c 3"])

    def read() -> None:
        for client in clients:
            assert client.batch(["EXISTS a b no", "MGET a {b}c no", "HGET b f"]) == [
                2, [b"1", b"3", None], b"2"]
            assert client.batch(["MULTI", "HGET b f", "GET {b}c", "EXEC"])[-1] == [b"2", b"3"]

    grown = proxy.measure(read)
    assert (grown["one_sided_reads"], grown["server_reads"]) == (5 * len(clients), 0)
    *_, spanning, aborted = clients[0].batch(["MULTI", "GET a", "HGET b f", "EXEC"])
    assert isinstance(spanning, Error) and "EXECABORT" in aborted.text
