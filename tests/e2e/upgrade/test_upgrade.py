"""Either program of a release stays one-sided with the other program of today.

`scripts/test upgrade` builds the commits in `releases` and runs these tests. They take each
release's programs from COMMIT/build/bin, in build-releases/ or in STELE_RELEASES_DIR.
"""

import hashlib
import os
import random
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import pytest

from harness import (BUILD_DIR, KIB, LARGE, LOCAL, MIB, SOURCE_DIR, Client, Error, Fabric, Lab,
                     Proxy, Server, Shared, eventually, numbered, program, same, value_of)
from like_redis import wait_for_blocked

pytestmark = pytest.mark.upgrade

RELEASES = [line for line in Path(__file__).with_name("releases").read_text().splitlines()
            if line and not line.startswith("#")]
RELEASES_DIR = Path(os.environ.get("STELE_RELEASES_DIR") or SOURCE_DIR / "build-releases").resolve()

both_sizes = pytest.mark.parametrize("size", [16, LARGE], ids=["small", "large"])


class Builds(NamedTuple):
    name: str
    server: Path
    proxy: Path


class Mixed(NamedTuple):
    """A cache halfway through an upgrade."""

    server: Server
    proxy: Proxy  # of the other build
    native: Proxy  # of the server's build


def pairings(commit: str) -> list[Builds]:
    """One program from this release and the other from today, each way round."""
    release = RELEASES_DIR / commit / "build"
    return [Builds(f"server-of-{commit[:7]}", release, BUILD_DIR),
            Builds(f"proxy-of-{commit[:7]}", BUILD_DIR, release)]


PAIRS = [pair for commit in RELEASES for pair in pairings(commit)]


@pytest.fixture(params=PAIRS, ids=[pair.name for pair in PAIRS])
def builds(request: pytest.FixtureRequest) -> Builds:
    pair: Builds = request.param
    for build in pair.server, pair.proxy:
        assert build.is_dir(), f"{build} is missing; scripts/test upgrade builds it"
    return pair


def attached_proxy(lab: Lab, server: Server, fabric: Fabric, build: Path) -> Proxy:
    proxy = lab.proxy(server, fabric=fabric, build=build)
    proxy.wait_attached()
    assert proxy.info("stele")["fabric"] == fabric.name
    return proxy


@pytest.fixture
def mixed(shared: Shared, request: pytest.FixtureRequest, builds: Builds, fabric: Fabric) -> Mixed:
    def start(lab: Lab) -> Mixed:
        server = lab.server(fabric=fabric, lease_ms=600, build=builds.server)
        return Mixed(server, attached_proxy(lab, server, fabric, builds.proxy),
                     attached_proxy(lab, server, fabric, builds.server))

    cache = shared.borrow(request, f"{fabric.name}-{builds.name}", start)
    assert cache.server.ask("FLUSHALL") == "OK"
    return cache


def test_warm_gets_and_mgets_are_one_sided_across_renewals(mixed: Mixed) -> None:
    client = mixed.proxy.connect()
    values = {f"size:{size}": value_of(size, size)
              for size in (0, 7, 256, LARGE - 1, LARGE, MIB, 4 * MIB + 3)}

    def write_and_warm() -> None:
        for key, value in values.items():
            assert client("SET", key, value, "EX", 1000) == "OK"
        mixed.proxy.warm(*values)
        time.sleep(1.5 * mixed.server.lease_seconds)

    def read() -> None:
        for key, value in values.items():
            assert same(client("GET", key), value), key
        assert same(client("MGET", *values), list(values.values()))

    grown = mixed.proxy.measure(read, prepare=write_and_warm)
    assert (grown["one_sided_gets"], grown["fallback_gets"]) == (2 * len(values), 0)


def test_a_large_value_crosses_the_fabric_from_its_first_read(mixed: Mixed) -> None:
    client, key, value = mixed.proxy.connect(), "", value_of("first", MIB)

    def write_a_new_key() -> None:
        nonlocal key
        key = uuid4().hex
        assert client("SET", key, value) == "OK"

    def read() -> None:
        assert same(client("GET", key), value)

    grown = mixed.proxy.measure(read, prepare=write_a_new_key)
    assert MIB <= grown["fabric_read_bytes"] < 2 * MIB


