"""Random stream commands, and what of their replies two servers must agree on."""

import re
import time
from collections.abc import Iterator

from .comparison import Reply
from .generator import Command, Generator

STREAMS = [b"stream:0", b"stream\r\n\0\xff"]

_TRIM = "(MAXLEN [(~|=)] <length> | MINID [(~|=)] <old-id>)"
_ROUGH_TRIM = "(MAXLEN ~ <length> | MINID ~ <old-id>) [LIMIT <length>]"
_GROWTH = """
XADD <stream> <new-id> {<field> <value>}
XADD <stream> <new-id> a <value> b <value>
XADD <stream> <new-id> a <value> b <value>
XREADGROUP GROUP <group> <consumer> [COUNT <count>] STREAMS <stream> >
"""
# The shapes, in the notation of grammar.py. Nothing here takes its id from a clock.
SHAPES = 8 * _GROWTH + f"""
XADD <stream> [NOMKSTREAM] ({_TRIM} | {_ROUGH_TRIM} | LIMIT <count>) <new-id> a <value>
XADD <stream> <id> <field> <value>
XTRIM <stream> ({_TRIM} [LIMIT <count>] | {_ROUGH_TRIM})
XDEL <stream> {{<id>}}
XDEL <stream> {{<id>}}
XLEN <stream>
XRANGE <stream> (- | <edge>) (+ | <edge>) [COUNT <integer>]
XREVRANGE <stream> (+ | <edge>) (- | <edge>) [COUNT <integer>]
XREAD [COUNT <integer>] [BLOCK 1] [NOACK] STREAMS <stream> (<id> | $ | >)
XREAD [COUNT <count>] STREAMS <stream> <stream> (<id> | $) <id>
XREADGROUP GROUP <group> <consumer> [COUNT <count>] [BLOCK 1] [NOACK] STREAMS <stream> <read-id>
XREADGROUP [NOACK] GROUP <group> <consumer> COUNT 2 STREAMS <stream> <stream> <read-id> <read-id>
XSETID <stream> (<id> | <new-id>) [ENTRIESADDED <length>] [MAXDELETEDID <id>]
XGROUP CREATE <stream> <group> (0 | $ | <id>) [MKSTREAM] [ENTRIESREAD <integer>]
XGROUP CREATE <stream> <group> 0 MKSTREAM
XGROUP SETID <stream> <group> (0 | $ | - | <id>) [ENTRIESREAD <integer>]
XGROUP (CREATECONSUMER | DELCONSUMER) <stream> <group> <consumer>
XACK <stream> <group> {{<id>}}
XPENDING <stream> <group>
XPENDING <stream> <group> [IDLE <idle>] (- | <edge>) (+ | <edge>) <length> [<consumer>]
XCLAIM <stream> <group> <consumer> <idle> {{<id>}} [FORCE] [JUSTID] [(IDLE | TIME) <idle>]
XCLAIM <stream> <group> <consumer> 0 {{<id>}} [RETRYCOUNT <integer>] [LASTID <id>] [IDLE <idle>]
XAUTOCLAIM <stream> <group> <consumer> <idle> (- | <edge>) [COUNT <count>] [JUSTID]
XINFO STREAM <stream> [FULL [COUNT <integer>]]
XINFO GROUPS <stream>
XINFO CONSUMERS <stream> <group>
(TYPE | EXISTS | GET | STRLEN | HLEN | OBJECT ENCODING) <stream>
"""
_UPHEAVALS = """
XGROUP DESTROY <stream> <group>
DEL <stream>
(RENAME <stream> <stream> | COPY <stream> <stream> REPLACE)
SET text value
"""
_SCRIPTS = [b"return redis.call(unpack(ARGV))", b"return redis.pcall(unpack(ARGV))"]

# Idle times are multiples of this, which is far longer than a test takes.
_IDLE_STEP_MS = 10**6
_STARTED_MS = int(time.time() * 1000)
_VALUES = [b"%d" % (sign * 2**bits + step) for sign in (1, -1) for step in (-1, 0)
           for bits in (0, 5, 7, 12, 15, 23, 31, 62, 63)] + [
    b"", b"-0", b"007", b"1.5", b"text", b"\0\r\n", b"v" * 63, b"v" * 64, b"v" * 126, b"v" * 4096]
