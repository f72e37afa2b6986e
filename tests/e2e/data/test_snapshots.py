"""Saving, and starting again from what was saved."""

import os
import resource
import signal
import threading
import time
from pathlib import Path

import pytest

from differential.dataset import assert_same, contents, fill
from harness import (KIB, MIB, Error, Lab, Node, Server, Stack, count, eventually, meanwhile,
                     value_of)
from harness.peers import folder_of

RELEASED = Path(__file__).with_name("snapshots")
LOADING = Error("LOADING Redis is loading the dataset in memory")
NOT_STOPPED = Error("ERR Errors trying to SHUTDOWN. Check logs.")
FILL = """for i = 1, ARGV[1] do
              redis.call('SET', 'filler:' .. i, string.rep(redis.sha1hex(i), ARGV[2]))
          end"""


@pytest.fixture
def data(lab: Lab) -> Path:
    return folder_of(lab, "data")


def add_filler(node: Node, keys: int = 20_000, value_bytes: int = 400) -> None:
    """So that a save takes long enough for something to happen meanwhile."""
    assert node.ask("EVAL", FILL, 0, keys, value_bytes // 40) is None


def wait_for_save(node: Node) -> str:
    eventually(lambda: node.info("persistence")["rdb_bgsave_in_progress"] == "0", "the save ends")
    return node.info("persistence")["rdb_last_bgsave_status"]


def limit_file_size(server: Server, limit: int) -> None:
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))


def test_snapshots_are_off_unless_asked_for(lab: Lab, stele: Stack) -> None:
    for command in "SAVE", "BGSAVE":
        assert stele.proxy.ask(command) == Error(
            "ERR snapshots are off; start the server with dir, dbfilename or save")
    (lab.folder / "dump.rdb").write_bytes(b"somebody else's")
    server = lab.server("--save", "")
    assert server.ask("CONFIG", "SET", "save", "1 1") == "OK"
    assert "was not loaded at the start, so it is left alone" in server.ask("SAVE").text
    server.stop()
    assert (lab.folder / "dump.rdb").read_bytes() == b"somebody else's"


@pytest.mark.threads
def test_a_restart_keeps_everything_and_reads_are_one_sided_again(lab: Lab, data: Path) -> None:
    stack = lab.stack("--dir", data, "--save", "3600 1")
    fill(stack.proxy)
    before = contents(stack.proxy)
    stack.server.restart()
    stack.proxy.wait_attached()
    assert_same(contents(stack.proxy), before)
    stack.proxy.warm("text", "long")
    assert stack.proxy.ask("FCALL", "echo", 0, "hello") == b"hello"
    info = stack.proxy.info("persistence")
    assert info["rdb_changes_since_last_save"] == "0"
    assert info.number("rdb_last_load_keys_loaded") == len(before) - 1
    assert os.listdir(data) == ["dump.rdb"]
    assert lab.run("redis-check-rdb", data / "dump.rdb").returncode == 0


@pytest.mark.parametrize("file", sorted(os.listdir(RELEASED)))
def test_each_release_s_snapshot_loads(lab: Lab, stele: Stack, file: str) -> None:
    """Each holds every_form(200), as that release saved it."""
    server = lab.server("--dir", RELEASED, "--dbfilename", file)
    fill(stele.server, 200)
    assert_same(contents(server, exact=False), contents(stele.server, exact=False))
    assert stele.server.ask("FUNCTION", "FLUSH") == "OK"


def test_the_commands_and_fields_are_redis_s(lab: Lab, data: Path) -> None:
    stack = lab.stack("--dir", data, "--dbfilename", "other name.rdb")
    client = stack.proxy.connect()
    assert stack.server.connect().batch(["SET a 1", "BGSAVE now", "BGSAVE", "BGSAVE", "SAVE"]) == [
        "OK", Error("ERR syntax error"), "Background saving started",
        *2 * [Error("ERR Background save already in progress")]]
    assert wait_for_save(stack.proxy) == "ok"
    assert abs(client("LASTSAVE") - time.time()) < 60
    assert client.batch(["MULTI", "SAVE", "DISCARD", "SET b 2", "SAVE", "SET c 3"]) == [
        "OK", Error("ERR Command not allowed inside a transaction"), "OK", "OK", "OK", "OK"]
    assert client.info("persistence")["rdb_changes_since_last_save"] == "1"
    assert client.batch(["MULTI", "BGSAVE", "SET d 4", "EXEC"])[-1] == [
        "Background saving scheduled", "OK"]
    assert wait_for_save(stack.proxy) == "ok"
    assert "immutable" in client("CONFIG", "SET", "dir", str(lab.folder)).text

    # With no save points, stopping saves nothing.
    assert client("SET", "e", 5) == "OK"
    stack.server.restart()
    assert sorted(stack.server.ask("KEYS", "*")) == [b"a", b"b", b"c", b"d"]
    assert os.listdir(data) == ["other name.rdb"]


