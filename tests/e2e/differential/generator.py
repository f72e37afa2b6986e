"""Draws commands from the grammar, and damages some of them."""

import hashlib
import random
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from . import grammar, values

Command = list[bytes]
Shape = Callable[["Generator"], Command]

KEY_KINDS = ("string", "hash", "list", "set", "zset")
# Two keys hold each type, most of the time.
KEYS = {kind: [f"{kind}:0".encode(), f"{kind}\r\n\0\xff".encode("latin-1")] for kind in KEY_KINDS}
KEYS["string"] += [b"", b"string:" + b"long" * 80]
# Other families leave these alone.
KEYS |= {"places": [b"places:0", b"places:1"], "sketch": [b"sketch:0", b"sketch:1", b"sketch:2"],
         "queue": [b"queue"], "fields": [b"fields"]}

_MOST = 2**63 - 1
_EDGES = [b"%d" % n for n in (_MOST, _MOST + 1, -_MOST, -_MOST - 1, 2**32, -2**31 - 1)]
_JUNK = _EDGES + [b"", b"abc", b"0", b"1", b"-1", b"2", b"01", b"+1", b" 1", b"1 ", b"1.5", b"nan",
                  b"inf", b"1e999", b"1e-999", b"0x10", b"(", b"[a", b"\r\n", b"\xff"]
_MEMBERS = [b"", b"a", b"b", b"c", b"ab", b"A", b"1", b"2", b"01", b"\0", b"\xff", b"a\r\nb"]
_SCORES = b"0 -0 1 1 2 3 -1 1.5 0.1 -2.25 1e3 1e17 1e20 1e-7 .5 3. 0x10 inf -inf +inf".split()
_PATTERN_PIECES = rb"* * ? a b s t 1 0 : [ ] ^ - \ [a-z] [^a] set".split()
_SORT_PATTERNS = [b"w:*", b"w:*", b"h:*->a", b"h:*->a", b"h:*->\0", b"h:*->", b"h:*", b"w:*->a",
                  b"*", b"*:0", b"#", b"#\0*", b"nosort", b"w:\0*"]
# Relative expiry times are far apart, so that their order does not depend on the clock.
_TTL_STEP = 10**7
_FAR_SECOND = 4_000_000_000


def _parse_sequence(tokens: list[str]) -> Shape:
    parts: list[Shape] = []
    while tokens and tokens[0] not in ("]", ")", "}", "}}", "|"):
        parts.append(_parse_item(tokens))
    return lambda g: [word for part in parts for word in part(g)]


def _parse_item(tokens: list[str]) -> Shape:
    token = tokens.pop(0)
    if token.startswith("<"):
        return lambda g: g.words(token[1:-1])
    if token not in ("[", "(", "{", "{{"):
        return lambda g: [token.encode()]
    choices = [_parse_sequence(tokens)]
    while tokens.pop(0) == "|":
        choices.append(_parse_sequence(tokens))
    fewest, most = {"[": (0, 1), "(": (1, 1), "{": (1, 4), "{{": (100, 700)}[token]
    return lambda g: [word for _ in range(g.random.randint(fewest, most))
                      for word in g.random.choice(choices)(g)]


@cache
def _shapes(text: str) -> list[Shape]:
    return [_parse_sequence(re.findall(r"{{|}}|[][(){}|]|[^][(){}|\s]+", line))
            for line in text.splitlines() if line]


def _integers(words: Sequence[bytes]) -> list[int]:
    return [int(word) for word in words if re.fullmatch(rb"-?[0-9]{1,19}", word)]


def is_whole_scan(command: Command) -> bool:
    """Whether a command of the SCAN family goes from start to end in one call."""
    cursor = command[1 if command[0].upper() == b"SCAN" else 2]
    counts = [word for before, word in zip(command, command[1:]) if before.upper() == b"COUNT"]
    return cursor == b"0" and counts[-1:] == [b"100000"]


