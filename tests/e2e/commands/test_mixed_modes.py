"""Seeded pipelines go in and out of every mode that a connection has, and must be answered as Redis
answers them. Afterwards no server has anything left of the clients."""

import random
from typing import Any

import pytest

from harness import Error, Node, Stack, TwoShards, count, eventually, pipeline
from like_redis import require_redis_7_0

ANYWHERE = [
    "SUBSCRIBE c", "UNSUBSCRIBE c", "PSUBSCRIBE p*", "PUNSUBSCRIBE", "SSUBSCRIBE s", "SUNSUBSCRIBE",
    "CLIENT TRACKING ON", "CLIENT TRACKING ON BCAST", "CLIENT TRACKING ON OPTIN",
    "CLIENT TRACKING OFF", "CLIENT CACHING YES", "CLIENT TRACKINGINFO", "CLIENT SETNAME m",
    "CLIENT GETNAME", "CLIENT NO-EVICT OFF", "HELLO 2", "HELLO 3", "HELLO 3 SETNAME n", "SELECT 0",
    "SELECT 1", "PING", "PUBSUB NUMSUB c", "PUBLISH other 1", "GET x@", "INCR y@", "MGET x@ y@",
    "MSET x@ 1 y@ 2", "DEL x@ y@", "EVAL return(1) 1 x@", "UNWATCH"]
OUTSIDE_MULTI = ["DBSIZE", "NOSUCH", "EXEC", "RESET", "MONITOR", "WATCH w#", "BLPOP l# 0.001"]


def session(seed: int) -> list[str]:
    """In the lists above, # stands for the tag of the session's transactions, and @ for any."""
    choose = random.Random(seed)
    own = choose.choice(["{a}", "{b}"])
    commands = ["HELLO 3"] if choose.random() < 0.7 else []
    for _ in range(choose.choice([4, 12, 24])):
        # Redis puts a monitor's own lines inside the reply of EXEC.
        if choose.random() < 0.15 and "MONITOR" not in commands:
            queued = [command.replace("@", own) for command in choose.sample(ANYWHERE, 3)]
            commands += ["MULTI", *queued, choose.choice(["EXEC", "EXEC", "DISCARD"])]
            continue
        command = choose.choice(ANYWHERE + OUTSIDE_MULTI).replace("#", own)
        while "@" in command:
            command = command.replace("@", choose.choice(["{a}", "{b}"]), 1)
        commands.append(command)
    return commands


def comparable(frame: Any) -> Any:
    if isinstance(frame, (dict, list)) and b"server" in frame:
        return "hello", type(frame)
    return (type(frame), *map(comparable, frame)) if isinstance(frame, list) else frame


def replies(node: Node, commands: list[str]) -> list[Any]:
    """Without invalidations and MONITOR's lines, which shards send in shares."""
    frames = []
    with node.connect() as client:
        client.write(pipeline(*commands, "RESET", "FLUSHALL", "ECHO end"))
        while (frame := client.read()) != b"end":
            invalidation = isinstance(frame, list) and frame[:1] == [b"invalidate"]
            if not invalidation and not (isinstance(frame, str) and frame[0].isdigit()):
                frames.append(comparable(frame))
    return frames


@pytest.mark.threads
def test_pipelines_are_answered_as_by_redis(any_endpoint: Node, redis: Node) -> None:
    require_redis_7_0(redis)
    for seed in range(count(150)):
        commands = session(seed)
        assert replies(any_endpoint, commands) == replies(redis, commands), "; ".join(commands)


@pytest.mark.parametrize("mode", ["OFF", "SKIP"])
def test_a_proxy_refuses_to_leave_holes_in_the_reply_of_exec(stele: Stack, mode: str) -> None:
    assert stele.proxy.connect().batch(["MULTI", f"CLIENT REPLY {mode}", "EXEC", "PING"])[1:] == [
        Error("ERR Command not allowed inside a transaction"),
        Error("EXECABORT Transaction discarded because of previous errors."), "PONG"]


@pytest.mark.threads
def test_clients_that_leave_at_any_moment_leave_nothing(two_shards: TwoShards) -> None:
    for seed in range(count(200)):
        with two_shards.proxy.connect() as client:
            client.write(pipeline(*session(seed)))
            client.has_input(within=seed % 2)
    names = "tracking_clients", "pubsub_channels", "pubsub_patterns", "pubsubshard_channels"
    eventually(lambda: not any(server.info().number(name) for server in two_shards.servers
                               for name in names), "the servers have forgotten them")
    eventually(lambda: two_shards.proxy.ask("CLIENT", "LIST").count(b"\n") == 1, "all are closed")
