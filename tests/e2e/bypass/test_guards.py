"""The bypass can only fail slow: whom it leaves alone, whom it refuses, and what bounds it."""

import mmap
import os
import random
import re
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path

import pytest

from harness import (BUILD_DIR, KIB, MIB, PRELOAD_LIBRARY, Client, Closed, Lab, Node, Process,
                     Proxy, Stack, eventually, program, seconds)
from harness.pace import PATIENCE_SECONDS
from harness.rings import PATIENT_SPIN

PINGER = Path(__file__).with_name("pinger.py")
ROUNDS = 300  # enough for several tries at a link
LINK_BYTES = 580 * KIB
STRANGER = 54321


class Answer(IntEnum):
    GRANTED = 0
    OTHER_VERSION = 1
    UNKNOWN = 2
    NOT_YOURS = 3
    TAKEN = 4


def pinger(ip: str, port: int, connections: int = 1) -> list[str | int | Path]:
    return [program("stele-run"), sys.executable, PINGER, ip, port, connections, ROUNDS]


def library_log(lab: Lab, ip: str, port: int) -> str:
    done = lab.run(*pinger(ip, port), env={"STELE_RUN_LOG": "1"})
    assert (done.returncode, done.stdout) == (0, "done\n")
    return done.stderr


def start_pinger(lab: Lab, proxy: Proxy, then: str, connections: int = 1) -> Process:
    application = lab.spawn(*pinger(proxy.ip, proxy.port, connections), then)
    eventually(lambda: "done" in application.log(), "the application has made its round trips")
    return application


@contextmanager
def as_stranger() -> Iterator[None]:
    if os.geteuid() != 0:
        pytest.skip("only root can act as another user")
    os.seteuid(STRANGER)
    try:
        yield
    finally:
        os.seteuid(0)


def rendezvous_of(ip: str, port: int) -> str:
    return f"\0stele-bypass/{ip}:{port}"


def request_for(proxy: Proxy, client: Client, version: int = 1) -> bytes:
    assert client("PING") == "PONG"
    # /proc/net/tcp comes in pieces, and repeats or skips rows while other tests open sockets.
    ports = f"sport = :{proxy.port} and dport = :{client.socket.getsockname()[1]}"
    row = subprocess.check_output(["ss", "-Hten", "state", "established", ports], text=True,
                                  timeout=PATIENCE_SECONDS)
    [proxy_inode] = map(int, re.findall(r" ino:(\d+)", row))
    return struct.pack("III", version, os.fstat(client.socket.fileno()).st_ino, proxy_inode)


def ask(proxy: Proxy, request: bytes) -> tuple[Answer, list[int]]:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
        caller.settimeout(seconds(PATIENCE_SECONDS))
        caller.connect(rendezvous_of(proxy.ip, proxy.port))
        caller.send(request)
        answer, files, _, _ = socket.recv_fds(caller, 4, 1)
    return Answer(struct.unpack("I", answer)[0]), files


@contextmanager
def link_by_hand(proxy: Proxy, client: Client) -> Iterator[tuple[int, mmap.mmap]]:
    answer, [file] = ask(proxy, request_for(proxy, client))
    assert answer == Answer.GRANTED
    with open(file, "r+b"), mmap.mmap(file, 0) as memory:
        yield file, memory


def test_the_library_needs_only_libc_and_exports_only_its_names(lab: Lab) -> None:
    library = BUILD_DIR / PRELOAD_LIBRARY
    needed = re.findall(r"NEEDED.*\[(.*)\]", lab.run("readelf", "-d", library).stdout)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]

    def symbols(file: str | Path, which: str) -> set[str]:
        listed = lab.run("nm", "--dynamic", which, "--format=just-symbols", file).stdout
        return {name.partition("@")[0] for name in listed.split()}

    libc = re.search(r"libc\.so\.6 => (\S+)", lab.run("ldd", library).stdout)
    assert libc
    exported = symbols(library, "--defined-only")
    assert {"read", "epoll_wait"} <= exported <= symbols(libc[1], "--defined-only")
    imported = symbols(library, "--undefined-only")
    assert not imported & {"pthread_create", "malloc", "pthread_mutex_lock"}


