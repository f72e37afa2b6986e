"""ACL users, where Stele has more to do than Redis: one-sided reads, proxies, shards and files."""

import hashlib
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from differential.rules import log_entries
from harness import (MIB, NONE, Client, Error, Lab, Node, Proxy, Server, Shared, TwoShards,
                     eventually, pipeline, program, seconds)
from harness.rings import PATIENT_SPIN
from harness.relay import relay

pytestmark = pytest.mark.xdist_group("users")

SECRET = "open-sesame-1234"
SECRET_HASH = hashlib.sha256(SECRET.encode()).hexdigest()
EVERYTHING = "~*", "&*", "+@all"
PROXY_USER = "--user", "proxy", "on", ">proxy-password", *EVERYTHING
PROXY_LOGIN = "--server-user", "proxy", "--server-password", "proxy-password"


def code(reply: object) -> object:
    """An error's first word, or else the reply."""
    return reply.text.split()[0] if isinstance(reply, Error) else reply


def codes(client: Client, *commands: str) -> list[object]:
    return [code(reply) for reply in client.batch(commands)]


def set_user(node: Node, name: str, *rules: str) -> None:
    assert node.ask("ACL", "SETUSER", name, *rules) == "OK"


def log_in(node: Node, user: str = "app", password: str = SECRET) -> Client:
    client = node.connect(authenticate=False)
    assert client("AUTH", user, password) == "OK"
    return client


def is_closed(client: Client) -> bool:
    try:
        client("PING")
    except ConnectionError:
        return True
    return False


@pytest.fixture
def cache(shared: Shared, request: pytest.FixtureRequest) -> Iterator[TwoShards]:
    """Two shards and two threads, with a user who has the keys {a}mine* and {b}mine*."""
    cache = shared.borrow(request, "users", lambda lab: lab.two_shards(*PATIENT_SPIN, lease_ms=600))
    set_user(cache.proxy, "app", "on", f">{SECRET}", "~{?}mine*", "&news", "+@all", "-@dangerous")
    assert cache.proxy.ask("MSET", "{a}mine", "a", "{b}mine", "b", "{a}other", "secret") == "OK"
    yield cache
    for server in cache.servers:
        with server.connect() as client:
            users = set(client("ACL", "USERS")) - {b"default"}
            client.batch([("ACL", "DELUSER", "app", *users), "ACL LOG RESET", "FLUSHALL"])


def test_a_restricted_users_reads_are_one_sided_and_restricted(cache: TwoShards) -> None:
    client = log_in(cache.proxy)

    def scenario() -> None:
        assert codes(client, "GET {a}mine", "GET {a}other", "GET {b}mine", "MGET {a}mine {b}mine",
                     "MGET {a}mine {a}other", "STRLEN {a}other", "MULTI", "GET {a}mine", "EXEC") \
            == [b"a", "NOPERM", b"b", [b"a", b"b"], "NOPERM", "NOPERM", "OK", "QUEUED", [b"a"]]

    def warm() -> None:
        assert codes(client, "GET {a}mine", "GET {b}mine") == [b"a", b"b"]
        for _ in range(2):  # each thread
            cache.proxy.warm("{a}other")

    assert cache.proxy.measure(scenario, warm)["one_sided_gets"] >= 3
    assert codes(client, "GET {a}mine", "MULTI", "GET {a}mine", "GET {a}other", "EXEC") \
        == [b"a", "OK", "QUEUED", "NOPERM", "EXECABORT"]