_ODD_IDS = [b"0-0", b"0-1", b"-", b"+", b"1-", b"-1", b"1-2-3", b"+7- 1", b"1--1", b"1--01",
            b"1-1\0x", b"0" * 127, b"0" * 128, b"%d-0" % 2**64, b"1-%d" % (2**64 - 1), b"1-2-*",
            b"-*", b"%d-%d" % (2**64 - 1, 2**64 - 1)]


def _depends_on_timing(command: Command) -> bool:
    words = [word.upper() for word in command]
    idle = words[4:5] if words[0].endswith(b"CLAIM") or words[3:4] == [b"IDLE"] else []
    waits = [word for before, word in zip(words, words[1:]) if before == b"BLOCK"]
    return (any(re.fullmatch(rb"[1-9][0-9]{0,5}", word) for word in idle)
            or any(re.fullmatch(rb"0|[0-9]{2,}", word) for word in waits))


class StreamGenerator(Generator):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._ids = [(1, 0)]  # those given to XADD, in order

    def commands(self, shapes: str) -> Iterator[Command]:
        roll = self.random.random()
        if roll < 0.04:
            yield [b"WATCH", *STREAMS]
            yield self._command(shapes)
            yield [b"MULTI"]
            yield from (self._command(shapes) for _ in range(self.random.randint(0, 3)))
            yield [b"EXEC"]
        elif roll < 0.1:
            yield [self.random.choice([b"EVAL", b"EVAL_RO"]), self.random.choice(_SCRIPTS), b"0",
                   *self._command(shapes)]
        else:
            yield self._command(_UPHEAVALS if roll < 0.11 else shapes)

    def _command(self, shapes: str) -> Command:
        while _depends_on_timing(command := next(self._plain(shapes))):
            pass
        return command

    def _word(self, kind: str) -> bytes:
        pick, rarely = self.random.choice, self.random.random() < 0.04
        if kind == "stream":
            return b"text" if rarely else pick(STREAMS)
        if kind in ("group", "consumer", "field"):
            return pick([b"", b"\xff\0", b"streams", b"12"] if rarely else [b"a", b"b"])
        if kind == "value":
            return pick(_VALUES)
        if kind == "idle":
            return b"%d" % (pick([0, 0, 0, -1, 1, 2]) * _IDLE_STEP_MS)
        if kind == "length":
            return b"%d" % self.random.randint(0, pick([3, 40, 200]))
        if kind == "edge":
            return pick([b"", b"("]) + self._word("id")
        if kind == "read-id":
            return b"$" if rarely else pick([b">", b">", b"0", self._word("id")])
        if kind == "new-id":
            return self._new_id()
        if kind in ("id", "old-id"):
            ms, sequence = pick(self._ids[-pick([4, 30, 100]):] if kind == "id"
                                else self._ids[-200:])
            return pick(_ODD_IDS if rarely else [b"%d" % ms, *[b"%d-%d" % (ms, sequence)] * 5])
        return super()._word(kind)

    def _new_id(self) -> bytes:
        ms, sequence = self._ids[-1]
        step = self.random.choice([0, 0, 0, 1, 1, 200, 40_000, 2**33])
        self._ids.append((ms + step, self.random.choice([0, 0, 5000]) if step else sequence + 1))
        return b"%d-*" % (ms + step) if self.random.random() < 0.1 else b"%d-%d" % self._ids[-1]


def _rough_time(reply: Reply) -> Reply:
    """An idle time or an instant, in steps."""
    ms = int(reply.text)
    return reply._replace(
        text=b"%d" % round((ms - _STARTED_MS if ms > _STARTED_MS / 2 else ms) / _IDLE_STEP_MS))


def timeless(reply: Reply) -> Reply:
    """Without what depends on the clock, or on the shape of Redis's radix tree."""
    items = [timeless(item) for item in reply.items]
    for i, (label, value) in enumerate(zip(reply.items, reply.items[1:]), start=1):
        name = label.items[0].text if label.kind == b"$" and label.items else b""
        if value.kind == b":" and name in (b"idle", b"seen-time"):
            items[i] = _rough_time(value)
        elif name == b"radix-tree-nodes":
            items[i] = Reply(value.kind, b"")
    if b"".join(item.kind for item in items) in (b"$::", b"$$::"):  # a pending entry
        items[-2] = _rough_time(items[-2])
    return reply._replace(items=tuple(items))
