"""Long values pass through the proxy as pages, on their way in and on their way out."""

import socket

import pytest

from harness import MIB, Lab, Node, Stack, bulk, encode, eventually, same, value_of


def test_options_and_later_commands_follow_a_long_value(endpoint: Node) -> None:
    first, second = value_of(1, 3 * MIB), value_of(2, MIB + 5)
    client = endpoint.connect()
    replies = client.batch([
        "SELECT 5", ["SET", "k", first, "EX", 100], ["SET", "k", second, "NX"], "TTL k",
        ["SET", "k", second, "KEEPTTL", "GET"], ["SET", "k", first, "nonsense"], "GET k",
        ["PSETEX", "k", 5000, first], "GET k"])
    assert replies[:3] == ["OK", "OK", None] and 50 < replies[3] <= 100
    assert same(replies[4], first) and "syntax error" in str(replies[5])
    assert same(replies[6], second) and replies[7] == "OK" and same(replies[8], first)


@pytest.mark.parametrize("missing", [1, 2, 12, MIB])
def test_an_unfinished_set_changes_nothing(endpoint: Node, missing: int) -> None:
    assert endpoint.ask("SET", "k", "old") == "OK"
    with socket.create_connection((endpoint.ip, endpoint.port), timeout=60) as leaver:
        leaver.sendall(encode("SET", "k", value_of(1, 2 * MIB), "XX")[:-missing])
        leaver.shutdown(socket.SHUT_WR)
        assert leaver.recv(100) == b""
    assert endpoint.ask("GET", "k") == b"old"


def test_a_malformed_end_is_refused(endpoint: Node) -> None:
    client = endpoint.connect()
    client.write(b"*4\r\n" + bulk("SET") + bulk("k") + bulk(value_of(1, MIB)) + b"$x\r\n")
    assert client.read_to_end() == b"-ERR Protocol error: invalid bulk length\r\n"
    assert endpoint.ask("EXISTS", "k") == 0


def test_slow_senders_hold_up_nobody_and_take_few_connections(lab: Lab) -> None:
    stack = lab.stack()
    requests = [encode("SET", f"k{i}", value_of(i, MIB)) for i in range(30)]
    senders = [stack.proxy.connect() for _ in requests]
    for sender, request in zip(senders, requests):
        sender.write(request[:MIB // 2])
    assert stack.proxy.ask("SET", "other", value_of("other", MIB)) == "OK"
    assert stack.server.info("clients").number("connected_clients") <= 14

    for i, (sender, request) in enumerate(zip(senders, requests)):
        sender.write(request[MIB // 2:])
        assert sender.read() == "OK"
        assert same(sender("GET", f"k{i}"), value_of(i, MIB))


@pytest.mark.parametrize("size", [MIB // 16, 2 * MIB])
def test_unread_replies_outlive_their_value(stele: Stack, size: int) -> None:
    """They lie in the socket as the proxy's own pages, which it has long since let go of."""
    writer, old = stele.proxy.connect(), value_of("old", size)
    assert writer("SET", "k", old) == "OK"
    readers = [stele.proxy.connect() for _ in range(4)]
    for reader in readers:
        reader.send("GET", "k")
        eventually(reader.has_input, "the reply begins")
    for version in range(8):
        assert writer("SET", "k", value_of(version, size)) == "OK"
        for _ in range(3):
            assert same(writer("GET", "k"), value_of(version, size))
    assert all(same(reader.read(), old) for reader in readers)