def test_save_points_flushall_and_shutdown(lab: Lab, data: Path) -> None:
    server = lab.server("--dir", data, "--save", "3600 1 1 3")
    assert server.ask("CONFIG", "GET", "save") == [b"save", b"3600 1 1 3"]
    assert server.ask("CONFIG", "GET", "dir", "dbfilename")[1::2] == [bytes(data), b"dump.rdb"]

    def saves() -> int:
        return server.info("persistence").number("rdb_saves")

    def keys_after(*command: str) -> list[bytes]:
        client = server.connect()
        client.send(*command)
        assert client.read_to_end() == b"" and server.wait() == 0
        server.start()
        return sorted(server.ask("KEYS", "*"))

    assert server.ask("MSET", "a", 1, "b", 2, "c", 3) == "OK"
    eventually(lambda: saves() == 1, "the save point is reached")
    assert server.ask("FLUSHALL") == "OK"
    eventually(lambda: saves() == 2, "FLUSHALL is saved")
    assert server.ask("SET", "lost", 1) == "OK"
    assert keys_after("SHUTDOWN", "NOSAVE") == []
    assert server.ask("SET", "kept", 1) == "OK"
    assert keys_after("SHUTDOWN") == [b"kept"]
    assert server.connect().batch([("CONFIG", "SET", "save", ""), "SET too 1"]) == ["OK", "OK"]
    assert keys_after("SHUTDOWN", "SAVE") == [b"kept", b"too"]


def test_every_acknowledged_write_survives_sigterm(lab: Lab, data: Path) -> None:
    server = lab.server("--dir", data, "--save", "3600 1")
    add_filler(server)
    client = server.connect()
    assert client("BGSAVE") == "Background saving started"
    acknowledged = 0
    with pytest.raises(ConnectionError):
        while True:
            acknowledged = client("INCR", "n")
            if acknowledged == 5:
                server.signal(signal.SIGTERM)
    assert server.wait() == 0
    server.start()
    assert int(server.ask("GET", "n")) >= acknowledged >= 5


def test_a_stop_never_saves_half_a_script(lab: Lab, data: Path) -> None:
    server = lab.server("--dir", data, "--save", "3600 1", "--busy-reply-threshold", 10)
    server.connect().send("EVAL", """redis.call('SET', 'first', 1)
        local until_s = redis.call('TIME')[1] + 2
        repeat until redis.call('TIME')[1] + 0 >= until_s
        redis.call('SET', 'second', 1)""", 0)
    eventually(lambda: server.ask("PING") != "PONG", "the script runs")
    server.restart()
    assert server.ask("EXISTS", "first", "second") == 2


