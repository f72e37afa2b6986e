"""Starts one system under test, or reaches a remote one, and reads its meters."""

import re
import secrets
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from . import BenchError, install
from .model import BASELINE, IDLE_SESSIONS, PROXIED, RESTRICTED, Stage
from .processes import Cpus, Daemon, free_port
from .resp import Address, password

LOOPBACK = "127.0.0.1"
_START_SECONDS = 30
_POLL_SECONDS = 0.01
_COUNTER_PREFIXES = ("fallback_", "fabric_", "bypass_input_", "bypass_output_", "bypass_refused")


@dataclass(frozen=True)
class Site:
    """What a run has to work with."""

    programs: Mapping[str, Path]  # by name; the peers' servers by their system's
    remotes: Mapping[str, Address]  # servers that are already running elsewhere, by system
    cpus: Cpus
    folder: Path

    def lacks(self, system: str) -> str | None:
        """Why this system cannot be measured here, if it cannot."""
        server = server_of(system)
        if self.remotes and server not in self.remotes:
            return f"no remote {server} was given"
        if self.remotes and system == "valkey-unix":
            return "the servers are remote"
        needed = [system] * (system in ("twemproxy", "stele-run")) + [server] * (not self.remotes)
        return next((f"{name} is not installed" for name in needed if name not in self.programs),
                    None)


def server_of(system: str) -> str:
    if system == BASELINE:
        return system
    if system in ("twemproxy", "valkey-unix", "valkey-user", "valkey-wait"):
        return "valkey"
    return "stele" if system.startswith("stele") else system


class Entrant(NamedTuple):
    system: str
    fabric: str = ""  # empty for a peer


class Meters(NamedTuple):
    server_cpu_seconds: float
    proxy_cpu_seconds: float


def _twemproxy_mbuf_bytes(value_bytes: int) -> int:
    """The cheapest of the sizes tried. Its default of 16 KB costs it markedly more at 256 B."""
    return 2048 if value_bytes < 1024 else 16 << 10 if value_bytes < 1 << 20 else 256 << 10


