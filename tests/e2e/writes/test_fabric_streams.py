"""Forwarded commands and their replies go over the fabric, and arrive whole and in order."""

import re
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import (FABRICS, KIB, MIB, Cluster, Fabric, Lab, Node, Stack, count, eventually,
                     pipeline, same, value_of)
from harness.fabrics import counters, writing_device

writing_fabrics = pytest.mark.fabrics(*(name for name, each in FABRICS.items() if each.writes))


def tcp_bytes_of(server: Node, command: str) -> int:
    """What the kernel has carried on the connection whose last command was this."""
    address, = re.findall(rf" addr=(\S+) .* cmd={command} ", server.ask("CLIENT", "LIST").decode())
    counts = re.findall(r"bytes_(?:sent|received):(\d+)",
                        subprocess.check_output(["ss", "-Htin", "dst", address], text=True))
    assert len(counts) == 2
    return sum(map(int, counts))


@writing_fabrics
def test_commands_and_replies_leave_tcp(fabric_stele: Stack) -> None:
    proxy, server = fabric_stele.proxy, fabric_stele.server
    client = proxy.connect()
    assert client("RPUSH", "list", "first") == 1
    on_tcp = tcp_bytes_of(server, "rpush")
    at_server = server.info("stele")
    with proxy.counting() as grown:
        assert client.batch(("RPUSH", "list", "x" * 100) for _ in range(100)) == [*range(2, 102)]
    assert tcp_bytes_of(server, "rpush") == on_tcp
    assert grown["fabric_write_bytes"] == 100 * len("*3__$5__RPUSH__$4__list__$100__" + "x" * 102)
    assert grown["fabric_received_bytes"] == sum(len(f":{n}__") for n in range(2, 102))
    assert server.info("stele").since(at_server)["fabric_write_bytes"] == (
        grown["fabric_received_bytes"])
    for node in proxy, server:
        info = node.info("stele")
        assert (info["fabric_writes"], info["fabric_writes_obstacle"]) == (
            fabric_stele.fabric.name, "none")


@writing_fabrics
def test_values_of_every_size_cross_whole_in_both_directions(fabric_stele: Stack) -> None:
    client = fabric_stele.proxy.connect()
    edges = [edge + off for edge in (16 * KIB, 128 * KIB, 512 * KIB) for off in (-80, -16, 0, 1)]
    sizes = [0, 1, 47, 48, 49, *edges, count(5 * MIB) + 3]
    with fabric_stele.proxy.counting() as grown:
        for size in sizes:
            value = value_of(size, size)
            assert client("SET", "k", value) == "OK"
            assert same(client("GETDEL", "k"), value)
            *_, results = client.batch(["MULTI", ("RPUSH", "l", value), "LPOP l", "EXEC"])
            assert same(results, [1, value])
    assert min(grown["fabric_write_bytes"], grown["fabric_received_bytes"]) > 2 * sum(sizes)
    assert grown["fabric_write_errors"] == 0


@writing_fabrics
def test_a_client_that_does_not_read_holds_up_nobody(fabric_stele: Stack) -> None:
    proxy, value = fabric_stele.proxy, value_of("element", 100 * KIB)
    idle, other = proxy.connect(), proxy.connect()
    assert idle.batch(["WATCH unrelated", ("RPUSH", "l", value)]) == ["OK", 1]
    for _ in range(count(150)):
        idle.send("LINDEX", "l", 0)
    assert other("LLEN", "l") == 1
    assert all(same(idle.read(), value) for _ in range(count(150)))


@writing_fabrics
def test_the_end_of_a_connection_does_not_overtake_its_last_bytes(fabric_stele: Stack) -> None:
    value = value_of("last", 40 * KIB)
    for number in range(count(10)):
        client = fabric_stele.proxy.connect()
        client.write(pipeline("MULTI", ("RPUSH", "l", value), "LINDEX l -1", "EXEC"))
        client.socket.shutdown(socket.SHUT_WR)
        assert same([client.read() for _ in range(4)][-1], [number + 1, value])
        assert client.read_to_end() == b""


