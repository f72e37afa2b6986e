"""Seeded random clients subscribe, track, read, write and publish, at Redis and at Stele. After
every step, each must have had the same reply and been sent the same things unasked."""

import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pytest

from harness import Client, Node, Push, Word, count, pipeline
from like_redis import require_redis_7_0

TAGS = "{a}", "{b}"
KEYS = [f"{prefix}{tag}" for prefix in ("x1", "x2", "y") for tag in TAGS]
CHANNELS = ["c{a}", "c{b}", "__redis__:invalidate", "__keyevent@0__:set"]
PATTERNS = ["c*", "__keyspace*y*"]
MODES = ["", "NOLOOP", "OPTIN", "OPTOUT", "BCAST", "BCAST PREFIX x NOLOOP"]
# It does not listen: Redis 7.0 puts a client's messages to itself inside the reply of EXEC.
WRITER = 4
Commands = list[list[Word]]


def heard(client: Client) -> tuple[list[Any], Counter[str]]:
    """The replies up to a PING, and what came unasked. Shards send their shares separately."""
    client.send("PING", "the end")
    replies: list[Any] = []
    unasked: Counter[str] = Counter()
    while (frame := client.read()) not in (b"the end", [b"pong", b"the end"]):
        kind = frame[0] if isinstance(frame, list) and frame else None
        if kind == b"invalidate" or (kind == b"message" and not isinstance(frame[2], bytes)):
            for key in frame[-1] or [None]:
                unasked[f"invalidate {key!r}"] = 1
        elif kind in (b"message", b"pmessage", b"smessage", b"tracking-redir-broken"):
            unasked[f"{frame} {isinstance(frame, Push)}"] += 1
        else:
            replies.append(frame)
    return replies, unasked


class Players:
    """The same clients at one side. The first two track, and may redirect to the next two."""

    def __init__(self, node: Node) -> None:
        self.clients = [node.connect(protocol) for protocol in (3, 3, 2, 3, 2)]
        self.ids = [client("CLIENT", "ID") for client in self.clients]

    def play(self, who: int, commands: Commands) -> list[tuple[list[Any], Counter[str]]]:
        named = [[self.ids[int(word[1:])] if isinstance(word, str) and word.startswith("#")
                  else word for word in command] for command in commands]
        self.clients[who].write(pipeline(*named))
        own = heard(self.clients[who])
        results = [heard(client) for client in self.clients]
        results[who] = own[0], own[1] | results[who][1]
        return results


class Moves:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.modes: dict[int, str] = {}

    def next(self) -> tuple[int, Commands]:
        who = self.random.choice([0, 0, 0, 1, 1, 2, 3, WRITER, WRITER])
        roll = self.random.random()
        if who == 2 or (roll < 0.1 and who != WRITER):
            return who, self.subscription()
        if who < 2 and roll < 0.2:
            return who, self.tracking(who)
        # In broadcast mode Redis reports a whole pipeline at once, by each key's last writer.
        depth = 1 if self.modes.get(who) == MODES[-1] else self.random.choice([1, 1, 3])
        return who, [command for _ in range(depth) for command in self.work(who)]

    def subscription(self) -> Commands:
        kind = self.random.choice(["", "", "P", "S"])
        verb = kind + self.random.choice(["SUBSCRIBE", "UNSUBSCRIBE"])
        return [[verb, *self.random.sample(PATTERNS if kind == "P" else CHANNELS, 2)]]

    def tracking(self, who: int) -> Commands:
        if self.modes.pop(who, None) is not None:
            # Redis remembers a client's keys even after it has stopped tracking.
            return [["CLIENT", "TRACKING", "OFF"], ["FLUSHALL"]]
        self.modes[who] = self.random.choice(MODES)
        redirect = self.random.choice(["", "", "REDIRECT #2", "REDIRECT #3"])
        return [["CLIENT", "TRACKING", "ON", *self.modes[who].split(), *redirect.split()]]

    def work(self, who: int) -> Commands:
        choose = self.random.choice
        tag, key, channel = choose(TAGS), choose(KEYS), choose(CHANNELS[:2])
        near: list[Word] = [f"x1{tag}", f"y{tag}"]
        # NOLOOP does not hide a write that is split between shards.
        far = near if "NOLOOP" in self.modes.get(who, "") else [key, choose(KEYS)]
        script = "redis.call('set', KEYS[1], 1) return redis.call('get', KEYS[2])"
        caching: list[Word] = ["CLIENT", "CACHING", choose(["YES", "NO"])]
        moves: list[Commands] = [
            [["GET", key]], [["GET", key]], [["MGET", key, choose(KEYS)]], [["EXISTS", *near]],
            [["SET", key, 1]], [["INCR", key]], [["DEL", *far]], [["MSET", far[0], 2, far[1], 3]],
            [caching, ["MGET", key, choose(KEYS)]],
            [caching, ["SELECT", 0], ["GET", key]],
            [caching, ["GET", key], ["GET", choose(KEYS)]],
            [[choose(["PUBLISH", "SPUBLISH"]), channel, "plain"]], [["PUBSUB", "NUMSUB", channel]],
            [["WATCH", near[0]], ["GET", key], ["MULTI"], ["GET", near[1]], ["EXEC"]],
            [["DBSIZE"]]]
        if who == WRITER:
            publish = "return redis.call('publish', ARGV[1], 'script')"
            moves += [[["MULTI"], ["SET", key, 4], ["PUBLISH", channel, "queued"], ["EXEC"]],
                      [["MULTI"], ["SPUBLISH", channel, "first"], ["INCR", key], ["EXEC"]],
                      [["EVAL", publish, 1, key, channel]]]
        return choose(moves + [[["EVAL", script, 2, *near]]])


@pytest.fixture
def notifying(any_endpoint: Node, redis: Node) -> Iterator[Node]:
    require_redis_7_0(redis)
    for node in any_endpoint, redis:
        assert node.ask("CONFIG", "SET", "notify-keyspace-events", "KEA") == "OK"
    yield any_endpoint
    for node in any_endpoint, redis:
        assert node.ask("CONFIG", "SET", "notify-keyspace-events", "") == "OK"


def compare(stele: Node, redis: Node, seed: int, steps: int) -> None:
    ours, theirs, moves = Players(stele), Players(redis), Moves(seed)
    history = []
    kinds: set[str] = set()
    for _ in range(steps):
        who, commands = moves.next()
        history.append((who, commands))
        expected = theirs.play(who, commands)
        assert ours.play(who, commands) == expected, "\n".join(map(str, history[-25:]))
        kinds |= {name[:11] for _, unasked in expected for name in unasked}
    assert {"invalidate ", "[b'message'", "[b'pmessage"} <= kinds


@pytest.mark.threads
def test_listeners_hear_what_they_would_from_redis(notifying: Node, redis: Node) -> None:
    compare(notifying, redis, seed=1, steps=max(count(1200), 400))


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(100, 110))
def test_many_seeds(notifying: Node, redis: Node, seed: int) -> None:
    compare(notifying, redis, seed, steps=3000)
