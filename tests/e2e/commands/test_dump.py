"""DUMP and RESTORE, whose payloads go both ways between Stele and redis-server."""

import random
import struct
import time
from collections.abc import Iterator
from typing import Any

import pytest

from differential.twins import READ_WHOLE
from harness import Client, Error, Lab, Node, Stack, Word, eventually
from like_redis import assert_like_redis, require_redis_7_0, wait_for_blocked

BAD_DATA = Error("ERR Bad data format")
Commands = list[list[Word]]


def crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x95AC9329AC4BC9B5 if crc & 1 else 0)
    return crc


CRC_TABLE = [crc_of_byte(byte) for byte in range(256)]


def sealed(body: bytes, version: int = 10) -> bytes:
    body += struct.pack("<H", version)
    crc = 0
    for byte in body:
        crc = CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    return body + struct.pack("<Q", crc)


def length(number: int) -> bytes:
    return bytes([number]) if number < 64 else b"\x81" + struct.pack(">Q", number)


def strings(*texts: bytes) -> bytes:
    return b"".join(length(len(text)) + text for text in texts)


def listpack(*items: bytes | int) -> bytes:
    """Of short strings and of integers from 0 to 127."""
    coded = [bytes([item]) if isinstance(item, int) else bytes([0x80 | len(item)]) + item
             for item in items]
    body = b"".join(element + bytes([len(element)]) for element in coded)
    return strings(struct.pack("<IH", len(body) + 7, len(items)) + body + b"\xff")


def ziplist(*elements: bytes) -> bytes:
    """Of elements that are coded already."""
    body, last = b"", b""
    for element in elements:
        last = (bytes([len(last)]) if len(last) < 254 else b"\xfe" + struct.pack("<I", len(last))
                ) + element
        body += last
    header = struct.pack("<IIH", len(body) + 11, 10 + len(body) - len(last), len(elements))
    return strings(header + body + b"\xff")


def run_of_zeros(references: int) -> bytes:
    """A compressed string of 1 + 264 * references bytes."""
    compressed = b"\0\0" + b"\xe0\xff\0" * references
    return b"\xc3" + length(len(compressed)) + length(1 + 264 * references) + compressed


def stream_id(ms: int) -> bytes:
    return struct.pack(">QQ", ms, 0)


def stream(form: int = 19, second: int = 1, live: int = 2, size: int = 2, last: int = 6,
           pending: tuple[int, ...] = (5,), held: tuple[int, ...] = (5,), consumers: int = 1,
           groups: int = 1) -> bytes:
    """With its defaults a valid one, of the entries 5-0 and 6-0."""
    node = listpack(live, 0, 1, b"f", 0, 2, 0, 0, b"a", 4, 0, second, 0, 1, b"g", b"b", 6)
    times = struct.pack("<q", 1000) * (2 if form == 21 else 1)
    consumer = strings(b"c") + times + length(len(held)) + b"".join(map(stream_id, held))
    group = (strings(b"g") + b"\5\0" + (b"" if form == 15 else b"\1") + length(len(pending))
             + b"".join(stream_id(ms) + struct.pack("<q", 900) + b"\3" for ms in pending)
             + length(consumers) + consumer * consumers)
    return (bytes([form, 1]) + strings(stream_id(5)) + node + bytes([size, last, 0])
            + (b"" if form == 15 else b"\5\0\0\0\2") + length(groups) + group * groups)


def contents(client: Client, key: Word) -> Any:
    """All that a RESP2 client can see of a value."""
    kind, encoding = client.batch([("TYPE", key), ("OBJECT", "ENCODING", key)])
    if kind == "stream":
        info = client("XINFO", "STREAM", key, "FULL", "COUNT", 0)
        return kind, encoding, info[:4] + info[6:]  # all but the radix tree's nodes
    name, *rest = READ_WHOLE[kind]
    value = client(name, key, *rest)
    if encoding == b"hashtable":
        value = sorted(zip(value[::2], value[1::2]) if kind == "hash" else value)
    return kind, encoding, value


