"""Sends the same commands to redis-server and to Stele, and compares the replies."""

import pytest

from harness import Node, encode
from like_redis import require_redis_7_0

from .comparison import agree, parse
from .generator import KEYS, Command

READ_WHOLE = {"string": ["GET"], "hash": ["HGETALL"], "list": ["LRANGE", "0", "-1"],
              "set": ["SMEMBERS"], "zset": ["ZRANGE", "0", "-1", "WITHSCORES"]}


def brief(command: Command) -> str:
    return " ".join(repr(word[:60])[1:] for word in command[:16])


class Twins:
    """A connection to each side."""

    def __init__(self, redis: Node, stele: Node, protocol: int) -> None:
        require_redis_7_0(redis)
        self.redis = redis.connect(protocol)
        self.stele = stele.connect(protocol)
        self._history: list[Command] = []
        self._queued: list[Command] = []

    def run(self, commands: list[Command], exactly: bool = False) -> None:
        """Sends the commands as one pipeline."""
        for client in (self.redis, self.stele):
            client.write(b"".join(encode(*command) for command in commands))
        for command in commands:
            expected, actual = self.redis.read_raw(), self.stele.read_raw()
            self._history.append(command)
            if expected != actual and (
                    exactly or not agree(command, parse(expected), parse(actual), self._queued)):
                lately = "\n".join(map(brief, self._history[-30:]))
                pytest.fail(f"{lately}\nRedis: {expected!r:.900}\nStele: {actual!r:.900}", False)
            if expected == b"+QUEUED\r\n":
                self._queued.append(command)
            elif expected == b"+OK\r\n" and command[0].upper() == b"MULTI":
                self._queued = []

    def compare_contents(self) -> None:
        """Where Redis keeps a value in a small form, even the order of its members must agree."""
        for key in [b"names", *(key for keys in KEYS.values() for key in keys)]:
            self.run([[b"TYPE", key], [b"PTTL", key]])
            # Both are asked, since a look-up is counted.
            kind, encoding = [client.batch([("TYPE", key), ("OBJECT", "ENCODING", key)])
                              for client in (self.stele, self.redis)][-1]
            if kind != "none":
                name, *rest = (word.encode() for word in READ_WHOLE[kind])
                self.run([[name, key, *rest]], exactly=encoding != b"hashtable")