def test_a_change_holds_on_every_thread_of_every_proxy_once_it_is_answered(
        lab: Lab, cache: TwoShards) -> None:
    blind = lab.proxy(cache.servers, fabric=NONE)
    clients = [log_in(node) for node in (cache.proxy, cache.proxy, blind)]
    admin = cache.proxy.connect()
    for _ in range(20):
        for rule, expected in ("-get", "NOPERM"), ("+get", b"a"):
            assert admin("ACL", "SETUSER", "app", rule) == "OK"
            assert [code(client("GET", "{a}mine")) for client in clients] == [expected] * 3
    assert admin("ACL", "SETUSER", "app", "resetpass", ">new") == "OK"
    for node in cache.proxy, cache.proxy, blind:
        assert codes(node.connect(), f"AUTH app {SECRET}", "AUTH app new") == ["WRONGPASS", "OK"]
    assert admin("ACL", "DELUSER", "app") == 1
    assert all(map(is_closed, clients))


def test_clients_that_share_a_connection_keep_their_own_rights(cache: TwoShards) -> None:
    script = "EVAL", "return redis.pcall('get', '{a}other')", 1, "{a}mine"
    clients = [(log_in(cache.proxy), b"app") for _ in range(2)] \
        + [(cache.proxy.connect(), b"default") for _ in range(2)]
    for _ in range(20):
        for client, _name in clients:
            client.write(pipeline(script, "ACL WHOAMI", "MULTI", script, "EXEC"))
        for client, name in clients:
            replies = [client.read() for _ in range(5)]
            assert replies[1] == name and replies[4] == [replies[0]]
            assert code(replies[0]) == ("ERR" if name == b"app" else b"secret")


def test_a_login_inside_a_transaction_stays_with_its_client(cache: TwoShards) -> None:
    client = cache.proxy.connect()
    client.batch(["MULTI", "SET {a}mine a", f"HELLO 2 AUTH app {SECRET}", "EXEC"])
    assert codes(client, "ACL WHOAMI", "GET {a}other") == [b"app", "NOPERM"]
    for _ in range(2):
        assert cache.proxy.connect().batch(["MULTI", "GET {a}other", "ACL WHOAMI", "EXEC"])[-1] \
            == [b"secret", b"default"]


def test_a_queued_transaction_is_judged_again(cache: TwoShards) -> None:
    client = log_in(cache.proxy)
    assert codes(client, "MULTI", "CLIENT INFO", "SET {a}mine new", "STRLEN {a}mine") \
        == ["OK"] + ["QUEUED"] * 3
    set_user(cache.proxy, "app", "-set", "-client")
    assert [code(reply) for reply in client("EXEC")] == ["NOPERM", "NOPERM", 1]


def test_a_long_value_is_no_way_around(cache: TwoShards) -> None:
    client, value = log_in(cache.proxy), b"v" * 2 * MIB
    assert client("SET", "{a}mine", value) == "OK"
    assert code(client("SET", "{a}other", value)) == "NOPERM"
    set_user(cache.proxy, "app", "%W~{a}other")
    assert code(client("SET", "{a}other", value, "GET")) == "NOPERM"
    assert cache.proxy.ask("GET", "{a}other") == b"secret"


def test_a_subscriber_is_judged_as_its_latest_user(cache: TwoShards) -> None:
    client = cache.proxy.connect(3)
    client.batch(["SUBSCRIBE news", f"AUTH app {SECRET}", "PING"])
    set_user(cache.proxy, "app", "resetchannels")
    assert client.read_to_end() == b""


def test_rights_hold_under_stele_run(lab: Lab, cache: TwoShards) -> None:
    with cache.proxy.counting() as grown:
        done = lab.run(program("stele-run"), "redis-cli", "-h", cache.proxy.ip,
                       "-p", cache.proxy.port, "--user", "app", env={"REDISCLI_AUTH": SECRET},
                       stdin="GET {a}mine\nGET {a}other\n" * 100 + "CLIENT INFO\n")
    assert "bypass=1" in done.stdout and "secret" not in done.stdout
    assert done.stdout.count("a\nNOPERM") == 100 and grown["one_sided_gets"] > 0


