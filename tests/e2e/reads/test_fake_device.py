"""The EFA fabrics, as the fake device sees them: what they refuse, post and release."""

import os

import pytest

from harness import FABRICS, KIB, LARGE, Fabric, Lab, Proxy, eventually, program, same, value_of
from harness.fabrics import counters, device

SRD = FABRICS["srd"]
ON_EACH = pytest.mark.fabrics("efa", "srd", "efa-direct")


def posted(proxy: Proxy, keys: list[str]) -> tuple[dict[str, int], dict[str, int]]:
    """What one pipeline of warm GETs adds to the device's counters, and to the proxy's."""
    client, on_device = proxy.connect(), {}

    def read() -> None:
        before = counters(proxy)
        client.batch(("GET", key) for key in keys)
        on_device.update({name: value - before[name] for name, value in counters(proxy).items()})

    in_info = proxy.measure(read, prepare=lambda: proxy.warm(*keys))
    return on_device, in_info


@ON_EACH
def test_the_device_counts_what_the_proxy_claims(lab: Lab, fabric: Fabric) -> None:
    stack = lab.stack(fabric=device(fabric, lab.folder), lease_ms=400)
    proxy, keys = stack.proxy, [f"k{i}" for i in range(16)]
    proxy.connect().batch([("SET", "hot", value_of("hot", LARGE)),
                           *(("SET", key, "v" * 256) for key in keys)])
    # libfabric's `efa` may emulate the reads that come before its handshake is over.
    eventually(lambda: posted(proxy, keys[:1])[0]["sends"] == 0, "the handshake is over")

    seen, claimed = posted(proxy, keys)
    assert seen["reads"] == claimed["fabric_reads"] == claimed["one_sided_gets"] == len(keys)
    assert seen["read_bytes"] == claimed["fabric_read_bytes"] < 300 * len(keys)
    # `efa` cannot batch reads.
    assert seen["doorbells"] == (len(keys) if fabric.name == "efa" else 1)
    assert seen["doorbells"] == claimed["fabric_doorbells"] or fabric.name == "efa"
    assert seen["sends"] == counters(stack.server)["reads"] == 0

    eventually(lambda: posted(proxy, ["hot"])[1]["near_cache_gets"], "the value is near-cached")
    seen, claimed = posted(proxy, ["hot"])
    assert (claimed["near_cache_gets"], seen["reads"], seen["read_bytes"]) == (1, 1, 8)
    for node in proxy, stack.server:
        assert node.info("stele")["fake_device"] == "1"
        assert "fake" in node.log().replace("fake_efa0", "")


def test_a_failed_read_is_counted_even_if_the_next_try_succeeds(lab: Lab) -> None:
    proxy = lab.stack(fabric=device(SRD, lab.folder, FAIL_RATE=0.02), lease_ms=400).proxy
    client = proxy.connect()
    assert client("SET", "k", "v") == "OK"
    proxy.warm("k")
    before = counters(proxy)["failed_reads"]
    with proxy.counting() as grown:
        for _ in range(1000):
            assert client("GET", "k") == b"v"
    assert grown["fabric_read_errors"] == counters(proxy)["failed_reads"] - before
    assert grown["fabric_read_errors"] > grown["fallback_read_error"]


@ON_EACH
def test_reads_fit_a_small_device(lab: Lab, fabric: Fabric) -> None:
    limit, value = 4 * KIB, value_of("split", 1500 * KIB + 1)
    small = device(fabric, lab.folder, MAX_READ=limit, QUEUE_DEPTH=32, DELAY_US=50)
    proxy = lab.stack(fabric=small, lease_ms=400, proxy_flags=["--near-cache", 0]).proxy
    assert proxy.ask("SET", "k", value) == "OK"

    def read() -> None:
        assert same(proxy.ask("GET", "k"), value)

    assert proxy.measure(read, prepare=lambda: proxy.warm("k"))["one_sided_gets"] == 1
    assert counters(proxy)["reads"] > len(value) / limit
    assert counters(proxy)["failed_reads"] == 0


@ON_EACH
def test_address_handles_end_with_their_sessions(lab: Lab, fabric: Fabric) -> None:
    server = lab.server(fabric=device(fabric, lab.folder), lease_ms=100)
    idle = counters(server)["address_handles"]
    assert server.ask("SET", "k", "v") == "OK"
    first, second = (lab.proxy(server, fabric=device(fabric, lab.folder), wait=False)
                     for _ in range(2))

    def held(count: int) -> None:
        eventually(lambda: counters(server)["address_handles"] == idle + count,
                   f"the server holds {count} handles for readers")

    for proxy in first, second:
        proxy.wait_ready()
        proxy.warm("k")
    held(2)
    first.kill()
    held(1)
    second.warm("k")
    second.stop()
    held(0)


def explains_unanswered_reads(proxy: Proxy) -> None:
    assert proxy.ask("SET", "k", "v") == "OK"

    def read_failed() -> bool:
        assert proxy.ask("GET", "k") == b"v"
        return "security group" in proxy.log()

    eventually(read_failed, "the proxy explains why reads fail")
    assert proxy.counter("one_sided_gets") == 0


