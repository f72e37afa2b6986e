"""Bringing back a whole cluster, as docs/cluster.md describes it."""

import shutil

from harness import Cluster, Lab, Node

KEYS = [f"key:{number}" for number in range(200)]
LIBRARY = "#!lua name=kept\nredis.register_function('one', function() return 1 end)"


def fill(proxy: Node) -> None:
    with proxy.connect() as client:
        assert set(client.batch(("SET", key, key) for key in KEYS)) == {"OK"}
        assert client("RPUSH", "list", "a", "b") == 2
        assert client("EXPIREAT", "list", 4_000_000_000) == 1
        assert client("FUNCTION", "LOAD", LIBRARY) == b"kept"


def expect_everything(proxy: Node) -> None:
    with proxy.connect() as client:
        assert client("MGET", *KEYS) == [key.encode() for key in KEYS]
        assert client("DBSIZE") == len(KEYS) + 1
        assert client("LRANGE", "list", 0, -1) == [b"a", b"b"]
        assert client("EXPIRETIME", "list") == 4_000_000_000
        assert client("FCALL", "one", 1, "list") == 1


def test_one_file_restores_a_cluster_of_another_shape(lab: Lab) -> None:
    old = Cluster(lab, shards=3, copies=1)
    proxy = old.add_proxy()
    fill(proxy)
    assert lab.run("redis-cli", "-p", proxy.port, "--rdb", "all.rdb").returncode == 0
    for node in proxy, *old.servers.values():
        node.stop()

    new = Cluster(lab, shards=0, create=False)
    for index in range(4):
        shutil.copy(lab.folder / "all.rdb", lab.folder / f"{index}.rdb")
        new.add_server("--dbfilename", f"{index}.rdb", wait=False)
    new.run("create", "--shards", 2, "--copies", 2, "--wait-seconds", 30)
    # The replicas must have it from their primaries.
    for shard in range(2):
        new.run("failover", shard)
    expect_everything(new.add_proxy())


def test_a_cluster_with_save_points_comes_back_after_all_of_it_was_stopped(lab: Lab) -> None:
    cluster = Cluster(lab, shards=0, create=False)
    for index in range(4):
        cluster.add_server("--dbfilename", f"{index}.rdb", "--save", "3600 1", wait=False)
    cluster.run("create", "--shards", 2, "--copies", 2, "--failover-ms", 1000, "--wait-seconds", 30)
    proxy = cluster.add_proxy()
    fill(proxy)
    for server in cluster.servers.values():
        server.stop()
    for server in cluster.servers.values():
        server.launch()
    cluster.wait_healthy()
    expect_everything(proxy)
