"""Without the index, a key that is read often stays one-sided while it is written elsewhere."""

import time
from collections.abc import Iterator
from uuid import uuid4

import pytest

from harness import LARGE, Client, Lab, Stack, eventually, numbered, same
from harness.relay import relay, without_index

# Followers::kPushesPerRequest
PUSHES_PER_REQUEST = 32


@pytest.fixture
def stack(lab: Lab, stele: Stack) -> Iterator[Stack]:
    port = lab.free_port()
    with relay(stele.server, port, without_index):
        proxy = lab.proxy(f"127.0.0.1:{port}")
        proxy.wait_attached()
        yield Stack(lab, stele.fabric, stele.server, proxy)


def pushes(stack: Stack) -> int:
    return stack.server.info("stele").number("pushed_descriptors")


def followed_key(stack: Stack) -> str:
    """A new key that stack.proxy has just asked to follow."""
    key = uuid4().hex
    assert stack.server.ask("SET", key, "first") == "OK"
    stack.proxy.warm(*[key] * 4)
    assert stack.server.ask("SET", key, "second") == "OK"
    assert stack.proxy.ask("GET", key) == b"second"
    return key


def wait_for_pushes(reader: Client) -> None:
    """A miss is fetched over the connection that pushes come by, and so arrives after them."""
    assert reader("GET", "missing") is None


@pytest.mark.parametrize("size", [16, LARGE], ids=["small", "large"])
def test_each_new_value_is_read_one_sided_at_once(stack: Stack, size: int) -> None:
    reader, writer = stack.proxy.connect(), stack.server.connect()
    keys: list[str] = []

    def write_and_read() -> None:
        for number in range(10):
            assert writer("SET", keys[-1], numbered("k", number, size)) == "OK"
            wait_for_pushes(reader)
            assert same(reader("GET", keys[-1]), numbered("k", number, size))

    grown = stack.proxy.measure(write_and_read, prepare=lambda: keys.append(followed_key(stack)))
    assert (grown["one_sided_gets"], grown["fallback_stamp"]) == (10, 0)


def test_pushes_stop_once_nobody_reads(stack: Stack) -> None:
    key, writer, before = followed_key(stack), stack.server.connect(), pushes(stack)
    for number in range(3 * PUSHES_PER_REQUEST):
        assert writer("SET", key, number) == "OK"
    assert pushes(stack) - before == PUSHES_PER_REQUEST
    assert int(stack.proxy.ask("GET", key)) == 3 * PUSHES_PER_REQUEST - 1


def test_a_key_that_is_read_once_for_each_write_is_not_followed(stack: Stack) -> None:
    reader, writer = stack.proxy.connect(), stack.server.connect()
    key, before = uuid4().hex, pushes(stack)
    for number in range(20):
        assert writer("SET", key, number) == "OK"
        assert int(reader("GET", key)) == number
    assert pushes(stack) == before


def test_a_pushed_descriptor_is_not_used_past_the_time_to_live(stack: Stack) -> None:
    key, reader, before = followed_key(stack), stack.proxy.connect(), pushes(stack)
    assert stack.server.ask("SET", key, "brief", "PX", 150) == "OK"
    over = time.monotonic() + 0.152
    assert pushes(stack) == before + 1
    while time.monotonic() < over:
        assert reader("GET", key) in (b"brief", None)
    assert reader("GET", key) is None


def test_what_a_running_script_has_written_is_not_pushed(stack: Stack) -> None:
    key, before = followed_key(stack), pushes(stack)
    reader, runner = stack.proxy.connect(), stack.server.connect()
    runner.send("EVAL", """redis.call('SET', KEYS[1], 'half')
                           for i = 1, 2e7 do end
                           redis.call('SET', KEYS[1], 'whole')""", 1, key)

    def finished() -> bool:
        value = reader("GET", key)
        assert value in (b"second", b"whole")
        return bool(value == b"whole")

    eventually(finished, "the script ends")
    assert runner.read() is None
    assert pushes(stack) == before + 1


def test_only_strings_are_read_one_sided(stack: Stack) -> None:
    client = stack.proxy.connect()
    client.batch(["SET k v", "HSET h f v"])
    stack.proxy.warm("k")
    with stack.proxy.counting() as grown:
        assert client.batch(["GET k", "HGET h f", "MGET h", "TYPE k"]) == [
            b"v", b"v", [None], "string"]
    assert (grown["one_sided_reads"], grown["server_reads"]) == (1, 3)
