"""First contact with EFA: unsound libraries, other zones, and what a NIC has only so much of."""

import json
from dataclasses import replace

import pytest

from harness import FABRICS, MIB, Fabric, Lab, Node, Proxy, Server, program
from harness.fabrics import counters, device

SRD, DIRECT = FABRICS["srd"], FABRICS["efa-direct"]
ON_EACH = pytest.mark.fabrics("efa", "srd", "efa-direct")
ARENA = 128 * MIB
PAGE = 4096


def device_with(libfabric: str | None, lab: Lab, flag: str, **settings: object) -> Fabric:
    """None stands for the system's libfabric."""
    return device(replace(SRD, libfabric=libfabric), lab.folder, flag, **settings)


def far_proxy(lab: Lab, server: Server, fabric: Fabric) -> Proxy:
    """In a network namespace of its own, from where `local` is out of reach."""
    return lab.proxy(server, fabric=fabric, host=lab.network.add_host())


def far_server(lab: Lab, fabric: Fabric) -> Server:
    return lab.server(fabric=fabric, host=lab.network.add_host(), lease_ms=400)


def reads_over(proxy: Proxy) -> str:
    proxy.wait_attached()
    assert proxy.ask("SET", "k", "v") == "OK"
    proxy.warm("k")
    assert counters(proxy)["reads"] > 0
    return proxy.info("stele")["fabric"]


def nothing_is_writable(*nodes: Node) -> bool:
    return all(counters(node)["registered_bytes"] > 0 and
               counters(node)["remotely_writable_bytes"] == 0 for node in nodes)


@pytest.mark.parametrize("libfabric, flag", [
    (None, "efa"), (None, "srd"), (None, "auto"), ("2.4", "srd"), ("2.4", "auto"),
    ("2.5", "efa"), ("latest", "efa"), ("latest", "auto")])
def test_no_byte_is_remotely_writable(lab: Lab, libfabric: str | None, flag: str) -> None:
    fabric = device_with(libfabric, lab, flag)
    server = far_server(lab, fabric)
    proxy = far_proxy(lab, server, fabric)
    reads_over(proxy)
    assert counters(server)["registered_bytes"] >= ARENA
    assert nothing_is_writable(server, proxy)


@pytest.mark.parametrize("caps", ["full", "read-only"])
def test_an_unsound_provider_is_refused_with_the_reason_and_the_remedy(lab: Lab, caps: str) -> None:
    fabric = device_with("2.4", lab, "efa", CAPS=caps)
    server = lab.server(fabric=fabric, wait=False)
    for node in server, lab.proxy(server, fabric=fabric, wait=False):
        assert node.wait() > 0
        for words in "libfabric 2.4", "remotely writable", "--fabric srd", "2.5 or later":
            assert words in node.log()

    done = lab.run(program("stele-doctor"), "--json", fabric=fabric)
    fabrics = {finding["name"]: finding for finding in json.loads(done.stdout)["fabrics"]}
    assert done.returncode == 0 and fabrics["srd"]["one_sided"]
    assert fabrics["efa"]["status"] == "warning" and "writable" in fabrics["efa"]["detail"]


@pytest.mark.parametrize("libfabric, flag", [
    (None, "efa"), (None, "srd"), ("2.4", "auto"), ("2.5", "efa"), ("latest", "efa")])
def test_a_proxy_in_another_zone_is_served_over_resp(lab: Lab, libfabric: str | None,
                                                     flag: str) -> None:
    here = device_with(libfabric, lab, flag)
    server = far_server(lab, here)
    stranger = far_proxy(lab, server, device_with(libfabric, lab, flag, ZONE=1))
    stranger.wait_for_log("another Availability Zone")
    assert stranger.connect().batch(["SET k v", "GET k", "GET k"]) == ["OK", b"v", b"v"]
    assert stranger.info("stele")["fabric"] == "none"
    reads_over(far_proxy(lab, server, here))


@pytest.mark.parametrize("libfabric, flag, expected", [
    ("latest", "auto", "srd"), ("latest", "srd", "srd"), ("latest", "efa", "efa-direct"),
    ("2.5", "efa", "efa-direct"), (None, "efa", "srd")])
