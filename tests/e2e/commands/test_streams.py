"""Waiting for streams, their keys, and their memory. Replies are in test_streams_like_redis.py."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from harness import MIB, Client, Error, Lab, Node, Stack, Word, count, eventually, pipeline

Commands = list[str | Sequence[Word]]

GONE = Error("UNBLOCKED the stream key no longer exists")
NO_GROUP = Error("NOGROUP the consumer group this client was blocked on no longer exists")
GROUP_READ = "XREADGROUP GROUP g c BLOCK 0 STREAMS s >"


def blocked(server: Node) -> int:
    return server.info("clients").number("blocked_clients")


def block(server: Node, endpoint: Node, command: str, protocol: int = 2) -> Client:
    """A new client, once the server has it waiting."""
    before = blocked(server)
    client = endpoint.connect(protocol)
    client.write(pipeline(command))
    eventually(lambda: blocked(server) == before + 1, "the client is blocked")
    return client


def entries(*ids: str) -> list[Any]:
    return [[entry_id.encode(), [b"f", b"v"]] for entry_id in ids]


def used_memory(node: Node) -> int:
    return node.info("memory").number("used_memory")


@pytest.fixture
def server(stele: Stack) -> Node:
    eventually(lambda: blocked(stele.server) == 0, "earlier tests' clients have gone")
    return stele.server


@pytest.mark.parametrize("protocol", [2, 3])
@pytest.mark.parametrize("read, changes", [
    ("XREAD BLOCK 0 STREAMS t s $ $", ["XADD s 6 f v"]),
    ("XREAD BLOCK 0 STREAMS t s 100 6", ["XADD t 7 f v", "XADD s 6 f v", "XADD s 7 f v"]),
    ("XREAD BLOCK 0 STREAMS s s 6 5", ["XADD s 6 f v", "XADD s 7 f v"]),
    ("XREAD BLOCK 0 STREAMS t s $ $", ["MULTI", "XADD s 6 f v", "XADD t 1 f v", "EXEC"]),
    ("XREAD BLOCK 0 COUNT 1 STREAMS s $", ["MULTI", "XADD s 6 f v", "XADD s 7 f v", "EXEC"]),
    ("XREAD BLOCK 0 STREAMS s $", ["MULTI", *(f"XADD s 6-{i} f v" for i in range(1001)), "EXEC"]),
    ("XREAD BLOCK 0 STREAMS s $", ["DEL s", "XADD s 5 f v", "XADD s 6 f v"]),
    ("XREAD BLOCK 0 STREAMS s $", ["SET s text", "FLUSHALL", "XADD t 9 f v", "RENAME t s"]),
    ("XREAD BLOCK 0 STREAMS s $", ["SELECT 1", "XADD s 9 f v", "SWAPDB 0 1"]),
    ("XREAD BLOCK 0 STREAMS s $", ["XADD s MAXLEN 0 6 f v"]),
    ("XREAD BLOCK 0 STREAMS s $", ["XSETID s 8", "EXPIRE s 1000", "XDEL s 5", "XADD s 9 f v"]),
    ("XREAD BLOCK 0 STREAMS t $", [("EVAL", "redis.call('XADD', 't', 1, 'f', 'v')", 0)]),
    (GROUP_READ, ["XADD s 6 f v"]),
    ("XREADGROUP GROUP g c BLOCK 0 NOACK STREAMS s >", ["XADD s 6 f v"]),
    (GROUP_READ, ["XGROUP SETID s g 0", "XADD s 6 f v"]),
    (GROUP_READ, ["XGROUP SETID s g 6", "XADD s 6 f v", "XADD s 7 f v"]),
    (GROUP_READ, ["XGROUP CREATE s h 0", "XGROUP DESTROY s h", "XGROUP DESTROY s g"]),
    (GROUP_READ, ["DEL s"]),
    (GROUP_READ, ["SET s text"]),
    (GROUP_READ, ["RENAME s t"]),
    (GROUP_READ, ["FLUSHDB"]),
    (GROUP_READ, ["SWAPDB 0 1"]),
    (GROUP_READ, ["MULTI", "DEL s", "RPUSH s a", "EXEC"]),
    (GROUP_READ, ["MULTI", "DEL s", "XADD s 1 f v", "EXEC"]),
    (GROUP_READ, ["COPY s t", "XADD t 6 f v", "RENAME t s"]),
    (GROUP_READ, ["COPY s s DB 1", "SWAPDB 0 1", "XADD s 6 f v"]),
], ids=lambda value: f"{value!s:.70}")
def test_a_wait_ends_as_in_redis(redis: Node, stele: Stack, server: Node, protocol: int, read: str,
                                 changes: Commands) -> None:
    def outcome(counter: Node, endpoint: Node) -> tuple[bytes, Any]:
        writer = endpoint.connect()
        writer.batch(["XADD s 5 f v", "XGROUP CREATE s g $"])
        reader = block(counter, endpoint, read, protocol)
        writer.batch(changes)
        return reader.read_raw(), writer("XINFO", "GROUPS", "s")

    assert outcome(server, stele.proxy) == outcome(redis, redis)


def test_an_expired_stream_ends_its_groups_wait(stele: Stack, server: Node) -> None:
    assert server.ask("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM") == "OK"
    reader = block(server, stele.proxy, GROUP_READ)
    assert server.ask("PEXPIRE", "s", 1) == 1
    assert reader.read() == GONE


def test_an_eviction_before_a_script_ends_the_wait_after_it(lab: Lab) -> None:
    server = lab.server("--maxmemory", "4mb", "--maxmemory-policy", "volatile-random")
    writer = server.connect()
    writer.batch(["XGROUP CREATE s g $ MKSTREAM", ("XADD", "s", 1, "f", bytes(2 * MIB)),
                  "XGROUP SETID s g $", "EXPIRE s 1000"])
    reader = block(server, server, GROUP_READ)
    assert writer.batch([("RPUSH", "list", bytes(2 * MIB)),
                         ("EVAL", "return redis.call('EXISTS', 's')", 0)]) == [1, 0]
    assert reader.read() == GONE


def test_readers_share_an_entry_and_consumers_take_turns(server: Node, endpoint: Node) -> None:
    writer = endpoint.connect()
    assert writer("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM") == "OK"
    first, second, third = (block(server, endpoint, GROUP_READ) for _ in range(3))
    readers = [block(server, endpoint, "XREAD BLOCK 0 STREAMS s $") for _ in range(2)]
    # Those who wait come before the writer's own next command.
    assert writer.batch(["XADD s 1 f v", "XREADGROUP GROUP g c STREAMS s >"]) == [b"1-0", None]
    assert [client.read() for client in (first, *readers)] == [[[b"s", entries("1-0")]]] * 3
    writer.batch(["XADD s 2 f v", "XGROUP DESTROY s g"])
    assert (second.read(), third.read()) == ([[b"s", entries("2-0")]], NO_GROUP)


def test_a_reader_and_a_pop_wait_for_one_key(server: Node, endpoint: Node) -> None:
    popper = block(server, endpoint, "BLPOP s 0")
    reader = block(server, endpoint, "XREAD BLOCK 0 STREAMS s $")
    assert endpoint.connect().batch(["XADD s 1 f v", "DEL s", "RPUSH s a"]) == [b"1-0", 1, 1]
    assert (reader.read(), popper.read()) == ([[b"s", entries("1-0")]], [b"s", b"a"])


def test_a_wait_times_out_and_leaves_nothing(server: Node, endpoint: Node) -> None:
    client = endpoint.connect()
    assert client("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM") == "OK"
    began = time.monotonic()
    assert client.raw(*GROUP_READ.replace("0", "50").split()) == b"*-1\r\n"
    assert time.monotonic() - began >= 0.05
    assert client.batch(["MULTI", GROUP_READ, "EXEC"])[-1] == [None]
    block(server, endpoint, GROUP_READ).close()
    eventually(lambda: blocked(server) == 0, "the closed client is forgotten")
    assert client.batch(["XADD s 1 f v", "XPENDING s g"]) == [b"1-0", [0, None, None, None]]


def test_a_group_delivers_each_job_once(stele: Stack) -> None:
    def work(node: Node) -> list[int]:
        client = node.connect()
        jobs: list[int] = []
        while True:
            [[_, [[entry_id, [_, job]]]]] = client(
                "XREADGROUP", "GROUP", "g", id(client), "COUNT", 1, "BLOCK", 0, "STREAMS", "s", ">")
            assert client("XACK", "s", "g", entry_id) == 1
            if int(job) < 0:
                return jobs
            jobs.append(int(job))

    nodes, jobs = [stele.proxy, stele.proxy, stele.server], list(range(count(300)))
    producer = stele.proxy.connect()
    assert producer("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM") == "OK"
    with ThreadPoolExecutor(len(nodes)) as pool:
        taken = pool.map(work, nodes)
        for job in jobs + [-1] * len(nodes):
            producer("XADD", "s", "*", "job", job)
        assert sorted(job for share in taken for job in share) == jobs


def test_streams_on_two_shards(lab: Lab) -> None:
    servers = [lab.server("--slots", slots) for slots in ("0-8191", "8192-16383")]
    proxy = lab.proxy(servers, "--threads", "2")
    client = proxy.connect()
    for server, key in zip(servers, "ba"):
        assert client("XGROUP", "CREATE", key, "streams", "$", "MKSTREAM") == "OK"
        consumer = block(server, proxy, f"XREADGROUP GROUP streams c BLOCK 0 STREAMS {key} >")
        reader = block(server, proxy, f"XREAD BLOCK 0 STREAMS {{{key}}}2 {key} $ $", protocol=3)
        assert client("XADD", key, 1, "f", "v") == b"1-0" and server.ask("XLEN", key) == 1
        assert consumer.read() == [[key.encode(), entries("1-0")]]
        assert reader.read() == {key.encode(): entries("1-0")}
        assert client("XINFO", "GROUPS", key)[0][4:6] == [b"pending", 1]
    assert client.batch(f"XREAD STREAMS {key} 0" for key in "abab") == [
        [[key, entries("1-0")]] for key in (b"a", b"b") * 2]
    for wait in "", "BLOCK 0":
        assert client(*f"XREAD {wait} STREAMS a b 0 0".split()).text.startswith("CROSSSLOT")
    assert client("XREAD", "STREAMS", "a").text.startswith("ERR wrong number")
    assert client("XREAD", "STREAMS", "a", "b", 0).text.startswith("ERR Unbalanced")
    consumer = block(servers[1], proxy, "XREADGROUP GROUP streams c BLOCK 0 STREAMS a >")
    assert client("FLUSHALL") == "OK" and consumer.read() == GONE


def test_ids_follow_the_clock_and_never_go_back(endpoint: Node) -> None:
    client = endpoint.connect()
    before = time.time() * 1000
    ids = [tuple(map(int, made.split(b"-"))) for made in client.batch(["XADD s * f v"] * 50)]
    assert ids == sorted(set(ids)) and before - 5 <= ids[0][0] <= time.time() * 1000 + 5
    most = 2**64 - 1
    assert client.batch([f"XADD s {most - 1}-{most} f v", "XADD s * f v"])[1] == b"%d-0" % most
    assert client("XADD", "s", f"{most}-{most}", "f", "v") == b"%d-%d" % (most, most)
    assert "exhausted" in client("XADD", "s", "*", "f", "v").text


def test_an_empty_stream_is_a_key_like_any_other(stele: Stack) -> None:
    client = stele.proxy.connect()
    client.batch(["XADD s MAXLEN 0 1 f v", "SET text x", "RENAME s t", "COPY t u"])
    assert client("OBJECT", "ENCODING", "t") == b"stream"
    assert sorted(client("SCAN", 0, "TYPE", "stream", "COUNT", 1000)[1]) == [b"t", b"u"]

    def one_sided() -> bool:
        before = stele.proxy.counter("one_sided_reads")
        kind, exists, value = client("TYPE", "u"), client("EXISTS", "u"), client("GET", "u")
        assert (kind, exists) == ("stream", 1) and value.text.startswith("WRONGTYPE")
        return stele.proxy.counter("one_sided_reads") >= before + 2

    eventually(one_sided, "TYPE and EXISTS are one-sided")


def test_all_of_a_stream_counts_as_used_memory(lab: Lab) -> None:
    server = lab.server()
    client, total = server.connect(), 5000
    client("XGROUP", "CREATE", "s", "idle", 0, "MKSTREAM")
    empty, outside = used_memory(server), used_memory(server) - client("MEMORY", "USAGE", "s")

    def growth(commands: Commands) -> int:
        before = used_memory(server)
        assert not any(isinstance(reply, Error) for reply in client.batch(commands))
        assert used_memory(server) - client("MEMORY", "USAGE", "s") == outside
        return used_memory(server) - before

    ids, group = range(1, total + 1), bytes(1000)
    assert 100 <= growth([("XADD", "s", i, "f", bytes(100)) for i in ids]) / total < 130
    assert growth([("XGROUP", "CREATE", "s", group, 0)]) > 1000
    assert growth([("XGROUP", "CREATECONSUMER", "s", group, bytes(2000))]) > 2000
    assert 56 <= growth([("XREADGROUP", "GROUP", group, "c", "STREAMS", "s", ">")]) / total < 70
    assert growth([("XACK", "s", group, *(i for i in ids if i % 32))]) < -40 * total
    growth([("XGROUP", "DESTROY", "s", group), "XTRIM s MAXLEN 0"])
    assert used_memory(server) == empty


def test_a_large_stream_is_copied_whole_and_freed_in_the_background(lab: Lab) -> None:
    server = lab.server("--stream-node-max-entries", "2")
    client, empty = server.connect(), used_memory(server)
    client.batch([*(f"XADD s {i + 1} f v" for i in range(3000)), "XDEL s 7", "XGROUP CREATE s g 0",
                  *(f"XREADGROUP GROUP g c{i % 3} COUNT 100 STREAMS s >" for i in range(25))])
    original = client("XINFO", "STREAM", "s", "FULL", "COUNT", 0)
    assert client.batch(["COPY s t", "DEL s"]) == [1, 1]
    assert client("XINFO", "STREAM", "t", "FULL", "COUNT", 0) == original
    assert client("DEL", "t") == 1 and used_memory(server) == empty
    eventually(lambda: server.info("memory").number("lazyfreed_objects") == 2, "both are freed")


def test_a_full_server_takes_no_entries_but_lets_them_be_consumed(lab: Lab) -> None:
    server = lab.server("--maxmemory", "2mb", "--maxmemory-policy", "noeviction")
    client = server.connect()
    assert client("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM") == "OK"
    replies = client.batch([("XADD", "s", "*", "f", bytes(20_000))] * 150)
    added = [reply for reply in replies if isinstance(reply, bytes)]
    assert replies[-1].text.startswith("OOM") and client("XLEN", "s") == len(added) > 50
    assert client("XREADGROUP", "GROUP", "g", "c", "COUNT", 1, "STREAMS", "s", ">")[0][0] == b"s"
    assert client("XACK", "s", "g", added[0]) == 1
    assert client("XTRIM", "s", "MAXLEN", 1) == len(added) - 1
    assert isinstance(client("XADD", "s", "*", "f", "v"), bytes)


@pytest.mark.parametrize("fields", [
    ("f", "v"), ("sensor", 1234, "time", 1_700_000_000_000), ("job", "x" * 200),
    ("event", "completed", "jobId", 98765, "returnvalue", "null", "prev", "active")], ids=len)
def test_memory_usage_is_below_that_in_redis(redis: Node, stele: Stack,
                                             fields: tuple[Word, ...]) -> None:
    def usage(node: Node) -> int:
        client = node.connect()
        client.batch(("XADD", "s", f"{1000 + i // 3}-*", *fields) for i in range(2000))
        return int(client("MEMORY", "USAGE", "s", "SAMPLES", 0))

    assert usage(stele.server) < usage(redis)