@both_sizes
def test_old_and_new_proxies_see_each_others_writes(mixed: Mixed, size: int) -> None:
    for reader, writer in (mixed.proxy, mixed.native), (mixed.native, mixed.proxy):
        key = uuid4().hex
        with reader.counting() as grown:
            for number in range(5):
                assert writer.ask("SET", key, numbered(key, number, size)) == "OK"
                assert same(reader.ask("GET", key), numbered(key, number, size))
                reader.warm(key, key, key)
            assert writer.ask("DEL", key) == 1
            assert reader.ask("GET", key) is None
        # It is the stamp that must give a change away. The checksum is only the last resort.
        assert grown["fallback_stamp"] > 0 or reader is mixed.native
        assert grown["fallback_checksum"] == 0


@both_sizes
def test_pushed_descriptors_keep_a_followed_key_one_sided(mixed: Mixed, size: int) -> None:
    reader, writer, key = mixed.proxy.connect(), mixed.native.connect(), ""

    def follow_a_new_key() -> None:
        nonlocal key
        key = uuid4().hex
        assert writer("SET", key, "first") == "OK"
        mixed.proxy.warm(*[key] * 4)
        assert writer("SET", key, "second") == "OK"
        assert reader("GET", key) == b"second"

    def write_and_read() -> None:
        for number in range(10):
            assert writer("SET", key, numbered(key, number, size)) == "OK"
            # A miss is fetched over the connection that pushes come by, so it arrives after them.
            assert reader("GET", "missing") is None
            assert same(reader("GET", key), numbered(key, number, size))

    before = mixed.server.info("stele")
    grown = mixed.proxy.measure(write_and_read, prepare=follow_a_new_key)
    assert (grown["one_sided_gets"], grown["fallback_stamp"]) == (10, 0)
    assert mixed.server.info("stele").since(before)["pushed_descriptors"] >= 10


def test_a_hash_is_never_taken_for_a_string(mixed: Mixed) -> None:
    client = mixed.proxy.connect()
    assert client("SET", "k", "v") == "OK"
    mixed.proxy.warm(*["k"] * 4)
    assert mixed.native.connect().batch(["SET k w", "DEL k", "HSET k f v"]) == ["OK", 1, 1]
    for _ in range(4):
        assert mixed.native.ask("HGET", "k", "f") == client("HGET", "k", "f") == b"v"
        assert client("GET", "k").text.startswith("WRONGTYPE") and client("MGET", "k") == [None]


def test_a_set_keeps_a_key_warm(mixed: Mixed) -> None:
    client, key = mixed.proxy.connect(), ""

    def warm_a_new_key() -> None:
        nonlocal key
        key = uuid4().hex
        assert client("SET", key, "first") == "OK"
        mixed.proxy.warm(*[key] * 4)

    def write_and_read() -> None:
        for number in range(10):
            assert client("SET", key, number) == "OK"
            assert int(client("GET", key)) == number

    grown = mixed.proxy.measure(write_and_read, prepare=warm_a_new_key)
    assert (grown["one_sided_gets"], grown["fallback_gets"]) == (10, 0)


def expect_one_sided(proxy: Proxy, client: Client, key: str, value: bytes) -> None:
    """On this very connection, which must therefore have left its tunnel."""
    def read() -> None:
        assert same(client("GET", key), value)

    grown = proxy.measure(read, prepare=lambda: proxy.warm(key))
    assert (grown["one_sided_gets"], grown["fallback_gets"]) == (1, 0)


@pytest.mark.parametrize("protocol", [2, 3])
def test_transactions_pass_through_a_tunnel(mixed: Mixed, protocol: int) -> None:
    client = mixed.proxy.connect(protocol)
    assert client.batch(["MULTI", "SET k 1", "INCR k", "GET k", "EXEC"])[-1] == ["OK", 2, b"2"]

    assert client("WATCH", "k") == "OK"
    assert mixed.native.ask("SET", "k", "theirs") == "OK"
    assert client.batch(["MULTI", "SET k ours", "EXEC"]) == ["OK", "QUEUED", None]

    # The proxy refuses this command itself, and has to tell the server that EXEC must fail.
    *_, refused, aborted = client.batch(["MULTI", "SET k ours", "STELE PING", "EXEC"])
    assert isinstance(refused, Error) and "EXECABORT" in str(aborted)
    expect_one_sided(mixed.proxy, client, "k", b"theirs")


