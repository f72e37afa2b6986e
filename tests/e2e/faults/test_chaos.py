"""Real processes under load are killed, frozen and cut off, and the simulator's checker judges all
that the clients saw. Its format is in tests/sim/checker/history.h."""

import itertools
import random
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pytest

from harness import (BUILD_DIR, KIB, LARGE, Client, Error, Fabric, Host, Lab, Node, Proxy, Server,
                     Word, eventually, pipeline, seconds)

STRINGS, HASHES = range(6), range(6, 9)
KEYS = [*STRINGS, *HASHES]
GARBAGE = 2**32 - 1
LEASE_MS = 150
# The longest is in extents. Together they go round the arena many times a second.
SIZES = [20, 20, KIB, LARGE + 1, 100 * KIB]
SERVER_FLAGS = ["--maxmemory", "4mb"]


def value_numbered(number: int) -> bytes:
    return b"%09d," % number * (SIZES[number % len(SIZES)] // 10)


def number_of(reply: Any) -> int:
    if reply is None:
        return 0
    digits = reply[:9] if isinstance(reply, bytes) else b""
    return int(digits) if digits.isdigit() and reply == value_numbered(int(digits)) else GARBAGE


@dataclass
class Command:
    requests: Sequence[Sequence[Word]]
    changes: Sequence[str] = ()
    reads: Sequence[int] = ()

    def steps(self, reply: Any) -> list[str]:
        """A refused command has done nothing."""
        if isinstance(reply, Error):
            assert "is unreachable" in reply.text, reply
            return []
        values = reply if isinstance(reply, list) else [reply]
        assert len(values) >= len(self.reads), reply
        return [*(f"read:{key}:{number_of(value)}:0" for key, value in zip(self.reads, values)),
                *self.changes]


class Load:
    """One thread for each node given, each with a connection that it makes again when lost."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.history: list[str] = []
        self._numbers = itertools.count(1)  # of values and connections
        self._served = [0] * len(nodes)
        self._stopping = False
        self._pool = ThreadPoolExecutor(len(nodes))
        self._threads: list[Future[None]] = [
            self._pool.submit(self._work, index, node) for index, node in enumerate(nodes)]

    def wait_for_progress(self) -> None:
        before = list(self._served)

        def all_served() -> bool:
            for thread in self._threads:
                assert not thread.done(), thread.result()
            return all(now >= then + 20 for now, then in zip(self._served, before))

        eventually(all_served, "every client is served")

    @contextmanager
    def losing_data(self) -> Iterator[None]:
        start = time.monotonic_ns()
        yield
        self._record(next(self._numbers), start, time.monotonic_ns(),
                     [f"erase:{key}:0:0" for key in KEYS])

    def stop(self) -> None:
        """Fails if a client hung or got a reply that makes no sense."""
        self._stopping = True
        self._pool.shutdown()
        for thread in self._threads:
            thread.result()

    def _work(self, index: int, node: Node) -> None:
        dice = random.Random(index)
        while not self._stopping:
            try:
                with node.connect() as client:
                    connection = next(self._numbers)
                    while not self._stopping:
                        batch = [self._command(dice) for _ in range(dice.randint(1, 4))]
                        if self._exchange(client, connection, batch):
                            self._served[index] += 1
                        else:
                            time.sleep(0.01)
            except ConnectionError:
                time.sleep(0.01)

    def _exchange(self, client: Client, connection: int, batch: list[Command]) -> bool:
        data = pipeline(*(request for command in batch for request in command.requests))
        start, served = time.monotonic_ns(), True
        try:
            client.write(data)
            while batch:
                steps = batch[0].steps([client.read() for _ in batch[0].requests][-1])
                self._record(connection, start, time.monotonic_ns(), steps)
                served &= bool(steps)
                del batch[0]
        finally:
            for command in batch:
                self._record(connection, start, "?", command.changes)
        return served

    def _command(self, dice: random.Random) -> Command:
        if dice.random() < 0.3:
            return self._hash_command(dice)
        a, b, c = dice.sample(STRINGS, 3)
        kind, = dice.choices(["get", "mget", "set", "expiring", "mset", "multi", "del"],
                             [50, 20, 10, 4, 5, 4, 7])
        if kind == "get":
            return Command([("GET", a)], reads=[a])
        if kind == "mget":
            return Command([("MGET", a, b, c)], reads=[a, b, c])
        if kind == "del":
            return Command([("DEL", a)], [f"erase:{a}:0:0"])
        x, y = next(self._numbers), next(self._numbers)
        first, second = (a, value_numbered(x)), (b, value_numbered(y))
        if kind == "set":
            return Command([("SET", *first)], [f"write:{a}:{x}:0"])
        if kind == "expiring":
            ttl_ms = dice.randint(1, 30)
            return Command([("SET", *first, "PX", ttl_ms)], [f"write:{a}:{x}:{ttl_ms}"])
        both = [f"write:{a}:{x}:0", f"write:{b}:{y}:0"]
        if kind == "mset":
            return Command([("MSET", *first, *second)], both)
        return Command([("MULTI",), ("GET", c), ("SET", *first), ("SET", *second), ("EXEC",)],
                       both, [c])

    def _hash_command(self, dice: random.Random) -> Command:
        """A hash holds its value in one field, so its size decides whether it is packed."""
        (a, b), string = dice.sample(HASHES, 2), dice.choice(STRINGS)
        kind, = dice.choices(["hget", "snapshot", "hset", "both", "del"], [45, 25, 12, 8, 10])
        if kind == "hget":
            return Command([("HGET", a, "f")], reads=[a])
        if kind == "snapshot":
            return Command([("MULTI",), ("HGET", a, "f"), ("GET", string), ("HGET", b, "f"),
                            ("EXEC",)], reads=[a, string, b])
        if kind == "del":
            return Command([("HDEL", a, "f")], [f"erase:{a}:0:0"])
        x, y = next(self._numbers), next(self._numbers)
        if kind == "hset":
            return Command([("HSET", a, "f", value_numbered(x))], [f"write:{a}:{x}:0"])
        return Command([("MULTI",), ("HSET", a, "f", value_numbered(x)),
                        ("SET", string, value_numbered(y)), ("EXEC",)],
                       [f"write:{a}:{x}:0", f"write:{string}:{y}:0"])

    def _record(self, connection: int, start: int, end: int | str, steps: Sequence[str]) -> None:
        if steps:
            self.history.append(" ".join(map(str, [connection, start, end, *steps])))


def judge(history: Sequence[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run([BUILD_DIR / "tests/stele-check-history"], input="\n".join(history),
                          capture_output=True, text=True, timeout=seconds(120))


def one_sided(proxy: Proxy, command: str) -> int:
    info, name = proxy.info("stele"), f"readstat_{command}"
    return int(info.fields(name)["one_sided"]) if name in info else 0


class Chaos:
    """A server that never evicts, two proxies, and the things that can be done to them."""

    def __init__(self, lab: Lab, fabric: Fabric) -> None:
        self.lab = lab
        hosts: list[Host | None] = [
            lab.network.add_host() if fabric.name == "tcp" else None for _ in range(3)]
        self.server: Server = lab.server(*SERVER_FLAGS, fabric=fabric, lease_ms=LEASE_MS,
                                         host=hosts[0])
        self.proxies: list[Proxy] = [
            lab.proxy(self.server, "--server-timeout-ms", round(seconds(400)),
                      "--read-timeout-ms", round(seconds(100)), host=host) for host in hosts[1:]]
        self.load = Load([self.server, *self.proxies, *self.proxies])

    def faults(self) -> list[Callable[[], None]]:
        first, second = self.proxies
        if first.host:
            return [partial(self.cut_off, first, 0.5), partial(self.cut_off, second, 2),
                    partial(self.cut_off, first, 4), partial(self.restart_server_unseen_by, second)]
        return [partial(self.freeze, first, 0.3), partial(self.freeze, second, 2),
                partial(self.freeze, self.server, 0.3), partial(self.freeze, self.server, 4),
                partial(self.restart_proxy, first), self.restart_server,
                partial(self.restart_server_unseen_by, second)]

    @contextmanager
    def out_of_touch(self, proxy: Proxy) -> Iterator[None]:
        if proxy.host:
            self.lab.network.cut(proxy.host)
        else:
            proxy.freeze()
        try:
            yield
        finally:
            if proxy.host:
                self.lab.network.heal(proxy.host)
            else:
                proxy.thaw()

    def cut_off(self, proxy: Proxy, leases: float) -> None:
        with self.out_of_touch(proxy):
            time.sleep(leases * self.server.lease_seconds)

    def freeze(self, node: Node, leases: float) -> None:
        node.freeze()
        time.sleep(leases * self.server.lease_seconds)
        node.thaw()

    def restart_proxy(self, proxy: Proxy) -> None:
        proxy.kill()
        proxy.start()

    def restart_server(self) -> None:
        with self.load.losing_data():
            self.server.kill()
            self.server.start()

    def restart_server_unseen_by(self, proxy: Proxy) -> None:
        with self.out_of_touch(proxy):
            self.restart_server()

    def wait_for_one_sided_reads(self) -> None:
        self.load.wait_for_progress()
        for proxy in self.proxies:
            for command in "get", "hget":
                before = one_sided(proxy, command)
                eventually(lambda: one_sided(proxy, command) > before + 10, "one-sided reads")
            # The backstop would have hidden a wrong read from the checker.
            assert not any("checksum=" in line for line in proxy.info("stele").values())


def run_chaos(lab: Lab, fabric: Fabric, rounds: int) -> None:
    chaos = Chaos(lab, fabric)
    try:
        chaos.wait_for_one_sided_reads()
        for _ in range(rounds):
            faults = chaos.faults()
            for fault in random.sample(faults, len(faults)):
                print(time.monotonic_ns(), fault)
                fault()
                chaos.wait_for_one_sided_reads()
        assert eventually(lambda: chaos.server.info("stele").number("slabs_reused"), "slab reuse")
    finally:
        chaos.load.stop()
    history = chaos.load.history
    (lab.folder / "history.txt").write_text("\n".join(history))
    verdict = judge(history)
    assert verdict.returncode == 0, f"{lab.folder}/history.txt: {verdict.stdout}{verdict.stderr}"

    # The same history with one stale read at its end must not pass.
    key, number = next(step.split(":")[1:3] for line in history for step in line.split()
                       if step.startswith("write:") and " ? " not in line)
    now = time.monotonic_ns()
    assert judge([*history, f"0 {now} {now} read:{key}:{number}:0"]).returncode == 1


@pytest.mark.fabrics("local", "efa", "srd", "tcp")
def test_every_answer_is_one_that_redis_could_give(lab: Lab, fabric: Fabric) -> None:
    run_chaos(lab, fabric, rounds=1)


@pytest.mark.soak
@pytest.mark.fabrics("local", "efa", "srd", "tcp")
def test_minutes_of_chaos(lab: Lab, fabric: Fabric) -> None:
    run_chaos(lab, fabric, rounds=15)


@pytest.mark.soak
def test_simulated_seeds_that_have_not_run_before() -> None:
    first = random.randrange(1 << 48)
    subprocess.run([BUILD_DIR / "tests/stele-sim", "seeds", "100000", str(first)], check=True)
