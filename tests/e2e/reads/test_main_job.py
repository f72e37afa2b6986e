"""The main job, on every fabric: warm GETs are one-sided, never stale, and survive restarts."""

import itertools
import random
import time
from collections.abc import Callable

import pytest

from harness import (KIB, LARGE, MIB, Client, Error, Fabric, Lab, Proxy, Stack, count, eventually,
                     meanwhile, number_in, numbered, same, value_of)

SMALL_SIZES = [0, 1, 7, 8, 9, 256, 4 * KIB, LARGE - 1]
LARGE_SIZES = [LARGE, 64 * KIB + 1, MIB, 4 * MIB + 3, 20 * MIB]


def test_both_programs_name_the_fabric_in_use(fabric_stele: Stack, fabric: Fabric) -> None:
    proxy, server = fabric_stele.proxy.info("stele"), fabric_stele.server.info("stele")
    assert proxy["fabric"] == proxy.fields("server0")["fabric"] == server["fabrics"] == fabric.name
    assert proxy.number("fake_device") == server.number("fake_device") == fabric.fake
    for node in fabric_stele.proxy, fabric_stele.server:
        assert fabric.name in node.log()
        assert ("fake" in node.log()) == fabric.fake


def test_warm_gets_of_every_size_are_one_sided_and_stay_so(fabric_stele: Stack) -> None:
    proxy, server = fabric_stele.other_proxy, fabric_stele.server
    client, direct = proxy.connect(), server.connect()
    values = {f"size:{size}": value_of(size, size) for size in SMALL_SIZES + LARGE_SIZES}

    def read_all() -> None:
        before, ran_before = client.info("stele"), direct.info("stats")
        for key, value in values.items():
            for _ in range(count(150) if len(value) < LARGE else 1):
                assert same(client("GET", key), value), key
        ran = direct.info("stats").since(ran_before)["total_commands_processed"] - 1  # our INFO
        rounds.append((client.info("stele").since(before), ran))

    def undisturbed() -> bool:
        rounds.clear()
        for key, value in values.items():
            assert client("SET", key, value) == "OK"
        with proxy.counting() as overall:
            for key, value in values.items():
                assert same(client("GET", key), value), key
            read_all()
            time.sleep(3 * server.lease_seconds)
            read_all()
        return overall["fallback_lease"] == overall["fallback_read_timeout"] == 0

    rounds: list[tuple[dict[str, int], int]] = []
    assert any(undisturbed() for _ in range(3)), "the lease keeps running out"
    gets = count(150) * len(SMALL_SIZES) + len(LARGE_SIZES)
    for grown, ran in rounds:
        assert grown["one_sided_gets"] + grown["fallback_gets"] == gets
        assert ran == grown["fallback_gets"]
        if fabric_stele.fabric.fails_reads:
            assert grown["one_sided_gets"] >= 0.99 * gets
            assert grown["fallback_gets"] <= 2 * grown["fallback_read_error"]
        else:
            assert grown["one_sided_gets"] == gets


def test_a_large_value_crosses_the_fabric_from_its_first_read(fabric_stele: Stack) -> None:
    client, value = fabric_stele.other_proxy.connect(), value_of("first", 3 * MIB)

    def read() -> None:
        assert same(client("GET", "k"), value)

    grown = fabric_stele.other_proxy.measure(read, prepare=lambda: client("SET", "k", value))
    assert (grown["one_sided_gets"], grown["fallback_gets"]) == (1, 0)
    assert grown["fabric_read_bytes"] >= len(value)


@pytest.mark.fabrics("local", "shm", "efa", "srd", "efa-direct", "verbs")
def test_a_stopped_server_is_read_until_the_lease_runs_out(fabric_stele: Stack) -> None:
    proxy, server = fabric_stele.proxy, fabric_stele.server
    client = proxy.connect()
    assert client("SET", "k", "v") == "OK"

    def answered_while_stopped() -> bool:
        server.thaw()
        proxy.warm("k")
        server.freeze()
        client.send("GET", "k")
        if not (answered := client.has_input(within=server.lease_seconds)):
            server.thaw()
        assert client.read() == b"v"
        return answered

    # An attempt fails if we are descheduled for the rest of the lease, or meet an injected fault.
    assert any(answered_while_stopped() for _ in range(4))
    time.sleep(server.lease_seconds)
    with proxy.counting() as grown:
        client.send("GET", "k")
        assert not client.has_input(within=0.2)
        assert proxy.info("stele")["lease_state"] == "expired"
        server.thaw()
        assert client.read() == b"v"
    assert (grown["fallback_lease"], grown["one_sided_gets"]) == (1, 0)
    proxy.warm("k")
    assert proxy.info("stele")["lease_state"] == "valid"


