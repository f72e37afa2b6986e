"""REPLICAOF, against real primaries, and a scripted one for what those cannot be made to do."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from differential.dataset import LIBRARY, assert_same, contents, fill, random_writes
from harness import KIB, Client, Error, Lab, Node, count, eventually, pipeline, seconds, value_of
from harness.certificates import Authority
from harness.peers import PEERS, folder_of, start_peer
from like_redis import assert_like_redis, wait_for_blocked

READONLY = Error("READONLY You can't write against a read only replica.")
HISTORY = b"a" * 40
EMPTY = b"REDIS0010\xff" + bytes(8)


def follow(node: Node, primary: Node) -> None:
    assert node.ask("REPLICAOF", primary.ip, primary.port) == "OK"
    catch_up(node, primary)


def catch_up(node: Node, primary: Node) -> None:
    offset = primary.info("replication").number("master_repl_offset")

    def has_all() -> bool:
        info = node.info("replication")
        assert info["master_sync_stopped"] == "0", info["master_link_error"]
        return info["master_link_status"] == "up" and info.number("slave_repl_offset") >= offset

    eventually(has_all, "the replica catches up")


def link_error(node: Node, stopped: bool) -> str:
    eventually(lambda: node.info("replication").get("master_sync_stopped") == str(int(stopped))
               and "master_link_error" in node.info("replication"), "the link ends")
    return node.info("replication")["master_link_error"]


@pytest.mark.parametrize("name", PEERS)
def test_a_live_sync_under_random_writes(lab: Lab, name: str) -> None:
    primary = start_peer(lab, name, "--repl-backlog-size", "64mb", "--repl-diskless-sync",
                         "no" if name == "redis-7" else "yes")
    stack = lab.stack("--dir", lab.folder)
    assert stack.proxy.ask("SET", "replaced", 1) == "OK"
    fill(primary, 1000)
    client = primary.connect()
    batches = count(90)
    for number, batch in enumerate(random_writes(seed=len(name), batches=batches)):
        client.batch(batch)
        if number == batches // 10:
            assert stack.proxy.ask("REPLICAOF", primary.ip, primary.port) == "OK"
        if number % 15 == 14:
            catch_up(stack.proxy, primary)
            assert_same(contents(stack.proxy, exact=False), contents(primary, exact=False))
        if number == batches // 2:
            assert primary.ask("CLIENT", "KILL", "TYPE", "replica") == 1
    assert client("FLUSHALL") == "OK" and client("FUNCTION", "FLUSH") == "OK"
    fill(primary, 1000)
    catch_up(stack.proxy, primary)
    stats = primary.info("stats")
    assert (stats["sync_full"], stats["sync_partial_ok"]) == ("1", "1")

    stack.proxy.warm("text", "long")
    assert client.batch(["SELECT 0", "SET text newer", "WAIT 1 0"]) == ["OK", "OK", 1]
    assert stack.proxy.ask("GET", "text") == b"newer"
    assert stack.proxy.ask("SET", "text", "mine") == READONLY
    assert stack.proxy.connect().batch(["REPLICAOF NO ONE", "SAVE", "SET text mine"]) == 3 * ["OK"]
    back = lab.redis("--dir", lab.folder)
    assert_same(contents(back, exact=False), contents(primary, exact=False))
    assert stack.proxy.ask("ROLE") == [b"master", 0, []]


@pytest.mark.parametrize("name", PEERS[1:])
def test_newer_commands_have_their_effect(lab: Lab, name: str) -> None:
    primary, server = start_peer(lab, name), lab.server()
    follow(server, primary)
    client = primary.connect()
    client.batch([
        "SET a 1", "SET a 2 IFEQ 1", "SET a 3 IFNE 9 PX 1000000", "SET b 1", "DELIFEQ b 1",
        "DELEX b IFEQ 1", "MSETEX 2 c 1 d 2 NX EX 1000", "MSETEX 2 c 3 e 4 KEEPTTL",
        "INCREX n BYINT 2", "HSET h a 1 b 2 c 3", "HGETDEL h FIELDS 1 a", "HINCRBYFLOAT h b 1.5",
        "HSETEX h FNX KEEPTTL FIELDS 1 y 1", "XADD s 1-1 limit 1",
        "XADD s KEEPREF MAXLEN 9 2-1 a b", "XADD s NOMKSTREAM MINID ~ 0 LIMIT 10 3-1 a b",
        "XADD s IDMP p i * a b", "XADD s IDMPAUTO p * a c", "XCFGSET s IDMP-DURATION 50",
        "XDELEX s KEEPREF IDS 1 2-1", "XTRIM s MAXLEN 3 KEEPREF"])
    assert client("RESTORE", "copy", 0, client("DUMP", "s")) == "OK"
    catch_up(server, primary)
    assert_same(contents(server), contents(primary))
    assert server.ask("HGET", "h", "b") == b"3.5"


def test_a_replica_answers_as_redis_s_does(lab: Lab) -> None:
    primary, stack, redis = start_peer(lab, "redis-7"), lab.stack(), lab.redis()
    primary.connect().batch(["SET k v", ("FUNCTION", "LOAD", LIBRARY)])
    waiting = []
    for node in stack.proxy, redis:
        blocked, queued = node.connect(), node.connect()
        assert queued.batch(["MULTI", "SET k mine"]) == ["OK", "QUEUED"]
        blocked.send("BLPOP", "list", 0)
        wait_for_blocked(node.connect(), 1)
        assert node.ask("SLAVEOF", primary.ip, primary.port) == "OK"
        eventually(lambda: node.info("replication")["master_link_status"] == "up", "it syncs")
        waiting.append((blocked.read_to_end(), queued("EXEC"), node.ask("ROLE")[:4]))
    assert waiting[0] == waiting[1]
    for endpoint in stack.proxy, stack.server:
        assert_like_redis(endpoint, redis, [
            "GET k;SET k w;DEL k;FLUSHALL;BLPOP l 0;SORT l;SORT_RO l;PUBLISH c m",
            "WAIT 0 0;PFCOUNT p", "MULTI;GET k;SET k w;EXEC",
            "FUNCTION FLUSH;FCALL echo 0 a;SCRIPT FLUSH",
            f"REPLICAOF 127.0.0.1 {primary.port};REPLICAOF h 65536;REPLICAOF h x",
            [("SET", "k", value_of("k", 600 * KIB)), "GET k"],
            [("EVAL", script, 0) for script in (
                "return redis.call('GET', 'k')", "return redis.pcall('DEL', 'k')",
                "#!lua\nreturn 1", "#!lua flags=no-writes\nreturn 1")]])


def test_only_the_primary_removes_keys(lab: Lab) -> None:
    primary = start_peer(lab, "redis-7", "--enable-debug-command", "yes")
    stack = lab.stack()
    follow(stack.proxy, primary)
    client = primary.connect()
    assert client("DEBUG", "SET-ACTIVE-EXPIRE", 0) == "OK"
    # The replica hears of all this only after the time has come.
    stack.server.freeze()
    assert client.batch(["MULTI", "SET kept 1 PX 20", "INCR kept", "PERSIST kept", "RPUSH l a",
                         "PEXPIRE l 20", "RPUSH l b", "PERSIST l", "SET brief v PX 20", "EXEC",
                         "DEBUG SLEEP 0.05"])[-1] == "OK"
    stack.server.thaw()
    catch_up(stack.proxy, primary)
    assert stack.proxy.connect().batch([
        "GET kept", "LLEN l", "GET brief", "WATCH brief", "UNWATCH", "KEYS b*", "DBSIZE"]) == [
        b"2", 2, None, "OK", "OK", [], 3]
    assert stack.proxy.ask("REPLICAOF", "no", "one") == "OK"
    eventually(lambda: stack.proxy.ask("DBSIZE") == 2, "the key expires")


def test_a_password_a_user_and_tls(lab: Lab) -> None:
    authority = Authority(lab.folder)
    certificate = authority.issue("node")
    primary = lab.redis(*authority.flags(certificate), "--repl-diskless-sync-delay", 0,
                        password="secret", tls=authority.client(certificate))
    assert primary.connect().batch([
        "SET k v", "ACL SETUSER mover on >moving +psync +replconf"]) == ["OK", "OK"]
    server = lab.server("--tls-replication", "yes", *authority.flags(certificate),
                        "--replicaof", f"localhost {primary.port}", password="own")
    assert link_error(server, stopped=False).endswith("set masterauth")
    assert server.ask("CONFIG", "SET", "masteruser", "mover", "masterauth", "moving") == "OK"
    catch_up(server, primary)
    assert server.ask("GET", "k") == b"v"
    assert "moving" not in server.log()
    assert b"flags=M" in server.ask("CLIENT", "LIST", "TYPE", "master")
    # The primary's commands are bound by no user's rights.
    assert server.ask("ACL", "SETUSER", "default", "-@write") == "OK"
    assert primary.connect().batch(["MULTI", "SET k w", "SET j w", "EXEC", "WAIT 1 0"])[-1] == 1
    assert server.connect().batch(["GET k", "CLIENT KILL TYPE master"]) == [b"w", 1]
    eventually(lambda: primary.info("stats")["sync_partial_ok"] == "1", "it resumes")


def test_what_cannot_be_applied_stops_the_sync(lab: Lab) -> None:
    primary, server = start_peer(lab, "valkey-9"), lab.server("--maxmemory", "2mb")
    follow(server, primary)
    client = primary.connect()
    client.batch(["HSET h f v", "MULTI", "SET a 1", "HEXPIRE h 1000 FIELDS 1 f", "EXEC", "SET b 1"])
    assert link_error(server, stopped=True).startswith("cannot apply HPEXPIREAT 'h' in database 0")
    assert "has STOPPED" in server.log()
    assert server.connect().batch(["KEYS *", "SET a 1"]) == [[b"h"], READONLY]

    assert server.ask("REPLICAOF", primary.ip, primary.port) == "OK"
    assert "a field of the hash has a time to live" in link_error(server, stopped=True)
    assert client("DEL", "h") == 1
    follow(server, primary)
    assert sorted(server.ask("KEYS", "*")) == [b"a", b"b"]

    assert client("SETRANGE", "long", 3000 * KIB, "x") > 0
    assert "outgrown maxmemory" in link_error(server, stopped=True)
    assert server.ask("REPLICAOF", "NO", "ONE") == "OK" and "it was NOT in sync" in server.log()


def test_shards_follow_one_primary(lab: Lab) -> None:
    primary, shards = start_peer(lab, "redis-7"), lab.two_shards()
    client = primary.connect()
    assert client("MSET", "{a}0", 0, "{b}0", 0) == "OK"
    follow(shards.proxy, primary)
    listener = shards.proxy.connect()
    assert listener("SUBSCRIBE", "news")[0] == b"subscribe"
    client.batch(["MSET {a}1 1 {b}1 1 {a}2 2", "MSETNX {a}3 3 {b}3 3", "DEL {a}0 {b}0", "MULTI",
                  "RENAME {a}1 {a}4", "INCR {b}1", "SELECT 2", "SET {b}5 5", "EXEC", "SWAPDB 2 3",
                  ("FUNCTION", "LOAD", LIBRARY), "PUBLISH news once", "SELECT 0"])
    catch_up(shards.proxy, primary)
    assert_same(contents(shards.proxy), contents(primary))
    assert [listener.read(), listener("PING")] == [[b"message", b"news", b"once"], [b"pong", b""]]
    assert client("RENAME", "{a}2", "{b}2") == "OK"
    assert "cannot apply RENAME '{a}2'" in link_error(shards.proxy, stopped=True)


def test_it_resumes_at_a_new_primary_after_a_failover(lab: Lab) -> None:
    old = start_peer(lab, "redis-7")
    new = lab.redis("--replicaof", old.ip, old.port, "--dir", folder_of(lab, "new"))
    server = lab.server()
    follow(server, old)
    assert old.connect().batch(["SELECT 3", "SET a 1", "WAIT 2 0"])[-1] == 2
    # Sentinel must not find it.
    assert b"port=0," in old.ask("INFO", "replication")
    old.kill()
    assert new.connect().batch(["REPLICAOF NO ONE", "SELECT 3", "SET b 2"]) == 3 * ["OK"]
    follow(server, new)
    assert new.info("stats")["sync_full"] == "0"
    assert_same(contents(server), contents(new))


@contextmanager
def replica_of_script(listener: socket.socket, position: str) -> Iterator[Client]:
    """Takes a replica through the handshake, as far as a PSYNC from this position."""
    with Client(listener.accept()[0]) as replica:
        replica.socket.settimeout(listener.gettimeout())
        while (request := replica.read())[0] != b"PSYNC":
            replica.write(b"+OK\r\n")
        assert b" ".join(request[1:]).decode() == position
        yield replica


@pytest.mark.threads
def test_breaks_in_a_snapshot_and_in_a_transaction(lab: Lab) -> None:
    stack = lab.stack("--dir", lab.folder, "--save", "1 1", "--repl-timeout", 1)
    assert stack.proxy.connect().batch(["SET old 1", "SAVE"]) == ["OK", "OK"]
    stack.proxy.warm("old")
    saved = (lab.folder / "dump.rdb").read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(seconds(30))
        assert stack.proxy.ask("REPLICAOF", *listener.getsockname()) == "OK"
        with replica_of_script(listener, "? -1") as replica:
            replica.write(b"\n+FULLRESYNC %b 100\r\n\n$999\r\nREDIS0010\0\4part\1v" % HISTORY)
            while stack.proxy.info("persistence")["rdb_last_load_keys_loaded"] != "1":
                replica.write(b"\xfe\0")
            assert stack.proxy.ask("MGET", "old", "part").text.startswith("LOADING")
            assert link_error(stack.proxy, stopped=False) == "it was silent for 1 s"
        assert stack.proxy.ask("MGET", "old", "part") == [None, None]

        applied = pipeline("SELECT 1", "SET a 1")
        with replica_of_script(listener, "? -1") as replica:
            assert (lab.folder / "dump.rdb").read_bytes() == saved
            replica.write(b"+FULLRESYNC %b 100\r\n" % HISTORY)
            for byte in b"$EOF:%b\r\n%b%b" % (HISTORY, EMPTY, HISTORY):
                replica.write(bytes([byte]))
            replica.write(applied + pipeline("MULTI", "SELECT 2", "INCR a"))
        with replica_of_script(listener, f"{HISTORY.decode()} {101 + len(applied)}") as replica:
            replica.write(b"+CONTINUE\r\n" + pipeline("MULTI", "INCR a", "EXEC", "SHUTDOWN"))
            eventually(lambda: "it is not a write" in stack.server.log(), "it refuses SHUTDOWN")
    assert stack.proxy.connect().batch(["SELECT 1", "GET a", "SELECT 2", "DBSIZE"]) == [
        "OK", b"2", "OK", 0]
