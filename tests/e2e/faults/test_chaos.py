"""Real processes under load are killed, frozen and cut off, and the simulator's checker judges all
that the clients saw."""

import random
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import pytest

from harness import BUILD_DIR, Fabric, Host, Lab, Node, Proxy, Server, eventually, seconds
from harness.history import Load, expect_linearizable, expect_one_sided_reads

LEASE_MS = 150
# The load's values go round this arena many times a second.
SERVER_FLAGS = ["--maxmemory", "4mb"]


class Chaos:
    """A server that never evicts, two proxies, and the things that can be done to them."""

    def __init__(self, lab: Lab, fabric: Fabric) -> None:
        self.lab = lab
        hosts: list[Host | None] = [
            lab.network.add_host() if fabric.name == "tcp" else None for _ in range(3)]
        self.server: Server = lab.server(*SERVER_FLAGS, fabric=fabric, lease_ms=LEASE_MS,
                                         host=hosts[0])
        self.proxies: list[Proxy] = [
            lab.proxy(self.server, "--server-timeout-ms", round(seconds(400)),
                      "--read-timeout-ms", round(seconds(100)), host=host) for host in hosts[1:]]
        self.load = Load([self.server, *self.proxies, *self.proxies])

    def faults(self) -> list[Callable[[], None]]:
        first, second = self.proxies
        if first.host:
            return [partial(self.cut_off, first, 0.5), partial(self.cut_off, second, 2),
                    partial(self.cut_off, first, 4), partial(self.restart_server_unseen_by, second)]
        return [partial(self.freeze, first, 0.3), partial(self.freeze, second, 2),
                partial(self.freeze, self.server, 0.3), partial(self.freeze, self.server, 4),
                partial(self.restart_proxy, first), self.restart_server,
                partial(self.restart_server_unseen_by, second)]

    @contextmanager
    def out_of_touch(self, proxy: Proxy) -> Iterator[None]:
        if proxy.host:
            self.lab.network.cut(proxy.host)
        else:
            proxy.freeze()
        try:
            yield
        finally:
            if proxy.host:
                self.lab.network.heal(proxy.host)
            else:
                proxy.thaw()

    def cut_off(self, proxy: Proxy, leases: float) -> None:
        with self.out_of_touch(proxy):
            time.sleep(leases * self.server.lease_seconds)

    def freeze(self, node: Node, leases: float) -> None:
        node.freeze()
        time.sleep(leases * self.server.lease_seconds)
        node.thaw()

    def restart_proxy(self, proxy: Proxy) -> None:
        proxy.kill()
        proxy.start()

    def restart_server(self) -> None:
        with self.load.losing_data():
            self.server.kill()
            self.server.start()

    def restart_server_unseen_by(self, proxy: Proxy) -> None:
        with self.out_of_touch(proxy):
            self.restart_server()

    def wait_for_one_sided_reads(self) -> None:
        self.load.wait_for_progress()
        expect_one_sided_reads(self.proxies)


def run_chaos(lab: Lab, fabric: Fabric, rounds: int) -> None:
    chaos = Chaos(lab, fabric)
    try:
        chaos.wait_for_one_sided_reads()
        for _ in range(rounds):
            faults = chaos.faults()
            for fault in random.sample(faults, len(faults)):
                print(time.monotonic_ns(), fault)
                fault()
                chaos.wait_for_one_sided_reads()
        assert eventually(lambda: chaos.server.info("stele").number("slabs_reused"), "slab reuse")
    finally:
        chaos.load.stop()
    expect_linearizable(chaos.load.history, lab.folder)


@pytest.mark.fabrics("local", "efa", "srd", "tcp", "verbs")
def test_every_answer_is_one_that_redis_could_give(lab: Lab, fabric: Fabric) -> None:
    run_chaos(lab, fabric, rounds=1)


@pytest.mark.soak
@pytest.mark.fabrics("local", "efa", "srd", "tcp")
def test_minutes_of_chaos(lab: Lab, fabric: Fabric) -> None:
    run_chaos(lab, fabric, rounds=15)


@pytest.mark.soak
def test_simulated_seeds_that_have_not_run_before() -> None:
    first = random.randrange(1 << 48)
    subprocess.run([BUILD_DIR / "tests/stele-sim", "seeds", "100000", str(first)], check=True)


@pytest.mark.soak
def test_simulated_clusters_that_have_not_run_before() -> None:
    first = random.randrange(1 << 48)
    simulator = BUILD_DIR / "tests/stele-sim"
    subprocess.run([simulator, "cluster", "seeds", "20000", str(first)], check=True)
