// Which fabrics and NICs are chosen, and what is said about those that are not.
#include <gtest/gtest.h>

#include <csignal>

#include "tests/unit/rdma/reading.h"

namespace stele::rdma::harness {
namespace {

std::string export_error(const Options& options) {
  try {
    export_arena(kTestArenaBytes, options);
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(Selection, NoneGivesAnArenaAndNoFabric) {
  const Export offer = export_arena(12'345, {.fabric = "none"});
  EXPECT_EQ(offer.arena.size(), 12'345U);
  EXPECT_TRUE(offer.exporters.empty());
  EXPECT_TRUE(open_endpoints({.fabric = "none"}).best_first.empty());
}

TEST(Selection, NamesTheChoicesForAnUnknownFabric) {
  EXPECT_TRUE(mentions(export_error({.fabric = "roce"}), "unknown fabric 'roce': choose auto"));
}

TEST(Selection, LeavesSignalsAlone) {
  const Export offer = export_arena(4096, {.fabric = "shm"});
  const auto admission = offer.exporters.at(0)->admit("shm");
  for (const int signal : {SIGTERM, SIGINT}) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    EXPECT_TRUE(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
  }
}

// libfabric looks at the devices once, and should see all of them before a test changes them.
class FirstLook : public ::testing::Environment {
  void SetUp() override {
    const ScopedVariable devices("STELE_FAKE_EFA_DEVICES", "2");
    if (fake_device_loaded()) open_endpoints({.fabric = "efa"});
  }
};

const ::testing::Environment* const kFirstLook = ::testing::AddGlobalTestEnvironment(new FirstLook);

class FakeDevice : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!fake_device_loaded()) GTEST_SKIP() << "the fake EFA device is not loaded";
  }

  static std::unique_ptr<Endpoint> open_srd(unsigned reader_index = 0) {
    return std::move(open_endpoints({.fabric = "srd", .reader_index = reader_index}).best_first[0]);
  }
};

TEST_F(FakeDevice, AutoPrefersLocalAndNeverTakesClassicEfa) {
  std::string names;
  for (const auto& endpoint : open_endpoints({}).best_first) {
    names += std::string(endpoint->name()) + " ";
  }
  EXPECT_TRUE(names == "local srd " || names == "local srd efa-direct ") << names;
}

TEST_F(FakeDevice, AbsenceIsFatalOnlyForANamedFabric) {
  const ScopedVariable devices("STELE_FAKE_EFA_DEVICES", "0");
  EXPECT_TRUE(mentions(export_error({.fabric = "efa"}), "no EFA device found"));
  EXPECT_TRUE(mentions(export_error({.fabric = "srd"}), "no EFA device found"));
  EXPECT_TRUE(mentions(export_error({.fabric = "verbs"}), "no InfiniBand, RoCE or iWARP device"));
  const Export offer = export_arena(4096, {});
  EXPECT_EQ(offer.exporters.size(), 1U);
  EXPECT_TRUE(offer.warnings.empty());
}

TEST_F(FakeDevice, WithoutRdmaReadIsRefused) {
  const ScopedVariable caps("STELE_FAKE_EFA_CAPS", "no-read");
  EXPECT_TRUE(mentions(export_error({.fabric = "efa"}), "has no RDMA read"));
  EXPECT_TRUE(mentions(export_error({.fabric = "srd"}), "has no RDMA read"));
  EXPECT_TRUE(mentions(export_arena(4096, {}).warnings.at(0), "has no RDMA read"));
}

TEST_F(FakeDevice, ThatIsMisnamedIsFatalEvenUnderAuto) {
  for (const char* fabric : {"auto", "efa", "srd", "verbs"}) {
    EXPECT_TRUE(mentions(export_error({.fabric = fabric, .device = "efa9"}),
                         "no RDMA device is named 'efa9': this host has fake_efa0"));
  }
}

TEST_F(FakeDevice, SaysHowMuchItCouldNotRegister) {
  const ScopedVariable memlock("STELE_FAKE_EFA_MEMLOCK", "65536");
  EXPECT_TRUE(mentions(export_error({.fabric = "srd"}), "cannot register 3072 KiB"));
}

TEST_F(FakeDevice, SetsTheLimitsOfAnEndpoint) {
  const ScopedVariable size("STELE_FAKE_EFA_MAX_READ", "8192");
  const ScopedVariable depth("STELE_FAKE_EFA_QUEUE_DEPTH", "16");
  const Limits limits = open_srd()->limits();
  EXPECT_EQ(limits.max_read_bytes, 8192U);
  EXPECT_EQ(limits.queue_depth, 16U);
}

TEST_F(FakeDevice, ReadersSpreadOverNics) {
  const ScopedVariable devices("STELE_FAKE_EFA_DEVICES", "2");
  const Child server("server", "srd");
  for (unsigned index = 0; index < 3; ++index) {
    const auto endpoint = open_srd(index);
    EXPECT_EQ(endpoint->device(), "fake_efa" + std::to_string(index % 2));
    const auto peer = connect_ready(*endpoint, server.admit(endpoint->address()));
    EXPECT_TRUE(reads_well(*endpoint, *peer, server));
  }
}

TEST_F(FakeDevice, KeepsAnAddressHandleUntilItsLastAdmissionEnds) {
  const ScopedVariable devices("STELE_FAKE_EFA_DEVICES", "2");
  for (const char* fabric : {"srd", "efa"}) {
    // On two NICs, because libfabric 2.1 keeps a handle of its own for the one that it is on.
    const Export offer = export_arena(kTestArenaBytes, {.fabric = fabric, .device = "fake_efa0"});
    Exporter& exporter = *offer.exporters.at(0);
    if (exporter.name() == "efa") continue;  // which needs a server that polls
    const Endpoints endpoints = open_endpoints({.fabric = fabric, .device = "fake_efa1"});
    Endpoint& endpoint = *endpoints.best_first.at(0);
    offer.arena[0] = byte_at(0, 0);
    auto first = exporter.admit(endpoint.address());
    auto second = exporter.admit(endpoint.address());
    const auto peer = connect_ready(endpoint, second->ticket());
    first.reset();
    EXPECT_EQ(Batch(endpoint, {{peer.get(), 0, 0, 1}}).finish().right, 1U);
    second.reset();
    EXPECT_EQ(Batch(endpoint, {{peer.get(), 0, 0, 1}}).finish().failed, 1U);
    EXPECT_TRUE(mentions(endpoint.last_error(), "no address handle for this host"));
  }
}

TEST_F(FakeDevice, ThatNeverAnswersPointsAtTheSecurityGroup) {
  const Child server("server", "srd", {"STELE_FAKE_EFA_BLACKHOLE=1"});
  const auto endpoint = open_srd();
  const auto peer = connect_ready(*endpoint, server.admit(endpoint->address()));
  EXPECT_FALSE(reads_well(*endpoint, *peer, server));
  EXPECT_TRUE(mentions(endpoint->last_error(), "security group"));
}

}  // namespace
}  // namespace stele::rdma::harness