def test_the_log_has_every_shards_refusals_and_the_proxys(cache: TwoShards) -> None:
    client = log_in(cache.proxy)
    address = re.findall(rb" addr=\S+", client("CLIENT", "INFO"))[0]
    for command in ["EVAL return(redis.call('get','{a}x')) 1 {a}mine", "GET {b}y", "AUTH x y",
                    "EVAL return(redis.call('get','{b}z')) 1 {b}mine"]:
        assert isinstance(client(*command.split()), Error)
        time.sleep(0.02)  # ages are whole milliseconds, and each shard's own
    log = cache.proxy.ask("ACL", "LOG")
    assert address in log[1][-1] and address in log[2][-1]
    assert sorted(entry[b"object"] for entry in log_entries(log)) \
        == [b"AUTH", b"{a}x", b"{b}y", b"{b}z"]
    (newest,) = log_entries(cache.proxy.ask("ACL", "LOG", 1))
    assert newest[b"object"] == b"{b}z"


def test_shards_that_disagree_allow_only_what_all_allow(cache: TwoShards) -> None:
    client, (first, second) = log_in(cache.proxy), cache.servers
    set_user(first, "app", "-get", "allkeys", ">half")
    assert codes(client, "GET {a}mine", "STRLEN {b}mine", "STRLEN {b}other", "AUTH app half") \
        == ["NOPERM", 1, "NOPERM", "WRONGPASS"]
    set_user(second, "lonely", "on", "nopass", *EVERYTHING)
    assert code(cache.proxy.ask("AUTH", "lonely", "")) == "WRONGPASS"
    assert first.ask("ACL", "DELUSER", "app") == 1
    assert is_closed(client)


def test_only_a_user_who_may_read_every_key_may_be_a_proxy(lab: Lab, cache: TwoShards) -> None:
    server = cache.servers[1]
    for rules in ["%W~*", "+@all"], ["~*", "+@all", "-get"], ["~{a}*", "+@all"]:
        set_user(server, "other", "reset", "on", "nopass", *rules)
        client = log_in(server, "other")
        assert codes(client, "STELE HELLO users", "STELE ATTACH 1 local x", "STELE SHARE 0 2",
                     "STELE FETCH 0 k", "STELE AS default") == ["NOPERM"] * 5
        assert is_closed(client)
    proxy = lab.proxy(server, "--server-user", "other", wait=False)
    proxy.wait_for_log("must be able to read every key")
    proxy.wait_listening()
    assert "/memfd:" not in Path(f"/proc/{proxy.pid}/maps").read_text()
    assert "read every key" in proxy.ask("GET", "{a}mine").text


def test_acting_for_another_gains_nothing(lab: Lab, cache: TwoShards) -> None:
    server = cache.servers[1]
    set_user(server, "reader", "on", ">r", "%R~*", "+@read", "+ping", "+info")
    client = log_in(server, "reader", "r")
    assert SECRET_HASH.encode() not in client.raw("STELE", "HELLO", "users")
    client.send("STELE", "AS", "default")
    assert codes(client, "GET {a}other", "SET {a}other x", "ACL LIST") \
        == [b"secret", "NOPERM", "NOPERM"]

    proxy = lab.proxy(f"redis://reader:r@{server.address}")
    proxy.warm("{a}mine")
    assert codes(log_in(proxy), "GET {a}mine", "SET {a}mine x", "GET {a}other",
                 "STELE AS default") == [b"a", "NOPERM", "NOPERM", "ERR"]
    set_user(server, "reader", "resetkeys", "%R~{a}mine")
    assert isinstance(proxy.ask("GET", "{a}mine"), Error)
    eventually(lambda: "/memfd:" not in Path(f"/proc/{proxy.pid}/maps").read_text(),
               "the proxy lets go of the arena")


