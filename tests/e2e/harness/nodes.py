"""Processes that speak RESP on a port."""

import socket
import ssl
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from .network import Host
from .pace import PATIENCE_SECONDS, eventually, seconds
from .process import Process
from .resp import Client, Info, Word


class Node(Process):
    _PRELOADED = False  # stele-run is for applications
    # If it is set, `port` is the node's tls-port, and connect() speaks TLS with this.
    tls: ssl.SSLContext | None = None

    def __init__(self, argv: Sequence[str], log_path: Path, env: Mapping[str, str], ip: str,
                 port: int, password: str | None = None, host: Host | None = None) -> None:
        super().__init__(argv, log_path, env, host.prefix if host else ())
        self.ip = ip
        self.port = port
        self.password = password
        self.host = host
        self._clients: WeakSet[Client] = WeakSet()

    @property
    def address(self) -> str:
        return f"[{self.ip}]:{self.port}" if ":" in self.ip else f"{self.ip}:{self.port}"

    @property
    def url(self) -> str:
        return f"{'rediss' if self.tls else 'redis'}://{self.address}"

    def connect(self, protocol: int = 2, authenticate: bool = True,
                origin: Host | None = None) -> Client:
        """A new connection, from the node's own host unless `origin` names another."""
        host = origin or self.host
        family = socket.AF_INET6 if ":" in self.ip else socket.AF_INET
        client = Client(host.new_socket() if host else socket.socket(family))
        self._clients.add(client)
        client.socket.settimeout(seconds(PATIENCE_SECONDS))
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            client.socket.connect((self.ip, self.port))
            if self.tls:
                client.socket = self.tls.wrap_socket(client.socket, server_hostname=self.ip)
        except OSError:
            client.close()
            raise
        if authenticate and self.password is not None:
            assert client("AUTH", self.password) == "OK"
        if protocol != 2:
            assert client("HELLO", protocol)[b"proto"] == protocol
        return client

    def close_clients(self) -> None:
        for client in list(self._clients):
            client.close()

    def ask(self, *words: Word) -> Any:
        """One command, on a connection of its own."""
        with self.connect() as client:
            return client(*words)

    def info(self, *sections: str) -> Info:
        with self.connect() as client:
            return client.info(*sections)

    def wait_listening(self) -> None:
        def accepts() -> bool:
            assert self.running, f"{self.name} exited while starting:\n{self.log()}"
            try:
                self.connect(authenticate=False).close()
            except ConnectionError:
                return False
            return True

        eventually(accepts, f"{self.name} listens")

    def wait_ready(self) -> None:
        """A server answers once its first lease is over; a proxy once it reaches one."""
        def answers() -> bool:
            assert self.running, f"{self.name} exited while starting:\n{self.log()}"
            try:
                return bool(self.ask("PING") == "PONG")
            except (ConnectionError, TimeoutError):
                return False

        # Opening a libfabric endpoint costs far more CPU than anything else that is waited for.
        eventually(answers, f"{self.name} answers PING", within=3 * PATIENCE_SECONDS)

    def start(self) -> None:
        """Starts the node again after stop() or kill(), on the same port."""
        self.launch()
        self.wait_ready()

    def restart(self) -> None:
        self.stop()
        self.start()


class Server(Node):
    """stele-server. The Lab sets both fields."""

    fabric_name: str
    lease_seconds: float


class Proxy(Node):
    # Under stele-run, a connection's first request makes its link and the later ones can use it.
    expects_links = False

    def connect(self, protocol: int = 2, authenticate: bool = True,
                origin: Host | None = None) -> Client:
        client = super().connect(protocol, authenticate, origin)
        if self.expects_links and authenticate:
            client("CLIENT", "ID")
        return client

    def counter(self, name: str) -> int:
        return self.info("stele").number(name)

    def wait_attached(self) -> None:
        """Until every thread has a lease from every server. PING asks only for one of them."""
        self.wait_ready()
        eventually(lambda: self.info("stele")["lease_state"] == "valid", f"{self.name} attaches")

    @contextmanager
    def counting(self) -> Iterator[dict[str, int]]:
        """Yields a dict that, after the block, holds how much each INFO stele counter grew."""
        grown: dict[str, int] = {}
        before = self.info("stele")
        yield grown
        grown.update(self.info("stele").since(before))

    def measure(self, scenario: Callable[[], object], prepare: Callable[[], object] = tuple,
                ) -> dict[str, int]:
        """How much each counter grows in `scenario`, for tests that expect exact figures.

        A machine that stalls for a whole lease rightly causes fallbacks, and an injected fault
        causes more reads. Such a run is repeated from `prepare`.
        """
        for _ in range(4):
            with self.counting() as overall:
                prepare()
                with self.counting() as grown:
                    scenario()
            fell_back = any(overall[f"fallback_{why}"]
                            for why in ("lease", "read_timeout", "read_error"))
            if not fell_back and not overall.get("fabric_read_errors"):  # a released proxy lacks it
                return grown
        raise AssertionError(f"four runs in a row were disturbed; the last: {overall}")

    def warm(self, *keys: Word, db: int = 0) -> None:
        """Reads the keys, which must hold strings, until one round of them is all one-sided."""
        with self.connect() as client:
            if db:
                assert client("SELECT", db) == "OK"

            def one_sided() -> bool:
                before = client.info("stele")
                client.batch(("GET", key) for key in keys)
                return client.info("stele").since(before)["one_sided_gets"] >= len(keys)

            eventually(one_sided, f"{self.name} reads {str(keys)[:80]} one-sided")
