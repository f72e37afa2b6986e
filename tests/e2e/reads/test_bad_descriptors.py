"""A proxy believes no descriptor or directory: a relay on the way from its server damages them."""

import re
import struct
import threading
from collections.abc import Callable

import pytest

from harness import LOCAL, Error, Lab, Stack, bulk
from harness.relay import relay, without_index

# common/protocol/descriptor.h. A descriptor without extents is a bulk string of 48 bytes.
FIELDS = {"offset": (0, "<Q"), "bytes": (8, "<I"), "stamp": (16, "<Q"), "checksum": (24, "<Q"),
          "value_bytes": (40, "<I"), "extent_count": (44, "<I")}
DESCRIPTOR = re.compile(rb"\*2\r\n\$48\r\n(.{48})\r\n", re.DOTALL)
# The seed, the number of buckets, and one slab.
DIRECTORY = re.compile(rb"\*3\r\n:(-?\d+)\r\n:(\d+)\r\n\$4\r\n(.{4})\r\n", re.DOTALL)


@pytest.mark.parametrize("field, change", [
    ("offset", lambda old, arena: arena),
    ("offset", lambda old, arena: arena - 8),
    ("offset", lambda old, arena: (1 << 64) - 8),
    ("offset", lambda old, arena: old + 8),
    ("bytes", lambda old, arena: (1 << 32) - 1),
    ("value_bytes", lambda old, arena: old + 4096),
    ("extent_count", lambda old, arena: 1 << 30),
    ("stamp", lambda old, arena: old + 1),
    ("checksum", lambda old, arena: old ^ 1),
], ids=["past-the-end", "across-the-end", "wrapping", "elsewhere", "long-record", "long-value",
        "many-extents", "stamp", "checksum"])
def test_a_damaged_descriptor_is_never_answered_from(
        lab: Lab, stele: Stack, field: str, change: Callable[[int, int], int]) -> None:
    arena, damaged = stele.server.info("stele").number("arena_bytes"), threading.Event()
    at, form = FIELDS[field]

    def damage(reply: bytes) -> bytes:
        edited = bytearray(without_index(reply))
        for found in DESCRIPTOR.finditer(reply):
            (old,) = struct.unpack_from(form, found[1], at)
            struct.pack_into(form, edited, found.start(1) + at, change(old, arena))
            damaged.set()
        return bytes(edited)

    port = lab.free_port()
    assert stele.server.ask("SET", "k", "the value") == "OK"
    with relay(stele.server, port, damage):
        proxy = lab.proxy(f"127.0.0.1:{port}", fabric=LOCAL)
        for _ in range(4):
            reply = proxy.ask("GET", "k")
            assert reply == b"the value" or isinstance(reply, Error)
        assert damaged.is_set() and proxy.counter("one_sided_gets") == 0
        if field == "checksum":
            assert proxy.counter("fallback_checksum") > 0


@pytest.mark.parametrize("change", [
    lambda seed, buckets, slab: (seed ^ 1, buckets, slab),
    lambda seed, buckets, slab: (seed, 1000, slab),
    lambda seed, buckets, slab: (seed, 1 << 40, slab),
    lambda seed, buckets, slab: (seed, buckets, slab ^ 1),
    lambda seed, buckets, slab: (seed, buckets, 1 << 30),
], ids=["seed", "more-buckets", "too-many-buckets", "elsewhere", "past-the-end"])
def test_a_damaged_directory_never_makes_a_key_look_missing(
        lab: Lab, stele: Stack, change: Callable[[int, int, int], tuple[int, int, int]]) -> None:
    damaged, keys = threading.Event(), [f"k{i}" for i in range(20)]

    def damage(reply: bytes) -> bytes:
        if not (found := DIRECTORY.fullmatch(reply)):
            return reply
        seed, buckets, slab = change(int(found[1]), int(found[2]), *struct.unpack("<I", found[3]))
        damaged.set()
        return b"*3\r\n:%d\r\n:%d\r\n%b" % (seed, buckets, bulk(struct.pack("<I", slab)))

    port = lab.free_port()
    stele.server.connect().batch(("SET", key, key) for key in keys)
    with relay(stele.server, port, damage):
        proxy = lab.proxy(f"127.0.0.1:{port}", fabric=LOCAL, wait=False)
        proxy.wait_listening()
        for key in keys:
            reply = proxy.ask("GET", key)
            assert reply == key.encode() or isinstance(reply, Error)
        assert damaged.is_set()
