"""Starts processes for a test, and answers for how they end."""

import os
import socket
import ssl
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from .fabrics import FABRICS, LOCAL, NONE, Fabric
from .network import Host, Network
from .nodes import Node, Proxy, Server
from .pace import seconds
from .ports import claim_ports
from .process import Process, command_line, inherited_environment, sanitizer_report

SOURCE_DIR = Path(__file__).resolve().parents[3]
BUILD_DIR = Path(os.environ.get("STELE_BUILD_DIR") or SOURCE_DIR / "build").resolve()
PRELOAD_LIBRARY = Path("lib/stele/libstele-preload.so")  # within a build or an install

Flag = str | int | Path
Env = Mapping[str, str] | None
P = TypeVar("P", bound=Process)
N = TypeVar("N", bound=Node)

_LOOPBACK = "127.0.0.1"


def program(name: str, build: Path = BUILD_DIR) -> Path:
    path = build / "bin" / name
    assert path.exists(), f"{path} is not built; STELE_BUILD_DIR names the build directory"
    return path


def _with_defaults(flags: Sequence[Flag], defaults: Mapping[str, Flag | None]) -> list[str]:
    words = [str(flag) for flag in flags]
    for name, value in defaults.items():
        if value is not None and name not in words:
            words += [name, str(value)]
    return words


def _fabric_flags(fabric: Fabric, build: Path) -> dict[str, Flag | None]:
    """A released program has no --fabric-writes."""
    return {"--fabric": fabric.flag,
            "--fabric-writes": fabric.writes_flag if build == BUILD_DIR else None}


