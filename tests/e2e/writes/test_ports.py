"""The write ports' unit tests on efa-direct, which the system's libfabric may be too old for."""

from dataclasses import replace

from harness import BUILD_DIR, FABRICS, Lab


def test_efa_direct_keeps_the_ports_promises_and_works_with_srd(lab: Lab) -> None:
    done = lab.run(BUILD_DIR / "tests/rdma_test",
                   "--gtest_filter=*Writes.*/*efa*:*WriteSelection.TakesSrd*:Lingering.*",
                   fabric=replace(FABRICS["efa-direct"], device={"DELAY_US": "200"}),
                   env={"STELE_TEST_FABRICS": "efa,srd"})
    assert done.returncode == 0
    for case in "efa", "efa_to_srd", "srd_to_efa":
        assert f"OK ] All/Writes.ReachOnlyTheirOwnPair/{case} " in done.stdout
