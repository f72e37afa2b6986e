"""Whatever keeps a connection off the fabric, it works over TCP, and INFO says why."""

import re
from pathlib import Path

import pytest

from harness import (FABRICS, KIB, MIB, Error, Fabric, Lab, Proxy, encode, eventually, same,
                     value_of)
from harness.fabrics import counters, device, writing_device


def obstacle_of(proxy: Proxy) -> str:
    client, value = proxy.connect(), value_of("spliced", MIB)
    assert client("SET", "k", value) == "OK"
    assert same(client("GETDEL", "k"), value)
    info = client.info("stele")
    assert (info["fabric_writes"], info.number("fabric_write_bytes")) == ("none", 0)
    return info["fabric_writes_obstacle"]


def test_either_end_can_say_no(lab: Lab) -> None:
    unwilling, willing = lab.server("--fabric-writes", "no", wait=False), lab.server()
    assert obstacle_of(lab.proxy(willing, "--fabric-writes", "no")) == "fabric-writes is no"
    assert obstacle_of(lab.proxy(unwilling)) == (
        f"{unwilling.address}: at the server, fabric-writes is no")


@pytest.mark.fabrics("srd")
@pytest.mark.parametrize("settings, words", [
    ({"CAPS": "read-only"}, "read-only"), ({"RDMA_CORE": 44}, "rdma-core"),
    ({"NOTIFICATIONS": 0}, "completions")], ids=["read-only", "old-rdma-core", "no-notifications"])
def test_a_device_that_cannot_write_still_reads(
        lab: Lab, fabric: Fabric, tmp_path: Path, settings: dict[str, object], words: str) -> None:
    unable = writing_device(fabric, tmp_path, None, **settings)
    stack = lab.stack(fabric=unable)
    assert words in obstacle_of(stack.proxy) and words in stack.proxy.log()
    able = lab.proxy(stack.server, fabric=writing_device(fabric, tmp_path))
    assert "at the server" in obstacle_of(able) and words in obstacle_of(able)
    assert able.ask("SET", "k", "v") == "OK"
    stack.proxy.warm("k")


@pytest.mark.fabrics("srd")
def test_by_default_nothing_on_a_device_is_writable(lab: Lab, fabric: Fabric,
                                                    tmp_path: Path) -> None:
    stack = lab.stack(fabric=device(fabric, tmp_path))
    assert "fabric-writes is auto" in obstacle_of(stack.proxy)
    willing = lab.proxy(stack.server, fabric=writing_device(fabric, tmp_path))
    assert "fabric-writes is auto" in obstacle_of(willing)
    for node in stack.server, stack.proxy, willing:
        assert counters(node)["remotely_writable_bytes"] == 0


@pytest.mark.fabrics("srd", "efa-direct")
@pytest.mark.parametrize("deaf", ["proxy", "server"])
def test_a_fabric_that_carries_no_write_is_tried_once(
        lab: Lab, fabric: Fabric, tmp_path: Path, deaf: str) -> None:
    at_server, at_proxy = (writing_device(fabric, tmp_path, DROP_WRITES=int(deaf == side))
                           for side in ("server", "proxy"))
    proxy = lab.proxy(lab.server(fabric=at_server, wait=False), fabric=at_proxy)
    assert fabric.name in obstacle_of(proxy)
    assert proxy.connect().batch(["MULTI", "INCR n", "EXEC"])[-1] == [1]
    assert counters(proxy)["writes"] == 1
    assert proxy.log().count("no writes over") == 1


def test_a_server_on_another_host_is_reached_by_the_next_fabric(lab: Lab, tmp_path: Path) -> None:
    srd = writing_device(FABRICS["srd"], tmp_path, "auto")
    server = lab.server(fabric=srd, host=lab.network.add_host())
    elsewhere = lab.network.add_host()
    proxy = lab.proxy(server, fabric=srd, host=elsewhere)
    assert proxy.ask("SET", "k", "v") == "OK"
    assert proxy.info("stele")["fabric_writes"] == "srd"
    deviceless = lab.proxy(server, "--fabric", "auto", fabric=FABRICS["local"], host=elsewhere)
    assert "local: the server is on another host" in obstacle_of(deviceless)
    assert "another host" in server.info("stele")["fabric_writes_obstacle"]

    # A further connection does not ask again.
    assert deviceless.connect().batch(["SELECT 1", "INCR n"]) == ["OK", 1]
    address, = re.findall(r" addr=(\S+) .* db=1 ", server.ask("CLIENT", "LIST").decode())
    requests = encode("STELE", "SHARE", 1, 2) + encode("INCR", "n")
    assert f"bytes_received:{len(requests)} " in lab.run("ss", "-Htin", "dst", address,
                                                         host=server.host).stdout


