"""MEMORY and LATENCY, at one server and added up over shards."""

from collections import Counter
from typing import Any

import pytest

from harness import Lab, Node, Stack
from like_redis import assert_like_redis, require_redis_7_0

# As Redis 7.0 names the powers of two from 1024 ns up.
BOUNDS_US = [1, 2, 4, 8, 16, 33, 66, 132, 264, 528, 1056, 2113, 4227, 8454, 16908, 33816, 67633,
             135266, 270532, 541065, 1082130]


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_those_of_redis(endpoint: Node, redis: Node, protocol: int) -> None:
    assert_like_redis(endpoint, redis, [
        "MEMORY USAGE none; MEMORY USAGE k x; MEMORY USAGE k SAMPLES -1; MEMORY USAGE k SAMPLES x",
        "MEMORY PURGE; MEMORY STATS x; LOLWUT; LOLWUT x; LOLWUT VERSION x; LOLWUT VERSION 7",
        "LATENCY HISTORY command; LATENCY GRAPH command; LATENCY RESET; LATENCY HISTOGRAM nosuch",
    ], protocol)


def test_memory_usage_is_what_maxmemory_counts(endpoint: Node) -> None:
    client = endpoint.connect()
    client.batch(["SET other x", ("SET", "s", "x" * 5000), ("RPUSH", "l", *["x" * 100] * 50)])
    for key in ("s", "l"):
        usage, before = client("MEMORY", "USAGE", key), client.info("memory")
        client("DEL", key)
        assert -client.info("memory").since(before)["used_memory"] == usage >= 5000


def form_of(reply: Any) -> Any:
    if isinstance(reply, dict):
        return [(name, form_of(value)) for name, value in reply.items()]
    return [form_of(value) for value in reply] if isinstance(reply, list) else type(reply)


@pytest.mark.parametrize("protocol", [2, 3])
def test_memory_stats_has_the_fields_of_redis(endpoint: Node, redis: Node, protocol: int) -> None:
    require_redis_7_0(redis)
    ours, theirs = (node.connect(protocol).batch(["SET a 1", "SELECT 3", "SET b 1", "MEMORY STATS"])
                    for node in (endpoint, redis))
    assert form_of(ours) == form_of(theirs)


def test_memory_stats_agrees_with_info(stele: Stack) -> None:
    client = stele.server.connect(3)
    client.batch([("SET", "a", "x" * 5000), ("RPUSH", "l", *["x" * 1000] * 1000)])
    stats, info = client("MEMORY", "STATS"), client.info("memory")
    for ours, name in ((b"total.allocated", "used_memory"), (b"peak.allocated", "used_memory_peak"),
                       (b"dataset.bytes", "used_memory_dataset"),
                       (b"overhead.total", "used_memory_overhead")):
        assert stats[ours] == info.number(name)
    assert stats[b"keys.count"] == 2
    assert 500_000 < stats[b"keys.bytes-per-key"] < 1_000_000
    assert 99 < stats[b"dataset.percentage"] <= 100
    if not stele.server.sanitized:
        assert 10**6 < stats[b"allocator.allocated"] <= stats[b"allocator.active"]
        assert b"jemalloc statistics" in client("MEMORY", "MALLOC-STATS")


def test_the_doctors_say_what_is_so(lab: Lab) -> None:
    client = lab.server("--maxmemory", "4mb", lease_ms=50).connect()
    assert client("MEMORY", "DOCTOR").startswith(b"Nothing")
    assert client("RPUSH", "l", *["x" * 1000] * 4000) == 4000
    assert b"noeviction" in client("MEMORY", "DOCTOR")
    assert b"LATENCY HISTOGRAM" in client("LATENCY", "DOCTOR")


def buckets(histogram: dict[bytes, Any]) -> Counter[int]:
    totals = histogram[b"histogram_usec"]
    assert list(totals) == [bound for bound in BOUNDS_US if bound in totals]
    counts = [b - a for a, b in zip([0, *totals.values()], totals.values())]
    assert min(counts) > 0 and sum(counts) == histogram[b"calls"]
    return Counter(dict(zip(totals, counts)))


def test_latency_histogram_counts_as_in_redis(stele: Stack, redis: Node) -> None:
    def counted(node: Node) -> list[Any]:
        client = node.connect(3)
        client.batch(["CONFIG RESETSTAT", *["SET k v"] * 50, "GET", "OBJECT ENCODING k", "INCR k",
                      "COMMAND COUNT", ("EVAL", "for i = 1, 1e5 do end", 0)])
        return [{name: buckets(histogram).total()
                 for name, histogram in client("LATENCY", "HISTOGRAM", *names.split()).items()}
                for names in ("", "SET nosuch get", "object command", "object|encoding latency")]

    require_redis_7_0(redis)
    assert counted(stele.server) == counted(redis)


def test_a_proxy_adds_up_its_shards(lab: Lab) -> None:
    servers = [lab.server("--slots", slots, lease_ms=400) for slots in ("0-8191", "8192-16383")]
    proxy = lab.proxy(servers)
    proxy.wait_attached()
    client = proxy.connect(3)
    # Only the second server has "foo", and so a slow RPUSH and a database 2.
    client.batch([*(("RPUSH", key, "x") for key in range(40)), ("RPUSH", "foo", *range(20_000)),
                  "SELECT 2", "SET foo 1"])

    merged = client("LATENCY", "HISTOGRAM", "rpush", "set", "rpush")
    parts = [server.connect(3)("LATENCY", "HISTOGRAM") for server in servers]
    assert buckets(merged[b"rpush"]) == buckets(parts[0][b"rpush"]) + buckets(parts[1][b"rpush"])
    assert merged[b"set"] == parts[1][b"set"]
    assert proxy.ask("LATENCY", "HISTOGRAM", "set") == servers[1].ask("LATENCY", "HISTOGRAM", "set")

    merged = client("MEMORY", "STATS")
    parts = [server.connect(3)("MEMORY", "STATS") for server in servers]
    for name in (b"total.allocated", b"dataset.bytes", b"overhead.total", b"keys.count"):
        assert merged[name] == parts[0][name] + parts[1][name]
    main = b"overhead.hashtable.main"
    assert merged[b"db.0"][main] == parts[0][b"db.0"][main] + parts[1][b"db.0"][main]
    assert merged[b"db.2"] == parts[1][b"db.2"]
    used, peak = merged[b"total.allocated"], merged[b"peak.allocated"]
    assert merged[b"peak.percentage"] == 100 * used / peak
    assert form_of(proxy.ask("MEMORY", "STATS")) == form_of(servers[1].ask("MEMORY", "STATS"))
