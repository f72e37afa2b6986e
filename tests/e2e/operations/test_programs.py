"""How the two programs start, choose a fabric, idle and stop."""

import os
import re
import signal
import socket
import time
from dataclasses import replace
from pathlib import Path

import pytest

from harness import (FABRICS, LARGE, LOCAL, MIB, NONE, Client, Error, Fabric, Lab, Node, Stack,
                     eventually, program, same, seconds, value_of)

AUTO = replace(LOCAL, flag="auto")
both_programs = pytest.mark.parametrize("name", ["stele-server", "stele-proxy"])


def serves_over_resp(proxy: Node) -> None:
    large = value_of("resp", LARGE)
    client = proxy.connect()
    assert client("MSET", "small", "v", "large", large) == "OK"
    before = client.info("stele")
    assert same(client.batch(["GET small", "GET large"] * 2), [b"v", large] * 2)
    after = client.info("stele")
    assert (after["fabric"], after["lease_state"], after["one_sided_gets"]) == ("none", "none", "0")
    assert after.since(before)["fallback_no_fabric"] == 4


@both_programs
def test_help_and_version(lab: Lab, name: str) -> None:
    own = {"stele-server": "--maxmemory --arena-size --maxmemory-policy --lease-ms --slots",
           "stele-proxy": "--server --threads --descriptor-cache --near-cache"}[name]
    usage = lab.run(program(name), "--help")
    assert usage.returncode == 0
    for flag in f"--port --bind --unixsocket --fabric --requirepass {own}".split():
        assert flag in usage.stdout
    version = lab.run(program(name), "--version")
    assert version.returncode == 0 and re.fullmatch(rf"{name} \d+\.\d+\.\d+\S*\n", version.stdout)


@both_programs
def test_a_taken_port_is_named(lab: Lab, name: str) -> None:
    port = lab.free_port()
    upstream = ["--server", f"127.0.0.1:{lab.free_port()}"] if name == "stele-proxy" else []
    with socket.create_server(("127.0.0.1", port)):
        done = lab.run(program(name), "--port", port, *upstream)
    assert done.returncode > 0
    assert str(port) in done.stderr and "in use" in done.stderr


@both_programs
@pytest.mark.parametrize("wanted", ["efa", "srd", "verbs"])
def test_a_named_fabric_with_no_device_is_an_error(lab: Lab, name: str, wanted: str) -> None:
    if any(Path("/sys/class/infiniband").glob("*")):
        pytest.skip("this machine has an RDMA device")
    upstream = ["--server", f"127.0.0.1:{lab.free_port()}"] if name == "stele-proxy" else []
    done = lab.run(program(name), "--port", lab.free_port(), "--fabric", wanted, *upstream)
    assert done.returncode > 0
    assert wanted in done.stderr and "device" in done.stderr


