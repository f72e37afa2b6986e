"""Libraries of functions: loading, calling, stopping, dumping and their bounds."""

from collections.abc import Iterator, Sequence
from typing import Any

import pytest

from harness import Client, Error, Lab, Node, Proxy, Shared, Stack, Word, eventually
from like_redis import Command, assert_like_redis, require_redis_7_0

Request = tuple[Word, ...]
LOW, HIGH = "{b}", "{a}"  # on the first shard and on the second


def load(code: str, name: str = "lib") -> Request:
    return "FUNCTION", "LOAD", "REPLACE", f"#!lua name={name}\n{code}"


def define(function: str, body: str, flags: str = "") -> str:
    return (f"redis.register_function{{function_name='{function}', flags={{{flags}}}, "
            f"callback=function(keys, args) {body} end}}\n")


ONE = define("f", "return 1")
COUNTER = "local n = 0 " + define("count", "n = n + 1 return n")
SPIN = define("spin", "if args[1] then redis.call('set', keys[1], 1) end while true do end")

# One library a line. Each is loaded and listed, and its `f` is called.
LIBRARIES = r"""
redis.register_function('F', function(keys, args) return {keys, args} end)
redis.register_function(12, function() end)
redis.register_function('f', redis.log)
redis.register_function{FUNCTION_NAME='f', callback=function() end, description=1.5}
redis.register_function{function_name='f', callback=function() end, description=''}
redis.register_function{function_name='f', callback=redis.log, flags={'no-cluster', 'NO-WRITES'}}
redis.register_function{function_name='f', callback=redis.log, flags={'allow-stale', 'allow-oom'}}
redis.register_function{function_name='f', callback=redis.log, flags={'allow-cross-slot-keys'}}
local v = ('%x'):format(redis.REDIS_VERSION_NUM) redis.register_function('f',function()return v end)
local r = redis r.register_function('f', function() r.register_function('g', r.log) end)
local r = redis r.register_function('f', function() return r.call('ping') end)
local r = redis r.register_function('f', function() r.call = redis.call end)
redis.register_function('f', redis.log) redis.register_function('f', redis.log)
redis.register_function()
redis.register_function('f')
redis.register_function('f', 1)
redis.register_function({}, redis.log)
redis.register_function('f', redis.log, {})
redis.register_function('a-b', redis.log)
redis.register_function('', redis.log)
redis.register_function{}
redis.register_function{'f'}
redis.register_function{[true]=1}
redis.register_function{function_name={}}
redis.register_function{function_name='f'}
redis.register_function{callback=1}
redis.register_function{description={}}
redis.register_function{flags=1}
redis.register_function{flags={'x'}}
redis.register_function{flags={{}}}
return 1
return +
return nil + 1
x = 1
redis.log = nil
redis.log()
redis.call('ping')
return redis.sha1hex
return math
return pcall
return _G
""".strip().splitlines()

# One function's body a line.
BODIES = r"""
return KEYS
return redis.call('set', keys[1], args[1])
return redis.call('incr', keys[1])
return redis.pcall('nosuch')
return redis.call('fcall', 'f', 0)
return redis.call('function', 'flush')
return {type(redis.debug), type(redis.breakpoint), type(redis.replicate_commands)}
return {type(redis.register_function), redis.REPL_ALL, redis.LOG_WARNING, redis.sha1hex('')}
return {cjson.encode({1}), cmsgpack.pack(1), struct.pack('b', 1), bit.bor(1, 2), math.abs(-1)}
redis.setresp(3) return {redis.call('get', 'none') == nil, {double=1.5}}
return loadstring('return redis.call("ping")')()
error('plain')
error({err='MINE custom'})
x = 1
string.rep = nil
""".strip().splitlines()

