"""A proxy whose cluster loses servers, or is not what its seeds suggest."""

import json
import time
from pathlib import Path

import pytest

from harness import (Authority, Closed, Cluster, Error, Lab, eventually, pipeline, program, seconds)


def test_only_an_unanswered_write_costs_a_connection(lab: Lab) -> None:
    cluster = Cluster(lab, shards=2, spares=1, failover_ms=1500,
                      server_flags=["--lease-ms", round(seconds(600))])
    key, other = cluster.key_in(0), cluster.key_in(1)
    old = cluster.primary_of(0)
    proxy = cluster.add_proxy(seeds=[old])
    idle, reader, writer, both, late, queueing, watcher, follower, taker, subscriber = (
        proxy.connect() for _ in range(10))
    for client in reader, writer:
        assert client.batch([("RPUSH", key, "a"), ("SET", other, "x")])[1] == "OK"
    assert queueing.batch(["MULTI", ("LLEN", key), ("SET", f"{{{key}}}n", 1)])[2] == "QUEUED"
    assert watcher("WATCH", key) == "OK"
    assert subscriber("SUBSCRIBE", "news")[2] == 1
    follower.send("XREAD", "BLOCK", 0, "STREAMS", f"{{{key}}}s", 0)
    taker.send("BLPOP", f"{{{key}}}jobs", 0)
    eventually(lambda: old.info("clients")["blocked_clients"] == "2", "they block")

    old.freeze()
    reader.write(pipeline(("LINDEX", key, 0), ("STRLEN", other), ("LINDEX", key, 1)))
    writer.send("INCR", f"{{{key}}}writer")
    both.write(pipeline(("LLEN", key), ("SET", other, "x"), ("INCR", f"{{{key}}}both")))

    def doubted() -> bool:
        info = proxy.info("stele")
        return info["cluster_state"] == "fail" or info.fields("server0")["address"] != old.address

    eventually(doubted, "the proxy stops sending")
    late.send("INCR", f"{{{key}}}late")
    queueing.send("EXEC")
    assert idle("GET", other) == b"x"

    assert [reader.read() for _ in range(3)] == [b"a", 1, b"a"]
    assert late.read() == 1
    assert queueing.read() == [2, "OK"]
    assert watcher.batch(["MULTI", ("DEL", key), "EXEC"]) == ["OK", "QUEUED", None]
    assert taker.read_to_end() == subscriber.read_to_end() == b""
    # If this test was held up, the proxy had stopped sending, and so these ran at the new primary.
    expected: dict[str, list[object]] = {"writer": [1], "both": [2, "OK", 1]}
    for client, (name, replies) in zip((writer, both), expected.items()):
        try:
            first = client.read()
        except Closed:
            assert idle("GET", f"{{{key}}}{name}") is None
        else:
            assert [first, *(client.read() for _ in replies[1:])] == replies
    assert idle("XADD", f"{{{key}}}s", "1-1", "f", "v") == b"1-1"
    assert follower.read()[0][1] == [[b"1-1", [b"f", b"v"]]]

    old.kill()
    cluster.wait_healthy()
    assert idle("SET", f"{{{key}}}v", "before") == "OK"
    proxy.warm(f"{{{key}}}v")
    second = cluster.primary_of(0)
    second.kill()
    eventually(lambda: second.address + ": unreachable" in proxy.log(), "the proxy notices")
    assert late.batch([("SET", f"{{{key}}}v", "after"), ("LLEN", key)]) == ["OK", 2]
    assert idle("GET", f"{{{key}}}v") == reader("GET", f"{{{key}}}v") == b"after"
    assert idle("WAIT", 0, 0) == 0
    assert proxy.info("replication")["connected_slaves"] == "0"


