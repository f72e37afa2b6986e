"""A RESP2 and RESP3 client that hides nothing: no retries, no handshake, and errors are values."""

import select
import socket
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

Word = bytes | str | int | float


class Closed(ConnectionError):
    """The peer closed the connection where a reply was due."""


@dataclass(frozen=True)
class Error:
    """An error reply, without its leading dash."""

    text: str


class Push(list[Any]):
    """A RESP3 push message."""


class Info(dict[str, str]):
    """The fields of an INFO reply, from all its sections."""

    @staticmethod
    def parse(text: bytes) -> "Info":
        lines = (line for line in text.decode().split("\r\n") if line and line[0] != "#")
        return Info((line.partition(":")[0], line.partition(":")[2]) for line in lines)

    def number(self, name: str) -> int:
        return int(self[name])

    def fields(self, name: str) -> dict[str, str]:
        """The parts of a line such as db0:keys=1,expires=0. A part may hold commas itself."""
        parts: dict[str, str] = {}
        key = ""
        for part in self[name].split(","):
            if "=" in part:
                key, _, value = part.partition("=")
                parts[key] = value
            else:
                parts[key] += "," + part
        return parts

    def since(self, earlier: "Info") -> dict[str, int]:
        """How much each whole number has grown."""
        return {name: int(value) - int(earlier.get(name, "0"))
                for name, value in self.items() if value.isdigit()}


def bulk(word: Word) -> bytes:
    data = word if isinstance(word, bytes) else str(word).encode()
    return b"$%d\r\n%b\r\n" % (len(data), data)


def encode(*words: Word) -> bytes:
    return b"".join([b"*%d\r\n" % len(words), *map(bulk, words)])


def pipeline(*commands: str | Sequence[Word]) -> bytes:
    """Encodes several commands. One that is given as a string is split at its spaces."""
    return b"".join(encode(*(c.split() if isinstance(c, str) else c)) for c in commands)


class Client:
    """One connection. `client("GET", "k")` sends a command and returns its reply.

    Simple strings come back as str, bulk and verbatim strings as bytes, nulls as None, arrays and
    sets as lists, maps as dicts, errors as Error. The `raw` methods return the exact bytes instead.
    """

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self._buffer = bytearray()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.socket.close()

    def __call__(self, *words: Word) -> Any:
        self.send(*words)
        return self.read()

    def raw(self, *words: Word) -> bytes:
        self.send(*words)
        return self.read_raw()

    def batch(self, commands: Iterable[str | Sequence[Word]]) -> list[Any]:
        """Sends all the commands in one write, then reads their replies."""
        listed = list(commands)
        self.write(pipeline(*listed))
        return [self.read() for _ in listed]

    def info(self, *sections: str) -> Info:
        reply = self("INFO", *sections)
        assert isinstance(reply, bytes), reply
        return Info.parse(reply)

    def send(self, *words: Word) -> None:
        self.write(encode(*words))

    def write(self, data: bytes) -> None:
        self.socket.sendall(data)

    def read(self) -> Any:
        return self._parse([])

    def read_raw(self) -> bytes:
        pieces: list[bytes] = []
        self._parse(pieces)
        return b"".join(pieces)

    def read_bytes(self, size: int) -> bytes:
        while len(self._buffer) < size:
            self._receive()
        data = bytes(memoryview(self._buffer)[:size])
        del self._buffer[:size]
        return data

    def read_to_end(self) -> bytes:
        """Waits for the peer to close, and returns whatever was still unread."""
        try:
            while True:
                self._receive()
        except Closed:
            return self.read_bytes(len(self._buffer))

    def has_input(self, within: float = 0) -> bool:
        """Whether a byte, or the end of the stream, arrives within so many seconds."""
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return bool(self._buffer or poller.poll(within * 1000))

    def _receive(self) -> None:
        try:
            data = self.socket.recv(1 << 16)
        except ConnectionResetError:
            data = b""
        if not data:
            raise Closed(f"closed by the peer; unread: {bytes(self._buffer[:200])!r}")
        self._buffer += data

    def _parse(self, pieces: list[bytes]) -> Any:
        while (end := self._buffer.find(b"\r\n")) < 0:
            self._receive()
        line = self.read_bytes(end + 2)
        pieces.append(line)
        kind, text = line[:1], line[1:-2]
        if kind == b"_" or (kind in b"$*" and text == b"-1"):
            return None
        if kind in b"$=!":
            data, ending = self.read_bytes(int(text)), self.read_bytes(2)
            assert ending == b"\r\n", f"{line!r} is followed by a string of another length"
            pieces += [data, ending]
            if kind == b"!":
                return Error(data.decode(errors="replace"))
            return data[4:] if kind == b"=" else data
        if kind in b"*~>":
            items = [self._parse(pieces) for _ in range(int(text))]
            return Push(items) if kind == b">" else items
        if kind == b"%":
            return {self._parse(pieces): self._parse(pieces) for _ in range(int(text))}
        if kind in b":(":
            return int(text)
        if kind == b",":
            return float(text)
        if kind == b"#":
            return text == b"t"
        assert kind in b"+-", f"not RESP: {line[:200]!r}"
        message = text.decode(errors="replace")
        return message if kind == b"+" else Error(message)
