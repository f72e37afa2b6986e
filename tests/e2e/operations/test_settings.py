"""Flags, variables, files and CONFIG, and the page that documents them."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

import pytest

from harness import SOURCE_DIR, Error, Lab, Node, Stack, program

PAGE = (SOURCE_DIR / "docs/settings.md").read_text()
SECRET = "hunter2"


def printed(lab: Lab, name: str, *flags: str | Path,
            env: Mapping[str, str] | None = None) -> dict[str, str]:
    done = lab.run(program(name), *flags, "--print-config", env=env)
    assert done.returncode == 0, done.stderr
    assert SECRET not in done.stdout + done.stderr
    settings = dict(map(shlex.split, done.stdout.splitlines()))
    return {**settings, "log": done.stderr}


def refusal(lab: Lab, name: str, *flags: str | Path, env: Mapping[str, str] | None = None) -> str:
    done = lab.run(program(name), *flags, "--print-config", env=env)
    assert done.returncode != 0 and not done.stdout
    assert SECRET not in done.stderr
    return done.stderr


def write(lab: Lab, text: str, name: str = "test.conf") -> Path:
    path = lab.folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return path


def documented(*sections: str) -> dict[str, tuple[str, bool]]:
    """Each setting's default, and whether it is live."""
    text = "".join(PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0] for title in sections)
    rows = re.findall(r"^\| `([a-z-]+)` \| (?:`(.*?)` )?\| (yes|no) \|", text, re.MULTILINE)
    return {name: (default, live == "yes") for name, default, live in rows}


@pytest.mark.parametrize("name,section", [("stele-server", "Server"), ("stele-proxy", "Proxy")])
def test_the_page_has_each_setting_and_its_default(lab: Lab, name: str, section: str) -> None:
    help_text = lab.run(program(name), "--help").stdout.split("Settings:")[1]
    entries = re.findall(r"^  --([a-z-]+)(.*(?:\n {8}.*)?)", help_text, re.MULTILINE)
    defaults = {flag: "".join(re.findall(r"\[(.*)\]$", rest)) for flag, rest in entries}
    page = documented("Both programs", section, "Limits", "TLS")
    assert defaults == {setting: default for setting, (default, _) in page.items()}


def test_the_page_says_which_settings_are_live(stele: Stack) -> None:
    page = documented("Both programs", "Server", "Limits", "TLS")
    with stele.server.connect() as client:
        values = client("CONFIG", "GET", "*")
        current = dict(zip(values[::2], values[1::2]))
        for name, (_, live) in page.items():
            reply = client("CONFIG", "SET", name, current.get(name.encode(), "x"))
            assert reply == "OK" if live else "immutable" in str(reply), name
    for name in map(bytes.decode, current):
        assert f"`{name}`" in PAGE or re.search("ziplist|slave", name)


def test_flag_beats_variable_beats_file(lab: Lab) -> None:
    path = write(lab, "port 1\ntimeout 1\nmaxclients 1\nthreads 3\nserver a:1\nserver b:2\n")
    env = {"STELE_CONFIG": str(path), "STELE_PORT": "2", "STELE_TIMEOUT": "2", "STELE_THREADS": ""}
    got = printed(lab, "stele-proxy", "--port", "3", env=env)
    assert [got[name] for name in ("port", "timeout", "maxclients", "threads", "server")] == [
        "3", "2", "1", "3", "a:1,b:2"]
    env["STELE_SERVER"] = f"redis://:{SECRET}@c:3, [::1]:4, rediss://:{SECRET}@d"
    assert printed(lab, "stele-proxy", env=env)["server"] == "c:3,[::1]:4,rediss://d:6379"
    flags = ["--server", "[::1]", "--server", "e:6"]
    assert printed(lab, "stele-proxy", *flags, env=env)["server"] == "[::1]:6380,e:6"


def test_a_kubernetes_service_link_is_not_a_port(lab: Lab) -> None:
    got = printed(lab, "stele-server",
                  env={"STELE_PORT": "tcp://10.0.0.1:1", "STELE_TLS_PORT": "tcp://10.0.0.2:1"})
    assert (got["port"], got["tls-port"]) == ("6380", "0")


