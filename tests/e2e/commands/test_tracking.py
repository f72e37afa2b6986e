"""CLIENT TRACKING: a client that caches what it reads is never left with a stale value."""

import random
from typing import Any

import pytest

from harness import Client, Closed, Error, Lab, Node, Push, Stack, TwoShards, count, pipeline
from like_redis import assert_like_redis, wait_for_blocked

ON = "CLIENT TRACKING ON"
SESSIONS = [
    f"CLIENT GETREDIR; CLIENT TRACKINGINFO; CLIENT CACHING YES; {ON}; CLIENT GETREDIR; RESET",
    f"{ON} x; CLIENT TRACKING maybe; {ON} PREFIX a; {ON} REDIRECT; {ON} REDIRECT x;"
    f"{ON} REDIRECT 999999; {ON} OPTIN OPTOUT; {ON} BCAST OPTIN; CLIENT TRACKINGINFO",
    f"{ON} OPTIN NOLOOP; {ON} OPTOUT; {ON} BCAST; CLIENT CACHING NO; CLIENT CACHING x;"
    "CLIENT CACHING YES; CLIENT TRACKINGINFO; CLIENT GETNAME; CLIENT TRACKINGINFO; PING;"
    "CLIENT TRACKINGINFO; CLIENT TRACKING OFF; CLIENT TRACKINGINFO",
    f"{ON} BCAST PREFIX ab PREFIX a; {ON} BCAST PREFIX b PREFIX a; {ON} BCAST PREFIX ax; {ON};"
    f"{ON} BCAST PREFIX c; CLIENT TRACKINGINFO",
    f"{ON}; GET k; SET k 1; GET k; MULTI; INCR k; GET k; EXEC; DEL k; NOSUCH; SET k 2; DEL k",
    f"{ON}; HELLO 9; GET k; SELECT 1; SET k 1; DEL k; RESET; GET k; SET k 1; DEL k",
    f"MULTI; {ON}; GET k; EXEC; SET k 1; GET j; SET j 1; DEL j; DEL k",
    f"{ON}; CLIENT REPLY OFF; GET k; SET k 1; CLIENT REPLY ON; DEL k",
]


@pytest.mark.parametrize("protocol", [2, 3])
def test_replies_are_those_of_redis(any_endpoint: Node, redis: Node, protocol: int) -> None:
    assert_like_redis(any_endpoint, redis, SESSIONS, protocol)


def tracking(node: Node, *options: str | int) -> Client:
    client = node.connect(3)
    assert client("CLIENT", "TRACKING", "ON", *options) == "OK"
    return client


@pytest.mark.parametrize("mode", [[], ["BCAST"]], ids=["default", "broadcast"])
def test_a_warm_key_is_invalidated(stele: Stack, mode: list[str]) -> None:
    assert stele.server.ask("SET", "k", "old") == "OK"
    stele.proxy.warm("k")
    client = tracking(stele.proxy, *mode)
    grown = stele.proxy.measure(lambda: client("GET", "k"))
    assert grown["one_sided_gets"] == len(mode)
    assert stele.server.ask("SET", "k", "new") == "OK"
    assert client.read() == [b"invalidate", [b"k"]]
    assert client("GET", "k") == b"new"


@pytest.mark.parametrize("cause", ["PEXPIRE k 1", "SWAPDB 0 1", "FLUSHDB", "RENAME k j"])
def test_every_kind_of_change_invalidates(stele: Stack, cause: str) -> None:
    assert stele.server.ask("SET", "k", "v") == "OK"
    client = tracking(stele.proxy)
    assert client("GET", "k") == b"v"
    stele.server.ask(*cause.split())
    assert client.read() == [b"invalidate", None if "DB" in cause else [b"k"]]


def test_expiry_and_eviction_invalidate_even_under_noloop(lab: Lab) -> None:
    stack = lab.stack("--maxmemory", "4mb", "--maxmemory-policy", "volatile-random")
    client = tracking(stack.proxy, "NOLOOP")
    assert client.batch(["MULTI", "SET short v PX 1", "GET short", "EXEC"])[-1] == ["OK", b"v"]
    assert client.read() == [b"invalidate", [b"short"]]
    assert client.batch(["SET long v EX 999", "GET long", "SETRANGE big 5000000 x"])[1] == b"v"
    assert stack.server.ask("PING") == "PONG"
    assert client.read() == [b"invalidate", [b"long"]]


def test_the_table_of_keys_is_bounded(lab: Lab) -> None:
    stack = lab.stack("--tracking-table-max-keys", 10)
    client = tracking(stack.proxy)
    assert client("MGET", *range(100)) == [None] * 100
    assert len({client.read()[1][0] for _ in range(90)}) == 90
    assert stack.proxy.info("stats").number("tracking_total_keys") == 10
    assert client("CLIENT", "TRACKING", "OFF") == "OK"
    assert stack.proxy.info("stats").number("tracking_total_keys") == 0