def test_the_doctor_logs_in_as_a_user(lab: Lab, cache: TwoShards) -> None:
    server = cache.servers[0]
    set_user(server, "doctor", "on", f">{SECRET}", "%R~*", "+@read")
    for flags, status, words in [
            ([f"redis://doctor:{SECRET}@{server.address}"], 0, "local"),
            ([server.address, "--server-user", "app", "--server-password", SECRET], 1, "every key"),
            ([server.address, "--server-user", "doctor"], 1, "refused the user")]:
        done = lab.run(program("stele-doctor"), "--fabric", "local", "--server", *flags)
        assert (done.returncode, words in done.stdout) == (status, True)


def test_a_frozen_proxy_delays_a_change_by_one_lease_and_wakes_to_it(lab: Lab) -> None:
    stack = lab.stack("--user", "app", "on", "nopass", *EVERYTHING)
    stack.server.ask("SET", "k", "v")
    stack.proxy.warm("k")
    client = log_in(stack.proxy)
    stack.proxy.freeze()
    client.send("GET", "k")
    set_user(stack.server, "app", "resetkeys")
    stack.proxy.thaw()
    assert code(client.read()) == "NOPERM"


@pytest.mark.parametrize("fabric_flag", ["local", "none"])
def test_a_proxy_that_hears_nothing_stops_serving(lab: Lab, fabric_flag: str) -> None:
    server = lab.server("--user", "app", "on", f">{SECRET}", *EVERYTHING)
    server.ask("SET", "k", "v")
    port, deaf = lab.free_port(), False
    with relay(server, port, lambda reply: b"" if deaf else reply):
        proxy = lab.proxy(f"127.0.0.1:{port}", "--fabric", fabric_flag,
                          "--server-timeout-ms", round(seconds(600)))
        clients = [log_in(proxy) for _ in range(3)]
        assert clients[0]("GET", "k") == b"v"
        deaf = True
        assert server.ask("ACL", "DELUSER", "app") == 1
        set_user(server, "app", "on", ">new", *EVERYTHING)
        for client, command in zip(clients, ["GET k", "CLIENT LIST", f"AUTH app {SECRET}"]):
            client.write(pipeline(command))
        assert all("unreachable" in client.read().text for client in clients)
        deaf = False
        proxy.wait_ready()
        assert all(map(is_closed, clients))
        assert log_in(proxy, "app", "new")("GET", "k") == b"v"


def test_a_shard_that_is_down_or_comes_back_without_its_users(lab: Lab) -> None:
    cache = lab.two_shards()
    set_user(cache.proxy, "app", "on", f">{SECRET}", "~{?}mine", "+@all")
    client, (first, second) = log_in(cache.proxy), cache.servers
    first.stop()
    eventually(lambda: code(client("GET", "{b}mine")) == "ERR", "the shard is missed")
    assert "unreachable" in cache.proxy.ask("ACL", "SETUSER", "app", "allkeys").text
    for _ in range(2):
        assert codes(log_in(cache.proxy), "SET {a}mine v", "GET {a}other") == ["OK", "NOPERM"]
    set_user(second, "app", "-set")
    assert code(client("SET", "{a}mine", "v")) == "NOPERM"
    first.start()
    eventually(lambda: is_closed(client), "the user is gone")
    eventually(lambda: code(cache.proxy.ask("AUTH", "app", SECRET)) == "WRONGPASS", "no login")


def test_the_default_users_password_at_a_proxy(lab: Lab) -> None:
    server = lab.server(*PROXY_USER, password=SECRET)
    same = lab.proxy(server, password=SECRET)
    own = lab.proxy(server, "--server-password", SECRET, password="own")
    open_ = lab.proxy(server, "--server-password", SECRET)
    named = lab.proxy(server, *PROXY_LOGIN, wait=False)
    named.wait_listening()

    def ways_in(proxy: Proxy) -> list[str]:
        return [password for password in ("", SECRET, "own", "second") if proxy.connect(
            authenticate=False).batch([("AUTH", password), "PING"])[1] == "PONG"]

    set_user(server, "default", ">second")
    assert ways_in(same) == ways_in(named) == [SECRET, "second"]
    assert ways_in(own) == ["own"] and "" in ways_in(open_)
    set_user(server, "default", "off")
    assert [ways_in(proxy) for proxy in (same, own, open_, named)] == [[]] * 4
    assert log_in(named, "proxy", "proxy-password")("SET", "k", "v") == "OK"


