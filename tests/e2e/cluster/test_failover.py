"""When a cluster's servers answer, wait and refuse. Clients talk to the servers."""

import socket
from pathlib import Path

import pytest

from harness import Closed, Cluster, Error, Lab, Push, eventually, pipeline
from harness.etcd import base64_of


def test_info_role_and_wait_tell_the_truth(lab: Lab) -> None:
    cluster = Cluster(lab, copies=3, spares=1)
    primary, first, second = cluster.members_of(0)
    with primary.connect() as client:
        assert client.batch(["SET k v", "WAIT 2 0", "WAIT 3 20"]) == ["OK", 2, 2]
        info = client.info("replication")
        offset = info.number("master_repl_offset")
        assert (info["role"], info["connected_slaves"], offset) == ("master", "2", 1)
        assert {info.fields(f"slave{n}")["port"] for n in (0, 1)} == {
            str(first.port), str(second.port)}
        assert client("ROLE")[:2] == [b"master", offset]
    host = primary.ip.encode()
    assert first.ask("ROLE") == [b"slave", host, primary.port, b"connected", offset]
    assert first.info("replication")["master_link_status"] == "up"
    assert first.ask("GET", "k") == Error(f"MOVED 7629 {primary.address}")
    assert first.ask("DBSIZE").text.startswith("CLUSTERDOWN")
    assert first.ask("REPLICAOF", "NO", "ONE").text.startswith("ERR REPLICAOF not allowed")
    spare, = cluster.spares()
    assert spare.info("stele")["cluster_role"] == "spare"
    assert spare.ask("STELE", "STATUS", "guess").text.startswith("WRONGPASS")

    spare.freeze()
    second.kill()
    with primary.connect() as client:
        assert client.batch(["SET k w", "WAIT 0 0"]) == ["OK", 1]
        client.send("WAIT", 2, 0)
        spare.thaw()
        assert client.read() == 2


def test_nothing_is_shown_before_the_replica_has_it(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=10_000)
    primary, replica = cluster.members_of(0)
    with (primary.connect() as writer, primary.connect() as reader, primary.connect() as taker,
          primary.connect(protocol=3) as subscriber, primary.connect() as muted):
        assert subscriber("SUBSCRIBE", "news") == Push([b"subscribe", b"news", 1])
        taker.send("BLPOP", "jobs", 0)
        eventually(lambda: primary.info("clients")["blocked_clients"] == "1", "it blocks")
        replica.freeze()
        writer.write(pipeline("SET k v", "RPUSH jobs j", "PUBLISH news n"))
        eventually(lambda: "cmdstat_publish" in primary.info("commandstats"), "they have run")
        reader.send("GET", "k")
        muted.write(pipeline("CLIENT REPLY SKIP", "SET quiet 1", "PING"))
        assert primary.ask("PING") == "PONG"
        clients = (writer, reader, taker, subscriber, muted)
        assert not any(client.has_input(within=0.05) for client in clients)
        replica.thaw()
        assert [client.read() for client in clients] == [
            "OK", b"v", [b"jobs", b"j"], Push([b"message", b"news", b"n"]), "PONG"]


def test_a_deposed_primary_answers_nothing_and_becomes_a_replica(lab: Lab) -> None:
    cluster = Cluster(lab)
    old, new = cluster.members_of(0)
    with old.connect() as reader, old.connect() as writer:
        assert writer("SET", "k", "old") == "OK"
        old.freeze()
        reader.send("GET", "k")
        writer.send("SET", "k", "late")
        assert cluster.wait_serving(0, other_than=old) is new
        assert new.ask("SET", "k", "new", "GET") == b"old"
        old.thaw()
        assert reader.read().text.startswith("MOVED")
        assert writer.read().text.startswith("MOVED")
    cluster.wait_healthy()
    cluster.run("failover", 0)
    assert old.ask("GET", "k") == b"new"


def test_three_copies_outlive_two_primaries(lab: Lab) -> None:
    cluster = Cluster(lab, copies=3)
    for number in (1, 2):
        primary = cluster.wait_serving(0)
        assert primary.ask("INCR", "n") == number
        primary.kill()
    assert cluster.wait_serving(0).ask("GET", "n") == b"2"


def test_min_replicas_to_write_refuses_writes_on_one_copy(lab: Lab) -> None:
    cluster = Cluster(lab, server_flags=["--min-replicas-to-write", 1])
    primary, replica = cluster.members_of(0)
    assert primary.ask("SET", "k", "v") == "OK"
    replica.freeze()
    with primary.connect() as client, pytest.raises(Closed):
        client("SET", "under way", "v")
    refusal = Error("NOREPLICAS Not enough good replicas to write.")
    with primary.connect() as client:
        assert client.batch(["SET k w", "GET k"]) == [refusal, b"v"]
        assert client("EVAL", "return redis.call('DEL', 'k')", 0).text.startswith("NOREPLICAS")
        assert client("EVAL", "#!lua\nreturn 1", 0) == refusal
        replica.thaw()
        cluster.wait_healthy()
        assert client("SET", "k", "w") == "OK"


