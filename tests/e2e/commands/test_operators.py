"""MONITOR, SHUTDOWN, ROLE and WAIT."""

import re
import time

import pytest

from harness import MIB, Client, Closed, Error, Lab, Node, Stack, eventually, pipeline
from like_redis import Command, assert_like_redis, require_redis_7_0, wait_for_blocked

WORK: list[Command] = [
    "SET k v", "GET k", "MGET k {k}2", "GET missing", "SELECT 2", "CLIENT SETNAME me",
    "AUTH hunter2", ("SET", "k", b'"\\\r\n\t\a\b\0\xff +OK'), "MULTI", "GET k", "EXEC",
    "MULTI", "INCR {k}n", "EXEC", ("EVAL", "return redis.call('get', KEYS[1])", 1, "k"),
    "CONFIG GET port", "NOSUCH", "HGET k f", "ECHO done"]


def monitor(node: Node) -> Client:
    client = node.connect()
    assert client("MONITOR") == "OK"
    return client


def watch(node: Node) -> list[str]:
    """The lines for WORK, without their times, and with the client's address as "client"."""
    client, watcher = node.connect(), monitor(node)
    address = "%s:%d" % client.socket.getsockname()[:2]
    lines = []
    for group in [WORK[:8], WORK[8:11], WORK[11:]]:
        client.batch(group)
    watcher.send("PING")
    while (line := watcher.read()) != "PONG":
        assert re.match(r"\d{10}\.\d{6} \[", line)
        lines.append(line.partition(" ")[2].replace(address, "client"))
    return lines


@pytest.mark.threads
def test_monitor_shows_what_redis_shows(any_endpoint: Node, redis: Node) -> None:
    require_redis_7_0(redis)
    ours, theirs = watch(any_endpoint), watch(redis)
    # A pipeline's commands may reach two shards in either order.
    assert sorted(ours) == sorted(theirs) and len(ours) > 15
    assert [line for line in ours if '"k"' in line] == [line for line in theirs if '"k"' in line]


def test_monitor_shows_one_sided_reads_and_long_values(stele: Stack) -> None:
    client = stele.proxy.connect()
    assert client("SET", "k", "v") == "OK"
    stele.proxy.warm("k")
    watcher = monitor(stele.proxy)
    assert stele.proxy.measure(lambda: client("GET", "k"))["one_sided_gets"] == 1
    assert watcher.read().endswith('] "GET" "k"')
    assert client("SET", "long", b"x" * MIB) == "OK"
    eventually(lambda: watcher.read().endswith('"SET" "long" "%s"' % ("x" * MIB)), "the SET")
    assert b"flags=O" in client("CLIENT", "LIST")
    watcher.send("GET", "k")
    assert watcher.read() == Error("ERR Replica can't interact with the keyspace")


def test_replies_are_those_of_redis(any_endpoint: Node, redis: Node) -> None:
    assert_like_redis(any_endpoint, redis, [
        "ROLE; WAIT 0 0; WAIT -1 0; WAIT 1 10; WAIT x 0; WAIT 1 x; WAIT 1 -1",
        "MULTI; WAIT 1 0; EXEC",
        "SHUTDOWN x; SHUTDOWN SAVE NOSAVE; SHUTDOWN ABORT; SHUTDOWN ABORT NOW",
        "MULTI; SHUTDOWN; EXEC; MULTI; MONITOR; EXEC",
        "CLUSTER; CLUSTER INFO; CLUSTER x; CLUSTER KEYSLOT; CLUSTER HELP; READONLY; READWRITE;"
        "ASKING; MULTI; CLUSTER SLOTS; EXEC"])


def test_wait_lasts_its_timeout_and_holds_up_nobody(stele: Stack) -> None:
    waiting, other = stele.proxy.connect(), stele.proxy.connect()
    began = time.monotonic()
    assert waiting("WAIT", 1, 50) == 0 and time.monotonic() - began >= 0.05
    number = waiting("CLIENT", "ID")
    waiting.send("WAIT", 1, 0)
    wait_for_blocked(other, 1)
    assert other("CLIENT", "UNBLOCK", number) == 1 and waiting.read() == 0


def test_shutdown_stops_every_server_unless_it_must_save(lab: Lab) -> None:
    shards = lab.two_shards()
    client = shards.proxy.connect()
    assert client("SHUTDOWN", "SAVE") == Error("ERR Errors trying to SHUTDOWN. Check logs.")
    assert "snapshots are off" in shards.servers[0].log()
    with pytest.raises(Closed):
        client("SHUTDOWN")
    assert [server.wait() for server in shards.servers] == [0, 0]


def test_shutdown_nosave_ends_a_script_that_has_written(lab: Lab) -> None:
    stack = lab.stack("--busy-reply-threshold", 50)
    stack.proxy.connect().write(pipeline(("EVAL", "redis.call('set', 'k', 1) while 1 do end", 0)))
    client = stack.proxy.connect()
    eventually(lambda: "BUSY" in str(client("PING")), "the server is busy")
    assert "BUSY" in client("SHUTDOWN").text
    with pytest.raises(Closed):
        client("SHUTDOWN", "NOSAVE")
    assert stack.server.wait() == 0
