"""Reads that are stuck at one server do not hold up those of another."""

from dataclasses import replace

import pytest

from harness import KIB, Fabric, Lab, eventually, pipeline, same, value_of

# Far beyond the harness's patience, so that a GET which waits for a stuck read fails the test.
NEVER_MS = 600_000


# A stopped server serves no read on tcp, and only so many on shm. The fake device is told to treat
# it as a host that has hung.
@pytest.mark.fabrics("tcp", "shm", "srd", "efa", "efa-direct")
@pytest.mark.parametrize("keys_each, size", [(100, 100), (2, 200 * KIB)], ids=["tags", "landing"])
def test_a_frozen_shard_leaves_the_other_one_sided(lab: Lab, fabric: Fabric, keys_each: int,
                                                   size: int) -> None:
    if fabric.name == "shm" and keys_each < 100:
        pytest.skip("so few reads all fit the queue of a stopped server")
    fabric = replace(fabric, device={"STOPPED_IS_SILENT": "1", "GIVE_UP_MS": str(NEVER_MS)})
    frozen, healthy = (lab.server("--slots", slots, fabric=fabric, lease_ms=2000, wait=False)
                       for slots in ("0-8191", "8192-16383"))
    for server in frozen, healthy:
        server.wait_ready()
    proxy = lab.proxy([frozen, healthy], "--read-timeout-ms", NEVER_MS, "--near-cache", 0,
                      "--server-timeout-ms", NEVER_MS, fabric=fabric)
    proxy.wait_attached()
    # The tag b is the first shard's, and the key a the second's.
    keys = [f"{{b}}{number}" for number in range(keys_each)]
    value = value_of("a", 1024 * KIB)
    client = proxy.connect()
    client.batch([("SET", "a", value), *(("SET", key, "v" * size) for key in keys)])
    proxy.warm("a", *keys)
    stuck = [proxy.connect() for _ in range(30)]
    assert [each("PING") for each in stuck] == ["PONG"] * len(stuck)

    before = client.info("stele")
    frozen.freeze()
    for each in stuck:
        each.write(pipeline(*(("GET", key) for key in keys)))
    eventually(lambda: client.info("stele").since(before)["fabric_reads"] > 0, "reads are posted")

    def served_one_sided() -> bool:
        reads = healthy.info("stats").number("keyspace_hits")
        assert all(same(client("GET", "a"), value) for _ in range(10))
        return healthy.info("stats").number("keyspace_hits") == reads

    eventually(served_one_sided, "the healthy shard is read one-sided")
    assert not all(each.has_input() for each in stuck), "no read was stuck"
    # Plain `efa` would not close its endpoint until the device had given up.
    proxy.kill()
    frozen.thaw()
