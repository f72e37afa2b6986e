"""The handshake, CLIENT, INFO and SLOWLOG."""

import time
from typing import Any

import pytest

from harness import Client, Error, Lab, Node, Stack, eventually
from like_redis import assert_like_redis, require_redis_7_0, wait_for_blocked

SESSIONS = [
    "PING; PING x; PING x y; ECHO ''; SELECT 15; SELECT 16; SELECT -1; SELECT x; SELECT 4294967296",
    "HELLO 1; HELLO 4; HELLO x; HELLO 3 AUTH default; HELLO 3 NOSUCH; HELLO 3 AUTH who x; GET k",
    "HELLO 3 SETNAME 'a b'; HELLO 3 SETNAME kept NOSUCH; CLIENT GETNAME",
    "AUTH x; AUTH default x; AUTH who x; AUTH a b c",
    "CLIENT GETNAME; CLIENT SETNAME n; CLIENT SETNAME 'a b'; CLIENT GETNAME; CLIENT SETNAME ''; "
    "CLIENT GETNAME",
    "SELECT 2; SET k two; CLIENT SETNAME n; RESET; GET k; CLIENT GETNAME",
    "CLIENT; CLIENT NOSUCH; CLIENT ID x; CLIENT LIST x; CLIENT LIST TYPE x; CLIENT LIST ID x; "
    "CLIENT LIST TYPE master; CLIENT LIST ID 999999; CLIENT NO-EVICT on; CLIENT NO-EVICT x",
    "CLIENT KILL nowhere:1; CLIENT KILL ID 0; CLIENT KILL ID 999999; CLIENT KILL TYPE x; "
    "CLIENT KILL USER x; CLIENT KILL SKIPME x; CLIENT KILL ID 1 ADDR; CLIENT KILL TYPE replica",
    "CLIENT UNBLOCK x; CLIENT UNBLOCK 999999; CLIENT UNBLOCK 1 x; CLIENT UNBLOCK 1 error x",
    "CLIENT REPLY SKIP; INCR n; INCR n; CLIENT REPLY SKIP; NOSUCH; PING; CLIENT REPLY x",
    "CLIENT REPLY OFF; INCR n; NOSUCH; CLIENT REPLY SKIP; GET n; PING; CLIENT REPLY ON; GET n",
    "CLIENT REPLY SKIP; CLIENT REPLY SKIP; ECHO 1; ECHO 2; CLIENT REPLY SKIP; CLIENT REPLY ON",
    "CLIENT REPLY OFF; RESET; ECHO 1",
    "CLIENT REPLY SKIP; BLPOP none 0.01; ECHO 1",
    "SLOWLOG GET -2; SLOWLOG GET x; SLOWLOG GET 1 2; SLOWLOG GET 0; LATENCY LATEST; INFO nosuch",
    "FUNCTION FLUSH; FUNCTION FLUSH ASYNC; FUNCTION FLUSH x; FUNCTION FLUSH a b",
]


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_those_of_redis(endpoint: Node, redis: Node, protocol: int) -> None:
    assert_like_redis(endpoint, redis, SESSIONS, protocol)


def test_skip_silences_reset(endpoint: Node, redis: Node) -> None:
    assert_like_redis(endpoint, redis, ["CLIENT REPLY SKIP; RESET; ECHO 1"])


def test_hello_describes_the_connection(endpoint: Node, redis: Node) -> None:
    require_redis_7_0(redis)
    client = endpoint.connect()
    expected = {**redis.connect()("HELLO", 3), b"id": client("CLIENT", "ID"), b"version": b"7.0.15"}
    assert client("HELLO", 3, "SETNAME", "app") == expected
    assert client("CLIENT", "GETNAME") == b"app"


def listed(client: Client, *words: str | int) -> list[dict[str, str]]:
    return [dict(field.split("=", 1) for field in line.split(" "))
            for line in client("CLIENT", *words).decode().splitlines()]


