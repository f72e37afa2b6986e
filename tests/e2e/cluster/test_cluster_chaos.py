"""A cluster under load, on an etcd of three members, is killed, frozen, cut apart and rebuilt. The
simulator's checker judges all that the clients saw, and is told of no loss of data.

One copy of each shard always survives, and the cluster mends before the next fault.
"""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import pytest

from harness import Cluster, Fabric, Host, Lab, Node, Process, Server, eventually, seconds
from harness.etcd import EtcdMember
from harness.history import Keys, Load, expect_linearizable, expect_one_sided_reads

# With two shards, {b} and {c} are on the first. A third takes {c} and {a}.
GROUPS = [Keys(range(first, first + 3), range(first + 3, first + 5), tag)
          for first, tag in ((0, "{a}"), (5, "{b}"), (10, "{c}"))]
REFUSALS = "is unreachable|^CLUSTERDOWN|^EXECABORT"
# Written once, so that copies and moves take a while, and have something to lose.
BALLAST = [f"ballast:{number}" for number in range(2000)]


@contextmanager
def frozen(*processes: Process) -> Iterator[None]:
    with ExitStack() as thawing:
        for process in processes:
            process.freeze()
            thawing.callback(process.thaw)
        yield


def hosts(*nodes: Node | EtcdMember) -> list[Host]:
    return [node.host for node in nodes if node.host]


