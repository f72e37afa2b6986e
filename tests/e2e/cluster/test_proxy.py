"""What a proxy's clients see of handovers and moves. Each test starts with two shards."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import (KIB, Client, Cluster, Error, Lab, Proxy, Push, Shared, eventually, meanwhile,
                     numbered, pipeline, same)
from harness.cluster import slot_of, slots_in


@dataclass
class Front:
    cluster: Cluster
    proxy: Proxy

    def hand_over(self, key: str) -> None:
        self.cluster.run("failover", self.cluster.shard_of(key))

    def rebalance(self, shards: int) -> None:
        self.cluster.run("rebalance", "--shards", shards)


def start(lab: Lab) -> Front:
    cluster = Cluster(lab, shards=2, spares=2, failover_ms=10_000)
    return Front(cluster, cluster.add_proxy("--threads", 2, seeds=cluster.spares()[:1]))


@pytest.fixture
def front(shared: Shared, request: pytest.FixtureRequest) -> Front:
    made = shared.borrow(request, "cluster", start)
    if made.proxy.info("stele")["cluster_shards"] != "2":
        made.rebalance(2)
    assert made.proxy.ask("FLUSHALL") == "OK"
    return made


def blocked_clients(proxy: Proxy) -> int:
    return proxy.info("clients").number("blocked_clients")


TAGS = [f"{{{n}}}" for n in range(12)]  # on every shard, however many there are
Work = Callable[[Client, int], None]


def count_in_a_pipeline(client: Client, turn: int) -> None:
    commands = [(name, f"count{tag}") for _ in range(5) for tag in TAGS for name in ("INCR", "GET")]
    numbers = [5 * turn + n for n in range(1, 6) for _ in TAGS]
    assert client.batch(commands) == [each for n in numbers for each in (n, b"%d" % n)]


def split_commands(client: Client, turn: int) -> None:
    keys = [f"split{tag}" for tag in TAGS]
    values = [f"{key}:{turn}".encode() for key in keys]
    pairs = [word for key, value in zip(keys, values) for word in (key.encode(), value)]
    assert client.batch([("MSET", *pairs), ("MGET", *keys), ("PING",), ("DEL", *keys),
                         ("EXISTS", *keys)]) == ["OK", values, "PONG", len(keys), 0]


def scripts_in_two_databases(client: Client, turn: int) -> None:
    commands = [command for db in (1, 2) for tag in TAGS[:4] for command in (
        f"SELECT {db}", f"EVAL return(redis.call('INCR',KEYS[1])) 1 script{tag}")]
    assert client.batch(commands) == ["OK", turn + 1] * 8


def transactions(client: Client, turn: int) -> None:
    for tag in TAGS[:6]:
        commands = ["MULTI", f"INCR a{tag}", f"INCR b{tag}", "EXEC"]
        replies = client.batch(commands) if turn % 2 else [client(*c.split()) for c in commands]
        assert replies == ["OK", "QUEUED", "QUEUED", [turn + 1, turn + 1]]


def optimistic_updates(client: Client, turn: int) -> None:
    for key in (f"watched{tag}" for tag in TAGS[:6]):
        done = None
        while done is None:
            assert client.batch([("WATCH", key), ("GET", key)]) == [
                "OK", b"%d" % turn if turn else None]
            *queued, done = client.batch(["MULTI", ("SET", key, turn + 1), "EXEC"])
            assert queued == ["OK", "QUEUED"] and done in (None, ["OK"])


def large_values(client: Client, turn: int) -> None:
    key = f"large{TAGS[turn % 6]}"
    value = numbered(key, turn, 600 * KIB)
    assert same(client.batch([("SET", key, value), ("GET", key)]), ["OK", value])


def writes_without_replies(client: Client, turn: int) -> None:
    keys = [f"quiet{tag}" for tag in TAGS[:6]]
    client.write(pipeline("CLIENT REPLY OFF", *[("INCR", key) for key in keys], "CLIENT REPLY ON"))
    assert client.read() == "OK"
    assert client("MGET", *keys) == [b"%d" % (turn + 1)] * len(keys)


def blocking_pops(client: Client, turn: int) -> None:
    for key in (f"jobs{tag}" for tag in TAGS[:6]):
        assert client.batch([("RPUSH", key, turn), ("BLPOP", key, 0)]) == [
            1, [key.encode(), b"%d" % turn]]


def reads_of_every_shard(client: Client, turn: int) -> None:
    assert client("SELECT", 3) == "OK"
    assert client.batch([("SET", f"key{turn}", 1), "DBSIZE", ("SET", f"more{turn}", 1)]) == [
        "OK", 2 * turn + 1, "OK"]


@pytest.mark.threads
def test_handovers_and_moves_under_load_go_unnoticed(front: Front) -> None:
    works: list[Work] = [
        count_in_a_pipeline, count_in_a_pipeline, split_commands, scripts_in_two_databases,
        transactions, optimistic_updates, large_values, writes_without_replies, blocking_pops,
        reads_of_every_shard]
    turns = [0] * len(works)
    failed = threading.Event()

    def step_of(index: int) -> Callable[[], None]:
        client = front.proxy.connect()
        assert client("SELECT", 4 + index) == "OK"

        def step() -> None:
            try:
                works[index](client, turns[index])
            except BaseException:
                failed.set()
                raise
            turns[index] += 1

        return step

    def all_go_on() -> None:
        before = list(turns)
        eventually(lambda: failed.is_set() or all(map(int.__gt__, turns, before)), "all go on")

    with meanwhile(*map(step_of, range(len(works))), pause=0.001):
        for words in ["failover 0", "rebalance --shards 3", "failover 2", "failover 1",
                      "rebalance --shards 1", "failover 0", "rebalance --shards 2"]:
            all_go_on()
            front.cluster.run(*words.split())
        all_go_on()
    assert "unreachable" not in front.proxy.log()
    front.proxy.wait_attached()
    front.proxy.warm(*[f"count{tag}" for tag in TAGS], db=4)


def test_open_transactions_and_blocked_clients_follow_a_handover(front: Front) -> None:
    proxy = front.proxy
    plain, doomed, mixed, taker, muted = (proxy.connect() for _ in range(5))
    watcher, undecided = proxy.connect(protocol=3), proxy.connect()
    assert plain.batch(["SELECT 1", "MULTI", "INCR {k}n"]) == ["OK", "OK", "QUEUED"]
    assert isinstance(doomed.batch(["MULTI", "INCR {k}n", "INCR"])[2], Error)
    assert mixed.batch(["MULTI", "SET {k}m 1", "CLIENT INFO"]) == ["OK", "QUEUED", "QUEUED"]
    assert watcher.batch(["WATCH k", "MULTI", "SET k lost"]) == ["OK", "OK", "QUEUED"]
    assert undecided("WATCH", "k") == "OK"
    muted.write(pipeline("CLIENT REPLY OFF", "INCR {k}quiet"))
    taker.write(pipeline("BLPOP {k}jobs 0", "INCR {k}taken"))
    eventually(lambda: blocked_clients(proxy) == 1, "it blocks")

    front.hand_over("k")
    assert plain.batch(["INCR {k}n", "EXEC"]) == ["QUEUED", [1, 2]]
    assert doomed("EXEC").text.startswith("EXECABORT")
    assert [type(reply) for reply in mixed("EXEC")] == [str, bytes]
    assert watcher.raw("EXEC") == b"_\r\n"
    assert undecided.batch(["GET k", "MULTI", "GET k"]) == [None, "OK", "QUEUED"]
    assert undecided.raw("EXEC") == b"*-1\r\n"
    assert undecided.batch(["WATCH k", "MULTI", "GET {k}n", "EXEC"])[-1] == [None]
    muted.write(pipeline("INCR {k}quiet", "CLIENT REPLY ON", "GET {k}quiet"))
    assert [muted.read(), muted.read()] == ["OK", b"2"]
    assert not taker.has_input()
    assert proxy.ask("RPUSH", "{k}jobs", "job") == 1
    assert [taker.read(), taker.read()] == [[b"{k}jobs", b"job"], 1]


def test_state_and_scans_across_a_move(front: Front) -> None:
    proxy, cluster = front.proxy, front.cluster
    keys = {f"key{n}".encode() for n in range(300)}
    front.rebalance(3)
    # Shard 2 is about to be dissolved, with its first slots going one way and its last the other.
    slots = slots_in(cluster.record(2)["slots"])
    there = sorted((key for key in map(bytes.decode, keys) if slot_of(key) in slots), key=slot_of)
    moving, staying = [there[0], there[-1]], cluster.key_in(0)

    scanner, parted, whole, kept, lost, taker = (proxy.connect() for _ in range(6))
    assert set(scanner.batch(("SET", key, 1) for key in keys)) == {"OK"}
    cursor, seen = scanner("SCAN", 0, "COUNT", 50)
    while len(seen) < 150:
        cursor, more = scanner("SCAN", cursor, "COUNT", 50)
        seen += more
    assert parted.batch(["MULTI", *[("INCR", key) for key in moving]])[1:] == ["QUEUED"] * 2
    assert whole.batch(["MULTI", ("GET", moving[0])]) == ["OK", "QUEUED"]
    assert kept("WATCH", staying) == lost("WATCH", moving[0]) == "OK"
    taker.send("BLPOP", f"{{{moving[1]}}}jobs", 0)
    eventually(lambda: blocked_clients(proxy) == 1, "it blocks")

    front.rebalance(2)
    assert cluster.shard_of(moving[0]) != cluster.shard_of(moving[1])
    while cursor != b"0":
        cursor, more = scanner("SCAN", cursor, "COUNT", 50)
        seen += more
    assert set(seen) == keys
    assert parted("EXEC").text.startswith("EXECABORT")
    assert whole.batch([("INCR", moving[0]), "EXEC"]) == ["QUEUED", [b"1", 2]]
    assert kept.batch(["MULTI", ("SET", staying, 5), "EXEC"])[-1] == ["OK"]
    assert lost.batch(["MULTI", ("SET", moving[0], 5), "EXEC"])[-1] is None
    assert proxy.ask("RPUSH", f"{{{moving[1]}}}jobs", "job") == 1
    assert taker.read()[1] == b"job"
    assert proxy.ask("MGET", *moving) == [b"2", b"1"]


def test_listeners_are_closed_rather_than_miss_a_primary(front: Front) -> None:
    def listeners() -> list[Client]:
        subscriber, tracker, monitor = (front.proxy.connect(protocol=3) for _ in range(3))
        assert subscriber("SUBSCRIBE", "news") == Push([b"subscribe", b"news", 1])
        assert tracker("CLIENT", "TRACKING", "ON", "BCAST") == "OK"
        for tag in TAGS:
            script = "return redis.call('PUBLISH', 'news', KEYS[1])"
            assert front.proxy.ask("EVAL", script, 1, tag) == 1
            assert subscriber.read() == Push([b"message", b"news", tag.encode()])
        assert front.proxy.ask("PUBLISH", "news", "plain") == 1
        assert subscriber.read()[2] == b"plain"
        assert monitor("MONITOR") == "OK"
        return [subscriber, tracker, monitor]

    with front.proxy.connect(protocol=3) as client:
        assert client.batch(["WATCH k", "GET k", "CLIENT TRACKING ON", "RESET", "PING"]) == [
            "OK", None, "OK", "RESET", "PONG"]
    with front.proxy.connect() as client:
        client("SUBSCRIBE", "other")
        assert all(client("GET", tag).text.startswith("ERR Can't execute 'get'") for tag in TAGS)
    changes: list[Callable[[], None]] = [lambda: front.hand_over("k"), lambda: front.rebalance(3)]
    for change in changes:
        clients = listeners()
        change()
        for client in clients:
            client.read_to_end()
    listeners()


def test_users_and_pauses_hold_at_new_primaries(front: Front) -> None:
    proxy = front.proxy
    admin, reader, writer = (proxy.connect() for _ in range(3))
    assert admin("ACL", "SETUSER", "reader", "on", ">secret", "~*", "+get", "+mget") == "OK"
    assert reader("AUTH", "reader", "secret") == "OK"
    front.hand_over("k")
    front.rebalance(3)
    assert reader("MGET", *TAGS) == [None] * len(TAGS)
    assert all(reader("SET", tag, 1).text.startswith("NOPERM") for tag in TAGS)
    assert proxy.ask("AUTH", "reader", "secret") == "OK"
    assert admin("ACL", "DELUSER", "reader") == 1
    reader.read_to_end()

    assert admin("CLIENT", "PAUSE", 60_000, "WRITE") == "OK"
    writer.send("SET", front.cluster.key_in(2), 1)
    eventually(lambda: blocked_clients(proxy) == 1, "it is held")
    assert admin("DBSIZE") == 0
    assert admin("CLIENT", "UNPAUSE") == writer.read() == "OK"


def test_info_wait_and_snapshots_cover_the_shards_that_have_slots(
        front: Front, lab: Lab, tmp_path: Path) -> None:
    proxy, cluster = front.proxy, front.cluster
    cluster.wait_healthy()
    proxy.wait_attached()
    info = proxy.info()
    assert (info["role"], info["connected_slaves"], info["cluster_enabled"]) == ("master", "1", "0")
    assert (info["cluster_shards"], info["cluster_state"]) == ("2", "ok")
    assert "server2" not in info and "slave1" not in info
    for shard in 0, 1:
        line, record = info.fields(f"server{shard}"), cluster.record(shard)
        assert (line["address"], line["copies"], line["epoch"], line["slots"]) == (
            cluster.primary_of(shard).address, "2", str(record["epoch"]),
            record["slots"].replace(",", "+"))

    with proxy.connect() as client:
        assert client.batch([("MSET", *[word for tag in TAGS for word in (tag, tag)]),
                             "WAIT 1 0", "WAIT 2 30"]) == ["OK", 1, 1]
        assert client("WAIT", 1, -1) == Error("ERR timeout is negative")
        assert client.batch(["WATCH k", "WAIT 2 1", "MULTI", "WAIT 2 0", "EXEC"]) == [
            "OK", 1, "OK", "QUEUED", [1]]
        client.send("WAIT", 2, 0)
        eventually(lambda: blocked_clients(proxy) == 1, "it blocks")
    eventually(lambda: blocked_clients(proxy) == 0, "it is dropped")
    done = lab.run("redis-cli", "-h", proxy.ip, "-p", proxy.port, "--rdb", tmp_path / "dump.rdb")
    assert done.returncode == 0
    assert lab.redis("--dir", tmp_path).ask("MGET", *TAGS) == [tag.encode() for tag in TAGS]


def test_transactions_with_replies_off_find_their_shards(front: Front) -> None:
    client = front.proxy.connect()
    keys = [f"muted{tag}" for tag in TAGS]
    transactions = [command for key in keys for command in ("MULTI", f"INCR {key}", "EXEC")]
    client.write(pipeline("CLIENT REPLY OFF", *transactions))
    eventually(lambda: front.proxy.ask("MGET", *keys) == [b"1"] * len(keys), "all have run")
    front.hand_over(keys[-1])
    client.write(pipeline(*transactions, "CLIENT REPLY ON"))
    assert client.read() == "OK"
    assert client("MGET", *keys) == [b"2"] * len(keys)
