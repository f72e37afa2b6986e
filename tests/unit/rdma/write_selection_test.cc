// Which write ports are opened, and what is said about those that are not.
#include <fmt/format.h>

#include "rdma/devices.h"
#include "rdma/efa_writes.h"
#include "tests/unit/rdma/processes.h"
#include "tests/unit/rdma/writing.h"

namespace stele::rdma::harness {
namespace {

// The ports' names, a bar, and the obstacles.
std::string outcome(const Options& options, bool devices = true) {
  const WritePorts ports =
      open_write_ports(options, {.devices = devices, .accepts = true, .max_pairs = 2});
  std::string names;
  for (const auto& port : ports.best_first) names += fmt::format("{} ", port->name());
  return fmt::format("{}| {}", names, fmt::join(ports.obstacles, " | "));
}

TEST(WriteSelection, GivesOnlyWhatTheFabricHas) {
  EXPECT_EQ(outcome({.fabric = "none"}), "| ");
  EXPECT_EQ(outcome({.fabric = "local"}, false), "local | ");
  EXPECT_EQ(outcome({.fabric = "shm"}), "| shm: this fabric has no writes");
  EXPECT_EQ(outcome({.fabric = "tcp"}), "tcp | ");
  EXPECT_EQ(outcome({.fabric = "tcp"}, false),
            "| tcp: fabric-writes is auto, which leaves devices off");
}

class FakeWriteSelection : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!fake_device_loaded()) GTEST_SKIP() << "the fake EFA device is not loaded";
  }

  static bool has_efa_direct() {
    return open_endpoints({.fabric = "efa"}).best_first.at(0)->name() == "efa-direct";
  }
};

TEST_F(FakeWriteSelection, TakesSrdUnlessEfaIsNamedAndLibfabricHasEfaDirect) {
  EXPECT_EQ(outcome({}), "local srd | ");
  EXPECT_EQ(outcome({.fabric = "efa"}), has_efa_direct() ? "efa-direct | " : "srd | ");
}

TEST_F(FakeWriteSelection, LeavesDevicesClosedUnlessAsked) {
  list_devices();
  {
    // A look at the devices would now find none.
    const ScopedVariable devices("STELE_FAKE_EFA_DEVICES", "0");
    EXPECT_EQ(outcome({}, false), "local | srd: fabric-writes is auto, which leaves devices off");
    list_devices();
  }
  EXPECT_EQ(outcome({}, false), "local | ");
}

TEST_F(FakeWriteSelection, SaysWhatIsInTheWay) {
  const std::array<std::array<const char*, 3>, 6> cases{{
      {"STELE_FAKE_EFA_CAPS", "read-only", "fake_efa0: the device reports no RDMA write"},
      {"STELE_FAKE_EFA_RDMA_CORE", "44", "lacks rdma-core 46"},
      {"STELE_FAKE_EFA_DEVICES", "0", "no EFA device found"},
      {"STELE_FAKE_EFA_MAX_READ", "65536", "cannot write 128 KiB at once"},
      {"STELE_FAKE_EFA_NOTIFICATIONS", "0", "fake_efa0: the device cannot signal completions"},
      {"STELE_FAKE_EFA_MAX_QUEUE_PAIRS", "1", "cannot create an SRD queue pair"},
  }};
  for (const auto& [name, value, obstacle] : cases) {
    const Endpoints readers = open_endpoints({.fabric = "srd"});
    const ScopedVariable setting(name, value);
    EXPECT_TRUE(outcome({.fabric = "srd"}).starts_with("| srd: ")) << name;
    EXPECT_TRUE(mentions(outcome({.fabric = "srd"}), obstacle));
  }
}

TEST_F(FakeWriteSelection, RefusesRingsPastTheMemlockLimitAndRecovers) {
  const ScopedVariable memlock("STELE_FAKE_EFA_MEMLOCK", std::to_string(3 * kTestRingBytes));
  const auto port = open_port("srd", false);
  End first(*port, WritePort::Role::kDialer);
  try {
    const End second(*port, WritePort::Role::kDialer);
    ADD_FAILURE() << "no error";
  } catch (const Error& error) {
    EXPECT_TRUE(mentions(error.what(), "cannot register 256 KiB"));
  }
  first.pair.reset();
  EXPECT_NO_THROW(End(*port, WritePort::Role::kDialer));
}

TEST_F(FakeWriteSelection, SpreadsThreadsOverNics) {
  const ScopedVariable devices("STELE_FAKE_EFA_DEVICES", "2");
  for (unsigned index = 0; index < 3; ++index) {
    const Options options{.fabric = "srd", .reader_index = index};
    const std::string reader = open_endpoints(options).best_first.at(0)->address();
    const WritePorts ports = open_write_ports(options, {.devices = true, .max_pairs = 1});
    const End end(*ports.best_first.at(0), WritePort::Role::kDialer);
    EXPECT_EQ(efa::WriteOffer::decode(end.pair->offer(), kTestRingBytes).address.gid,
              from_wire<srd::Address>(srd::kName, "address", reader).gid);
  }
}

TEST_F(FakeWriteSelection, MakesDoWithShortQueuesAndWithoutTheUnsolicitedReceive) {
  const auto dialing = open_port("srd", false);
  const ScopedVariable unsolicited("STELE_FAKE_EFA_UNSOLICITED_RECEIVE", "0");
  const ScopedVariable sends("STELE_FAKE_EFA_QUEUE_DEPTH", "16");
  const ScopedVariable completions("STELE_FAKE_EFA_MAX_COMPLETIONS", "16");
  const auto accepting = open_port("srd", true);
  Connection rings(*dialing, *accepting);
  rings.dialer.post_bytes(0, kMaxWritesUnderWay);
  rings.acceptor.post_bytes(0, kMaxWritesUnderWay);
  EXPECT_TRUE(rings.drive([&] {
    return rings.settled(rings.dialer, rings.acceptor, kMaxWritesUnderWay) &&
           rings.settled(rings.acceptor, rings.dialer, kMaxWritesUnderWay);
  }));
}

}  // namespace
}  // namespace stele::rdma::harness
