"""Lua scripts: their replies, their sandbox and their bounds."""

import hashlib
from collections.abc import Iterator

import pytest

from harness import Client, Error, Lab, Node, Stack, eventually
from like_redis import assert_like_redis

# One script a line. KEYS are a string, a hash and a missing key.
SCRIPTS = r"""
return {1, 2.9, -2.9, 'a\0b', true, false, {}, {{'deep'}}, nil, 'unseen'}
return {KEYS, ARGV, #KEYS, function() end, cjson.null}
return {{ok='a\r\nb'}, {err='MINE a\nb'}, {double=0.1}, {double=1/0}, {big_number='1\n2'}}
return {{map={a=1}}, {set={a=true}}, {verbatim_string={format='md', string='x'}}, {ok=1}}
return {{verbatim_string={format='txt'}, 1}, setmetatable({}, {__index=function() error() end})}
return {redis.status_reply('FINE'), redis.error_reply('word'), redis.error_reply('-MINE  x\r\n')}
return {redis.error_reply(1), redis.status_reply(), redis.error_reply('')}
return {redis.call('get', KEYS[1]), redis.call('get', KEYS[3]), redis.call('ping'), 1}
return {type(redis.call('get', KEYS[3])), redis.call('hgetall', KEYS[2]), redis.call('ping').ok}
redis.setresp(3) return {type(redis.call('get', KEYS[3])), redis.call('hgetall', KEYS[2]), true}
redis.setresp(3) redis.call('zadd', 'z', 1.5, 'm') return redis.call('zscore', 'z', 'm')
redis.setresp(3) redis.call('sadd', 'set', 'm') return {redis.call('smembers', 'set'), false}
redis.setresp(3) return redis.call('info', 'cluster')
redis.setresp(4)
return {redis.call('echo', 0.1), redis.call('echo', 2^53), redis.call('echo', 1e30)}
return #redis.call('echo', string.rep('x', 100000))
redis.call('select', 5) redis.call('set', 'five', 5) return redis.call('dbsize')
return {redis.call('blpop', KEYS[3], 0), 1}
return redis.call('incr', KEYS[2])
return redis.pcall('incr', KEYS[2])
return {pcall(redis.call, 'incr', KEYS[2])}
return select(2, xpcall(function() redis.call('nosuch') end, function(e) return e.err .. '!' end))
return redis.call('get')
return redis.call('nosuch')
return redis.call('stele', 'hello')
return redis.call('multi')
return redis.call('eval', 'return 1', 0)
return redis.call()
return redis.pcall('get', {})
return {redis.sha1hex(''), redis.sha1hex('abc'), redis.replicate_commands(), redis.REDIS_VERSION}
return {redis.set_repl(redis.REPL_ALL), redis.log(redis.LOG_DEBUG, 'a', 1)}
return {redis.acl_check_cmd('get', 'k'), redis.REDIS_VERSION_NUM, _VERSION}
redis.set_repl(9)
redis.log(9, 'x')
redis.sha1hex()
error('plain')
error({err='MINE custom'})
error()
return nil + 1
return +
return nosuch
return os.time()
return io
return debug
return package
return require
return dofile
return loadfile
return print
x = 1
redis = nil
redis.call = nil
string.len = nil
cjson.encode = nil
rawset(_G, 'x', 1)
setmetatable(_G, {})
table.insert(math, 1)
return {rawget(_G, 'nosuch') == nil, rawget(_G, 'redis') == redis, _G._G == _G, type(redis)}
local n = 0 for _ in pairs(bit) do n = n + 1 end return n
local t = setmetatable({}, {}) rawset(t, 1, 'b') table.insert(t, 'a') table.sort(t) return t
return {('x'):rep(3), ('a,b'):match('(%a),(%a)'), string.find('a.b', '.', 1, true), unpack({1, 2})}
return {loadstring('return 1 + 1')(), select(2, loadstring('return +'))}
local parts = {'return ', '4', '2'} return load(function() return table.remove(parts, 1) end)()
local f = coroutine.wrap(function() coroutine.yield(redis.call('ping')) end) return f()
math.randomseed(7) return {math.random(1000), math.random(-5, 5), tostring(math.random())}
return math.random(0)
return {bit.band(12, 10), bit.tohex(255, -4), bit.tohex(-1), bit.lshift(1, 31)}
return cjson.encode({1, 'a"/', {b={}}, cjson.null, 0.1, true, nil, 8})
return cjson.decode('[1, "a", {"b": 2}, [null, 3]]')
return cjson.decode('{')
return cjson.encode({[1000]=1})
local t = {} t[1] = t return cjson.encode(t)
cjson.encode_sparse_array(true) return {cjson.encode({[99]=1}), cjson.encode_sparse_array(false)}
local j = cjson.new() j.encode_number_precision(2) return {j.encode(1.234), cjson.encode(1.234)}
local j = cjson.new().new() j.mine = 1 return {j.mine, j.decode('[4]'), j.null == cjson.null}
local keep = cjson.new().encode_keep_buffer return {keep(), keep('off'), keep(), keep(true)}
return {select('#', redis.debug('a', 1)), type(redis.breakpoint()), redis.breakpoint()}
""".strip().splitlines()

