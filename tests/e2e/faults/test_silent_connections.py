"""One connection of a proxy goes silent while its server, and its session, are well."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import pytest

from harness import LOCAL, MIB, Closed, Error, Lab, Node, Proxy, eventually, seconds

TIMEOUT = 0.6
SPIN = """local function now() local t = redis.call('TIME') return t[1] + t[2] / 1e6 end
local stop = now() + ARGV[1] while now() < stop do end """


class Relay:
    """Carries connections to a server, and drops all bytes of any that has carried MARK."""

    def __init__(self, server: Node, port: int) -> None:
        self.server = server
        self.listener = socket.create_server(("127.0.0.1", port))
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                near, silent = self.listener.accept()[0], threading.Event()
                far = socket.create_connection((self.server.ip, self.server.port))
                for ends in (near, far), (far, near):
                    threading.Thread(target=self.carry, args=(*ends, silent), daemon=True).start()

    @staticmethod
    def carry(source: socket.socket, sink: socket.socket, silent: threading.Event) -> None:
        with suppress(OSError):
            while data := source.recv(MIB):
                if b"MARK" in data:
                    silent.set()
                if not silent.is_set():
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@pytest.fixture
def relayed(lab: Lab) -> Iterator[tuple[Node, Proxy]]:
    server, port = lab.server("--busy-reply-threshold", 0), lab.free_port()
    relay = Relay(server, port)
    yield server, lab.proxy(f"127.0.0.1:{port}", "--server-timeout-ms",
                            round(seconds(TIMEOUT * 1000)), "--fabric-writes", "no", fabric=LOCAL)
    relay.listener.shutdown(socket.SHUT_RDWR)
    relay.listener.close()


def test_a_read_gets_an_error_and_the_next_one_works(relayed: tuple[Node, Proxy]) -> None:
    _, proxy = relayed
    client = proxy.connect()
    reply = client("LLEN", "MARK")
    assert isinstance(reply, Error) and "a connection was silent" in str(reply)
    assert client("LLEN", "other") == 0
    assert proxy.counter("silent_connections") == 1


@pytest.mark.parametrize("commands", [
    [("SET", "k", "MARK")], [("EVAL", "return 'MARK'", 0)], [("WATCH", "MARK")],
    [("BLPOP", "MARK", 0)], [("SET", "MARK", b"x" * MIB)]],
    ids=["write", "script", "tunnel", "blocking", "upload"])
def test_any_other_command_has_its_client_closed(
        relayed: tuple[Node, Proxy], commands: list[tuple[str, ...]]) -> None:
    _, proxy = relayed
    with pytest.raises(Closed):
        proxy.connect().batch(commands)
    assert proxy.ask("SET", "k", "v") == "OK"


def test_a_client_that_only_waits_is_closed_too(relayed: tuple[Node, Proxy]) -> None:
    server, proxy = relayed
    subscriber, blocked = proxy.connect(), proxy.connect()
    subscriber("SUBSCRIBE", "news")
    blocked.send("BLPOP", "jobs", 0)
    eventually(lambda: server.info().number("blocked_clients") == 1, "the client blocks")
    assert server.connect().batch(["PUBLISH news MARK", "RPUSH jobs MARK"]) == [1, 1]
    assert subscriber.read_to_end() == blocked.read_to_end() == b""


def test_long_scripts_and_long_waits_are_not_silence(relayed: tuple[Node, Proxy]) -> None:
    _, proxy = relayed
    subscriber, blocked, runner, behind = (proxy.connect() for _ in range(4))
    subscriber("SUBSCRIBE", "news")
    blocked.send("BLPOP", "jobs", 0)
    time.sleep(seconds(2 * TIMEOUT))
    runner.send("EVAL", SPIN + "return 1", 0, str(seconds(3 * TIMEOUT)))
    time.sleep(seconds(TIMEOUT / 2))
    assert behind.batch(["RPUSH jobs job", "PUBLISH news late"]) == [1, 1]
    assert (runner.read(), blocked.read()[1], subscriber.read()[2]) == (1, b"job", b"late")
    assert proxy.counter("silent_connections") == 0