def test_a_dead_primarys_address_may_pass_to_another_shard(lab: Lab) -> None:
    cluster = Cluster(lab, shards=2, copies=1, failover_ms=500)
    key, other = cluster.key_in(0), cluster.key_in(1)
    first, second = cluster.primary_of(0), cluster.primary_of(1)
    proxy = cluster.add_proxy("--server-timeout-ms", round(seconds(500)))
    assert proxy.ask("SET", other, "v") == "OK"
    first.kill()
    second.kill()
    cluster.add_server(name=cluster.name_of(first), port=second.port)
    eventually(lambda: proxy.ask("SET", key, "v") == "OK", "shard 0 starts afresh")
    for words in ("GET", other), ("DBSIZE",):
        assert proxy.ask(*words).text.startswith("CLUSTERDOWN shard 1 is not served")


def test_a_proxy_outlasts_its_cluster(lab: Lab) -> None:
    """It starts before the first, and goes on with another at the same address."""
    first = Cluster(lab, copies=1, create=False)
    server = first.servers["s0"]
    timeout = seconds(0.5)
    started = time.monotonic()
    proxy = first.add_proxy("--server-timeout-ms", round(1000 * timeout), wait=False)
    proxy.wait_listening()
    client = proxy.connect()
    assert client("SET", "k", 1) == Error(
        "CLUSTERDOWN shard 0 is not served: the cluster has not been created")
    assert time.monotonic() - started >= 2 * timeout
    first.create()
    eventually(lambda: client("SET", "k", "first") == "OK", "it is served")
    proxy.warm("k")
    old_id = proxy.info("stele")["cluster_id"]

    server.kill()
    eventually(lambda: "unreachable" in proxy.log(), "the proxy notices")
    assert client("INCR", "n").text.startswith(
        f"CLUSTERDOWN shard 0 is not served: server {server.address}: ")
    with pytest.raises(Closed):
        proxy.connect().batch(["WATCH k", "SET k unguarded"])

    second = Cluster(lab, shards=0, etcd=first.etcd, etcd_flags=["--etcd-prefix", "/second/"],
                     create=False)
    lab.server(*second.etcd_flags, "--name", "again", port=server.port)
    second.run("create", "--shards", 1, "--copies", 1, "--wait-seconds", round(seconds(30)))
    eventually(lambda: client("GET", "k") is None, "the new one is served")
    assert client("INCR", "n") == 1
    assert proxy.info("stele")["cluster_id"] != old_id


def test_seeds_are_of_one_cluster_and_lend_it_their_login(lab: Lab, tmp_path: Path) -> None:
    authority = Authority(tmp_path)
    tls = authority.flags(authority.issue("any"))
    cluster = Cluster(lab, shards=0, password="secret", create=False)
    ports = [lab.free_port() for _ in range(2)]
    servers = [cluster.add_server(*tls, "--tls-port", port) for port in ports]
    cluster.run("create", "--shards", 1, "--copies", 2)
    seed = f"rediss://:secret@{servers[0].ip}:{ports[servers.index(cluster.replicas_of(0)[0])]}"
    dead = f"rediss://{servers[0].ip}:{lab.free_port()}"
    proxy = lab.proxy([dead, seed], *tls)
    assert proxy.ask("SET", "k", "v") == "OK"
    cluster.run("failover", 0)
    assert proxy.ask("APPEND", "k", "w") == 2
    assert proxy.info("stele").fields("server0")["address"] == seed.partition("@")[2]

    report = lab.run(program("stele-doctor"), "--json", "--fabric", "local", "--server", seed, *tls)
    findings = {finding["name"]: finding for finding in json.loads(report.stdout)["server"]}
    assert [findings[name]["status"] for name in ("local", "cluster", "shard 0")] == ["ok"] * 3

    alone = lab.server(password="secret")
    foreign = Cluster(lab, shards=0, etcd=cluster.etcd, etcd_flags=["--etcd-prefix", "/foreign/"],
                      create=False)
    stranger = lab.server(*foreign.etcd_flags, "--name", "stranger", password="secret")
    foreign.run("create", "--shards", 1, "--copies", 1, "--wait-seconds", round(seconds(30)))
    for seeds in [alone, servers[0]], [servers[0], alone], [servers[0], stranger]:
        mixed = lab.proxy(seeds, password="secret", wait=False)
        assert mixed.wait() == 1
        assert "--server must name the servers of one cluster" in mixed.log()
