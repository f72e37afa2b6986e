"""Deadlines and counts, which --slow adapts to an emulated machine."""

import time
from collections.abc import Callable
from typing import Any

# How long anything that should happen at once may take on a loaded machine, under a sanitizer.
PATIENCE_SECONDS = 30.0

_slowdown = 1.0


def set_slowdown(factor: float) -> None:
    global _slowdown
    _slowdown = factor


def seconds(duration: float) -> float:
    """A deadline, stretched by --slow."""
    return duration * _slowdown


def count(repeats: int) -> int:
    """An amount of work, shrunk by --slow."""
    return max(1, round(repeats / _slowdown))


def eventually(probe: Callable[[], object], what: str, within: float = PATIENCE_SECONDS) -> Any:
    """Polls until `probe` returns something true, and returns that."""
    deadline = time.monotonic() + seconds(within)
    pause = 0.002
    while True:
        late = time.monotonic() > deadline
        if result := probe():
            return result
        assert not late, f"waited {seconds(within):g} s in vain for: {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
