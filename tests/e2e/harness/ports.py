"""TCP ports that no other test, in this run or another, can take."""

import random
import socket

# Below the kernel's range for outgoing connections, so a port stays free across a restart.
_CANDIDATES = range(20_000, 32_000)


def claim_ports(count: int) -> tuple[int, list[socket.socket]]:
    """The first of so many free ports in a row, and the claims on them: abstract socket names,
    which lapse when they are closed."""
    for first in random.SystemRandom().sample(_CANDIDATES, 200):
        claims = [socket.socket(socket.AF_UNIX) for _ in range(count)]
        try:
            for port, claim in enumerate(claims, first):
                claim.bind(f"\0stele-test-port-{port}")
                with socket.socket() as probe:
                    probe.bind(("", port))
            return first, claims
        except OSError:
            for claim in claims:
                claim.close()
    raise OSError("no free port")