SHA_OF_RETURN_1 = hashlib.sha1(b"return 1").hexdigest()

SESSIONS: list[str | list[tuple[str | int, ...]]] = [
    f"SCRIPT FLUSH; EVALSHA {SHA_OF_RETURN_1} 0; SCRIPT LOAD 'return 1'; "
    f"EVALSHA {SHA_OF_RETURN_1.upper()} 0; SCRIPT EXISTS {SHA_OF_RETURN_1} x; SCRIPT FLUSH ASYNC; "
    f"SCRIPT EXISTS {SHA_OF_RETURN_1}; EVAL 'return 1' 0; EVALSHA_RO {SHA_OF_RETURN_1} 0",
    "EVAL '' 0; EVAL '' x; EVAL '' -1; EVAL '' 2 a; EVALSHA x x; SCRIPT LOAD +; SCRIPT KILL; "
    "SCRIPT FLUSH x",
    [("EVAL_RO", f"return redis.call({call})", 0)
     for call in ("'get', 's'", "'del', 's'", "'publish', 'a', 'b'")],
    [(command, f"{line}\nreturn redis.call('del', 'none')", 0)
     for command in ("EVAL", "EVAL_RO")
     for line in ("#!lua", "#!lua flags=", "#!lua flags=no-writes,allow-stale", "#!lua flags=x",
                  "#!lua flags=allow-oom,", "#!lua x=1", "#!js", "#!lua '")],
    [("EVAL", "#!lua", 0), ("EVAL", "\x1bLuaQ", 0)],
]

# Each tries to leave something behind, and may fail.
TAMPERING = r"""
getmetatable('').__index.rep = nil
getmetatable('').__index = {}
rawset(getmetatable(''), '__index', {})
rawset(string, 'rep', 1)
getmetatable(_G).__index = {leak=1}
getmetatable(string).__index.rep = nil
local _, t = pairs(_G) rawset(t, 'leak', 1)
for name, library in next, _G do if name == 'string' then library.rep = nil end end
rawget(_G, 'string').rep = nil
rawset(getfenv(tostring), 'leak', 1)
loadstring('leak = 1')()
coroutine.wrap(function() leak = 1 end)()
table.insert(_G, 1)
table.foreach(_G, function(_, library) library.leak = 1 end)
setfenv(0, {leak=1})
getmetatable(redis).leak = 1
KEYS.leak = 1
server.leak = 1
cjson.encode_number_precision(2)
cjson.new().encode_number_precision(2)
getmetatable(newproxy(true)).__gc = function() redis.call('set', 'leak', 1) end
""".strip().splitlines()

UNTOUCHED = """
collectgarbage()
return {('x'):rep(2), string.rep('y', 2), cjson.encode(1.2345), type(rawget(_G, 1)),
        type(rawget(_G, 'leak') or redis.leak or string.leak), type(KEYS.leak),
        redis.call('exists', 'leak')}"""

# Each would crash the process, or take all its memory, in a plain Lua 5.1. With the error's text.
EXCESSES = {
    "loadstring(string.dump(function() end))()": "attempt to call a nil value",
    r"assert(loadstring('\27LuaQ'))": "unexpected symbol",
    r"local s = '\27LuaQ' assert(load(function() local r = s s = nil return r end))": "unexpected",
    "local t = {} while true do t[#t + 1] = {} end": "script-max-memory",
    "local s = 'x' while true do s = s .. s end": "script-max-memory",
    "local t = {('x'):rep(9999)} for i = 1, 60 do t = {t, t} end return t": "script-max-memory",
    "redis.call('set', 'k', ('x'):rep(1e6)) local t = {} for i = 1, 7000 do t[i] = 'k' end "
    "redis.call('mget', unpack(t))": "the reply is larger",
    "local t = {} for i = 1, 60 do t = {t, t} end cjson.encode(t)": "not enough memory",
    "cjson.encode_sparse_array(false, 0) cjson.encode({[2^30]=1})": "not enough memory",
    "local t = {} for i = 1, 60 do t = {t, t} end cjson.new().encode(t)": "not enough memory",
    "local t = {} while true do t[#t + 1] = cjson.new() end": "memory",
    "local t = {('x'):rep(999)} for i = 1, 15 do t = {t, t, t, t} end cmsgpack.pack(t)": "memory",
    r"cmsgpack.unpack(('\145'):rep(300000))": "nested too deeply",
    r"cmsgpack.unpack(('\129'):rep(300000))": "nested too deeply",
    r"cmsgpack.unpack('\221\255\255\255\255' .. ('\144'):rep(300000))": "script-max-memory",
    "cjson.decode('[' .. ('{},'):rep(400000) .. '1]')": "not enough memory",
    "cjson.decode_max_depth(1e9) cjson.decode(('['):rep(50000))": "too many nested",
    "local t = {} t[1] = t t[2] = t return t": "reached lua stack limit",
    "local function f() return 1 + f() end f()": "stack overflow",
    "local function f() ('x'):gsub('.', f) end f()": "stack overflow",
    "('a'):rep(300000):find(('a?'):rep(300000))": "pattern too complex",
    "unpack({}, -2, 2147483647)": "too many results",
    "error(setmetatable({}, {__index=function() error() end}))": "unknown error",
}