# Each changes what GET k answers. Key `other` holds a string and `members` a set.
CHANGES = [
    "SET k 54321", "SET k new XX GET", "SET k new KEEPTTL", "SETEX k 100 new", "GETSET k new",
    "PSETEX k 100000 new", "MSET other 1 k new", "APPEND k 0", "SETRANGE k 1 x", "SETBIT k 7 0",
    "BITOP NOT k other", "GETDEL k", "DEL k", "UNLINK k", "RENAME k away", "RENAMENX k away",
    "RENAME other k", "RENAME members k", "COPY other k REPLACE", "MOVE k 1", "SWAPDB 0 1",
    "FLUSHDB", "FLUSHDB ASYNC", "FLUSHALL", "FLUSHALL ASYNC", "EXPIRE k -1", "PEXPIREAT k 1",
    "GETEX k PXAT 1", "SET k new PXAT 1", "SUNIONSTORE k members", "SINTERSTORE k members nothing",
    "ZUNIONSTORE k 1 members", "DEL k; LPUSH k x", "SELECT 1; SET k new; COPY k k DB 0 REPLACE",
    "MULTI; SET k new; EXEC", "EVAL return(redis.call('APPEND',KEYS[1],'0')) 1 k",
]
CHANGES_OF_A_NUMBER = ["INCR k", "DECR k", "INCRBY k 2", "DECRBY k 2", "INCRBYFLOAT k 0.5"]


@pytest.mark.parametrize("size", [5, LARGE], ids=["small", "large"])
def test_no_change_leaves_another_proxy_with_the_old_value(fabric_stele: Stack, size: int) -> None:
    reader, writer = fabric_stele.proxy.connect(), fabric_stele.other_proxy.connect()
    direct, old = fabric_stele.server.connect(), b"1" * size
    for change in CHANGES + (CHANGES_OF_A_NUMBER if size == 5 else []):
        writer.batch(["SELECT 0", "FLUSHALL", ("MSET", "k", old, "other", "o"), "SADD members m"])
        fabric_stele.proxy.warm("k", "k", "k")
        replies = writer.batch(change.split(";"))
        assert not any(isinstance(reply, Error) for reply in replies), (change, replies)
        seen = reader("GET", "k")
        assert not same(seen, old), change
        assert same(seen, direct("GET", "k")), change


def test_a_warm_key_expires_on_time(fabric_stele: Stack) -> None:
    reader, writer = fabric_stele.proxy.connect(), fabric_stele.other_proxy.connect()
    writer.batch(["SET shortened v EX 100", "SET given v", "SET persisted v EX 100"])
    fabric_stele.proxy.warm("shortened", "given", "persisted")
    writer.batch(["PEXPIRE shortened 150", "GETEX given PX 150", "SET born v PX 150", "MULTI",
                  "PEXPIRE persisted 150", "PERSIST persisted", "EXEC"])
    over = time.monotonic() + 0.152
    while time.monotonic() < over:
        reader.batch(["GET shortened", "GET given", "GET born", "GET persisted"])
    for key in "shortened", "given", "born":
        assert reader("GET", key) is None, key
    assert reader("GET", "persisted") == b"v"


@pytest.mark.parametrize("size", [16, LARGE], ids=["small", "large"])
def test_a_pipeline_takes_effect_in_the_order_sent(fabric_stele: Stack, size: int) -> None:
    client = fabric_stele.proxy.connect()
    for turn in range(count(20)):
        first, second, third = (numbered("k", 3 * turn + i, size) for i in range(3))
        assert client("SET", "k", first) == "OK"
        if turn % 2:
            fabric_stele.proxy.warm("k")
        assert same(client.batch(["GET k", ("SET", "k", second)]), [first, "OK"])
        if turn % 4 < 2:
            fabric_stele.proxy.warm("k")
        assert same(client.batch([("SET", "k", third), "GET k"]), ["OK", third])


def race(stack: Stack, write: Callable[[Client, int], object],
         check: Callable[[Client], None]) -> None:
    """Checks at one proxy while another writes, until reads were both accepted and refused."""
    reader, writer = stack.proxy.connect(), stack.other_proxy.connect()
    numbers, pauses = itertools.count(), random.Random(1)

    def write_next() -> None:
        write(writer, next(numbers))
        time.sleep(pauses.choice([0, 0, 0.001, 0.004]))

    def raced_enough() -> bool:
        for _ in range(count(200)):
            check(reader)
        grown = reader.info("stele").since(before)
        repeated = grown["fabric_reads"] - grown["one_sided_gets"]
        return grown["one_sided_gets"] >= count(100) and repeated >= count(100)

    write_next()
    before = reader.info("stele")
    with meanwhile(write_next):
        eventually(raced_enough, "one-sided reads that race with the writer")


@pytest.mark.parametrize("size", [16, LARGE], ids=["small", "large"])
def test_a_flag_is_never_ahead_of_the_data_written_before_it(fabric_stele: Stack,
                                                             size: int) -> None:
    def check(client: Client) -> None:
        flag, data = client.batch(["GET flag", "GET data"])
        assert number_in("data", data) >= int(flag)

    race(fabric_stele, lambda client, n: client.batch(
        [("SET", "data", numbered("data", n, size)), ("SET", "flag", n)]), check)