@pytest.mark.parametrize("tight", ["proxy", "server"])
def test_a_crowd_of_clients_leaves_rings_for_shared_connections(lab: Lab, tight: str) -> None:
    limit = ["--fabric-write-memory", "4mb"]
    stack = lab.stack(*limit * (tight == "server"), proxy_flags=limit * (tight == "proxy"))
    proxy = stack.proxy
    subscribers = [proxy.connect() for _ in range(10)]
    for subscriber in subscribers:
        subscriber("SUBSCRIBE", "news")
    assert proxy.counter("fabric_streams") == 1 + 4
    assert "fabric-write-memory" in proxy.info("stele")["fabric_writes_obstacle"]
    with proxy.counting() as grown:
        assert proxy.ask("SET", "k", b"x" * MIB) == "OK"
    assert grown["fabric_write_bytes"] > MIB

    client = proxy.connect()
    for db in range(8):
        assert client.batch([("SELECT", db), ("INCR", "n")]) == ["OK", 1]
    for node in proxy, stack.server:
        assert node.info("stele").number("fabric_write_memory_bytes") == 3 * MIB + 512 * KIB
    assert client("PUBLISH", "news", "hello") == 10
    assert [subscriber.read()[2] for subscriber in subscribers] == [b"hello"] * 10
    for subscriber in subscribers:
        subscriber.close()
    eventually(lambda: stack.server.info("stele").number("fabric_write_memory_bytes") <= 3 * MIB,
               "their rings are given back")


def test_only_a_proxys_user_gets_rings_and_nonsense_ends_only_its_own_connection(lab: Lab) -> None:
    server = lab.server(password="secret")
    assert "NOAUTH" in str(server.connect(authenticate=False)("STELE", "STREAM", 1))
    admin = server.connect()
    assert admin("ACL", "SETUSER", "app", "on", ">app", "~app:*", "+@all") == "OK"
    limited = server.connect(authenticate=False)
    assert "NOPERM" in str(limited.batch(["AUTH app app", "STELE STREAM 1"])[1])

    newer = server.connect()
    assert newer("STELE", "STREAM", 2) == [b"STAY", b"streams have version 1"]
    assert newer("PING") == "PONG"
    assert isinstance(newer("STELE", "STREAM", 1), Error) and newer.read_to_end() == b""

    dialer = server.connect()
    assert dialer("STELE", "STREAM", 1)[3:] == [b"local"]
    for offer in ("efa", 4096, 1, ""), ("local", 100, 1, ""), ("local", 1 << 40, 1, ""):
        assert dialer("TRY", *offer)[0] == b"REFUSE"
    assert dialer("TRY", "local", 4096, 1, "")[0] == b"TAKE"
    assert dialer("STAY", "one line\r\nfabrics:forged") == [b"STAY"]
    assert dialer("PING") == "PONG"
    assert server.info("stele")["fabric_writes_obstacle"].endswith("one line??fabrics:forged")

    for nonsense in b"*1\r\n$2\r\nGO\r\n", b"PING\r\n", b"*1\r\n$99999\r\n" + b"x" * 16 * KIB:
        with server.connect() as confused:
            assert confused("STELE", "STREAM", 1)[0] == b"FABRICS"
            confused.write(nonsense)
            assert confused.read_to_end() == b""
    assert admin.info("stele").number("fabric_write_memory_bytes") == 0


def test_a_server_that_turns_a_connection_away_is_still_heard(lab: Lab) -> None:
    stack = lab.stack()
    admin, client = stack.server.connect(), stack.proxy.connect()
    assert admin("CONFIG", "SET", "maxclients", 1) == "OK"
    assert "max number of clients reached" in str(client.batch(["SELECT 1", "INCR n"])[1])
