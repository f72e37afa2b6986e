"""Options and fixtures of the end-to-end tests.

    STELE_BUILD_DIR=build /usr/bin/python3 -m pytest tests/e2e -n 4 [--fabrics local,tcp]

`lab` starts processes that are the test's own. The other fixtures are shared between tests and
emptied before each: use them unless the test stops a process or needs flags, and put back any
setting that it changes.
"""

import resource
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

pytest.register_assert_rewrite("harness")

from harness import FABRICS, LOCAL, Fabric, Lab, Node, Stack, TwoShards, pace  # noqa: E402
from harness.fabrics import DEFAULT_FABRICS  # noqa: E402
from harness.rings import RingTally  # noqa: E402
from harness.shared import FAILED, LABS, Shared  # noqa: E402


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--fabrics", default=",".join(DEFAULT_FABRICS), metavar="A,B",
                     help=f"fabrics to test, from {', '.join(FABRICS)} (default: all but verbs)")
    parser.addoption("--slow", type=float, default=1, metavar="FACTOR",
                     help="stretch deadlines and leases, and shrink counts, by this factor")
    parser.addoption("--bind-address", default="127.0.0.1", metavar="IP",
                     help="where servers and proxies listen; verbs needs its device's address")
    parser.addoption("--under-stele-run", action="store_true",
                     help="pytest was started by stele-run: fail unless the rings carry bytes "
                          "for each test file")


def pytest_configure(config: pytest.Config) -> None:
    if unknown := set(config.getoption("fabrics").split(",")) - set(FABRICS):
        raise pytest.UsageError(f"unknown fabric: {', '.join(sorted(unknown))}")
    pace.set_slowdown(config.getoption("slow"))
    if config.getoption("under_stele_run"):
        config.pluginmanager.register(RingTally())
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    """A test that takes `fabric` runs on each of --fabrics that its `fabrics` mark allows."""
    if "fabric" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("fabrics")
        names = [name for name in metafunc.config.getoption("fabrics").split(",")
                 if not only or name in only.args]
        # One worker takes all of a fabric's tests, so that its shared processes start only once.
        metafunc.parametrize("fabric", [
            pytest.param(FABRICS[name], id=name, marks=pytest.mark.xdist_group(name))
            for name in names])


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed:
        item.stash[FAILED] = True
        for used in item.stash.get(LABS, []):
            report.sections += [(process.name, process.describe()) for process in used.processes]


@pytest.fixture(scope="session")
def shared(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Shared]:
    processes = Shared(tmp_path_factory)
    yield processes
    processes.close()


@pytest.fixture
def lab(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Lab]:
    """Starts processes for this test alone. Each must exit cleanly when the test is over."""
    own = Lab(tmp_path, request.config.getoption("bind_address"))
    request.node.stash.setdefault(LABS, []).append(own)
    yield own
    own.close()


@pytest.fixture
def stele(shared: Shared, request: pytest.FixtureRequest) -> Stack:
    """A shared server and proxy on the local fabric."""
    return shared.stack(request, LOCAL)


@pytest.fixture
def fabric_stele(shared: Shared, request: pytest.FixtureRequest, fabric: Fabric) -> Stack:
    """A shared server and proxy, on each fabric in turn."""
    return shared.stack(request, fabric)


@pytest.fixture
def two_shards(shared: Shared, request: pytest.FixtureRequest) -> TwoShards:
    shards = shared.borrow(request, "two-shards", lambda owner: owner.two_shards(lease_ms=600))
    assert shards.proxy.ask("FLUSHALL") == "OK"
    return shards


@pytest.fixture(params=["proxy", "server", "shards"])
def any_endpoint(request: pytest.FixtureRequest) -> Node:
    """As `endpoint`, and then the proxy of `two_shards`."""
    name = "two_shards" if request.param == "shards" else "stele"
    node: Node = getattr(request.getfixturevalue(name),
                         "server" if request.param == "server" else "proxy")
    return node


@pytest.fixture(params=["proxy", "server"])
def endpoint(request: pytest.FixtureRequest, stele: Stack) -> Node:
    """The shared proxy, then the shared server: for what must hold at both."""
    return stele.proxy if request.param == "proxy" else stele.server


@pytest.fixture
def redis(shared: Shared, request: pytest.FixtureRequest) -> Node:
    """A shared redis-server, to compare with."""
    node = shared.borrow(request, "redis", Lab.redis)
    assert node.ask("FLUSHALL") == "OK"
    return node