def test_a_counter_never_falls(fabric_stele: Stack) -> None:
    seen = [0]

    def check(client: Client) -> None:
        seen[:] = [seen[-1], *map(int, client.batch(["GET k"] * 4))]
        assert seen == sorted(seen)

    race(fabric_stele, lambda client, _: client("INCR", "k"), check)


@pytest.mark.parametrize("size", [16, LARGE], ids=["small", "large"])
def test_mget_never_sees_half_of_an_atomic_write(fabric_stele: Stack, size: int) -> None:
    script = "redis.call('SET', KEYS[1], ARGV[1]) redis.call('SET', KEYS[2], ARGV[2])"

    def write(client: Client, n: int) -> None:
        a, b = numbered("a", n, 16), numbered("b", n, size)
        if n % 3 == 0:
            assert client("MSET", "a", a, "b", b) == "OK"
        elif n % 3 == 1:
            replies = client.batch(["MULTI", ("SET", "a", a), ("SET", "b", b), "EXEC"])
            assert replies[-1] == ["OK", "OK"]
        else:
            assert client("EVAL", script, 2, "a", "b", a, b) is None

    def check(client: Client) -> None:
        if dice.random() < 0.3:  # leaves only one of the two with a current descriptor
            client("GET", dice.choice("ab"))
        a, b = client("MGET", "a", "b")
        assert number_in("a", a) == number_in("b", b)

    dice = random.Random(2)
    race(fabric_stele, write, check)


def test_writing_ten_times_maxmemory_gives_no_wrong_value(lab: Lab, fabric: Fabric) -> None:
    limit, largest = 8 * MIB, 600 * KIB
    stack = lab.stack("--maxmemory", limit, "--maxmemory-policy", "allkeys-lru", fabric=fabric,
                      proxy_flags=["--near-cache", "1mb"])
    writer, reader, dice = stack.proxy.connect(), stack.proxy.connect(), random.Random(3)
    acknowledged = {f"k{i}": 0 for i in range(1000)}
    keys, reads = list(acknowledged), random.Random(4)

    def read_some() -> None:
        floors = {key: acknowledged[key] for key in reads.sample(keys, 8)}
        for (key, floor), value in zip(floors.items(), reader.batch(f"GET {k}" for k in floors)):
            assert value is None or number_in(key, value) >= floor

    def write(total: int) -> None:
        while total > 0:
            key, size = dice.choice(keys), int(12 * (largest / 12) ** dice.random())
            value = numbered(key, acknowledged[key] + 1, size)
            stored, seen = writer.batch([("SET", key, value), ("GET", key)])
            assert stored == "OK" and (seen is None or same(seen, value))
            acknowledged[key] += 1
            total -= size

    with meanwhile(read_some, pause=0.004):
        write(3 * limit)
        resident = [node.status("VmRSS") for node in (stack.server, stack.proxy)]
        write(7 * limit)
    info = stack.server.info()
    assert info.number("used_memory") <= limit + 2 * largest
    assert info.number("evicted_keys") > 0
    assert stack.server.info("stele").number("slabs_reused") > 0
    assert stack.proxy.counter("one_sided_gets") > 0
    for node, before in zip((stack.server, stack.proxy), resident):
        assert node.sanitized or node.status("VmRSS") - before < 3 * limit, node.name


def proxies_of(stack: Stack) -> list[Proxy]:
    return [stack.proxy, stack.other_proxy]


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_restarted_server_is_read_afresh(fabric_stele: Stack, ending: str) -> None:
    server, clients = fabric_stele.server, [proxy.connect() for proxy in proxies_of(fabric_stele)]
    old, new = value_of("old", LARGE), value_of("new", LARGE)
    assert server.ask("MSET", "small", "old", "large", old, "gone", "old") == "OK"
    for proxy in proxies_of(fabric_stele):
        proxy.warm("small", "large", "large", "gone")
    getattr(server, ending)()
    server.start()
    assert server.ask("MSET", "small", "new", "large", new) == "OK"
    for proxy, client in zip(proxies_of(fabric_stele), clients):
        early = client("GET", "small")
        assert early == b"new" or isinstance(early, Error)
        proxy.wait_attached()
        assert same(client.batch(["GET small", "GET large", "GET gone"]), [b"new", new, None])
        proxy.warm("small", "large")
        assert proxy.info("stele")["fabric"] == fabric_stele.fabric.name


def test_a_killed_proxy_harms_nobody_and_its_session_ends(fabric_stele: Stack) -> None:
    survivor, victim = proxies_of(fabric_stele)
    server = fabric_stele.server
    assert server.ask("SET", "k", "old") == "OK"
    survivor.warm("k")
    victim.warm("k")
    victim.kill()
    assert survivor.ask("SET", "k", "new") == "OK"
    survivor.warm("k")
    eventually(lambda: server.info("stele").number("sessions") == 1, "the session lapses")
    victim.start()
    victim.warm("k")
    assert victim.ask("GET", "k") == survivor.ask("GET", "k") == b"new"
