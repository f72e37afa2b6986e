"""The state that a proxy keeps for its clients, or spreads over threads and shards, is Redis's.

With two shards, the key b is on the first and a on the second."""

import time

import pytest

from harness import Error, Lab, Node, TwoShards, count, pipeline
from like_redis import assert_like_redis

OFF, ON, SKIP = (f"CLIENT REPLY {mode}" for mode in ("OFF", "ON", "SKIP"))


def on_each_shard(*sessions: str) -> list[str]:
    """In them, @ stands for a key of one shard, and # for one of the other."""
    return [session.replace("@", own).replace("#", other) + "; RESET; MGET a b; FLUSHALL"
            for session in sessions for own, other in [("a", "b"), ("b", "a")]]


def test_transactions_and_blocking_commands_run_with_replies_off(any_endpoint: Node,
                                                                 redis: Node) -> None:
    assert_like_redis(any_endpoint, redis, on_each_shard(
        f"{OFF}; MULTI; SET @ 1; EXEC; {ON}; GET @",
        f"{OFF}; MULTI; PING; SELECT 1; INCR @; EXEC; MULTI; INCR #; EXEC; {SKIP}; PING; {ON}",
        f"{OFF}; MULTI; EXEC; MULTI; MULTI; WATCH #; INCR @; EXEC; MULTI; DISCARD; {ON}",
        f"{OFF}; MULTI; NOSUCH; INCR {{b}}n; EXEC; {ON}; GET {{b}}n",
        f"{OFF}; MULTI; RESET; PING",
        f"{OFF}; WATCH @; MULTI; INCR @; EXEC; {ON}",
        f"RPUSH {{@}}l 1 2; {OFF}; BLPOP {{@}}l 0; INCR #; {ON}; LLEN {{@}}l",
        f"RPUSH {{@}}l 1 2; {SKIP}; BLPOP {{@}}l 0; LLEN {{@}}l",
        f"{SKIP}; MULTI; SET @ 1; EXEC",
        f"{OFF}; {ON}; {SKIP}; MULTI; SET @ 1; EXEC"))


def test_a_client_that_would_not_see_crossslot_is_closed(two_shards: TwoShards) -> None:
    client = two_shards.proxy.connect()
    client.write(pipeline(OFF, "MULTI", "SET a 1", "SET b 1", "EXEC", ON, "QUIT"))
    assert client.read_to_end() == b""
    assert two_shards.proxy.ask("MGET", "a", "b") == [None, None]


def test_streams_of_any_shard_are_read_under_watch(any_endpoint: Node, redis: Node) -> None:
    assert_like_redis(any_endpoint, redis, on_each_shard(
        "XADD {#}s 1-1 f v; XGROUP CREATE {#}s g 0; WATCH @; XREAD STREAMS {#}s 0; "
        "XREADGROUP GROUP g c STREAMS {#}s >; MULTI; SET @ 1; EXEC"))


def test_a_watcher_cannot_block_at_another_shard(two_shards: TwoShards) -> None:
    assert two_shards.proxy.connect().batch(["WATCH b", "BLPOP a 0"]) == [
        "OK", Error("CROSSSLOT Keys in request don't hash to the same slot")]


def test_what_does_not_doom_a_transaction_does_not_choose_its_shard(any_endpoint: Node,
                                                                    redis: Node) -> None:
    assert_like_redis(any_endpoint, redis, on_each_shard(
        "MULTI; MULTI; SET @ 1; EXEC", "MULTI; WATCH #; SET @ 1; EXEC",
        "MULTI; SET @ 1; WATCH #; WATCH a b; EXEC", f"MULTI; {ON}; SET @ 1; EXEC"))


@pytest.mark.parametrize("protocol", [2, 3])
def test_the_proxys_replies_keep_their_places_among_messages(any_endpoint: Node, redis: Node,
                                                             protocol: int) -> None:
    own = "CLIENT NO-EVICT on; CONFIG GET databases"
    sessions = [
        f"MULTI; SUBSCRIBE x y; {own}; PING; EXEC",
        f"MULTI; SET @ 1; SUBSCRIBE x; SUBSCRIBE x y; PSUBSCRIBE p q; {own}; INCR @; EXEC",
        f"MULTI; SUBSCRIBE x; PSUBSCRIBE x*; PUBLISH x m; {own}; INCR @; EXEC",
        f"MULTI; SUBSCRIBE x; UNSUBSCRIBE; UNSUBSCRIBE; {own}; UNSUBSCRIBE y z; {own}; EXEC"]
    if protocol == 3:
        sessions.append(f"SUBSCRIBE x; MULTI; PUBLISH x m; {own}; EXEC")
    assert_like_redis(any_endpoint, redis, on_each_shard(*sessions), protocol)


def test_leaving_all_channels_is_one_reply_of_exec(any_endpoint: Node) -> None:
    """Redis leaves them in no fixed order."""
    client = any_endpoint.connect()
    client.write(pipeline("MULTI", "SUBSCRIBE x y", "UNSUBSCRIBE", "UNSUBSCRIBE",
                          "CLIENT NO-EVICT on", "INCR a", "EXEC", "QUIT"))
    assert client.read_to_end().endswith(b"unsubscribe\r\n$-1\r\n:0\r\n+OK\r\n:1\r\n+OK\r\n")


def test_reset_keeps_no_evict(any_endpoint: Node, redis: Node) -> None:
    for node in redis, any_endpoint:
        replies = node.connect().batch(["CLIENT NO-EVICT on", "RESET", "CLIENT INFO"])
        assert b" flags=e " in replies[-1]


def test_a_script_that_all_shards_have_counts_once(two_shards: TwoShards) -> None:
    client = two_shards.proxy.connect()
    client.batch(["SCRIPT FLUSH", "SCRIPT LOAD return(1)"])
    assert client.info("memory").number("number_of_cached_scripts") == 1


def test_a_client_that_awaits_a_reply_is_not_idle(lab: Lab) -> None:
    proxy = lab.stack(proxy_flags=["--timeout", 1]).proxy
    admin, waiting, idle = (proxy.connect() for _ in range(3))
    assert admin("CLIENT", "PAUSE", 600_000, "WRITE") == "OK"
    waiting.send("EVAL", "return redis.call('INCR', KEYS[1])", 1, "n")
    time.sleep(0.05)
    assert idle("PING") == "PONG" and idle.read_to_end() == b""
    assert proxy.ask("CLIENT", "UNPAUSE") == "OK"
    assert waiting.read() == 1


@pytest.mark.threads
def test_concurrent_changes_leave_all_threads_with_one_setting(lab: Lab) -> None:
    proxy = lab.stack(proxy_flags=["--threads", 2]).proxy
    clients = [proxy.connect() for _ in range(4)]
    for _ in range(count(100)):
        for number, client in enumerate(clients):
            client.send("CONFIG", "SET", "timeout", 1000 + number)
        assert [client.read() for client in clients] == ["OK"] * len(clients)
        assert len({client("CONFIG", "GET", "timeout")[1] for client in clients}) == 1
