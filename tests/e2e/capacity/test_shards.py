"""Several servers, each with a range of slots, look like one Redis."""

import binascii
import itertools
import re
from dataclasses import dataclass

import pytest

from harness import (FABRICS, LARGE, LOCAL, NONE, Error, Fabric, Lab, Node, Proxy, Server, Shared,
                     Word, eventually, same, seconds, value_of)

RANGES = [range(0, 5461), range(5461, 10923), range(10923, 16384)]
CROSSSLOT = Error("CROSSSLOT Keys in request don't hash to the same slot")
pytestmark = pytest.mark.xdist_group("shards")


def shard_of(key: str) -> int:
    tag = re.search(r"\{(.*?)\}", key, re.DOTALL)
    slot = binascii.crc_hqx((tag and tag[1] or key).encode(), 0) % 16384
    return next(shard for shard, slots in enumerate(RANGES) if slot in slots)


def keys_on(shard: int, total: int) -> list[str]:
    names = (f"key:{i}" for i in itertools.count())
    return list(itertools.islice((key for key in names if shard_of(key) == shard), total))


def mset(values: dict[str, bytes]) -> list[Word]:
    return ["MSET", *(word for key in values for word in (key.encode(), values[key]))]


# Two keys, in different slots, on each shard.
(A, A2), (B, B2), (C, C2) = (keys_on(shard, 2) for shard in range(3))


@dataclass
class Shards:
    servers: list[Server]
    proxy: Proxy


def start_servers(lab: Lab, fabric: Fabric = LOCAL, apart: bool = False) -> list[Server]:
    servers = [lab.server("--slots", f"{slots[0]}-{slots[-1]}", fabric=fabric, lease_ms=400,
                          host=lab.network.add_host() if apart else None, wait=False)
               for slots in RANGES]
    for server in servers:
        server.wait_ready()
    return servers


@pytest.fixture
def shards(shared: Shared, request: pytest.FixtureRequest) -> Shards:
    def start(lab: Lab) -> Shards:
        servers = start_servers(lab)
        proxy = lab.proxy(servers[::-1])  # their order must not matter
        proxy.wait_attached()
        return Shards(servers, proxy)

    started = shared.borrow(request, "shards", start)
    assert started.proxy.ask("FLUSHALL") == "OK"
    return started


def test_keys_land_where_redis_cluster_puts_them(shards: Shards) -> None:
    assert [shard_of(key) for key in ("bar", "user1", "foo")] == [0, 1, 2]  # 5061, 8106, 12182
    keys = [f"k{i}" for i in range(30)] + ["", "{bar}x", "x{foo}{bar}", "{}foo", "{{bar}}", "{foo"]
    assert set(shards.proxy.connect().batch(("SET", key, "v") for key in keys)) == {"OK"}
    for shard, server in enumerate(shards.servers):
        assert set(server.ask("KEYS", "*")) == {k.encode() for k in keys if shard_of(k) == shard}


def test_a_server_refuses_keys_that_it_does_not_own(shards: Shards) -> None:
    client = shards.servers[0].connect()
    for command in [f"GET {B}", f"SET {B} 1", f"MSET {A} 1 {B} 1", f"RENAME {A} {B}",
                    f"EVAL return 1 {B}", f"EVAL redis.call('SET','{B}',1) 0"]:
        assert "slot" in client(*command.split()).text, command
    assert client("DBSIZE") == 0


@pytest.mark.fabrics("local", "srd")
def test_every_shard_is_read_one_sided(lab: Lab, fabric: Fabric) -> None:
    proxy = lab.proxy(start_servers(lab, fabric))
    values = {key: value_of(key, size) for key, size in
              {A: 10, B: 10, C: 10, A2: LARGE, B2: LARGE, C2: LARGE}.items()}
    client = proxy.connect()
    assert client(*mset(values)) == "OK"

    def read() -> None:
        assert same(client.batch(("GET", key) for key in values), list(values.values()))
        assert same(client("MGET", *values), list(values.values()))

    assert proxy.measure(read, lambda: proxy.warm(*values))["one_sided_gets"] == 12
    info = proxy.info("stele")
    for shard, slots in enumerate(RANGES):
        line = info.fields(f"server{shard}")
        assert (line["fabric"], line["slots"]) == (fabric.name, f"{slots[0]}-{slots[-1]}")


