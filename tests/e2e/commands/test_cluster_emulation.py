"""With --cluster-emulation the proxy answers as a Redis Cluster of one node does."""

from typing import Any

import pytest

from harness import Lab, Node, Proxy, Shared, eventually
from like_redis import assert_like_redis

pytestmark = pytest.mark.xdist_group("cluster")


@pytest.fixture
def proxy(shared: Shared, request: pytest.FixtureRequest) -> Proxy:
    return shared.borrow(request, "emulation",
                         lambda lab: lab.two_shards("--cluster-emulation", "yes").proxy)


@pytest.fixture
def cluster(shared: Shared, request: pytest.FixtureRequest) -> Node:
    def start(lab: Lab) -> Node:
        node = lab.redis("--cluster-enabled", "yes", "--cluster-port", lab.free_port(),
                         "--cluster-announce-ip", lab.bind_address)
        assert node.ask("CLUSTER", "ADDSLOTSRANGE", 0, 16383) == "OK"
        eventually(lambda: b"state:ok" in node.ask("CLUSTER", "INFO"), "the cluster is up")
        return node

    return shared.borrow(request, "redis-cluster", start)


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_those_of_a_cluster(proxy: Proxy, cluster: Node, protocol: int) -> None:
    assert_like_redis(proxy, cluster, [
        "CLUSTER INFO; CLUSTER KEYSLOT a{b}c; CLUSTER LINKS; CLUSTER REPLICAS x; CLUSTER x;"
        "READONLY; READWRITE; ASKING; CONFIG GET cluster-enabled; INFO cluster",
        "SELECT 0; SELECT 1; SELECT x; MOVE k 1; SWAPDB 0 1; COPY k {k}2 DB 1; COPY k {k}2 DB 0",
        "GET a; MGET a b; MGET {a}1 {a}2; MSET a 1 b 2; EXISTS a b; EVAL return 2 a b; GET b",
        "MULTI; GET a; MGET a b; EXEC; MULTI; SET a 1; DEL a b; EXEC; WATCH a b; GET a"], protocol)


@pytest.mark.parametrize("protocol", [2, 3])
def test_the_node_is_described_as_by_a_cluster(proxy: Proxy, cluster: Node, protocol: int) -> None:
    def described(node: Node) -> list[Any]:
        client = node.connect(protocol)
        name = client("CLUSTER", "MYID")
        assert len(name) == 40 and client("CLUSTER", "REPLICAS", name) == []
        nodes = client("CLUSTER", "NODES").split()
        texts = [client.raw("CLUSTER", "SLOTS"), client.raw("CLUSTER", "SHARDS"), nodes[0],
                 nodes[1].partition(b"@")[0], *nodes[2:]]
        return [text.replace(name, b"ID").replace(b"%d" % node.port, b"PORT") for text in texts]

    assert described(proxy) == described(cluster)
    assert proxy.connect()("HELLO", 3)[b"mode"] == b"cluster"
    assert proxy.info("server")["redis_mode"] == "cluster"


def test_redis_pys_cluster_client_reads_one_sided(proxy: Proxy) -> None:
    client = pytest.importorskip("redis").RedisCluster(proxy.ip, proxy.port)
    values = {f"key:{i}": b"%d" % i for i in range(20)}
    assert all(client.mset_nonatomic(values))
    proxy.warm(*values)
    with proxy.counting() as grown:
        assert client.mget_nonatomic(list(values)) == list(values.values())
    assert grown["one_sided_gets"] > 0


def test_another_address_can_be_announced(lab: Lab) -> None:
    proxy = lab.stack(proxy_flags=["--cluster-emulation", "yes", "--cluster-announce-ip", "cache",
                                   "--cluster-announce-port", 7000]).proxy
    assert proxy.ask("CLUSTER", "SLOTS")[0][2][:2] == [b"cache", 7000]