class Values:
    """Makes commands that build values, with sizes and numbers around the format's limits."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def integer(self, most_bits: int = 63) -> int:
        bits = self.random.choice([b for b in (0, 3, 7, 12, 15, 23, 31, 62, 63) if b <= most_bits])
        return self.random.choice([-1, 1]) * (1 << bits) + self.random.randint(-2, 1)

    def text(self, longest: int) -> bytes:
        if self.random.random() < 0.4:
            return self.random.choice([b"%d", b"%d", b"%d", b"0%d", b"+%d"]) % self.integer()
        size = self.random.choice([size for size in (0, 1, 5, 20, 21, 63, 64, 65, 125, 126, 4095,
                                                     4096, 8190, 16377, 16378, 16384, 70000)
                                   if size <= longest])
        return self.random.randbytes(size) if self.random.random() < 0.5 else b"z" * size

    def score(self) -> Word:
        return self.random.choice([str(self.integer()), "inf", "-inf", "-0", "1e300", "5e-324",
                                   repr(self.random.uniform(-9, 9))])

    def stream(self, entries: int, longest: int) -> Commands:
        ids = sorted({(self.random.choice([1, 2, 1000, 1 << 63]), abs(self.integer()) + i)
                      for i in range(entries)})
        names = [f"{ms}-{sequence}" for ms, sequence in ids]
        commands: Commands = [["XGROUP", "CREATE", "k", group, 0, "MKSTREAM"] for group in "a7"]
        for name in names:
            fields = self.random.choice([["f"], ["f"], ["f", "12"], ["", "f", "f"]])
            commands.append(["XADD", "k", name])
            for field in fields:
                commands[-1] += [field, self.text(longest)]
        for consumer in ("x", "y", "x", ""):
            commands.append(["XREADGROUP", "GROUP", "a", consumer, "COUNT", entries // 6 + 1,
                             "STREAMS", "k", ">"])
        for name in self.random.sample(names, len(names) // 4):
            commands.append(self.random.choice([["XDEL", "k", name], ["XACK", "k", "a", name]]))
        return [*commands, ["XGROUP", "CREATECONSUMER", "k", "7", "idle"],
                ["XTRIM", "k", "MAXLEN", entries * 3 // 4]]

    def all(self) -> Iterator[Commands]:
        for _ in range(40):
            yield [["SET", "k", self.text(70000)]]
        for size, longest in [(1, 5), (3, 70000), (40, 64), (40, 16384), (128, 64), (900, 21)]:
            texts = [self.text(longest) for _ in range(size)]
            yield [["RPUSH", "k", *texts]]
            yield [["SADD", "k", *texts]]
            yield [["HSET", "k", *(word for i, text in enumerate(texts)
                                   for word in (text if size < 900 else str(i).encode(), text))]]
            yield [["ZADD", "k", *(word for text in texts for word in (self.score(), text))]]
            yield self.stream(size, longest)
        for bits in (12, 15, 23, 31, 62):
            yield [["SADD", "k", *(self.integer(bits) for _ in range(30))]]
        yield [["SADD", "k", *range(-300, 300)]]
        yield [["ZADD", "k", *(word for i in range(200) for word in (self.score(), i))]]
        yield self.stream(0, 0)


@pytest.mark.parametrize("seed", [1, 2])
def test_values_go_to_redis_and_come_from_it(stele: Stack, lab: Lab, seed: int) -> None:
    redis = lab.redis("--sanitize-dump-payload", "yes")
    require_redis_7_0(redis)
    ours, theirs = stele.proxy.connect(), redis.connect()
    for commands in Values(seed).all():
        for source, target in ((ours, theirs), (theirs, ours)):
            replies = source.batch([("DEL", "k"), *commands])
            assert not [reply for reply in replies if isinstance(reply, Error)]
            payload = source("DUMP", "k")
            for client in (ours, theirs):
                assert client("RESTORE", "copy", 0, payload, "REPLACE") == "OK"
            assert contents(ours, "copy") == contents(theirs, "copy")
            assert contents(target, "copy")[-1] == contents(source, "k")[-1]


def test_small_values_have_the_bytes_that_redis_gives(endpoint: Node, redis: Node) -> None:
    builders = ["SET k 1", "SET k -129", "SET k 2147483648", "SET k ''", "APPEND k text",
                "RPUSH k a 1 -4097", "SADD k 3 -70000", "HSET k f 1", "ZADD k 1.5 a -3 b",
                "XADD k 1-1 f v"]
    for protocol in (2, 3):
        assert_like_redis(endpoint, redis, [f"DEL k; DUMP k; {b}; DUMP k; DEL k" for b in builders],
                          protocol)


ZIPLIST_ELEMENTS = [b"\x01a", b"\x41\x2c" + b"b" * 300, b"\x80\0\0\0\x02cd", b"\xf1", b"\xfd",
                    b"\xfe\x80", b"\xc0\0\x80", b"\xf0\0\0\x80", b"\xd0\0\0\0\x80",
                    b"\xe0" + struct.pack("<q", -1 << 63)]
OLDER_FORMS = [
    b"\x01\x02" + strings(b"a") + b"\xc1\x00\x01",
    b"\x03\x04" + strings(b"a", b"1.5", b"b") + b"\xfe" + strings(b"c") + b"\xff\1d\2-0",
    b"\x09" + strings(b"\x02\x01a\x01\x02bxx\x01c\xfe\0\1\0\0\0" + b"d" * 256 + b"\xff"),
    b"\x0a" + ziplist(*ZIPLIST_ELEMENTS),
    b"\x0c" + ziplist(b"\x01a", b"\xf2", b"\xf3", b"\x032.5"),
    b"\x0d" + ziplist(b"\x01a", b"\xf2", b"\xf3", b"\x01b"),
    b"\x0e\x03" + ziplist(b"\x01a") + ziplist() + ziplist(*ZIPLIST_ELEMENTS),
    b"\x12\x03\x02" + listpack(b"a", 1) + b"\x01" + strings(b"plain") + b"\x02" + listpack(),
    b"\x00" + strings(b"text") + b"what follows a value is ignored",
    stream(15), stream(19)]


def test_older_forms_mean_what_they_do_to_redis(stele: Stack, redis: Node) -> None:
    require_redis_7_0(redis)
    ours, theirs = stele.proxy.connect(), redis.connect()
    for body in OLDER_FORMS:
        for client in (ours, theirs):
            assert client("RESTORE", "k", 0, sealed(body, 6), "REPLACE") == "OK", body
        assert contents(ours, "k") == contents(theirs, "k")


def test_the_forms_of_version_11_are_read(stele: Stack) -> None:
    client = stele.proxy.connect()
    for key, body in (("set", b"\x14" + listpack(b"a", 7)), ("new", stream(21)), ("old", stream())):
        assert client("RESTORE", key, 0, sealed(body, 11)) == "OK"
    assert sorted(client("SMEMBERS", "set")) == [b"7", b"a"]
    assert contents(client, "new") == contents(client, "old")
    assert client("RESTORE", "k", 0, sealed(b"\0\0", 15)) == Error(
        "ERR DUMP payload version or checksum are wrong")


NAN = struct.pack("<d", float("nan"))
HUGE = length(1 << 60)
DAMAGED = [
    b"", b"\x06\0", b"\x07\0", b"\x08\0", b"\x16\0", b"\0" + HUGE, b"\0\xc4", b"\0\x82",
    b"\0\xc3\0\0", b"\0\xc3\2" + HUGE + b"\0a", b"\0\xc3\2\2\0a", b"\0\xc3\2\3\x20\0",
    *(bytes([form]) + count for form in (1, 2, 3, 4, 5, 14, 18) for count in (b"\0", HUGE)),
    *(bytes([form]) + listpack() for form in (16, 17, 20)),
    *(bytes([form]) + ziplist() for form in (10, 12, 13)),
    b"\x02\x02" + strings(b"a", b"a"), b"\x02\x02\xc0\x01" + strings(b"1"),
    b"\x04\x02" + strings(b"f", b"1", b"f", b"2"), b"\x05\x01" + strings(b"m") + NAN,
    b"\x03\x01\1m\xfd", b"\x03\x02" + strings(b"m", b"1", b"m", b"2"), b"\x03\x01\1m\1x",
    b"\x0b" + strings(struct.pack("<II2h", 2, 2, 5, 5)), b"\x0b\x08\x02" + bytes(7),
    b"\x0b" + strings(struct.pack("<IIh", 2, 9, 5)), b"\x0b" + strings(struct.pack("<II", 0, 1)),
    b"\x10" + listpack(b"f"), b"\x10" + listpack(1, b"a", b"1", b"b"),
    b"\x11" + listpack(b"m", b"nan"), b"\x0d" + ziplist(b"\x01f"), b"\x09\x02\x00\xff",
    b"\x12\x01\x03" + listpack(1), b"\x12\x01\x02" + listpack(), b"\x12\x01\x01\x00",
    stream(second=0), stream(live=1), stream(live=3), stream(size=1), stream(last=5),
    stream(held=()), stream(held=(5, 5)), stream(held=(6,)), stream(pending=(5, 5)),
    stream(pending=(), held=(), consumers=2), stream(groups=2)]


def test_a_damaged_payload_changes_nothing(stele: Stack) -> None:
    client = stele.proxy.connect()
    assert client("SET", "k", "kept") == "OK"
    cut_short = [body[:end] for body in (OLDER_FORMS[7], stream()) for end in range(len(body))]
    for body in DAMAGED + cut_short:
        assert client("RESTORE", "k", 0, sealed(body), "REPLACE") == BAD_DATA, body
    assert client("GET", "k") == b"kept"


def test_what_a_payload_expands_to_is_bounded(lab: Lab) -> None:
    client = lab.server("--maxmemory", "4mb", "--proto-max-bulk-len", "1mb", lease_ms=50).connect()
    assert client("RESTORE", "k", 0, sealed(b"\0" + run_of_zeros(4000))) == Error(
        "ERR string exceeds maximum allowed size (proto-max-bulk-len)")
    assert client("RESTORE", "k", 0, sealed(b"\x01\x06" + run_of_zeros(3000) * 6)) == Error(
        "OOM the restored value would be larger than 'maxmemory'.")
    assert client("DBSIZE") == 0
    # Its listpack is longer than a string may be.
    assert client("RPUSH", "k", b"x" * (1 << 20)) == 1
    assert client("RESTORE", "copy", 0, client("DUMP", "k")) == "OK"


def test_the_names_that_entries_share_are_written_once(stele: Stack, redis: Node) -> None:
    require_redis_7_0(redis)
    ours, theirs = stele.proxy.connect(), redis.connect()
    ours.batch([*(("XADD", "k", i, "other" if i == 2 else "n" * 1000, i) for i in range(1, 60)),
                "XDEL k 1"])
    assert theirs("RESTORE", "k", 0, ours("DUMP", "k")) == "OK"
    assert contents(theirs, "k") == contents(ours, "k")
    assert theirs("MEMORY", "USAGE", "k") < 5000


@pytest.mark.parametrize("protocol", [2, 3])
def test_options_and_errors_are_those_of_redis(endpoint: Node, redis: Node, protocol: int) -> None:
    good = sealed(b"\0\1v")

    def restore(ttl: Word, options: str = "", payload: bytes = good) -> list[Word]:
        return ["RESTORE", "k", ttl, payload, *options.split()]

    options = ["x", "IDLETIME", "IDLETIME x", "IDLETIME -1", "IDLETIME 1 FREQ 1", "FREQ 256",
               "FREQ 1 IDLETIME 1", "FREQ -1", "FREQ x", "FREQ 1 FREQ 2", "replace REPLACE absttl"]
    assert_like_redis(endpoint, redis, [
        [restore(0, words) for words in options],
        [restore("x", "", b""), restore("x", "REPLACE"), restore(-1, "REPLACE", b""),
         restore(0, "REPLACE", b"short"), restore(0, "REPLACE", good[:-1] + b"?"), "GET k"],
        [restore(1 << 50, "REPLACE ABSTTL"), "PEXPIRETIME k", restore(0, "REPLACE"), "TTL k",
         restore(1, "REPLACE ABSTTL"), "EXISTS k", restore(1, "ABSTTL"), "EXISTS k",
         restore((1 << 63) - 1), "EXISTS k", restore(100_400), "TTL k", "DEL k"],
        [restore(0, "IDLETIME 5000"), "EVAL 'return math.floor(redis.call(\"OBJECT\", \"IDLETIME\","
         " KEYS[1]) / 100)' 1 k", "DEL k", ["RESTORE-ASKING", "k", 0, good], "GET k"],
        ["WATCH k", restore(0), "MULTI", "DUMP k", "EXEC",
         "WATCH k", restore(0, "REPLACE"), "MULTI", "DUMP k", "EXEC"],
        ["EVAL 'return redis.call(\"RESTORE\", KEYS[2], 0, redis.call(\"DUMP\", KEYS[1]))' 2 k c",
         "GET c"]], protocol)


def test_a_restored_key_has_the_use_that_it_is_given(lab: Lab) -> None:
    client = lab.server(lease_ms=50).connect()
    restore: tuple[Word, ...] = ("RESTORE", "k", 0, sealed(b"\0\1v"), "REPLACE")
    assert client(*restore, "IDLETIME", 1 << 62) == "OK"
    assert client("OBJECT", "IDLETIME", "k") // 86400 == 40
    assert client("CONFIG", "SET", "maxmemory-policy", "allkeys-lfu", "lfu-decay-time", 0) == "OK"
    for options, frequency in (("FREQ 200", 200), ("", 5), ("IDLETIME 9", 5)):
        assert client(*restore, *options.split()) == "OK"
        assert client("OBJECT", "FREQ", "k") == frequency


def test_restore_notifies(lab: Lab) -> None:
    server = lab.server("--notify-keyspace-events", "KA", lease_ms=50)
    client, listener = server.connect(), server.connect()
    listener("SUBSCRIBE", "__keyspace@0__:k")
    soon = int(time.time() + 1000) * 1000
    client.batch([*(("RESTORE", "k", at, sealed(b"\0\1v"), "REPLACE", "ABSTTL")
                    for at in (1, soon, 0, 1)), "PUBLISH __keyspace@0__:k end"])
    assert [listener.read()[2] for _ in range(4)] == [b"restore", b"restore", b"del", b"end"]


def test_restore_wakes_blocked_clients(endpoint: Node) -> None:
    client, popping, reading = (endpoint.connect() for _ in range(3))
    popping.send("BLPOP", "list", 0)
    reading.send("XREAD", "BLOCK", 0, "STREAMS", "stream", "5-0")
    wait_for_blocked(client, 2)
    assert client("RESTORE", "list", 0, sealed(b"\1\1\1v")) == "OK"
    assert client("RESTORE", "stream", 0, sealed(stream())) == "OK"
    assert popping.read() == [b"list", b"v"]
    assert reading.read() == [[b"stream", [[b"6-0", [b"g", b"b"]]]]]


def test_a_restored_hash_is_read_one_sided_at_once(stele: Stack) -> None:
    client = stele.proxy.connect()
    assert client("HSET", "model", *range(200)) == 100
    payload = client("DUMP", "model")

    def one_sided() -> bool:
        assert client("RESTORE", "k", 0, payload, "REPLACE") == "OK"
        before = stele.server.info("commandstats").get("cmdstat_hget")
        assert client("HGET", "k", 8) == b"9"
        return stele.server.info("commandstats").get("cmdstat_hget") == before

    eventually(one_sided, "the first read of a restored hash needs no server")
