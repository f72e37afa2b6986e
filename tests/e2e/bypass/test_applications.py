"""Unchanged programs under stele-run: those on glibc use the rings, and the others the socket."""

import os
import shutil
import sys
import urllib.request
from collections.abc import Mapping
from pathlib import Path

import pytest

from harness import Lab, Proxy, Stack, eventually, program
from harness.cache import node_modules
from harness.compiler import compile_program
from harness.rings import COUNTERS, PATIENT_SPIN

HERE = Path(__file__).parent
ROUNDS = 2000
# The same folder as clients/test_libraries.py installs.
NODE_PACKAGES = "redis@6.4.0", "ioredis@6.2.0"


@pytest.fixture
def proxy(lab: Lab, stele: Stack) -> Proxy:
    return lab.proxy(stele.server, *PATIENT_SPIN)


def need(tool: str) -> None:
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")


def ring_bytes(lab: Lab, proxy: Proxy, *argv: str | int | Path, output: str = "done\n",
               env: Mapping[str, str] | None = None) -> list[int]:
    """Runs a client that must print `output`. Returns the rings' bytes in each direction."""
    with proxy.counting() as grown, proxy.on_another_core():
        done = lab.run(program("stele-run"), *argv, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    assert output in done.stdout
    return [grown[name] for name in COUNTERS]


def expect_rings(lab: Lab, proxy: Proxy, *argv: str | int | Path, output: str = "done\n",
                 env: Mapping[str, str] | None = None) -> None:
    """A loaded machine rightly keeps most bytes on the socket, so the client may run again."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("the rings need a second core")
    eventually(lambda: min(ring_bytes(lab, proxy, *argv, output=output, env=env)) > ROUNDS / 2,
               "the rings carry requests and replies", within=60)


def work(proxy: Proxy) -> tuple[str, int, int]:
    return proxy.ip, proxy.port, ROUNDS


def test_redis_cli(lab: Lab, proxy: Proxy) -> None:
    assert proxy.ask("SET", "key", "value") == "OK"
    expect_rings(lab, proxy, "redis-cli", "-h", proxy.ip, "-p", proxy.port,
                 "-r", ROUNDS, "GET", "key", output="value\n" * ROUNDS)


def test_redis_cli_on_a_unix_socket(lab: Lab) -> None:
    proxy = lab.stack(proxy_flags=["--unixsocket", "proxy.sock", *PATIENT_SPIN]).proxy
    assert proxy.ask("SET", "key", "value") == "OK"
    expect_rings(lab, proxy, "redis-cli", "-s", "proxy.sock", "-r", ROUNDS, "GET", "key",
                 output="value\n" * ROUNDS)


def test_redis_benchmark(lab: Lab, proxy: Proxy) -> None:
    expect_rings(lab, proxy, "redis-benchmark", "-h", proxy.ip, "-p", proxy.port,
                 "-c", 1, "-n", ROUNDS, "-t", "set,get", "--csv", output='\n"GET",')


def test_redis_py(lab: Lab, proxy: Proxy) -> None:
    pytest.importorskip("redis")
    expect_rings(lab, proxy, sys.executable, HERE / "round_trips.py", *work(proxy))


def test_phpredis(lab: Lab, proxy: Proxy) -> None:
    need("php")
    if "redis" not in lab.run("php", "-m").stdout.split():
        pytest.skip("this needs PHP's redis extension")
    expect_rings(lab, proxy, "php", HERE / "round_trips.php", *work(proxy))


def test_ioredis(lab: Lab, proxy: Proxy) -> None:
    modules = node_modules(*NODE_PACKAGES)
    if int(lab.run("node", "--version").stdout.lstrip("v").partition(".")[0]) < 20:
        pytest.skip("ioredis needs Node.js 20")
    expect_rings(lab, proxy, "node", HERE / "round_trips.js", *work(proxy),
                 env={"NODE_PATH": str(modules)})


@pytest.mark.parametrize("style", ["blocking", "selector"])
def test_java(lab: Lab, proxy: Proxy, style: str) -> None:
    need("javac")
    # The optimising compiler's threads would take the core that the proxy needs.
    expect_rings(lab, proxy, "java", "-XX:TieredStopAtLevel=1", HERE / "RoundTrips.java",
                 style, *work(proxy))


def test_a_program_uses_the_rings_unless_it_is_static(lab: Lab, proxy: Proxy) -> None:
    static = compile_program(lab, HERE / "round_trips.cc", "-static")
    assert ring_bytes(lab, proxy, static, *work(proxy)) == [0, 0]
    dynamic = compile_program(lab, HERE / "round_trips.cc")
    expect_rings(lab, proxy, dynamic, *work(proxy))


def test_a_go_program_uses_the_socket(lab: Lab, proxy: Proxy) -> None:
    need("prometheus-redis-exporter")
    port = lab.free_port()
    exporter = lab.node(program("stele-run"), "prometheus-redis-exporter", "-redis.addr",
                        proxy.address, "-web.listen-address", f"127.0.0.1:{port}", port=port,
                        env={"STELE_RUN_AFTER": "1"}, wait=False)
    exporter.wait_listening()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with proxy.counting() as grown, opener.open(f"http://{exporter.address}/metrics") as page:
        assert b"\nredis_up 1\n" in page.read()
    exporter.kill()
    assert [grown[name] for name in COUNTERS] == [0, 0]