def test_another_server_gets_not_one_extra_byte(lab: Lab) -> None:
    received = bytearray()

    def serve(listener: socket.socket) -> None:
        with listener.accept()[0] as peer:
            while data := peer.recv(64):
                received.extend(data)
                peer.sendall(b"+PONG\r\n")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(seconds(PATIENCE_SECONDS))
        server = threading.Thread(target=serve, args=[listener])
        server.start()
        assert "no proxy offers the bypass" in library_log(lab, *listener.getsockname())
        server.join()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert received == b"PING\r\n" * ROUNDS


def test_another_user_cannot_pose_as_the_proxy(lab: Lab, redis: Node) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as poser:
        with as_stranger():
            poser.bind(rendezvous_of(redis.ip, redis.port))
            poser.listen()
        assert "offered by another user" in library_log(lab, redis.ip, redis.port)
        with poser.accept()[0] as caller:
            assert socket.recv_fds(caller, 64, 1)[:2] == (b"", [])


def test_a_proxy_whose_name_is_taken_serves_over_the_socket(lab: Lab, stele: Stack) -> None:
    port = lab.free_port()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as squatter:
        squatter.bind(rendezvous_of(lab.bind_address, port))
        squatter.listen()
        proxy = lab.proxy(stele.server, port=port)
        assert "stele-run will not speed up that address" in proxy.log()
        assert "did not answer in time" in library_log(lab, proxy.ip, port)


def test_only_its_owner_gets_a_connections_link(stele: Stack) -> None:
    proxy, client = stele.proxy, stele.proxy.connect()
    request = request_for(proxy, client)
    with proxy.counting() as grown:
        with as_stranger():
            assert ask(proxy, request) == (Answer.NOT_YOURS, [])
        assert ask(proxy, request[:4] + bytes(4) + request[8:]) == (Answer.NOT_YOURS, [])
        assert ask(proxy, request[:8] + bytes(4)) == (Answer.UNKNOWN, [])
        assert ask(proxy, request_for(proxy, client, version=2)) == (Answer.OTHER_VERSION, [])
        assert ask(proxy, b"x") == (Answer.OTHER_VERSION, [])
    assert grown["bypass_refused"] == 5
    assert b"bypass" not in client("CLIENT", "INFO")

    # A link that was never mapped is replaced, and one that was is kept.
    with link_by_hand(proxy, client), link_by_hand(proxy, client) as (_, memory):
        memory[384] = 1  # the application's core
        assert ask(proxy, request) == (Answer.TAKEN, [])
    assert client("CLIENT", "INFO").endswith(b" bypass=1\n")


def test_an_application_and_its_proxy_may_be_different_users(stele: Stack) -> None:
    with as_stranger():
        client = stele.proxy.connect()
        with link_by_hand(stele.proxy, client):
            assert client("CLIENT", "INFO").endswith(b" bypass=1\n")


def test_callers_that_say_nothing_hold_up_nobody(lab: Lab, stele: Stack) -> None:
    proxy = lab.proxy(stele.server)
    proxy.wait_attached()
    before = proxy.open_files()
    callers = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(100)]
    for caller in callers:
        caller.connect(rendezvous_of(proxy.ip, proxy.port))
    assert "goes through shared memory" in library_log(lab, proxy.ip, proxy.port)
    assert proxy.open_files() <= before + 10
    eventually(lambda: proxy.open_files() <= before, "the proxy hangs up on them")
    for caller in callers:
        caller.close()


def test_callers_cannot_send_descriptors(stele: Stack) -> None:
    if [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] < [6, 16]:
        pytest.skip("Linux can refuse them only from 6.16 on")
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
        caller.connect(rendezvous_of(stele.proxy.ip, stele.proxy.port))
        with pytest.raises(PermissionError):
            socket.send_fds(caller, [b"x"], [caller.fileno()])


def test_damaged_memory_harms_only_its_own_connection(lab: Lab, stele: Stack) -> None:
    proxy = lab.proxy(stele.server, *PATIENT_SPIN)
    bystander = proxy.connect()
    assert bystander("SET", "k", b"v" * (100 * KIB)) == "OK"
    chance = random.Random(1)
    closed = 0
    for _ in range(40):
        with proxy.connect() as client, link_by_hand(proxy, client) as (file, memory):
            for size in 0, 2 * LINK_BYTES:
                with pytest.raises(PermissionError):
                    os.ftruncate(file, size)
            client.socket.settimeout(0.01)
            try:
                for _ in range(10):
                    start = chance.choice([0, 8, 128, 128, 128])
                    memory[start:512] = chance.randbytes(512 - start)
                    client.send("GET", "k")
                    with suppress(TimeoutError):
                        if not client.socket.recv(MIB):
                            raise Closed
            except (Closed, ConnectionError):
                closed += 1
        assert bystander("STRLEN", "k") == 100 * KIB
    assert closed > 0
    eventually(lambda: proxy.counter("bypass_clients") == 0, "the links are freed")