@ON_EACH
def test_unanswered_reads_fall_back_and_the_log_names_the_cause(lab: Lab, fabric: Fabric) -> None:
    server = lab.server(fabric=device(fabric, lab.folder), lease_ms=400)
    explains_unanswered_reads(lab.proxy(server, fabric=device(fabric, lab.folder, BLACKHOLE=1)))


def test_a_new_libfabric_serves_a_read_only_device_as_efa(lab: Lab) -> None:
    runtime = FABRICS["efa-direct"]
    stack = lab.stack(fabric=device(runtime, lab.folder, CAPS="read-only"), lease_ms=400)
    assert stack.proxy.info("stele")["fabric"] == "efa"
    assert stack.proxy.ask("SET", "k", "v") == "OK"
    stack.proxy.warm("k")
    assert counters(stack.proxy)["reads"] > 0
    # Here it is the handshake that is lost, which aborts a process that has no event queue.
    cut_off = device(runtime, lab.folder, CAPS="read-only", BLACKHOLE=1)
    explains_unanswered_reads(lab.proxy(stack.server, fabric=cut_off))


@pytest.mark.parametrize("flag", ["efa", "srd"])
def test_a_device_that_cannot_read_is_refused_with_the_reason(lab: Lab, flag: str) -> None:
    old = device(SRD, lab.folder, flag, CAPS="no-read")
    server = lab.server(fabric=old, wait=False)
    proxy = lab.proxy(server, fabric=old, wait=False)
    for node in server, proxy:
        assert node.wait() > 0
        assert "fake_efa0" in node.log() and "RDMA read" in node.log()


def test_a_low_memlock_limit_is_named(lab: Lab) -> None:
    done = lab.run("prlimit", f"--memlock={64 * KIB}", program("stele-server"), "--fabric", "srd",
                   "--port", lab.free_port(), fabric=device(SRD, lab.folder, MEMLOCK=64 * KIB))
    assert done.returncode > 0
    assert "memlock limit is 64 KiB" in done.stderr and "ulimit -l" in done.stderr


@pytest.mark.parametrize("runtime, caps, offered", [
    ("efa-direct", "full", ["local", "srd", "efa-direct"]),
    ("efa-direct", "read-only", ["local", "srd", "efa-direct"]),
    ("srd", "no-read", ["local"]),
], ids=["full", "read-only", "no-read"])
def test_auto_takes_the_best_that_the_device_can_do(lab: Lab, runtime: str, caps: str,
                                                    offered: list[str]) -> None:
    auto = device(FABRICS[runtime], lab.folder, "auto", CAPS=caps)
    # A proxy in another network namespace cannot map the server's memory.
    here, there = lab.network.add_host(), lab.network.add_host()
    server = lab.server(fabric=auto, host=there, lease_ms=100)
    assert server.info("stele")["fabrics"].split(",") == offered
    assert ("RDMA read" in server.log()) == (caps == "no-read")
    assert server.ask("SET", "k", "v") == "OK"

    near, far = (lab.proxy(server, fabric=auto, host=host, wait=False) for host in (there, here))
    for proxy, expected in zip((near, far), [*offered, "none"]):
        proxy.wait_ready()
        assert proxy.info("stele")["fabric"] == expected
        assert proxy.ask("GET", "k") == b"v"
        if expected != "none":
            proxy.warm("k")


@pytest.mark.fabrics("srd", "efa-direct")
def test_threads_spread_over_the_nics_unless_one_is_named(lab: Lab, fabric: Fabric) -> None:
    three = device(fabric, lab.folder, DEVICES=3)
    server = lab.server(fabric=three, lease_ms=400)
    assert server.ask("SET", "k", "v") == "OK"
    for named, expected in (False, [True, True, True]), (True, [False, True, False]):
        flags = ["--device", "fake_efa1"] if named else []
        proxy = lab.proxy(server, "--threads", 3, *flags, fabric=three)
        clients = [proxy.connect() for _ in range(3)]

        def all_one_sided() -> bool:
            before = clients[0].info("stele")
            assert [client("GET", "k") for client in clients] == [b"v"] * 3
            return clients[0].info("stele").since(before)["one_sided_gets"] == 3

        eventually(all_one_sided, "each thread reads one-sided")
        assert [counters(proxy)[f"reads_fake_efa{i}"] > 0 for i in range(3)] == expected


def test_the_device_leaves_no_files(lab: Lab) -> None:
    temporary = lab.folder / "tmp"
    temporary.mkdir()
    env = {"TMPDIR": str(temporary)}
    assert lab.run("ls", temporary, fabric=SRD, env=env).stdout == ""
    server = lab.server(fabric=SRD, env=env, lease_ms=50)
    server.kill()
    left = os.listdir(temporary)
    server.start()
    assert len(left) == len(os.listdir(temporary)) == 1 and left != os.listdir(temporary)
    server.stop()
    assert os.listdir(temporary) == []