class Lab:
    """Owns processes, ports and hosts. A flag that a test passes replaces the Lab's default.

    A node that is given a client's `tls` context listens only on a tls-port. Its certificate is
    among the test's flags.
    """

    def __init__(self, folder: Path, bind_address: str = _LOOPBACK) -> None:
        self.folder = folder
        self.processes: list[Process] = []
        self.bind_address = bind_address
        self._claims: list[socket.socket] = []
        self._network: Network | None = None

    @property
    def network(self) -> Network:
        """Skips the test if namespaces cannot be made."""
        self._network = self._network or Network()
        return self._network

    def free_port(self, in_a_row: int = 1) -> int:
        port, claims = claim_ports(in_a_row)
        self._claims += claims
        return port

    def environment(self, fabric: Fabric = NONE, extra: Env = None) -> dict[str, str]:
        """What a program needs for this fabric. Each process of a Lab gets its own seed."""
        env = {**fabric.environment(BUILD_DIR, seed=len(self.processes) + 1), **(extra or {})}
        if "LD_PRELOAD" in env:
            # ASan's runtime wants to be loaded first, but these libraries replace nothing of its.
            env["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        return env

    def server(self, *flags: Flag, fabric: Fabric = LOCAL, lease_ms: int = 200,
               password: str | None = None, port: int | None = None, host: Host | None = None,
               env: Env = None, wait: bool = True, build: Path = BUILD_DIR,
               tls: ssl.SSLContext | None = None) -> Server:
        ip, port = host.address if host else self.bind_address, port or self.free_port()
        words = _with_defaults(flags, {
            **self._listen_flags(ip, port, password, tls), **_fabric_flags(fabric, build),
            "--maxmemory": "128mb", "--lease-ms": round(seconds(lease_ms))})
        server = Server([str(program("stele-server", build)), *words], self._log_path("server"),
                        self.environment(fabric, env), ip, port, password, host)
        server.fabric_name = fabric.name
        server.lease_seconds = int(words[words.index("--lease-ms") + 1]) / 1000
        return self._start(server, wait, tls)

    def proxy(self, servers: Node | str | Sequence[Node | str], *flags: Flag,
              fabric: Fabric | None = None, password: str | None = None, port: int | None = None,
              host: Host | None = None, env: Env = None, wait: bool = True,
              build: Path = BUILD_DIR, tls: ssl.SSLContext | None = None) -> Proxy:
        """A proxy for nodes or HOST:PORT strings. Its fabric is by default its first server's."""
        listed = [servers] if isinstance(servers, (Node, str)) else list(servers)
        if fabric is None:
            first = listed[0]
            fabric = FABRICS.get(first.fabric_name, NONE) if isinstance(first, Server) else LOCAL
        ip, port = _LOOPBACK if host else self.bind_address, port or self.free_port()
        # The deadlines are long so that a loaded machine causes no fallback and no error. So is the
        # spin, so that a slow test's requests still take the ring.
        words = _with_defaults(flags, {
            **self._listen_flags(ip, port, password, tls), **_fabric_flags(fabric, build),
            "--bypass-spin-us": 20_000 if Proxy.expects_links else None,
            "--read-timeout-ms": round(seconds(2000)),
            "--server-timeout-ms": round(seconds(20_000))})
        for server in listed:
            words += ["--server", server if isinstance(server, str)
                      else server.url if server.tls else server.address]
        proxy = Proxy([str(program("stele-proxy", build)), *words], self._log_path("proxy"),
                      self.environment(fabric, env), ip, port, password, host)
        return self._start(proxy, wait, tls)

    def redis(self, *flags: Flag, password: str | None = None, wait: bool = True,
              tls: ssl.SSLContext | None = None) -> Node:
        """The system's redis-server, with nothing saved to disk. SORT ALPHA follows its locale."""
        ip, port = self.bind_address, self.free_port()
        words = _with_defaults(flags, {**self._listen_flags(ip, port, password, tls), "--save": ""})
        return self._start(
            Node(["redis-server", *words], self._log_path("redis"), {"LC_ALL": "C"}, ip, port,
                 password), wait, tls)

    def node(self, *argv: Flag, port: int, password: str | None = None, env: Env = None,
             wait: bool = True) -> Node:
        """Any command line, with no flag added, that will speak RESP on this loopback port."""
        words = [str(word) for word in argv]
        return self._start(Node(words, self._log_path(Path(words[0]).name),
                                self.environment(extra=env), _LOOPBACK, port, password), wait)

    def spawn(self, *argv: Flag, env: Env = None, host: Host | None = None) -> Process:
        """Any other process. Unless the test ends it, it must exit with 0 on SIGTERM."""
        return self.launch(Process(
            [str(word) for word in argv], self._log_path(Path(str(argv[0])).name),
            self.environment(extra=env), host.prefix if host else ()))

    def launch(self, process: P) -> P:
        """Starts a process that was made elsewhere, and owns it from then on."""
        self.processes.append(process)
        process.launch()
        return process

    def run(self, *argv: Flag, fabric: Fabric = NONE, env: Env = None, host: Host | None = None,
            stdin: str = "", timeout: float = 120) -> subprocess.CompletedProcess[str]:
        """Runs a command to its end. `fabric` sets only its environment, not a flag."""
        words = [str(word) for word in argv]
        done = subprocess.run(
            command_line(words, self.environment(fabric, env), host.prefix if host else ()),
            env=inherited_environment(), cwd=self.folder, input=stdin, capture_output=True,
            text=True, errors="replace", timeout=seconds(timeout))
        print("$", *words, f"\n{done.stdout[-4000:]}{done.stderr[-4000:]}")  # shown on failure
        assert not sanitizer_report(done.stderr), done.stderr
        return done

    def stack(self, *server_flags: Flag, proxy_flags: Sequence[Flag] = (), fabric: Fabric = LOCAL,
              lease_ms: int = 200, password: str | None = None) -> "Stack":
        """A server and a proxy, started side by side."""
        server = self.server(*server_flags, fabric=fabric, lease_ms=lease_ms, password=password,
                             wait=False)
        server.wait_listening()
        proxy = self.proxy(server, *proxy_flags, fabric=fabric, password=password)
        if fabric != NONE:
            proxy.wait_attached()
        return Stack(self, fabric, server, proxy)

    def two_shards(self, *proxy_flags: Flag, lease_ms: int = 200) -> "TwoShards":
        servers = [self.server("--slots", slots, lease_ms=lease_ms, wait=False)
                   for slots in ("0-8191", "8192-16383")]
        for server in servers:
            server.wait_listening()
        proxy = self.proxy(servers, "--threads", 2, *proxy_flags)
        proxy.wait_attached()
        return TwoShards(servers, proxy)

    def faults(self) -> list[str]:
        return [fault for process in self.processes if (fault := process.fault())]

    def close(self) -> None:
        """Stops everything, last started first, and fails if anything misbehaved."""
        faults = []
        for process in reversed(self.processes):
            try:
                process.stop()
            except AssertionError as error:
                faults.append(f"{error}\n{process.describe()}")
            if isinstance(process, Node):
                process.close_clients()
        faults += self.faults()
        for claim in self._claims:
            claim.close()
        if self._network:
            self._network.close()
        assert not faults, "\n".join(faults)

    def _listen_flags(self, ip: str, port: int, password: str | None,
                      tls: ssl.SSLContext | None) -> dict[str, Flag | None]:
        exposed = ip != _LOOPBACK and password is None
        return {"--bind": ip, "--port": 0 if tls else port, "--tls-port": port if tls else None,
                "--requirepass": password, "--protected-mode": "no" if exposed else None}

    def _log_path(self, kind: str) -> Path:
        return self.folder / f"{kind}-{len(self.processes)}.log"

    def _start(self, node: N, wait: bool, tls: ssl.SSLContext | None = None) -> N:
        node.tls = tls
        self.launch(node)
        if wait:
            node.wait_ready()
        return node


class Stack:
    """A server with a proxy in front of it."""

    def __init__(self, lab: Lab, fabric: Fabric, server: Server, proxy: Proxy) -> None:
        self.lab = lab
        self.fabric = fabric
        self.server = server
        self.proxy = proxy

    @cached_property
    def other_proxy(self) -> Proxy:
        """A second proxy, started on first use. It has no near cache, so it reads whole values."""
        proxy = self.lab.proxy(self.server, "--near-cache", 0, fabric=self.fabric,
                               password=self.proxy.password)
        proxy.wait_attached()
        return proxy


@dataclass
class TwoShards:
    """Two servers and a proxy with two threads. Keys with the tag {b} are on the first, and those
    with {a} on the second."""

    servers: list[Server]
    proxy: Proxy