def test_by_default_both_are_on_loopback_and_use_local(lab: Lab) -> None:
    ports = lab.free_port(), lab.free_port()
    server = lab.node(program("stele-server"), "--port", ports[0], port=ports[0], wait=False)
    proxy = lab.node(program("stele-proxy"), "--port", ports[1], "--server", server.address,
                     port=ports[1])
    assert proxy.info("stele")["fabric"] == "local"
    assert server.info("stele").number("lease_ms") == 1000
    assert server.info("stele").number("arena_bytes") >= 1024 * MIB
    assert server.info("memory").number("maxmemory") == 1024 * MIB
    assert server.info("memory")["maxmemory_policy"] == "noeviction"
    for node in server, proxy:
        assert node.sanitized or node.status("VmRSS") < 100 * MIB, "memory is touched as it is used"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", node.port))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_both_cleanly_with_clients_at_work(lab: Lab, number: int) -> None:
    stack = lab.stack(lease_ms=50)
    for node in stack.proxy, stack.server:
        clients = [node.connect() for _ in range(4)]
        clients[0].send("BLPOP", "list", 0)
        assert clients[1]("SUBSCRIBE", "channel")[0] == b"subscribe"
        assert clients[2].batch(["MULTI", "GET k"]) == ["OK", "QUEUED"]
        clients[3].write(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$100000\r\nhalf")
        node.signal(number)
        assert node.wait() == 0
        for client in clients:
            assert client.read_to_end() == b""


def test_a_starting_server_answers_nothing_for_a_lease(lab: Lab) -> None:
    started = time.monotonic()
    server = lab.server(lease_ms=500, wait=False)
    server.wait_listening()
    assert server.ask("SET", "k", "v") == "OK"
    assert time.monotonic() - started > server.lease_seconds


def test_a_proxy_may_start_before_its_server(lab: Lab) -> None:
    port = lab.free_port()
    proxy = lab.proxy(f"{lab.bind_address}:{port}", wait=False)
    proxy.wait_listening()
    client = proxy.connect()
    for command in "PING", "GET k", "SET k v":
        assert isinstance(client(*command.split()), Error)
    info = client.info("stele")
    assert (info["lease_state"], info.fields("server0")["state"]) == ("none", "down")
    lab.server(port=port)
    proxy.wait_ready()
    assert client.batch(["GET k", "SET k v"]) == [None, "OK"]
    proxy.warm("k")
    assert client.info("stele").fields("server0")["state"] == "up"


def test_a_unix_socket_is_served_and_then_removed(lab: Lab, stele: Stack) -> None:
    def get() -> object:
        with Client(socket.socket(socket.AF_UNIX)) as client:
            client.socket.settimeout(seconds(30))
            client.socket.connect(str(path))
            return client("GET", "k")

    path = lab.folder / "s"
    proxy = lab.proxy(stele.server, "--unixsocket", path, "--unixsocketperm", "660")
    assert proxy.ask("SET", "k", "v") == "OK"
    assert get() == b"v"
    assert os.stat(path).st_mode & 0o777 == 0o660
    proxy.kill()
    proxy.start()  # over the file that was left behind
    assert get() == b"v"
    proxy.stop()
    assert not path.exists()


def test_ipv6(lab: Lab) -> None:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    lab.bind_address = "::1"
    stack = lab.stack("--protected-mode", "yes", proxy_flags=["--protected-mode", "yes"])
    assert stack.proxy.ask("SET", "k", "v") == "OK"
    stack.proxy.warm("k")


@pytest.mark.parametrize("server_fabric, proxy_fabric, warns", [
    (NONE, AUTO, True), (AUTO, NONE, False), (FABRICS["tcp"], AUTO, True),
], ids=["none-auto", "auto-none", "tcp-auto"])
def test_with_no_fabric_in_common_the_proxy_uses_resp(lab: Lab, server_fabric: Fabric,
                                                      proxy_fabric: Fabric, warns: bool) -> None:
    proxy = lab.proxy(lab.server(fabric=server_fabric, lease_ms=50), fabric=proxy_fabric)
    serves_over_resp(proxy)
    assert bool(re.search(r"warning: .*RESP", proxy.log())) == warns


def test_a_proxy_exits_if_the_server_lacks_the_fabric_it_was_told_to_use(lab: Lab) -> None:
    proxy = lab.proxy(lab.server(fabric=NONE, lease_ms=50), fabric=LOCAL, wait=False)
    assert proxy.wait() > 0
    assert re.search(r"error: .*local", proxy.log())


def test_a_proxy_in_front_of_redis_uses_resp_and_says_so(lab: Lab, redis: Node) -> None:
    proxy = lab.proxy(redis, fabric=AUTO)
    serves_over_resp(proxy)
    assert re.search(r"warning: .*RESP", proxy.log())


def test_a_small_descriptor_cache_only_causes_fallbacks(lab: Lab, stele: Stack) -> None:
    proxy = lab.proxy(stele.server, "--descriptor-cache", "256kb")
    client, keys = proxy.connect(), [f"key:{i}" for i in range(10_000)]
    stele.server.connect().batch(("SET", key, key) for key in keys)
    for _ in range(2):
        assert same(client.batch(("GET", key) for key in keys), [key.encode() for key in keys])
    assert 0 < proxy.counter("descriptors") < len(keys)
    proxy.warm(*keys[:10])


def test_idle_programs_use_under_a_hundredth_of_a_core(fabric_stele: Stack) -> None:
    nodes = fabric_stele.server, fabric_stele.proxy
    if fabric_stele.server.sanitized:
        pytest.skip("a sanitizer multiplies the cost of each wake-up")
    assert fabric_stele.proxy.ask("SET", "k", "v") == "OK"
    fabric_stele.proxy.warm("k")

    def quiet_for_a_while() -> bool:
        started, used = time.monotonic(), [node.cpu_seconds() for node in nodes]
        time.sleep(seconds(0.5))
        shares = [(node.cpu_seconds() - before) / (time.monotonic() - started)
                  for node, before in zip(nodes, used)]
        print("server and proxy:", shares)
        return max(shares) < 0.01

    eventually(quiet_for_a_while, "both fall idle", within=10)