def test_tls_files_that_are_not_used_need_not_exist(lab: Lab) -> None:
    path = write(lab, "tls-cert-file no.crt\ntls-key-file no.key\ntls-ca-cert-dir /no\n"
                      f"tls-key-file-pass {SECRET}\ntls-protocols TLSv1.2 TLSv1.3\ntls-port 0\n")
    assert lab.proxy(lab.server("--config", path), "--config", path).ask("SET", "k", "v") == "OK"
    assert "tls-cert-file 'no.crt': No such file" in refusal(lab, "stele-server", path,
                                                             "--tls-port", "1")


def test_printed_settings_load_again(lab: Lab) -> None:
    flags = ["--unixsocket", "/tmp/a \"b\"\\c", "--bind", "127.0.0.1 -::1", "--slots", "1-5,9"]
    first = lab.run(program("stele-server"), *flags, "--print-config").stdout
    again = lab.run(program("stele-server"), write(lab, first), "--print-config").stdout
    assert again == first and "slots 1-5,9\n" in first


def test_a_file_saved_on_windows(lab: Lab) -> None:
    text = '\ufeffMaxMemory\t"2GB"\r\nMAXMEMORY-POLICY AllKeys-LRU # evict\r\nbind *\r\nbind ::1'
    got = printed(lab, "stele-server", "--config", write(lab, text))
    assert (got["maxmemory"], got["maxmemory-policy"], got["bind"], got["log"]) == (
        str(2 << 30), "allkeys-lru", "::1", "")
    (lab.folder / "wide.conf").write_bytes(text.encode("utf-16"))
    assert "UTF-16" in refusal(lab, "stele-server", "wide.conf")


def test_includes(lab: Lab) -> None:
    write(lab, "timeout 7\nport 1\n", "etc/part-a.conf")
    path = write(lab, "include part-*.conf\ninclude none/*.conf\nport 2\n", "etc/main.conf")
    got = printed(lab, "stele-server", path)
    assert (got["timeout"], got["port"]) == ("7", "2")
    assert "include each other" in refusal(lab, "stele-server", write(lab, "include test.conf"))
    assert "No such file" in refusal(lab, "stele-server", write(lab, "include absent.conf"))


def test_the_systems_redis_conf_loads(lab: Lab) -> None:
    try:
        text = Path("/etc/redis/redis.conf").read_text()
    except OSError:
        pytest.skip("/etc/redis/redis.conf cannot be read")
    got = printed(lab, "stele-server", write(lab, text + "\nmaxmemory 5mb\nsave 60 1\n"))
    assert got["maxmemory"] == str(5 << 20)
    assert got["save"].endswith("60 1") and "stop-writes-on-bgsave-error" in got["log"]


@pytest.mark.parametrize("line,cause", [
    ("appendonly YES", "no append-only file"),
    ("tls-cluster yes", "cluster bus"),
    (f"user app on >{SECRET} +nothing", "'+nothing': Unknown command"),
    (f"user app on <{SECRET}", "does not exist"),
    (f"user app on (+get >{SECRET}", "Unmatched parenthesis"),
    (f"user app on {SECRET}", "Syntax error"),
    ('rename-command FLUSHALL ""', "rename"),
    ("replicaof 127.0.0.1:6379", "a host and a port"),
    (f"requirepas {SECRET}", "did you mean 'requirepass'"),
    (f"requirepass {SECRET} {SECRET}", "wrong number of arguments"),
    (f"requirepass-file {SECRET}", "No such file"),
    ("requirepass-file /dev/null", "empty"),
    ("maxmemory 1.5gb", "maxmemory '1.5gb': argument must be a memory value"),
    ("maxmemory 1 gb", "wrong number of arguments"),
    ("port 65536", "between 0 and 65535"),
    ("bind 127.0.0.1:6380", "no port"),
    ("slots 0-16384", "0-16383"),
])
def test_a_bad_line_gives_file_line_and_cause(lab: Lab, line: str, cause: str) -> None:
    error = refusal(lab, "stele-server", write(lab, f"# comment\n\n{line}\n"))
    assert "test.conf:3: " in error and cause in error


