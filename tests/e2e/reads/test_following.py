"""A key that is read often stays one-sided while it is written elsewhere, and is never stale."""

import time
from uuid import uuid4

import pytest

from harness import LARGE, Client, Stack, eventually, numbered, same

# Followers::kPushesPerRequest
PUSHES_PER_REQUEST = 32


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


@pytest.mark.fabrics("local", "srd")
@pytest.mark.parametrize("size", [16, LARGE], ids=["small", "large"])
def test_each_new_value_is_read_one_sided_at_once(fabric_stele: Stack, size: int) -> None:
    reader, writer = fabric_stele.proxy.connect(), fabric_stele.other_proxy.connect()
    keys: list[str] = []

    def write_and_read() -> None:
        for number in range(10):
            assert writer("SET", keys[-1], numbered("k", number, size)) == "OK"
            wait_for_pushes(reader)
            assert same(reader("GET", keys[-1]), numbered("k", number, size))

    grown = fabric_stele.proxy.measure(write_and_read,
                                       prepare=lambda: keys.append(followed_key(fabric_stele)))
    assert (grown["one_sided_gets"], grown["fallback_stamp"]) == (10, 0)


def test_pushes_stop_once_nobody_reads(stele: Stack) -> None:
    key, writer, before = followed_key(stele), stele.server.connect(), pushes(stele)
    for number in range(3 * PUSHES_PER_REQUEST):
        assert writer("SET", key, number) == "OK"
    assert pushes(stele) - before == PUSHES_PER_REQUEST
    assert int(stele.proxy.ask("GET", key)) == 3 * PUSHES_PER_REQUEST - 1


def test_a_key_that_is_read_once_for_each_write_is_not_followed(stele: Stack) -> None:
    reader, writer = stele.proxy.connect(), stele.server.connect()
    key, before = uuid4().hex, pushes(stele)
    for number in range(20):
        assert writer("SET", key, number) == "OK"
        assert int(reader("GET", key)) == number
    assert pushes(stele) == before


def test_a_pushed_descriptor_is_not_used_past_the_time_to_live(stele: Stack) -> None:
    key, reader, before = followed_key(stele), stele.proxy.connect(), pushes(stele)
    assert stele.server.ask("SET", key, "brief", "PX", 150) == "OK"
    over = time.monotonic() + 0.152
    assert pushes(stele) == before + 1
    while time.monotonic() < over:
        assert reader("GET", key) in (b"brief", None)
    assert reader("GET", key) is None


def test_what_a_running_script_has_written_is_not_pushed(stele: Stack) -> None:
    key, before = followed_key(stele), pushes(stele)
    reader, runner = stele.proxy.connect(), stele.server.connect()
    runner.send("EVAL", """redis.call('SET', KEYS[1], 'half')
                           for i = 1, 2e7 do end
                           redis.call('SET', KEYS[1], 'whole')""", 1, key)

    def finished() -> bool:
        value = reader("GET", key)
        assert value in (b"second", b"whole")
        return bool(value == b"whole")

    eventually(finished, "the script ends")
    assert runner.read() is None
    assert pushes(stele) == before + 1
