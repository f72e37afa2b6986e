"""docs/commands.md says what the command table says, and the table says what Redis says."""

import re
from typing import Any

import pytest

from harness import SOURCE_DIR, Lab, Node, Stack
from like_redis import require_redis_7_0

PAGE = (SOURCE_DIR / "docs" / "commands.md").read_text()


def listed_under(heading: str) -> set[str]:
    """The commands in a section's table, named as COMMAND names them."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    names = set()
    for cell in re.findall(r"^\|[^|]*\|(.*)\|$", section, re.MULTILINE):
        for parent, children in re.findall(r"`([A-Z_-]+)`(?: \(([A-Z, -]+)\))?", cell):
            names |= {f"{parent}|{child}".rstrip("|") for child in children.split(", ")}
    return {name.lower() for name in names}


def table_of(node: Node) -> dict[str, list[Any]]:
    """A command that has subcommands is represented by them, but for COMMAND, which also runs."""
    rows = [row for top in node.connect()("COMMAND") for row in top[9] or [top]]
    return {row[0].decode(): row for row in rows}


def test_the_supported_commands_are_the_table(endpoint: Node) -> None:
    assert listed_under("Supported") == {
        name for name in table_of(endpoint) if not name.endswith("|help")}


@pytest.mark.parametrize("program", ["proxy", "server"])
def test_every_supported_command_has_a_handler(lab: Lab, program: str) -> None:
    # Not the shared ones: ACL SETUSER, for one, leaves its mark.
    endpoint: Node = getattr(lab.stack(), program)
    for name, (_, arity, *_) in table_of(endpoint).items():
        words = name.split("|")
        with endpoint.connect() as client:
            # SHUTDOWN needs a wrong argument to do nothing.
            reply = client.raw(*words, *["x"] * max(abs(arity) - len(words), name == "shutdown"))
        assert b"does not support" not in reply, name


def test_every_command_of_redis_is_on_the_page(redis: Node) -> None:
    require_redis_7_0(redis)
    supported, left_out = listed_under("Supported"), listed_under("Left out")
    assert not supported & left_out
    assert not [name for name in table_of(redis) if not name.endswith("|help")
                and name not in supported | left_out and name.split("|")[0] not in left_out]


def test_what_is_left_out_says_so(endpoint: Node) -> None:
    client = endpoint.connect()
    for name in sorted(listed_under("Left out")):
        assert re.match(r"ERR unknown (sub)?command '[a-z_-]+': Stele does not support it",
                        client(*name.split("|")).text), name


def test_arities_flags_and_keys_are_those_of_redis(stele: Stack, redis: Node) -> None:
    require_redis_7_0(redis)
    ours, theirs = table_of(stele.server), table_of(redis)
    assert ours.keys() - theirs.keys() <= {"client|setinfo"}  # from Redis 7.2
    for name in "zrank", "zrevrank":
        theirs[name][1] = -3  # WITHSCORE is from Redis 7.2
    for name in ours.keys() & theirs.keys():
        assert ours[name][:6] == theirs[name][:6]


def test_the_one_sided_commands_are_those_that_spare_the_server(stele: Stack) -> None:
    client = stele.proxy.connect()
    client("SET", "k", "value")
    stele.proxy.warm("k")
    one_sided = set()
    for name, (_, arity, flags, first_key, *_) in table_of(stele.server).items():
        if "readonly" in flags and first_key == 1:
            before = client.info("stele")
            # More than once, so that a late renewal on a loaded machine does not decide it.
            for _ in range(5):
                client(name, "k", *["0"] * (abs(arity) - 2))
            if client.info("stele").since(before)["one_sided_reads"] > 0:
                one_sided.add(name)
    assert one_sided == listed_under("One-sided")
