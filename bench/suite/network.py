"""A private loopback network with a near and a far side, which can be cut apart.

All processes share one namespace, so the local fabric works between any two. A socket is on the far
side if its maker has FAR_GROUP as its group.
"""

import ctypes
import os
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from . import BenchError

FAR_GROUP = 64000

_CLONE_NEWNET = 0x40000000
_LIBC = ctypes.CDLL(None, use_errno=True)
_RULES = f"""
add table ip bench
add chain ip bench leaving {{ type filter hook output priority 0; }}
add chain ip bench arriving {{ type filter hook input priority 0; }}
add rule ip bench leaving tcp flags & (syn | ack) == syn meta skgid {FAR_GROUP} ct mark set 1
"""


def obstacle() -> str:
    """Why there can be no such network here, if there cannot."""
    try:
        with private():
            return ""
    except (BenchError, OSError) as error:
        return f"it needs root, iproute2 and nftables ({error})"


@contextmanager
def private() -> Iterator[None]:
    """Moves this thread there, with the threads and processes that it starts meanwhile."""
    with open("/proc/thread-self/ns/net", "rb") as home:
        _check(_LIBC.unshare(_CLONE_NEWNET))
        try:
            _run("ip", "link", "set", "lo", "up")
            _run("nft", _RULES)
            yield
        finally:
            _check(_LIBC.setns(home.fileno(), _CLONE_NEWNET))


def join_far_side() -> None:
    """For the sockets that the calling thread makes from now on."""
    _LIBC.setfsgid(FAR_GROUP)
    if _LIBC.setfsgid(-1) != FAR_GROUP:
        raise BenchError("a thread cannot change its group")


def cut(near_ports: Collection[int], far_ports: Collection[int]) -> None:
    """Drops packets as they arrive, both ways, so that no sender gets a hint. Only in private().

    Other ports are left alone: they are those of the systems that wait for their turn.
    """
    _run("nft", "\n".join(
        f"add rule ip bench arriving meta l4proto tcp ct mark {mark} "
        f"ct original proto-dst {{ {', '.join(map(str, ports))} }} drop"
        for mark, ports in ((0, far_ports), (1, near_ports))))


def heal() -> None:
    _run("nft", "flush chain ip bench arriving")


def _check(result: int) -> None:
    if result != 0:
        raise BenchError(f"no network namespace: {os.strerror(ctypes.get_errno())}")


def _run(*argv: str) -> None:
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode != 0:
        raise BenchError(f"{argv[0]} failed: {done.stderr.strip()[:500]}")
