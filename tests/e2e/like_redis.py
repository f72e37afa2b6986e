"""Checks a pipeline's replies against redis-server's, byte for byte."""

import shlex
from collections.abc import Iterable, Sequence

import pytest

from harness import Client, Node, Word, eventually, pipeline

Command = str | Sequence[Word]


def require_redis_7_0(redis: Node) -> None:
    version = redis.info("server")["redis_version"]
    if not version.startswith("7.0."):
        pytest.skip(f"the replies to compare with are Redis 7.0's, and redis-server is {version}")


def transcript(node: Node, commands: Iterable[Command], protocol: int) -> bytes:
    """All that a fresh connection is sent. A command given as a string is split as in a shell."""
    with node.connect(protocol) as client:
        client.write(pipeline(*(shlex.split(c) if isinstance(c, str) else c for c in commands),
                              "QUIT"))
        return client.read_to_end()


def assert_like_redis(endpoint: Node, redis: Node, sessions: Iterable[str | Sequence[Command]],
                      protocol: int = 2) -> None:
    """Runs each session on both. One given as a string has its commands between semicolons."""
    require_redis_7_0(redis)
    differences = []
    for session in sessions:
        commands = session.split(";") if isinstance(session, str) else session
        ours, theirs = (transcript(node, commands, protocol) for node in (endpoint, redis))
        if ours != theirs:
            differences.append(f"{session!r}\n  stele: {ours[:600]!r}\n  redis: {theirs[:600]!r}")
    assert not differences, "\n".join(differences)


def wait_for_blocked(client: Client, number: int) -> None:
    eventually(lambda: client.info("clients").number("blocked_clients") == number,
               f"{number} clients are blocked")