SESSIONS: list[str | Sequence[Command]] = [
    *([("FUNCTION", "LOAD", f"{line}\n{ONE}"), "FUNCTION FLUSH"]
      for line in ("", "#!", "#!lua", "#!LUA NAME=a", "#!lua name=", "#!lua name=a-b", "#!lua '",
                   "#!lua name=a name=b", "#!lua name=a x", "#!js name=a", "#!js name=-",
                   "#!lua name=a\0", '#!lua "name=a"  ', "#! name=a")),
    "FUNCTION LOAD '#!lua name=a'; FUNCTION LOAD x y; FUNCTION LOAD REPLACE; FUNCTION STATS; "
    "FUNCTION LOAD REPLACE REPLACE x; FUNCTION DELETE x; FUNCTION KILL; FCALL x x; FUNCTION DUMP; "
    "FUNCTION RESTORE x; FUNCTION RESTORE x y; FUNCTION RESTORE x y z",
    [load(ONE), "FCALL f x", "FCALL f -1", "FCALL f 1", "FCALL_RO f 0", "FUNCTION STATS",
     ("FUNCTION", "LOAD", "#!lua name=lib\n+"), load(define("F", ""), "other"),
     load(define("g", ""), "Lib"), "FUNCTION DELETE LIB", "FUNCTION DELETE Lib", "FCALL g 0",
     "FUNCTION LIST WITHCODE LIBRARYNAME L*", "FUNCTION LIST LIBRARYNAME x", "FUNCTION LIST x",
     "FUNCTION LIST LIBRARYNAME", "FUNCTION LIST WITHCODE WITHCODE",
     load(define("g", "")), "FCALL f 0", "FCALL g 0"],
    [load(define("f", "return redis.call(unpack(args))", "'no-writes'")), "FCALL f 0 del k",
     "FCALL_RO f 0 del k", "FCALL_RO f 0 get none", "FCALL f 0 publish a b"],
    [load(COUNTER), "FCALL count 0", "SCRIPT FLUSH", "FLUSHALL", "FCALL count 0",
     load(COUNTER + "+"), load(COUNTER + "x()"), "FCALL count 0", load(COUNTER), "FCALL count 0",
     "EVAL return(1) 0", "FUNCTION FLUSH", "FCALL count 0", "EVAL return(1) 0"],
    ["MULTI", load(COUNTER), "FCALL count 0", "FCALL count 1 k", "FUNCTION DELETE lib",
     "FCALL count 0", "EXEC"],
]


@pytest.fixture
def server(stele: Stack) -> Iterator[Client]:
    """A client of the shared server, which has no libraries before or after."""
    with stele.server.connect() as client:
        before = client("CONFIG", "GET", "busy-reply-threshold", "script-max-memory", "maxmemory")
        assert client("FUNCTION", "FLUSH") == "OK"
        yield client
        assert client.batch([("CONFIG", "SET", *before), "FUNCTION FLUSH"]) == ["OK"] * 2


@pytest.fixture
def reference(redis: Node) -> Iterator[Client]:
    require_redis_7_0(redis)
    with redis.connect() as client:
        yield client
        assert client("FUNCTION", "FLUSH") == "OK"


@pytest.fixture
def shards(shared: Shared, request: pytest.FixtureRequest) -> Proxy:
    def start(lab: Lab) -> Proxy:
        proxy = lab.proxy([lab.server("--slots", slots, "--busy-reply-threshold", 100)
                           for slots in ("0-8191", "8192-16383")], "--threads", 2)
        proxy.wait_attached()
        return proxy

    proxy = shared.borrow(request, "functions-on-shards", start)
    assert proxy.connect().batch(["FLUSHALL", "FUNCTION FLUSH"]) == ["OK"] * 2
    return proxy


def busy_error(client: Client, key: str = "k") -> Any:
    return eventually(
        lambda: isinstance(reply := client("LLEN", key), Error) and reply, "the server is BUSY")


