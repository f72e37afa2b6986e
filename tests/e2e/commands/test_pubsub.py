"""Channels and patterns."""

import pytest

from harness import Node, Push, Stack, TwoShards, eventually, pipeline
from like_redis import assert_like_redis

# Each ends with no subscription, so that the next cannot meet one that is still being closed.
SESSIONS = [
    "SUBSCRIBE a b a; UNSUBSCRIBE b c; UNSUBSCRIBE; UNSUBSCRIBE; PUNSUBSCRIBE; GET k",
    "PSUBSCRIBE z* a* m*; SUBSCRIBE a; PUNSUBSCRIBE; UNSUBSCRIBE a; PING",
    "SUBSCRIBE a; PING; PING hello; PING a b; GET k; CLIENT GETNAME; SELECT 1; NOSUCH; GET; RESET",
    "SUBSCRIBE a; MULTI; EXEC; UNSUBSCRIBE",
    "SUBSCRIBE a; PSUBSCRIBE [ab]; PUBLISH a mine; PUBLISH b x; PUBLISH c x; RESET; PUBLISH a x",
    "MULTI; SUBSCRIBE a; EXEC; PING; UNSUBSCRIBE",
    "SUBSCRIBE ''; PUBLISH '' ''; UNSUBSCRIBE ''",
    "CLIENT REPLY OFF; SUBSCRIBE a; PING; UNSUBSCRIBE; CLIENT REPLY ON",
    "SSUBSCRIBE a b; SUBSCRIBE a; SPUBLISH a x; PUBLISH b x; UNSUBSCRIBE; GET k; SUNSUBSCRIBE b c;"
    "PUBSUB SHARDCHANNELS; PUBSUB SHARDNUMSUB a b; SUNSUBSCRIBE; SUNSUBSCRIBE; SPUBLISH a x",
    "MULTI; SSUBSCRIBE a; SPUBLISH a x; EXEC; PUBSUB SHARDCHANNELS a b",
    "PUBSUB CHANNELS; PUBSUB NUMSUB; PUBSUB NUMSUB a; PUBSUB NUMPAT; PUBSUB CHANNELS a b; PUBSUB x",
]


@pytest.mark.parametrize("protocol", [2, 3])
def test_subscriptions_reply_as_in_redis(endpoint: Node, redis: Node, protocol: int) -> None:
    assert_like_redis(endpoint, redis, SESSIONS, protocol)


@pytest.mark.parametrize("protocol", [2, 3])
def test_subscriptions_reply_as_in_redis_on_shards(two_shards: TwoShards, redis: Node,
                                                   protocol: int) -> None:
    assert_like_redis(two_shards.proxy, redis, SESSIONS, protocol)


def test_messages_reach_every_listener_in_order(stele: Stack, endpoint: Node) -> None:
    publisher, plain, pattern = endpoint.connect(), stele.server.connect(), stele.proxy.connect(3)
    plain("SUBSCRIBE", "news.tech")
    pattern("PSUBSCRIBE", "news.*")
    assert publisher("PUBSUB", "CHANNELS", "n*") == [b"news.tech"]
    assert publisher("PUBSUB", "NUMSUB", "news.tech", "x") == [b"news.tech", 1, b"x", 0]
    assert publisher("PUBSUB", "NUMPAT") == 1

    messages = [b"", b"\r\n\0", bytes(range(256)) * 1000, b"last"]
    assert publisher.batch(("PUBLISH", "news.tech", m) for m in messages) == [2] * 4
    assert publisher("EVAL", "return redis.call('publish', 'news.tech', 'lua')", 0) == 2
    for message in [*messages, b"lua"]:
        assert plain.read() == [b"message", b"news.tech", message]
        push = pattern.read()
        assert isinstance(push, Push) and push == [b"pmessage", b"news.*", b"news.tech", message]

    plain.close()
    pattern.close()
    eventually(lambda: publisher("PUBLISH", "news.tech", "x") == 0, "the listeners are forgotten")


def test_messages_and_warm_reads_share_a_connection(stele: Stack) -> None:
    publisher, listener = stele.server.connect(), stele.proxy.connect(3)
    listener("SUBSCRIBE", "changed")
    for value in (b"%d" % i for i in range(50)):
        assert publisher("SET", "k", value) == "OK"
        assert publisher("PUBLISH", "changed", value) == 1
        assert listener.read() == [b"message", b"changed", value]
        assert [listener("GET", "k") for _ in range(20)] == [value] * 20


def test_a_listener_that_does_not_read_is_closed(endpoint: Node) -> None:
    publisher, deaf = endpoint.connect(), endpoint.connect()
    deaf("SUBSCRIBE", "flood")
    message = b"x" * (4 << 20)
    assert any(publisher("PUBLISH", "flood", message) == 0 for _ in range(100))
    assert len(deaf.read_to_end()) < 100 * len(message)


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_message_waits_for_the_end_of_a_long_script(stele: Stack, in_transaction: bool) -> None:
    slow_set = """local function now() local t = redis.call('TIME') return t[1] + t[2] / 1e6 end
        local stop = now() + 0.15 while now() < stop do end redis.call('SET', 'k', 'new')"""
    writer, reader, subscriber = (stele.proxy.connect() for _ in range(3))
    subscriber("SUBSCRIBE", "changed")
    assert writer("SET", "k", "old") == "OK"
    stele.proxy.warm("k")
    if in_transaction:
        writer.write(pipeline("MULTI", "PUBLISH changed k", ("EVAL", slow_set, 0), "EXEC"))
    else:
        writer.send("EVAL", "redis.call('PUBLISH', 'changed', 'k') " + slow_set, 0)
    assert subscriber.read() == [b"message", b"changed", b"k"]
    assert reader("GET", "k") == b"new"
