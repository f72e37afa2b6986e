"""Stands between a proxy and its server, and changes what the server says."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .nodes import Node
from .resp import Client


def without_index(reply: bytes) -> bytes:
    """Makes the greeting that of a server whose index cannot be read, as in the first release."""
    return reply.replace(b",cache,index,", b",cache,-----,")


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
