"""What a replica, a joiner and the target of a move come to hold. Clients talk to the servers."""

from typing import Any

from differential.dataset import LIBRARY, assert_same, contents, fill, random_writes
from harness import (KIB, MIB, Client, Cluster, Error, Lab, Node, Server, Word, count, eventually,
                     meanwhile, value_of)

# So that a busy machine causes no failover.
PATIENT_MS = 5000


def hand_over(cluster: Cluster) -> Server:
    cluster.run("failover", 0)
    return cluster.wait_serving(0)


def pending_times(node: Node) -> dict[bytes, Any]:
    """When each consumer was last seen, which `contents` leaves out."""
    with node.connect(protocol=3) as client:
        keys = [key for key in client("KEYS", "*") if client("TYPE", key) == "stream"]
        return {key: [[each[b"seen-time"] for each in group[b"consumers"]]
                      for group in client("XINFO", "STREAM", key, "FULL")[b"groups"]]
                for key in keys}


def test_a_replica_has_the_effect_of_every_command(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=PATIENT_MS)
    primary = cluster.primary_of(0)
    ids = [member["id"] for member in cluster.record(0)["members"]]
    for seed in range(count(6)):
        with primary.connect() as client:
            for batch in random_writes(seed, 12):
                client.batch(batch)
        if seed == 0:
            fill(primary)
        # Keys that expire between the two readings would differ.
        primary.ask("EVAL", "for db = 0, 15 do redis.call('SELECT', db) for _, k in ipairs("
                    "redis.call('KEYS', '*')) do local t = redis.call('PTTL', k) if t >= 0 and "
                    "t < 100000 then redis.call('DEL', k) end end end", 0)
        before, seen = contents(primary), pending_times(primary)
        primary = hand_over(cluster)
        assert_same(contents(primary), before)
        assert pending_times(primary) == seen
    # Nobody was filled again, which would have hidden a difference.
    assert sorted(member["id"] for member in cluster.record(0)["members"]) == sorted(ids)


def test_an_edit_of_a_large_value_is_not_sent_whole(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=PATIENT_MS)
    primary = cluster.primary_of(0)
    fill(primary, large=10_000)
    edits: list[list[Word]] = [
        ["APPEND", "long", "x"], ["SETBIT", "bits", 3, 1], ["HINCRBYFLOAT", "hash:table", "f1", 2],
        ["LMOVE", "list:long", "list:long", "LEFT", "RIGHT"], ["SPOP", "set:table", 2],
        ["ZPOPMIN", "zset:tree"], ["XADD", "stream", "MAXLEN", "~", 3000, "*", "f", "v"],
        ["XREADGROUP", "GROUP", "g", "c", "COUNT", 1, "STREAMS", "stream", ">"],
        ["PEXPIRE", "hash:table", 10**9]]
    with primary.connect() as client:
        before = client.info("stele")
        assert not [reply for reply in client.batch(edits) if isinstance(reply, Error)]
        assert 0 < client.info("stele").since(before)["cluster_log_bytes"] < 2 * KIB
    expected = contents(primary)
    assert_same(contents(hand_over(cluster)), expected)


def test_a_spare_is_filled_while_the_keys_change(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=PATIENT_MS)
    primary, replica = cluster.members_of(0)
    replica.kill()
    with primary.connect() as client:
        client.batch([("SET", f"pad{n}", value_of(str(n), KIB)) for n in range(8000)])
        fill(primary)
        assert client("ACL", "SETUSER", "app", "on", ">word", "~app:*", "+get") == "OK"
        step = 0

        def write() -> None:
            nonlocal step
            step += 1
            client.batch([command for n in range(step * 40, step * 40 + 40) for command in (
                f"APPEND pad{n % 8000} +", f"RPUSH queue{n % 300} {n}",
                f"DEL pad{n * 7 % 8000}", f"RENAME queue{n % 7} was{n % 500}")])

        spare = cluster.add_server(wait=False)
        while cluster.members_of(0) != [primary, spare]:
            write()
        users = client("ACL", "LIST")
    before = contents(primary)
    assert hand_over(cluster) is spare
    assert_same(contents(spare), before)
    assert spare.ask("ACL", "LIST") == users


def test_functions_and_users_change_on_the_replica(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=PATIENT_MS, password="first")
    primary, replica = cluster.members_of(0)
    with primary.connect() as client:
        assert client.batch([
            ("FUNCTION", "LOAD", LIBRARY.replace("kept", "gone")), ("FUNCTION", "DELETE", "gone"),
            ("FUNCTION", "LOAD", LIBRARY), ("ACL", "SETUSER", "old", "on", ">word", "+@all"),
            ("ACL", "SETUSER", "app", "on", ">word", "%R~a:*", "+get", "+fcall", "(~b +set)"),
        ])[-1] == "OK"
        with replica.connect() as resident:
            assert resident("AUTH", "old", "word") == "OK"
            assert client("ACL", "DELUSER", "old") == 1
            assert resident.read_to_end() == b""
        users = client("ACL", "LIST")
    with hand_over(cluster).connect() as client:
        assert client("ACL", "LIST") == users
        assert client("AUTH", "app", "word") == "OK"
        assert client.batch(["FCALL echo 0 hi", "SET b 1"]) == [b"hi", "OK"]
        assert client("SET", "a:1", 1).text.startswith("NOPERM")