@pytest.mark.parametrize("protocol", [2, 3])
def test_split_commands_answer_as_one_redis_does(shards: Shards, redis: Node,
                                                 protocol: int) -> None:
    script = [
        f"MSET {C} 1 {A} 2 {B} 3 {A2} 4 {C} 5", f"MGET {B} {C} none {A} {C} {A2}", f"LPUSH {B2} x",
        f"MGET {B2} {A} {C2}", f"EXISTS {A} {A} {B} {C2}", f"TOUCH {A} {B} {C2}", "DBSIZE",
        f"MSET {A} 1 {B}", f"MGET {A} {B}", f"GET {A}", f"INCR {B}", f"GET {B}", f"GET {C}",
        f"DEL {A} {A} {B} {C2}", f"MGET {A} {B} {C}", "SELECT 3", f"MSET {A} a {B} b {C} c",
        "SWAPDB 0 3", f"MGET {A} {B} {C}", f"UNLINK {A2} {B2} {C}", "RANDOMKEY", "SELECT 0",
        "DBSIZE", "FLUSHDB nonsense", "FLUSHDB", "DBSIZE", f"SET {B} 1", "RANDOMKEY", "KEYS *",
        "FLUSHALL", "KEYS *", "SCAN x", "SCAN 0 COUNT 0", "PING", "ECHO e",
    ]
    ours, theirs = shards.proxy.connect(protocol), redis.connect(protocol)
    assert ours.batch(script) == theirs.batch(script)
    for command in script:
        assert ours.raw(*command.split()) == theirs.raw(*command.split()), command


def test_scan_keys_and_info_cover_all_shards(shards: Shards) -> None:
    client, keys = shards.proxy.connect(), {b"k%d" % i for i in range(500)}
    client.batch(("SET", key, "v", "EX", 1000) for key in keys)
    assert sorted(client("KEYS", "*")) == sorted(keys)
    cursor, found = b"0", set()
    while True:
        cursor, some = client("SCAN", cursor, "COUNT", 40)
        assert 0 <= int(cursor) < 1 << 64
        found.update(some)
        if cursor == b"0":
            break
    assert found == keys
    info, parts = client.info(), [server.info() for server in shards.servers]
    assert (info.fields("db0")["keys"], info.fields("db0")["expires"]) == ("500", "500")
    assert info.number("maxmemory") == sum(part.number("maxmemory") for part in parts)
    assert info.number("used_memory") > max(part.number("used_memory") for part in parts)
    assert (info["redis_mode"], info["role"]) == ("standalone", "master")


def test_other_commands_that_span_shards_are_refused(shards: Shards) -> None:
    client = shards.proxy.connect()
    assert client("SET", A, "v") == "OK"
    for command in [f"RENAME {A} {B}", f"COPY {A} {B}", f"MSETNX {A2} 1 {B} 1", f"SUNION {B} {C}",
                    f"BLPOP {B} {C} 0", f"ZUNIONSTORE {B} 1 {C}", f"EVAL return 2 {A} {B}"]:
        assert client(*command.split()) == CROSSSLOT, command
    assert client.batch([f"RENAME {A} {A2}", "KEYS *"]) == ["OK", [A2.encode()]]
    assert client.batch([f"WATCH {A} {B}", "PING"]) == [CROSSSLOT, "PONG"]


def test_a_transaction_runs_on_one_shard_or_not_at_all(shards: Shards) -> None:
    client, other = shards.proxy.connect(), shards.proxy.connect()
    for first, second in (A, A2), (B, B2), (C, C2):
        assert client.batch(["MULTI", "PING", f"SET {first} 1", f"INCR {second}", "EXEC"])[-1] \
            == ["PONG", "OK", 1]
        assert client.batch([f"WATCH {first}", f"GET {A}", f"GET {C}"])[0] == "OK"
        assert other("SET", first, 2) == "OK"
        assert client.batch(["MULTI", f"DEL {second}", "EXEC"])[-1] is None
    for commands in [["MULTI", f"DEL {B}", f"DEL {C}"], ["MULTI", f"DEL {B} {C}"],
                     [f"WATCH {B}", "MULTI", f"DEL {C}"], ["MULTI", "FLUSHALL"]]:
        replies = client.batch([*commands, "EXEC"])
        assert CROSSSLOT in replies and isinstance(replies[-1], Error), commands
        assert client("EXISTS", B, C) == 2


def test_scripts_are_loaded_on_every_shard(shards: Shards) -> None:
    client = shards.proxy.connect()
    sha = client("SCRIPT", "LOAD", "return redis.call('INCR', KEYS[1])")
    assert [client("EVALSHA", sha, 1, key) for key in (A, B, C)] == [1, 1, 1]
    assert "slot" in client("EVAL", f"return redis.call('GET', '{B}')", 1, A).text
    assert client("SCRIPT", "EXISTS", sha, "0" * 40) == [1, 0]
    assert shards.servers[1].ask("SCRIPT", "FLUSH") == "OK"
    assert client("SCRIPT", "EXISTS", sha) == [0], "so that a client loads it again"
    assert client("SCRIPT", "FLUSH") == "OK"
    assert all(client("EVALSHA", sha, 1, key).text.startswith("NOSCRIPT") for key in (A, B, C))


def test_pubsub_and_blocking_work_whatever_the_name_hashes_to(shards: Shards) -> None:
    listener, blocked, client = (shards.proxy.connect(protocol) for protocol in (3, 2, 2))
    for name in A, B, C:
        assert listener("SUBSCRIBE", name)[0] == b"subscribe"
        assert client("PUBLISH", name, "m") == 1
        assert listener.read() == [b"message", name.encode(), b"m"]
        assert listener("LLEN", name) == 0  # RESP3 allows commands beside a subscription
        blocked.send("BLPOP", name, 0)
        assert client("RPUSH", name, "j") == 1
        assert blocked.read() == [name.encode(), b"j"]
    assert shards.servers[0].ask("PUBSUB", "NUMSUB", C) == [C.encode(), 1]