@writing_fabrics
def test_a_blocked_client_that_leaves_is_dropped_with_its_rings(fabric_stele: Stack) -> None:
    server, client = fabric_stele.server, fabric_stele.proxy.connect()
    client.send("BLPOP", "jobs", 0)
    eventually(lambda: server.info().number("blocked_clients") == 1, "the client blocks")
    streams = server.info("stele").number("fabric_streams")
    client.close()
    eventually(lambda: server.info().number("blocked_clients") == 0, "it is dropped")
    eventually(lambda: server.info("stele").number("fabric_streams") < streams, "its rings go")
    assert server.connect().batch(["RPUSH jobs job", "LLEN jobs"]) == [1, 1]


@pytest.mark.fabrics("local", "srd", "efa-direct", "verbs")
def test_replication_goes_over_the_fabric(lab: Lab, fabric: Fabric) -> None:
    cluster = Cluster(lab, fabric=fabric, failover_ms=2000)
    primary, replica = cluster.members_of(0)
    proxy, value = cluster.add_proxy(), value_of("copied", count(3 * MIB))
    assert proxy.ask("SET", "k", value) == "OK"
    assert primary.info("stele").number("fabric_write_bytes") > len(value)
    assert replica.info("stele").number("fabric_received_bytes") > len(value)
    cluster.run("failover", 0)
    assert cluster.wait_serving(0) is replica
    assert same(proxy.ask("GETDEL", "k"), value)


@pytest.mark.fabrics("srd", "efa-direct")
@pytest.mark.parametrize("unsolicited", [0, 1])
def test_a_batch_takes_one_doorbell_and_only_its_ring_is_writable(
        lab: Lab, fabric: Fabric, tmp_path: Path, unsolicited: int) -> None:
    stack = lab.stack(fabric=writing_device(fabric, tmp_path, UNSOLICITED_RECEIVE=unsolicited))
    client = stack.proxy.connect()
    nodes = stack.proxy, stack.server
    before = [counters(node)["write_doorbells"] for node in nodes]
    for _ in range(100):
        assert client.batch(("SET", n, "v") for n in range(16)) == ["OK"] * 16
    assert [counters(node)["write_doorbells"] - 100 for node in nodes] == before

    assert counters(stack.server)["remotely_writable_bytes"] == 512 * KIB
    stack.proxy.kill()
    eventually(lambda: counters(stack.server)["remotely_writable_bytes"] == 0, "it is revoked")


@pytest.mark.fabrics("efa-direct")
def test_a_proxy_on_libfabric_writes_to_a_server_on_rdma_core(
        lab: Lab, fabric: Fabric, tmp_path: Path) -> None:
    server = lab.server(fabric=writing_device(FABRICS["srd"], tmp_path, "auto"),
                        host=lab.network.add_host())
    proxy = lab.proxy(server, fabric=writing_device(fabric, tmp_path),
                      host=lab.network.add_host())
    assert proxy.ask("SET", "k", "v") == "OK"
    assert proxy.info("stele")["fabric_writes"] == "efa-direct"
    assert server.info("stele")["fabric_writes"] == "srd"


@pytest.mark.fabrics("local", "srd", "efa-direct", "tcp")
def test_idle_streams_neither_spin_nor_poll(lab: Lab, fabric: Fabric) -> None:
    stack = lab.stack(fabric=fabric, lease_ms=1000)
    subscribers = [stack.proxy.connect() for _ in range(8)]
    for subscriber in subscribers:
        subscriber("SUBSCRIBE", "news")
    assert stack.proxy.ask("PUBLISH", "news", "hello") == 8
    assert stack.proxy.counter("fabric_streams") == 9
    nodes = stack.server, stack.proxy
    before = [(node.cpu_seconds(), node.status("voluntary_ctxt_switches")) for node in nodes]
    began = time.monotonic()
    time.sleep(1)
    for node, (cpu_seconds, sleeps) in zip(nodes, before):
        assert node.cpu_seconds() - cpu_seconds < 0.1 * (time.monotonic() - began)
        assert node.status("voluntary_ctxt_switches") - sleeps < 100 * (time.monotonic() - began)
