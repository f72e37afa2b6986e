"""What the server does when memory is short or keys run out of time."""

import time

import pytest

from harness import (KIB, LARGE, LOCAL, MIB, NONE, Client, Error, Fabric, Lab, Stack, count,
                     eventually, same, value_of)

FILL = "for i = 1, tonumber(ARGV[1]) do redis.call('SET', 'k' .. i, 'old') end"


def shift_between_types(client: Client) -> None:
    """Writes about 100 MB of strings, then of hashes, then of lists."""
    kinds = ("SET", (), 10_000), ("HSET", ("f",), 5000), ("RPUSH", (), 300_000)
    for command, fields, size in kinds:
        value = b"v" * size
        for turn in range(20):
            client.batch((command, f"{command}:{turn}:{i}", *fields, value)
                         for i in range(5 * MIB // size))


def test_expired_keys_go_without_being_asked_for(stele: Stack) -> None:
    direct = stele.server.connect()
    before, total = direct.info(), count(3000)
    direct.batch(("SET", i, "v" * 1000, "PX", 50) for i in range(total))
    eventually(lambda: direct.info().since(before)["expired_keys"] == total, "all have expired")
    assert direct.info().number("used_memory") < before.number("used_memory") + 100 * KIB


def test_strings_that_outgrow_the_arena_move_in_when_there_is_room(lab: Lab) -> None:
    stack = lab.stack("--arena-size", "2mb")
    client, values = stack.proxy.connect(), {f"k{i}": value_of(i, 300 * KIB) for i in range(20)}
    client.batch(("SET", key, value) for key, value in values.items())
    assert stack.server.info("stele").number("heap_string_bytes") > 3 * MIB
    for _ in range(2):
        assert same(client("MGET", *values), list(values.values()))
    *doomed, last = values
    assert client("DEL", *doomed) == len(doomed)
    stack.proxy.warm(last)
    assert same(client("GET", last), values[last])


def test_noeviction_refuses_writes_and_loses_none(lab: Lab) -> None:
    stack = lab.stack("--maxmemory", "8mb")
    client, kept = stack.proxy.connect(), {}
    refusals = 0
    for turn in range(1000):
        key, value = f"k{turn * 7 % 600}", value_of(turn, turn * 131 % (2 * LARGE))
        if (reply := client("SET", key, value)) == "OK":
            kept[key] = value
            assert same(client("GET", key), value)
            continue
        assert reply == Error("OOM command not allowed when used memory > 'maxmemory'.")
        refusals += 1
        for doomed in list(kept)[::9]:  # holes in every slab, which only compaction can use
            assert client("DEL", doomed) == 1
            del kept[doomed]
    assert refusals > 0
    assert client("DBSIZE") == len(kept)
    assert same(client.batch(("GET", key) for key in kept), list(kept.values()))
    assert stack.server.info("stats").number("evicted_keys") == 0


@pytest.mark.parametrize("policy", ["allkeys-lru", "allkeys-lfu"])
def test_a_key_that_is_only_read_one_sided_is_not_evicted(lab: Lab, policy: str) -> None:
    stack = lab.stack("--maxmemory", "8mb", "--maxmemory-policy", policy, lease_ms=100)
    client, direct = stack.proxy.connect(), stack.server.connect()
    hot, idle = ([f"{kind}:{i}" for i in range(20)] for kind in ("hot", "idle"))
    direct.batch(("SET", key, key) for key in hot + idle)
    stack.proxy.warm(*hot, *idle)
    filler, rounds = value_of("filler", 4 * KIB), 24
    with stack.proxy.counting() as grown:
        for turn in range(rounds):
            for _ in range(10):
                assert client("MGET", *hot) == [key.encode() for key in hot]
            time.sleep(stack.server.lease_seconds / 2)
            direct.batch(("SET", f"{turn}:{i}", filler) for i in range(MIB // len(filler)))
    assert grown["one_sided_gets"] > grown["fallback_gets"]
    assert direct("EXISTS", *hot) == len(hot)
    assert direct.info("stats").number("evicted_keys") > 3000
    if policy == "allkeys-lru":
        assert direct("EXISTS", *idle) < len(idle) / 2


def test_a_lower_maxmemory_is_reached_with_no_further_command(lab: Lab) -> None:
    server = lab.server("--maxmemory-policy", "allkeys-lru")
    client, total = server.connect(), 100_000
    client("EVAL", FILL, 0, total)
    _, written, left = client.batch(["CONFIG SET maxmemory 1mb", "SET new v", "DBSIZE"])
    assert written == "OK" and left > total * 0.9
    # A read evicts nothing itself while the background is at it.
    eventually(lambda: client.info("memory").number("used_memory") <= MIB, "the excess is gone")


@pytest.mark.parametrize("commands", [
    [("FLUSHALL", "ASYNC")], [("SWAPDB", 0, 1)], [("MULTI",), ("FLUSHDB",), ("EXEC",)],
    [("EVAL", "return redis.call('FLUSHDB')", 0)]], ids=["flush", "swap", "transaction", "script"])
def test_no_proxy_has_an_old_value_once_a_large_flush_shows(
        lab: Lab, commands: list[tuple[str, ...]]) -> None:
    stack = lab.stack(lease_ms=2000)
    flusher, witness = stack.server.connect(), stack.server.connect()
    frozen = stack.other_proxy
    flusher("EVAL", FILL, 0, 100_000)
    keys = [f"k{i}" for i in range(1, 100_000, 500)]
    readers = stack.proxy.connect(), frozen.connect()
    stack.proxy.warm(*keys)
    frozen.warm(*keys)
    frozen.freeze()
    for command in commands:
        flusher.send(*command)

    def shows() -> bool:
        readers[0]("MGET", *keys)  # which asks for the revoked descriptors again
        return witness("GET", "k2") is None

    eventually(shows, "the keys are gone")
    frozen.thaw()
    for reader in readers:
        assert reader.batch(("GET", key) for key in keys) == [None] * len(keys)
    assert not any(isinstance(flusher.read(), Error) for _ in commands)


@pytest.mark.parametrize("offered", [NONE, LOCAL], ids=["none", "local"])
def test_resident_memory_follows_the_data(lab: Lab, offered: Fabric) -> None:
    limit = 64 * MIB
    server = lab.server("--maxmemory", limit, "--maxmemory-policy", "allkeys-lru", fabric=offered)
    if server.sanitized:
        pytest.skip("a sanitizer has its own allocator")
    # The sealed file behind `local` keeps its pages, and is not in the second figure.
    figure = "VmRSS" if offered is NONE else "RssAnon"
    client = server.connect()
    shift_between_types(client)
    eventually(lambda: server.status(figure) < 1.4 * limit, "the strings' pages are back")
    assert client.info("memory").number("used_memory") > 0.95 * limit
    client("FLUSHALL")
    eventually(lambda: server.status(figure) < limit / 3, "the heap is back")
