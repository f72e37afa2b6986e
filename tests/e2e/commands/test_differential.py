"""Sends the same seeded random commands to redis-server and to Stele. The replies must agree."""

import random
from collections.abc import Iterator

import pytest

from differential import grammar
from differential.generator import Command, Generator
from differential.twins import Twins, brief
from harness import Client, Node, Stack, count
from like_redis import wait_for_blocked

EVERYTHING = "".join(grammar.FAMILIES)


@pytest.fixture
def prompt_redis(redis: Node) -> Iterator[Node]:
    """Redis ends a blocking command only on a tick of its timer."""
    assert redis.connect()("CONFIG", "SET", "hz", 500) == "OK"
    yield redis
    assert redis.connect()("CONFIG", "SET", "hz", 10) == "OK"


def batches(seed: int, family: str, commands: int) -> Iterator[list[Command]]:
    generator = Generator(seed)
    while commands > 0:
        depth = generator.random.choice([1, 1, 1, 2, 5, 20, 60])
        batch = [command for _ in range(depth) for command in generator.commands(family)]
        commands -= len(batch)
        yield batch


def compare(redis: Node, stele: Node, protocol: int, seed: int, commands_per_family: int) -> None:
    twins = Twins(redis, stele, protocol)
    before = [node.info("stats") for node in (redis, stele)]
    twins.run([[b"SCRIPT", b"FLUSH"]])
    for number, family in enumerate([*grammar.FAMILIES, EVERYTHING, EVERYTHING]):
        for batch in batches(100 * seed + number, family, commands_per_family):
            twins.run(batch)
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


def messages_in_order(client: Client) -> list[bytes]:
    client.send("PING", "the end")
    messages = []
    while b"the end" not in (message := client.read_raw()):
        messages.append(message)
    return messages


def messages_so_far(client: Client) -> list[bytes]:
    return sorted(messages_in_order(client))  # patterns are served in no particular order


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


@pytest.fixture
def listeners(prompt_redis: Node, stele: Stack) -> Iterator[Twins]:
    """They hear every keyspace notification."""
    twins, settings = Twins(prompt_redis, stele.proxy, 2), Twins(prompt_redis, stele.proxy, 2)
    settings.run([[b"CONFIG", b"SET", b"notify-keyspace-events", b"KEA"]])
    twins.run([[b"PSUBSCRIBE", b"__key*"]])
    yield twins
    settings.run([[b"CONFIG", b"SET", b"notify-keyspace-events", b""]])


def compare_notifications(listeners: Twins, cause: list[Command]) -> list[bytes]:
    """When an expired key goes is up to each server, so that event is left out."""
    expected, actual = ([message for message in messages_in_order(client)
                         if b"expired\r\n" not in message]
                        for client in (listeners.redis, listeners.stele))
    assert actual == expected, "\n".join(map(brief, cause))
    return actual


def test_commands_notify_as_in_redis(prompt_redis: Node, stele: Stack, listeners: Twins) -> None:
    twins = Twins(prompt_redis, stele.proxy, 2)
    twins.run([[b"SCRIPT", b"FLUSH"]])
    for seed, family in enumerate([*grammar.FAMILIES, EVERYTHING]):
        heard = 0
        for batch in batches(seed, family, count(800)):
            twins.run(batch)
            heard += len(compare_notifications(listeners, batch))
        assert heard > 0, family


@pytest.mark.parametrize("waiting, waking", [
    ("BLPOP a 0", "RPUSH a x"), ("BRPOP b a 0", "LPUSH a x y"), ("BRPOPLPUSH a a 0", "LPUSH a x"),
    ("BLMOVE a b LEFT RIGHT 0", "LPUSH a x"), ("BLMPOP 0 1 a RIGHT COUNT 2", "LPUSH a x y"),
    ("BZPOPMAX a 0", "ZADD a 1 x 2 y"), ("BZMPOP 0 1 a MIN COUNT 3", "GEOADD a 1 1 x"),
    ("BLPOP a 0", "SORT source STORE a")])
def test_a_blocked_command_notifies_when_it_is_served(
        redis: Node, stele: Stack, listeners: Twins, waiting: str, waking: str) -> None:
    for node in redis, stele.proxy:
        waiter, waker = node.connect(), node.connect()
        waker("SADD", "source", 1)
        waiter.send(*waiting.split())
        wait_for_blocked(waker, 1)
        waker(*waking.split())
        assert waiter.read()
    assert len(compare_notifications(listeners, [])) >= 6


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(100, 140))
def test_many_seeds(prompt_redis: Node, stele: Stack, seed: int) -> None:
    compare(prompt_redis, stele.proxy, 2 + seed % 2, seed, commands_per_family=count(5000))