def test_a_proxy_that_knows_no_users_is_no_way_around_them(cache: TwoShards) -> None:
    server = cache.servers[0]
    old = server.connect()
    assert old("STELE", "HELLO")[0] == 1
    set_user(server, "another")
    assert old("STELE", "PING") == "PONG"
    set_user(server, "default", "-mget")
    assert is_closed(old)
    assert "too old" in server.ask("STELE", "HELLO").text
    set_user(server, "default", "+mget")


def test_protected_mode_goes_by_the_default_user(lab: Lab) -> None:
    home, away = lab.network.add_host(), lab.network.add_host()
    flags = "--bind", "0.0.0.0", "--protected-mode", "yes"
    server = lab.server(*flags, *PROXY_USER, host=home, lease_ms=50, wait=False)
    server.ip = "127.0.0.1"
    proxy = lab.proxy(server, *flags, *PROXY_LOGIN, host=home)
    admin = server.connect()
    for rule, expected in ("nopass", "DENIED"), (">pw", "NOAUTH"):
        assert admin("ACL", "SETUSER", "default", rule) == "OK"
        for node in server, proxy:
            node.ip = home.address
            assert code(node.connect(origin=away)("PING")) == expected


def test_secrets_are_not_shown(lab: Lab) -> None:
    stack = lab.stack("--slowlog-log-slower-than", 0, "--loglevel", "debug",
                      proxy_flags=["--loglevel", "debug"])
    monitor = stack.proxy.connect()
    assert monitor("MONITOR") == "OK"
    for node in stack.proxy, stack.server:
        node.connect().batch([f"ACL SETUSER app on >{SECRET}", f"ACL SETUSER app <{SECRET}x",
                              f"AUTH app {SECRET}x", f"HELLO 2 AUTH app {SECRET}",
                              f"ACL SETUSER app >{SECRET}"])
    shown = [stack.proxy.ask(*command.split()) for command in ("SLOWLOG GET -1", "ACL LOG")]
    stack.proxy.ask("ECHO", "the end")
    while "the end" not in str(shown[-1]):
        shown.append(monitor.read())
    text = str(shown) + stack.proxy.log() + stack.server.log()
    assert "SETUSER" in text and "HELLO" in text
    assert SECRET not in text and SECRET_HASH not in text
    assert len({stack.proxy.ask("ACL", "GENPASS") for _ in range(3)}) == 3
    assert re.fullmatch(rb"[0-9a-f]{1024}", stack.proxy.ask("ACL", "GENPASS", 4096))


LINES = [f"user app on #{SECRET_HASH} ~app:* +get -debug (%W~log +set)",
         "user proxy on >proxy-password ~* &* +@all"]
LISTED = [f"user app on #{SECRET_HASH} ~app:* resetchannels -@all +get "
          "(%W~log resetchannels -@all +set)".encode(), b"user default on nopass ~* &* +@all"]


def test_user_lines_come_from_files_variables_and_flags(lab: Lab) -> None:
    config = lab.folder / "server.conf"
    config.write_text(f'{LINES[0]} # the shop\r\nuser spaced on ">two words" +ping')
    server = lab.server("--config", config, "--user", "x", "on", "nopass", "-@all",
                        "--user", "y on", env={"STELE_USER": "z on '>a b'"}, lease_ms=50)
    assert server.ask("ACL", "LIST")[:2] == LISTED
    assert server.ask("ACL", "USERS") == b"app default spaced x y z".split()
    log_in(server, "spaced", "two words"), log_in(server, "z", "a b")
    for name, flags, cause in [("stele-server", "--user app on", "'app' is defined twice"),
                               ("stele-server", "--aclfile x", "keep one of the two"),
                               ("stele-proxy", "", "from its servers")]:
        done = lab.run(program(name), "--config", config, *flags.split(), "--print-config")
        assert done.returncode == 1 and cause in done.stderr


