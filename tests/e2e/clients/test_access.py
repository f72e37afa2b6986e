"""Passwords, protected mode, and what a client must not be able to reach or forge."""

import re
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from harness import LOCAL, Client, Error, Lab, Node, Shared, Stack, encode, pipeline, program
from like_redis import require_redis_7_0

PASSWORD = "open-sesame-1234"
pytestmark = pytest.mark.xdist_group("access")


@pytest.fixture
def guarded(shared: Shared, request: pytest.FixtureRequest) -> Stack:
    stack = shared.borrow(request, "guarded", lambda lab: lab.stack(
        "--loglevel", "debug", "--slowlog-log-slower-than", 0, proxy_flags=["--loglevel", "debug"],
        password=PASSWORD))
    assert stack.proxy.ask("SET", "k", "secret") == "OK"
    stack.proxy.warm("k")
    return stack


@pytest.fixture(params=["proxy", "server"])
def guarded_endpoint(request: pytest.FixtureRequest, guarded: Stack) -> Node:
    return guarded.proxy if request.param == "proxy" else guarded.server


@pytest.fixture
def guarded_redis(shared: Shared, request: pytest.FixtureRequest) -> Node:
    node = shared.borrow(request, "guarded-redis", lambda lab: lab.redis(password=PASSWORD))
    assert node.ask("SET", "k", "secret") == "OK"
    return node


def transcript(node: Node, commands: str) -> list[object]:
    """The replies to one pipeline on a new connection. HELLO's is cut down to its length."""
    with node.connect(authenticate=False) as client:
        replies = client.batch(commands.replace("PASSWORD", PASSWORD).split(";"))
    return [len(reply) if isinstance(reply, (dict, list)) and b"proto" in reply else reply
            for reply in replies]


def is_noauth(reply: object) -> bool:
    return isinstance(reply, Error) and reply.text.startswith("NOAUTH")


def test_logging_in_works_as_in_redis(guarded_endpoint: Node, guarded_redis: Node) -> None:
    require_redis_7_0(guarded_redis)
    for commands in [
        "GET k; AUTH PASSWORD; GET k", "AUTH default PASSWORD; GET k",
        f"AUTH {PASSWORD[:-1]}; AUTH PASSWORDx; AUTH {PASSWORD.upper()}; GET k",
        "AUTH other PASSWORD; AUTH DEFAULT PASSWORD; GET k", "AUTH; AUTH a b c; GET k",
        "AUTH PASSWORD; AUTH wrong; GET k", "AUTH PASSWORD; GET k; RESET; GET k",
        "HELLO; HELLO 3; GET missing", "HELLO 3 AUTH default PASSWORD; GET k; GET missing",
        "HELLO 3 AUTH default wrong; GET k; AUTH PASSWORD; GET missing",
        "HELLO 4 AUTH default PASSWORD; HELLO 3 AUTH PASSWORD; GET k",
        "HELLO 2 SETNAME app AUTH default PASSWORD; CLIENT GETNAME",
        "SELECT 1; MULTI; AUTH PASSWORD; GET k; EXEC", "nothing; GET; QUIT",
    ]:
        expected = transcript(guarded_redis, commands)
        assert transcript(guarded_endpoint, commands) == expected, commands


def test_auth_with_no_password_set_works_as_in_redis(endpoint: Node, redis: Node) -> None:
    require_redis_7_0(redis)
    commands = "AUTH any; AUTH default any; AUTH other any; HELLO 3 AUTH default any; GET k"
    assert transcript(endpoint, commands) == transcript(redis, commands)


def test_a_stranger_gets_nothing(guarded_endpoint: Node) -> None:
    stranger = guarded_endpoint.connect(authenticate=False)
    for command in ["GET k", "MGET k k", "SET k v", "PING", "ECHO e", "INFO", "INFO stele", "MULTI",
                    "SELECT 1", "SCAN 0", "CLIENT LIST", "CLIENT ID", "COMMAND", "CONFIG GET *",
                    "SUBSCRIBE news", "EVAL return 0", "SLOWLOG GET", "FLUSHALL", "BLPOP list 0"]:
        assert is_noauth(stranger(*command.split())), command
    stranger.write(b"get k\r\n")
    assert is_noauth(stranger.read())
    assert guarded_endpoint.ask("GET", "k") == b"secret"


