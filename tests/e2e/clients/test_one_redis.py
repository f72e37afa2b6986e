"""An application sees one Redis: commands about clients and settings act for its proxy."""

import re
from collections.abc import Iterator
from typing import Any

import pytest

from harness import (MIB, Client, Error, Lab, Node, Proxy, Shared, Stack, count, eventually,
                     pipeline)

pytestmark = [pytest.mark.threads, pytest.mark.xdist_group("one-redis")]
LOW, HIGH = "{b}", "{a}"  # with two shards, on the first and on the second


@pytest.fixture(params=["one-server", "two-shards"])
def proxy(shared: Shared, request: pytest.FixtureRequest) -> Iterator[Proxy]:
    """It has two threads, which take new clients in turn."""
    def start(lab: Lab) -> Proxy:
        ranges = ["0-16383"] if request.param == "one-server" else ["0-8191", "8192-16383"]
        started = lab.proxy([lab.server("--slots", slots) for slots in ranges], "--threads", 2)
        started.wait_attached()
        return started

    borrowed = shared.borrow(request, f"one-redis-{request.param}", start)
    with borrowed.connect() as admin:
        assert admin.batch(["FLUSHALL", "CONFIG RESETSTAT"]) == ["OK", "OK"]
        limits = admin("CONFIG", "GET", "maxclients", "timeout", "client-output-buffer-limit")
        yield borrowed
        assert admin("CONFIG", "SET", *limits) == "OK"


def executed(client: Client, *commands: str) -> Any:
    *queued, reply = client.batch(["MULTI", *commands, "EXEC"])
    assert queued == ["OK"] + ["QUEUED"] * len(commands)
    return reply


def test_a_command_behind_a_kill_does_not_reach_the_killed(proxy: Proxy) -> None:
    killer = proxy.connect()
    for _ in range(count(100)):
        with proxy.connect() as worker:
            number = worker("CLIENT", "ID")
            worker.send("BLPOP", HIGH, 0)
            replies = killer.batch([f"CLIENT KILL ID {number}", f"RPUSH {HIGH} job",
                                    f"CLIENT LIST ID {number}", f"LPOP {HIGH}"])
            assert replies == [1, 1, b"", b"job"]


def test_a_killed_clients_writes_are_over_when_the_kill_is(proxy: Proxy) -> None:
    killer = proxy.connect()
    for _ in range(count(20)):
        with proxy.connect() as writer:
            number = writer("CLIENT", "ID")
            writer.write(pipeline(*[("SET", HIGH, b"x" * 140_000)] * 4))
            assert killer.batch([f"CLIENT KILL ID {number}", f"SET {HIGH} last"]) == [1, "OK"]
            assert killer.batch(["PING", f"STRLEN {HIGH}"]) == ["PONG", 4]


def test_a_transaction_sees_the_proxy(proxy: Proxy) -> None:
    client, idle, victim = proxy.connect(), proxy.connect(), proxy.connect()
    assert idle("CLIENT", "SETNAME", "idler") == "OK"
    assert client("MSET", LOW, 1, HIGH, 1) == "OK"
    listing, first, info, killed, second, port, _, own = executed(
        client, "CLIENT LIST", f"INCR {HIGH}", "INFO", f"CLIENT KILL ID {victim('CLIENT', 'ID')}",
        f"INCR {HIGH}", "CONFIG GET port", "CLIENT SETINFO lib-name mine", "CLIENT INFO")
    assert b" name=idler " in listing and b" lib-name=mine " in own
    assert re.findall(rb"tcp_port:\d+|db0:keys=\d+", info) == [
        b"tcp_port:%d" % proxy.port, b"db0:keys=2"]
    assert (first, killed, second, port) == (2, 1, 3, [b"port", b"%d" % proxy.port])
    assert victim.read_to_end() == b""


