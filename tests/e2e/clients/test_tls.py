"""TLS on both programs and between them: what it carries, whom it lets in, and reloading."""

import json
import os
import re
import shutil
import signal
import socket
import ssl
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
import redis as redis_py

from harness import (FABRICS, KIB, MIB, NONE, Authority, Certificate, Client, Error, Lab, Node,
                     Proxy, Server, Shared, encode, eventually, meanwhile, pipeline, program, same,
                     value_of)

SECRET = "hunter2"


class Keys:
    """An authority, with a certificate for nodes and one for clients."""

    def __init__(self, folder: Path) -> None:
        self.authority = Authority(folder)
        self.node = self.authority.issue("node")
        self.user = self.authority.issue("user", hosts=["user.test"])
        self.flags = self.authority.flags(self.node)
        self.client = self.authority.client(self.user)


@dataclass
class Secure:
    """Two shards that take only TLS, and a proxy with two threads that has a plain port too."""

    keys: Keys
    servers: list[Server]
    proxy: Proxy
    plain_port: int


def start_secure(lab: Lab) -> Secure:
    keys = Keys(lab.folder)
    servers = [lab.server("--slots", slots, *keys.flags, tls=keys.client, lease_ms=600, wait=False)
               for slots in ("0-8191", "8192-16383")]
    for server in servers:
        server.wait_listening()
    plain_port = lab.free_port()
    proxy = lab.proxy(servers, "--threads", 2, "--port", plain_port, *keys.flags, tls=keys.client)
    proxy.wait_attached()
    return Secure(keys, servers, proxy, plain_port)


@pytest.fixture
def secure(shared: Shared, request: pytest.FixtureRequest) -> Secure:
    made = shared.borrow(request, "tls", start_secure)
    assert made.proxy.ask("FLUSHALL") == "OK"
    return made


@pytest.fixture(params=["proxy", "server"])
def node(request: pytest.FixtureRequest, secure: Secure) -> Node:
    """Either holds the keys with the tag {b}."""
    return secure.proxy if request.param == "proxy" else secure.servers[0]


@pytest.fixture
def keys(tmp_path: Path) -> Keys:
    return Keys(tmp_path)


def plain_socket(node: Node, port: int | None = None) -> socket.socket:
    return socket.create_connection((node.ip, port or node.port), timeout=30)


def tls_socket(node: Node, context: ssl.SSLContext, port: int | None = None,
               session: ssl.SSLSession | None = None) -> ssl.SSLSocket:
    return context.wrap_socket(plain_socket(node, port), server_hostname=node.ip, session=session)


def lets_in(node: Node, context: ssl.SSLContext) -> bool:
    try:
        with Client(tls_socket(node, context)) as client:
            return bool(client("PING") == "PONG")
    except (ssl.SSLError, ConnectionError):
        return False


def subject_shown_by(node: Node) -> str:
    with node.connect() as client:
        assert isinstance(client.socket, ssl.SSLSocket)
        return str(client.socket.getpeercert()["subject"][0][0][1])  # type: ignore[index]


def install(certificate: Certificate, over: Certificate) -> None:
    shutil.copy(certificate.cert_file, over.cert_file)
    shutil.copy(certificate.key_file, over.key_file)


def test_redis_cli_and_a_client_library(lab: Lab, secure: Secure, node: Node) -> None:
    authority, user = secure.keys.authority, secure.keys.user
    done = lab.run("redis-cli", "--tls", "--cacert", authority.cert_file, "--cert", user.cert_file,
                   "--key", user.key_file, "-h", node.ip, "-p", node.port, "SET", "{b}k", "v")
    assert done.stdout == "OK\n"
    with redis_py.from_url(node.url, ssl_ca_certs=authority.cert_file, ssl_check_hostname=True,
                           ssl_certfile=user.cert_file, ssl_keyfile=user.key_file) as client:
        assert client.pipeline().get("{b}k").incr("{b}n").execute() == [b"v", 1]


def test_reads_are_one_sided_on_one_host(secure: Secure) -> None:
    assert secure.proxy.ask("MSET", "{a}k", 1, "{b}k", 2) == "OK"
    secure.proxy.warm("{a}k", "{b}k")
    assert secure.proxy.ask("MGET", "{a}k", "{b}k") == [b"1", b"2"]
    assert "does not cover" not in secure.proxy.log()