@pytest.mark.threads
def test_a_redirect_crosses_threads_and_shards(two_shards: TwoShards) -> None:
    proxy = two_shards.proxy
    target, client, writer = proxy.connect(), proxy.connect(3), proxy.connect()
    number = target("CLIENT", "ID")
    assert client("CLIENT", "TRACKING", "ON", "REDIRECT", number) == "OK"
    target("SUBSCRIBE", "__redis__:invalidate")
    line = client("CLIENT", "INFO")
    assert b" flags=t " in line and b" redir=%d " % number in line
    assert proxy.info("clients").number("tracking_clients") == 1
    for key in b"{a}", b"{b}":
        assert (client("GET", key), writer("SET", key, 1)) == (None, "OK")
        assert target.read() == [b"message", b"__redis__:invalidate", [key]]

    assert target("QUIT") == "OK"
    assert (client("GET", "{a}"), writer("DEL", "{a}")) == (b"1", 1)
    assert client.read() == [b"tracking-redir-broken", number]
    assert client("CLIENT", "TRACKING", "ON", "REDIRECT", number) == Error(
        "ERR The client ID you want redirect to does not exist")


def test_a_redirect_holds_while_its_target_changes_and_blocks(stele: Stack) -> None:
    target = stele.proxy.connect(3)
    client = tracking(stele.proxy, "REDIRECT", target("CLIENT", "ID"))
    assert (client("GET", "k"), target("SELECT", 1)) == (None, "OK")
    target.send("BLPOP", "list", 0)
    wait_for_blocked(stele.server.connect(), 1)
    assert client("SET", "k", 1) == "OK"
    assert target.read() == [b"invalidate", [b"k"]]


def test_a_redirect_spares_its_target_no_password(lab: Lab) -> None:
    proxy = lab.stack(password="secret").proxy
    target = proxy.connect()
    number = target("CLIENT", "ID")
    assert target("RESET") == "RESET"
    proxy.connect()("CLIENT", "TRACKING", "ON", "REDIRECT", number)
    assert target("SET", "k", 1) == Error("NOAUTH Authentication required.")


def test_nothing_is_redirected_to_a_connection_that_clients_share(stele: Stack) -> None:
    assert stele.proxy.connect(3)("SET", "k", 1) == "OK"
    listing = stele.server.ask("CLIENT", "LIST").splitlines()
    numbers = [line.split()[0][3:] for line in listing if b"cmd=set " in line and b"resp=3" in line]
    assert numbers
    for number in numbers:
        assert isinstance(stele.proxy.ask("CLIENT", "TRACKING", "ON", "REDIRECT", number), Error)


def test_a_client_is_closed_when_a_shard_forgets_it(lab: Lab) -> None:
    shards = lab.two_shards()
    before = tracking(shards.proxy)
    shards.servers[1].stop()
    with pytest.raises(Closed):
        before.read()
    during = tracking(shards.proxy)
    assert during("GET", "{b}") is None
    shards.servers[1].start()
    with pytest.raises(Closed):
        during.read()


class Cache:
    """What a client library keeps."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.values: dict[bytes, bytes | None] = {}

    def ask(self, *words: bytes | str) -> Any:
        self.client.send(*words)
        while isinstance(reply := self.client.read(), Push):
            for key in reply[1]:
                self.values.pop(key, None)
        return reply

    def fill(self, keys: list[bytes]) -> None:
        self.values.update(zip(keys, self.ask("MGET", *keys)))


@pytest.mark.threads
@pytest.mark.parametrize("mode", [[], ["BCAST"]], ids=["default", "broadcast"])
def test_no_value_stays_stale_under_racing_writes(two_shards: TwoShards, mode: list[str]) -> None:
    choose = random.Random(1)
    keys = [b"%d{%s}" % (number, tag) for number in range(2) for tag in (b"a", b"b")]
    cache, writer = Cache(tracking(two_shards.proxy, *mode)), two_shards.proxy.connect()
    for version in range(count(1000)):
        writer.send("SET", choose.choice(keys), version)
        cache.fill(choose.sample(keys, choose.randint(1, 3)))
        assert writer.read() == "OK" and cache.ask("PING") == "PONG"
        truth = dict(zip(keys, writer("MGET", *keys)))
        assert cache.values.items() <= truth.items()


def test_a_split_write_invalidates_with_its_reply(two_shards: TwoShards) -> None:
    client = tracking(two_shards.proxy)
    for version in range(count(100)):
        client("MGET", "{a}", "{b}")
        assert client("MSET", "{a}", version, "{b}", version) == "OK"
        assert client.has_input()
        assert sorted(client.read()[1] + client.read()[1]) == [b"{a}", b"{b}"]


def test_a_split_write_is_answered_before_the_next_command_blocks(two_shards: TwoShards) -> None:
    client = tracking(two_shards.proxy)
    client.write(pipeline("WATCH w{a}", "MSET {a} 1 {b} 1", "BLPOP list{a} 0"))
    assert [client.read(), client.read()] == ["OK", "OK"]
