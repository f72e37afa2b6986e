"""Past a limit there is a quick, clear refusal, and no client can take a process's memory."""

import re
import resource
import socket
import time
from contextlib import suppress
from dataclasses import replace

import pytest

from harness import (KIB, LOCAL, MIB, Client, Error, Lab, Node, Shared, Stack, bulk, encode,
                     eventually, pipeline, same, value_of)

TIGHT = ["--proto-max-bulk-len", "1mb", "--client-query-buffer-limit", "2mb",
         "--client-output-buffer-limit", "normal 4mb 0 0 pubsub 1mb 0 0"]


@pytest.fixture(params=["proxy", "server"])
def tight(shared: Shared, request: pytest.FixtureRequest) -> Node:
    """An endpoint with low limits. The proxy's server has only the low query buffer."""
    if request.param == "server":
        return shared.borrow(request, "tight-server", lambda lab: lab.server(*TIGHT, lease_ms=50))
    return shared.borrow(request, "tight-proxy", lambda lab: lab.stack(
        "--client-query-buffer-limit", "4mb", proxy_flags=TIGHT)).proxy


def own_endpoint(lab: Lab, kind: str, *flags: str | int) -> Node:
    if kind == "server":
        return lab.server(*flags, lease_ms=50)
    return lab.stack(proxy_flags=flags).proxy


def refusal(node: Node, request: bytes) -> bytes:
    """All that the node says before it closes the connection, which it may do as we write."""
    with node.connect() as client:
        with suppress(ConnectionError):
            client.write(request)
        return client.read_to_end()


def is_listed(node: Node, name: str) -> bool:
    return f" name={name} ".encode() in node.ask("CLIENT", "LIST")


def test_the_default_limits_are_those_of_redis(endpoint: Node, redis: Node) -> None:
    for request in [b"*1\r\n$536870913\r\n", b"*2147483648\r\n", b"x" * (65 * KIB),
                    b"*" + b"1" * (65 * KIB), b"*1\r\n$" + b"1" * (65 * KIB)]:
        assert refusal(endpoint, request) == refusal(redis, request) != b"", request[:20]
    client = endpoint.connect()
    client.write(b"ECHO " + b"x" * 60_000 + b"\r\n")
    assert client.read() == b"x" * 60_000
    assert client("EXISTS", *range(100_000)) == 0