def test_client_list_shows_each_clients_state(endpoint: Node, redis: Node) -> None:
    client, queueing, listening, waiting = (endpoint.connect() for _ in range(4))
    ids = [each("CLIENT", "ID") for each in (queueing, listening, waiting)]
    queueing.batch(["CLIENT SETNAME app", "CLIENT SETINFO LIB-NAME lib", "SELECT 2", "MULTI",
                    "GET k"])
    listening("SUBSCRIBE", "a")
    waiting.send("BLPOP", "q", 0)
    wait_for_blocked(client, 1)

    def states() -> list[tuple[str, ...]]:
        return [tuple(row[name] for name in ("name", "lib-name", "db", "flags", "multi", "sub"))
                for row in listed(client, "LIST", "ID", *ids)]

    expected = [("app", "lib", "2", "x", "1", "0"), ("", "", "0", "P", "-1", "1"),
                ("", "", "0", "b", "-1", "0")]
    eventually(lambda: states() == expected, f"{states()} becomes {expected}")
    assert [int(row["id"]) for row in listed(client, "LIST", "TYPE", "pubsub")] == [ids[1]]
    [own] = listed(client, "INFO")
    assert own["addr"] == "%s:%d" % client.socket.getsockname()
    assert own["cmd"] == "client|info"
    require_redis_7_0(redis)
    assert own.keys() >= listed(redis.connect(), "INFO")[0].keys()


def test_client_kill(endpoint: Node) -> None:
    client, by_id, by_address, listening = (endpoint.connect() for _ in range(4))
    listening("SUBSCRIBE", "a")
    by_address("PING")
    victim_id = by_id("CLIENT", "ID")
    assert client("CLIENT", "KILL", "ID", victim_id) == 1
    assert client("CLIENT", "KILL", "%s:%d" % by_address.socket.getsockname()) == "OK"
    assert client("CLIENT", "KILL", "TYPE", "pubsub") == 1
    assert [victim.read_to_end() for victim in (by_id, by_address, listening)] == [b""] * 3
    own_id = client("CLIENT", "ID")
    assert client("CLIENT", "KILL", "ID", own_id) == 0
    assert client("CLIENT", "KILL", "ID", own_id, "SKIPME", "no") == 1
    assert client.read_to_end() == b""


def test_a_killed_waiter_takes_nothing_and_proxies_are_spared(stele: Stack) -> None:
    client, waiter, proxied = stele.server.connect(), stele.server.connect(), stele.proxy.connect()
    assert proxied("SET", "k", "v") == "OK"
    waiter.send("BLPOP", "q", 0)
    wait_for_blocked(client, 1)
    assert client.batch(["CLIENT KILL TYPE normal", "RPUSH q x", "LLEN q"])[1:] == [1, 1]
    assert waiter.read_to_end() == b""
    assert client.info("stele").number("sessions") > 0
    assert proxied("GET", "k") == b"v"


def test_statistics_count_as_in_redis(stele: Stack, redis: Node) -> None:
    def counted(node: Node) -> dict[str, Any]:
        client = node.connect()
        client.batch([
            "CONFIG RESETSTAT", "SET k v", "GET k", "GET none", "GET", "NOSUCH", "LPUSH k x",
            "SELECT 99", "AUTH a b", "MULTI", "INCR k", "PING", "EXEC", "BLPOP none 0.001",
            ("EVAL", "return redis.call('incr', 'k')", 0), ("EVAL", "redis.pcall('get')", 0),
            ("EVAL", "return redis.pcall('incr', 'k')", 0), ("EVAL", "return {err='MINE x'}", 0)])
        info = client.info("everything")
        return {
            **{name: [info.fields(name)[part] for part in ("calls", "rejected_calls",
                                                           "failed_calls")]
               for name in info if name.startswith("cmdstat_")},
            **{name: info[name] for name in info if name.startswith(("errorstat_", "keyspace_"))},
            **{name: info[name] for name in ("total_commands_processed", "total_error_replies")}}

    require_redis_7_0(redis)
    assert counted(stele.server) == counted(redis)