def test_a_stranger_may_send_only_small_requests(guarded_endpoint: Node) -> None:
    for header, kind in (b"*11\r\n", b"multibulk"), (b"*2\r\n$4\r\nAUTH\r\n$16385\r\n", b"bulk"):
        stranger = guarded_endpoint.connect(authenticate=False)
        stranger.write(header)
        assert stranger.read_to_end() \
            == b"-ERR Protocol error: unauthenticated %b length\r\n" % kind
    # The bounds lift at once, for the very next request in the same write.
    client = guarded_endpoint.connect(authenticate=False)
    assert client.batch([("AUTH", PASSWORD), ("EXISTS", *"abcdefghijk"), ("ECHO", "e" * 20_000)]) \
        == ["OK", 1, b"e" * 20_000]


def test_the_password_is_never_shown(guarded: Stack) -> None:
    for node in guarded.proxy, guarded.server:
        transcript(node, "AUTH PASSWORDx; HELLO 3 AUTH default PASSWORD; AUTH default PASSWORD")
        client = node.connect()
        for command in "SLOWLOG GET -1", "CLIENT LIST", "INFO everything", "CONFIG GET *":
            assert PASSWORD.encode() not in client.raw(*command.split()), command
        assert PASSWORD not in node.log()


def test_the_password_may_come_from_a_file_or_the_environment(lab: Lab) -> None:
    (lab.folder / "password").write_text(PASSWORD + "\n")
    ports = lab.free_port(), lab.free_port()
    server = lab.node(program("stele-server"), "--port", ports[0], "--lease-ms", 50,
                      "--requirepass-file", "password", port=ports[0], password=PASSWORD)
    proxy = lab.node(program("stele-proxy"), "--port", ports[1], "--server", server.address,
                     port=ports[1], password=PASSWORD, env={"STELE_REQUIREPASS": PASSWORD})
    for node in server, proxy:
        assert is_noauth(node.connect(authenticate=False)("GET", "k"))
    assert proxy.info("stele")["fabric"] == "local"


def test_the_proxy_may_have_a_password_of_its_own(lab: Lab, guarded: Stack) -> None:
    proxy = lab.proxy(guarded.server, "--server-password", PASSWORD, password="another")
    proxy.warm("k")
    assert isinstance(proxy.connect(authenticate=False)("AUTH", PASSWORD), Error)
    # Commands that get an upstream connection of their own, and ones that reset it.
    client = proxy.connect()
    assert client.batch(["WATCH k", "RESET", "AUTH another", "MULTI", "GET k", "EXEC"])[-1] \
        == [b"secret"]


@pytest.mark.parametrize("flags", [[], ["--server-password", "not-the-password"]])
def test_a_proxy_without_the_password_gets_no_session_and_no_memory(lab: Lab, guarded: Stack,
                                                                    flags: list[str]) -> None:
    def maps_an_arena(node: Node) -> bool:
        return "/memfd:" in Path(f"/proc/{node.pid}/maps").read_text()

    proxy = lab.proxy(guarded.server, *flags, fabric=replace(LOCAL, flag="auto"), wait=False)
    proxy.wait_for_log("(?i)password")
    proxy.wait_listening()
    assert isinstance(proxy.ask("GET", "k"), Error)
    assert proxy.info("stele")["lease_state"] == "none"
    assert maps_an_arena(guarded.proxy) and not maps_an_arena(proxy)
    assert "not-the-password" not in proxy.log()


def test_no_memory_is_handed_over_without_a_ticket(guarded: Stack) -> None:
    own = {link.readlink().name for link in Path(f"/proc/{guarded.server.pid}/fd").iterdir()}
    listed = re.findall(r" (\d+) 01 +(\d+) @(stele-[0-9a-f]{16})$",
                        Path("/proc/net/unix").read_text(), re.M)
    listening = {name: int(kind) for kind, inode, name in listed if f"socket:[{inode}]" in own}
    assert len(listening) == 2, "one hands over the arena, and one the rings"
    for name, kind in listening.items():
        for token in bytes(16), b"x", PASSWORD.encode()[:16]:
            with socket.socket(socket.AF_UNIX, kind) as caller:
                caller.settimeout(30)
                caller.connect(f"\0{name}")
                caller.send(token)
                assert socket.recv_fds(caller, 100, 1)[:2] == (b"", [])