def test_values_of_every_size_both_ways(node: Node) -> None:
    sizes = [0, 1, *range(16 * KIB - 12, 16 * KIB + 2), 128 * KIB, 600 * KIB, 9 * MIB + 1]
    with node.connect() as client:
        for size in sizes:
            value = value_of(size, size)
            assert client("SET", "{b}k", value) == "OK"
            # The later reads of a large value come from the near cache, as pages.
            assert same(client.batch([("GET", "{b}k")] * 4), [value] * 4), size


def test_a_plain_client_of_servers_that_take_only_tls(secure: Secure) -> None:
    """Its large values would be spliced to a plain server."""
    value = value_of("spliced", 5 * MIB)
    with Client(plain_socket(secure.proxy, secure.plain_port)) as client:
        assert client("SET", "{b}k", value) == "OK"
        assert same(client("GET", "{b}k"), value)


def test_a_long_pipeline_that_is_read_late(node: Node) -> None:
    values = [value_of(number, 3001) for number in range(8)]
    with node.connect() as client:
        client.batch(("SET", f"{{b}}{number}", value) for number, value in enumerate(values))
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * KIB)
        replies = client.batch(("GET", f"{{b}}{number % 8}") for number in range(4000))
    assert same(replies, values * 500)


def test_records_in_fragments_and_a_pipelines_replies_in_one(secure: Secure, node: Node) -> None:
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    session = secure.keys.client.wrap_bio(incoming, outgoing, server_hostname=node.ip)
    with plain_socket(node) as wire:
        wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def ask(*records: bytes, piece_bytes: int) -> bytes:
            """The first record of the answer."""
            unsent = list(records)
            while True:
                try:
                    while unsent:
                        session.write(unsent[0])
                        del unsent[0]
                    return session.read(MIB)
                except ssl.SSLWantReadError:
                    while outgoing.pending:
                        wire.sendall(outgoing.read(piece_bytes))
                    assert incoming.write(wire.recv(MIB)) > 0

        assert ask(b"*1\r\n$4\r", b"\nPI", b"NG\r\n", piece_bytes=1) == b"+PONG\r\n"
        assert ask(*[encode("GET", "{b}none")] * 16, piece_bytes=MIB) == b"$-1\r\n" * 16


@pytest.mark.parametrize("notice", [False, True])
def test_a_client_that_has_finished_sending_gets_every_reply(node: Node, notice: bool) -> None:
    value = value_of("last", 6 * MIB)
    with node.connect() as client:
        assert isinstance(client.socket, ssl.SSLSocket)
        assert client("SET", "{b}k", value) == "OK"
        # Nothing has been answered yet when the notice goes, so OpenSSL reads no reply by itself.
        with socket.socket(fileno=os.dup(client.socket.fileno())) as wire:
            node.freeze()
            client.write(pipeline("GET {b}k", "INCR {b}n"))
            if notice:
                client.socket.setblocking(False)
                with pytest.raises(ssl.SSLWantReadError):
                    client.socket.unwrap()
                client.socket.settimeout(30)
            else:
                wire.shutdown(socket.SHUT_WR)
            node.thaw()
        assert same(client.read(), value) and client.read() == 1
        client.socket.suppress_ragged_eofs = False  # type: ignore[attr-defined]
        if not notice:
            assert client.read_to_end() == b""


def test_connections_of_a_clients_own(secure: Secure) -> None:
    with secure.proxy.connect() as one, secure.proxy.connect() as other:
        assert one.batch(["WATCH {a}n", "MULTI", "INCR {a}n", "EXEC"])[-1] == [1]
        assert one("EVAL", "return redis.call('incr', KEYS[1])", 1, "{a}n") == 2
        one.send("BLPOP", "{b}list", 0)
        eventually(lambda: secure.servers[0].info().number("blocked_clients") == 1, "it blocks")
        assert other("RPUSH", "{b}list", "x") == 1
        assert one.read() == [b"{b}list", b"x"]
        assert one("SUBSCRIBE", "news") == [b"subscribe", b"news", 1]
        message = value_of("news", 300 * KIB)
        assert other("PUBLISH", "news", message) == 1
        assert same(one.read(), [b"message", b"news", message])

        one.close()
        with secure.proxy.connect() as leaving:
            leaving.send("BLPOP", "{b}list", 0)
            eventually(lambda: secure.servers[0].info().number("blocked_clients") == 1, "it blocks")
        eventually(lambda: secure.servers[0].info().number("blocked_clients") == 0, "it is dropped")