def test_a_transaction_that_does_not_run_kills_nobody(proxy: Proxy) -> None:
    client, victim = proxy.connect(), proxy.connect()
    kill = f"CLIENT KILL ID {victim('CLIENT', 'ID')}"
    assert client.batch(["MULTI", kill, "DISCARD", "MULTI", "PING", "EXEC"])[-1] == ["PONG"]
    assert "EXECABORT" in str(client.batch(["MULTI", kill, "NONSENSE", "EXEC"])[-1])
    assert client.batch([f"WATCH {HIGH}", f"SET {HIGH} 1", "MULTI", kill, "EXEC"])[-1] is None
    assert executed(client, "PING") == ["PONG"]
    assert victim("PING") == "PONG"


def test_with_one_server_info_sees_its_place_in_the_transaction(stele: Stack) -> None:
    _, info, _ = executed(stele.proxy.connect(3), "SET k v", "INFO keyspace", "DEL k")
    assert b"db0:keys=1," in info


def test_a_kill_with_replies_off_is_still_the_proxys(proxy: Proxy) -> None:
    client, victim = proxy.connect(), proxy.connect()
    client.write(pipeline("CLIENT REPLY SKIP", f"CLIENT KILL ID {victim('CLIENT', 'ID')}"))
    assert client("ECHO", "next") == b"next"
    assert victim.read_to_end() == b""


@pytest.mark.parametrize("in_transaction", [False, True])
def test_config_set_changes_the_limits_of_every_thread(proxy: Proxy, in_transaction: bool) -> None:
    client = proxy.connect()
    change = ("CONFIG", "SET", "client-output-buffer-limit", f"normal {MIB} 0 0", "maxclients", 77)
    replies = client.batch(["MULTI", change, "EXEC"] if in_transaction else [change])
    assert replies[-1] in ("OK", ["OK"])
    assert client("CONFIG", "GET", "maxclients") == [b"maxclients", b"77"]
    assert client("SET", LOW, b"x" * 200_000) == "OK"
    for greedy in (proxy.connect(), proxy.connect()):
        number = greedy("CLIENT", "ID")
        greedy.send("MGET", *[LOW] * 200)
        eventually(lambda: client("CLIENT", "LIST", "ID", number) == b"", "the client is closed")
        assert len(greedy.read_to_end()) < 200 * 200_000


def test_config_set_changes_all_or_nothing(proxy: Proxy, redis: Node) -> None:
    for words in (["timeout", "9", "maxmemory-policy", "x"], ["maxclients", "0", "timeout", "9"],
                  ["maxclients", "5", "maxclients", "6"], ["timeout", "9", "maxclients"]):
        ours, theirs = (node.ask("CONFIG", "SET", *words) for node in (proxy, redis))
        assert isinstance(ours, Error) and str(ours)[:70] == str(theirs)[:70]
        assert proxy.ask("CONFIG", "GET", "timeout", "maxclients") == [
            b"maxclients", b"10000", b"timeout", b"0"]


def test_maxclients_bounds_the_applications_connections_only(lab: Lab) -> None:
    stack = lab.stack()
    client = stack.proxy.connect()
    assert client("CONFIG", "SET", "maxclients", 1) == "OK"
    assert b"max number of clients" in stack.proxy.connect().read_to_end()
    assert executed(client, "PING") == ["PONG"]


def test_refusals_are_counted_and_each_name_is_logged_once(proxy: Proxy) -> None:
    for client in (proxy.connect(), proxy.connect()):
        replies = client.batch(["MIGRATE s * hunter2 1", "GET", "SELECT 99", "NO\x1bPE"])
        assert all(isinstance(reply, Error) for reply in replies)
        assert client.batch([f"LPUSH {LOW} 1"])[0] > 0 and "WRONGTYPE" in str(client("GET", LOW))
    info = proxy.info("everything")
    assert info.number("total_error_replies") == 10
    assert (info["errorstat_ERR"], info["errorstat_WRONGTYPE"]) == ("count=8", "count=2")
    assert info["cmdstat_get"].endswith("rejected_calls=2,failed_calls=2")
    assert info["cmdstat_select"].endswith("rejected_calls=0,failed_calls=2")
    log = proxy.log()
    assert [log.count(f"refused '{name}'") for name in ("migrate", "get", "no...")] == [1, 1, 1]
    assert "hunter2" not in log
