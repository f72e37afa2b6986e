"""Clients that do not take their replies hold a bounded amount of memory, and no slab."""

import socket

import pytest

from harness import KIB, MIB, Client, Lab, Node, encode, eventually, pipeline, value_of


def stalled(node: Node) -> Client:
    """Its socket takes next to nothing until it is read."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * KIB)
    connection.settimeout(60)
    connection.connect((node.ip, node.port))
    return Client(connection)


def held(node: Node) -> list[int]:
    """The unsent bytes of each client that has some."""
    words = node.ask("CLIENT", "LIST").split()
    return [int(word[5:]) for word in words if word.startswith(b"omem=") and word != b"omem=0"]


def test_the_proxy_stops_reading_values_for_them(lab: Lab) -> None:
    proxy = lab.stack().proxy
    values = [value_of(key, 20 * KIB) for key in range(600)]
    assert set(proxy.connect().batch(("SET", key, v) for key, v in enumerate(values))) == {"OK"}
    with stalled(proxy) as client:
        client.write(pipeline(*(("GET", key) for key in range(len(values)))))
        eventually(lambda: sum(held(proxy)) >= 256 * KIB, "the replies back up")
        assert all(sum(held(proxy)) < 2 * MIB for _ in range(20))
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB)
        assert all(client.read() == value for value in values)


@pytest.mark.parametrize("warm", [False, True])
def test_a_split_mget_meets_the_output_limit(lab: Lab, warm: bool) -> None:
    servers = [lab.server("--slots", slots) for slots in ("0-8191", "8192-16383")]
    proxy = lab.proxy(servers, "--client-output-buffer-limit", "normal 8mb 0 0", "--near-cache", 0)
    proxy.wait_attached()
    assert proxy.ask("MSET", "a", b"x" * MIB, "b", 1) == "OK"
    if warm:
        proxy.warm("a", "b")
    before = proxy.status("VmHWM")
    with stalled(proxy) as client:
        client.send("MGET", *["a"] * 400, "b")
        proxy.wait_for_log("it passed client-output-buffer-limit")
    assert proxy.sanitized or proxy.status("VmHWM") - before < 64 * MIB


def test_unsent_replies_let_go_of_their_slabs(lab: Lab) -> None:
    server = lab.server()
    values = [value_of(key, 20 * KIB) for key in range(3000)]
    assert set(server.connect().batch(("SET", key, v) for key, v in enumerate(values))) == {"OK"}
    keys = range(0, len(values), 5)
    with stalled(server) as client:
        client.send("MGET", *keys)
        eventually(lambda: held(server), "the reply backs up")
        assert server.ask("FLUSHALL") == "OK"
        eventually(lambda: server.info("stele").number("slabs_retired") == 0, "no slab waits")
        assert held(server)
        assert set(server.connect().batch(("SET", key, b"y" * 20 * KIB)
                                          for key in range(5000))) == {"OK"}
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB)
        assert client.read() == [values[key] for key in keys]


@pytest.mark.threads
@pytest.mark.parametrize("kind", ["server", "proxy"])
def test_maxmemory_clients_closes_the_largest(lab: Lab, kind: str) -> None:
    node: Node = lab.server() if kind == "server" else lab.stack(proxy_flags=["--threads", 2]).proxy
    admin = node.connect()
    # In the end `spared` alone is over the limit, and then a client with any bytes may go.
    assert admin("CLIENT", "NO-EVICT", "on") == "OK"
    assert admin("SET", "k", b"x" * MIB) == "OK"
    assert admin("CONFIG", "SET", "maxmemory-clients", "100mb") == "OK"
    with stalled(node) as spared, stalled(node) as large, stalled(node) as small:
        assert spared("CLIENT", "NO-EVICT", "on") == "OK"
        assert b" flags=e " in spared("CLIENT", "INFO")
        ids = [client("CLIENT", "ID") for client in (spared, large, small)]
        # The sizes leave room for what the kernel's buffers take.
        for total, (client, copies) in enumerate([(spared, 50), (large, 46)], start=1):
            client.send("MGET", *["k"] * copies)
            eventually(lambda: sum(size > 20 * MIB for size in held(node)) == total, "it backs up")
        assert admin.info("stats").number("evicted_clients") == 0
        small.send("MGET", *["k"] * 30)
        eventually(lambda: admin.info("stats").number("evicted_clients"), "a client is evicted")
        eventually(lambda: not admin("CLIENT", "LIST", "ID", ids[1]), "it is the largest")
        assert admin("CLIENT", "LIST", "ID", ids[0], ids[2]).count(b"\n") == 2

        assert admin("CONFIG", "SET", "maxmemory-clients", "10%") == "OK"
        assert admin("CONFIG", "GET", "maxmemory-clients")[1] == b"10%"
        eventually(lambda: not admin("CLIENT", "LIST", "ID", ids[2]), "a lower limit applies")
        assert admin("CLIENT", "LIST", "ID", ids[0])


def test_a_value_that_is_still_arriving_counts_as_its_clients_memory(lab: Lab) -> None:
    server = lab.server(lease_ms=50)
    admin, plain, shared = (server.connect() for _ in range(3))
    assert shared("STELE", "SHARE", 0, 2) == "OK"
    request = encode("SET", "k", b"x" * (8 * MIB))
    for client in shared, plain:
        client.write(request[:4 * MIB])
    eventually(lambda: admin.info("memory").number("mem_clients_normal") > 3 * MIB, "it counts")
    assert admin("CONFIG", "SET", "maxmemory-clients", "2mb") == "OK"
    assert plain.read_to_end() == b""
    shared.write(request[4 * MIB:])
    assert shared.read() == "OK"
    assert admin.info("stats").number("evicted_clients") == 1
