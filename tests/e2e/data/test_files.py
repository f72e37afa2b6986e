"""Snapshots of other servers, sound and not, and taking the data out again."""

from pathlib import Path

import pytest

from differential.dataset import assert_same, contents, fill, random_writes
from harness import MIB, Lab, Node, Stack, count, eventually, pipeline, value_of
from harness.cache import newer_tool
from harness.peers import PEERS, folder_of, start_peer


def refusal(lab: Lab, file: Path) -> str:
    """Why a server does not start from the file, which it must leave alone."""
    before = file.read_bytes()
    server = lab.server("--dir", file.parent, "--dbfilename", file.name, "--save", "1 0",
                        wait=False)
    assert server.wait() == 1
    assert file.read_bytes() == before
    return server.log().partition(f"cannot load {file}: ")[2]


def take_out(lab: Lab, node: Node, option: str = "--rdb", cli: str | Path = "redis-cli") -> Node:
    """A Redis 7.0 that holds what redis-cli fetches."""
    file = lab.folder / f"taken-{len(lab.processes)}.rdb"
    assert lab.run(cli, "-p", node.port, option, file).returncode == 0
    assert "Checksum OK" in lab.run("redis-check-rdb", file).stdout
    return lab.redis("--dir", lab.folder, "--dbfilename", file.name)


@pytest.mark.parametrize("name", PEERS)
def test_every_type_comes_in_and_goes_back_unchanged(lab: Lab, name: str) -> None:
    peer = start_peer(lab, name, "--maxmemory-policy", "allkeys-lfu")
    client = peer.connect()
    for batch in random_writes(seed=1, batches=count(20)):
        client.batch(batch)
    assert client("SWAPDB", 0, 9) == "OK"
    fill(peer)
    assert peer.ask("SAVE") == "OK"
    expected = contents(peer)

    server = lab.server("--dir", folder_of(lab, name), "--maxmemory-policy", "allkeys-lru")
    assert_same(contents(server), expected)
    assert server.ask("SAVE") == "OK"
    assert (folder_of(lab, name) / "dump.rdb").read_bytes().startswith(b"REDIS0010")
    assert_same(contents(lab.redis("--dir", folder_of(lab, name))), expected)
    peer.restart()
    assert_same(contents(peer), expected)


def test_what_only_newer_servers_have(lab: Lab) -> None:
    redis, valkey = (start_peer(lab, name).connect() for name in ("redis-8", "valkey-9"))
    redis.batch(["HSET once f v", "HEXPIRE once 1000 FIELDS 1 f", "HPERSIST once FIELDS 1 f",
                 "XADD s IDMP producer id * f v", "XGROUP CREATE s g 0",
                 "XREADGROUP GROUP g c STREAMS s >", "SAVE"])
    server = lab.server("--dir", folder_of(lab, "redis-8"))
    assert server.connect().batch(["HGETALL once", "XLEN s"]) == [[b"f", b"v"], 1]

    entry = redis("XRANGE", "s", "-", "+")[0][0].decode()
    field_ttl = "a field of the hash has a time to live"
    for client, name, commands, cause in [
            (redis, "redis-8", [f"XNACK s g FAIL IDS 1 {entry}"], "entries that XNACK released"),
            (redis, "redis-8", ["HSETEX k EX 1000 FIELDS 1 f v"], field_ttl),
            (redis, "redis-8", [f"HSETEX k EX 1000 FIELDS 1 f {'v' * 99}"], field_ttl),
            (redis, "redis-8", ["VADD k VALUES 1 1 e"], "the value is of a module's type"),
            (redis, "redis-8", ["ARSET k 0 v"], "the value is an array"),
            (valkey, "valkey-9", ["HSETEX k EX 1000 FIELDS 1 f v"], field_ttl)]:
        assert client.batch([*commands, "SAVE", "FLUSHALL"])[-2:] == ["OK", "OK"]
        said = refusal(lab, folder_of(lab, name) / "dump.rdb")
        assert cause in said and f"in key '{commands[0].split()[1]}' of database 0" in said


def test_a_damaged_file_stops_the_start_with_the_cause(lab: Lab) -> None:
    redis = lab.redis("--dir", lab.folder, "--databases", 20)
    assert redis.connect().batch([("SET", "k", value_of("k", 1000)), "SAVE"]) == ["OK", "OK"]
    whole = (lab.folder / "dump.rdb").read_bytes()
    key = whole[whole.index(b"\0\1k"):-9]
    unsummed = b"\xff" + bytes(8)
    assert redis.connect().batch(["SELECT 16", "SET k v", "SAVE"]) == 3 * ["OK"]
    for damaged, cause in [
            (b"", "it is truncated"), (whole[:500], "it is truncated"),
            (whole[:-3], "it is truncated"),
            (whole[:500] + bytes([whole[500] ^ 1]) + whole[501:], "its checksum is wrong"),
            (b"*1\r\n$4\r\nPING\r\n", "it is not an RDB file"),
            (b"REDIS0015" + whole[9:], "it is of RDB version 15"),
            (whole[:9] + b"\0\1k\x81" + b"\x10" * 8 + unsummed, "it is truncated"),
            (whole[:9] + key + key + unsummed, "the key 'k' is there twice"),
            (whole[:9] + b"\xf5\x03lua" + unsummed, "one of its functions does not load"),
            ((lab.folder / "dump.rdb").read_bytes(), "it uses more than 16 databases")]:
        (lab.folder / "damaged.rdb").write_bytes(damaged)
        assert cause in refusal(lab, lab.folder / "damaged.rdb")


