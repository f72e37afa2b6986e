"""A proxy believes no descriptor: a relay between it and its server damages them."""

import re
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import pytest

from harness import LOCAL, Client, Error, Lab, Node, Stack

# common/protocol/descriptor.h. A descriptor without extents is a bulk string of 48 bytes.
FIELDS = {"offset": (0, "<Q"), "bytes": (8, "<I"), "stamp": (16, "<Q"), "checksum": (24, "<Q"),
          "value_bytes": (40, "<I"), "extent_count": (44, "<I")}
DESCRIPTOR = re.compile(rb"\*2\r\n\$48\r\n(.{48})\r\n", re.DOTALL)


@contextmanager
def relay(server: Node, port: int, edit: Callable[[bytes], bytes]) -> Iterator[None]:
    """Passes connections on to the server, and each of its replies through `edit`."""
    def pump(take: Callable[[], bytes], into: socket.socket) -> None:
        with suppress(OSError):
            while data := take():
                into.sendall(data)
        with suppress(OSError):
            into.shutdown(socket.SHUT_RDWR)

    def join(near: socket.socket, far: Client) -> None:
        far.socket.settimeout(None)
        for direction in ((lambda: near.recv(1 << 16), far.socket),
                          (lambda: edit(far.read_raw()), near)):
            threading.Thread(target=pump, args=direction, daemon=True).start()

    def accept() -> None:
        with suppress(OSError):
            while True:
                join(listener.accept()[0], server.connect())

    with socket.create_server(("127.0.0.1", port)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)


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
        edited = bytearray(reply)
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