ENDLESS = [
    "while true do end",
    "while true do pcall(function() while true do end end) end",
    "local function spin() while true do end end while true do xpcall(spin, spin) end",
    "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
    "local function f(n) if n > 0 then coroutine.wrap(f)(n - 1) coroutine.wrap(f)(n - 1) end end "
    "f(60)",
    "local t = {} for i = 1, 15 do t = {t, t, t, t, t, t} end "
    "while true do pcall(cmsgpack.pack, t) end",
    "pcall(function() while true do redis.call('ping') end end) redis.call('set', 'late', 1)",
]

# Runs for ARGV[1] microseconds.
PAUSE = """
local function now() local t = redis.call('time') return t[1] * 1e6 + t[2] end
local start = now() while now() - start < tonumber(ARGV[1]) do end
"""


@pytest.fixture
def settings(stele: Stack) -> Iterator[Client]:
    """A client of the shared server. What it sets is put back."""
    with stele.server.connect() as client:
        before = client("CONFIG", "GET", "busy-reply-threshold", "script-max-memory", "maxmemory")
        yield client
        assert client("CONFIG", "SET", *before) == "OK"


@pytest.mark.parametrize("protocol", [2, 3])
def test_scripts_reply_as_in_redis(endpoint: Node, redis: Node, protocol: int) -> None:
    assert_like_redis(endpoint, redis, [
        "SET s text; HSET h field value",
        *([("EVAL", script, 3, "s", "h", "none", "arg")] for script in SCRIPTS),
        *SESSIONS], protocol)


def test_server_is_valkeys_name_for_redis(endpoint: Node) -> None:
    assert endpoint.ask("EVAL", "return {server == redis, server.call('ping')}", 0) == [1, "PONG"]


def test_a_script_leaves_nothing_for_the_next(stele: Stack) -> None:
    client = stele.server.connect()
    for script in TAMPERING:
        assert "compiling" not in str(client("EVAL", script, 0))
        assert client("EVAL", UNTOUCHED, 0) == [b"xx", b"yy", b"1.2345", *[b"nil"] * 3, 0], script


def test_excesses_are_errors(settings: Client) -> None:
    settings("CONFIG", "SET", "script-max-memory", "8mb")
    for script, cause in EXCESSES.items():
        reply = settings("EVAL", script, 0)
        assert isinstance(reply, Error) and cause in reply.text, (script, reply)
    assert settings("EVAL", "return bit.tohex(65535, -2147483648)", 0) == b"0000FFFF"
    assert settings.info("memory").number("used_memory_lua") < 5 << 20


def test_garbage_does_not_count_against_the_bound(settings: Client) -> None:
    settings("CONFIG", "SET", "script-max-memory", "8mb")
    assert settings("EVAL", """
        collectgarbage('stop')
        local s = ARGV[1]
        for i = 1, 40 do s = s .. 'x' end
        return #s""", 0, "x" * 1_000_000) == 1_000_040


def test_running_out_of_memory_leaves_room_afterwards(settings: Client) -> None:
    settings.batch(["SCRIPT FLUSH", "CONFIG SET script-max-memory 1mb"])
    fill = "local list while true do list = {list} end "
    use = "return #('x'):rep(100000)"
    assert settings("EVAL", f"pcall(function() {fill} end) {use}", 0) == 100_000
    assert "script-max-memory" in settings("EVAL", fill, 0).text
    assert settings("EVAL", use, 0) == 100_000


