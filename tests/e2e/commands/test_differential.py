"""Sends the same seeded random commands to redis-server and to Stele. The replies must agree."""

import random
from collections.abc import Iterator

import pytest

from differential import grammar
from differential.generator import Generator
from differential.twins import Twins
from harness import Client, Node, Stack, count


@pytest.fixture
def prompt_redis(redis: Node) -> Iterator[Node]:
    """Redis ends a blocking command only on a tick of its timer."""
    assert redis.connect()("CONFIG", "SET", "hz", 500) == "OK"
    yield redis
    assert redis.connect()("CONFIG", "SET", "hz", 10) == "OK"


def compare(redis: Node, stele: Node, protocol: int, seed: int, commands_per_family: int) -> None:
    twins = Twins(redis, stele, protocol)
    before = [node.info("stats") for node in (redis, stele)]
    twins.run([[b"SCRIPT", b"FLUSH"]])
    generator = Generator(seed)
    everything = "".join(grammar.FAMILIES)
    for family in [*grammar.FAMILIES, everything, everything]:
        sent = 0
        while sent < commands_per_family:
            depth = generator.random.choice([1, 1, 1, 2, 5, 20, 60])
            batch = [command for _ in range(depth) for command in generator.commands(family)]
            twins.run(batch)
            sent += len(batch)
        twins.compare_contents()
    expected, actual = redis.info("stats").since(before[0]), stele.info("stats").since(before[1])
    for name in ("keyspace_hits", "keyspace_misses"):
        assert actual[name] == expected[name], name


@pytest.mark.parametrize("protocol", [2, 3])
def test_proxy_answers_as_redis(prompt_redis: Node, stele: Stack, protocol: int) -> None:
    assert stele.proxy.ask("CONFIG", "RESETSTAT") == "OK"
    compare(prompt_redis, stele.proxy, protocol, seed=protocol, commands_per_family=count(1500))
    info = stele.proxy.info("stele")
    for name in ("get", "mget", "getrange", "strlen", "exists", "type", "ttl", "hget", "hmget",
                 "hgetall", "hkeys", "hvals", "hlen", "hexists", "hstrlen"):
        assert int(info.fields(f"readstat_{name}")["one_sided"]) > 0, name


def test_server_answers_as_redis(prompt_redis: Node, stele: Stack) -> None:
    compare(prompt_redis, stele.server, protocol=3, seed=1, commands_per_family=count(1000))


def messages_so_far(client: Client) -> list[bytes]:
    client.send("PING", "the end")
    messages = []
    while b"the end" not in (message := client.read_raw()):
        messages.append(message)
    return sorted(messages)  # patterns are served in no particular order


@pytest.mark.parametrize("protocol", [2, 3])
def test_channels_behave_as_in_redis(redis: Node, stele: Stack, protocol: int) -> None:
    choose = random.Random(protocol)
    listeners, publishers = Twins(redis, stele.proxy, protocol), Twins(redis, stele.proxy, protocol)
    names = [b"a", b"ab", b"b", b"a*", b"?", b"[ab]*", b""]
    for step in range(count(200)):
        verb = choose.choice([b"SUBSCRIBE", b"UNSUBSCRIBE", b"PSUBSCRIBE", b"PUNSUBSCRIBE", b"GET"])
        command = [verb, *choose.choices(names, k=choose.randint(1, 3))]
        for client in (listeners.redis, listeners.stele):
            client.send(*command)
        assert messages_so_far(listeners.stele) == messages_so_far(listeners.redis), command
        publishers.run([[b"PUBLISH", choose.choice(names), b"%d" % step], [b"PUBSUB", b"NUMPAT"],
                        [b"PUBSUB", b"NUMSUB", *names]])
        assert messages_so_far(listeners.stele) == messages_so_far(listeners.redis)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(100, 140))
def test_many_seeds(prompt_redis: Node, stele: Stack, seed: int) -> None:
    compare(prompt_redis, stele.proxy, 2 + seed % 2, seed, commands_per_family=count(5000))
