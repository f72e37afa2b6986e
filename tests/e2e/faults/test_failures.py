"""Servers and proxies that freeze, die or are cut off. test_chaos.py checks whole histories."""

import time

import pytest

from harness import (FABRICS, KIB, Closed, Error, Fabric, Lab, Proxy, Stack, eventually, pipeline,
                     same, seconds, value_of)


def impatient_stack(lab: Lab) -> Stack:
    return lab.stack(proxy_flags=["--server-timeout-ms", round(seconds(500))])


def read_fails(proxy: Proxy, key: str) -> bool:
    return isinstance(proxy.ask("GET", key), Error)


def test_a_silent_server_gives_errors_after_the_timeout(lab: Lab) -> None:
    stack = impatient_stack(lab)
    reader, writer = stack.proxy.connect(), stack.proxy.connect()
    assert reader("SET", "k", "v") == "OK"
    stack.server.freeze()
    started = time.monotonic()
    reader.write(pipeline("LLEN l", "GET cold"))
    writer.send("INCR", "n")
    assert isinstance(reader.read(), Error) and isinstance(reader.read(), Error)
    assert time.monotonic() - started < seconds(4), "as slow as the default timeout"
    # Nobody knows whether the write was applied, and an error would claim that it was not.
    with pytest.raises(Closed):
        writer.read()
    assert reader.info("stele").fields("server0")["state"] == "down"
    started = time.monotonic()
    assert all(isinstance(reader("GET", "cold"), Error) for _ in range(6))
    assert time.monotonic() - started < 6 * seconds(0.5), "each waited for the whole timeout"
    stack.server.thaw()
    stack.proxy.wait_ready()
    assert reader("GET", "n") in (None, b"1"), "a write is never sent twice"
    stack.proxy.warm("k")


def test_waiting_for_a_blocking_command_is_not_silence(lab: Lab) -> None:
    stack = impatient_stack(lab)
    blocked, subscribed = stack.proxy.connect(), stack.proxy.connect()
    blocked.send("BLPOP", "jobs", 0)
    assert subscribed("SUBSCRIBE", "news")[0] == b"subscribe"
    assert not blocked.has_input(within=seconds(1.2)) and not subscribed.has_input()
    assert stack.server.ask("RPUSH", "jobs", "j") == 1
    assert blocked.read() == [b"jobs", b"j"]

    blocked.send("BLPOP", "jobs", 0)
    eventually(lambda: stack.server.info("clients").number("blocked_clients"), "BLPOP blocks")
    stack.server.freeze()
    assert blocked.has_input(within=seconds(10)) and subscribed.has_input(within=seconds(10))


def test_a_long_script_is_not_silence(lab: Lab) -> None:
    spin = """local function now() local t = redis.call('TIME') return t[1] + t[2] / 1e6 end
              local start = now()
              while now() - start < tonumber(ARGV[1]) do end
              return 1"""
    assert impatient_stack(lab).proxy.ask("EVAL", spin, 0, seconds(0.8)) == 1


def test_state_that_died_with_the_server_is_not_passed_off_as_alive(lab: Lab) -> None:
    stack = lab.stack()
    watching, queueing, subscribed, plain = (stack.proxy.connect() for _ in range(4))
    assert watching("WATCH", "k") == "OK"
    assert queueing.batch(["MULTI", "SET a 1"]) == ["OK", "QUEUED"]
    assert subscribed("SUBSCRIBE", "news")[0] == b"subscribe"
    assert plain.batch(["HELLO 3", "SELECT 5", "CLIENT SETNAME app", "SET k v"])[1:] == ["OK"] * 3
    stack.server.kill()
    stack.server.start()
    stack.proxy.wait_ready()
    for client in watching, queueing, subscribed:
        assert client.read_to_end() == b""
    assert plain.raw("GET", "k") == b"_\r\n"
    assert plain.batch(["CLIENT GETNAME", "SET k v"]) == [b"app", "OK"]
    assert list(stack.server.info("keyspace")) == ["db5"]


