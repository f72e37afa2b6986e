"""A script runs on one shard, and must not pass that off as the whole cache."""

import hashlib

import pytest

from harness import Error, Lab, Proxy, Shared

pytestmark = pytest.mark.xdist_group("scripts-on-shards")
LOW, HIGH = "{b}", "{a}"  # on the first shard and on the second
CALL = "return redis.call(unpack(ARGV))"


def start(lab: Lab) -> Proxy:
    proxy = lab.proxy([lab.server("--slots", slots) for slots in ("0-8191", "8192-16383")])
    proxy.wait_attached()
    return proxy


@pytest.fixture
def proxy(shared: Shared, request: pytest.FixtureRequest) -> Proxy:
    borrowed = shared.borrow(request, "scripts-on-shards", start)
    replies = borrowed.connect().batch(["FLUSHALL", "SCRIPT FLUSH", f"MSET {LOW}1 v {HIGH}1 v"])
    assert replies == ["OK"] * 3
    return borrowed


@pytest.mark.parametrize("command", [
    "KEYS *", "KEYS *{b}*", "SCAN 0", "SCAN 0 MATCH {b}* MATCH *", "DBSIZE", "RANDOMKEY", "FLUSHDB",
    "FLUSHALL", "SWAPDB 0 1"])
def test_what_concerns_every_shard_is_refused(proxy: Proxy, command: str) -> None:
    reply = proxy.ask("EVAL", CALL, 1, LOW, *command.split())
    assert isinstance(reply, Error) and "would see only one shard" in str(reply)
    assert proxy.ask("DBSIZE") == 2


def test_a_hash_tag_pins_a_pattern_to_its_shard(proxy: Proxy) -> None:
    assert proxy.ask("EVAL", CALL, 1, HIGH, "KEYS", "{a}*") == [b"{a}1"]
    assert proxy.ask("EVAL", CALL, 1, LOW, "SCAN", 0, "COUNT", 99, "MATCH", "{b}?") == [
        b"0", [b"{b}1"]]
    assert "in slot 15495" in str(proxy.ask("EVAL", CALL, 1, LOW, "KEYS", "{a}*"))


@pytest.mark.parametrize("way", [
    [f"EVAL return(7) 1 {LOW}"], ["EVAL return(7) 0"], [f"EVAL_RO return(7) 1 {HIGH}"],
    ["MULTI", "EVAL return(7) 0", f"GET {LOW}", "EXEC"],
    [f"WATCH {LOW}", "MULTI", f"EVAL return(7) 1 {LOW}", "EXEC"],
    [f"EVAL return(7) 1 {LOW}", "SCRIPT FLUSH", f"EVAL return(7) 1 {LOW}"]])
def test_eval_makes_its_script_known_to_every_shard(proxy: Proxy, way: list[str]) -> None:
    assert not any(isinstance(reply, Error) for reply in proxy.connect().batch(way))
    sha = hashlib.sha1(b"return(7)").hexdigest()
    for key in LOW, HIGH:
        assert proxy.connect().batch(["MULTI", f"EVALSHA {sha} 1 {key}", "EXEC"])[-1] == [7]
    assert proxy.ask("SCRIPT", "EXISTS", sha) == [1]


def test_eval_goes_on_while_another_shard_is_down(lab: Lab) -> None:
    servers = [lab.server("--slots", slots) for slots in ("0-8191", "8192-16383")]
    client = lab.proxy(servers).connect()
    assert client("EVAL", "return 1", 1, LOW) == 1
    servers[1].kill()
    assert client.batch([f"EVAL return({n}) 1 {LOW}" for n in range(3)]) == [0, 1, 2]


def test_a_subscriber_is_told_of_its_subscription_before_any_slot(proxy: Proxy) -> None:
    subscriber = proxy.connect()
    subscriber("SUBSCRIBE", "news")
    for key in LOW, HIGH:
        assert "ERR Can't execute 'get'" in str(subscriber("GET", key))