def test_info_sections(endpoint: Node) -> None:
    client = endpoint.connect()
    client.batch(["SET a 1", "SET b 1 EX 100", ("EVAL", r"return {err='A:\r\nrole:x y'}", 0)])

    def titles(*sections: str) -> list[str]:
        return [line[2:] for line in client("INFO", *sections).decode().split("\r\n")
                if line.startswith("#")]

    assert titles("KEYSPACE", "server") == ["Server", "Keyspace"]
    assert set(titles("all")) - set(titles()) == {"Commandstats"}
    info = client.info()
    assert (info["redis_version"], info["role"], info["loading"]) == ("7.0.15", "master", "0")
    assert info["stele_version"] and len(info["run_id"]) == 40
    assert info["db0"].startswith("keys=2,expires=1,")
    assert 0 < info.number("used_memory") <= info.number("used_memory_peak")
    assert abs(int(client("TIME")[0]) - time.time()) < 60


def test_slowlog_shortens_commands_and_hides_passwords(lab: Lab, redis: Node) -> None:
    def logged(node: Node) -> list[Any]:
        client = node.connect()
        client.batch([
            "CLIENT SETNAME app", "CONFIG SET slowlog-log-slower-than 0", "SLOWLOG RESET",
            ("SET", "k", "ab" * 1_000_000), ("SET", "k", ""), ("SETEX", "k", 9, "cd" * 1_000_000),
            ("SET", "k", "x" * 200), ("DEL", *range(40)), ("DEL", *range(31)), "AUTH secret",
            "AUTH default secret", "HELLO 2 AUTH default secret SETNAME app",
            ("CONFIG", "SET", "requirepass", ""), "MULTI", "PING", "EXEC",
            "CONFIG SET slowlog-log-slower-than 10000"])
        return [(entry[3], entry[5]) for entry in client("SLOWLOG", "GET", -1)
                if b"10000" not in entry[3]]

    require_redis_7_0(redis)
    server = lab.server(lease_ms=50)
    assert logged(server) == logged(redis)
    assert server.connect().batch(["CONFIG SET slowlog-max-len 2", "SLOWLOG LEN"]) == ["OK", 2]


def test_a_server_refuses_keys_outside_its_slots(lab: Lab) -> None:
    client = lab.server("--slots", "0-8191", lease_ms=50).connect()
    refusal = Error("ERR the key is in slot 12182, and this server owns only slots 0-8191")
    assert client.batch(["SET bar 1", "SET foo 1", "MSET bar 2 foo 2", "WATCH foo", "GET bar"]) == [
        "OK", refusal, refusal, refusal, b"1"]
    assert client("EVAL", "return redis.pcall('set', 'foo', 1)", 0) == refusal
    assert client.batch(["MULTI", "GET foo", "EXEC"])[2].text.startswith("EXECABORT")
    assert client("DBSIZE") == 1


def test_info_has_what_tools_read(endpoint: Node, redis: Node) -> None:
    client = endpoint.connect()
    empty = client.info()
    assert client("SET", "k", b"v" * 100_000) == "OK"
    ours, theirs = client.info(), redis.info()
    for name in ("total_system_memory", "total_system_memory_human", "rdb_last_bgsave_status",
                 "aof_last_write_status", "aof_last_bgrewrite_status", "rdb_saves", "sync_full"):
        assert ours[name] == theirs[name], name
    assert ours.since(empty)["used_memory_dataset"] == client("MEMORY", "USAGE", "k")
    assert ours.number("used_memory") == sum(
        ours.number(f"used_memory_{part}") for part in ("dataset", "overhead"))
    started = ours.number("server_time_usec") // 10**6 - ours.number("uptime_in_seconds")
    assert abs(ours.number("rdb_last_save_time") - started) <= 2
    assert ours["mem_allocator"].startswith("libc" if endpoint.sanitized else "jemalloc-")