@pytest.mark.usefixtures("server", "reference")
@pytest.mark.parametrize("protocol", [2, 3])
def test_functions_reply_as_in_redis(endpoint: Node, redis: Node, protocol: int) -> None:
    assert_like_redis(endpoint, redis, [
        *([load(code), "FUNCTION LIST", "FCALL f 1 k a b", "FUNCTION FLUSH"] for code in LIBRARIES),
        *([load(define("f", body)), "FCALL F 1 k text", "FUNCTION FLUSH"] for body in BODIES),
        *SESSIONS], protocol)


def test_valkeys_name_for_redis(server: Client) -> None:
    server(*load("server.register_function('f', function() return server.call('ping') end)"))
    assert server("FCALL", "f", 0) == "PONG"


def test_names_in_one_library_cannot_differ_only_in_case(server: Client) -> None:
    assert "already exists in the library" in server(*load(ONE + define("F", ""))).text


def test_a_coroutine_lasts_between_calls(server: Client) -> None:
    server(*load("local ids " + define("next", """
        ids = ids or coroutine.wrap(function()
          while true do coroutine.yield(redis.call('incr', 'id')) end end)
        return ids()""")))
    assert server.batch(["FCALL next 0", "SCRIPT FLUSH", "FCALL next 0"]) == [1, "OK", 2]


def test_dumps_pass_between_stele_and_redis(stele: Stack, server: Client,
                                            reference: Client) -> None:
    for client in server, reference:
        client.batch([load(COUNTER + "-- compressible\n" * 500, "long"), load(ONE, "short")])
    ours, theirs = stele.proxy.ask("FUNCTION", "DUMP"), reference("FUNCTION", "DUMP")
    assert len(ours) < 1000
    listed = server("FUNCTION", "LIST", "WITHCODE")
    for client, payload in (stele.proxy.connect(), theirs), (reference, ours):
        assert client.batch(["FUNCTION FLUSH", ("FUNCTION", "RESTORE", payload)]) == ["OK"] * 2
        assert sorted(client("FUNCTION", "LIST", "WITHCODE")) == listed
        assert client("FCALL", "count", 0) == 1


def sealed(body: bytes) -> bytes:
    """With RDB's version and Redis's CRC-64."""
    body += b"\x0a\0"
    crc = 0
    for byte in body:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x95AC9329AC4BC9B5 if crc & 1 else 0)
    return body + crc.to_bytes(8, "little")


def rdb_string(text: str) -> bytes:
    return (0x4000 + len(text)).to_bytes(2, "big") + text.encode()


def dumped(**libraries: str) -> bytes:
    return b"".join(b"\xf5" + rdb_string(f"#!lua name={name}\n{code}")
                    for name, code in libraries.items())


@pytest.mark.usefixtures("server", "reference")
def test_restore_is_all_or_nothing(endpoint: Node, redis: Node) -> None:
    early = b"\xf6" + rdb_string("old") + rdb_string("LUA") + b"\1\1d" + rdb_string(define("g", ""))
    bodies = [
        b"", early, dumped(new=define("g", "return 2")), dumped(lib=define("g", "return 2")),
        dumped(new=define("COUNT", "return 7")), dumped(lib=ONE, one=define("count", "return 7")),
        dumped(a=define("g", ""), b=define("g", "")), dumped(a=define("g", "")) * 2,
        dumped(a=define("g", ""), b="+"), dumped(a=define("g", ""), b=""),
        dumped(a=define("g", "")) + b"\0", b"\xf5\x7f\xffshort"]
    payloads = [*map(sealed, bodies), sealed(bodies[2])[:-1] + b"?"]
    # With two clashes, which one is named depends on Redis's hash seed.
    assert_like_redis(endpoint, redis, [
        ["FUNCTION FLUSH", load(COUNTER), load(ONE, "one"), "FCALL count 0",
         ("FUNCTION", "RESTORE", payload, policy), "FCALL count 0", "FCALL f 0", "FCALL g 0",
         "FUNCTION STATS"]
        for payload in payloads for policy in ("append", "REPLACE", "FLUSH")
        if (payload, policy) != (sealed(bodies[5]), "append")])


