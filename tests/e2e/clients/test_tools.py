"""Redis's own tools, and its Prometheus exporter, work at the proxy unchanged."""

import fcntl
import os
import pty
import re
import select
import shutil
import struct
import subprocess
import termios
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from harness import Lab, Node, Stack, TwoShards, count, eventually
from harness.cache import newer_tool


def cli(lab: Lab, node: Node, *arguments: str, stdin: str = "") -> str:
    done = lab.run("redis-cli", "-h", node.ip, "-p", node.port, *arguments, stdin=stdin)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


class Terminal:
    def __init__(self, master: int) -> None:
        self._master = master
        self._screen = ""

    def type(self, line: str) -> None:
        os.write(self._master, line.encode() + b"\r")

    def expect(self, pattern: str) -> None:
        def shown() -> re.Match[str] | None:
            while select.select([self._master], [], [], 0)[0]:
                output = os.read(self._master, 1 << 16).decode()
                print(output, end="")
                self._screen += output
            return re.search(pattern, self._screen)

        found = eventually(shown, f"/{pattern}/ on the terminal")
        self._screen = self._screen[found.end():]


@contextmanager
def cli_on_a_terminal(node: Node, *arguments: str) -> Iterator[Terminal]:
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 200, 0, 0))
    child = subprocess.Popen(
        ["redis-cli", "-h", node.ip, "-p", str(node.port), *arguments], stdin=slave, stdout=slave,
        stderr=slave, env={**os.environ, "TERM": "xterm", "REDISCLI_HISTFILE": os.devnull})
    try:
        yield Terminal(master)
    finally:
        child.kill()
        child.wait()
        os.close(master)
        os.close(slave)


@pytest.mark.parametrize("newer", ["", "redis-benchmark", "valkey-benchmark"])
def test_the_benchmark_runs_all_its_tests(lab: Lab, stele: Stack, newer: str) -> None:
    done = lab.run(newer_tool(newer) if newer else "redis-benchmark", "-h", stele.proxy.ip, "-p",
                   stele.proxy.port, "-q", "-n", count(600))
    assert (done.returncode, done.stderr) == (0, "")
    finished = re.findall(r"([A-Z_0-9]+)[^:\n]*: \S+ requests per second", done.stdout)
    assert {"PING_INLINE", "GET", "SPOP", "ZPOPMIN", "LRANGE_600", "MSET"} <= set(finished)
    assert "XADD" in finished or not newer
    assert not re.search("warning|error", done.stdout, re.IGNORECASE)


@pytest.mark.parametrize("mode", ["--bigkeys", "--memkeys"])
def test_valkey_cli_finds_the_largest_keys(lab: Lab, two_shards: TwoShards, mode: str) -> None:
    proxy = two_shards.proxy
    proxy.connect().batch(["SET text{a} value", "RPUSH list{b} 1 2", "XADD stream{a} * f v"])
    done = lab.run(newer_tool("valkey-cli"), "-h", proxy.ip, "-p", proxy.port, mode)
    assert (done.returncode, done.stderr) == (0, "")
    kinds = re.findall(r"Biggest +(\w+) found '", done.stdout)
    assert sorted(kinds) == ["list", "stream", "string"]


def test_redis_cli_interactively(stele: Stack) -> None:
    with cli_on_a_terminal(stele.proxy) as terminal:
        for line, answer in [('set k "two words"', "OK"), ("get k", '"two words"'),
                             ("help get", "summary"), ("select 2", "OK"), ("get k", r"\(nil\)")]:
            terminal.expect(rf"{stele.proxy.port}(\[2\])?> ")
            terminal.type(line)
            terminal.expect(f"\n.*{answer}.*\n")


def test_redis_cli_in_resp3(lab: Lab, stele: Stack) -> None:
    assert stele.proxy.ask("HSET", "h", "f", "v") == 1
    assert cli(lab, stele.proxy, "-3", "--no-raw", "HGETALL", "h") == '1# "f" => "v"\n'


def test_redis_cli_pipe_scan_and_key_reports(lab: Lab, stele: Stack) -> None:
    load = "".join(f"SET item:{i} {'v' * i}x\r\n" for i in range(500)) + "RPUSH queue a b c\r\n"
    assert "errors: 0, replies: 501" in cli(lab, stele.proxy, "--pipe", stdin=load)
    found = cli(lab, stele.proxy, "--scan", "--pattern", "item:*").split()
    assert set(found) == {f"item:{i}" for i in range(500)}
    biggest = cli(lab, stele.proxy, "--bigkeys")
    assert re.search(r"Biggest string found .*item:499.* has 500 bytes", biggest)
    assert re.search(r"Biggest +list found .*queue.* has 3 items", biggest)
    assert re.search(r"Biggest string found .*item:4\d\d.* has \d+ bytes",
                     cli(lab, stele.proxy, "--memkeys"))


def test_redis_cli_stat_and_latency(lab: Lab, stele: Stack) -> None:
    assert stele.proxy.ask("MSET", "a", 1, "b", 2, "c", 3) == "OK"
    with cli_on_a_terminal(stele.proxy, "--stat", "-i", "0.05") as terminal:
        terminal.expect(r"\n3 +[\d.]+[BKMG] +\d+ +0 +\d+ \(\+\d+\) +\d+")
    assert re.fullmatch(r"\d+ \d+ [\d.]+ \d+\n", cli(lab, stele.proxy, "--latency", "-i", "0.1"))


def test_the_exporter_reports_the_right_hit_rate(lab: Lab, stele: Stack) -> None:
    if not shutil.which("prometheus-redis-exporter"):
        pytest.skip("prometheus-redis-exporter is not installed")
    listen = f"127.0.0.1:{lab.free_port()}"
    exporter = lab.spawn("prometheus-redis-exporter", "-redis.addr", stele.proxy.address,
                         "-web.listen-address", listen)

    def scrape() -> dict[str, float]:
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                    f"http://{listen}/metrics", timeout=30) as page:
                lines = page.read().decode().splitlines()
        except OSError:
            return {}
        samples = (line.rsplit(" ", 1) for line in lines if line.startswith("redis_"))
        return {name: float(value) for name, value in samples}

    client = stele.proxy.connect()
    assert client("SET", "k", "v") == "OK"
    stele.proxy.warm("k")
    before = eventually(scrape, "the exporter answers")
    for key in ["k"] * 90 + ["missing"] * 10:
        client("GET", key)
    after = scrape()
    exporter.kill()
    assert (after["redis_up"], after['redis_db_keys{db="db0"}']) == (1, 1)
    assert after["redis_memory_used_bytes"] < after["redis_memory_max_bytes"]
    for name, grown in [("keyspace_hits_total", 90), ("keyspace_misses_total", 10),
                        ('commands_total{cmd="get"}', 100)]:
        assert after[f"redis_{name}"] - before.get(f"redis_{name}", 0) == grown, name
    assert "level=error" not in exporter.log()