@pytest.mark.parametrize("flags,cause", [
    (f"--requirepas={SECRET}", "--requirepas: unknown setting 'requirepas'; did you mean"),
    (f"--requirepass my {SECRET}", "wrong number of arguments"),
    (f"--server https://:{SECRET}@cache", "redis:// or rediss://"),
    ("--tls-port 6379", "port and tls-port are both 6379"),
    ("--server redis://localhost", "own address"),
    ("--fabric roce", "one of the following"),
    ("--port 0", "nowhere to listen"),
])
def test_a_bad_flag_is_named(lab: Lab, flags: str, cause: str) -> None:
    assert cause in refusal(lab, "stele-proxy", *flags.split())


def test_passwords_from_a_file_a_variable_and_a_url(lab: Lab) -> None:
    password = f"{SECRET} @,%"
    server = lab.server("--requirepass-file", write(lab, f"\ufeff{password}\r\n"), wait=False)
    server.password = password
    server.wait_ready()
    proxy = lab.proxy(f"redis://:{SECRET}%20@,%25@{server.address}", wait=False,
                      env={"STELE_REQUIREPASS": "other"})
    proxy.password = "other"
    proxy.wait_ready()
    with proxy.connect() as client:
        assert SECRET not in str(client("CONFIG", "GET", "*", "requirepass"))
    assert SECRET not in server.log() + proxy.log()


@pytest.mark.parametrize("request_text", [
    "GET save", "GET appendonly", "GET databases", "GET TimeOut", "GET lua-time-limit",
    "GET maxmemory-p*", "GET maxclients maxclient?", "GET nothing", "GET", "SET timeout",
    "SET timeout 0 maxclients", "SET nothing 1", "SET databases 4", "SET timeout 0 TIMEOUT 0",
    "SET TIMEOUT soon", "SET timeout -1", "SET maxmemory lots", "SET maxmemory-policy lifo",
    "SET protected-mode maybe", "SET appendonly no", "SET client-output-buffer-limit normal",
    "SET hash-max-ziplist-entries 512", "SET timeout soon nothing 1", "GET tls-auth-clients",
    "GET tls-session-cache-size", "GET tls-session-cache-timeout", "SET tls-auth-clients maybe",
])
def test_config_answers_as_redis_does(stele: Stack, redis: Node, request_text: str) -> None:
    with stele.proxy.connect(3) as ours, redis.connect(3) as theirs:
        words = ["CONFIG", *request_text.split()]
        assert ours.raw(*words) == theirs.raw(*words)


def test_config_set_changes_all_or_nothing(lab: Lab) -> None:
    with lab.server().connect(3) as client:
        assert isinstance(client("CONFIG", "SET", "maxmemory", 1, "timeout", "soon"), Error)
        assert client("SET", "key", "value") == "OK"
        assert client("CONFIG", "SET", "maxmemory", 1, "lua-time-limit", 9) == "OK"
        assert "OOM" in str(client("SET", "key", "value"))
        assert client("CONFIG", "GET", "busy-*") == {b"busy-reply-threshold": b"9"}


def test_config_gives_no_false_ok(stele: Stack) -> None:
    with stele.proxy.connect() as client:
        for words in (["SET", "appendonly", "yes"], ["SET", "save", "60"], ["REWRITE"],
                      ["SET", "notify-keyspace-events", "Q"], ["SET", "requirepass", "x"]):
            assert isinstance(client("CONFIG", *words), Error), words


@pytest.mark.parametrize("name", ["stele-server", "stele-proxy"])
def test_a_flag_is_taken_as_a_line_of_the_file_is(lab: Lab, name: str) -> None:
    lines = ["tcp-keepalive 45", "lazyfree-lazy-expire yes", "save 900 1 300 10", "appendonly no",
             "oom-score-adj-values 0 -200 800", "bind 127.0.0.1 -::1", "Timeout 7",
             "client-output-buffer-limit pubsub 64mb 16mb 90", "maxmemory-clients 5%"]
    from_flags = printed(lab, name, *(word for line in lines for word in f"--{line}".split()))
    from_file = printed(lab, name, write(lab, "\n".join(lines)))
    assert "tcp-keepalive lazyfree-lazy-expire oom-score-adj-values" in from_flags.pop("log")
    assert from_flags == {key: value for key, value in from_file.items() if key != "log"}
    assert (from_flags["bind"], from_flags["timeout"]) == ("127.0.0.1 -::1", "7")
    assert "no append-only file" in refusal(lab, name, "--appendonly", "yes")
    assert printed(lab, name, "--requirepass", f"--{SECRET}", "--timeout", "3")["timeout"] == "3"