def test_a_payload_cannot_claim_unbounded_memory(server: Client) -> None:
    for body in b"\xf5\x81" + b"\x7f" * 8, b"\xf5\xc3\1\x81" + b"\x7f" * 8 + b"x", b"\xf6", b"\xf5":
        assert isinstance(server("FUNCTION", "RESTORE", sealed(body)), Error)


def test_a_load_that_loops_times_out_while_others_wait(stele: Stack, server: Client) -> None:
    server.batch(["CONFIG SET busy-reply-threshold 5", load(ONE)])
    loader = stele.proxy.connect()
    loader.send(*load(define("f", "return 2") + "while true do end"))
    while not loader.has_input(0.02):
        assert server("FCALL", "f", 0) == 1
    assert loader.read() == Error("ERR Error registering functions: ERR FUNCTION LOAD timeout")
    assert server("FCALL", "f", 0) == 1


@pytest.mark.parametrize("run, kill, other_kill", [
    (("FCALL", "SPIN", 0), "FUNCTION", "SCRIPT"),
    (("EVAL", "while true do end", 0), "SCRIPT", "FUNCTION")])
def test_each_kill_ends_only_its_own_kind(endpoint: Node, server: Client, run: Request, kill: str,
                                          other_kill: str) -> None:
    server.batch(["CONFIG SET busy-reply-threshold 5", load(SPIN)])
    runner, other = endpoint.connect(), endpoint.connect(3)
    runner.send(*run)
    busy = busy_error(other)
    assert busy.text.endswith(f"You can only call {kill} KILL or SHUTDOWN NOSAVE.")
    assert other.batch([(other_kill, "KILL"), "FUNCTION FLUSH", load(ONE)]) == [busy] * 3
    stats = other("FUNCTION", "STATS")
    if kill == "SCRIPT":
        assert stats == busy
    else:
        assert stats[b"running_script"].pop(b"duration_ms") >= 5
        assert stats[b"running_script"] == {b"name": b"spin", b"command": [b"FCALL", b"SPIN", b"0"]}
    assert other(kill, "KILL") == "OK"
    assert runner.read().text.startswith("ERR Script killed by user")


def test_a_function_that_has_written_cannot_be_killed(lab: Lab) -> None:
    node = lab.server("--busy-reply-threshold", 5, lease_ms=50)
    runner, other = node.connect(), node.connect()
    runner(*load(SPIN))
    runner.send("FCALL", "spin", 1, "written", "yes")
    busy_error(other)
    assert other("FUNCTION", "KILL").text.startswith("UNKILLABLE")
    node.stop()


def test_functions_above_maxmemory(server: Client) -> None:
    write = "return redis.call('set', 'k', 1)"
    server(*load(ONE + define("reads", "return 2", "'no-writes'")
                 + define("writes", write, "'allow-oom'")))
    payload = server("FUNCTION", "DUMP")
    server.batch([("SET", "large", "x" * 3_000_000), "CONFIG SET maxmemory 2mb"])
    for reply in server.batch(["FCALL f 0", load(ONE), ("FUNCTION", "RESTORE", payload)]):
        assert reply.text.startswith("OOM command not allowed")
    assert server.batch(["FCALL reads 0", "FCALL writes 0"]) == [2, "OK"]


def test_functions_and_scripts_share_one_bound(server: Client) -> None:
    server.batch(["SCRIPT FLUSH", "CONFIG SET script-max-memory 8mb"])
    fill = "for i = 1, 1300 do kept[i] = ('x'):rep(4000) .. i end return #kept"
    server(*load("local kept = {} " + define("fill", fill)))
    for _ in range(2):
        # What either leaves as garbage is no loss to the other.
        assert server("EVAL", "local kept = {} " + fill, 0) == 1300
        assert server("FCALL", "fill", 0) == 1300
        assert "script-max-memory" in server("EVAL", "local kept = {} " + fill, 0).text
        assert server(*load("local kept = {} " + define("fill", fill))) == b"lib"


