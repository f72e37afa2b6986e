"""scripts/run, on the build under test."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest

from harness import BUILD_DIR, SOURCE_DIR, Lab, Node, eventually

RUN = SOURCE_DIR / "scripts/run"
ENV = {"STELE_BUILD_DIR": str(BUILD_DIR)}


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def start(lab: Lab, *flags: str, password: str | None = None) -> tuple[Node, int]:
    port, server_port = lab.free_port(), lab.free_port()
    # A shell cannot trap a signal that it inherited as ignored, as background jobs do SIGINT.
    script = lab.node("env", "--default-signal=INT", RUN, "--port", port,
                      f"--server-port={server_port}", "--lease-ms", 500, *flags, port=port,
                      password=password, env=ENV, wait=False)
    script.wait_for_log("Ctrl-C")
    return script, server_port


def test_runs_both_programs_until_interrupted(lab: Lab) -> None:
    script, server_port = start(lab, "--maxmemory", "64mb", "--requirepass", "hunter2",
                                password="hunter2")
    assert "fabric: local" in script.log()
    assert f"redis-cli -p {script.port} set" in script.log()
    assert "hunter2" not in script.log()
    with script.connect() as client:
        assert client("CONFIG", "GET", "maxmemory") == [b"maxmemory", b"67108864"]
    script.signal(signal.SIGINT)
    assert script.wait() == 0
    assert not listening(script.port) and not listening(server_port)


def test_gives_the_settings_of_writes_to_both_programs(lab: Lab) -> None:
    script, _ = start(lab, "--fabric-writes", "no", "--fabric-write-memory=32mb")
    children = Path(f"/proc/{script.pid}/task/{script.pid}/children").read_text().split()
    flags = b"--fabric-writes\0no\0--fabric-write-memory\x0032mb\0"
    assert [flags in Path(f"/proc/{pid}/cmdline").read_bytes() for pid in children] == [True, True]


def test_stops_the_proxy_if_the_server_dies(lab: Lab) -> None:
    script, _ = start(lab)
    server_pid = Path(f"/proc/{script.pid}/task/{script.pid}/children").read_text().split()[0]
    os.kill(int(server_pid), signal.SIGKILL)
    assert script.wait() == 1
    assert not listening(script.port)


@pytest.mark.parametrize("taken_flag,free_flag",
                         [("--port", "--server-port"), ("--server-port", "--port")])
def test_names_a_taken_port(lab: Lab, taken_flag: str, free_flag: str) -> None:
    port = lab.free_port()
    with socket.create_server(("127.0.0.1", port)):
        done = lab.run(RUN, taken_flag, port, free_flag, lab.free_port(), env=ENV)
    assert done.returncode == 1
    assert f"port {port} is already in use" in done.stderr and taken_flag in done.stderr


def test_passes_on_a_bad_setting(lab: Lab) -> None:
    done = lab.run(RUN, "--port", lab.free_port(), "--server-port", lab.free_port(),
                   "--maxmemory", "lots", env=ENV)
    assert done.returncode == 1
    assert "must be a memory value" in done.stderr


def test_runs_a_cluster_that_outlives_a_server_and_leaves_nothing_behind(lab: Lab) -> None:
    port, first_port = lab.free_port(), lab.free_port(in_a_row=7)
    temporary = lab.folder / "tmp"
    temporary.mkdir()
    script = lab.node("env", "--default-signal=INT", RUN, "--cluster", "--port", port,
                      "--server-port", first_port, "--lease-ms", 200, port=port, password="hunter2",
                      env={**ENV, "STELE_REQUIREPASS": "hunter2", "TMPDIR": str(temporary)},
                      wait=False)
    script.wait_for_log("Ctrl-C")
    keys = [f"key:{number}" for number in range(20)]
    assert script.ask("MSET", *(word for key in keys for word in (key, key))) == "OK"

    # What it suggests, word for word.
    kill, status = re.findall(r"^  (kill .*|.*stele-cluster .*)", script.log(), re.MULTILINE)
    assert lab.run("bash", "-c", status).returncode == 0
    assert lab.run("bash", "-c", kill).returncode == 0
    eventually(lambda: lab.run("bash", "-c", status).returncode == 0, "the spare steps in")
    assert "a is in no shard" in lab.run("bash", "-c", status).stdout
    assert script.ask("MGET", *keys) == [key.encode() for key in keys]

    assert list(temporary.iterdir())
    script.signal(signal.SIGINT)
    assert script.wait() == 0
    assert not any(map(listening, [port, *range(first_port, first_port + 7)]))
    assert not list(temporary.iterdir())