@pytest.mark.threads
def test_a_snapshot_under_writes_is_one_instant(lab: Lab, data: Path) -> None:
    stack = lab.stack("--dir", data)
    add_filler(stack.server)
    accounts = [f"account:{n}" for n in range(300)]
    members = count(8000)
    assert stack.server.connect().batch([
        ("MSET", *(word for key in accounts for word in (key, "0"))), ("SET", "long", "0" * MIB),
        ("SADD", "left", *(f"member:{n}" for n in range(members))),
        ("RPUSH", "ring", *(f"element:{n:030}" for n in range(members))), "SET here 0",
        "SET turns 0"])[-1] == "OK"
    clients = [stack.proxy.connect() for _ in range(3)]

    def set_all() -> None:
        version = clients[0]("INCR", "unchecked")
        assert clients[0]("MSET", *(word for key in accounts for word in (key, version))) == "OK"

    def move() -> None:
        assert len(clients[1].batch([
            "MULTI", "LMOVE ring ring LEFT RIGHT", "APPEND long x", "INCR turns",
            "RENAME here there", "RENAME there here", "INCR here", "EXEC"])[-1]) == 6

    def move_in_a_script() -> None:
        clients[2]("EVAL", "local m = redis.call('SPOP', 'left')\n"
                           "if m then redis.call('SADD', 'right', m) end", 0)

    with meanwhile(set_all, move, move_in_a_script):
        for number in range(3):
            assert stack.proxy.ask("SAVE") == "OK"
            (data / "dump.rdb").rename(data / f"{number}.rdb")
    seen = set()
    for number in range(3):
        loaded = lab.redis("--dir", data, "--dbfilename", f"{number}.rdb").connect()
        turns = int(loaded("GET", "turns"))
        seen.add(turns)
        assert len(set(loaded("MGET", *accounts))) == 1
        assert loaded("SCARD", "left") + loaded("SCARD", "right") == members
        assert loaded.batch([
            "SINTERCARD 2 left right", "STRLEN long", "LINDEX ring 0", "GET here"]) == [
            0, MIB + turns, b"element:%030d" % (turns % members), b"%d" % turns]
        assert len(loaded("KEYS", "filler:*")) == 20_000
    assert len(seen) == 3


def test_a_kill_during_a_save_leaves_the_last_snapshot_whole(lab: Lab, data: Path) -> None:
    server = lab.server("--dir", data)
    add_filler(server)
    assert server.connect().batch(["SET version 0", "SAVE"]) == ["OK", "OK"]
    saved, cut_short = 0, 0
    for version in range(1, 40):
        leftovers = set(os.listdir(data))
        assert server.connect().batch([f"SET version {version}", "BGSAVE"])[0] == "OK"
        deadline = time.monotonic() + 0.1
        while set(os.listdir(data)) <= leftovers and time.monotonic() < deadline:
            pass
        server.kill()
        cut_short += not set(os.listdir(data)) <= leftovers
        server.start()
        assert int(server.ask("GET", "version")) in (saved, version)
        assert server.ask("DBSIZE") == 20_001
        saved = int(server.ask("GET", "version"))
        if cut_short == 2:
            break
    assert cut_short == 2
    assert server.ask("SAVE") == "OK"
    assert os.listdir(data) == ["dump.rdb"]


def test_a_full_disk_is_reported_and_loses_nothing(lab: Lab, data: Path) -> None:
    server = lab.server("--dir", data, "--save", "3600 1")
    assert server.connect().batch(["SET a 1", "SAVE"]) == ["OK", "OK"]
    before = (data / "dump.rdb").read_bytes()
    (data / "dump.rdb").chmod(0o600)
    limit_file_size(server, 100 * KIB)
    assert server.ask("SET", "long", value_of("long", MIB)) == "OK"

    assert server.ask("SAVE").text.endswith("File too large")
    assert server.ask("BGSAVE") == "Background saving started" and wait_for_save(server) == "err"
    assert server.connect().batch(["SHUTDOWN", "SET b 2"]) == [NOT_STOPPED, "OK"]
    server.signal(signal.SIGTERM)
    eventually(lambda: server.log().count("not stopping") == 2, "it refuses to stop")
    assert server.ask("SET", "c", 3) == "OK"
    assert os.listdir(data) == ["dump.rdb"] and (data / "dump.rdb").read_bytes() == before

    limit_file_size(server, resource.RLIM_INFINITY)
    server.restart()
    assert server.ask("DBSIZE") == 4
    assert (data / "dump.rdb").stat().st_mode & 0o777 == 0o600


def test_a_settings_file_of_the_last_release_starts_and_takes_writes(lab: Lab) -> None:
    file = lab.folder / "redis.conf"
    file.write_text("dir /no/such/folder\nsave 900 1\nsave 1 1\nsave often\ndbfilename a/b.rdb\n"
                    "stop-writes-on-bgsave-error yes\nmasterauth two words\ndirs x\n")
    server = lab.server("--config", file)
    assert server.ask("CONFIG", "GET", "save") == [b"save", b"900 1 1 1"]
    assert server.ask("BGSAVE") == "Background saving started" and wait_for_save(server) == "err"
    assert server.ask("SET", "a", 1) == "OK"
    assert "snapshots will fail: cannot open the folder /no/such/folder" in server.log()
    assert "redis.conf:4: save 'often': Invalid save parameters" in server.log()