def test_without_etcd_a_whole_shard_serves_and_a_broken_one_waits(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=500)
    primary, replica = cluster.members_of(0)
    etcd = cluster.etcd.members[0]
    etcd.freeze()
    eventually(lambda: primary.info("stele")["cluster_etcd"] == "down", "etcd is missed")
    assert primary.ask("SET", "k", "v") == "OK"
    replica.kill()
    with primary.connect() as client, pytest.raises(Closed):
        client("SET", "k", "never acknowledged")
    assert primary.ask("GET", "k") == Error("CLUSTERDOWN the shard cannot go on until etcd answers")
    etcd.thaw()
    assert cluster.wait_serving(0).ask("SET", "k", "w") == "OK"


def test_a_long_script_causes_no_failover(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=500)
    before = cluster.record(0)
    script = ("redis.call('SET', 'k', 'v') local function now() local t = redis.call('TIME') "
              "return t[1] + t[2] / 1e6 end local stop = now() + ARGV[1] "
              "while now() < stop do end return 1")
    assert cluster.primary_of(0).ask("EVAL", script, 0, str(2.5 * cluster.failover_seconds)) == 1
    assert cluster.record(0) == before


def test_a_server_that_is_stopped_hands_over_and_leaves(lab: Lab) -> None:
    cluster = Cluster(lab, failover_ms=30_000)
    old, new = cluster.members_of(0)
    assert old.ask("SET", "k", "v") == "OK"
    with old.connect() as taker, old.connect() as subscriber:
        subscriber("SUBSCRIBE", "news")
        taker.send("BLPOP", "jobs", 0)
        eventually(lambda: old.info("clients")["blocked_clients"] == "1", "it blocks")
        old.stop()
        assert taker.read().text.startswith("MOVED")
        assert subscriber.read_to_end() == b""
    assert cluster.members_of(0) == [new]
    assert new.ask("GET", "k") == b"v"


def test_a_second_process_with_the_name_ends_the_first(lab: Lab) -> None:
    cluster = Cluster(lab)
    old, new = cluster.members_of(0)
    name = cluster.name_of(old)
    assert old.ask("SET", "k", "v") == "OK"
    cluster.add_server(name=name)
    assert old.wait() == 1
    assert f"another process has taken the name {name}" in old.log()
    assert cluster.wait_serving(0).ask("GET", "k") == b"v"
    assert cluster.primary_of(0) is new


def test_a_forgotten_server_saves_its_keys_before_it_stops(lab: Lab, tmp_path: Path) -> None:
    cluster = Cluster(lab, copies=1, server_flags=["--dir", tmp_path, "--save", "3600 1"])
    server = cluster.primary_of(0)
    assert server.ask("SET", "k", "v") == "OK"
    cluster.etcd.call("kv/deleterange", key=base64_of("/stele/servers/s0"))
    assert server.wait() == 1
    assert "the cluster has forgotten s0" in server.log()
    server.start()
    eventually(lambda: server.ask("GET", "k") == b"v", "it founds the shard again")


def test_a_long_transaction_causes_no_failover(lab: Lab) -> None:
    cluster = Cluster(lab)
    before = cluster.record(0)
    with cluster.primary_of(0).connect() as client:
        assert client("MSET", "a", "ab" * 500, "b", "ba" * 500) == "OK"
        assert client("LCS", "a", "b", "LEN") == 999
        each = float(client.info("commandstats").fields("cmdstat_lcs")["usec"]) / 1e6
        # Long enough for more heartbeats than a stream may send without credit.
        repeats = round(4 * cluster.failover_seconds / each)
        assert client.batch(["MULTI", *["LCS a b LEN"] * repeats, "EXEC"])[-1] == [999] * repeats
    assert cluster.record(0) == before


def test_a_command_for_another_shard_is_redirected_and_nothing_after_it_runs(lab: Lab) -> None:
    cluster = Cluster(lab, copies=1)
    primary = cluster.primary_of(0)
    version = primary.info("stele")["cluster_map_version"]
    with primary.connect() as client:
        client.write(pipeline(f"STELE EXPECT {version} 0", "SET k v", "DBSIZE",
                              f"STELE EXPECT {version} 1", "FLUSHALL", "SET k w"))
        client.socket.shutdown(socket.SHUT_WR)
        assert client.read_to_end().startswith(b"+OK\r\n:1\r\n!")
    assert primary.ask("GET", "k") == b"v"
