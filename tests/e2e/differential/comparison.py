"""Replies must be the same bytes, except in the few ways that are spelled out here."""

from typing import NamedTuple

from .generator import Command, is_whole_scan


class Reply(NamedTuple):
    kind: bytes  # the first byte
    text: bytes
    items: tuple["Reply", ...] = ()


def parse(raw: bytes) -> Reply:
    def at(start: int) -> tuple[Reply, int]:
        end = raw.index(b"\r\n", start)
        kind, text, end = raw[start:start + 1], raw[start + 1:end], end + 2
        if kind in b"$=" and text != b"-1":
            return Reply(kind, b"", (Reply(b"", raw[end:end + int(text)]),)), end + int(text) + 2
        items = []
        for _ in range(int(text) * (2 if kind == b"%" else 1) if kind in b"*~%>" else 0):
            item, end = at(end)
            items.append(item)
        return Reply(kind, text, tuple(items)), end

    return at(0)[0]


def _sorted(reply: Reply, stride: int = 1) -> Reply:
    if reply.kind not in b"*~%":
        return reply
    runs = sorted(reply.items[i:i + stride] for i in range(0, len(reply.items), stride))
    return reply._replace(items=tuple(item for run in runs for item in run))


def _outline(reply: Reply) -> Reply:
    """Types and lengths, without the strings and numbers."""
    if reply.kind in b"$,:" and reply[:2] != (b"$", b"-1"):
        return Reply(reply.kind, b"")
    return reply._replace(items=tuple(map(_outline, reply.items)))


def _essence(command: Command, reply: Reply) -> Reply:
    name = command[0].upper()
    if name in (b"KEYS", b"SMEMBERS", b"SINTER", b"SUNION", b"SDIFF", b"SPOP", b"HKEYS", b"HVALS"):
        return _sorted(reply)
    if name == b"HGETALL":
        return _sorted(reply, 2)
    if b"RAND" in name or name in (b"TIME", b"OBJECT"):
        return _outline(reply)
    if name.endswith(b"SCAN") and reply.kind == b"*":
        if not is_whole_scan(command):
            return Reply(reply.kind, reply.text)  # only a whole scan has a defined result
        cursor, found = reply.items
        return reply._replace(items=(cursor, _sorted(found, 2 if name[0] in b"HZ" else 1)))
    return reply


# How far apart the two servers may have run a command, in each command's unit.
_CLOCK_SLACK = {b"TTL": 300, b"EXPIRETIME": 300, b"PTTL": 300_000, b"PEXPIRETIME": 300_000}


def agree(command: Command, expected: Reply, actual: Reply, queued: list[Command]) -> bool:
    """`queued` is what an EXEC would run."""
    name = command[0].upper()
    if name.startswith(b"EVAL") and len(command) > 3:
        return agree(command[3:], expected, actual, [])
    if name == b"EXEC" and expected.items and expected[:2] == actual[:2]:
        return all(agree(*each, []) for each in zip(queued, expected.items, actual.items))
    if name in _CLOCK_SLACK and expected.kind == actual.kind == b":":
        times = int(expected.text), int(actual.text)
        return max(times) - min(times) <= (_CLOCK_SLACK[name] if min(times) > 0 else 0)
    return _essence(command, expected) == _essence(command, actual)