def test_clients_get_loading_and_never_a_part_of_the_data(lab: Lab, data: Path) -> None:
    stack = lab.stack("--dir", data)
    keys = [f"filler:{n}" for n in range(1, 2001, 100)]
    add_filler(stack.server, 2000)
    assert stack.server.ask("SAVE") == "OK"
    values = stack.proxy.ask("MGET", *keys)
    stack.server.stop()
    # A pipe keeps the server loading for as long as the test likes.
    whole = (data / "dump.rdb").read_bytes()
    (data / "dump.rdb").unlink()
    os.mkfifo(data / "dump.rdb")
    with open(os.open(data / "dump.rdb", os.O_RDWR), "wb", buffering=0) as pipe:
        stack.server.launch()
        writer = threading.Thread(target=pipe.write, args=(whole[:-9],))
        writer.start()
        stack.server.wait_listening()
        eventually(lambda: stack.proxy.ask("PING") == LOADING, "the proxy reaches the server")
        eventually(lambda: stack.proxy.info().number("rdb_last_load_keys_loaded") > 1000,
                   "keys come")
        assert stack.proxy.info("persistence")["loading"] == "1"
        for _ in range(5):
            assert stack.proxy.connect().batch([
                *(("GET", key) for key in keys), "GET missing", "SET a 1", "DBSIZE",
                "SAVE"]) == [LOADING] * (len(keys) + 4)
        writer.join()
        pipe.write(whole[-9:])
    stack.proxy.wait_attached()
    assert stack.proxy.ask("MGET", *keys) == values
    stack.proxy.warm(*keys)


def test_shards_take_their_own_keys_and_never_write_over_each_other(lab: Lab, data: Path) -> None:
    whole = lab.server("--dir", data)
    assert whole.connect().batch(["MSET {a}1 1 {a}2 2 {b}1 3", "SAVE"]) == ["OK", "OK"]
    whole.stop()
    shards = [lab.server("--dir", data, "--slots", slots) for slots in ("0-8191", "8192-16383")]
    proxy = lab.proxy(shards, "--threads", 2)
    proxy.wait_attached()
    assert "loaded 1 keys, skipped 2 of other shards' slots" in shards[0].log()
    assert proxy.ask("MGET", "{a}1", "{a}2", "{b}1") == [b"1", b"2", b"3"]
    assert "give each its own dbfilename" in proxy.ask("SAVE").text

    shards[0].stop()
    shards[0].argv += ["--dbfilename", "first.rdb"]
    shards[0].start()
    proxy.wait_attached()
    assert proxy.connect().batch(["MSET {a}3 4 {b}2 5", "SAVE"]) == ["OK", "OK"]
    info = proxy.info("persistence")
    assert (info["rdb_last_bgsave_status"], info["rdb_changes_since_last_save"]) == ("ok", "0")
    assert proxy.ask("LASTSAVE") == min(shard.ask("LASTSAVE") for shard in shards)
    assert sorted(os.listdir(data)) == ["dump.rdb", "first.rdb"]


def test_maxmemory_at_the_start(lab: Lab, data: Path) -> None:
    server = lab.server("--dir", data, "--maxmemory", "2mb")
    add_filler(server, 10_000)
    assert server.ask("SET", "a", 1).text.startswith("OOM") and server.ask("SAVE") == "OK"
    server.restart()
    assert server.ask("DBSIZE") == 10_000
    server.stop()

    refused = lab.server("--dir", data, "--maxmemory", "1mb", wait=False)
    assert refused.wait() == 1 and "it holds more than maxmemory (1048576 bytes)" in refused.log()
    evicting = lab.server("--dir", data, "--maxmemory", "1mb", "--maxmemory-policy", "allkeys-lru")
    assert f"evicted {10_000 - evicting.ask('DBSIZE')} to stay within maxmemory" in evicting.log()
    assert evicting.info("memory").number("used_memory") <= MIB