def test_a_blocked_client_is_woken_through_a_tunnel(mixed: Mixed) -> None:
    client, other = mixed.proxy.connect(), mixed.native.connect()
    client.send("BLPOP", "queue", 0)
    wait_for_blocked(other, 1)
    assert other.batch(["SET k v", "RPUSH queue job"]) == ["OK", 1]
    assert client.read() == [b"queue", b"job"]
    expect_one_sided(mixed.proxy, client, "k", b"v")


@pytest.mark.parametrize("protocol", [2, 3])
def test_a_subscriber_hears_through_a_tunnel(mixed: Mixed, protocol: int) -> None:
    client, channel = mixed.proxy.connect(protocol), uuid4().hex.encode()
    assert client("SUBSCRIBE", channel) == [b"subscribe", channel, 1]
    assert mixed.native.connect().batch(["SET k v", ("PUBLISH", channel, "news")]) == ["OK", 1]
    assert client.read() == [b"message", channel, b"news"]
    assert client("UNSUBSCRIBE") == [b"unsubscribe", channel, 0]
    expect_one_sided(mixed.proxy, client, "k", b"v")


def connection_ids(direct: Client) -> set[bytes]:
    return {line.split()[0] for line in direct("CLIENT", "LIST").splitlines()}


def test_slabs_are_retired_and_reused_within_one_session(lab: Lab, builds: Builds,
                                                         fabric: Fabric) -> None:
    # Neither an injected fault nor a pause of a loaded machine should end this session.
    fabric = replace(fabric, device={})
    server = lab.server("--maxmemory", "8mb", fabric=fabric, lease_ms=1500, build=builds.server)
    proxy = attached_proxy(lab, server, fabric, builds.proxy)
    reader, direct, dice = proxy.connect(), server.connect(), random.Random(1)
    keys = [f"k{i}" for i in range(100)]
    connections = connection_ids(direct)

    with proxy.counting() as grown:
        for turn in range(20):
            values = [numbered(key, turn, dice.randrange(12, 40 * KIB)) for key in keys]
            assert set(direct.batch(("SET", *pair) for pair in zip(keys, values))) == {"OK"}
            # A proxy that does not acknowledge holds the slabs until it loses its session.
            eventually(lambda: direct.info("stele").number("slabs_retired") == 0,
                       "the retired slabs are free")
            for _ in range(2):
                assert same(reader.batch(("GET", key) for key in keys), values)
    assert direct.info("stele").number("slabs_reused") > 0
    assert grown["one_sided_gets"] > grown["fallback_gets"] and grown["fallback_generation"] > 0
    assert grown["fallback_checksum"] == grown["fallback_no_fabric"] == 0
    # A server ends a session by closing its connection.
    assert connections <= connection_ids(direct)


def test_the_server_is_replaced_under_a_running_proxy(lab: Lab, builds: Builds,
                                                      fabric: Fabric) -> None:
    """With the release's proxy this is an upgrade and its rollback; with today's, the reverse."""
    server = lab.server(fabric=fabric, build=builds.proxy)
    proxy = attached_proxy(lab, server, fabric, builds.proxy)
    client = proxy.connect()

    def fill_and_read(turn: int) -> None:
        for key, size in ("small", 16), ("large", LARGE):
            assert server.ask("SET", key, numbered(key, turn, size)) == "OK"
            early = client("GET", key)
            assert same(early, numbered(key, turn, size)) or isinstance(early, Error)
            proxy.wait_attached()
            expect_one_sided(proxy, client, key, numbered(key, turn, size))
        assert proxy.info("stele")["fabric"] == fabric.name

    fill_and_read(0)
    for turn, build in enumerate((builds.server, builds.proxy), start=1):
        assert server.ask("SET", "gone", "old") == "OK"
        proxy.warm("gone")
        server.stop()
        server = lab.server(fabric=fabric, port=server.port, build=build)
        fill_and_read(turn)
        assert client("GET", "gone") is None


@pytest.mark.parametrize("commit", RELEASES)
def test_eval_reaches_the_shards_of_a_release(lab: Lab, commit: str) -> None:
    servers = [lab.server("--slots", slots, build=RELEASES_DIR / commit / "build")
               for slots in ("0-8191", "8192-16383")]
    proxy = lab.proxy(servers)
    proxy.wait_attached()
    assert proxy.ask("EVAL", "return 7", 1, "b") == 7
    assert proxy.ask("EVALSHA", hashlib.sha1(b"return 7").hexdigest(), 1, "a") == 7


