"""socket.io's adapters, node-redis's client-side cache and ioredis's cluster client."""

from pathlib import Path

import pytest

from harness import Lab, Node, Stack, TwoShards
from harness.cache import node_modules

NODE_PACKAGES = ("redis@6.4.0", "ioredis@6.2.0", "socket.io@4.8.4", "socket.io-client@4.8.4",
                 "@socket.io/redis-adapter@8.3.0", "@socket.io/redis-streams-adapter@0.3.1")
SCENARIOS = pytest.mark.parametrize("scenario",
                                    ["streamsAdapter", "shardedAdapter", "clientSideCache"])


def play(lab: Lab, proxy: Node, scenario: str) -> None:
    modules = node_modules(*NODE_PACKAGES)
    if int(lab.run("node", "--version").stdout.lstrip("v").partition(".")[0]) < 20:
        pytest.skip("these libraries need Node.js 20")
    done = lab.run("node", Path(__file__).with_name("node_listeners.js"), scenario, proxy.ip,
                   proxy.port, env={"NODE_PATH": str(modules)})
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")


@SCENARIOS
def test_on_one_server(lab: Lab, stele: Stack, scenario: str) -> None:
    play(lab, stele.proxy, scenario)


@SCENARIOS
def test_on_two_shards(lab: Lab, two_shards: TwoShards, scenario: str) -> None:
    play(lab, two_shards.proxy, scenario)


def test_ioredis_takes_two_shards_for_a_cluster(lab: Lab) -> None:
    play(lab, lab.two_shards("--cluster-emulation", "yes").proxy, "cluster")