@pytest.mark.parametrize("code", [
    "local s = 'x' while true do s = s .. s end",
    "local s = ('x'):rep(99999) for i = 1, 1e9 do "
    "redis.register_function{function_name='f' .. i, callback=redis.log, description=s} end",
    ONE + "--" + "x" * 3_000_000], ids=["state", "descriptions", "code"])
def test_a_library_that_does_not_fit_leaves_nothing(server: Client, code: str) -> None:
    server.batch(["SCRIPT FLUSH", "CONFIG SET script-max-memory 2mb", load(COUNTER)])
    for calls in 1, 2, 3:
        assert "script-max-memory" in server(*load(code)).text
        assert server("FCALL", "count", 0) == calls
        assert server("EVAL", "return #('x'):rep(300000)", 0) == 300_000


def test_replacing_a_library_frees_the_old_one(server: Client) -> None:
    server("CONFIG", "SET", "script-max-memory", "2mb")
    code = define("f", "return #s") + "--" + "x" * 50_000
    assert server.batch(load(f"local s = ('x'):rep(50000) .. {i} {code}")
                        for i in range(100)) == [b"lib"] * 100


@pytest.mark.xdist_group("functions-on-shards")
def test_every_shard_has_the_libraries(shards: Proxy) -> None:
    client = shards.connect()
    add = define("add", "return redis.call('incr', keys[#keys])")
    calls = [f"FCALL add 1 {LOW}", f"FCALL add 1 {HIGH}"]
    missing = [Error("ERR Function not found")] * 2
    assert client.batch([load(add), *calls]) == [b"lib", 1, 1]
    payload = client("FUNCTION", "DUMP")
    assert client.batch(["FUNCTION DELETE lib", *calls]) == ["OK", *missing]
    assert client.batch([("FUNCTION", "RESTORE", payload), *calls]) == ["OK", 2, 2]
    assert len(client("FUNCTION", "LIST")) == 1
    for call in calls:
        assert client.batch(["MULTI", call, call, "EXEC"])[-1] == [3, 4]
    assert client("FCALL", "add", 2, LOW, HIGH).text.startswith("CROSSSLOT")
    assert client.batch(["FUNCTION FLUSH", *calls]) == ["OK", *missing]


@pytest.mark.xdist_group("functions-on-shards")
def test_a_transaction_cannot_load_on_one_shard_alone(shards: Proxy) -> None:
    client = shards.connect()
    assert client.batch(["MULTI", load(ONE), "EXEC"])[-1].text.startswith("EXECABORT")
    assert client("FUNCTION", "LIST") == []


@pytest.mark.xdist_group("functions-on-shards")
@pytest.mark.parametrize("key", [LOW, HIGH])
def test_function_kill_finds_the_shard(shards: Proxy, key: str) -> None:
    runner, other = shards.connect(), shards.connect()
    runner(*load(SPIN))
    runner.send("FCALL", "spin", 1, key)
    busy = busy_error(other, key)
    assert other.batch(["SCRIPT KILL", "FUNCTION KILL"]) == [busy, "OK"]
    assert runner.read().text.startswith("ERR Script killed by user")


def test_a_declared_writer_is_refused_above_maxmemory_before_its_transaction_runs(lab: Lab) -> None:
    def outcomes(node: Node) -> list[object]:
        admin, replies = node.connect(), []
        for flags in "", " flags=allow-oom", " flags=no-writes":
            client = node.connect()
            assert admin("CONFIG", "SET", "maxmemory", 0) == "OK"
            client.batch(["MULTI", "PING", ("EVAL", f"#!lua{flags}\nreturn 1", 0)])
            assert admin("CONFIG", "SET", "maxmemory", 1) == "OK"
            replies.append(client("EXEC"))
        return replies

    ours = outcomes(lab.stack().proxy)
    assert ours == outcomes(lab.redis()) and "EXECABORT" in str(ours[0])
