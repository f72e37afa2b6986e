"""SORT, geo searches, HyperLogLogs and LCS, where random commands seldom get: ties in large inputs,
the edges of shapes, settings, and shards."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from differential import values
from differential.generator import Command
from differential.twins import Twins
from harness import Error, Lab, Node, Stack, count

LOW, HIGH = "{b}", "{a}"  # on the first shard and on the second


def words(text: str) -> Command:
    return text.encode().split()


@pytest.fixture
def twins(redis: Node, stele: Stack) -> Twins:
    return Twins(redis, stele.proxy, 3)


@contextmanager
def setting(twins: Twins, name: str, value: int, default: int) -> Iterator[None]:
    twins.run([words(f"CONFIG SET {name} {value}")])
    try:
        yield
    finally:
        twins.run([words(f"CONFIG SET {name} {default}")])


@pytest.mark.parametrize("size", [6, 7, 8, 40, 41, 1000])
def test_equal_weights_come_out_as_in_redis(twins: Twins, size: int) -> None:
    choose = random.Random(size)
    twins.run([[b"RPUSH", b"k", *(b"%d" % n for n in range(size))]])
    for weights in 2, 10, size:
        twins.run([words("MSET " + " ".join(f"w{n} {choose.randrange(weights)}"
                                            for n in range(1, size)))])
        limits = ["", *(f"LIMIT {choose.randrange(size)} {choose.randrange(size)}" for _ in "123")]
        twins.run([words(f"SORT k BY w* ALPHA {order} {limit}")
                   for order in ("ASC", "DESC") for limit in limits])


def test_sets_and_sorted_sets_that_are_not_sorted_or_not_numbers(twins: Twins) -> None:
    twins.run([words("SADD numbers 10 9 2 33"), words("SADD set d a c b e"),
               words("ZADD zset 3 a 1 b 2 c 2 d")])
    for options in "", "DESC", "LIMIT 1 2", "DESC LIMIT 1 2", "DESC LIMIT 9 1", "LIMIT 2 -1":
        twins.run([words(command) for key in ("numbers", "set", "zset") for command in (
            f"SORT {key} ALPHA {options}", f"SORT {key} BY nosort {options} STORE list",
            "LRANGE list 0 -1",
            f"EVAL return(redis.call(unpack(ARGV))) 0 SORT {key} BY - {options}")])
        twins.run([words(f"SORT {key} BY nosort {options}") for key in ("numbers", "zset")])
    twins.run([words("OBJECT ENCODING zset")], exactly=True)


def test_a_stored_search_keeps_minus_zero_only_if_it_is_large(twins: Twins) -> None:
    twins.run([words("ZADD places " + " ".join(f"{i} m{i}" for i in range(1, 200))),
               words("ZADD places -0 corner")])
    for most in (128, 129):
        twins.run([words(f"GEORADIUSBYMEMBER places corner 100 km COUNT {most} STORE found"),
                   words("ZSCORE found corner"), words("OBJECT ENCODING found")], exactly=True)


def test_long_strings_as_weights_and_in_lcs(twins: Twins) -> None:
    choose = random.Random(1)
    twins.run([[b"SET", b"w%d" % n, b"0" * 100_000 + b"%d" % choose.randrange(99)]
               for n in range(5)])
    twins.run([words(command) for command in (
        "RPUSH k 0 1 2 3 4 2 5", "SORT k BY w* GET # GET w*", "SORT k BY w* ALPHA",
        "SET short 09876543210", "LCS w1 short IDX", "LCS short w2", "LCS w1 w2 LEN",
        "BITFIELD w3 GET i64 799950")])
    # Each side of the table is one longer than its string, and a cell counts as four bytes.
    twins.run([[b"SET", b"%d" % n, bytes(choose.choices(b"abc", k=n))] for n in (511, 512)])
    with setting(twins, "proto-max-bulk-len", 2**20, default=2**29):
        twins.run([words("LCS 511 511 IDX"), words("LCS 511 512"), words("LCS 512 511 LEN"),
                   words("BITFIELD k2 SET u16 8388607 1"), words("BITFIELD k2 GET u8 #1048576")])


def test_searches_among_many_places(twins: Twins) -> None:
    choose = random.Random(1)
    twins.run([[b"GEOADD", b"k", *(word for n in range(3000)
                                   for word in (*values.point(choose), b"%d" % n))]])
    for _ in range(count(300)):
        # A size that just reaches another member tries the edge of the shape.
        a, b = choose.randrange(3000), choose.randrange(3000)
        reach = float(twins.redis("GEODIST", "k", a, b)) + choose.choice([-1e-4, 1e-4])
        size = abs(choose.choice([reach, 10**choose.uniform(-1, 7)]))
        shape = choose.choice([f"BYRADIUS {size}", f"BYBOX {2 * size} {choose.random() * 4 * size}",
                               f"BYBOX {choose.random() * 4 * size} {2 * size}"])
        choice = choose.choice(["COUNT 30", "DESC COUNT 30", "DESC COUNT 9", "COUNT 30 ANY",
                                "ASC COUNT 90 ANY", *(["", "DESC"] if size < 1000 else [])])
        twins.run([words(f"GEOSEARCH k FROMMEMBER {a} {shape} m {choice} WITHDIST")])


@pytest.mark.parametrize("most_sparse_bytes", [0, 100, 3000, 100_000])
def test_sketches_grow_into_the_same_bytes(twins: Twins, most_sparse_bytes: int) -> None:
    with setting(twins, "hll-sparse-max-bytes", most_sparse_bytes, default=3000):
        added = 0
        for more in 1, 10, 20, 100, 1000, 600, 100, 4000:
            for key in b"a", b"b":
                twins.run([[b"PFADD", key, *(key + b"%d" % n for n in range(added, added + more))]])
            added += more
            twins.run([words(command) for command in (
                "GET a", "PFCOUNT a", "GET a", "PFMERGE both a b", "GET both", "PFCOUNT a b")])
    assert abs(twins.stele("PFCOUNT", "both") / (2 * added) - 1) < 0.03


def test_sorting_and_storing_on_shards(lab: Lab) -> None:
    client = lab.proxy([lab.server("--slots", slots)
                        for slots in ("0-8191", "8192-16383")]).connect()
    for tag, other, other_slot in (LOW, HIGH, 15495), (HIGH, LOW, 3300):
        client.batch([f"RPUSH {tag}k 1 2 3", f"MSET {tag}w1 9 {tag}w2 8 {tag}w3 7 w1 0 w2 0",
                      f"HSET ?{tag}2 f two", f"GEOADD {tag}g 1 1 near 50 50 far",
                      f"PFADD {tag}p x y"])
        assert client.batch([
            f"SORT {tag}k BY {tag}w* GET ?{tag}*->f LIMIT 0 2", f"SORT_RO {tag}k BY w GET # GET w",
            f"SORT {tag}k DESC STORE {tag}out", f"LRANGE {tag}out 0 -1",
            f"GEORADIUS {tag}g 1 1 9 km STORE {tag}out", f"ZRANGE {tag}out 0 -1",
            f"GEORADIUSBYMEMBER {tag}g far 9 km STOREDIST {tag}out", f"ZSCORE {tag}out far",
            f"GEOSEARCHSTORE {tag}out {tag}g FROMLONLAT 1 1 BYBOX 1e5 1e5 km",
            f"PFMERGE {tag}q {tag}p", f"PFCOUNT {tag}q {tag}p", f"LCS {tag}w1 {tag}w1",
        ]) == [[None, b"two"], [b"1", None, b"2", None, b"3", None], 3, [b"3", b"2", b"1"],
               1, [b"near"], 1, b"0", 2, "OK", 2, b"9"]

        for option in "BY", "GET":
            for pattern in "w*", f"*{tag}", "{*}", "{}" + f"{tag}*", tag[:-1] + "*}":
                assert "would see only one shard" in client("SORT", f"{tag}k", option, pattern).text
            assert f"in slot {other_slot}" in client("SORT_RO", f"{tag}k", option, f"{other}*").text
        script = "return redis.call('SORT', KEYS[1], 'BY', 'w*')"
        assert "would see only one shard" in client("EVAL", script, 1, f"{tag}k").text

        for reply in client.batch([
                f"SORT {tag}k STORE {other}x", f"GEORADIUS {tag}g 1 1 9 km STOREDIST {other}x",
                f"GEORADIUSBYMEMBER {tag}g far 9 km STORE {other}x", f"PFMERGE {other}x {tag}p",
                f"GEOSEARCHSTORE {other}x {tag}g FROMMEMBER far BYRADIUS 1 m",
                f"PFCOUNT {tag}p {other}p", f"LCS {tag}w1 {other}w1"]):
            assert isinstance(reply, Error) and reply.text.startswith("CROSSSLOT")
        assert client("EXISTS", f"{other}x") == 0
