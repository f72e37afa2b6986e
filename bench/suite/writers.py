"""Clients that write through a cluster's faults, and remember what was acknowledged.

The same client serves both systems. Given seeds, it is as prompt a cluster client as can be: it
follows MOVED at once, and looks at the map after each short wait or failure, with no timeout.
"""

import itertools
import select
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cache
from typing import NamedTuple

from . import BenchError, network
from .model import SLOTS, Load
from .resp import Address, encode, password, slot_of

_LOOK_SECONDS = 0.05  # between looks at the map, and the most that one may take
_RETRY_SECONDS = 0.01
_WAIT = encode("WAIT", "1", "2000")
_BULK_KEYS = 1000


class Route(NamedTuple):
    entry: Address  # a proxy, or the first node to try
    seeds: Sequence[Address]
    patient: bool = False  # no node will fail, so leaving a silent one would only cause an error


class Span(NamedTuple):
    began: float
    ended: float


class _Link:
    def __init__(self, address: Address, timeout_seconds: float) -> None:
        self.socket = socket.create_connection(address, timeout_seconds)
        self.socket.settimeout(30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._unread = b""
        self._greeting = encode("AUTH", password()) if password() else b""
        self._lines_to_skip = bool(self._greeting)

    def send(self, commands: bytes) -> None:
        self.socket.sendall(self._greeting + commands)
        self._greeting = b""

    def receive(self) -> list[bytes]:
        """Whole lines, which may be none. No value here holds a line's end."""
        if not (data := self.socket.recv(1 << 20)):
            raise ConnectionError("the connection was closed")
        *lines, self._unread = (self._unread + data).split(b"\r\n")
        if lines and self._lines_to_skip:
            self._lines_to_skip = False
            del lines[0]
        return lines

    def close(self) -> None:
        self.socket.close()


class Writer(threading.Thread):
    """Paced batches of SETs of new keys in one slot, on one connection. None is sent twice.

    With Load.wait, a write is acknowledged only if the WAIT 1 after its batch gave 1.
    """

    def __init__(self, route: Route, slot: int, load: Load, far: bool = False) -> None:
        super().__init__(daemon=True)
        self.slot = slot
        self.acknowledged: list[str] = []
        self.errors = 0  # batches that met an error other than MOVED, a closing, or WAIT's 0
        self.accepted: list[Span] = []  # the batches whose SETs all said OK
        self.waits: list[Span] = []  # from sending, until that batch or a later was acknowledged
        self.failure: Exception | None = None
        self.stopping = False
        self._route, self._owner = route, route.entry
        self._load, self._far = load, far
        self._keys = (f"{{{_tags()[slot]}}}{'far' if far else 'near'}:{number}"
                      for number in itertools.count())
        self._informants = itertools.cycle(route.seeds)
        self._link: _Link | None = None
        self._waiting_since = 0.0

    def run(self) -> None:
        try:
            if self._far:
                network.join_far_side()
            interval = self._load.clients * self._load.pipeline / self._load.rate
            while not self.stopping:
                due = time.monotonic() + interval
                if self._write_batch():
                    time.sleep(max(due - time.monotonic(), 0))
        except Exception as error:
            self.failure = error
        finally:
            self._hang_up()

    def _write_batch(self) -> bool:
        """False if the next should follow at once."""
        keys = list(itertools.islice(self._keys, self._load.pipeline))
        replies: list[bytes] = []
        began = time.monotonic()
        self._waiting_since = self._waiting_since or began
        with suppress(OSError):
            self._link = self._link or _Link(self._owner, 4 * _LOOK_SECONDS)
            self._link.send(_sets(keys, self._load) + _WAIT * self._load.wait)
            self._receive(replies, len(keys))
            if replies[:len(keys)] == [b"+OK"] * len(keys):
                self.accepted.append(Span(began, time.monotonic()))
            self._receive(replies, len(keys) + self._load.wait)

        taken = [key for key, reply in zip(keys, replies) if reply == b"+OK"]
        if not self._load.wait or replies[len(keys):] == [b":1"]:
            self.acknowledged += taken
            if taken == keys:
                self.waits.append(Span(self._waiting_since, time.monotonic()))
                self._waiting_since = 0
                return True
        moved = [reply for reply in replies if reply.startswith(b"-MOVED ")]
        if moved and self._route.seeds:
            self._owner = Address.parse(moved[0].split()[2].decode())
            self._hang_up()
            return False
        self.errors += not self.stopping
        if len(replies) < len(keys) + self._load.wait:
            self._hang_up()
        if taken != keys and not self._follow_map():
            time.sleep(_RETRY_SECONDS)
        return False

    def _receive(self, replies: list[bytes], count: int) -> None:
        """Gives up only on a node that has lost the slot and is still silent, or at the end."""
        assert self._link
        deposed = False
        while len(replies) < count:
            if select.select([self._link.socket], [], [], _LOOK_SECONDS)[0]:
                replies += self._link.receive()
            elif deposed or self.stopping:
                raise TimeoutError
            elif not self._route.patient:
                deposed = self._look() not in (None, self._owner)

    def _look(self) -> Address | None:
        informant = next((seed for seed in self._informants if seed != self._owner), None)
        with suppress(BenchError):
            return informant and informant.owners(_LOOK_SECONDS)[self.slot]
        return None

    def _follow_map(self) -> bool:
        if (owner := self._look()) is None or owner == self._owner:
            return False
        self._owner = owner
        self._hang_up()
        return True

    def _hang_up(self) -> None:
        if self._link:
            self._link.close()
        self._link = None


def spread_slots(count: int) -> list[int]:
    return [SLOTS * (2 * number + 1) // (2 * count) for number in range(count)]


def fill(route: Route, keys: Sequence[str], load: Load) -> None:
    for link, part in _in_parts(route, keys):
        link.send(_sets(part, load))
        replies: list[bytes] = []
        while len(replies) < len(part):
            replies += link.receive()
        if refusals := set(replies) - {b"+OK"}:
            raise BenchError(f"unexpected reply to SET: {refusals.pop()!r}")


def count_lost(route: Route, keys: Sequence[str], load: Load) -> int:
    """The keys that are missing, or hold another value than they were given."""
    kept = 0
    for link, part in _in_parts(route, keys):
        link.send(b"".join(encode("GET", key) for key in part))
        lines = itertools.chain.from_iterable(iter(link.receive, None))
        for key in part:
            if not (header := next(lines)).startswith(b"$"):
                raise BenchError(f"unexpected reply to GET: {header!r}")
            kept += header != b"$-1" and next(lines) == _value(key, load).encode()
    return len(keys) - kept


def _in_parts(route: Route, keys: Sequence[str]) -> Iterator[tuple[_Link, Sequence[str]]]:
    owners = route.entry.owners() if route.seeds else [route.entry] * SLOTS
    by_owner: dict[Address | None, list[str]] = {}
    for key in keys:
        by_owner.setdefault(owners[slot_of(key)], []).append(key)
    for owner, own in by_owner.items():
        if owner is None:
            raise BenchError(f"no node owns {own[0]}")
        with closing(_Link(owner, 30)) as link:
            for start in range(0, len(own), _BULK_KEYS):
                yield link, own[start:start + _BULK_KEYS]


def _value(key: str, load: Load) -> str:
    return key.ljust(load.value_bytes, ".")


def _sets(keys: Sequence[str], load: Load) -> bytes:
    return b"".join(encode("SET", key, _value(key, load)) for key in keys)


@cache
def _tags() -> dict[int, int]:
    """A hash tag for each slot."""
    return {slot_of(str(tag)): tag for tag in range(110_000)}