class Chaos:
    """Two shards of two copies, two spares, two proxies, and what can be done to them."""

    def __init__(self, lab: Lab, fabric: Fabric, seed: int) -> None:
        self.lab = lab
        self.dice = random.Random(seed)
        self.cluster = Cluster(lab, shards=2, copies=2, spares=2, failover_ms=700, fabric=fabric,
                               etcd=3, server_flags=["--maxmemory", "16mb"],
                               namespaces=fabric.name == "tcp")
        self.etcd = self.cluster.etcd
        self.proxies = [self.cluster.add_proxy("--read-timeout-ms", round(seconds(100)),
                                               "--server-timeout-ms", round(seconds(5000)))
                        for _ in range(2)]
        with self.proxies[0].connect() as client:
            assert set(client.batch(("SET", key, key) for key in BALLAST)) == {"OK"}
        self.load = Load(2 * self.proxies, GROUPS, REFUSALS, pause_seconds=0.005,
                         readers=self.proxies)

    def mend(self) -> None:
        self.cluster.wait_healthy()
        expect_one_sided_reads(self.proxies)
        self.load.wait_for_progress()

    def expect_ballast(self) -> None:
        with self.proxies[1].connect() as client:
            assert client("MGET", *BALLAST) == [key.encode() for key in BALLAST]
            assert sorted(client("KEYS", "ballast:*")) == sorted(key.encode() for key in BALLAST)

    def any_shard(self) -> int:
        return self.dice.randrange(2)

    def sleep(self, failover_times: float) -> None:
        time.sleep(failover_times * self.cluster.failover_seconds)

    def kill_member(self, shard: int, rank: int) -> Server:
        """Rank 0 is the primary. A stall of the machine may have left it the only copy."""
        while True:
            members = eventually(lambda: len(it := self.cluster.members_of(shard)) > 1 and it,
                                 f"shard {shard} has two members")
            victim: Server = members[rank]
            victim.freeze()
            if self.cluster.members_of(shard) == members:
                victim.kill()
                return victim
            victim.thaw()

    def wait_dropped(self, shard: int, server: Server) -> None:
        eventually(lambda: server not in self.cluster.members_of(shard), f"{server.name} is out")

    def write_on(self, shard: int, old_primary: Server) -> None:
        """Until the successor has taken writes for a while, which makes the old values stale."""
        self.cluster.wait_serving(shard, other_than=old_primary)
        self.sleep(0.6)

    @contextmanager
    def unnoticed(self, handovers: Callable[[], int] = int) -> Iterator[None]:
        """No client may get an error or lose its connection, unless a stall caused a failover."""
        def epochs() -> int:
            return sum(self.cluster.record(shard)["epoch"] for shard in range(2))

        mishaps, before = len(self.load.mishaps), epochs()
        yield
        self.load.wait_for_progress()
        assert not self.load.mishaps[mishaps:] or epochs() > before + handovers()

    def kill_primary(self) -> None:
        victim = self.kill_member(shard := self.any_shard(), 0)
        self.write_on(shard, victim)
        victim.start()

    def restart_primary_at_once(self) -> None:
        self.kill_member(self.any_shard(), 0).start()

    def kill_replica(self) -> None:
        with self.unnoticed():
            victim = self.kill_member(shard := self.any_shard(), 1)
            self.wait_dropped(shard, victim)
            victim.start()

    def freeze_primary(self) -> None:
        """Its memory can still be read, and its stamps no longer change."""
        with frozen(victim := self.cluster.primary_of(shard := self.any_shard())):
            self.write_on(shard, victim)

    def freeze_primary_and_proxy(self) -> None:
        """The proxy wakes first, with the old map and the old descriptors."""
        with frozen(victim := self.cluster.primary_of(shard := self.any_shard())):
            with frozen(self.dice.choice(self.proxies)):
                self.write_on(shard, victim)
            self.sleep(0.2)

    def freeze_primary_for_about_too_long(self) -> None:
        with frozen(self.cluster.primary_of(self.any_shard())):
            self.sleep(self.dice.uniform(0.7, 1.1))

    def freeze_replica(self) -> None:
        with frozen(victim := self.cluster.members_of(shard := self.any_shard())[-1]):
            self.wait_dropped(shard, victim)

    def restart_proxy(self) -> None:
        proxy = self.dice.choice(self.proxies)
        proxy.kill()
        proxy.start()

    def hand_over(self) -> None:
        with self.unnoticed(lambda: 1):
            self.cluster.run("failover", self.any_shard())

    def hand_over_behind_a_frozen_proxy(self) -> None:
        with frozen(self.dice.choice(self.proxies)):
            self.cluster.run("failover", self.any_shard())
            self.sleep(0.2)

    def grow_and_shrink(self) -> None:
        with self.unnoticed():
            self.cluster.run("rebalance", "--shards", 3)
            assert self.cluster.shard_of("{a}") == self.cluster.shard_of("{c}") == 2
            self.load.wait_for_progress()
            self.cluster.run("rebalance", "--shards", 2)

    def kill_a_primary_during_moves(self) -> None:
        """That of the source as the cluster grows, and that of the target as it shrinks."""
        for shards in 3, 2:
            mover = self.cluster.spawn("rebalance", "--shards", shards)
            slots = self.cluster.record(0)["slots"]
            eventually(lambda: self.cluster.record(0)["slots"] != slots or not mover.running,
                       "slots begin to move")
            self.kill_member(0, 0).start()
            assert mover.wait() == 0, mover.log()
            self.mend()

    def restart_all_in_turn(self) -> None:
        primaries: list[Server] = []
        with self.unnoticed(lambda: len(primaries)):
            for server in self.cluster.servers.values():
                primaries += [server for shard in range(2)
                              if self.cluster.primary_of(shard) is server]
                server.restart()
                self.cluster.wait_healthy()

    def fail_over_without_an_etcd_member(self) -> None:
        """The first member is the one that the servers begin with."""
        self.etcd.members[0].kill()
        self.kill_primary()
        self.etcd.members[0].launch()
        self.etcd.wait_ready()

    def fail_over_while_etcds_leader_is_frozen(self) -> None:
        with frozen(self.etcd.leader()):
            victim = self.kill_member(shard := self.any_shard(), 0)
            self.write_on(shard, victim)
        victim.start()

    @contextmanager
    def without_etcd(self) -> Iterator[None]:
        for member in self.etcd.members:
            member.kill()
        yield
        for member in self.etcd.members:
            member.launch()
        self.etcd.wait_ready()

    def serve_without_etcd(self) -> None:
        with self.unnoticed(), self.without_etcd():
            self.sleep(2)
            self.load.wait_for_progress()
            expect_one_sided_reads(self.proxies)

    def stall_without_etcd(self) -> None:
        """The replica's attempt to take over hangs, and the primary comes back."""
        primary = self.cluster.primary_of(self.any_shard())
        with self.without_etcd():
            with frozen(primary):
                self.sleep(1.5)
            self.load.wait_for_progress()

    def cut_off_primary_with_a_proxy(self) -> None:
        """That proxy can still read the old primary, and only that."""
        victim = self.cluster.primary_of(shard := self.any_shard())
        near, far = self.dice.sample(self.proxies, 2)
        others = [server for server in self.cluster.servers.values() if server is not victim]
        with self.lab.network.split(hosts(victim, near), hosts(far, *others, *self.etcd.members)):
            self.write_on(shard, victim)

    def split_primary_from_replica(self) -> None:
        """Both reach etcd, where only one of them can win."""
        primary, *replicas = members = self.cluster.members_of(shard := self.any_shard())
        with self.lab.network.split(hosts(primary), hosts(*replicas)):
            eventually(lambda: self.cluster.members_of(shard) != members, "one drops the other")
            self.load.wait_for_progress()

    def cut_off_primary_from_all_but_proxies(self) -> None:
        victim = self.cluster.primary_of(shard := self.any_shard())
        others = [server for server in self.cluster.servers.values() if server is not victim]
        with self.lab.network.split(hosts(victim), hosts(*others, *self.etcd.members)):
            self.write_on(shard, victim)

    def hand_over_behind_a_cut_off_proxy(self) -> None:
        proxy = self.dice.choice(self.proxies)
        with self.lab.network.split(hosts(proxy), hosts(*self.cluster.servers.values())):
            self.cluster.run("failover", self.any_shard())
            self.sleep(0.2)

    def fail_over_while_etcds_leader_has_no_quorum(self) -> None:
        leader = self.etcd.leader()
        others = [member for member in self.etcd.members if member is not leader]
        with self.lab.network.split(hosts(leader), hosts(*others)):
            self.kill_primary()