def test_service_is_back_within_three_seconds_of_the_server(lab: Lab) -> None:
    stack = lab.stack()
    stack.server.kill()
    outage_ends = time.monotonic() + 2  # long enough for retries to have backed off
    while time.monotonic() < outage_ends:
        assert read_fails(stack.proxy, "k")
        assert isinstance(stack.proxy.ask("PING"), Error)
        time.sleep(0.1)
    stack.server.start()
    eventually(lambda: stack.proxy.ask("SET", "k", "v") == "OK", "service", within=3)
    stack.proxy.warm("k")


def test_a_partition_gives_errors_and_never_a_stale_value(lab: Lab) -> None:
    near, far = lab.network.add_host(), lab.network.add_host()
    server = lab.server(fabric=FABRICS["tcp"], host=far)
    proxy = lab.proxy(server, "--server-timeout-ms", round(seconds(500)), "--read-timeout-ms", 100,
                      host=near)
    assert server.ask("SET", "k", "old") == "OK"
    proxy.warm("k")
    lab.network.cut(near)
    assert server.ask("SET", "k", "new") == "OK"
    assert read_fails(proxy, "k") and read_fails(proxy, "k")
    lab.network.heal(near)
    eventually(lambda: proxy.ask("GET", "k") == b"new", "service", within=3)
    proxy.warm("k")


@pytest.mark.fabrics("tcp")
def test_a_read_past_its_deadline_falls_back_and_its_late_bytes_harm_nothing(
        lab: Lab, fabric: Fabric) -> None:
    stack = lab.stack(fabric=fabric, lease_ms=1000, proxy_flags=["--read-timeout-ms", 50])
    values = {f"k{i}": value_of(i, 100 + i * 5 * KIB) for i in range(16)}
    client = stack.proxy.connect()
    client.batch(("SET", key, value) for key, value in values.items())

    def timed_out() -> bool:
        stack.proxy.warm(*values)
        with stack.proxy.counting() as grown:
            stack.server.freeze()  # on tcp, the server's process serves the reads
            client.write(pipeline(*(("GET", key) for key in values)))
            assert not client.has_input(within=0.2)
            stack.server.thaw()
            assert same([client.read() for _ in values], list(values.values()))
        return grown["fallback_read_timeout"] > 0

    eventually(timed_out, "a read times out")
    stack.proxy.warm(*values)
    assert same(client("MGET", *reversed(values)), list(reversed(values.values())))
    assert stack.proxy.counter("fallback_checksum") == 0


@pytest.mark.fabrics("local", "srd")
def test_a_frozen_proxy_neither_stalls_writers_nor_causes_evictions(lab: Lab,
                                                                    fabric: Fabric) -> None:
    stack = lab.stack("--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru", fabric=fabric,
                      lease_ms=1500)
    direct, client = stack.server.connect(), stack.proxy.connect()
    keys = [f"k{i}" for i in range(200)]  # half of maxmemory

    def write_all(version: int) -> list[bytes]:
        values = [value_of((key, version), 20 * KIB) for key in keys]
        assert set(direct.batch(("SET", *pair) for pair in zip(keys, values))) == {"OK"}
        return values

    def writes_outran_the_lease() -> bool:
        """Whether writes went on while every slab was waiting for the frozen proxy."""
        stack.proxy.thaw()
        write_all(0)
        stack.proxy.warm(*keys)
        stack.proxy.freeze()
        for version in 1, 2, 3:
            write_all(version)
            info = direct.info("stele")
            if info.number("sessions") == 1 and info.number("heap_string_bytes") > 0:
                return True
        return False

    assert any(writes_outran_the_lease() for _ in range(3))
    eventually(lambda: direct.info("stele").number("sessions") == 0, "the session lapses")
    latest = write_all(4)
    assert (direct.info("stats").number("evicted_keys"), direct("DBSIZE")) == (0, len(keys))
    client.write(pipeline(*(("GET", key) for key in keys)))
    stack.proxy.thaw()
    assert same([client.read() for _ in keys], latest)
    stack.proxy.warm(*keys)
    assert stack.proxy.counter("fallback_checksum") == 0