def test_stele_run_leaves_a_tls_connection_on_its_socket(lab: Lab, secure: Secure) -> None:
    def links_after_pings(port: int, *flags: str | Path) -> str:
        done = lab.run(program("stele-run"), "redis-cli", "-h", secure.proxy.ip, "-p", port, *flags,
                       stdin="PING\n" * 20 + "INFO stele\n",
                       env={"STELE_RUN_AFTER": "1", "ASAN_OPTIONS": "verify_asan_link_order=0"})
        assert done.stdout.count("PONG") == 20
        return done.stdout.split("bypass_clients:")[1].split()[0]

    keys = secure.keys
    assert links_after_pings(secure.proxy.port, "--tls", "--cacert", keys.authority.cert_file,
                             "--cert", keys.user.cert_file, "--key", keys.user.key_file) == "0"
    assert links_after_pings(secure.plain_port) == "1"


def test_the_wrong_kind_of_client_is_told_and_logged_once(lab: Lab, keys: Keys) -> None:
    plain_port = lab.free_port()
    server = lab.server("--port", plain_port, *keys.flags, tls=keys.client)
    plain_socket(server).close()
    for _ in range(5):
        with Client(plain_socket(server)) as client:
            assert "only TLS" in client("PING").text
        with pytest.raises(ssl.SSLError):
            tls_socket(server, keys.client, plain_port)
    assert [line.split(": ", 2)[2] for line in server.log().splitlines() if "closing" in line] == [
        "it does not speak TLS, and this is the tls-port",
        "it speaks TLS, and this is not the tls-port"]

    for url, cause in [(f"redis://{server.address}", "takes only TLS: use rediss://"),
                       (f"rediss://{server.ip}:{plain_port}", "does not speak TLS on that port")]:
        lab.proxy(url, *keys.flags, wait=False).wait_for_log(cause)


def test_a_damaged_record_ends_only_its_connection(node: Node) -> None:
    with node.connect() as client, node.connect() as bystander:
        assert client("PING") == "PONG"
        os.write(client.socket.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
        with pytest.raises(ssl.SSLError, match="(?i)bad.record.mac"):
            client.read()
        assert bystander("PING") == "PONG"


def test_client_certificates(lab: Lab, keys: Keys) -> None:
    server = lab.server(*keys.flags, tls=keys.client)
    authority = keys.authority
    stranger = Authority(lab.folder, "other").issue("stranger")
    by_intermediate = Authority(lab.folder, "intermediate", authority).issue("grandchild")
    shown = [by_intermediate, None, stranger, authority.issue("old", days=-1)]
    for mode, expected in [("yes", [True, False, False, False]),
                           ("optional", [True, True, False, False]), ("no", [True] * 4)]:
        assert server.ask("CONFIG", "SET", "tls-auth-clients", mode) == "OK"
        assert [lets_in(server, authority.client(each)) for each in shown] == expected, mode
    for cause in "did not return a certificate", "local issuer", "certificate has expired":
        assert cause in server.log()


def test_silent_sockets_do_not_keep_clients_out(lab: Lab, keys: Keys) -> None:
    server = lab.server("--maxclients", 2, *keys.flags, tls=keys.client)
    with ExitStack() as stack:
        silent = [Client(stack.enter_context(plain_socket(server))) for _ in range(70)]
        assert silent[0].read_to_end() == b"" and not silent[-1].has_input()
        clients = [stack.enter_context(server.connect()) for _ in range(2)]
        assert [client("PING") for client in clients] == ["PONG", "PONG"]
        with server.connect() as extra:
            assert extra.read() == Error("ERR max number of clients reached")
    assert server.log().count("too many TLS handshakes") == 1


def test_a_proxy_verifies_its_server(lab: Lab, keys: Keys) -> None:
    authority = keys.authority
    server = lab.server(*keys.flags, tls=keys.client, password=SECRET)
    admin = server.connect()
    by_name, by_address = f"rediss://localhost:{server.port}", server.url
    flags = [*authority.flags(), *keys.user.flags("--tls-client-")]
    proxies = {url: lab.proxy(url, *flags, password=SECRET) for url in (by_name, by_address)}

    def expect(certificate: Certificate, causes: dict[str, str | None]) -> None:
        assert admin("CONFIG", "SET", *certificate.flags("tls-")) == "OK"
        for address in re.findall(rb" addr=(\S+)", admin("CLIENT", "LIST")):
            admin("CLIENT", "KILL", "ADDR", address)
        for url, cause in causes.items():
            eventually(lambda: (cause or "OK") in str(proxies[url].ask("SET", "k", "v")),
                       f"{url}: {cause}")

    expect(authority.issue("named", hosts=["localhost"]),
           {by_name: None, by_address: f"its certificate is not for {server.ip}"})
    expect(authority.issue("numbered", hosts=[server.ip, "other.test"]),
           {by_name: "its certificate is not for localhost", by_address: None})
    expect(authority.issue("old", days=-1), {by_name: "certificate has expired"})
    assert "'/CN=old', which expired at" in server.log()
    expect(Authority(lab.folder, "other").issue("forged"), {by_name: "local issuer"})
    expect(Authority(lab.folder, "intermediate", authority).issue("chained"), {by_name: None})


def test_a_proxy_names_its_server_and_trusts_the_systems_authorities(lab: Lab, keys: Keys) -> None:
    names: list[str | None] = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys.node.cert_file, keys.node.key_file)
    context.sni_callback = lambda _socket, name, _context: names.append(name)
    system = {"SSL_CERT_FILE": str(keys.authority.cert_file)}
    for host in "localhost", "127.0.0.1":
        with socket.create_server(("127.0.0.1", lab.free_port())) as listener:
            listener.settimeout(30)
            lab.proxy(f"rediss://{host}:{listener.getsockname()[1]}", env=system, wait=False)
            with Client(context.wrap_socket(listener.accept()[0], server_side=True)) as server:
                assert server.read()[:2] == [b"STELE", b"HELLO"]
    assert names == ["localhost", None]


