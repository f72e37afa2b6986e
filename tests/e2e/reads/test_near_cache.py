"""Hot large values are kept in the proxy, and cost the fabric only their stamp."""

import time

import pytest

from harness import KIB, LARGE, MIB, Lab, Proxy, Stack, eventually, same, value_of


def heat(proxy: Proxy, key: str) -> None:
    def hit() -> bool:
        with proxy.counting() as grown:
            proxy.ask("GET", key)
        return grown["near_cache_gets"] == 1

    eventually(hit, f"{key} enters the near cache")


@pytest.mark.parametrize("size", [LARGE, 5 * MIB])
def test_a_hit_reads_eight_bytes(fabric_stele: Stack, size: int) -> None:
    proxy, value = fabric_stele.proxy, value_of("hot", size)
    client = proxy.connect()
    assert client("SET", "k", value) == "OK"

    def read() -> None:
        for _ in range(3):
            assert same(client("GET", "k"), value)

    grown = proxy.measure(read, prepare=lambda: heat(proxy, "k"))
    assert grown["near_cache_gets"] == grown["one_sided_gets"] == grown["fabric_reads"] == 3
    assert grown["fabric_read_bytes"] == 3 * 8
    assert proxy.counter("near_cache_bytes") >= size


def test_small_values_stay_out_and_zero_turns_it_off(stele: Stack) -> None:
    assert stele.server.ask("MSET", "small", b"s" * (LARGE - 1), "large", b"l" * LARGE) == "OK"
    for proxy, key in (stele.proxy, "small"), (stele.other_proxy, "large"):
        with proxy.counting() as grown:
            for _ in range(10):
                proxy.warm(key)
        assert grown["near_cache_gets"] == 0
    assert stele.other_proxy.counter("near_cache_bytes") == 0


def test_a_kept_value_is_never_stale(stele: Stack) -> None:
    client, direct = stele.proxy.connect(), stele.server.connect()
    for version in range(5):
        value = value_of(version, LARGE)
        assert direct("SET", "k", value) == "OK"
        assert same(client("GET", "k"), value)
        heat(stele.proxy, "k")
    assert direct("PEXPIRE", "k", 200) == 1
    over = time.monotonic() + 0.202
    while time.monotonic() < over:
        client("GET", "k")
    assert client("GET", "k") is None


def test_a_reply_on_its_way_out_outlives_the_kept_value(stele: Stack) -> None:
    old, new = value_of("old", 4 * MIB), value_of("new", 4 * MIB)
    slow, quick = stele.proxy.connect(), stele.proxy.connect()
    assert quick("SET", "k", old) == "OK"
    heat(stele.proxy, "k")
    slow.send("MGET", "k", "k", "k")
    assert slow.has_input(within=30)
    assert quick("SET", "k", new) == "OK"
    heat(stele.proxy, "k")
    assert same(slow.read(), [old] * 3)


def test_it_keeps_to_its_budget(lab: Lab, stele: Stack) -> None:
    proxy = lab.proxy(stele.server, "--near-cache", "2mb")
    client = proxy.connect()
    values = {f"k{i}": value_of(i, 100 * KIB) for i in range(40)} | {"huge": value_of(0, 3 * MIB)}
    for key, value in values.items():
        assert client("SET", key, value) == "OK"
        for _ in range(5):
            assert same(client("GET", key), value)
        assert proxy.counter("near_cache_bytes") <= 2 * MIB
    assert proxy.counter("near_cache_gets") > 0
    heat(proxy, "k0")