class Deployment:
    """A server, with proxies in front of it if the system has them. `cleanup` ends them."""

    def __init__(self, entrant: Entrant, stage: Stage, value_bytes: int, site: Site,
                 cleanup: ExitStack) -> None:
        self.entrant = entrant
        self.fabric_in_use = ""
        self._stage = stage
        self._site = site
        self._cleanup = cleanup
        self._daemons: list[Daemon] = []

        # What a measured client is started through, and where it connects instead of TCP.
        self.launcher = [site.programs["stele-run"]] if entrant.system == "stele-run" else []
        self.unix_socket = site.folder / "valkey.sock" if entrant.system == "valkey-unix" else None

        self._login = ("bench", secrets.token_hex()) if entrant.system in RESTRICTED else ()
        self._value_bytes = value_bytes
        # By plain port. Filling and control commands keep to that one.
        self._tls_ports: dict[int, int] = {}

        self._local_server: Daemon | None = None
        self.endpoints: list[Address] = []
        if site.remotes:
            self.server = site.remotes[server_of(entrant.system)]
            self._borrow_remote_server()
        else:
            self.server = Address(LOOPBACK, free_port())
            self.start_server()

        # Where clients connect. Systems without proxies repeat one, so all get equal warm-up.
        self.endpoints = [self.server] * stage.proxies
        self._proxies: list[Daemon] = []
        if entrant.system in (*PROXIED, "twemproxy"):
            self.endpoints = [Address(LOOPBACK, free_port()) for _ in self.endpoints]
            self._proxies = [self._start_proxy(endpoint, value_bytes)
                             for endpoint in self.endpoints]
        self._stele_proxies = self.endpoints if entrant.system in PROXIED else []

        # Each thread of a proxy has a session. These run beside the client, and serve nobody.
        self._crowd = [Address(LOOPBACK, free_port())] * (entrant.system == "stele-crowded")
        for address in self._crowd:
            self._spawn_stele("stele-proxy", address.port, "--server", self.server,
                              "--threads", IDLE_SESSIONS, cpu=site.cpus.client)

    def wait_ready(self) -> None:
        for address in (self.server, *self.endpoints, *self._crowd):
            self.wait_answering(address)
        if self._crowd:
            self.wait_until(lambda: int(self.server.info("stele")["sessions"]) > IDLE_SESSIONS,
                            "attaching the idle sessions")
        if self._login:
            self._make_user()
        self.counters()

    def wait_answering(self, address: Address) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while True:
            try:
                address.call("PING")
                return
            except BenchError:
                self.check_alive()
                if time.monotonic() > deadline:
                    raise
                time.sleep(_POLL_SECONDS)

    def wait_until(self, done: Callable[[], bool], what: str,
                   limit_seconds: float = _START_SECONDS) -> None:
        deadline = time.monotonic() + limit_seconds
        while not done():
            self.check_alive()
            if time.monotonic() > deadline:
                raise BenchError(f"{what} did not end in {limit_seconds} s")
            time.sleep(_POLL_SECONDS)

    def client_target(self) -> tuple[Address | Path, list[object]]:
        """Where redis-benchmark connects, and the flags that it needs for TLS and for a user."""
        endpoint = self.endpoints[0]
        flags: list[object] = []
        if self._stage.tls:
            endpoint = Address(endpoint.host, self._tls_ports[endpoint.port])
            flags += ["--tls", "--cacert", install.certificate(self._site.folder)[0]]
        if self._login:
            flags += ["--user", self._login[0], "-a", self._login[1]]
        elif password():
            flags += ["-a", password()]
        return self.unix_socket or endpoint, flags

    @property
    def snapshot(self) -> Path:
        return self._site.folder / f"data-{self.server.port}" / "dump.rdb"

    def start_server(self) -> None:
        self._local_server = self._spawn_server(self.server.port)

    def stop_server(self) -> None:
        assert self._local_server
        self._daemons.remove(self._local_server)
        self._local_server.stop()

    def check_alive(self) -> None:
        for daemon in self._daemons:
            daemon.check_alive()

    def server_cpu_seconds(self) -> float:
        if self._local_server:
            return self._local_server.cpu_seconds()
        cpu = self.server.info("cpu")
        return float(cpu["used_cpu_user"]) + float(cpu["used_cpu_sys"])

    def meters(self) -> Meters:
        return Meters(self.server_cpu_seconds(),
                      sum(proxy.cpu_seconds() for proxy in self._proxies))

    def cpu_seconds(self) -> float:
        """Of a local server, the children that it has had, and the proxies."""
        assert self._local_server
        return sum(self.meters()) + self._local_server.children_cpu_seconds()

    def memory_bytes(self) -> int:
        """A local server's resident size, and what its children and proxies do not share."""
        assert self._local_server
        return (self._local_server.resident_bytes() + self._local_server.children_private_bytes()
                + sum(proxy.private_bytes() for proxy in self._proxies))

    def counters(self) -> dict[str, int]:
        """Counts from INFO, summed over the proxies. Fails unless the fabric is the right one."""
        totals: dict[str, int] = {}
        if self.entrant.system != "responder":
            # Only a proxy knows of the misses that it has answered.
            totals["misses"] = sum(int(address.info("stats")["keyspace_misses"])
                                   for address in self._stele_proxies or [self.server])
        if self._stele_proxies:
            totals["compacted_bytes"] = int(self.server.info("stele")["compacted_bytes"])
        for proxy in self._stele_proxies:
            info = proxy.info("stele")
            self._check_fabric(info)
            if self._stage.fake_device:
                info |= self._device_counts(proxy.port)
            for name, text in info.items():
                if text.isdigit() and (name.endswith(("_gets", "_reads"))
                                       or name.startswith(_COUNTER_PREFIXES)):
                    totals[name] = totals.get(name, 0) + int(text)
        if self._stage.device_writes:
            totals["tcp_bytes"] = self._tcp_bytes_of_upstream()
        return totals

    def linked_clients(self) -> int:
        """The connections that have rings now."""
        return sum(int(proxy.info("stele").get("bypass_clients", 0))
                   for proxy in self._stele_proxies)

    def resident_bytes(self) -> int:
        """Of the server alone."""
        if self._local_server:
            return self._local_server.resident_bytes()
        return int(self.server.info("memory")["used_memory_rss"])

    def _make_user(self) -> None:
        name, secret = self._login
        self.endpoints[0].call("ACL", "SETUSER", name, "on", f">{secret}", "~key:*", "+@all")
        try:
            self.endpoints[0].call("GET", "other", login=self._login)
        except BenchError as error:
            if "NOPERM" in str(error):
                return
            raise
        raise BenchError("the key pattern keeps the user from nothing")

    def _tls_flags(self, port: int) -> tuple[object, ...]:
        if not self._stage.tls:
            return ()
        certificate, key = install.certificate(self._site.folder)
        return ("--tls-port", self._tls_ports.setdefault(port, free_port()),
                "--tls-cert-file", certificate, "--tls-key-file", key,
                "--tls-ca-cert-file", certificate, "--tls-auth-clients", "no")

    def _writes_over_tcp(self) -> bool:
        """A firewall would not cut the rings of `local`."""
        return self.entrant.system == "stele-tcp" or self._stage.can_be_cut

    def _check_fabric(self, info: Mapping[str, str]) -> None:
        wanted, self.fabric_in_use = self.entrant.fabric, info["fabric"]
        if self.fabric_in_use not in (wanted, f"{wanted}-direct"):
            raise BenchError(f"asked for the fabric {wanted}, but the proxy is on {info['fabric']}")
        if (wanted == "local" and self.entrant.system != BASELINE and not self._writes_over_tcp()
                and info["fabric_writes_obstacle"] != "none"):
            raise BenchError(f"writes stay on TCP: {info['fabric_writes_obstacle']}")
        if (info["fake_device"] == "1") != self._stage.fake_device:
            raise BenchError("the fake EFA device is " + (
                "not loaded" if self._stage.fake_device else "loaded, and must never be timed"))

    def _device_counts_path(self, port: int) -> Path:
        return self._site.folder / f"fake-efa-{port}"

    def _device_counts(self, port: int) -> dict[str, str]:
        """What the device saw, to stand in place of what the proxy says that it posted."""
        words = self._device_counts_path(port).read_text().split()
        counts = dict(zip(words[::2], words[1::2]))
        return {f"fabric_{name}": counts[name]
                for name in ("reads", "read_bytes", "doorbells", "write_doorbells")}

    def _tcp_bytes_of_upstream(self) -> int:
        """What the kernel has carried for the connection that a proxy has just sent INFO on."""
        writers = re.findall(r" addr=(\S+) .* cmd=info ", self.server.call("CLIENT", "LIST"))
        if not writers:
            raise BenchError("the proxy has no connection for commands")
        sockets = "".join(subprocess.check_output(["ss", "-Htin", "dst", writer], text=True)
                          for writer in writers)
        counts = re.findall(r"bytes_(?:sent|received):(\d+)", sockets)
        if not counts:
            raise BenchError("ss gives no byte counts")
        return sum(map(int, counts))

    def _group_of(self, port: int) -> int | None:
        """For the process that listens there, if it is not to have the benchmark's own."""
        return None

    def _spawn(self, *argv: object, env: Mapping[str, str] = {}, cpu: int | None = None,
               group: int | None = None) -> Daemon:
        daemon = Daemon(argv, self._site.cpus.serving if cpu is None else cpu, self._site.folder,
                        env, group)
        self._cleanup.callback(daemon.stop)
        self._daemons.append(daemon)
        return daemon

    def _spawn_stele(self, program: str, port: int, *flags: object,
                     cpu: int | None = None) -> Daemon:
        env = {"STELE_REQUIREPASS": password()} if password() else {}
        if self._stage.fake_device:
            env["LD_PRELOAD"] = str(self._site.programs["fake-efa"])
            if self.entrant.fabric == "efa-direct":
                env["LD_PRELOAD"] += f":{self._site.programs['libfabric-2']}"
            env["STELE_FAKE_EFA_STATS"] = str(self._device_counts_path(port))
        if self._writes_over_tcp() or self._stage.device_writes:
            flags += ("--fabric-writes", "yes" if self._stage.device_writes else "no")
        return self._spawn(self._site.programs[program], "--port", port,
                           "--fabric", self.entrant.fabric.removesuffix("-direct"), *flags,
                           env=env, cpu=cpu, group=self._group_of(port))

    def _spawn_server(self, port: int, *further_flags: object) -> Daemon:
        name = server_of(self.entrant.system)
        flags = ["--maxmemory", self._stage.maxmemory, "--maxmemory-policy", self._stage.policy,
                 *self._tls_flags(port), *further_flags]
        if self._stage.snapshots:
            self.snapshot.parent.mkdir(exist_ok=True)
            self._cleanup.callback(self.snapshot.unlink, missing_ok=True)
            flags += ["--dir", self.snapshot.parent, "--dbfilename", self.snapshot.name,
                      "--save", ""]
        if name in ("stele", BASELINE):
            return self._spawn_stele(name, port, *flags)
        if name == "responder":
            return self._spawn(self._site.programs[name], port, self._value_bytes)
        unix = ("--unixsocket", self.unix_socket) if self.unix_socket else ()
        return self._spawn(self._site.programs[name], "--bind", LOOPBACK, "--port", port, *flags,
                           "--save", "", "--appendonly", "no", "--requirepass", password(), *unix,
                           group=self._group_of(port))

    def _borrow_remote_server(self) -> None:
        """The runner has made sure that it started out empty. It is left as it was found."""
        for name, value in (("maxmemory", self._stage.maxmemory),
                            ("maxmemory-policy", self._stage.policy)):
            before = self.server.call("CONFIG", "GET", name)
            self._cleanup.callback(self.server.call, "CONFIG", "SET", name, before)
            self.server.call("CONFIG", "SET", name, value)
        self._cleanup.callback(self.server.call, "FLUSHALL")

    def _proxy_servers(self) -> Sequence[object]:
        return [f"rediss://{LOOPBACK}:{self._tls_ports[self.server.port]}"
                if self._stage.tls else self.server]

    def _start_proxy(self, endpoint: Address, value_bytes: int) -> Daemon:
        if self.entrant.system in PROXIED:
            near = () if self.entrant.system == "stele-near" else ("--near-cache", 0)
            servers = [word for server in self._proxy_servers() for word in ("--server", server)]
            return self._spawn_stele(f"{server_of(self.entrant.system)}-proxy", endpoint.port,
                                     *servers, "--threads", 1, *near,
                                     *self._tls_flags(endpoint.port))
        settings = self._site.folder / f"twemproxy-{endpoint.port}.yml"
        auth = "  redis_auth: '{}'\n".format(password().replace("'", "''")) if password() else ""
        settings.write_text(f"pool:\n  listen: {endpoint}\n  redis: true\n{auth}"
                            f"  servers:\n   - {self.server.host}:{self.server.port}:1\n")
        return self._spawn(self._site.programs["twemproxy"], "--conf-file", settings,
                           "--mbuf-size", _twemproxy_mbuf_bytes(value_bytes),
                           "--stats-addr", LOOPBACK, "--stats-port", free_port())
