"""Values that prove where they came from, and work that goes on behind a test."""

import hashlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

KIB = 1 << 10
MIB = 1 << 20
LARGE = 32 * KIB  # from here on a value is one-sided at its first read, and may be near-cached


def value_of(label: object, size: int) -> bytes:
    """Bytes that depend on the label. Their period is a prime, so a misplaced extent shows."""
    block = hashlib.shake_128(repr(label).encode()).digest(min(size, 4093))
    return (block * (size // 4093 + 1))[:size]


def numbered(key: str, number: int, size: int) -> bytes:
    """A value of 12 bytes or more that holds its key's version."""
    return b"%012d" % number + value_of((key, number), size - 12)


def number_in(key: str, value: bytes) -> int:
    """The version in a numbered() value, which must be whole and belong to this key."""
    number = int(value[:12])
    assert same(value, numbered(key, number, len(value))), f"{key} has foreign bytes in it"
    return number


def same(left: object, right: object) -> bool:
    """==, without pytest's attempt to print how megabytes differ."""
    return left == right


@contextmanager
def meanwhile(*steps: Callable[[], object], pause: float = 0) -> Iterator[None]:
    """Repeats each step in a thread of its own until the block ends, then raises what it raised."""
    over = threading.Event()

    def repeat(step: Callable[[], object]) -> None:
        while not over.wait(pause):
            step()

    with ThreadPoolExecutor(len(steps)) as threads:
        running = [threads.submit(repeat, step) for step in steps]
        try:
            yield
        finally:
            over.set()
            for thread in running:
                thread.result()
