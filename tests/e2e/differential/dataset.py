"""Fills a server with every type, and reads all that one holds in a form that can be compared."""

import re
from collections.abc import Iterator
from typing import Any

from harness import KIB, Client, Error, Node, Word, value_of

from . import grammar
from .generator import Command, Generator
from .streams import SHAPES, StreamGenerator
from .twins import READ_WHOLE

LIBRARY = "#!lua name=kept\nredis.register_function('echo', function(k, a) return a[1] end)"
FAR_MS = 4_102_444_800_000  # the year 2100

Contents = dict[tuple[int, bytes] | str, Any]


def every_form(large: int) -> list[list[Word]]:
    """Makes each type in each of its forms. Collections that are not small have `large` members.

    The snapshots of past releases are compared with it, so it must not change.
    """
    numbers = range(large)
    entries: list[list[Word]] = [
        ["XADD", "stream", f"{n + 1}-{n % 3}", f"f{n % 2}", n] for n in range(large // 2)]
    return [
        ["SET", "text", "plain"], ["SET", "", ""], ["SET", b"\0\r\n\xff", b"\0\xfe"],
        ["MSET", "int:8", -7, "int:32", 2**31 - 1, "int:64", -2**63, "not an int", "007"],
        ["SET", "compressible", "ab" * 500], ["SET", "expiring", "v", "PXAT", FAR_MS],
        ["SET", "long", value_of("long", large * 100)], ["SETBIT", "bits", large * 800, 1],
        ["PFADD", "sparse", "a", "b"], ["PFADD", "dense", *numbers], ["GEOADD", "geo", 13, 38, "p"],
        ["HSET", "hash", "f", "v", "n", 1], ["PEXPIREAT", "hash", FAR_MS + 1],
        ["HSET", "hash:table", *(word for n in numbers for word in (f"f{n}", f"{n}"))],
        ["RPUSH", "list", "a", 1, ""], ["RPUSH", "list:long", *numbers, "x" * 9 * KIB, "end"],
        ["SADD", "set", "a", "b"], ["SADD", "set:ints", 1, -70000, 2**40],
        ["SADD", "set:table", *(f"m{n}" for n in numbers)],
        ["ZADD", "zset", 1.5, "a", "-inf", "b", 1e100, "c"],
        ["ZADD", "zset:tree", *(word for n in numbers for word in (f"{n / 7}", f"m{n}"))],
        *entries,
        ["XDEL", "stream", "2-1"], ["XGROUP", "CREATE", "stream", "g", 0],
        ["XREADGROUP", "GROUP", "g", "c", "COUNT", 70, "STREAMS", "stream", ">"],
        ["XACK", "stream", "g", "3-2"], ["XGROUP", "CREATECONSUMER", "stream", "g", "idle"],
        ["XGROUP", "CREATE", "stream:empty", "g", "$", "MKSTREAM"],
        ["SELECT", 15], ["SET", "text", "in the last database"], ["SELECT", 0],
        ["FUNCTION", "LOAD", LIBRARY],
    ]


def fill(node: Node, large: int = 6000) -> None:
    with node.connect() as client:
        errors = [reply for reply in client.batch(every_form(large)) if isinstance(reply, Error)]
    assert not errors


def _suits_a_primary(command: Command) -> bool:
    """Redis ends a wait only on a tick of its timer. It does not tell its replicas when a BITFIELD
    that fails lengthens its string. Since 7.2, LSET cuts its index down to 32 bits."""
    words = [word.upper() for word in command]
    return not (words[0].startswith((b"BL", b"BR", b"BZ")) or {b"BLOCK", b"FAIL"} & set(words)
                or b"LSET" in words and any(re.fullmatch(rb"-?\d{10,}", word) for word in words))


def random_writes(seed: int, batches: int) -> Iterator[list[Command]]:
    """Of every family, in transactions and scripts too. Databases are swapped and flushed."""
    plain, streams = Generator(seed), StreamGenerator(seed)
    shapes = "".join(grammar.FAMILIES)
    for _ in range(batches):
        batch = [command for _ in range(40) for command in plain.commands(shapes)]
        batch += [command for _ in range(10) for command in streams.commands(SHAPES)]
        yield list(filter(_suits_a_primary, batch))


def _stream(client: Client, key: bytes, exact: bool) -> Any:
    stream = client("XINFO", "STREAM", key, "FULL", "COUNT", 0)
    groups = [(group[b"name"], group[b"last-delivered-id"],
               [entry if exact else entry[:2] for entry in group[b"pending"]],
               exact and (group[b"entries-read"], [each[b"name"] for each in group[b"consumers"]]))
              for group in stream[b"groups"]]
    return groups, [stream[name] for name in (
        b"entries", b"last-generated-id", b"max-deleted-entry-id", b"entries-added")]


def contents(node: Node, exact: bool = True) -> Contents:
    """Unless `exact`, it leaves out of stream groups what Redis does not tell its replicas."""
    found: Contents = {}
    with node.connect(protocol=3) as client:
        found["functions"] = sorted(
            library[b"library_code"] for library in client("FUNCTION", "LIST", "WITHCODE"))
        for db in (int(name[2:]) for name in client.info("keyspace")):
            assert client("SELECT", db) == "OK"
            for key in client("KEYS", "*"):
                kind, expiry = client.batch([("TYPE", key), ("PEXPIRETIME", key)])
                if kind == "stream":
                    value = _stream(client, key, exact)
                else:
                    name, *rest = READ_WHOLE[kind]
                    value = client(name, key, *rest)
                found[db, key] = kind, expiry, sorted(value) if kind == "set" else value
    return found


def assert_same(ours: Contents, theirs: Contents) -> None:
    differing = [f"{key!r}\n  {ours.get(key)!r:.500}\n  {theirs.get(key)!r:.500}"
                 for key in ours.keys() | theirs.keys() if ours.get(key) != theirs.get(key)]
    assert not differing, "\n".join(differing[:8])
