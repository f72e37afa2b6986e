"""The cmsgpack and struct libraries give Redis's bytes, values and errors."""

import random
import struct

import pytest

from harness import Node, Stack, Word, count
from like_redis import assert_like_redis

# Makes any values into text that loses nothing, and keeps the order of a table's keys.
SHOW = """
local function show(value)
  if type(value) == 'number' then return value == value and ('%.17g'):format(value) or 'nan' end
  if type(value) == 'string' then return '"' .. value .. '"' end
  if type(value) ~= 'table' then return tostring(value) end
  local parts = {}
  for key, element in pairs(value) do
    if type(key) == 'table' then return 'keyed by address' end
    parts[#parts + 1] = show(key) .. '=' .. show(element)
  end
  return #value .. '{' .. table.concat(parts, ',') .. '}'
end
local function all(...) return show({select('#', ...), ...}) end
"""

# One script a line.
CORNERS = r"""
return cmsgpack.pack()
return cmsgpack.pack(nil, function() end, cjson.null, {}, {[0]=1}, {[1.5]=1}, {1, nil, 3}, {[2]=1})
local t = {} t[1] = t t[2] = {t} return cmsgpack.pack(t)
return cmsgpack.pack(('x'):rep(255), ('x'):rep(256), ('x'):rep(65535), ('x'):rep(65536))
local t = {} for i = 1, 65536 do t[i] = i end return redis.sha1hex(cmsgpack.pack(t))
local t = {} for i = 1, 65536 do t[-i] = i end return redis.sha1hex(cmsgpack.pack(t))
return all(cmsgpack.unpack(''), cmsgpack.unpack(12), cmsgpack._NAME, cmsgpack._VERSION)
return cmsgpack.unpack()
return cmsgpack.unpack_limit('\1')
return cmsgpack.unpack('\129\192\1')
return cmsgpack.unpack('\221\255\255\255\255\1')
return cmsgpack.unpack('\223\255\255\255\255\1\1')
return cmsgpack.unpack('\219\255\255\255\255x')
return cmsgpack.unpack(('\1'):rep(9000))
return cmsgpack.pack(cmsgpack.unpack(('\145'):rep(900) .. '\1'))
cmsgpack.pack = nil
struct.pack = nil
return struct.pack()
return struct.pack('i', 'x')
return struct.pack('c9000i', ('x'):rep(9000))
return struct.pack('c2147483647', 'x')
return struct.pack('c2147483648', 'x')
return struct.pack('i33', 1)
return struct.pack('!0')
return struct.pack('!1073741824bi32b\0q', 1, -2, 3)
return tostring(struct.size('c2147483647c2147483647'))
return all(struct.unpack('bc0s', '\2abcd\0'))
return all(struct.unpack('sc0', '2\0ab'))
return struct.unpack('c0', 'x', 1)
return struct.unpack('bc0', '\255x')
return struct.unpack('dc0', struct.pack('d', 0/0))
return struct.unpack('s', 'x')
return struct.unpack('b', 'x', 0)
return struct.unpack('!8d', ('x'):rep(8), -1)
return struct.unpack('b', 'x', 2^62)
return struct.unpack(('b'):rep(9000), ('x'):rep(9000))
""".strip().splitlines()


def some_number(rng: random.Random) -> str:
    """Mostly at an edge between two encodings."""
    edge = 2 ** rng.choice([0, 5, 7, 8, 15, 16, 31, 32, 53, 63, 64, 100])
    return rng.choice([
        *[str(sign * edge + rng.randint(-1, 1)) for sign in (1, 1, -1, -1)],
        repr(rng.uniform(-edge, edge)), str(rng.randint(-999, 999) / 8),
        rng.choice(["1/0", "-1/0", "tonumber('nan')", "tonumber('-0')", "1e300", "5e-324"])])


def some_string(rng: random.Random) -> str:
    return "'" + "".join(f"\\{byte}" for byte in rng.randbytes(rng.choice([0, 1, 3, 31]))) + "'"


