"""Deployments with replicas: Stele on etcd, and Valkey, as Valkey Cluster if it has several shards.

Each starts with its first server, Deployment.server, as the primary of the lowest slots.
"""

import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from . import BenchError, network
from .model import FAILOVER_MS, SLOTS, Stage
from .processes import Daemon, environment, free_port
from .resp import Address, password
from .systems import LOOPBACK, Deployment, Entrant, Site, server_of


class Cluster(Deployment, ABC):
    """If the stage can be cut, the first server and the last proxy are on the far side."""

    def __init__(self, entrant: Entrant, stage: Stage, value_bytes: int, site: Site,
                 cleanup: ExitStack, scale: float) -> None:
        self._failover_ms = max(round(FAILOVER_MS * scale), 1000)
        self._copies = 1 if entrant.system == "stele-single" else 2
        self._servers: dict[Address, Daemon] = {}  # those that run, oldest first
        super().__init__(entrant, stage, value_bytes, site, cleanup)

    def start_server(self) -> None:
        self._local_server = self._servers[self.add_server(self.server)]
        for _ in range((self._stage.shards + self._stage.spare_shards) * self._copies - 1):
            self.add_server()

    def add_server(self, address: Address | None = None) -> Address:
        """An empty one, which may not answer yet."""
        address = address or Address(LOOPBACK, free_port())
        self._servers[address] = self._spawn_server(address.port, *self._server_flags(address))
        return address

    def wait_ready(self) -> None:
        for address in self._servers:
            self.wait_answering(address)
        self._form()
        super().wait_ready()

    def server_cpu_seconds(self) -> float:
        return sum(daemon.cpu_seconds() for daemon in self._servers.values())

    def replica(self) -> Address:
        """That of the first server."""
        fields = self.server.info("replication")["slave0"].split(",")
        return Address(LOOPBACK, int(dict(field.split("=") for field in fields)["port"]))

    def stop_replica(self) -> None:
        daemon = self._servers.pop(self.replica())
        self._daemons.remove(daemon)
        daemon.stop()
        self.wait_until(lambda: self.server.info("replication")["connected_slaves"] == "0",
                        "dropping the replica")

    @contextmanager
    def killed(self) -> Iterator[None]:
        """This and the next two befall the first server."""
        self._daemons.remove(self._servers[self.server])
        self._servers.pop(self.server).send(signal.SIGKILL)
        yield

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self._servers[self.server].send(signal.SIGSTOP)
        try:
            yield
        finally:
            self._servers[self.server].send(signal.SIGCONT)

    @contextmanager
    def cut_off(self) -> Iterator[None]:
        network.cut(self._ports() - set(self._far_ports()), self._far_ports())
        try:
            yield
        finally:
            network.heal()

    @abstractmethod
    def seeds(self) -> list[Address]:
        """The servers from which a client reads the map; none if a proxy does that for it."""

    @abstractmethod
    def hand_over(self) -> None:
        """From the first server to its replica. Like add_shard(), it returns when that is done."""

    @abstractmethod
    def add_shard(self) -> None:
        """The spares become a shard, and get an equal share of the slots from the others."""

    @abstractmethod
    def enlist(self, spare: Address) -> Callable[[], bool]:
        """As the first server's replica. Gives the call that tells whether it is in sync."""

    @abstractmethod
    def _server_flags(self, address: Address) -> list[object]:
        pass

    @abstractmethod
    def _form(self) -> None:
        """Returns when every shard serves, with all its copies."""

    def _ports(self) -> set[int]:
        return {address.port for address in (*self._servers, *self.endpoints)}

    def _far_ports(self) -> list[int]:
        return [self.server.port, self.endpoints[-1].port]

    def _group_of(self, port: int) -> int | None:
        far = port == self.server.port or any(port == last.port for last in self.endpoints[-1:])
        return network.FAR_GROUP if self._stage.can_be_cut and far else None


class SteleCluster(Cluster):
    def start_server(self) -> None:
        port = self._etcd_port = free_port()
        self._etcd, peer = f"http://{LOOPBACK}:{port}", f"http://{LOOPBACK}:{free_port()}"
        self._spawn(self._site.programs["etcd"], "--data-dir", self._site.folder / f"etcd-{port}",
                    "--listen-client-urls", self._etcd, "--advertise-client-urls", self._etcd,
                    "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
                    "--initial-cluster", f"default={peer}",
                    env={"ETCD_UNSUPPORTED_ARCH": "arm64"})  # 3.4 asks for it there
        self._started = 0
        super().start_server()

    def seeds(self) -> list[Address]:
        return []

    def hand_over(self) -> None:
        self._operate("failover", self.server.info("stele")["cluster_shard"])

    def add_shard(self) -> None:
        self._operate("rebalance", "--shards", self._stage.shards + 1)

    def enlist(self, spare: Address) -> Callable[[], bool]:
        """A spare offers itself, as soon as it answers."""
        return lambda: "state=online" in self.server.info("replication").get("slave0", "")

    def _server_flags(self, address: Address) -> list[object]:
        self._started += 1
        name = f"s{self._started:03}"
        return ["--etcd", self._etcd, "--name", name, "--host-id", name]

    def _ports(self) -> set[int]:
        return super()._ports() | {self._etcd_port}

    def _proxy_servers(self) -> Sequence[object]:
        return list(self._servers)

    def _form(self) -> None:
        # Placement goes by name, so those that register late must not be passed over.
        self.wait_until(lambda: all(int(address.info("stele")["cluster_server_id"])
                                    for address in self._servers), "registering in etcd")
        self._operate("create", "--shards", self._stage.shards, "--copies", self._copies,
                      "--failover-ms", self._failover_ms)
        first = self.server.info("stele")
        if (first["cluster_role"], first["cluster_shard"]) != ("primary", "0"):
            raise BenchError("the first server is not the first shard's primary")
        self.wait_until(lambda: all(proxy.info("stele")["fabric"] != "none"
                                    for proxy in self._stele_proxies), "attaching the fabric")

    def _operate(self, *words: object) -> None:
        """It gives up by itself on work that gets no further."""
        done = subprocess.run(
            [self._site.programs["stele-cluster"], "--etcd", self._etcd, *map(str, words)],
            capture_output=True, text=True, env=environment())
        if done.returncode != 0:
            raise BenchError(f"stele-cluster {words[0]} failed: {done.stderr.strip()[-1000:]}")