@pytest.mark.parametrize("commit", RELEASES)
@pytest.mark.parametrize("old", [0, 1])
def test_subscribers_hear_shards_of_both_ages(lab: Lab, commit: str, old: int) -> None:
    builds = [RELEASES_DIR / commit / "build" if shard == old else BUILD_DIR for shard in (0, 1)]
    proxy = lab.proxy([lab.server("--slots", slots, build=build)
                       for slots, build in zip(("0-8191", "8192-16383"), builds)])
    proxy.wait_attached()
    subscriber, publisher = proxy.connect(3), proxy.connect()
    assert subscriber("SUBSCRIBE", "c") == [b"subscribe", b"c", 1]
    assert publisher("PUBLISH", "c", "plain") == 1
    assert publisher("EVAL", "return redis.call('PUBLISH', 'c', 'lua')", 1, "ab"[old]) == 1
    assert {subscriber.read()[2] for _ in range(2)} == {b"plain", b"lua"}
    assert subscriber.batch(["GET a", "GET b", "PING"]) == [None, None, "PONG"]
    assert subscriber("CLIENT", "TRACKING", "ON") == Error(
        "ERR one of the servers is too old for this command")
    assert subscriber("UNSUBSCRIBE") == [b"unsubscribe", b"c", 0]
    assert publisher("PUBLISH", "c", "late") == 0


@pytest.mark.parametrize("commit", RELEASES)
def test_a_pause_holds_the_reads_of_a_releases_proxy(lab: Lab, commit: str) -> None:
    server = lab.server()
    proxy = attached_proxy(lab, server, LOCAL, RELEASES_DIR / commit / "build")
    assert server.ask("SET", "k", "v") == "OK"
    proxy.warm("k")
    client = proxy.connect()
    began = time.monotonic()
    assert server.ask("CLIENT", "PAUSE", 300) == "OK"
    assert client("GET", "k") == b"v" and time.monotonic() - began >= 0.3
    proxy.warm("k")


def test_a_program_under_stele_run_works_with_either_proxy(lab: Lab, builds: Builds) -> None:
    proxy = lab.proxy(lab.server(build=builds.server), build=builds.proxy)
    assert proxy.ask("SET", "k", "v") == "OK"
    done = lab.run(program("stele-run"), "redis-cli", "-h", proxy.ip, "-p", proxy.port, "-r", 100,
                   "GET", "k")
    assert (done.returncode, done.stdout, done.stderr) == (0, "v\n" * 100, "")


@pytest.mark.parametrize("commit", RELEASES)
def test_a_released_proxy_is_no_way_around_users(lab: Lab, commit: str) -> None:
    server = lab.server()
    proxy = attached_proxy(lab, server, LOCAL, RELEASES_DIR / commit / "build")
    admin, client = server.connect(), proxy.connect()
    assert admin.batch(["SET k v", "ACL SETUSER app on >pw +@all ~mine"]) == ["OK"] * 2
    proxy.warm("k")
    # Only the server sees this login, and the proxy then lends the connection to others.
    client.batch(["MULTI", "SET k v", "HELLO 2 AUTH app pw", "EXEC"])
    assert proxy.connect().batch(["MULTI", "SET k v", "EXEC"])[-1] == ["OK"]

    for change, undo in ("resetkeys", "allkeys"), ("off", "on"), (">pw", "nopass"):
        assert admin("ACL", "SETUSER", "default", change) == "OK"
        assert isinstance(proxy.ask("GET", "k"), Error), change
        assert admin("ACL", "SETUSER", "default", undo) == "OK"
        proxy.wait_attached()
        proxy.warm("k")


@pytest.mark.fabrics("local")
def test_writes_stay_on_tcp_and_say_why(mixed: Mixed, builds: Builds) -> None:
    client, value = mixed.proxy.connect(), value_of("spliced", MIB)
    assert client("SET", "k", value) == "OK"
    assert same(client("GETDEL", "k"), value)
    if builds.proxy == BUILD_DIR:
        info = client.info("stele")
        assert info.number("fabric_write_bytes") == 0
        assert "too old" in info["fabric_writes_obstacle"]