def test_a_proxy_without_a_certificate_is_told_so(lab: Lab, secure: Secure) -> None:
    proxy = lab.proxy(secure.servers[0], *secure.keys.authority.flags(), wait=False)
    proxy.wait_for_log("unreachable: TLS: .*certificate required")


def test_a_proxy_in_front_of_redis_with_tls(lab: Lab, keys: Keys) -> None:
    folder = lab.folder / "authorities"
    folder.mkdir()
    shutil.copy(keys.authority.cert_file, folder)
    assert lab.run("openssl", "rehash", folder).returncode == 0
    redis = lab.redis(*keys.flags, "--tls-protocols", "TLSv1.2", tls=keys.client)
    proxy = lab.proxy(redis, "--tls-ca-cert-dir", folder, *keys.user.flags())
    value = value_of("redis", MIB)
    assert proxy.ask("SET", "k", value) == "OK" and same(redis.ask("GET", "k"), value)


def test_versions_ciphers_and_sessions(lab: Lab, keys: Keys) -> None:
    server = lab.server(*keys.flags, tls=keys.client)
    admin = server.connect()
    older = keys.authority.client(keys.user)
    older.maximum_version = ssl.TLSVersion.TLSv1_2
    strong, weak = "ECDHE-ECDSA-AES256-GCM-SHA384", "ECDHE-ECDSA-AES128-GCM-SHA256"
    older.set_ciphers(f"{strong}:{weak}")

    def cipher(context: ssl.SSLContext, *settings: str) -> str:
        assert admin("CONFIG", "SET", *settings) == "OK"
        with tls_socket(server, context) as connection:
            return str((connection.cipher() or "?")[0])

    def resumes(context: ssl.SSLContext) -> bool:
        first = tls_socket(server, context)
        with Client(first) as client:
            assert client("PING") == "PONG"
            with tls_socket(server, context, session=first.session) as second:
                return bool(second.session_reused)

    assert cipher(older, "tls-ciphers", f"{weak}:{strong}") == strong
    assert cipher(older, "tls-prefer-server-ciphers", "yes") == weak
    suite = "TLS_CHACHA20_POLY1305_SHA256"
    assert cipher(keys.client, "tls-ciphersuites", suite) == suite
    assert resumes(older) and resumes(keys.client)
    assert admin("CONFIG", "SET", "tls-session-caching", "no") == "OK"
    assert not resumes(older) and not resumes(keys.client)
    assert admin("CONFIG", "SET", "tls-protocols", "tlsv1.3") == "OK"
    assert not lets_in(server, older) and lets_in(server, keys.client)


