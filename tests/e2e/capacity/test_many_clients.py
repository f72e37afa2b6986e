"""Clients are cheap, and none can hold up another."""

import resource
import socket
import struct

import pytest

from harness import (LARGE, MIB, Client, Lab, Node, Stack, count, eventually, pipeline, same,
                     value_of)


def open_many(node: Node, total: int) -> list[Client]:
    """Connections that have each set and read a key of their own."""
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < total + 500:
        pytest.skip(f"{total} connections need a higher `ulimit -Hn`")
    clients: list[Client] = []
    while len(clients) < total:
        # In groups that fit the listen queue.
        group = {i: node.connect() for i in range(len(clients), min(total, len(clients) + 100))}
        for i, client in group.items():
            # Closing then leaves no port in TIME_WAIT.
            client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.write(pipeline(f"SET own:{i} {i}", f"GET own:{i}"))
        for i, client in group.items():
            assert (client.read(), client.read()) == ("OK", b"%d" % i)
        clients += group.values()
    return clients


def test_ten_thousand_clients_cost_the_server_a_handful_of_connections(lab: Lab) -> None:
    stack = lab.stack(proxy_flags=["--maxclients", 10_010])
    before = stack.server.info("stats")
    clients = open_many(stack.proxy, count(10_000))
    for i, client in enumerate(clients):
        client.send("GET", f"own:{i}")
    assert same([client.read() for client in clients], [b"%d" % i for i in range(len(clients))])
    assert stack.proxy.info("clients").number("connected_clients") > len(clients)
    assert stack.server.info("stats").since(before)["total_connections_received"] <= 12
    assert stack.server.info("clients").number("connected_clients") <= 12


def test_a_client_with_state_of_its_own_holds_up_nobody(endpoint: Node) -> None:
    large = value_of("slow", 2 * MIB)
    other = endpoint.connect()
    assert other("MSET", "k", "v", "large", large) == "OK"
    blocked, subscribed, queueing, unread, unread_forwarded, stalled = (
        endpoint.connect() for _ in range(6))
    blocked.write(pipeline("GET k", "BLPOP jobs 0", "GET k"))
    assert blocked.read() == b"v"
    assert subscribed("SUBSCRIBE", "news")[0] == b"subscribe"
    assert queueing.batch(["WATCH w", "MULTI", "GET k"]) == ["OK", "OK", "QUEUED"]
    unread.write(pipeline("GET large") * 12)
    unread_forwarded.write(pipeline("GETRANGE large 0 -1") * 12)
    stalled.write(b"*3\r\n$3\r\nSET\r\n$4\r\nslow\r\n$%d\r\n%b" % (len(large), large[:MIB]))
    eventually(lambda: other.info("clients").number("blocked_clients") == 1, "BLPOP blocks")

    for i in range(count(50)):
        value = value_of(i, LARGE if i % 10 == 0 else 8)
        assert same(other.batch([("SET", "k", value), "GET k", "DBSIZE"]), ["OK", value, 2])

    assert other.batch(["SET k last", "RPUSH jobs j", "PUBLISH news n"]) == ["OK", 1, 1]
    assert (blocked.read(), blocked.read()) == ([b"jobs", b"j"], b"last")
    assert subscribed.read() == [b"message", b"news", b"n"]
    assert queueing("EXEC") == [b"last"]
    for client in unread, unread_forwarded:
        assert all(same(client.read(), large) for _ in range(12))
    stalled.write(large[MIB:] + b"\r\n")
    assert stalled.read() == "OK" and same(other("GET", "slow"), large)


def test_a_client_that_leaves_gives_back_what_it_held_at_the_server(stele: Stack) -> None:
    direct = stele.server.connect()
    clients = [stele.proxy.connect() for _ in range(20)]
    for blocked, subscribed in zip(clients[:10], clients[10:]):
        blocked.send("BLPOP", "jobs", 0)
        assert subscribed("SUBSCRIBE", "news")[0] == b"subscribe"
    eventually(lambda: direct.info("clients").number("blocked_clients") == 10, "all are blocked")
    stele.proxy.close_clients()
    eventually(lambda: direct.info("clients").number("blocked_clients") == 0, "none is blocked")
    eventually(lambda: direct("PUBLISH", "news", "n") == 0, "none is subscribed")
    assert direct.batch(["RPUSH jobs j", "LLEN jobs"]) == [1, 1]


def cost_so_far(node: Node) -> tuple[float, int]:
    return node.cpu_seconds(), node.status("RssAnon") + node.status("RssShmem")


def assert_linear(what: str, costs: dict[int, tuple[float, int]]) -> None:
    """`costs` holds CPU seconds and resident bytes at no items, at some, and at ten times that."""
    (_, start), *later = costs.items()
    each = [((cpu - start[0]) / n, (memory - start[1]) / n) for n, (cpu, memory) in later]
    for (n, _), (cpu, memory) in zip(later, each):
        print(f"{n:>10,} {what}: {cpu * 1e6:.2f} µs of CPU and {memory:.0f} B each")
    assert each[1][0] < 2 * each[0][0], "CPU time for each has doubled"
    assert each[1][1] < 1.5 * each[0][1], "memory for each has grown by half"


@pytest.mark.scale
def test_cost_grows_linearly_with_connections(lab: Lab) -> None:
    stack = lab.stack("--maxclients", 10_010, proxy_flags=["--maxclients", 10_010])
    for name, node in ("proxy", stack.proxy), ("server", stack.server):
        costs = {0: cost_so_far(node)}
        clients = open_many(node, 1000)
        costs[1000] = cost_so_far(node)
        clients += open_many(node, 9000)
        costs[10_000] = cost_so_far(node)
        assert_linear(f"connections to the {name}", costs)
        node.close_clients()


@pytest.mark.scale
def test_cost_grows_linearly_with_keys(lab: Lab) -> None:
    stack = lab.stack("--maxmemory", "2gb", lease_ms=1000,
                      proxy_flags=["--descriptor-cache", "2gb"])
    client, nodes = stack.proxy.connect(), {"server": stack.server, "proxy": stack.proxy}
    costs = {name: {0: cost_so_far(node)} for name, node in nodes.items()}
    # A group's keys differ from the next group's by a prefix, so one template serves them all.
    keys, value = [b"#####:%014d" % i for i in range(10_000)], b"v" * 32
    writes = pipeline(*(("SET", key, value) for key in keys))
    reads = pipeline(*(("GET", key) for key in keys))
    answers = b"$32\r\n%b\r\n" % value * len(keys)
    for group in range(1, 1001):
        for request, reply in (writes, b"+OK\r\n" * len(keys)), (reads, answers), (reads, answers):
            client.write(request.replace(b"#####", b"%05d" % group))
            assert same(client.read_bytes(len(reply)), reply)
        if group in (100, 1000):
            for name, node in nodes.items():
                costs[name][group * len(keys)] = cost_so_far(node)
    assert client("DBSIZE") == 10_000_000
    for name in nodes:
        assert_linear(f"keys in the {name}", costs[name])