def test_auto_registers_once_with_each_nic_and_serves_every_proxy(
        lab: Lab, libfabric: str | None, flag: str, expected: str) -> None:
    server = far_server(lab, device(DIRECT, lab.folder, "auto", DEVICES=2,
                                    MAX_PAGES=ARENA * 3 // 2 // PAGE))
    assert counters(server)["registered_bytes"] == 2 * ARENA and "not using" not in server.log()
    proxy = far_proxy(lab, server, device_with(libfabric, lab, flag))
    assert reads_over(proxy) == expected
    assert counters(server)["registered_bytes"] == 2 * ARENA
    assert counters(server)["address_handles"] == 1 and nothing_is_writable(server)


def test_an_auto_proxy_reads_from_a_server_that_names_efa(lab: Lab) -> None:
    server = far_server(lab, device(DIRECT, lab.folder))
    assert reads_over(far_proxy(lab, server, device(DIRECT, lab.folder, "auto"))) == "efa-direct"


@pytest.mark.parametrize("fabric_name", ["srd", "efa-direct"])
@pytest.mark.parametrize("offered", [1, 0])
def test_the_low_latency_class_is_taken_where_there_is_one(lab: Lab, fabric_name: str,
                                                           offered: int) -> None:
    stack = lab.stack(fabric=device(FABRICS[fabric_name], lab.folder, LOW_LATENCY=offered),
                      lease_ms=400)
    assert reads_over(stack.proxy) == fabric_name
    for node in stack.server, stack.proxy:
        seen = counters(node)
        assert (seen["queue_pairs"], seen["low_latency_queue_pairs"]) == (1, offered)


@ON_EACH
@pytest.mark.parametrize("setting, value", [
    ("NOTIFICATIONS", 0), ("UNSOLICITED_RECEIVE", 0), ("MAX_BATCH", 4)])
def test_a_plainer_device_is_read_all_the_same(lab: Lab, fabric: Fabric, setting: str,
                                               value: int) -> None:
    plainer = device(fabric, lab.folder, None, DELAY_US=2000, **{setting: value})
    proxy = lab.stack(fabric=plainer, lease_ms=400).proxy
    assert reads_over(proxy) == fabric.name
    keys = [f"k{number}" for number in range(50)]
    proxy.connect().batch(("SET", key, key) for key in keys)
    proxy.warm(*keys)


@pytest.mark.parametrize("setting, value, advice", [
    ("MAX_PAGES", ARENA // PAGE // 2, "vm.nr_hugepages"), ("MAX_REGION", ARENA // 2, "--arena")])
def test_an_arena_that_the_nic_cannot_take_is_explained(lab: Lab, setting: str, value: int,
                                                        advice: str) -> None:
    server = lab.server(fabric=device(SRD, lab.folder, None, **{setting: value}), wait=False)
    assert server.wait() > 0
    assert "cannot register" in server.log() and advice in server.log()


def test_the_processes_of_a_host_share_its_queue_pairs(lab: Lab) -> None:
    server = lab.server(fabric=device(SRD, lab.folder), lease_ms=400)
    crowded = device(SRD, lab.folder, HOST=lab.folder / "host", MAX_QUEUE_PAIRS=3)
    first = lab.proxy(server, "--threads", 2, fabric=crowded)
    second = lab.proxy(server, "--threads", 2, fabric=crowded, wait=False)
    assert second.wait() > 0 and "fewer --threads" in second.log()
    first.kill()
    assert reads_over(lab.proxy(server, "--threads", 3, fabric=crowded)) == "srd"


def test_a_server_out_of_address_handles_serves_a_proxy_once_one_is_free(lab: Lab) -> None:
    server = lab.server(fabric=device(SRD, lab.folder, MAX_HANDLES=1), lease_ms=400)
    first = lab.proxy(server, fabric=device(SRD, lab.folder))
    reads_over(first)
    second = lab.proxy(server, fabric=device(SRD, lab.folder))
    second.wait_for_log("none left")
    assert second.ask("GET", "k") == b"v"
    first.stop()
    assert reads_over(second) == "srd"
