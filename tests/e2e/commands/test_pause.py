"""CLIENT PAUSE holds at every proxy, for one-sided reads too, and holds up nobody else."""

import time

import pytest

from harness import Client, Lab, Node, Stack, TwoShards, count, pipeline, seconds
from like_redis import assert_like_redis, wait_for_blocked

LONG_MS = 600_000
pytestmark = pytest.mark.threads


def test_replies_are_those_of_redis(any_endpoint: Node, redis: Node) -> None:
    assert_like_redis(any_endpoint, redis, [
        "CLIENT PAUSE x; CLIENT PAUSE -1; CLIENT PAUSE 1 READ; CLIENT PAUSE 1 ALL x",
        "CLIENT UNPAUSE; CLIENT PAUSE 0; PING; CLIENT PAUSE 1 WRITE; SET k 1; DEL k"])


def test_writes_wait_and_all_else_goes_on(any_endpoint: Node) -> None:
    admin = any_endpoint.connect()
    assert admin("SET", "k{a}", "old") == "OK"
    queued = any_endpoint.connect()
    assert queued.batch(["MULTI", "INCR n{b}"]) == ["OK", "QUEUED"]
    assert admin("CLIENT", "PAUSE", LONG_MS, "WRITE") == "OK"

    writes = ["SET k{a} new", "MSET x{a} 1 x{b} 1", "PUBLISH c m", "EVAL return(1) 0", "PFCOUNT h"]
    writers = [any_endpoint.connect() for _ in writes]
    for writer, write in zip([*writers, queued], [*writes, "EXEC"]):
        writer.write(pipeline(write))
    wait_for_blocked(admin, len(writes) + 1)
    for reader in any_endpoint.connect(), any_endpoint.connect():
        assert reader.batch(["GET k{a}", "LLEN l{a}", "DBSIZE"]) == [b"old", 0, 1]
        assert reader("EVAL", "#!lua flags=no-writes\nreturn 7", 0) == 7
        assert reader.batch(["MULTI", "LLEN l{b}", "EXEC"])[-1] == [0]
    assert not any(writer.has_input() for writer in [*writers, queued])

    assert admin("CLIENT", "UNPAUSE") == "OK"
    assert [writer.read() for writer in [*writers, queued]] == ["OK", "OK", 0, 1, 0, [1]]


@pytest.mark.parametrize("write", ["INCR n", "EVAL return(redis.call('INCR',KEYS[1])) 1 n"])
def test_a_client_that_leaves_takes_its_held_command_along(endpoint: Node, write: str) -> None:
    admin, leaving, staying = (endpoint.connect() for _ in range(3))
    assert admin("CLIENT", "PAUSE", LONG_MS, "WRITE") == "OK"
    try:
        for client in leaving, staying:
            client.write(pipeline(write))
        wait_for_blocked(admin, 2)
        staying.send("SET", "long", "v" * 300_000)
        leaving.close()
        wait_for_blocked(admin, 1)
        assert not staying.has_input(within=0.05)
        assert admin.info("clients").number("blocked_clients") == 1
    finally:
        assert admin("CLIENT", "UNPAUSE") == "OK"
    assert [staying.read(), staying.read(), admin("GET", "n")] == [1, "OK", b"1"]


def test_a_pause_amid_writes_is_exact_and_can_be_ended(two_shards: TwoShards) -> None:
    admin = two_shards.proxy.connect()
    writers = [two_shards.proxy.connect() for _ in range(4)]
    for _ in range(count(20)):
        for writer in writers:
            writer.write(pipeline(*["INCR {a}", "INCR {b}"] * 200))
        assert admin("CLIENT", "PAUSE", LONG_MS, "WRITE") == "OK"
        # These two go the way that the writes did.
        counts = [admin.batch(["GETBIT {a} 0", "GETBIT {b} 0", "MGET {a} {b}"]) for _ in range(3)]
        assert counts[0] == counts[2]
        assert admin("CLIENT", "UNPAUSE") == "OK"
        for writer in writers:
            assert all(isinstance(writer.read(), int) for _ in range(400))


def assert_held_for(duration: float, began: float, client: Client) -> None:
    assert client("GET", "k") == b"v"
    assert time.monotonic() - began >= duration


@pytest.mark.parametrize("at", ["server", "proxy"])
def test_one_sided_reads_wait_at_every_proxy(lab: Lab, at: str) -> None:
    stack = lab.stack(lease_ms=600, proxy_flags=["--threads", 2])
    other = lab.proxy(stack.server)
    assert stack.server.ask("SET", "k", "v") == "OK"
    for proxy in stack.proxy, stack.proxy, other:
        proxy.warm("k")
    for client in [stack.proxy.connect(), stack.proxy.connect(), other.connect()]:
        began = time.monotonic()
        assert getattr(stack, at).ask("CLIENT", "PAUSE", 100) == "OK"
        assert_held_for(0.1, began, client)
    other.warm("k")


def test_a_pause_may_outlast_the_server_timeout(lab: Lab) -> None:
    timeout = seconds(0.4)
    stack = lab.stack(proxy_flags=["--server-timeout-ms", round(timeout * 1000)])
    plain, watching = stack.proxy.connect(), stack.proxy.connect()
    assert watching.batch(["SET k v", "WATCH k", "MULTI", "GET k"])[-1] == "QUEUED"
    began = time.monotonic()
    assert stack.proxy.ask("CLIENT", "PAUSE", round(3000 * timeout)) == "OK"
    watching.send("EXEC")
    assert_held_for(3 * timeout, began, plain)
    assert watching.read() == [b"v"]


def test_a_frozen_proxy_delays_a_pause_until_its_lease_is_over(lab: Lab) -> None:
    stack = lab.stack()
    assert stack.server.ask("SET", "k", "v") == "OK"
    stack.proxy.warm("k")
    client = stack.proxy.connect()
    stack.proxy.freeze()
    began = time.monotonic()
    assert stack.server.ask("CLIENT", "PAUSE", 300) == "OK"
    assert time.monotonic() - began >= stack.server.lease_seconds
    stack.proxy.thaw()
    assert_held_for(stack.server.lease_seconds + 0.3, began, client)


def test_keys_expire_but_are_not_removed(stele: Stack) -> None:
    client = stele.proxy.connect()
    before = client.info("stats")
    client.batch(["MULTI", "SET k v PX 1", f"CLIENT PAUSE {LONG_MS} WRITE", "EXEC"])
    time.sleep(0.25)
    assert client.batch(["GET k", "KEYS *", "DBSIZE"]) == [None, [], 1]
    assert client.info("stats").since(before)["expired_keys"] == 0
    assert client.batch(["CLIENT UNPAUSE", "DEL k", "DBSIZE"]) == ["OK", 0, 0]


def test_randomkey_deletes_no_expired_key_during_a_pause(lab: Lab) -> None:
    client = lab.server(lease_ms=50).connect()
    assert client.batch(["MULTI", "SET kept v", *(f"SET {key} v PX 200" for key in range(3)),
                         f"CLIENT PAUSE {LONG_MS} WRITE", "EXEC"])[-1] == ["OK"] * 5
    time.sleep(0.25)
    before = client("DBSIZE")
    assert client.batch(["RANDOMKEY"] * 20) == [b"kept"] * 20
    assert client("DBSIZE") == before > 1