def is_repeatable(command: Command) -> bool:
    """Whether two servers must answer it alike, soon, and without using much memory."""
    name, *rest = [word.upper() for word in command]
    if name in (b"SET", b"GETEX", b"SETEX", b"PSETEX", b"EXPIRE", b"PEXPIRE"):
        times = rest[1:2] if name not in (b"SET", b"GETEX") else [
            word for before, word in zip(rest, rest[1:]) if before in (b"EX", b"PX")]
        return all(time <= 0 or time >= _MOST or time % _TTL_STEP == 0 for time in _integers(times))
    if name.endswith(b"MPOP") and _MOST in _integers(rest[:2]):
        return False  # Redis 7.0 overflows on this many keys
    if name.startswith((b"BL", b"BR", b"BZ")):
        timeout = rest[:1] if name.endswith(b"MPOP") else rest[-1:]
        return timeout in ([b"0.001"], [b"-1"], [b"ABC"], [b""], [b"NAN"], [b"1E999"], [])
    if name in (b"SETRANGE", b"SETBIT"):
        return all(not 10**6 < offset < 2**32 for offset in _integers(rest[1:2]))
    if name == b"BITFIELD":
        # If every write fails, Redis lengthens the string but breaks no WATCH. This key has none.
        return b"FAIL" not in rest or rest[0] == b"FIELDS"
    if name in (b"ZRANK", b"ZREVRANK"):
        return len(rest) <= 2  # a third is Redis 7.2's WITHSCORE
    if name.startswith(b"SORT") and rest[:1] != [b"QUEUE"]:
        # The key may hold a table. Its order shows if there is no sorting, or if ALPHA finds ties.
        patterns = [word for before, word in zip(rest, rest[1:]) if before == b"BY"]
        return b"ALPHA" not in rest and all(b"*" in word.split(b"\0")[0] for word in patterns)
    if b"RAND" in name:
        return all(not -_MOST - 1 < count < -1000 for count in _integers(rest))
    if name == b"SCAN" and b"TYPE" in rest:
        # A hit is counted for each key that it meets, and only a whole scan meets the same ones.
        return is_whole_scan(command)
    if name == b"SPOP":
        return len(rest) != 1 and all(not 0 < count < 100000 for count in _integers(rest[1:]))
    if name in (b"LPOS", b"LREM"):
        return -_MOST - 1 not in _integers(rest)  # Redis 7.0 overflows in negating it
    # Ranges by name are defined only where all scores are equal, as they are under this key.
    if name.endswith(b"LEX") or b"BYLEX" in rest:
        return rest[name == b"ZRANGESTORE":][:1] == [b"NAMES"]
    if name == b"ZADD" and b"NAMES" in rest:
        return set(rest[1::2]) == {b"0"}
    return True


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def words(self, kind: str) -> Command:
        if kind == "point":
            return values.point(self.random)
        if kind in ("field", "field=value"):
            field, value = values.bit_field(self.random)
            return field if kind == "field" else [*field, value]
        if not kind.startswith("#"):
            return [self._word(kind)]
        keys = [self._word(kind[1:]) for _ in range(self.random.randint(1, 3))]
        return [b"%d" % len(keys), *keys]

    def commands(self, shapes: str) -> Iterator[Command]:
        """A command, a transaction or a script, with whatever must follow it."""
        roll = self.random.random()
        if roll < 0.03:
            yield from self._transaction(shapes)
        elif roll < 0.09:
            yield from self._plain(shapes, self._in_script)
        elif roll < 0.095:
            yield from self._plain(grammar.GROWTH)
        elif roll < 0.096:
            yield from self._plain(grammar.FLUSHES)
        elif roll > 0.97:
            yield [b"MULTI"]
            for _ in range(self.random.randint(1, 4)):
                yield from self._plain(grammar.READS)
            yield [b"EXEC"]
        else:
            yield from self._plain(grammar.CONNECTION if roll < 0.12 else shapes)

    def _plain(self, shapes: str,
               wrap: Callable[[Command], Command] = lambda command: command) -> Iterator[Command]:
        while True:
            command = self.random.choice(_shapes(shapes))(self)
            while self.random.random() < 0.15:
                self._damage(command)
            if is_repeatable(command):
                break
        # Redis's SORT takes an errno that an earlier command left for its own. This clears it.
        if command[0].upper().startswith(b"SORT"):
            yield [b"ZADD", b"no such key", b"XX", b"0.5", b""]
        yield wrap(command)
        # A key that is born expired counts in DBSIZE until something looks at it.
        if command[0].upper() == b"SET" and {b"EXAT", b"PXAT"} & {w.upper() for w in command}:
            yield [b"EXISTS", command[1]]

    def _transaction(self, shapes: str) -> Iterator[Command]:
        if self.random.random() < 0.6:
            yield [b"WATCH", *(self._word("key") for _ in range(6))]
            yield from self._plain(shapes)
        yield [b"MULTI"]
        for _ in range(self.random.randint(0, 4)):
            yield from self._plain(shapes)
        yield self.random.choice([[b"EXEC"]] * 8 + [[b"DISCARD"], [b"MULTI"], [b"WATCH", b"k"]])
        yield [b"DISCARD"]

    def _in_script(self, command: Command) -> Command:
        script = self.random.choice(grammar.SCRIPTS).encode()
        name = self.random.choice([b"EVAL", b"EVAL", b"EVALSHA", b"EVAL_RO", b"EVALSHA_RO"])
        if b"SHA" in name:
            script = hashlib.sha1(script).hexdigest().encode()
        return [name, script, b"0", *command]

    def _damage(self, command: Command) -> None:
        at = self.random.randint(1, len(command))
        roll = self.random.randrange(6)
        if roll == 0:
            del command[at:at + self.random.choice([1, 1, 9])]
        elif roll == 1:
            command.insert(at, self.random.choice(_JUNK))
        elif roll == 2:
            command += command[at:at + 2]
        elif roll == 3:
            command[:] = [word.lower() if word.isupper() else word for word in command]
        else:
            command[at:at + 1] = [self.random.choice(_JUNK)]

    def _word(self, kind: str) -> bytes:
        pick, rarely = self.random.choice, self.random.random() < 0.06
        if kind in KEYS or kind == "key":
            return pick(KEYS[pick(KEY_KINDS) if rarely or kind == "key" else kind])
        if kind == "value":
            if rarely:
                return pick([b"\0", b"\xff", b"x"]) * pick([44, 45, 64, 65, 300])
            return self._word(pick(["member", "integer", "score"]))
        if kind == "large":
            return self.random.randbytes(pick([1000, 20_000, 40_000, 300_000]))
        if kind == "member":
            return self._word("number") if rarely else pick(_MEMBERS)
        if kind == "score":
            return pick(_SCORES) if self.random.random() < 0.6 else b"%r" % self.random.gauss(0, 3)
        if kind == "bound":
            return pick([b"", b"", b"("]) + pick([self._word("score"), b"-inf", b"+inf"])
        if kind == "name":
            return pick([b"-", b"+", b"(" + pick(_MEMBERS), b"[" + pick(_MEMBERS)])
        if kind == "pattern":
            return b"".join(self.random.choices(_PATTERN_PIECES, k=pick([1, 2, 3, 4]))) + b"*"
        if kind == "lookup":
            return pick(_SORT_PATTERNS)
        if kind in ("w", "h"):
            return kind.encode() + b":" + self._word(pick(["member", "integer"]))
        if kind == "letters":
            alphabet = pick([b"ab", b"acgt\0\xff"])
            return bytes(self.random.choices(alphabet, k=pick([3, 20, 64, 200])))
        if kind == "length":
            return pick([b"0", b"inf"]) if rarely else b"%.6g" % 10**self.random.uniform(-1, 5)
        if kind == "made-up-sketch":
            return values.sketch(self.random)
        if kind == "timeout":
            return b"0.001"
        if kind in ("integer", "index") and rarely:
            return pick(_EDGES)
        return b"%d" % self._number(kind, rarely)

    def _number(self, kind: str, rarely: bool) -> int:
        between = self.random.randint
        if kind == "ttl":
            return between(-1, 0) if rarely else between(1, 10**5) * _TTL_STEP
        if kind in ("second", "millisecond"):
            second = 1000 if rarely else _FAR_SECOND + between(0, 3)
            return second if kind == "second" else 1000 * second + self.random.choice([0, 499, 500])
        if kind == "offset":
            return between(0, 100_000 if rarely else 40)
        if kind == "index" and self.random.random() < 0.2:
            return between(-300, 300)
        return between(*{"integer": (-3, 9), "index": (-6, 6), "count": (0, 4), "db": (0, 1),
                         "number": (0, 999), "place": (0, 40), "element": (0, 10**9)}[kind])
