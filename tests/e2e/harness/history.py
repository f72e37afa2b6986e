"""Clients that write down all that they see, for the simulator's checker to judge. Its format is in
tests/sim/checker/history.h."""

import itertools
import random
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .lab import BUILD_DIR
from .nodes import Node, Proxy
from .pace import eventually, seconds
from .resp import Client, Error, Word, pipeline
from .workload import KIB, LARGE

GARBAGE = 2**32 - 1
SIZES = [20, 20, KIB, LARGE + 1, 100 * KIB]  # the longest is in extents


@dataclass(frozen=True)
class Keys:
    """Those that one command may use together, by the checker's numbers: from 0 to 15 in all. Only
    among these must a connection's pipelined commands take effect in order."""

    strings: Sequence[int] = range(6)
    hashes: Sequence[int] = range(6, 9)
    tag: str = ""

    def name(self, key: int) -> str:
        return f"{self.tag}{key}"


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
            return []
        values = reply if isinstance(reply, list) else [reply]
        assert len(values) >= len(self.reads), reply
        return [*(f"read:{key}:{number_of(value)}:0" for key, value in zip(self.reads, values)),
                *self.changes]


class Load:
    """One thread for each node given, each with a connection that it makes again when lost.

    `refusals` matches the errors that may be given, all of which mean that nothing was done.
    Each of `readers` gets a thread that only reads and soon gives up, so that reading goes on
    while all the others wait for writes.
    """

    def __init__(self, nodes: Sequence[Node], groups: Sequence[Keys] = (Keys(),),
                 refusals: str = "is unreachable", pause_seconds: float = 0,
                 readers: Sequence[Node] = ()) -> None:
        self.history: list[str] = []
        self.mishaps: list[str] = []  # each refusal, and each connection lost
        self._groups = groups
        self._refusals = refusals
        self._pause_seconds = pause_seconds
        self._numbers = itertools.count(1)  # of values and connections
        self._served = [0] * len(nodes)
        self._stopping = False
        self._pool = ThreadPoolExecutor(len(nodes) + len(readers))
        self._threads: list[Future[None]] = [
            self._pool.submit(self._work, index, node) for index, node in enumerate(nodes)]
        self._threads += [self._pool.submit(self._read, index, node)
                          for index, node in enumerate(readers, len(nodes))]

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
                     [f"erase:{key}:0:0" for keys in self._groups
                      for key in [*keys.strings, *keys.hashes]])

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
                    lanes = [(next(self._numbers), keys) for keys in self._groups]
                    while not self._stopping:
                        batch = [(connection, self._command(dice, keys))
                                 for connection, keys in dice.choices(lanes, k=dice.randint(1, 4))]
                        if self._exchange(client, batch):
                            self._served[index] += 1
                            if self._pause_seconds:
                                time.sleep(dice.uniform(0, 2 * self._pause_seconds))
                        else:
                            time.sleep(0.01)
            except ConnectionError as error:
                self.mishaps.append(f"{node.name}: {error!r}")
                time.sleep(0.01)

    def _read(self, index: int, node: Node) -> None:
        dice = random.Random(index)
        while not self._stopping:
            with suppress(ConnectionError, TimeoutError), node.connect() as client:
                client.socket.settimeout(seconds(0.02))
                while not self._stopping:
                    if not (command := self._command(dice, dice.choice(self._groups))).changes:
                        self._exchange(client, [(next(self._numbers), command)])
                        time.sleep(self._pause_seconds)
            time.sleep(self._pause_seconds)

    def _exchange(self, client: Client, batch: list[tuple[int, Command]]) -> bool:
        """Each command comes with its connection's number for the checker."""
        data = pipeline(*(request for _, command in batch for request in command.requests))
        start, served = time.monotonic_ns(), True
        try:
            client.write(data)
            while batch:
                connection, command = batch[0]
                reply = [client.read() for _ in command.requests][-1]
                if isinstance(reply, Error):
                    assert re.search(self._refusals, reply.text), reply
                    self.mishaps.append(reply.text)
                steps = command.steps(reply)
                self._record(connection, start, time.monotonic_ns(), steps)
                served &= bool(steps)
                del batch[0]
        finally:
            for connection, command in batch:
                self._record(connection, start, "?", command.changes)
        return served

    def _command(self, dice: random.Random, keys: Keys) -> Command:
        if dice.random() < 0.3:
            return self._hash_command(dice, keys)
        (a, b, c), name = dice.sample(keys.strings, 3), keys.name
        kind, = dice.choices(["get", "mget", "set", "expiring", "mset", "multi", "del"],
                             [50, 20, 10, 4, 5, 4, 7])
        if kind == "get":
            return Command([("GET", name(a))], reads=[a])
        if kind == "mget":
            return Command([("MGET", name(a), name(b), name(c))], reads=[a, b, c])
        if kind == "del":
            return Command([("DEL", name(a))], [f"erase:{a}:0:0"])
        x, y = next(self._numbers), next(self._numbers)
        first, second = (name(a), value_numbered(x)), (name(b), value_numbered(y))
        if kind == "set":
            return Command([("SET", *first)], [f"write:{a}:{x}:0"])
        if kind == "expiring":
            ttl_ms = dice.randint(1, 30)
            return Command([("SET", *first, "PX", ttl_ms)], [f"write:{a}:{x}:{ttl_ms}"])
        both = [f"write:{a}:{x}:0", f"write:{b}:{y}:0"]
        if kind == "mset":
            return Command([("MSET", *first, *second)], both)
        return Command([("MULTI",), ("GET", name(c)), ("SET", *first), ("SET", *second),
                        ("EXEC",)], both, [c])

    def _hash_command(self, dice: random.Random, keys: Keys) -> Command:
        """A hash holds its value in one field, so its size decides whether it is packed."""
        (a, b), string, name = dice.sample(keys.hashes, 2), dice.choice(keys.strings), keys.name
        kind, = dice.choices(["hget", "snapshot", "hset", "both", "del"], [45, 25, 12, 8, 10])
        if kind == "hget":
            return Command([("HGET", name(a), "f")], reads=[a])
        if kind == "snapshot":
            return Command([("MULTI",), ("HGET", name(a), "f"), ("GET", name(string)),
                            ("HGET", name(b), "f"), ("EXEC",)], reads=[a, string, b])
        if kind == "del":
            return Command([("HDEL", name(a), "f")], [f"erase:{a}:0:0"])
        x, y = next(self._numbers), next(self._numbers)
        if kind == "hset":
            return Command([("HSET", name(a), "f", value_numbered(x))], [f"write:{a}:{x}:0"])
        return Command([("MULTI",), ("HSET", name(a), "f", value_numbered(x)),
                        ("SET", name(string), value_numbered(y)), ("EXEC",)],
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


def expect_one_sided_reads(proxies: Sequence[Proxy]) -> None:
    """While a Load runs."""
    counts = [(proxy, command, one_sided(proxy, command))
              for proxy in proxies for command in ("get", "hget")]
    for proxy, command, before in counts:
        eventually(lambda: one_sided(proxy, command) > before + 10, "one-sided reads")
    # The backstop would have hidden a wrong read from the checker.
    for proxy in proxies:
        assert not any("checksum=" in line for line in proxy.info("stele").values())


def expect_linearizable(history: Sequence[str], folder: Path) -> None:
    (folder / "history.txt").write_text("\n".join(history))
    verdict = judge(history)
    assert verdict.returncode == 0, f"{folder}/history.txt: {verdict.stdout}{verdict.stderr}"

    # The same history with one stale read at its end must not pass.
    key, number = next(step.split(":")[1:3] for line in history for step in line.split()
                       if step.startswith("write:") and " ? " not in line)
    now = time.monotonic_ns()
    assert judge([*history, f"0 {now} {now} read:{key}:{number}:0"]).returncode == 1