def test_only_the_primary_expires_and_evicts(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=PATIENT_MS,
                      server_flags=["--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru"])
    primary, replica = cluster.members_of(0)
    with primary.connect() as client:
        client.batch([("SET", n, value_of(str(n), 8 * KIB)) for n in range(1000)])
        client.batch([("SET", f"brief{n}", "v", "PX", 20) for n in range(100)])
        eventually(lambda: "expires=0" in client.info("keyspace")["db0"], "the keys expire")
        assert client.info("stats").number("evicted_keys") > 400
    stats = replica.info("stats")
    assert (stats["evicted_keys"], stats["expired_keys"]) == ("0", "0")
    before = contents(primary)
    assert_same(contents(hand_over(cluster)), before)


def ask_the_owner(clients: dict[int, Client], *words: Word) -> Any:
    port = next(iter(clients))
    while isinstance(reply := clients[port](*words), Error) and reply.text.startswith("MOVED"):
        port = int(reply.text.rpartition(":")[2])
    return reply


def all_contents(cluster: Cluster, shards: int) -> Any:
    parts = [contents(cluster.wait_serving(shard)) for shard in range(shards)]
    assert all(part["functions"] == parts[0]["functions"] for part in parts)
    merged = {key: value for part in parts for key, value in part.items()}
    assert len(merged) == sum(len(part) - 1 for part in parts) + 1, "a key is at two shards"
    return merged


def test_every_type_moves_out_and_back_while_keys_change(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=PATIENT_MS, spares=2)
    first = cluster.primary_of(0)
    fill(first)
    assert first.ask("ACL", "SETUSER", "app", "on", ">word", "+ping") == "OK"
    assert first.ask("SET", "huge", value_of("huge", 5 * MIB)) == "OK"
    expected = contents(first)
    clients = {server.port: server.connect() for server in cluster.servers.values()}
    pushed: dict[bytes, list[bytes]] = {}

    def push() -> None:
        number = sum(map(len, pushed.values()))
        key = b"queue%d" % (number % 50)
        pushed.setdefault(key, []).append(b"%d" % number)
        assert ask_the_owner(clients, "RPUSH", key, number) == len(pushed[key])

    for shards in (2, 1):
        with meanwhile(push):
            cluster.run("rebalance", "--shards", shards)
        expected |= {(0, key): ("list", -1, values) for key, values in pushed.items()}
        for shard in range(shards):
            # The copies that the replicas have got are as good.
            cluster.run("failover", shard)
            assert b"app" in cluster.wait_serving(shard).ask("ACL", "USERS")
        assert_same(all_contents(cluster, shards), expected)
    assert len(cluster.spares()) == 2
    for client in clients.values():
        client.close()


def test_a_source_frees_what_it_has_given_away(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=PATIENT_MS, copies=1, spares=1)
    source = cluster.primary_of(0)
    with source.connect() as client:
        client.batch([("SET", n, value_of(str(n), KIB)) for n in range(8000)])
        full = client.info("memory").number("used_memory")
        cluster.run("rebalance", "--shards", 2)
        assert client("DBSIZE") + cluster.primary_of(1).ask("DBSIZE") == 8000
        eventually(lambda: client.info("memory").number("used_memory") < 0.6 * full, "it has less")


def test_a_target_without_room_says_so_and_loses_nothing(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=PATIENT_MS, copies=1)
    source = cluster.primary_of(0)
    target = cluster.add_server("--maxmemory", "1mb", "--maxmemory-policy", "allkeys-lru")
    with source.connect() as client:
        client.batch([("SET", n, value_of(str(n), 8 * KIB)) for n in range(2000)])
        rebalance = lab.spawn(*cluster.command("rebalance", "--shards", 2))
        eventually(lambda: "maxmemory" in client.info("stele")["cluster_last_error"], "it fails")
        assert (client("DBSIZE"), target.ask("DBSIZE"), target.ask("RANDOMKEY")) == (2000, 0, None)
        assert target.ask("CONFIG", "SET", "maxmemory", "100mb") == "OK"
        assert rebalance.wait() == 0
        assert client("DBSIZE") + target.ask("DBSIZE") == 2000
    assert target.info("stats")["evicted_keys"] == "0"


def test_a_scan_of_members_that_changes_servers_misses_none(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=PATIENT_MS)
    members = {b"m%d" % n for n in range(2000)}
    assert cluster.primary_of(0).ask("SADD", "set", *members) == 2000
    cursor, found = cluster.primary_of(0).ask("SSCAN", "set", 0, "COUNT", 1000)
    with hand_over(cluster).connect() as client:
        while cursor != b"0":
            cursor, more = client("SSCAN", "set", cursor, "COUNT", 300)
            found += more
    assert set(found) == members


def test_settings_of_the_data_outlive_a_failover_and_those_of_a_server_stay(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=PATIENT_MS, server_flags=["--proto-max-bulk-len", "1mb"])
    old = cluster.primary_of(0)
    with old.connect() as client:
        assert client.batch([
            "CONFIG SET notify-keyspace-events Ex proto-max-bulk-len 4mb maxclients 77",
            ("SETRANGE", "k", 2 * MIB, "v"), "CONFIG SET proto-max-bulk-len 1mb",
        ]) == ["OK", 2 * MIB + 1, "OK"]
    with hand_over(cluster).connect(protocol=3) as client:
        assert client("CONFIG", "GET", "notify-keyspace-events", "maxclients") == {
            b"notify-keyspace-events": b"xE", b"maxclients": b"10000"}
    assert "giving up this copy" not in cluster.primary_of(0).log()
