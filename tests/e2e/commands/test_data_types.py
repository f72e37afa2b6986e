"""What the differential test cannot compare: random picks, cursors, and values of great size."""

import random
from collections import Counter
from typing import Any

import pytest

from harness import Client, Error, Node, Stack
from like_redis import assert_like_redis

KINDS = ["H", "S", "Z"]


def fill(client: Client, kind: str, names: list[bytes]) -> None:
    words = {"H": [w for name in names for w in (name, b"1")], "S": names,
             "Z": [w for name in names for w in (b"1", name)]}[kind]
    assert client("HSET" if kind == "H" else kind + "ADD", "k", *words) == len(names)


def numbered(first: int, end: int) -> list[bytes]:
    return [b"%d" % number for number in range(first, end)]


@pytest.mark.parametrize("size", [10, 600])
@pytest.mark.parametrize("kind", KINDS)
def test_random_picks_are_members_and_fair(stele: Stack, kind: str, size: int) -> None:
    client, names = stele.proxy.connect(), numbered(0, size)
    fill(client, kind, names)
    pick = "HRANDFIELD" if kind == "H" else kind + "RANDMEMBER"
    for wanted in (1, size // 4, size - 1, size + 1):
        picks = client(pick, "k", wanted)
        assert len(picks) == len(set(picks) & set(names)) == min(wanted, size)
    # Each tenth of the members is due 300 picks; the bounds are seven deviations away.
    tenths = Counter(int(name) * 10 // size
                     for picks in client.batch([(pick, "k", -3)] * 1000) for name in picks)
    assert len(tenths) == 10 and all(180 < times < 450 for times in tenths.values()), tenths


@pytest.mark.parametrize("size", [10, 600])
def test_spop_takes_each_member_once(stele: Stack, size: int) -> None:
    client, names = stele.proxy.connect(), numbered(0, size)
    fill(client, "S", names)
    taken = [client("SPOP", "k"), *client("SPOP", "k", size - 3), *client("SPOP", "k", 5)]
    assert sorted(taken) == sorted(names)
    assert client("EXISTS", "k") == 0


@pytest.mark.parametrize("popped, is_sorted", [(499, False), (500, True)])
def test_the_few_integers_that_spop_leaves_are_sorted(
        stele: Stack, redis: Node, popped: int, is_sorted: bool) -> None:
    for client in (redis.connect(), stele.proxy.connect()):
        fill(client, "S", numbered(0, 600))
        left = sorted(set(numbered(0, 600)) - set(client("SPOP", "k", popped)), key=int)
        members = client("SMEMBERS", "k")
        assert sorted(members, key=int) == left
        assert (members == left) == is_sorted


def test_a_difference_is_sorted_whenever_redis_sorts_it(stele: Stack, redis: Node) -> None:
    assert_like_redis(stele.proxy, redis, [
        "SADD a 8 text -1 7 3; SADD b text; SADD c 7",
        "SDIFF a b; SDIFF a none b none; SDIFF a a; SDIFF none a",
        "SDIFFSTORE d a b; SMEMBERS d; OBJECT ENCODING d",
        "SDIFFSTORE d a b c b c; OBJECT ENCODING d; SORT d"])


def test_a_reply_beyond_the_output_limit_is_an_error(stele: Stack) -> None:
    client = stele.server.connect()
    setting = "client-output-buffer-limit"
    refusal = Error(f"ERR value is out of range: the reply would exceed {setting}")
    client("SADD", "k", "x" * 1000)
    assert client("SRANDMEMBER", "k", -2**62) == refusal
    before = client("CONFIG", "GET", setting)[1]
    assert client("CONFIG", "SET", setting, "normal 1mb 0 0") == "OK"
    assert client("SRANDMEMBER", "k", -2000) == refusal
    assert len(client("SRANDMEMBER", "k", -500)) == 500
    assert client("CONFIG", "SET", setting, before) == "OK"


@pytest.mark.parametrize("kind", KINDS)
def test_a_scan_finds_what_stays_while_the_rest_comes_and_goes(stele: Stack, kind: str) -> None:
    client, staying, passing = stele.proxy.connect(), numbered(0, 600), numbered(600, 5000)
    fill(client, kind, staying)
    seen: set[bytes] = set()
    cursor, calls = b"0", 0
    while cursor != b"0" or calls == 0:
        cursor, found = client(kind + "SCAN", "k", cursor, "COUNT", 50)
        seen.update(found[::1 if kind == "S" else 2])
        calls += 1
        if calls == 3:
            fill(client, kind, passing)
        elif calls == 20:
            client("HDEL" if kind == "H" else kind + "REM", "k", *passing)
    assert calls > 20 and seen >= set(staying)


def test_ranges_and_bits_of_a_value_in_several_pieces(stele: Stack) -> None:
    choose = random.Random(1)
    size = 20 << 20
    value = bytes(size - 1000) + choose.randbytes(1000)
    client = stele.proxy.connect()
    client("SET", "k", value)
    number = int.from_bytes(value, "big")
    expected: dict[str, Any] = {
        "BITCOUNT k": number.bit_count(),
        "BITCOUNT k 3 -6 BIT": (number >> 5).bit_count(),
        "BITPOS k 1 3 -1 BIT": 8 * size - number.bit_length(),
        "GETRANGE k 1000 -500": value[1000:-499],
        "BITOP NOT inverse k": size,
        "BITPOS inverse 0": 8 * size - number.bit_length(),
        "APPEND k end": size + 3,
        "GET k": value + b"end",
    }
    for (command, reply), actual in zip(expected.items(), client.batch(expected)):
        assert bool(actual == reply), command  # a failure must not print megabytes


def test_a_rank_comes_with_its_score_as_in_redis_7_2(stele: Stack) -> None:
    for protocol, score, null in (2, b"$3\r\n2.5", b"*-1"), (3, b",2.5", b"_"):
        client = stele.proxy.connect(protocol)
        client("ZADD", "k", 1, "a", 2.5, "b")
        assert client.raw("ZRANK", "k", "b", "withscore") == b"*2\r\n:1\r\n%s\r\n" % score
        assert client.raw("ZREVRANK", "k", "b", "WITHSCORE") == b"*2\r\n:0\r\n%s\r\n" % score
        for key in "k", "missing":
            assert client.raw("ZRANK", key, "c", "WITHSCORE") == null + b"\r\n"
    assert client.batch(["ZRANK k a WITHSCORES", "ZREVRANK k a WITHSCORE x"]) == [
        Error("ERR syntax error"), Error("ERR wrong number of arguments for 'zrevrank' command")]


@pytest.mark.parametrize("command", [
    "PFADD k a b", "PFCOUNT k", "PFCOUNT k k", "BITFIELD k GET u8 0 SET u8 0 72 INCRBY i5 9 0",
    "BITFIELD k OVERFLOW FAIL INCRBY u8 0 255"])
def test_what_changes_nothing_leaves_a_string_one_sided(stele: Stack, command: str) -> None:
    client = stele.proxy.connect()
    assert client.batch(["PFADD made a b", "PFCOUNT made"]) == [1, 2]
    sketch = client("GET", "made")
    client("SET", "k", sketch)

    def scenario() -> None:
        assert not isinstance(client(*command.split()), Error)
        assert client("GET", "k") == sketch

    counts = stele.proxy.measure(scenario, prepare=lambda: stele.proxy.warm("k"))
    assert counts["one_sided_reads"] == 1 and client("OBJECT", "ENCODING", "k") == b"embstr"


def test_every_type_gives_its_memory_back(stele: Stack) -> None:
    client = stele.server.connect()
    names = [b"%100d" % number for number in range(2000)]
    empty = client.info("memory").number("used_memory")
    for kind in [*KINDS, "list"]:
        if kind == "list":
            client("RPUSH", "k", *names)
        else:
            fill(client, kind, names)
        client.batch(["COPY k twin", "RENAME k renamed"])
        assert client.info("memory").number("used_memory") - empty > 2 * 100 * len(names)
        client("DEL", "renamed", "twin")
        assert client.info("memory").number("used_memory") == empty