def test_a_file_of_redis_5_with_a_module_s_state_and_no_checksum(lab: Lab) -> None:
    ziplist = bytes.fromhex("11000000 0d000000 0200 000161 030162 ff")
    (lab.folder / "dump.rdb").write_bytes(b"".join([
        b"REDIS0009", b"\xfa\x03lua\x08return 1",
        b"\xf7\x81", bytes(8), b"\x02\x02", b"\x05\x01x", b"\x04", bytes(8), b"\0",
        b"\xfe\x01\xfb\x03\x01", b"\xf8\x40\x64\x0d\x01h\x11", ziplist,
        b"\x0e\x01l\x01\x11", ziplist,
        b"\xfd\x01\0\0\0\0\x03old\x01v", b"\xff", bytes(8), b"mark"]))
    server = lab.server("--dir", lab.folder)
    client = server.connect()
    assert client("SELECT", 1) == "OK" and client("OBJECT", "IDLETIME", "h") >= 100
    assert client.batch(["HGETALL h", "LRANGE l 0 -1", "DBSIZE"]) == [[b"a", b"b"], [b"a", b"b"], 2]
    for line in "the module AAAAAAAAA keeps", "ignored 4 bytes after", "skipped 1 that had expired":
        assert line in server.log()


def test_redis_cli_takes_the_data_out(lab: Lab, any_endpoint: Node) -> None:
    fill(any_endpoint)
    assert any_endpoint.ask("SET", "more than is buffered", value_of("more", 9 * MIB)) == "OK"
    expected = contents(any_endpoint)
    assert_same(contents(take_out(lab, any_endpoint)), expected)
    assert_same(contents(take_out(lab, any_endpoint, "--functions-rdb", newer_tool("valkey-cli"))),
                {"functions": expected["functions"]})
    assert any_endpoint.ask("FUNCTION", "FLUSH") == "OK"


def test_a_snapshot_through_a_proxy_needs_the_right_and_every_shard(lab: Lab) -> None:
    shards = lab.two_shards()
    assert shards.proxy.ask("ACL", "SETUSER", "app", "on", ">pass", "~*", "+@all", "-sync") == "OK"
    command = ["redis-cli", "-p", str(shards.proxy.port), "--rdb", "out.rdb"]
    refused = lab.run(*command, "--user", "app", "--pass", "pass")
    assert refused.returncode == 1 and "NOPERM" in refused.stderr
    shards.servers[1].stop()
    assert lab.run(*command).returncode == 1


def test_a_replica_is_refused(lab: Lab, stele: Stack) -> None:
    for node in stele.server, stele.proxy:
        lab.redis("--replicaof", node.ip, node.port).wait_for_log("no replica can follow Stele")


def test_a_client_that_takes_its_snapshot_slowly_gets_that_instant(lab: Lab) -> None:
    server = lab.server("--dir", lab.folder, "--maxmemory", "256mb")
    client = server.connect()

    def write(version: int, keys: int) -> None:
        for key in range(keys):
            assert client("SET", key, value_of((key, version), MIB)) == "OK"

    def begin_to_sync() -> None:
        slow.write(pipeline("REPLCONF rdb-only 1", "SYNC"))
        assert slow.read() == "OK"
        eventually(lambda: client.info("persistence")["rdb_bgsave_in_progress"] == "1", "it begins")

    write(0, 60)
    slow = server.connect()
    begin_to_sync()
    write(1, 10)
    assert client.batch(["SWAPDB 0 1", "SET new 1", "FLUSHALL", "BGSAVE"])[:3] == 3 * ["OK"]
    (lab.folder / "sent.rdb").write_bytes(slow.read_to_end().partition(b"\r\n")[2][:-40])
    redis = lab.redis("--dir", lab.folder, "--dbfilename", "sent.rdb")
    assert redis.ask("DBSIZE") == 60
    assert all(redis.ask("GET", key) == value_of((key, 0), MIB) for key in range(60))

    # One that takes nothing is dropped, rather than let it hold up the writes for good.
    write(0, 60)
    slow = server.connect()
    begin_to_sync()
    write(1, 60)
    assert "gave up sending a snapshot: it has held up writes for 5 s" in server.log()


def test_a_stream_of_one_huge_node_with_long_names_is_read_back(lab: Lab) -> None:
    unbounded = ["--stream-node-max-bytes", "0", "--stream-node-max-entries", "0"]
    redis = lab.redis("--dir", lab.folder, "--dbfilename", "redis.rdb", *unbounded)
    server = lab.server("--dir", lab.folder, *unbounded, lease_ms=50)
    name = b"n" * 8000
    for node in redis, server:
        node.ask("EVAL", "for i = 1, 1000 do redis.call('XADD', 's', i, ARGV[1], 1) end", 0, name)
        assert node.ask("SAVE") == "OK"
    entries = [[b"%d-0" % i, [name, b"1"]] for i in range(1, 1001)]
    for node in redis, server:
        assert node.ask("RESTORE", "copy", 0, server.ask("DUMP", "s")) == "OK"
        assert node.ask("XRANGE", "copy", "-", "+") == entries
    # Redis spells the names out only once, which passes the bound on a payload but not on a file.
    assert server.ask("RESTORE", "other", 0, redis.ask("DUMP", "s")).text == "ERR Bad data format"
    server.restart()
    for node in server, lab.server("--dir", lab.folder, "--dbfilename", "redis.rdb", lease_ms=50):
        assert node.ask("XRANGE", "s", "-", "+") == entries