def test_bulk_length(tight: Node) -> None:
    value = value_of("longest", MIB)
    assert same(tight.connect().batch([("SET", "k", value), "GET k"]), ["OK", value])
    assert refusal(tight, b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n" % (MIB + 1)) \
        == b"-ERR Protocol error: invalid bulk length\r\n"


def test_query_buffer(tight: Node) -> None:
    piece = bulk(b"x" * (64 * KIB))
    for request in (b"*1000\r\n$6\r\nEXISTS\r\n" + piece * 80,
                    encode("BLPOP", "never", 0) + encode("ECHO", b"x" * KIB) * 5000):
        assert re.fullmatch(rb"(-[^\r\n]*\r\n)?", refusal(tight, request))
    tight.wait_for_log("client-query-buffer-limit")
    # The bound is on what is held, not on what has passed through.
    client = tight.connect()
    for _ in range(5):
        assert client("EXISTS", b"x" * MIB) == 0


def test_output_buffer(tight: Node) -> None:
    client, hoarder = tight.connect(), tight.connect()
    assert client("SET", "k", value_of("k", 30 * KIB)) == "OK"
    assert hoarder("CLIENT", "SETNAME", "hoarder") == "OK" and is_listed(tight, "hoarder")
    hoarder.send("MGET", *["k"] * 1000)
    eventually(lambda: not is_listed(tight, "hoarder"), "the client is closed")
    assert len(hoarder.read_to_end()) < 1000 * 30 * KIB
    tight.wait_for_log("client-output-buffer-limit")
    assert len(client("GET", "k")) == 30 * KIB


def test_output_buffer_of_a_subscriber(tight: Node) -> None:
    publisher, deaf = tight.connect(), tight.connect()
    assert deaf("SUBSCRIBE", "news")[0] == b"subscribe"
    eventually(lambda: publisher("PUBLISH", "news", b"x" * (512 * KIB)) == 0,
               "the subscriber is closed")
    deaf.read_to_end()


@pytest.mark.parametrize("kind", ["proxy", "server"])
def test_maxclients_and_idle_timeout(lab: Lab, kind: str) -> None:
    node = own_endpoint(lab, kind, "--maxclients", 3, "--timeout", 1)

    def admitted() -> Client | None:
        client = node.connect()
        with suppress(ConnectionError):
            if client("SELECT", 0) == "OK":
                return client
        return None

    def full() -> list[Client] | None:
        node.close_clients()
        clients = [eventually(admitted, "a free place") for _ in range(3)]
        clients[0].send("BLPOP", "never", 0)
        clients[1].send("SUBSCRIBE", "news")
        extra = node.connect()
        refused = extra.read_to_end() == b"-ERR max number of clients reached\r\n"
        return clients if refused else None

    blocked, subscribed, idle = eventually(full, "a fourth client is refused")
    assert idle.read_to_end() == b""
    assert eventually(admitted, "the idle client's place")("PUBLISH", "news", "n") == 1
    assert not blocked.has_input()


def test_a_proxy_past_max_sessions_serves_over_resp_until_there_is_room(lab: Lab) -> None:
    stack = lab.stack("--max-sessions", 1, lease_ms=500)
    late = lab.proxy(stack.server, fabric=replace(LOCAL, flag="auto"))
    assert late.connect().batch(["SET k v", "GET k", "GET k"]) == ["OK", b"v", b"v"]
    assert (late.info("stele")["fabric"], late.counter("one_sided_gets")) == ("none", 0)
    late.wait_for_log("max number of sessions")
    stack.proxy.stop()
    late.warm("k")


@pytest.mark.parametrize("kind", ["proxy", "server"])
def test_a_declared_length_allocates_nothing(lab: Lab, kind: str) -> None:
    node = own_endpoint(lab, kind)
    before = node.status("VmData"), node.status("VmRSS")
    clients = [node.connect() for _ in range(40)]
    for client, header in zip(clients, [b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$536870912\r\nsome",
                                        b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$30000000\r\nsome",
                                        b"*2\r\n$3\r\nGET\r\n$536870912\r\nsome",
                                        b"*2147483647\r\n$4\r\nMGET\r\n"] * 10):
        client.write(header)
    # Nor does it take room from others.
    value = value_of("real", MIB)
    assert same(node.connect().batch([("SET", "k", value), "GET k"]), ["OK", value])
    assert not any(client.has_input() for client in clients)
    assert node.status("VmData") - before[0] < 64 * MIB
    assert node.status("VmRSS") - before[1] < 64 * MIB


@pytest.mark.parametrize("command, size", [("GET k", MIB), ("GET k", 20 * KIB),
                                           ("MGET k k", 100 * KIB), ("GETEX k", MIB)])
def test_a_client_that_never_reads_cannot_fill_the_proxy(lab: Lab, stele: Stack, command: str,
                                                         size: int) -> None:
    proxy = lab.proxy(stele.server, "--near-cache", 0)
    value, client = value_of("k", size), proxy.connect()
    assert client("SET", "k", value) == "OK"
    before = proxy.status("VmHWM")
    client.write(pipeline(command) * (600 * MIB // size))
    used = [0.0]

    def at_rest() -> bool:
        time.sleep(0.1)
        used.append(proxy.cpu_seconds() + stele.server.cpu_seconds())
        return used[-1] - used[-2] < 0.005

    assert client.has_input(within=30)
    eventually(at_rest, "the proxy stops working for it")
    assert proxy.sanitized or proxy.status("VmHWM") - before < 200 * MIB
    assert same(proxy.ask("GET", "k"), value)
    assert client.read() in (value, [value, value])


@pytest.mark.parametrize("kind", ["proxy", "server"])
def test_running_out_of_file_descriptors_is_survived(lab: Lab, kind: str) -> None:
    node = own_endpoint(lab, kind)
    if node.sanitized:
        pytest.skip("UndefinedBehaviorSanitizer needs descriptors of its own to check a pointer")
    resident, blocking = node.connect(), node.connect()
    assert resident.batch(["SET k v", "GET k"]) == ["OK", b"v"] and blocking("PING") == "PONG"
    _, hard = resource.prlimit(node.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(node.pid, resource.RLIMIT_NOFILE, (node.open_files() + 10, hard))
    crowd = [node.connect() for _ in range(40)]
    node.wait_for_log("(?i)open files|file descriptor")
    used = node.cpu_seconds()
    time.sleep(0.3)
    assert node.cpu_seconds() - used < 0.1, "it spins on the listener"
    # The proxy cannot open a connection to the server for this, which must not mean a hang.
    blocking.send("BLPOP", "list", 0.01)
    assert blocking.read_raw()[:1] in (b"*", b"-")
    assert resident.batch(["SET k w", "GET k"]) == ["OK", b"w"]
    for client in crowd:
        client.close()

    def serves_newcomers() -> bool:
        with suppress(ConnectionError):
            return bool(node.ask("GET", "k") == b"w")
        return False

    eventually(serves_newcomers, "new clients are served again")


@pytest.mark.scale
def test_the_longest_value_is_stored_and_read_one_sided(lab: Lab) -> None:
    stack, value = lab.stack("--maxmemory", "1gb", lease_ms=2000), value_of("longest", 512 * MIB)
    client = stack.proxy.connect()
    assert client("SET", "k", value) == "OK"
    assert same(client("GET", "k"), value)
    assert stack.proxy.counter("fabric_read_bytes") >= len(value)
    assert client("APPEND", "k", "x") \
        == Error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")


def test_a_servers_timeout_goes_by_bytes_and_spares_no_refused_client(lab: Lab) -> None:
    server = lab.server("--requirepass", "secret", lease_ms=50, password="secret")
    writer, reader, unknown = (server.connect() for _ in range(3))
    assert reader("SET", "long", b"x" * (16 * MIB)) == "OK"
    stranger = server.connect(authenticate=False)
    assert stranger("STELE", "PING").text.startswith("NOAUTH")
    assert unknown("STELE", "NOSUCH").text.startswith("ERR unknown subcommand")
    reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 256 * KIB)
    reader.send("GET", "long")
    request = encode("SET", "k", b"v" * MIB)
    assert server.ask("CONFIG", "SET", "timeout", 1) == "OK"

    # The transfers began before the idle clients' last requests, and outlast those clients.
    writer.write(request[:2 * KIB])
    assert isinstance(unknown("STELE", "NOSUCH"), Error)
    reply, step = b"", 0
    while not (stranger.has_input() and unknown.has_input(within=0.1)):
        step += 1
        assert step < 60, "the refused clients are closed"
        writer.write(request[(step + 1) * KIB:(step + 2) * KIB])
        reply += reader.read_bytes(256 * KIB)
        time.sleep(0.1)
    assert stranger.read_to_end() == unknown.read_to_end() == b""
    writer.write(request[(step + 2) * KIB:])
    assert writer.read() == "OK"
    whole = bulk(b"x" * (16 * MIB))
    assert same(reply + reader.read_bytes(len(whole) - len(reply)), whole)