# What a fabric changes is how a dead or frozen server's memory is read.
OF_READS = ["kill_primary", "freeze_primary", "hand_over", "grow_and_shrink"]
OF_PROCESSES = [
    "restart_primary_at_once", "kill_replica", "freeze_primary_and_proxy", "freeze_replica",
    "restart_proxy", "hand_over_behind_a_frozen_proxy", "kill_a_primary_during_moves",
    "restart_all_in_turn", "fail_over_without_an_etcd_member",
    "fail_over_while_etcds_leader_is_frozen", "serve_without_etcd"]
ONLY_IN_SOAK = ["freeze_primary_for_about_too_long", "stall_without_etcd"]
OF_THE_NETWORK = [
    "cut_off_primary_with_a_proxy", "split_primary_from_replica",
    "cut_off_primary_from_all_but_proxies", "hand_over_behind_a_cut_off_proxy",
    "fail_over_while_etcds_leader_has_no_quorum"]


def run_chaos(lab: Lab, fabric: Fabric, faults: Sequence[str], rounds: int) -> None:
    seed = random.randrange(1 << 32)
    print("seed", seed)
    chaos = Chaos(lab, fabric, seed)
    try:
        chaos.mend()
        for _ in range(rounds):
            for fault in chaos.dice.sample(faults, len(faults)):
                print("fault", time.monotonic_ns(), time.strftime("%T"), fault)
                getattr(chaos, fault)()
                chaos.mend()
        chaos.expect_ballast()
    finally:
        chaos.load.stop()
    expect_linearizable(chaos.load.history, lab.folder)


@pytest.mark.fabrics("local", "srd", "tcp")
def test_a_cluster_gives_only_answers_that_one_redis_could(lab: Lab, fabric: Fabric) -> None:
    faults = {"local": OF_PROCESSES, "srd": OF_READS, "tcp": OF_THE_NETWORK}[fabric.name]
    run_chaos(lab, fabric, faults, rounds=1)


@pytest.mark.soak
@pytest.mark.fabrics("local", "efa", "srd", "tcp")
def test_minutes_of_chaos_in_a_cluster(lab: Lab, fabric: Fabric) -> None:
    faults = [*OF_READS, *OF_PROCESSES, *ONLY_IN_SOAK,
              *(OF_THE_NETWORK if fabric.name == "tcp" else [])]
    run_chaos(lab, fabric, faults, rounds=3)
