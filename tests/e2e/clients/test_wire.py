"""What goes wrong on the wire in Redis proxies and look-alikes, byte for byte.

Every test also runs against redis-server, which keeps its expectations honest.
"""

import socket
from collections.abc import Callable

import pytest

from harness import (FABRICS, KIB, LARGE, MIB, Error, Node, Proxy, Shared, bulk, count, encode,
                     eventually, pipeline, same, value_of)

OK = b"+OK\r\n"
Store = Callable[..., None]


# A proxy reads `local` at once and `srd` through a queue, so the two take different paths.
@pytest.fixture(params=["redis", "server", "local-cold", "local-warm",
                        pytest.param("srd-cold", marks=pytest.mark.xdist_group("srd")),
                        pytest.param("srd-warm", marks=pytest.mark.xdist_group("srd"))])
def place(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def node(place: str, shared: Shared, request: pytest.FixtureRequest) -> Node:
    if place == "redis":
        reference: Node = request.getfixturevalue("redis")
        return reference
    if place == "server":
        return shared.stack(request, FABRICS["local"]).server
    fabric = place.partition("-")[0]
    if fabric not in request.config.getoption("fabrics").split(","):
        pytest.skip(f"{fabric} is not among --fabrics")
    return shared.stack(request, FABRICS[fabric]).proxy


@pytest.fixture
def store(node: Node, place: str) -> Store:
    """Sets a key and, in the warm runs, reads it until it is one-sided."""
    def set_key(key: str | bytes, value: str | bytes, db: int = 0) -> None:
        with node.connect() as client:
            assert client.batch([("SELECT", db), ("SET", key, value)]) == ["OK", "OK"]
        if isinstance(node, Proxy) and place.endswith("warm"):
            node.warm(key, db=db)

    return set_key


def converse(node: Node, request: bytes) -> bytes:
    """Sends everything, half-closes, and returns all that comes back."""
    with node.connect() as client:
        client.write(request)
        client.socket.shutdown(socket.SHUT_WR)
        return client.read_to_end()


def test_replies_keep_their_order_whoever_answers(node: Node, store: Store) -> None:
    store("fixed", "f")
    store("k", "0")
    client = node.connect()
    commands, expected, last = [], [], b"0"
    for turn in range(count(60)):
        new = b"%d" % (turn + 1)
        commands += ["GET k", "PING", "GET fixed", f"SET k {turn}", "INCR k", "MGET k fixed no",
                     "ECHO e", "GET no", "SELECT 0", "STRLEN fixed", "GET fixed"]
        expected += [last, "PONG", b"f", "OK", turn + 1, [new, b"f", None],
                     b"e", None, "OK", 1, b"f"]
        last = new
    assert client.batch(commands) == expected


@pytest.mark.parametrize("size", [3, LARGE])
def test_a_read_sees_earlier_writes_and_no_later_one(node: Node, store: Store, size: int) -> None:
    client, old = node.connect(), b"o" * size
    for write, after in [("SET k new", b"new"), ("DEL k", None), ("APPEND k +", old + b"+"),
                         ("RENAME k j", None), ("FLUSHDB", None), ("PEXPIREAT k 1", None)]:
        store("k", old)
        replies = client.batch(["GET k", "MGET k k", write, "GET k", "MGET k"])
        assert same(replies[:2] + replies[3:], [old, [old, old], after, [after]]), write


def test_everything_inside_multi_is_queued(node: Node, store: Store) -> None:
    store("k", "old")
    client = node.connect()
    inside = ["GET k", "SET k new", "MGET k", "PING", "ECHO e", "SELECT 1", "GET k"]
    assert client.batch(["MULTI", *inside, "EXEC", "GET k"]) == [
        "OK", *["QUEUED"] * len(inside), [b"old", "OK", [b"new"], "PONG", b"e", "OK", None], None]
    store("k", "old")
    one_by_one = [client(*command.split()) for command in
                  ["SELECT 0", "MULTI", "GET k", "SELECT 1", "DISCARD", "GET k"]]
    assert one_by_one == ["OK", "OK", "QUEUED", "QUEUED", "OK", b"old"]


def test_each_connection_has_its_own_database(node: Node, store: Store) -> None:
    clients = {db: node.connect() for db in (0, 1, 15)}
    for db, client in clients.items():
        store("k", f"in {db}", db=db)
        assert client("SELECT", db) == "OK"
    for db, client in clients.items():
        for refused in "16", "-1", "one":
            assert isinstance(client("SELECT", refused), Error)
        assert client("GET", "k") == b"in %d" % db
    assert clients[1].batch(["GET k", "SELECT 15", "GET k", "FLUSHDB", "GET k", "RESET", "GET k"]) \
        == [b"in 1", "OK", b"in 15", "OK", None, "RESET", b"in 0"]
    assert [clients[0]("GET", "k"), clients[15]("GET", "k")] == [b"in 0", None]


def test_each_connection_has_its_own_protocol(node: Node, store: Store) -> None:
    store("k", "v")
    old, new = node.connect(), node.connect()
    assert old("HSET", "h", "f", "v") == 1
    for version in 0, 1, 4:
        assert new.raw("HELLO", version) == b"-NOPROTO unsupported protocol version\r\n"
    reads = pipeline("GET no", "MGET k no", "HGETALL h")
    in_resp2 = b"$-1\r\n*2\r\n$1\r\nv\r\n$-1\r\n*2\r\n$1\r\nf\r\n$1\r\nv\r\n"
    in_resp3 = b"_\r\n*2\r\n$1\r\nv\r\n_\r\n%1\r\n$1\r\nf\r\n$1\r\nv\r\n"
    new.write(reads + encode("HELLO", 3) + reads + encode("HELLO", 2) + reads + encode("HELLO", 3))
    for expected, greeting in (in_resp2, b"%7"), (in_resp3, b"*14"), (in_resp2, b"%7"):
        assert new.read_bytes(len(expected)) == expected
        assert new.read_raw().startswith(greeting)
    for client, expected in (old, in_resp2), (new, in_resp3):
        client.write(reads)
        assert client.read_bytes(len(expected)) == expected


def test_no_state_passes_to_another_connection(node: Node, store: Store) -> None:
    store("k", "v")
    for state in ["CLIENT SETNAME app", "SELECT 2", "HELLO 3", "MULTI", "WATCH k", "SUBSCRIBE c",
                  "CLIENT REPLY OFF", "BLPOP list 0"]:
        with node.connect() as first:
            first.write(pipeline(state, "GET k"))
            assert converse(node, pipeline("CLIENT GETNAME", "GET k")) == b"$-1\r\n" + bulk("v")
        assert converse(node, pipeline("CLIENT GETNAME", "SET j 1", "MULTI", "GET k", "EXEC")) \
            == b"$-1\r\n" + OK * 2 + b"+QUEUED\r\n*1\r\n" + bulk("v"), state


def test_client_reply_silences_reads_too(node: Node, store: Store) -> None:
    store("k", "v")
    assert converse(node, pipeline("CLIENT REPLY SKIP", "GET k", "ECHO 1", "CLIENT REPLY OFF",
                                   "GET k", "MGET k", "PING", "CLIENT REPLY ON", "GET k")) \
        == bulk(1) + OK + bulk("v")


def test_inline_commands_are_read_as_typed(node: Node, store: Store) -> None:
    store("a key", "v")
    for line, reply in [
        (b'get "a key"\n', bulk("v")),
        (b"  GeT \t 'a key'  \r\n", bulk("v")),
        (b'\r\n\n \r\nGET "a\\x20key"\r\n', bulk("v")),
        (b'echo "\\r\\n\\"\\x00"\r\n', bulk(b'\r\n"\0')),
        (b"echo 'it\\'s'\r\necho \"\"\r\n", bulk("it's") + bulk("")),
        (b'set j "p q"\r\n' + encode("GET", "j") + b"get j\n", OK + bulk("p q") * 2),
        (b'get "a key\r\nPING\r\n', b"-ERR Protocol error: unbalanced quotes in request\r\n"),
    ]:
        assert converse(node, line) == reply, line


def test_quit_answers_what_came_before_it_and_runs_nothing_after(node: Node, store: Store) -> None:
    for goodbye in b"quit\r\n", encode("QUIT"), encode("QUIT", "now"):
        store("k", "v")
        client = node.connect()
        client.write(pipeline("GET k", "STRLEN k") + goodbye + pipeline("DEL k", "PING"))
        assert client.read_to_end() == bulk("v") + b":1\r\n" + OK
        assert node.ask("GET", "k") == b"v"


def test_a_half_closed_connection_gets_its_replies(node: Node, store: Store) -> None:
    large = value_of("half", LARGE)
    store("small", "v")
    store("large", large)
    request = pipeline("GET small", "GET large", "SET j 1", "GET j", "GET unfinished")[:-5]
    assert same(converse(node, request), bulk("v") + bulk(large) + OK + bulk(1))


def test_empty_requests_get_no_reply(node: Node) -> None:
    marker = value_of("what redis-cli --pipe ends with", 20) + b"\0\r\n"
    assert converse(node, b"\r\n*0\r\n*-1\r\n\n" + encode("ECHO", marker)) == bulk(marker)


def test_keys_and_values_are_binary_safe(node: Node, store: Store) -> None:
    pairs = {b"": b"empty key", b"\0": b"", b"\0\0": b"$-1\r\n", b"k\r\n": b"+OK\r\n-ERR\r\n",
             b"K\r\n": bytes(range(256)), b"\xff" * 16_000: b"long key",
             b"big": value_of("big", 5 * MIB + 1)}
    for key, value in pairs.items():
        store(key, value)
    client, too_long_to_publish = node.connect(), b"\xfe" * 70_000
    pairs[too_long_to_publish] = b"longer key"
    assert client("SET", too_long_to_publish, b"longer key") == "OK"
    assert same(client.batch(("GET", key) for key in pairs), list(pairs.values()))
    assert same(client("MGET", *pairs), list(pairs.values()))


def test_an_mget_may_be_of_any_width(node: Node, store: Store) -> None:
    for key in "a", "b":
        store(key, key)
    client = node.connect()
    for repeats in 1, 90, 1365, 2000:
        assert same(client("MGET", *["a", "no", "b"] * repeats), [b"a", None, b"b"] * repeats)


def test_a_whole_pipeline_may_be_sent_before_any_reply_is_read(node: Node, store: Store) -> None:
    # Both directions hold more than the sockets do, and the replies more than a proxy holds back.
    key, value, repeats = b"k" * (8 * KIB), value_of("v", 20 * KIB), 1500
    store(key, value)
    client = node.connect()
    client.write(encode("GET", key) * repeats + encode("PING"))
    assert node.ask("PING") == "PONG"
    for _ in range(repeats):
        assert same(client.read(), value)
    assert client.read() == "PONG"


def test_replies_for_a_client_that_left_reach_nobody(node: Node, store: Store) -> None:
    store("theirs", "T")
    store("large", value_of("theirs", 4 * LARGE))
    store("mine", "M")
    resident = node.connect()
    for _ in range(count(8)):
        for abandoned in "GET theirs", "GET large", "MGET theirs no", "STRLEN large":
            with node.connect() as leaver:
                leaver.write(pipeline(abandoned) * 20 + b"*2\r\n$3\r\nGET")
            assert converse(node, pipeline("GET mine", "STRLEN mine")) == bulk("M") + b":1\r\n"
            assert resident.batch(["GET mine", "STRLEN mine"]) == [b"M", 1]


def test_a_write_counts_even_if_its_sender_leaves_at_once(node: Node) -> None:
    with node.connect() as leaver:
        leaver.write(pipeline("SET k v"))
    eventually(lambda: node.ask("GET", "k") == b"v", "the write is applied")


def test_scan_cursors_are_unsigned_64_bit_numbers(node: Node) -> None:
    client = node.connect()
    client.batch(f"SET item:{i} v" for i in range(300))
    cursor, found = b"0", set()
    while True:
        cursor, keys = client("SCAN", cursor, "MATCH", "*:1?", "COUNT", 7)
        assert cursor.isdigit() and int(cursor) < 1 << 64
        found.update(keys)
        if cursor == b"0":
            break
    assert found == {b"item:%d" % i for i in range(10, 20)}
    assert client("SCAN", (1 << 64) - 1)[0].isdigit()
    assert client("SCAN", 1 << 64) == Error("ERR invalid cursor")


def test_a_bad_command_gets_its_error_and_the_connection_goes_on(node: Node, store: Store) -> None:
    store("k", "v")
    client = node.connect()
    assert client("LPUSH", "list", "x") == 1
    for command, error in [
        ("GETT k", "ERR unknown command 'GETT', with args beginning with: 'k' "),
        ("nothing", "ERR unknown command 'nothing', with args beginning with: "),
        ("GET", "ERR wrong number of arguments for 'get' command"),
        ("GET k k", "ERR wrong number of arguments for 'get' command"),
        ("MGET", "ERR wrong number of arguments for 'mget' command"),
        ("MSET k 1 j", "ERR wrong number of arguments for 'mset' command"),
        ("PING a b", "ERR wrong number of arguments for 'ping' command"),
        ("SELECT", "ERR wrong number of arguments for 'select' command"),
        ("CLIENT", "ERR wrong number of arguments for 'client' command"),
        ("CLIENT nothing", "ERR unknown subcommand 'nothing'. Try CLIENT HELP."),
        ("GET list", "WRONGTYPE Operation against a key holding the wrong kind of value"),
        ("EXEC", "ERR EXEC without MULTI"),
    ]:
        assert client.batch(["GET k", command, "MGET k list"]) == [b"v", Error(error), [b"v", None]]


def test_a_broken_frame_is_refused_after_the_earlier_replies(node: Node, store: Store) -> None:
    for frame, complaint in [
        (b"*x\r\n", b"invalid multibulk length"),
        (b"*+1\r\n", b"invalid multibulk length"),
        (b"*1\r\n$\r\n", b"invalid bulk length"),
        (b"*1\r\n$-1\r\n", b"invalid bulk length"),
        (b"*1\r\n$04\r\n", b"invalid bulk length"),
        (b"*1\r\n$99999999999999999999\r\n", b"invalid bulk length"),
        (b"*2\r\n$3\r\nGET\r\n:1\r\n", b"expected '$', got ':'"),
    ]:
        store("k", "v")
        client = node.connect()
        client.write(pipeline("GET k", "STRLEN k") + frame + pipeline("DEL k"))
        assert client.read_to_end() == bulk("v") + b":1\r\n-ERR Protocol error: %b\r\n" % complaint
        assert node.ask("GET", "k") == b"v"


def test_a_request_may_be_cut_anywhere(node: Node, store: Store) -> None:
    store("k", "v")
    request = pipeline("GET k", ("DEL", b"\r\n"), "MGET k k") + b"get k\r\n"
    reply = bulk("v") + b":0\r\n*2\r\n" + bulk("v") * 3
    client, clock = node.connect(), node.connect()
    splits = [[request[:cut], request[cut:]] for cut in range(1, len(request), 3)]
    for pieces in [[bytes([byte]) for byte in request], *splits]:
        for piece in pieces:
            client.write(piece)
            assert clock.raw("ECHO", "") == bulk("")  # by now the piece has been read by itself
        assert client.read_bytes(len(reply)) == reply
