"""A cluster of real processes: etcd, servers, proxies, and stele-cluster to run it with."""

import binascii
import itertools
import json
import subprocess
import time
from collections.abc import Sequence
from typing import Any

from .etcd import Etcd
from .fabrics import LOCAL, Fabric
from .lab import Flag, Lab, program
from .network import Host
from .nodes import Proxy, Server
from .pace import PATIENCE_SECONDS, eventually, seconds
from .process import Process


def slot_of(key: str) -> int:
    tag, brace, _ = key.partition("{")[2].partition("}")
    return binascii.crc_hqx((tag if brace and tag else key).encode(), 0) % 16384


def slots_in(ranges: str) -> set[int]:
    ends = [part.split("-") for part in ranges.split(",") if part]
    return {slot for end in ends for slot in range(int(end[0]), int(end[-1]) + 1)}


class Cluster:
    """Starts shards * copies + spares servers, each with a host-id of its own, and creates the
    cluster unless told not to. With `namespaces`, every process is on a host of its own.

    What it says of shards is read from etcd at each call, so a primary may be dead or not yet
    serving. The wait_* methods ask the servers.
    """

    def __init__(self, lab: Lab, shards: int = 1, copies: int = 2, spares: int = 0,
                 failover_ms: int = 1000, fabric: Fabric = LOCAL, etcd: Etcd | int = 1,
                 server_flags: Sequence[Flag] = (), etcd_flags: Sequence[Flag] = (),
                 password: str | None = None, namespaces: bool = False,
                 create: bool = True) -> None:
        """`etcd` may be a number of members. `etcd_flags` are for servers and stele-cluster."""
        self.lab = lab
        self.fabric = fabric
        self.password = password
        self.failover_seconds = seconds(failover_ms) / 1000
        self.servers: dict[str, Server] = {}  # by name, stopped ones too
        self._shape = ["--shards", str(shards), "--copies", str(copies),
                       "--failover-ms", str(round(seconds(failover_ms)))]
        self._server_flags = server_flags
        self._namespaces = namespaces
        self._operator = self._new_host()
        self.etcd = etcd if isinstance(etcd, Etcd) else Etcd(
            lab, members=etcd, hosts=[host for _ in range(etcd) if (host := self._new_host())])
        self.etcd_flags = ["--etcd", self.etcd.urls, *etcd_flags]
        started = [self.add_server(wait=False) for _ in range(shards * copies + spares)]
        for server in started:
            self.wait_registered(server)
        if create:
            self.create()

    def add_server(self, *flags: Flag, name: str | None = None, host_id: str | None = None,
                   wait: bool = True, **options: Any) -> Server:
        """By default they are called s0, s1 and so on. `options` are those of Lab.server()."""
        name = name or f"s{len(self.servers)}"
        server = self.servers[name] = self.lab.server(
            *self.etcd_flags, "--name", name, "--host-id", host_id or f"host-{name}",
            *self._server_flags, *flags, fabric=self.fabric, password=self.password,
            host=self._new_host(), wait=False, **options)
        if wait:
            self.wait_registered(server)
        return server

    def add_proxy(self, *flags: Flag, seeds: Sequence[Server] = (), **options: Any) -> Proxy:
        """By default, its seeds are all the servers so far."""
        return self.lab.proxy(seeds or list(self.servers.values()), *flags, fabric=self.fabric,
                              password=self.password, host=self._new_host(), **options)

    def command(self, *words: Flag) -> list[Flag]:
        """The command line of stele-cluster."""
        return [program("stele-cluster"), *self.etcd_flags,
                "--stall-seconds", round(seconds(PATIENCE_SECONDS)), *words]

    def spawn(self, *words: Flag) -> Process:
        """Starts stele-cluster. The test must wait() for it, or kill() it."""
        return self.lab.spawn(*self.command(*words), host=self._operator)

    def attempt(self, *words: Flag) -> subprocess.CompletedProcess[str]:
        """Runs stele-cluster to its end."""
        return self.lab.run(*self.command(*words), host=self._operator)

    def run(self, *words: Flag) -> str:
        """The same, but it must succeed. Returns what it printed."""
        done = self.attempt(*words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def create(self) -> str:
        return self.run("create", *self._shape, "--wait-seconds", round(seconds(PATIENCE_SECONDS)))

    def status(self) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(self.attempt("status", "--json").stdout)
        return report

    def record(self, shard: int) -> dict[str, Any]:
        """As etcd has it: epoch, members, slots and handed_over."""
        found: dict[str, Any] = self.etcd.records()[f"shards/{shard}"]
        return found

    def members_of(self, shard: int) -> list[Server]:
        return [self.servers[member["name"]] for member in self.record(shard)["members"]]

    def primary_of(self, shard: int) -> Server:
        return self.members_of(shard)[0]

    def replicas_of(self, shard: int) -> list[Server]:
        return self.members_of(shard)[1:]

    def spares(self) -> list[Server]:
        """The servers that run, and that no shard lists."""
        listed = {member["name"] for record in self._shards().values()
                  for member in record["members"]}
        return [server for name, server in self.servers.items()
                if server.running and name not in listed]

    def name_of(self, server: Server) -> str:
        return server.argv[server.argv.index("--name") + 1]

    def shard_of(self, key: str) -> int:
        return next(shard for shard, record in self._shards().items()
                    if slot_of(key) in slots_in(record["slots"]))

    def key_in(self, shard: int, stem: str = "key") -> str:
        """A key that this shard owns now."""
        slots = slots_in(self.record(shard)["slots"])
        assert slots, f"shard {shard} has no slots"
        return next(key for n in itertools.count() if slot_of(key := f"{stem}{n}") in slots)

    def wait_registered(self, server: Server) -> None:
        server.wait_ready()
        eventually(lambda: f"servers/{self.name_of(server)}" in self.etcd.records(),
                   f"{server.name} registers")

    def wait_serving(self, shard: int, other_than: Server | None = None) -> Server:
        """Until the shard has a primary that serves, which it returns."""
        def serving() -> Server | None:
            primary = next(iter(self.members_of(shard)), None)
            if primary is None or primary is other_than or not primary.running or primary.frozen:
                return None
            return primary if primary.info("stele").get("cluster_serving") == "1" else None

        found: Server = eventually(serving, f"shard {shard} serves")
        return found

    def wait_healthy(self) -> None:
        """Until every shard serves, with all its copies."""
        def healthy() -> bool:
            if self.attempt("status").returncode == 0:
                return True
            time.sleep(0.1)
            return False

        eventually(healthy, "the cluster is healthy")

    def _shards(self) -> dict[int, Any]:
        return {int(key.removeprefix("shards/")): record
                for key, record in self.etcd.records().items() if key.startswith("shards/")}

    def _new_host(self) -> Host | None:
        return self.lab.network.add_host() if self._namespaces else None