def test_the_proxy_cannot_write_to_the_arena(stele: Stack) -> None:
    maps = Path(f"/proc/{stele.proxy.pid}/maps").read_text().splitlines()
    assert {line.split()[1] for line in maps
            if "/memfd:" in line and "stele-rings" not in line} == {"r--s"}


def session_commands(client: Client) -> list[object]:
    return [client(name, *words) for name in ("STELE", "stele")
            for words in (["ATTACH"], ["RENEW"], ["GET", "k"])]


def test_session_commands_are_out_of_reach(guarded: Stack) -> None:
    def unknown(reply: object) -> bool:
        return isinstance(reply, Error) and "unknown command" in reply.text.lower()

    assert all(isinstance(reply, Error) and not unknown(reply)
               for reply in session_commands(guarded.server.connect(authenticate=False)))
    client = guarded.proxy.connect()
    assert all(map(unknown, session_commands(client)))
    assert client("MULTI") == "OK"
    assert all(map(unknown, session_commands(client)))
    assert client("EXEC").text.startswith("EXECABORT")
    for node in guarded.proxy, guarded.server:
        reply = node.ask("EVAL", "return redis.call('STELE', 'ATTACH')", 0)
        assert re.search("not allowed|Unknown Redis command", reply.text)


def test_with_no_password_other_hosts_are_refused(lab: Lab) -> None:
    home, away = lab.network.add_host(), lab.network.add_host()
    for password in None, PASSWORD:
        flags = ["--bind", "0.0.0.0", "--protected-mode", "yes"]
        server = lab.server(*flags, host=home, password=password, lease_ms=50, wait=False)
        server.ip = "127.0.0.1"
        proxy = lab.proxy(server, *flags, host=home, password=password)
        for node in server, proxy:
            assert node.ask("PING") == "PONG"
            node.ip = home.address
            visitor = node.connect(origin=away)
            if password:
                assert visitor("PING") == "PONG"
            else:
                assert re.fullmatch(rb"-DENIED .*protected.*\r\n", visitor.read_to_end())


def test_a_web_request_is_dropped_before_its_body_runs(endpoint: Node) -> None:
    for start in b"POST / HTTP/1.1\r\n", b"PUT / HTTP/1.1\r\nHost: localhost\r\n":
        browser = endpoint.connect()
        browser.write(start + b"\r\nSET planted 1\r\n")
        browser.read_to_end()
        assert endpoint.ask("EXISTS", "planted") == 0


def test_client_text_cannot_break_a_frame_or_a_line(guarded_endpoint: Node) -> None:
    forged = b"x\r\n+FORGED\r\n"
    client = guarded_endpoint.connect()
    client.write(pipeline(
        [forged], ["nothing", forged], ["CLIENT", forged], ["CLIENT", "SETNAME", forged],
        ["CLIENT", "SETNAME", "a b"], ["CLIENT", "SETINFO", forged, forged], ["SELECT", forged],
        ["CLIENT", "SETINFO", "lib-name", forged], ["CLIENT", "KILL", "TYPE", forged],
        ["HELLO", 2, forged], ["HELLO", 2, "SETNAME", forged], ["AUTH", forged, forged],
        ["CONFIG", "SET", forged, forged], ["CONFIG", "SET", "maxmemory", forged],
        ["EXPIRE", "k", 1, forged], ["EVAL", "return redis.error_reply(ARGV[1])", 0, forged],
        ["EVAL", "error(ARGV[1])", 0, forged], ["EVAL", forged, 0]) + encode("ECHO", "end"))
    for _ in range(18):
        assert re.fullmatch(rb"-[^\r\n]*\r\n", client.read_raw())
    assert client.read() == b"end"
    assert client("EVAL", "redis.log(redis.LOG_WARNING, ARGV[1]) return {ok=ARGV[1]}", 0,
                  forged) == "x  +FORGED  "
    idle = guarded_endpoint.connect()
    assert isinstance(idle(forged), Error)  # CLIENT LIST shows each client's last command
    assert all(line.startswith(b"id=") for line in client("CLIENT", "LIST").splitlines())
    assert not re.search(r"^\+?FORGED", client("INFO", "everything").decode(), re.M)
    idle.write(b"*1\r\n\r\n+FORGED\r\n")
    assert re.fullmatch(rb"-[^\r\n]*\r\n", idle.read_to_end())
    assert not re.search(r"^\+FORGED", guarded_endpoint.log(), re.M)
