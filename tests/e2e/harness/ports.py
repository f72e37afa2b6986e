"""TCP ports that no other test, in this run or another, can take."""

import random
import socket

# Below the kernel's range for outgoing connections, so a port stays free across a restart.
_CANDIDATES = range(20_000, 32_000)


def claim_port() -> tuple[int, socket.socket]:
    """A free port, and the claim on it: an abstract socket name, which lapses when it is closed."""
    for port in random.SystemRandom().sample(_CANDIDATES, 200):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0stele-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("", port))
            return port, claim
        except OSError:
            claim.close()
    raise OSError("no free port")
