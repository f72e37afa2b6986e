"""Control commands: PING, INFO, FLUSHALL and the like, each on a connection of its own."""

import binascii
import os
import socket
from collections.abc import Sequence
from typing import NamedTuple

from . import BenchError
from .model import SLOTS


def password() -> str:
    """The one password of every server and proxy in a run; usually there is none."""
    return os.environ.get("REDISCLI_AUTH", "")


class Address(NamedTuple):
    host: str
    port: int

    @staticmethod
    def parse(text: str) -> "Address":
        host, _, port = text.rpartition(":")
        if not host or not port.isdigit() or not 0 < int(port) < 65536:
            raise BenchError(f"'{text}' is not HOST:PORT")
        return Address(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def call(self, *words: str, login: Sequence[str] = (), timeout_seconds: float = 30) -> str:
        """The reply as text. Of an array, that is its last element."""
        try:
            with (socket.create_connection(self, timeout_seconds) as link,
                  link.makefile("rb") as replies):
                def reply() -> str:
                    line = replies.readline().decode(errors="replace").rstrip()
                    if not line or line[0] == "-":
                        raise BenchError(f"{self}, {words[0]}: {line[1:] or 'connection closed'}")
                    if line[0] == "*":
                        return ["", *(reply() for _ in range(int(line[1:])))][-1]
                    if line[0] == "$" and line != "$-1":
                        return replies.read(int(line[1:]) + 2)[:-2].decode(errors="replace")
                    return line[1:]

                if login or password():
                    link.sendall(encode("AUTH", *(login or [password()])))
                    reply()
                link.sendall(encode(*words))
                return reply()
        except OSError as error:
            raise BenchError(f"{self}, {words[0]}: {error}") from error

    def info(self, section: str) -> dict[str, str]:
        lines = (line.partition(":") for line in self.call("INFO", section).splitlines())
        return {name: value for name, colon, value in lines if colon}

    def owners(self, timeout_seconds: float = 30) -> list["Address | None"]:
        """Each slot's primary, as this node of Valkey Cluster sees it."""
        owners: list[Address | None] = [None] * SLOTS
        for line in self.call("CLUSTER", "NODES", timeout_seconds=timeout_seconds).splitlines():
            fields = line.split()
            for ends in (text.split("-") for text in fields[8:] if text[0] != "["):
                first, end = int(ends[0]), int(ends[-1]) + 1
                owners[first:end] = [Address.parse(fields[1].partition("@")[0])] * (end - first)
        return owners


def slot_of(key: str) -> int:
    tag, brace, _ = key.partition("{")[2].partition("}")
    return binascii.crc_hqx((tag if brace and tag else key).encode(), 0) % SLOTS


def encode(*words: str) -> bytes:
    bulks = (b"$%d\r\n%s\r\n" % (len(word.encode()), word.encode()) for word in words)
    return b"*%d\r\n%s" % (len(words), b"".join(bulks))