def test_a_lost_shard_fails_its_own_keys_only(shards: Shards) -> None:
    client = shards.proxy.connect()
    assert client("MSET", A, "a", B, "b", C, "c") == "OK"
    shards.proxy.warm(A, B, C)
    shards.servers[1].kill()
    eventually(lambda: isinstance(client("GET", B), Error), "the shard's keys fail", within=5)
    replies = client.batch([f"GET {A}", f"GET {B}", f"SET {C} new", f"SET {B} new", f"GET {C}",
                            f"MGET {A} {B}", "DBSIZE", f"MGET {A} {C}"])
    assert ["error" if isinstance(reply, Error) else reply for reply in replies] \
        == [b"a", "error", "OK", "error", b"new", "error", "error", [b"a", b"new"]]
    assert client("PING") == "PONG" and client.info().fields("db0")["keys"] == "2"
    shards.proxy.warm(A, C)
    shards.servers[1].start()
    eventually(lambda: client("SET", B, "back") == "OK", "the shard is back", within=3)
    shards.proxy.warm(A, B, C)


def test_a_gap_is_named_and_only_its_keys_fail(lab: Lab, shards: Shards) -> None:
    proxy = lab.proxy([shards.servers[0], shards.servers[2]], wait=False)
    proxy.wait_for_log("5461-10922")
    eventually(lambda: proxy.ask("MSET", A, 1, C, 1) == "OK", "the other slots are served")
    assert "slot" in proxy.ask("GET", B).text


def test_an_overlap_is_named_and_its_keys_go_to_neither(lab: Lab, shards: Shards) -> None:
    rival = lab.server("--slots", "5461-10922", lease_ms=50)
    proxy = lab.proxy([*shards.servers, rival], wait=False)
    proxy.wait_for_log("5461-10922")
    eventually(lambda: proxy.ask("MSET", A, 1, C, 1) == "OK", "the other slots are served")
    assert "slot" in proxy.ask("SET", B, 1).text


def test_three_servers_and_two_proxies_on_separate_hosts(lab: Lab) -> None:
    servers = start_servers(lab, FABRICS["tcp"], apart=True)
    proxies = [lab.proxy(servers, "--server-timeout-ms", round(seconds(1000)), "--read-timeout-ms",
                         round(seconds(200)), host=lab.network.add_host(), wait=False)
               for _ in range(2)]
    for proxy in proxies:
        proxy.wait_attached()
        assert {proxy.info("stele").fields(f"server{i}")["fabric"] for i in range(3)} == {"tcp"}
    keys = [key for shard in range(3) for key in keys_on(shard, 4)]
    for version, (writer, reader) in enumerate([proxies, proxies[::-1]] * 2):
        values = [value_of((key, version), 10 + i % 2 * LARGE) for i, key in enumerate(keys)]
        assert writer.ask(*mset(dict(zip(keys, values)))) == "OK"
        assert same(reader.ask("MGET", *keys), values)
        for proxy in proxies:
            proxy.warm(*keys)

    assert servers[2].host
    lab.network.cut(servers[2].host)
    for proxy in proxies:
        waiting = proxy.connect()
        waiting.send("GET", C)
        assert proxy.ask("MSET", A, "a", B, "b") == "OK"
        proxy.warm(A, B)
        assert isinstance(waiting.read(), Error)
    lab.network.heal(servers[2].host)
    for proxy in proxies:
        eventually(lambda: same(proxy.ask("GET", C), values[keys.index(C)]), "the shard is back")
        proxy.warm(*keys)


def test_a_name_is_resolved_again_when_its_server_moves(lab: Lab) -> None:
    def point_at(server: Server) -> None:
        with hosts.open("r+") as file:  # in place, and never empty
            file.write(f"{server.ip} cache.test\n")

    first = lab.server(host=lab.network.add_host(), fabric=NONE, lease_ms=50)
    second = lab.server(host=lab.network.add_host(), fabric=NONE, lease_ms=50, port=first.port)
    assert first.ask("SET", "k", "first") == second.ask("SET", "k", "second") == "OK"
    hosts, home = lab.folder / "hosts", lab.network.add_host()
    hosts.touch()
    point_at(first)
    home.prefix += ["unshare", "--mount", "sh", "-c",
                    f'mount --bind "{hosts}" /etc/hosts && exec "$@"', "sh"]
    proxy = lab.proxy(f"cache.test:{first.port}", fabric=NONE, host=home)
    assert proxy.ask("GET", "k") == b"first"
    point_at(second)
    first.stop()
    eventually(lambda: proxy.ask("GET", "k") == b"second", "the proxy follows the name")