def test_bad_files_are_named_with_the_cause(lab: Lab, keys: Keys) -> None:
    locked = keys.authority.issue("locked", passphrase=SECRET)
    (lab.folder / "empty").touch()
    cases: list[tuple[list[str | Path], str]] = [
        (["--tls-cert-file", "none.crt"], "tls-cert-file 'none.crt': No such file"),
        (["--tls-cert-file", "."], "tls-cert-file '.': Is a directory"),
        (["--tls-cert-file", "node.key"], "'node.key': it holds no usable certificate"),
        (["--tls-key-file", "node.crt"], "'node.crt': it holds no usable private key"),
        (["--tls-key-file", "user.key"], "'user.key': it is not the key of the certificate in"),
        (["--tls-key-file", ""], "needs both tls-cert-file and tls-key-file"),
        ([*locked.flags()], "locked.key': it is encrypted, and tls-key-file-pass is not set"),
        ([*locked.flags(), "--tls-key-file-pass", SECRET * 2], "is not its passphrase"),
        (["--tls-ca-cert-file", "empty"], "tls-ca-cert-file 'empty': it holds no usable"),
        (["--tls-ca-cert-file", ""], "or tls-auth-clients no"),
        (["--tls-ca-cert-dir", "none"], "tls-ca-cert-dir 'none': No such file"),
        (["--tls-dh-params-file", "node.crt"], "'node.crt': it holds no usable DH parameters"),
        (["--tls-protocols", "SSLv3"], "tls-protocols 'SSLv3': expected"),
        (["--tls-ciphers", "ROT13"], "tls-ciphers 'ROT13'"),
        (["--tls-ciphersuites", "ROT13"], "tls-ciphersuites 'ROT13'"),
        (["--tls-replication", "yes", "--tls-client-cert-file", "user.crt"], "tls-client-key-file"),
    ]
    for flags, cause in cases:
        done = lab.run(program("stele-server"), "--tls-port", 1, *keys.flags, *flags,
                       "--print-config")
        assert done.returncode == 1 and cause in done.stderr and SECRET not in done.stderr, flags


def test_files_as_they_are_saved(lab: Lab, keys: Keys) -> None:
    locked = keys.authority.issue("locked", passphrase=SECRET)
    both = lab.folder / "both.pem"
    both.write_bytes(locked.key_file.read_bytes() + locked.cert_file.read_bytes())
    parameters = lab.folder / "dh.pem"
    lab.run("openssl", "genpkey", "-genparam", "-algorithm", "DH", "-pkeyopt", "group:ffdhe2048",
            "-out", parameters)
    for path in both, keys.authority.cert_file, parameters:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").rstrip())
    server = lab.server(*keys.authority.flags(Certificate(both, both)), "--tls-dh-params-file",
                        parameters, tls=keys.client, env={"STELE_TLS_KEY_FILE_PASS": SECRET})
    assert subject_shown_by(server) == "locked"
    assert SECRET not in str(server.ask("CONFIG", "GET", "tls-*")) + server.log()


def test_sighup_reloads_while_clients_go_on(lab: Lab, keys: Keys) -> None:
    server = lab.server(*keys.flags, tls=keys.client)
    proxy = lab.proxy(server, "--threads", 2, *keys.flags, tls=keys.client)
    staying = proxy.connect()

    def work() -> None:
        assert staying("INCR", "n") == int(proxy.ask("GET", "n"))

    with meanwhile(work):
        for name in "second", "third":
            install(keys.authority.issue(name), over=keys.node)
            for node in server, proxy:
                node.signal(signal.SIGHUP)
                node.wait_for_log(f"/CN={name}', valid until")
                assert {subject_shown_by(node) for _ in range(4)} == {name}

        shutil.copy(keys.user.key_file, keys.node.key_file)
        for node in server, proxy:
            node.signal(signal.SIGHUP)
            node.wait_for_log("not reloaded.*node.key': it is not the key")
            assert subject_shown_by(node) == "third"


def check_config_set(node: Node, keys: Keys) -> None:
    """It leaves `node` showing the certificate "third"."""
    second, third = keys.authority.issue("second"), keys.authority.issue("third")
    with node.connect(3) as client:
        reply = client("CONFIG", "SET", "timeout", 77, "tls-cert-file", str(second.cert_file))
        assert reply.text.startswith("ERR CONFIG SET failed (possibly related to argument "
                                     "'tls-cert-file') - Unable to update TLS configuration")
        assert "second.crt" in reply.text
        reply = client("CONFIG", "SET", *second.flags("tls-"), "maxmemory", "x")
        assert "memory value" in reply.text
        assert "immutable" in client("CONFIG", "SET", "tls-port", 1).text
        assert client("CONFIG", "GET", "timeout", "tls-cert-file") == {
            b"timeout": b"0", b"tls-cert-file": bytes(keys.node.cert_file)}
        assert subject_shown_by(node) == "node"

        assert client("CONFIG", "SET", *second.flags("tls-")) == "OK"
        assert {subject_shown_by(node) for _ in range(4)} == {"second"}
        install(third, over=second)
        assert client("CONFIG", "SET", "timeout", 0) == "OK" and subject_shown_by(node) == "second"
        assert client.batch(["MULTI", "CONFIG SET TLS-Auth-Clients yes", "EXEC"])[-1] == ["OK"]
        assert {subject_shown_by(node) for _ in range(4)} == {"third"}
        for _ in range(2):
            assert node.ask("CONFIG", "GET", "tls-key-file")[1] == bytes(second.key_file)


