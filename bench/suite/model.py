"""The terms in which rows.py describes the benchmark."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

# Another build of Stele. It comes from --baseline, and is run just as "stele" is.
BASELINE = "stele-baseline"

# What can be measured. --systems takes these names, but for the baseline's.
SYSTEMS = {
    "stele": "Stele",
    BASELINE: "baseline Stele",
    "stele-run": "Stele under stele-run",
    "stele-tcp": "Stele with writes over TCP",
    "stele-near": "Stele with near cache",
    "stele-crowded": "Stele with 256 idle sessions",
    "stele-user": "Stele with a key pattern",
    "stele-single": "Stele with one copy",
    "stele-direct": "stele-server alone",
    "valkey": "Valkey",
    "valkey-wait": "Valkey with WAIT 1",
    "redis8": "Redis 8",
    "valkey-unix": "Valkey over a Unix socket",
    "valkey-user": "Valkey with a key pattern",
    "redis": "distribution's Redis",
    "twemproxy": "twemproxy + Valkey",
    "responder": "do-nothing responder",
}
PROXIED = ("stele", BASELINE, "stele-run", "stele-tcp", "stele-near", "stele-crowded",
           "stele-user", "stele-single")
RESTRICTED = ("stele-user", "valkey-user")
IDLE_SESSIONS = 256
BEST = ("valkey", "redis8")

# Client libraries. Each has a program in bench/drivers/ that times GETs on one connection.
Library = Literal["hiredis", "phpredis", "ioredis", "redis-py"]
LIBRARIES: tuple[str, ...] = get_args(Library)

SnapshotWork = Literal["save", "save-under-load", "load"]
ClusterEvent = Literal["kill", "freeze", "cut", "handover", "move", "fill"]

SLOTS = 16384
FAILOVER_MS = 2500  # Stele's default, and Valkey Cluster's node timeout

# Targets hold on this fabric, and for counts on the fake device. Other fabrics are only reported.
TARGET_FABRIC = "local"

FABRIC_NOTES = {
    "local": "shared memory on one host, not RDMA hardware",
    "shm": "libfabric over shared memory, not RDMA hardware",
    "tcp": "libfabric over TCP, not RDMA hardware",
}


@dataclass(frozen=True)
class Load:
    """One stream of requests. The fields are stele-load's settings: see bench/tools/workload.h."""

    keys: int
    value_bytes: int
    clients: int = 4
    pipeline: int = 1
    reads: float = 1
    rate: float = 0
    requests: int = 0
    seconds: float = 0
    prefix: str = "key:"
    key_bytes: int = 16
    sequential: bool = False
    zipf: float = 0
    fill_misses: bool = False
    sigma: float = 0
    json: bool = False
    ttl_seconds: int = 0
    fields: int = 0
    extend_hits: bool = False
    command: str = ""
    wait: bool = False
    seed: int = 1

    def sweep(self, reads: float) -> "Load":
        """Every key once, in order, as fast as the server takes them."""
        return replace(self, reads=reads, requests=self.keys, sequential=True, zipf=0, rate=0,
                       extend_hits=False, clients=4,
                       pipeline=64 if self.value_bytes < 1024 else 1)

    def scaled(self, scale: float) -> "Load":
        def shrink(count: int) -> int:
            return max(round(count * scale), min(count, 4))

        return replace(self, keys=shrink(self.keys), requests=shrink(self.requests))


@dataclass(frozen=True)
class Stage:
    """Fresh processes with data in them. Neighbouring rows with equal stages share them."""

    fill: tuple[Load, ...] = ()
    warm: tuple[Load, ...] = ()  # run through each proxy, or as many times at a peer
    maxmemory: str = "1gb"
    policy: str = "noeviction"
    proxies: int = 1
    fake_device: bool = False
    device_writes: bool = False  # both programs are told to write over it
    tls: bool = False  # for the measured client, and from a proxy to its server
    snapshots: bool = False  # the server has a folder for them, and takes none unasked
    shards: int = 0  # if there are any, this is a cluster, and each has a primary and a replica
    spare_shards: int = 0  # further pairs of servers, which have no slots
    can_be_cut: bool = False  # it is on a network of its own


@dataclass(frozen=True)
class Target:
    """A bound on one system's median: as a ratio to the better of `peers`, or else absolute."""

    metric: str
    relation: Literal["≤", "≥", "=", ">"]
    bound: float
    peers: tuple[str, ...] = ()
    system: str = "stele"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    stage: Stage
    load: Load
    systems: tuple[str, ...]
    metrics: tuple[str, ...]
    targets: tuple[Target, ...] = ()
    # Where one of these fails, the run did not do what the title says, and no target is judged.
    premises: tuple[Target, ...] = ()
    # "either" follows --client. It suits loads that redis-benchmark can make.
    client: Literal["stele-load", "redis-benchmark", "either", Library] = "stele-load"
    length: float = 1  # of a run, in multiples of --seconds, unless the load has a request count
    background: Load | None = None
    # Run on an emptied server before each run. They and the load use keys that no proxy has seen.
    prime: tuple[Load, ...] = ()
    restart: bool = False  # every round gets fresh processes
    once: bool = False  # nothing is timed, so one round is enough
    misses_expected: bool = False
    one_core: bool = False  # a library's driver runs on the serving CPU
    reconnect: bool = False  # hiredis opens a connection for each request
    snapshot: SnapshotWork | None = None  # sampled in place of a timed run
    event: ClusterEvent | None = None  # likewise
    notes: str = ""  # the method beyond the title, for the full report

    @property
    def weighs(self) -> bool:
        """Whether it looks at the server's resident size."""
        return not {"overhead_bytes", "entry_bytes"}.isdisjoint(self.metrics)

    @property
    def all_systems(self) -> tuple[str, ...]:
        """The baseline runs wherever Stele is timed, outside a cluster."""
        timed = "stele" in self.systems and not self.once and not self.stage.shards
        return self.systems + (BASELINE,) * timed
