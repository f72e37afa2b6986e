"""Hosts on a private network: namespaces joined by a bridge, with no link to the machine's own."""

import ctypes
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from .pace import eventually

_CLONE_NEWNET = 0x40000000
_NOBODY = "02:00:00:00:00:00"


class Host:
    """A network namespace. It has no name and lives as long as the process that holds it."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._holder = subprocess.Popen(
            ["unshare", "--net", "setpriv", "--pdeathsig", "KILL", "sleep", "infinity"])
        self.pid = self._holder.pid
        self._namespace = f"/proc/{self.pid}/ns/net"
        # Until unshare has run, the path names the machine's own network.
        eventually(lambda: os.readlink(self._namespace) != os.readlink("/proc/self/ns/net"),
                   "a new network namespace")
        self.prefix = ["nsenter", f"--net={self._namespace}"]

    def ip(self, *commands: str) -> None:
        subprocess.run([*self.prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True,
                       check=True)

    def new_socket(self) -> socket.socket:
        """A TCP socket inside the namespace, made by a thread that enters it and then ends."""
        def make() -> socket.socket:
            with open(self._namespace, "rb") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), "setns")
            return socket.socket()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(make).result()

    def close(self) -> None:
        self._holder.kill()
        self._holder.wait()


class Network:
    """Making one skips the test where namespaces are not to be had."""

    def __init__(self) -> None:
        if not shutil.which("ip"):
            pytest.skip("network namespaces need iproute2")
        probe = subprocess.run(["unshare", "--net", "ip", "link", "add", "type", "bridge"],
                               capture_output=True, text=True)
        if probe.returncode:
            pytest.skip(f"network namespaces need privilege: {probe.stderr.strip()}")
        self._switch = Host("")
        self._switch.ip("link add switch type bridge", "link set switch up")
        self._hosts: list[Host] = []

    def add_host(self) -> Host:
        host = Host(f"192.0.2.{len(self._hosts) + 1}")
        self._hosts.append(host)
        self._switch.ip(f"link add port{host.pid} type veth peer name eth0 netns {host.pid}",
                        f"link set port{host.pid} master switch up")
        host.ip("link set lo up", f"address add {host.address}/24 dev eth0", "link set eth0 up")
        # libfabric passes over a link that the kernel has not yet marked as running.
        show = [*host.prefix, "ip", "link", "show", "eth0"]
        eventually(lambda: b"state UP" in subprocess.check_output(show), "the link comes up")
        return host

    def cut(self, host: Host) -> None:
        """Drops the host's packets in the switch. Its own link stays up, so it gets no hint."""
        self._switch.ip(f"link set port{host.pid} nomaster")

    def heal(self, host: Host) -> None:
        self._switch.ip(f"link set port{host.pid} master switch")

    @contextmanager
    def split(self, side: Sequence[Host], other_side: Sequence[Host]) -> Iterator[None]:
        """No packet passes between the two, again with no hint. Other hosts reach both."""
        directions = [(host, far) for near, far in ((side, other_side), (other_side, side))
                      for host in near]
        for host, far in directions:
            host.ip(*(f"neighbour replace {it.address} dev eth0 lladdr {_NOBODY}" for it in far))
        try:
            yield
        finally:
            for host, far in directions:
                host.ip(*(f"neighbour delete {it.address} dev eth0" for it in far))

    def close(self) -> None:
        for host in [*self._hosts, self._switch]:
            host.close()