def some_value(rng: random.Random, depth: int = 0) -> str:
    kind = rng.randrange(6 if depth < 2 else 4)
    if kind < 4:
        return rng.choice([some_number(rng), some_number(rng), some_string(rng),
                           some_string(rng) + "..'x'", "true", "false", "nil"])
    values = [some_value(rng, depth + 1) for _ in range(rng.choice([0, 1, 2, 3, 15, 16]))]
    if kind == 5:
        values = [f"[{rng.choice([some_string(rng), rng.randint(-1, 4)])}]={value}"
                  for value in values]
    return "{" + ",".join(values) + "}"


def some_message(rng: random.Random) -> bytes:
    """Tags of every kind, followed by too few bytes as often as by enough."""
    return b"".join(rng.choice([
        bytes([rng.randrange(256)]), bytes([rng.choice(b"\x81\x82\x91\x93\xa1\xc0\x01\xff")]),
        bytes([rng.randrange(0xca, 0xd4)]) + rng.randbytes(rng.choice([1, 2, 4, 8])),
        rng.choice([b"\xd9", b"\xda\0", b"\xdb\0\0\0", b"\xdc\0", b"\xdd\0\0\0", b"\xde\0",
                    b"\xdf\0\0\0"]) + rng.choice([b"\0", b"\1\1", b"\2\1\2\3\4"]),
        b"\xcb" + struct.pack(">d", rng.random())]) for _ in range(rng.randint(1, 5)))


def some_format(rng: random.Random) -> list[str]:
    return [rng.choice([*"bBhHlLTiIfdsxc<>! ", f"i{rng.randint(0, 17)}", f"I{rng.randint(0, 32)}",
                        f"c{rng.randint(0, 3)}", f"!{2 ** rng.randint(0, 4)}"])
            if rng.random() < 0.98 else rng.choice(["q", "?", "!3", "7"])
            for _ in range(rng.randint(0, 6))]


def script(code: str, *arguments: Word) -> list[tuple[Word, ...]]:
    return [("EVAL", SHOW + code, 0, *arguments)]


def assert_all_like_redis(stele: Stack, redis: Node, scripts: list[list[tuple[Word, ...]]]) -> None:
    """A few to a connection, which is quicker, while a difference still shows."""
    assert_like_redis(stele.proxy, redis,
                      (sum(scripts[i:i + 4], []) for i in range(0, len(scripts), 4)))


def test_corner_cases(stele: Stack, redis: Node) -> None:
    assert_like_redis(stele.proxy, redis, map(script, CORNERS))


@pytest.fixture
def rng() -> random.Random:
    return random.Random(7)


def test_cmsgpack_packs_random_values(stele: Stack, redis: Node, rng: random.Random) -> None:
    assert_all_like_redis(stele, redis, [
        script(f"local packed = cmsgpack.pack({some_value(rng)}, {some_value(rng)}) "
               "return {packed, all(cmsgpack.unpack(packed))}") for _ in range(count(300))])


def test_cmsgpack_unpacks_random_bytes(stele: Stack, redis: Node, rng: random.Random) -> None:
    assert_all_like_redis(stele, redis, [
        script("return {all(pcall(cmsgpack.unpack, ARGV[1])), "
               "all(pcall(cmsgpack.unpack_one, ARGV[1], ARGV[2])), "
               "all(pcall(cmsgpack.unpack_limit, ARGV[1], ARGV[3], ARGV[2]))}",
               some_message(rng), rng.randint(-1, 4), rng.randint(-1, 3))
        for _ in range(count(1000))])


def test_struct_packs_random_values(stele: Stack, redis: Node, rng: random.Random) -> None:
    scripts = []
    for _ in range(count(600)):
        options = some_format(rng)
        values = "".join(", " + (some_string(rng) if option[0] in "cs" else some_number(rng))
                         for option in options if option[0].isalpha() and option != "x")
        scripts.append(script(f"return struct.pack(ARGV[1]{values})", "".join(options)))
    assert_all_like_redis(stele, redis, scripts)


def test_struct_unpacks_random_bytes(stele: Stack, redis: Node, rng: random.Random) -> None:
    assert_all_like_redis(stele, redis, [
        script("return {all(pcall(struct.size, ARGV[1])), all(pcall(struct.unpack, unpack(ARGV)))}",
               "".join(some_format(rng)),
               bytes(rng.choice([0, 2, 255, rng.randrange(256)]) for _ in range(rng.randrange(70))),
               rng.randint(1, 4))
        for _ in range(count(1000))])
