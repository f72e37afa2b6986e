"""On EFA, a release and today's programs stay one-sided whichever of them is left to choose."""

import pytest

from harness import FABRICS, Lab
from harness.fabrics import counters, device
from test_upgrade import PAIRS, Builds

pytestmark = pytest.mark.upgrade


@pytest.mark.parametrize("builds", PAIRS, ids=[pair.name for pair in PAIRS])
@pytest.mark.parametrize("runtime, server_flag, proxy_flag", [
    ("efa-direct", "auto", "auto"), ("efa-direct", "auto", "efa"), ("efa-direct", "auto", "srd"),
    ("efa-direct", "efa", "auto"), ("efa-direct", "srd", "auto"), ("srd", "auto", "auto")])
def test_reads_stay_on_the_device(lab: Lab, builds: Builds, runtime: str, server_flag: str,
                                  proxy_flag: str) -> None:
    # In different network namespaces, so that `local` is out of reach.
    server = lab.server(fabric=device(FABRICS[runtime], lab.folder, server_flag), lease_ms=400,
                        host=lab.network.add_host(), build=builds.server)
    proxy = lab.proxy(server, fabric=device(FABRICS[runtime], lab.folder, proxy_flag),
                      host=lab.network.add_host(), build=builds.proxy)
    proxy.wait_attached()
    assert proxy.ask("SET", "k", "v") == "OK"
    proxy.warm("k")
    assert counters(proxy)["reads"] > 0 and counters(proxy)["failed_reads"] == 0
