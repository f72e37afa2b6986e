"""Sends the same seeded random stream commands to redis-server and to Stele."""

from collections import deque
from collections.abc import Iterator

import pytest

from differential.comparison import parse
from differential.generator import Command
from differential.streams import SHAPES, STREAMS, StreamGenerator, timeless
from differential.twins import brief
from harness import Client, Node, Stack, count, pipeline
from like_redis import require_redis_7_0

# stream-node-max-entries and stream-node-max-bytes. XINFO shows where each side ends its blocks.
BLOCK_LIMITS = [(100, 4096), (3, 0), (0, 120), (1, 4096), (10, 300), (0, 0)]


def limit_blocks(entries: int, size: int) -> Command:
    return (b"CONFIG SET stream-node-max-entries %d stream-node-max-bytes %d"
            % (entries, size)).split()


@pytest.fixture(autouse=True)
def settings(redis: Node, stele: Stack) -> Iterator[None]:
    require_redis_7_0(redis)
    assert redis.ask("CONFIG", "SET", "hz", 500) == "OK"  # it ends a wait only on a tick
    for node in redis, stele.server:
        assert node.ask("CONFIG", "SET", "notify-keyspace-events", "Kt") == "OK"
    yield
    assert redis.ask("CONFIG", "SET", "hz", 10) == "OK"
    for node in redis, stele.server:
        assert node.ask(*limit_blocks(100, 4096), "notify-keyspace-events", "") == "OK"


def listen(node: Node) -> Client:
    client = node.connect()
    assert client("PSUBSCRIBE", "__keyspace@*")[0] == b"psubscribe"
    return client


def events_so_far(listener: Client) -> list[list[bytes]]:
    listener.send("PING")
    return list(iter(listener.read, [b"pong", b""]))


def compare_streams(redis: Node, stele: Node, protocol: int, seed: int, commands: int) -> None:
    generator = StreamGenerator(seed)
    clients = redis.connect(protocol), stele.connect(protocol)
    listeners = listen(redis), listen(stele)
    before = redis.info("stats"), stele.info("stats")
    lately: deque[Command] = deque(maxlen=30)

    def run(batch: list[Command]) -> None:
        for client in clients:
            client.write(pipeline(*batch))
        for command in batch:
            lately.append(command)
            expected, actual = (client.read_raw() for client in clients)
            if expected != actual and timeless(parse(expected)) != timeless(parse(actual)):
                pytest.fail("\n".join([*map(brief, lately), f"Redis: {expected!r:.2000}",
                                       f"Stele: {actual!r:.2000}"]), False)

    for limits in BLOCK_LIMITS:
        run([limit_blocks(*limits)])
        for _ in range(commands // len(BLOCK_LIMITS) // 20):
            run([command for _ in range(20) for command in generator.commands(SHAPES)])
        run([[b"XINFO", b"STREAM", key, b"FULL", b"COUNT", b"0"] for key in STREAMS])
        assert events_so_far(listeners[1]) == events_so_far(listeners[0])
    expected, actual = redis.info("stats").since(before[0]), stele.info("stats").since(before[1])
    for name in "keyspace_hits", "keyspace_misses":
        assert actual[name] == expected[name], name


@pytest.mark.parametrize("protocol", [2, 3])
def test_streams_at_the_proxy(redis: Node, stele: Stack, protocol: int) -> None:
    compare_streams(redis, stele.proxy, protocol, seed=protocol, commands=count(6000))


def test_streams_at_the_server(redis: Node, stele: Stack) -> None:
    compare_streams(redis, stele.server, protocol=2, seed=1, commands=count(3000))


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(100, 120))
def test_streams_with_many_seeds(redis: Node, stele: Stack, seed: int) -> None:
    compare_streams(redis, stele.proxy, 2 + seed % 2, seed, commands=count(12_000))
