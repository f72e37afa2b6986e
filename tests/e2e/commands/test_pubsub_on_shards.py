"""A subscriber hears every shard: their transactions, scripts and keyspace notifications."""

import pytest

from harness import MIB, Closed, Lab, Push, TwoShards, count, eventually, pipeline, value_of

pytestmark = pytest.mark.threads


def test_a_message_counts_as_soon_as_the_subscription_is_confirmed(two_shards: TwoShards) -> None:
    publisher, other = two_shards.proxy.connect(), two_shards.proxy.connect()
    script = "return redis.call('PUBLISH', 'news', ARGV[1])"
    for round_ in range(count(100)):
        assert other("SUBSCRIBE", "news") == [b"subscribe", b"news", 1]
        assert publisher("EVAL", script, 1, "{a}", round_) == 1
        other.send("UNSUBSCRIBE")
        assert other.read() == [b"message", b"news", b"%d" % round_]
        assert other.read() == [b"unsubscribe", b"news", 0]
        assert publisher("EVAL", script, 1, "{a}", round_) == 0


def test_long_messages_of_two_shards_stay_whole(two_shards: TwoShards) -> None:
    subscriber = two_shards.proxy.connect(3)
    subscriber("SUBSCRIBE", "big")
    messages = [value_of(tag, 2 * MIB) for tag in "ab"]
    publishers = [server.connect() for server in two_shards.servers]
    for _ in range(count(5)):
        for publisher, message in zip(publishers, messages):
            publisher.send("PUBLISH", "big", message)
        subscriber.write(pipeline("GET {a}", "GET {b}"))
        frames = [subscriber.read() for _ in range(4)]
        assert sorted(frame[2] for frame in frames if frame) == sorted(messages)
        assert [publisher.read() for publisher in publishers] == [1, 1]


def test_a_subscription_in_a_transaction_holds_at_every_shard(two_shards: TwoShards) -> None:
    client = two_shards.proxy.connect(3)
    assert client.batch(["MULTI", "SET {a} 1", "SUBSCRIBE kept", "EXEC"])[-1][0] == "OK"
    assert client.batch(["MULTI", "SUBSCRIBE dropped", "DISCARD"])[-1] == "OK"
    for server in two_shards.servers:
        assert server.ask("PUBSUB", "CHANNELS") == [b"kept"]
    assert two_shards.proxy.info("stats").number("pubsub_channels") == 1
    assert client("BLPOP", "list{a}", "0.01") is None
    assert client("RESET") == "RESET"
    assert [server.ask("PUBSUB", "CHANNELS") for server in two_shards.servers] == [[], []]


def test_no_message_is_taken_for_a_reply_in_a_transaction(two_shards: TwoShards) -> None:
    client, publisher = two_shards.proxy.connect(3), two_shards.servers[1].connect()
    client("SUBSCRIBE", "c")
    for _ in range(count(30)):
        publisher.write(pipeline(*[("PUBLISH", "c", number) for number in range(50)]))
        client.write(pipeline(*["MULTI", "PING", "EXISTS {a}", "EXEC"] * 5))
        frames = [client.read() for _ in range(70)]
        assert [int(frame[2]) for frame in frames if isinstance(frame, Push)] == list(range(50))
        assert [publisher.read() for _ in range(50)] == [1] * 50


def test_a_change_of_protocol_holds_at_every_shard(two_shards: TwoShards) -> None:
    client = two_shards.proxy.connect(3)
    client("SUBSCRIBE", "c")
    client("HELLO", 2)
    for server in two_shards.servers:
        assert server.ask("PUBLISH", "c", "x") == 1
        assert client.read_raw().startswith(b"*3")


def test_every_shard_reports_expiry_and_eviction(lab: Lab) -> None:
    proxy = lab.two_shards().proxy
    client, subscriber = proxy.connect(), proxy.connect()
    assert client("CONFIG", "SET", "notify-keyspace-events", "Exen", "maxmemory", "4mb",
                  "maxmemory-policy", "volatile-ttl") == "OK"
    subscriber("PSUBSCRIBE", "__keyevent@0__:*")

    def event() -> list[bytes]:
        channel, key = subscriber.read()[2:]
        return [channel.partition(b":")[2], key]

    for key in b"{a}", b"{b}":
        assert client("SET", key, 1, "PX", 1) == "OK"
        assert [event(), event()] == [[b"new", key], [b"expired", key]]
        client.batch([("SET", key, 1, "EX", 99), ("SETRANGE", key + b"big", 5 * MIB, "x"),
                      ("DEL", key + b"big")])
        assert [event() for _ in range(3)][2] == [b"evicted", key]


def test_a_miss_is_reported_though_it_could_be_one_sided(lab: Lab) -> None:
    stack = lab.stack(proxy_flags=["--threads", 2])
    clients = [stack.proxy.connect() for _ in range(2)]
    subscriber = stack.proxy.connect()
    subscriber("SUBSCRIBE", "__keyevent@0__:keymiss")
    stack.proxy.warm("missing")
    assert stack.server.ask("CONFIG", "SET", "notify-keyspace-events", "Em") == "OK"
    for client in clients:
        assert client("GET", "missing") is None
        assert subscriber.read()[2] == b"missing"
    assert stack.proxy.ask("CONFIG", "SET", "notify-keyspace-events", "") == "OK"
    stack.proxy.warm("missing")


def test_subscribers_carry_on_without_a_shard_until_it_is_back(lab: Lab) -> None:
    shards = lab.two_shards()
    shards.servers[1].stop()
    eventually(lambda: "state=down" in shards.proxy.info("stele")["server1"], "the shard is lost")
    subscriber = shards.proxy.connect()
    assert subscriber.batch(["MULTI", "UNSUBSCRIBE", "EXEC"])[-1] == [[b"unsubscribe", None, 0]]
    for number, channel in enumerate([b"a", b"b"], 1):
        assert subscriber("SUBSCRIBE", channel) == [b"subscribe", channel, number]
    assert shards.proxy.ask("PUBLISH", "a", "x") == 1
    assert subscriber.read() == [b"message", b"a", b"x"]
    shards.servers[1].start()
    with pytest.raises(Closed):
        subscriber.read()
