"""Processes that the tests of one worker share, because starting one takes a lease or longer."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

import pytest

from .fabrics import Fabric
from .lab import Lab, Stack
from .nodes import Node

T = TypeVar("T")

# The Labs that a test has used, and whether it has failed.
LABS = pytest.StashKey[list[Lab]]()
FAILED = pytest.StashKey[bool]()


class Shared:
    """Whatever a test failed on is stopped, and started afresh for the next."""

    def __init__(self, folders: pytest.TempPathFactory) -> None:
        self._folders = folders
        self._started: dict[str, tuple[Lab, Any]] = {}

    def borrow(self, request: pytest.FixtureRequest, name: str, start: Callable[[Lab], T]) -> T:
        """What `start` returned when this worker was first asked for `name`."""
        owner, made = self._started.pop(name, None) or (
            Lab(self._folders.mktemp(name), request.config.getoption("bind_address")), None)
        request.node.stash.setdefault(LABS, []).append(owner)

        def give_back() -> None:
            for process in owner.processes:
                if isinstance(process, Node):
                    process.close_clients()
            if request.node.stash.get(FAILED, False) or owner.faults():
                self._started.pop(name, None)
                owner.close()

        request.addfinalizer(give_back)
        result: T = made or start(owner)
        self._started[name] = owner, result
        return result

    def stack(self, request: pytest.FixtureRequest, fabric: Fabric) -> Stack:
        """An empty server and a proxy. The lease outlasts most pauses of a loaded machine."""
        stack = self.borrow(request, fabric.name, lambda owner: owner.stack(
            "--maxmemory", "256mb", fabric=fabric, lease_ms=600))
        assert stack.server.ask("FLUSHALL") == "OK"
        return stack

    def close(self) -> None:
        with ExitStack() as closing:
            for owner, _ in self._started.values():
                closing.callback(owner.close)