def test_config_set_reloads_all_or_nothing(lab: Lab, keys: Keys) -> None:
    check_config_set(lab.server(*keys.flags, tls=keys.client), keys)


def test_config_set_through_a_proxy_changes_only_that_proxy(lab: Lab, keys: Keys) -> None:
    server = lab.server(*keys.flags, tls=keys.client)
    check_config_set(lab.proxy(server, "--threads", 2, *keys.flags, tls=keys.client), keys)
    assert subject_shown_by(server) == "node"


def test_a_passphrase_stays_out_of_the_slow_log(lab: Lab) -> None:
    with lab.server("--slowlog-log-slower-than", 0).connect() as client:
        assert client("CONFIG", "SET", "tls-key-file-pass", SECRET,
                      "tls-client-key-file-pass", SECRET) == "OK"
        log = str(client("SLOWLOG", "GET"))
    assert "tls-key-file-pass" in log and SECRET not in log


def test_a_cluster_client_is_sent_to_the_port_that_it_came_by(lab: Lab, secure: Secure) -> None:
    plain_port = lab.free_port()
    proxy = lab.proxy(secure.servers, "--cluster-emulation", "yes", "--port", plain_port,
                      *secure.keys.flags, tls=secure.keys.client)
    assert proxy.ask("CLUSTER", "SLOTS")[0][2][1] == proxy.port
    with Client(plain_socket(proxy, plain_port)) as client:
        assert client("CLUSTER", "SLOTS")[0][2][1] == plain_port


def test_auto_uses_no_fabric_that_leaves_the_host(lab: Lab, keys: Keys) -> None:
    srd = replace(FABRICS["srd"], device={})
    auto = replace(srd, flag="auto")
    plain_port = lab.free_port()
    remote = lab.server("--slots", "0-8191", "--port", plain_port, *keys.flags, fabric=srd,
                        tls=keys.client)
    plain = lab.server("--slots", "8192-16383", fabric=srd)
    assert remote.ask("SET", "{b}k", "v") == "OK"

    for servers, fabrics in ([remote], ["none"]), ([remote, plain], ["none", "srd"]):
        careful = lab.proxy(servers, *keys.flags, fabric=auto)
        careful.wait_for_log("`auto` uses no fabric that leaves the host. Name one with --fabric")
        assert careful.ask("GET", "{b}k") == b"v"
        eventually(lambda: fabrics == [careful.info("stele").fields(f"server{number}")["fabric"]
                                       for number in range(len(servers))], f"it uses {fabrics}")

    named = lab.proxy(remote, *keys.flags, fabric=srd)
    named.warm("{b}k")
    assert named.log().count("TLS does not cover fabric srd") == 1

    def doctor(*flags: str) -> dict[str, str]:
        done = lab.run(program("stele-doctor"), "--json", "--server", remote.url, *flags,
                       fabric=srd)
        return {each["name"]: each["detail"] for each in json.loads(done.stdout)["server"]}

    assert "TLS does not cover it" in doctor(*keys.flags)["srd"]
    assert "reads work" in doctor(*keys.flags, "--fabric", "srd")["srd"]
    assert "its certificate is refused" in doctor("--fabric", "srd")["connection"]


def test_a_server_that_never_shakes_hands_fails_commands_in_time(lab: Lab, keys: Keys) -> None:
    with socket.create_server(("127.0.0.1", lab.free_port())) as listener:
        proxy = lab.proxy(f"rediss://127.0.0.1:{listener.getsockname()[1]}", *keys.flags,
                          "--server-timeout-ms", 200, fabric=NONE, wait=False)
        proxy.wait_for_log("unreachable: no answer for 200 ms")
        assert "unreachable" in proxy.ask("GET", "k").text