def test_a_closed_connections_pages_are_freed_while_still_mapped(stele: Stack) -> None:
    client = stele.proxy.connect()
    with link_by_hand(stele.proxy, client) as (file, memory):
        memory[4 * KIB:] = bytes(LINK_BYTES - 4 * KIB)
        assert os.fstat(file).st_blocks * 512 >= LINK_BYTES - 4 * KIB
        client.close()
        eventually(lambda: os.fstat(file).st_blocks == 0, "the pages are freed")


@pytest.mark.parametrize("threads", [1, pytest.param(3, marks=pytest.mark.threads)])
def test_links_stop_at_bypass_memory(lab: Lab, stele: Stack, threads: int) -> None:
    proxy = lab.proxy(stele.server, "--bypass-memory", "2mb", "--threads", threads)
    application = start_pinger(lab, proxy, "idle", connections=8)
    info = proxy.info("stele")
    assert info["bypass"] == "yes"
    assert info.number("bypass_clients") == 3
    assert info.number("bypass_memory_bytes") == 3 * LINK_BYTES
    assert info.number("bypass_refused") >= 5
    assert proxy.ask("CLIENT", "LIST").count(b" bypass=1\n") == 3
    assert proxy.ask("CONFIG", "RESETSTAT") == "OK"
    assert (proxy.counter("bypass_clients"), proxy.counter("bypass_refused")) == (3, 0)

    application.kill()
    eventually(lambda: proxy.counter("bypass_memory_bytes") == 0, "the links are freed")
    assert "goes through shared memory" in library_log(lab, proxy.ip, proxy.port)


def test_it_can_be_turned_off(lab: Lab, stele: Stack) -> None:
    proxy = lab.proxy(stele.server, "--bypass", "no")
    assert "no proxy offers the bypass" in library_log(lab, proxy.ip, proxy.port)
    assert proxy.info("stele")["bypass"] == "no"


def test_a_proxy_on_all_addresses_is_found(lab: Lab) -> None:
    host = lab.network.add_host()
    proxy = lab.proxy(lab.server(host=host), "--bind", "0.0.0.0 ::", "--protected-mode", "no",
                      host=host)
    for ip in "127.0.0.2", "::1", "::ffff:127.0.0.1", host.address:
        done = lab.run(*pinger(ip, proxy.port), env={"STELE_RUN_LOG": "1"}, host=host)
        assert "goes through shared memory" in done.stderr, ip


def test_a_stopped_or_killed_application_harms_nobody(lab: Lab, stele: Stack) -> None:
    proxy = lab.proxy(stele.server)
    assert proxy.ask("SET", "k", b"v" * (3 * MIB) + b"!") == "OK"
    application = start_pinger(lab, proxy, "get")
    for _ in range(10):
        application.freeze()
        assert proxy.ask("STRLEN", "k") == 3 * MIB + 1
        application.thaw()
        sent = proxy.info("stats").number("total_net_output_bytes")
        eventually(lambda: proxy.info("stats").number("total_net_output_bytes") > sent + 9 * MIB,
                   "the application goes on")
    assert proxy.counter("bypass_clients") == 1
    application.kill()
    eventually(lambda: proxy.counter("bypass_clients") == 0, "its link is freed")


def test_an_application_notices_a_stopped_or_killed_proxy(lab: Lab, stele: Stack) -> None:
    proxy = lab.proxy(stele.server)
    application = start_pinger(lab, proxy, "ping")
    assert proxy.counter("bypass_clients") == 1
    proxy.freeze()
    eventually(lambda: "silent" in application.log(), "the application times out")
    proxy.thaw()
    eventually(lambda: "back" in application.log(), "it gets its reply after all")
    proxy.kill()
    assert application.wait() == 0
    assert application.log().endswith("gone\n")