class ValkeyCluster(Cluster):
    """Its servers alternate: a primary, then its replica."""

    def start_server(self) -> None:
        self._bus_ports: dict[Address, int] = {}
        super().start_server()

    def seeds(self) -> list[Address]:
        return list(self._bus_ports)

    def hand_over(self) -> None:
        self.replica().call("CLUSTER", "FAILOVER")
        self.wait_until(lambda: self.server.info("replication").get("master_link_status") == "up",
                        "the handover")

    def add_shard(self) -> None:
        *sources, target = list(self._servers)[::2]
        target_id = target.call("CLUSTER", "MYID")
        for shard, source in enumerate(sources):
            slots = self._slots_of(shard)
            moving = slots[-(len(slots) // (len(sources) + 1)):]
            source.call("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", str(moving[0]), str(moving[-1]),
                        "NODE", target_id)
            # One at a time, since moves that end together can take each other's epoch.
            self.wait_until(lambda: source.owners()[moving[0]] == target, "the migration")

    def enlist(self, spare: Address) -> Callable[[], bool]:
        return _follow(spare, self.server)

    def _server_flags(self, address: Address) -> list[object]:
        flags: list[object] = [
            "--masterauth", password(), "--repl-diskless-sync-delay", 0,
            "--repl-diskless-load", "on-empty-db", "--rdbcompression", "no", "--rdbchecksum", "no",
            "--shutdown-timeout", 0,
            # A replica that has keys syncs by way of this file, which no later server may load.
            "--dbfilename", f"{address.port}.rdb"]
        if self._stage.shards > 1:
            self._bus_ports[address] = free_port()
            flags += ["--cluster-enabled", "yes", "--cluster-port", self._bus_ports[address],
                      "--cluster-config-file", f"nodes-{address.port}.conf",
                      "--cluster-node-timeout", self._failover_ms,
                      "--cluster-require-full-coverage", "no",
                      "--cluster-allow-replica-migration", "no"]
        return flags

    def _ports(self) -> set[int]:
        return super()._ports() | set(self._bus_ports.values())

    def _far_ports(self) -> list[int]:
        return [self.server.port, self._bus_ports[self.server]]

    def _slots_of(self, shard: int) -> range:
        return range(SLOTS * shard // self._stage.shards, SLOTS * (shard + 1) // self._stage.shards)

    def _form(self) -> None:
        nodes = list(self._servers)
        if self._stage.shards == 1:
            return self.wait_until(_follow(nodes[1], nodes[0]), "the first sync")

        def all_see(count: int, words: str) -> bool:
            return all(node.call("CLUSTER", "NODES").count(words) == count for node in nodes)

        for number, node in enumerate(nodes):
            node.call("CLUSTER", "SET-CONFIG-EPOCH", str(number + 1))
        for shard, primary in enumerate(nodes[:2 * self._stage.shards:2]):
            slots = self._slots_of(shard)
            primary.call("CLUSTER", "ADDSLOTSRANGE", str(slots[0]), str(slots[-1]))
        for number, node in enumerate(nodes):
            for other in nodes[:number]:
                node.call("CLUSTER", "MEET", LOOPBACK, str(other.port), str(self._bus_ports[other]))
        self.wait_until(lambda: all_see(len(nodes), "master -"), "meeting")
        for primary, replica in zip(nodes[::2], nodes[1::2]):
            replica.call("CLUSTER", "REPLICATE", primary.call("CLUSTER", "MYID"))
        self.wait_until(lambda: all_see(len(nodes) // 2, "slave ") and all(
            "cluster_state:ok" in node.call("CLUSTER", "INFO") for node in nodes) and all(
            "state=online" in primary.info("replication").get("slave0", "")
            for primary in nodes[::2]), "forming the cluster")


def _follow(replica: Address, primary: Address) -> Callable[[], bool]:
    replica.call("REPLICAOF", primary.host, str(primary.port))
    return lambda: replica.info("replication")["master_link_status"] == "up"


def start(entrant: Entrant, stage: Stage, value_bytes: int, site: Site, cleanup: ExitStack,
          scale: float) -> Cluster:
    if server_of(entrant.system) == "stele":
        return SteleCluster(entrant, stage, value_bytes, site, cleanup, scale)
    return ValkeyCluster(entrant, stage, value_bytes, site, cleanup, scale)
