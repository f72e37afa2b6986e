"""COMMAND and its subcommands, for every command, against redis-server."""

import os
import pty
import select
import subprocess
from collections.abc import Iterator
from typing import Any

import pytest

from harness import Client, Node, Stack, eventually
from like_redis import assert_like_redis, require_redis_7_0

Fields = dict[bytes, Any]
# Stele has these as Redis 7.2 does.
ADDED = {b"client|setinfo"}
WITH_SCORE = {b"zrank", b"zrevrank"}


def all_info(client: Client) -> dict[bytes, list[Any]]:
    return {info[0]: info for command in client("COMMAND") for info in (command, *command[9])}


def all_docs(client: Client) -> dict[bytes, Fields]:
    docs: dict[bytes, Fields] = client("COMMAND", "DOCS")
    return docs | {name: fields for command in docs.values()
                   for name, fields in command.get(b"subcommands", {}).items()}


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_those_of_redis(endpoint: Node, redis: Node, protocol: int) -> None:
    requests = ["MSET a 1 b 2", "EVAL s 2 a b c", "EVAL s 0", "EVAL s 2 a", "ZUNION 9 a", "PING x",
                "NOSUCH x", "GET a b", "SSUBSCRIBE a", "SET k v", "SET k get NX", "SET k v get",
                "BITFIELD k", "BITFIELD k OVERFLOW sat GET u8 0", "BITFIELD k GET u8",
                "BITFIELD k GET u8 0 INCRBY u8 0 1", "SORT k BY store STORE a STORE b",
                "GEORADIUS k 1 2 3 km STOREDIST d", "XREAD COUNT 1 STREAMS a b 0 0"]
    assert_like_redis(endpoint, redis, [
        *(f"COMMAND GETKEYS {words}; COMMAND GETKEYSANDFLAGS {words}" for words in requests),
        "COMMAND INFO nosuch GET xread georadius lmove ssubscribe object|freq; COMMAND DOCS nosuch",
        "COMMAND LIST x; COMMAND LIST FILTERBY MODULE x; COMMAND LIST FILTERBY PATTERN getd*; "
        "COMMAND LIST FILTERBY x y; COMMAND LIST FILTERBY ACLCAT x",
    ], protocol)


def test_every_command_is_described_as_by_redis(stele: Stack, redis: Node) -> None:
    def facts(info: list[Any]) -> list[Any]:
        for spec in info[8]:
            spec.pop(b"notes", None)
        return info[2:9] if info[0] in WITH_SCORE else info[:9]

    require_redis_7_0(redis)
    client, reference = stele.proxy.connect(3), redis.connect(3)
    ours, theirs = all_info(client), all_info(reference)
    assert len(client("COMMAND")) == client("COMMAND", "COUNT")
    assert sorted(ours) == sorted(client("COMMAND", "LIST")) == sorted(all_docs(client))
    assert ours.keys() - theirs.keys() == ADDED
    shared = ours.keys() - ADDED
    assert {name: facts(ours[name]) for name in shared} == {
        name: facts(theirs[name]) for name in shared}
    for category in reference("ACL", "CAT"):
        listed = [set(each("COMMAND", "LIST", "FILTERBY", "ACLCAT", category.upper())) & shared
                  for each in (client, reference)]
        assert listed[0] == listed[1], category
    assert "NUMPAT" in client("PUBSUB", "HELP")


def shape(arguments: list[Fields]) -> list[Any]:
    return [(each[b"type"], each.get(b"token"), each.get(b"flags"), each.get(b"key_spec_index"),
             shape(each.get(b"arguments", []))) for each in arguments]


def test_every_syntax_has_the_shape_of_that_of_redis(stele: Stack, redis: Node) -> None:
    require_redis_7_0(redis)
    ours, theirs = (all_docs(node.connect(3)) for node in (stele.proxy, redis))
    # Redis 7.0 does not describe the arguments of these two.
    names = ours.keys() - ADDED - WITH_SCORE - {b"command|getkeys", b"command|getkeysandflags"}
    assert {name: shape(ours[name].get(b"arguments", [])) for name in names} == {
        name: shape(theirs[name].get(b"arguments", [])) for name in names}


def words_for(arguments: list[Fields], fullest: bool) -> Iterator[bytes]:
    """A request's arguments, with no optional part or with all. Only keys are named "key"."""
    for argument in arguments:
        if "optional" in argument.get(b"flags", []) and not fullest:
            continue
        if b"token" in argument:
            yield argument[b"token"]
        if argument[b"type"] == b"oneof":
            choices = [list(words_for([choice | {b"flags": []}], fullest))
                       for choice in argument[b"arguments"]]
            yield from max(choices, key=len) if fullest else min(choices, key=len)
        elif argument[b"type"] == b"block":
            yield from words_for(argument[b"arguments"], fullest)
        elif argument[b"type"] != b"pure-token":
            yield b"key" if argument[b"type"] == b"key" else b"1"


def test_every_syntax_fits_the_arity_and_the_keys(stele: Stack, redis: Node) -> None:
    require_redis_7_0(redis)
    client, reference = stele.proxy.connect(3), redis.connect(3)
    docs = all_docs(client)
    # These take a member or a source that Redis's syntax requires, and its arity does not.
    lenient = {b"geohash", b"geopos", b"pfmerge"}
    for name, info in all_info(client).items():
        if info[9]:
            continue
        shortest, longest = ([*name.split(b"|"), *words_for(docs[name].get(b"arguments", []), full)]
                             for full in (False, True))
        assert len(shortest) == abs(info[1]) + (name in lenient), name
        assert info[1] < 0 or longest == shortest, name
        if b"key" in longest:
            # Only the last destination is ever written, and Redis lists both.
            request = longest[:-2] if longest[-4:-1:2] == [b"STORE", b"STOREDIST"] else longest
            request = shortest if name in WITH_SCORE else request
            keys = client("COMMAND", "GETKEYSANDFLAGS", *request)
            assert [key for key, _ in keys] == [b"key"] * request.count(b"key"), name
            assert keys == reference("COMMAND", "GETKEYSANDFLAGS", *request), name
        else:
            assert all(spec[b"flags"] == ["not_key"] for spec in info[8]), name


def test_redis_cli_gives_hints(stele: Stack) -> None:
    terminal, its_end = pty.openpty()
    host, port = stele.proxy.address.rsplit(":", 1)
    screen = bytearray()

    def shows(text: bytes) -> bool:
        while select.select([terminal], [], [], 0)[0]:
            screen.extend(os.read(terminal, 4096))
        return text in screen

    # Without a width, it would ask the terminal where the cursor is.
    subprocess.run(["stty", "cols", "200"], stdin=its_end, check=True)
    with subprocess.Popen(["redis-cli", "-h", host, "-p", port], stdin=its_end, stdout=its_end,
                          env={"PATH": os.environ["PATH"], "TERM": "xterm"}) as cli:
        try:
            eventually(lambda: shows(b"> "), "redis-cli prompts")
            os.write(terminal, b"set k ")
            eventually(lambda: shows(b"value [NX|XX] [GET] [EX seconds|PX milli"), "a hint shows")
        finally:
            cli.kill()
            os.close(terminal)
            os.close(its_end)
