"""INFO adds up: each GET is counted once, under its reason, and dashboards see all of them."""

import time
from uuid import uuid4

import pytest

from harness import LARGE, Info, Stack

REASONS = ["no_fabric", "no_descriptor", "lease", "generation", "stamp", "checksum", "ttl",
           "read_error", "read_timeout", "order", "index", "heap"]


def outcomes(grown: dict[str, int]) -> dict[str, int]:
    """The one-sided keys and the reasons for fallbacks, without the zeros."""
    assert grown["fallback_gets"] == sum(grown[f"fallback_{reason}"] for reason in REASONS)
    counts = {reason: grown[f"fallback_{reason}"] for reason in REASONS}
    return {name: n for name, n in {**counts, "one_sided": grown["one_sided_gets"]}.items() if n}


@pytest.mark.fabrics("local", "srd")
@pytest.mark.parametrize("change, reads, expected", [
    ("PING", "GET {a}", {"one_sided": 1}),
    ("PING", "MGET {a} {b} {a}", {"one_sided": 3}),
    ("PING", "GET missing", {"one_sided": 1}),
    ("SET {cold} v", "GET {cold}", {"one_sided": 1}),
    ("SET {a} new", "GET {b}; GET {a}; GET {b}", {"one_sided": 3}),
    ("APPEND {a} 0", "GET {b}; GET {a}; GET {b}", {"one_sided": 2, "heap": 1}),
    ("APPEND {b} 0", "MGET {a} {b}", {"one_sided": 1, "heap": 1}),
    ("PING", "MULTI; GET {a}; EXEC", {"one_sided": 1}),
    ("PING", "MULTI; GET {a}; SET {b} 3; EXEC", {"order": 1}),
    ("PING", "WATCH {b}; MULTI; GET {a}; EXEC", {"order": 1}),
])
def test_each_read_is_counted_under_its_reason(fabric_stele: Stack, change: str, reads: str,
                                               expected: dict[str, int]) -> None:
    proxy, direct = fabric_stele.proxy, fabric_stele.server.connect()
    client, keys = proxy.connect(), {}

    def prepare() -> None:
        keys.update({name: uuid4().hex for name in ("a", "b", "cold")})
        assert direct("MSET", keys["a"], 1, keys["b"], 2) == "OK"
        proxy.warm(keys["a"], keys["b"])
        direct.batch([change.format(**keys)])

    def read() -> None:
        client.batch(reads.format(**keys).split(";"))

    assert outcomes(proxy.measure(read, prepare)) == expected


def test_every_read_is_counted_by_command_and_reason(stele: Stack) -> None:
    client = stele.proxy.connect()
    client.batch(["SET k v EX 100", "HSET h f v", "RPUSH l x", ("HSET", "big", "f", "v" * LARGE)])

    def read() -> None:
        assert client("CONFIG", "RESETSTAT") == "OK"
        for command in ["GET k", "MGET k k no", "HGET h f", "HGET no f", "HGET big f", "PTTL k",
                        "LRANGE l 0 -1", "TYPE l", "DBSIZE", "SET k v EX 100"]:
            client(*command.split())

    stele.proxy.measure(read, prepare=lambda: stele.proxy.warm("k"))
    info = client.info("stele")
    assert {name: value for name, value in info.items() if name.startswith("readstat_")} == {
        "readstat_get": "one_sided=1,server=0",
        "readstat_mget": "one_sided=1,server=0",
        "readstat_hget": "one_sided=2,server=1,heap=1",
        "readstat_pttl": "one_sided=0,server=1,ttl=1",
        "readstat_type": "one_sided=1,server=0",
        "readstat_lrange": "one_sided=0,server=1,command=1"}
    assert (info["one_sided_reads"], info["server_reads"]) == ("5", "3")
    assert (info["proxy_keyspace_hits"], info["proxy_keyspace_misses"]) == ("5", "2")
    assert info["one_sided_share"] == "0.6250"


def test_a_descriptor_is_not_used_past_the_time_to_live(stele: Stack) -> None:
    client = stele.proxy.connect()

    def prepare() -> None:
        assert client.batch(["SET k v PX 100", "GET k"])[0] == "OK"
        time.sleep(0.102)

    def read() -> None:
        assert client("GET", "k") is None

    # Unless the server's own sweep comes first, and leaves a plain miss.
    assert any(outcomes(stele.proxy.measure(read, prepare)) == {"ttl": 1} for _ in range(10))


@pytest.mark.fabrics("efa", "srd", "efa-direct")
def test_a_pipeline_costs_a_read_for_each_get_and_one_doorbell(fabric_stele: Stack) -> None:
    proxy, keys = fabric_stele.proxy, [f"k{i}" for i in range(16)]
    client = proxy.connect()
    client.batch(("SET", key, "v" * 256) for key in keys)
    grown = proxy.measure(lambda: client.batch(("GET", key) for key in keys),
                          prepare=lambda: proxy.warm(*keys))
    assert grown["one_sided_gets"] == grown["fabric_reads"] == len(keys)
    assert grown["fabric_doorbells"] == 1


def test_the_proxy_adds_its_hits_and_the_server_counts_only_its_own(stele: Stack) -> None:
    client, direct = stele.proxy.connect(), stele.server.connect()
    seen: list[Info] = []

    def work() -> None:
        seen[:] = client.info("all"), direct.info("all")
        for command in ["GET k"] * 30 + ["MGET k k"] * 5 + ["GET missing"] * 7 + ["GET l"] * 2:
            client(*command.split())
        seen.extend([direct.info("all"), client.info("all")])

    def calls(before: Info, after: Info, command: str) -> int:
        first, last = (int(info.fields(f"cmdstat_{command}")["calls"])
                       if f"cmdstat_{command}" in info else 0 for info in (before, after))
        return last - first

    assert client.batch(["SET k v", "RPUSH l x"]) == ["OK", 1]
    assert stele.proxy.measure(work, lambda: stele.proxy.warm("k"))["one_sided_gets"] == 47
    for (before, after), hits, misses, gets, mgets in (
            (seen[0::3], 42, 7, 39, 5), (seen[1:3], 2, 0, 2, 0)):
        grown = after.since(before)
        assert (grown["keyspace_hits"], grown["keyspace_misses"]) == (hits, misses)
        assert (calls(before, after, "get"), calls(before, after, "mget")) == (gets, mgets)
        assert grown["total_commands_processed"] == gets + mgets + calls(before, after, "info")


def test_the_proxy_counts_its_own_clients(stele: Stack) -> None:
    watcher = stele.proxy.connect()
    before = watcher.info()
    clients = [stele.proxy.connect() for _ in range(20)]
    for client in clients:
        assert client("GET", "k") is None
    after = watcher.info()
    assert after.number("connected_clients") >= 21
    assert after.since(before)["total_connections_received"] == 20
    assert after.number("tcp_port") == stele.proxy.port
    assert after["redis_version"].startswith("7.0.") and after["stele_version"]


def test_resetstat_clears_the_proxys_share_too(stele: Stack) -> None:
    client = stele.proxy.connect()
    assert client("SET", "k", "v") == "OK"
    stele.proxy.warm("k")
    assert client("CONFIG", "RESETSTAT") == "OK"
    info = client.info("all")
    assert info.number("keyspace_hits") == 0 and "cmdstat_get" not in info
