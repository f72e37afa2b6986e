"""stele-doctor: what it finds on a host and at a server, and what it says about a fault."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from harness import FABRICS, NONE, Fabric, Lab, Stack, program, seconds

Finding = dict[str, Any]
QUIET_DEVICE = replace(FABRICS["srd"], device={})


def with_device(**settings: str) -> Fabric:
    return replace(QUIET_DEVICE, device=settings)


def doctor(lab: Lab, *flags: str | Path, fabric: Fabric = NONE, ok: bool = True,
           env: dict[str, str] | None = None) -> dict[str, Any]:
    """The JSON report, with each section keyed by name. The exit status must agree with it."""
    done = lab.run(program("stele-doctor"), "--json", "--timeout-ms", round(seconds(20_000)),
                   *flags, fabric=fabric, env=env)
    report: dict[str, Any] = json.loads(done.stdout)
    assert (done.returncode, report["ok"]) == ((0, True) if ok else (1, False))
    for section in "devices", "fabrics", "writes", "host", "server":
        report[section] = {finding["name"]: finding for finding in report[section]}
    return report


def failed_with(finding: Finding, words: str) -> bool:
    return finding["status"] == "failed" and words in finding["detail"]


def test_help_version_and_wrong_options(lab: Lab) -> None:
    usage = lab.run(program("stele-doctor"), "--help")
    assert usage.returncode == 0
    assert all(flag in usage.stdout for flag in ("--server", "--fabric", "--device", "--json"))
    assert re.fullmatch(r"stele-doctor \d+\.\d+\.\d+\n",
                        lab.run(program("stele-doctor"), "--version").stdout)
    for words, cause in [(["--fabric", "roce"], "--fabric"), (["--server"], "needs a value"),
                         (["--pasword=hunter2"], "unknown option --pasword"),
                         (["--server", "redis://:hunter2@:x"], "--server"),
                         (["hunter2"], "belongs to no option")]:
        done = lab.run(program("stele-doctor"), *words)
        assert done.returncode == 2 and cause in done.stderr and "hunter2" not in done.stderr


def test_a_host_without_a_device(lab: Lab) -> None:
    no_device = with_device(DEVICES="0")
    report = doctor(lab, fabric=no_device)
    assert report["devices"]["none"]["status"] == "warning"
    assert {name: report["fabrics"][name]["status"] for name in ("efa", "srd", "verbs")} == {
        "efa": "absent", "srd": "absent", "verbs": "absent"}
    assert report["fabrics"]["local"]["one_sided"] is True
    assert report["fabrics"]["tcp"]["one_sided"] is False
    assert {name: finding["can_write"] for name, finding in report["writes"].items()} == {
        "local": True, "efa": False, "srd": False, "verbs": False, "shm": False, "tcp": True}
    assert report["writes"]["shm"]["detail"] == "this fabric has no writes"
    assert set(report["host"]) == {"libfabric", "memlock", "huge-pages"}

    demanded = doctor(lab, "--fabric", "efa", fabric=no_device, ok=False)
    assert failed_with(demanded["fabrics"]["efa"], "no EFA device found")


def test_a_host_with_devices(lab: Lab) -> None:
    report = doctor(lab, fabric=with_device(DEVICES="2"))
    assert report["fake_device"] is True
    assert list(report["devices"]) == ["fake_efa0", "fake_efa1"]
    on_devices = [finding for name, finding in report["fabrics"].items()
                  if name in ("efa", "efa-direct", "srd")]
    assert [finding["one_sided"] for finding in on_devices] == [True, True]
    assert all(report["writes"][finding["name"]]["can_write"] for finding in on_devices)
    assert all(report["writes"][name]["can_write"] and report["writes"][name]["unsolicited_receive"]
               for name in report["devices"])


def test_a_device_without_the_unsolicited_receive_can_write(lab: Lab) -> None:
    writes = doctor(lab, "--fabric", "srd", fabric=with_device(UNSOLICITED_RECEIVE="0"))["writes"]
    assert writes["fake_efa0"]["unsolicited_receive"] is False
    assert writes["fake_efa0"]["can_write"] and writes["srd"]["can_write"]


@pytest.mark.parametrize("setting, value, device_can, status, why", [
    ("CAPS", "read-only", False, "absent", "it is read-only"),
    ("RDMA_CORE", "44", False, "absent", "lacks rdma-core 46"),
    ("NOTIFICATIONS", "0", True, "absent", "cannot signal completions"),
    ("WRITE_FAIL_RATE", "1", True, "warning", "EFA status"),
])
def test_a_host_that_cannot_write_passes_and_is_told_why(lab: Lab, setting: str, value: str,
                                                         device_can: bool, status: str,
                                                         why: str) -> None:
    writes = doctor(lab, "--fabric", "srd", fabric=with_device(**{setting: value}))["writes"]
    assert writes["fake_efa0"]["can_write"] is device_can
    assert (writes["srd"]["status"], writes["srd"]["can_write"]) == (status, False)
    assert why in writes["srd"]["detail"]


def test_the_text_report_says_that_the_device_is_fake(lab: Lab) -> None:
    done = lab.run(program("stele-doctor"), "--fabric", "srd", "--device", "fake_efa1",
                   fabric=with_device(DEVICES="2"))
    assert done.returncode == 0 and done.stdout.startswith("The fake EFA device is loaded")
    assert re.search(r"ok +srd +one-sided, on fake_efa1\n", done.stdout)


def test_devices_that_cannot_serve(lab: Lab) -> None:
    report = doctor(lab, fabric=with_device(CAPS="no-read"), ok=False)
    assert failed_with(report["devices"]["fake_efa0"], "has no RDMA read")
    report = doctor(lab, "--fabric", "srd", "--device", "efa9", fabric=QUIET_DEVICE, ok=False)
    assert failed_with(report["devices"]["efa9"], "this host has fake_efa0")


def test_a_low_memlock_limit_gets_its_remedy(lab: Lab) -> None:
    unprivileged = ["setpriv", "--bounding-set=-ipc_lock"] if os.geteuid() == 0 else []
    done = lab.run(*unprivileged, "prlimit", "--memlock=65536", program("stele-doctor"),
                   "--fabric", "srd", fabric=with_device(MEMLOCK="65536"))
    assert done.returncode == 1
    text = " ".join(done.stdout.split())
    assert re.search(r"failed srd .*cannot register.*limit is 64 KiB.*ulimit -l.* Host ", text)
    assert re.search(r"warning memlock .*fabric-write-memory.*LimitMEMLOCK", text)


@pytest.mark.fabrics("srd", "efa", "efa-direct")
def test_a_reader_fits_the_default_memlock_limit(lab: Lab, fabric: Fabric,
                                                 fabric_stele: Stack) -> None:
    limited = replace(fabric, device={"MEMLOCK": str(8 << 20)})
    assert fabric_stele.server.ask("SET", "k", "v") == "OK"
    proxy = lab.proxy(fabric_stele.server, fabric=limited)
    proxy.warm("k")
    assert proxy.info("stele")["fabric"] == fabric.name


def test_measures_a_server_and_leaves_its_keys_alone(lab: Lab, fabric: Fabric,
                                                     fabric_stele: Stack) -> None:
    server = fabric_stele.server
    assert server.ask("SET", "kept", "v") == "OK"
    report = doctor(lab, "--server", server.address, "--fabric", fabric.flag, fabric=fabric)
    rows = report["server"][fabric.name]["measurements"]
    assert [row["bytes"] for row in rows] == [64, 1 << 10, 16 << 10, 256 << 10, 1 << 20]
    assert all(0 < row["median_us"] <= row["p99_us"] and row["megabytes_per_second"] > 0
               for row in rows)
    assert server.ask("KEYS", "*") == [b"kept"]
    assert report["server"]["writes"].get("fabric") == (fabric.name if fabric.writes else None)
    assert (int(server.info("stele")["fabric_write_bytes"]) > 0) == fabric.writes


@pytest.mark.parametrize("choice, device, why", [
    ("no", {}, "at the server, fabric-writes is no"),
    ("auto", {}, "at the server, srd: fabric-writes is auto"),
    ("yes", {"CAPS": "read-only"}, "at the server, srd: fake_efa0: the device reports no RDMA"),
])
def test_a_server_that_keeps_writes_on_tcp_passes_and_says_why(
        lab: Lab, choice: str, device: dict[str, str], why: str) -> None:
    server = lab.server("--fabric-writes", choice, fabric=with_device(**device))
    writes = doctor(lab, "--server", server.address, "--fabric", "srd",
                    fabric=QUIET_DEVICE)["server"]["writes"]
    assert (writes["status"], writes["can_write"]) == ("absent", False)
    assert writes["detail"].startswith("they stay on TCP") and why in writes["detail"]


@pytest.mark.fabrics("efa", "efa-direct")
def test_naming_efa_measures_what_such_a_proxy_would_use(lab: Lab, fabric: Fabric) -> None:
    server = lab.server(fabric=replace(QUIET_DEVICE, flag="auto"))
    report = doctor(lab, "--server", server.address, "--fabric", "efa", fabric=fabric)
    measured = [name for name, finding in report["server"].items() if "measurements" in finding]
    assert measured == ["srd" if fabric.name == "efa" else "efa-direct"]


def test_passwords(lab: Lab) -> None:
    server = lab.server(password="p@ss word")
    local = ("--fabric", "local", "--server")
    report = doctor(lab, *local, server.address, ok=False)
    assert failed_with(report["server"]["connection"], "wants a password")
    report = doctor(lab, *local, server.address, "--server-password", "hunter2", ok=False)
    assert failed_with(report["server"]["connection"], "refused the password")
    assert "hunter2" not in str(report)

    assert "ss word" not in str(doctor(lab, *local, f"redis://:p%40ss%20word@{server.address}"))
    report = doctor(lab, *local, server.address, env={"STELE_REQUIREPASS": "p@ss word"})
    assert report["server"]["writes"]["fabric"] == "local"
    unasked = doctor(lab, *local, lab.server().address, "--server-password", "needless")
    assert unasked["server"]["writes"]["fabric"] == "local"


def test_what_is_not_a_working_server(lab: Lab) -> None:
    def examine(address: str, *flags: str) -> dict[str, Finding]:
        return dict(doctor(lab, "--fabric", "local", "--server", address, *flags,
                           ok=False)["server"])

    assert failed_with(examine(f"127.0.0.1:{lab.free_port()}")["connection"], "cannot connect")
    assert failed_with(examine(lab.redis().address)["connection"], "name the port of stele-server")
    server = lab.server(fabric=NONE)
    assert failed_with(examine(server.address)["reads"], "no fabric is common")
    server.freeze()
    assert failed_with(examine(server.address, "--timeout-ms", "300")["connection"], "no answer")


@pytest.mark.fabrics("srd", "efa", "efa-direct")
def test_a_read_that_is_never_answered_points_at_the_security_group(lab: Lab,
                                                                    fabric: Fabric) -> None:
    server = lab.server(fabric=replace(fabric, device={"BLACKHOLE": "1"}))
    report = doctor(lab, "--server", server.address, "--fabric", fabric.flag,
                    fabric=replace(fabric, device={}), ok=False)
    assert failed_with(report["server"][fabric.name], "security group")
    assert "Availability Zone" in report["server"][fabric.name]["detail"]


def test_a_server_on_another_host(lab: Lab) -> None:
    there, here = lab.network.add_host(), lab.network.add_host()
    near_only = lab.server(host=there)
    done = lab.run(program("stele-doctor"), "--fabric", "local", "--server", near_only.address,
                   host=here)
    assert done.returncode == 1 and "the server is on another host" in done.stdout

    everywhere = lab.server("--bind", "0.0.0.0", host=there, fabric=FABRICS["tcp"])
    done = lab.run(program("stele-doctor"), "--fabric", "tcp", "--server", everywhere.address,
                   host=here)
    assert done.returncode == 0 and re.search(r"ok +tcp +reads work", done.stdout)