def test_the_cache_shrinks_with_the_bound(settings: Client) -> None:
    shas = settings.batch(("SCRIPT", "LOAD", f"return #'{i:0100000}'") for i in range(30))
    settings("CONFIG", "SET", "script-max-memory", "1mb")
    assert settings("EVALSHA", shas[0], 0) == 100_000
    assert settings("EVALSHA", shas[1], 0).text.startswith("NOSCRIPT")


def test_generated_scripts_make_room_before_loaded_ones(settings: Client) -> None:
    settings.batch(["SCRIPT FLUSH", "CONFIG SET script-max-memory 1mb"])
    sha = settings("SCRIPT", "LOAD", "return 'kept'")
    assert settings.batch(("EVAL", f"return {i}", 0) for i in range(3000)) == list(range(3000))
    assert 10 < settings.info("memory").number("number_of_cached_scripts") < 1000
    assert settings("EVALSHA", sha, 0) == b"kept"


def test_scripts_above_maxmemory(settings: Client) -> None:
    settings.batch([("SET", "large", "x" * 3_000_000), "CONFIG SET maxmemory 2mb"])
    write = "return redis.call('set', 'k', 1)"
    for script in (write, "#!lua\nreturn 1"):
        assert settings("EVAL", script, 0).text.startswith("OOM command not allowed")
    for script in ("#!lua flags=allow-oom\n" + write, "redis.call('del', 'k') " + write):
        assert settings("EVAL", script, 0) == "OK"


def wait_until_busy(client: Client) -> None:
    eventually(lambda: str(client("LLEN", "k")).startswith("Error(text='BUSY"), "BUSY")


def test_script_kill_ends_any_script_that_has_not_written(endpoint: Node, settings: Client) -> None:
    settings("CONFIG", "SET", "busy-reply-threshold", 5)
    runner, other = endpoint.connect(), endpoint.connect()
    for script in ENDLESS:
        runner.send("EVAL", script, 0)
        wait_until_busy(settings)
        wait_until_busy(other)
        assert other("SCRIPT", "KILL") == "OK"
        assert runner.read().text.startswith("ERR Script killed by user"), script
    assert other("EXISTS", "late") == 0


def test_busy_dooms_a_transaction_and_outlives_its_caller(stele: Stack, settings: Client) -> None:
    settings("CONFIG", "SET", "busy-reply-threshold", 5)
    runner, other = stele.server.connect(), stele.server.connect()
    other.batch(["MULTI", "SET k 1"])
    runner.send("EVAL", ENDLESS[0], 0)
    wait_until_busy(settings)
    runner.close()
    assert other("EXEC").text.startswith("EXECABORT Transaction discarded because of: BUSY")
    assert stele.server.connect()("SCRIPT", "KILL") == "OK"
    eventually(lambda: other("EXISTS", "k") == 0, "the script has ended")


def test_a_script_that_has_written_ends_only_with_the_server(lab: Lab) -> None:
    server = lab.server("--busy-reply-threshold", 5, lease_ms=50)
    runner, other = server.connect(), server.connect()
    runner.send("EVAL", "redis.call('set', 'k', 1) while true do end", 0)
    wait_until_busy(other)
    assert other("SCRIPT", "KILL").text.startswith("UNKILLABLE")
    server.stop()


def test_a_long_script_is_atomic_and_sees_one_instant(endpoint: Node, settings: Client) -> None:
    settings("CONFIG", "SET", "busy-reply-threshold", 0)
    runner, reader = endpoint.connect(), endpoint.connect()
    runner("MSET", "a", 0, "b", 0)
    runner.send("EVAL", f"""
        redis.call('set', 'a', 1) redis.call('set', 'brief', 'alive', 'px', 1) {PAUSE}
        redis.call('set', 'b', 1) return redis.call('get', 'brief')""", 0, 150_000)
    seen = set()
    while (b"1", b"1") not in seen:
        seen.add(tuple(reader("MGET", "a", "b")))
        assert seen <= {(b"0", b"0"), (b"1", b"1")}
    assert runner.read() == b"alive"


def test_leases_are_renewed_during_a_long_script(stele: Stack, settings: Client) -> None:
    settings.batch(["CONFIG SET busy-reply-threshold 5", "SET k v"])
    stele.proxy.warm("k")
    runner, reader = stele.server.connect(), stele.proxy.connect()
    runner.send("EVAL", ENDLESS[0], 0)
    wait_until_busy(settings)
    assert not runner.has_input(1.5 * stele.server.lease_seconds)
    eventually(lambda: reader("GET", "k") == b"v", "a one-sided read while the server is BUSY")
    assert settings("SCRIPT", "KILL") == "OK"
    assert isinstance(runner.read(), Error)