def with_acl_file(lab: Lab, password: str | None = None) -> tuple[Server, Path]:
    path = lab.folder / "users.acl"
    path.write_text("\n".join(LINES) + "\n")
    return lab.server("--aclfile", path, password=password), path


def test_a_file_loads_however_it_was_saved(lab: Lab) -> None:
    server, path = with_acl_file(lab)
    clean = "\n".join(LINES)
    for text in [clean, "\ufeff" + clean.replace("\n", "\r\n") + "\r\n", clean.replace("\n", "\r"),
                 "# users\n\n  " + clean.replace(" ", "\t ").replace("\n", " \n\ufeff")]:
        assert server.ask("ACL", "DELUSER", "app") == 1
        path.write_bytes(text.encode())
        assert server.ask("ACL", "LOAD") == "OK"
        assert server.ask("ACL", "LIST")[:2] == LISTED, text


def test_a_bad_file_changes_nothing_and_stops_a_start(lab: Lab) -> None:
    server, path = with_acl_file(lab)
    for data, cause in [(f"user a\nuser b >{SECRET} +x".encode(), ":2: Error in applying"),
                        (f"user a (>{SECRET})".encode(), ":1: Syntax error"),
                        (f">{SECRET}".encode(), ":1 should start with user"),
                        (b"user a\nuser a", "Duplicate user 'a'"),
                        ("user a".encode("utf-16"), "UTF-16")]:
        path.write_bytes(data)
        done = lab.run(program("stele-server"), "--aclfile", path, "--print-config")
        for error in server.ask("ACL", "LOAD").text, done.stderr:
            assert cause in error and SECRET not in error
        assert done.returncode == 1 and server.ask("ACL", "LIST")[:2] == LISTED


def test_a_saved_file_is_redis_s_and_outlives_a_restart(lab: Lab) -> None:
    server, path = with_acl_file(lab, password=SECRET)
    assert code(server.connect(authenticate=False)("PING")) == "NOAUTH"
    target = path.rename(lab.folder / "target.acl")
    path.symlink_to(target)
    target.chmod(0o640)
    set_user(server, "odd", "%RW~*", "~a", "+select|1", "(&c +@pubsub)")
    assert server.ask("ACL", "SAVE") == "OK"
    assert path.is_symlink() and stat.S_IMODE(target.stat().st_mode) == 0o640
    listed, saved = server.ask("ACL", "LIST"), target.read_bytes()
    assert lab.redis("--aclfile", target, password=SECRET).ask("ACL", "LIST") == listed

    set_user(server, "", "on")
    assert code(server.ask("ACL", "SAVE")) == "ERR" and "would not be read back" in server.log()
    assert target.read_bytes() == saved and not list(lab.folder.glob("*.tmp-*"))
    server.restart()
    assert server.ask("ACL", "LIST") == listed


def test_loading_closes_the_users_clients_and_spares_the_proxy(lab: Lab) -> None:
    server, path = with_acl_file(lab)
    proxy = lab.proxy(server, *PROXY_LOGIN)
    proxy.wait_attached()
    named, unnamed = [log_in(proxy), log_in(server)], proxy.connect()
    unnamed.send("BLPOP", "list", 0)
    assert proxy.ask("ACL", "LOAD") == "OK"
    assert all(map(is_closed, named))
    assert proxy.ask("LPUSH", "list", "x") == 1 and unnamed.read() == [b"list", b"x"]
    assert "unreachable" not in proxy.log()
    path.write_text(LINES[1].replace("proxy-password", "another"))
    assert server.ask("ACL", "LOAD") == "OK"
    assert "WRONGPASS" in proxy.ask("GET", "k").text
