// What every back end promises, shown between real processes.
#include <dirent.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <random>

#include "tests/unit/rdma/reading.h"

namespace stele::rdma::harness {
namespace {

size_t open_files(pid_t pid) {
  DIR* folder = opendir(("/proc/" + std::to_string(pid) + "/fd").c_str());
  size_t count = 0;
  while (readdir(folder) != nullptr) ++count;
  closedir(folder);
  return count;
}

class Fabric : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (std::getenv("STELE_TEST_FABRICS") == nullptr && (is("efa") || is("srd"))) {
      GTEST_SKIP() << "libstele-fake-efa.so has not been built";
    }
    endpoint_ = std::move(open_endpoints({.fabric = GetParam()}).best_first.at(0));
    peer_ = attach(server());
  }

  void TearDown() override {
    peer_.reset();
    endpoint_.reset();
    if (HasFailure()) servers().erase(GetParam());
    if (servers().contains(GetParam())) server().release_all();
  }

  static void TearDownTestSuite() { servers().clear(); }

  // Kept from test to test, because each start of libfabric takes a third of a second.
  static std::map<std::string, Child>& servers() {
    static std::map<std::string, Child> by_fabric;
    return by_fabric;
  }
  static Child& server() {
    return servers().try_emplace(GetParam(), "server", GetParam()).first->second;
  }
  static bool is(std::string_view fabric) { return GetParam() == fabric; }

  std::unique_ptr<Peer> attach(const Child& to) {
    return connect_ready(*endpoint_, to.admit(endpoint_->address()));
  }

  std::vector<Wanted> scattered(size_t count, uint32_t max_bytes) {
    std::vector<Wanted> reads(std::min<size_t>(count, endpoint_->limits().queue_depth));
    for (Wanted& read : reads) {
      const auto bytes = static_cast<uint32_t>(1 + random_() % max_bytes);
      read = {peer_.get(), server().pid(), random_() % (kTestArenaBytes - bytes), bytes};
    }
    return reads;
  }

  void expect_all_right(const std::vector<Wanted>& reads) {
    EXPECT_EQ(Batch(*endpoint_, reads).finish().right, reads.size()) << endpoint_->last_error();
  }

  std::unique_ptr<Endpoint> endpoint_;
  std::unique_ptr<Peer> peer_;
  std::mt19937_64 random_{1};
};

TEST_P(Fabric, ReadsAnySizeAtAnyOffset) {
  const uint32_t largest = std::min<uint32_t>(endpoint_->limits().max_read_bytes, kTestArenaBytes);
  for (const uint32_t bytes : {1U, 8U, 63U, 4096U, 4097U, 65'537U, largest}) {
    expect_all_right({{peer_.get(), server().pid(), 0, bytes}});
    expect_all_right({{peer_.get(), server().pid(), kTestArenaBytes - bytes, bytes}});
  }
}

// More reads than any of a provider's queues holds.
TEST_P(Fabric, SustainsFullQueues) {
  for (size_t done = 0; done < 12'000 && !HasFailure(); done += endpoint_->limits().queue_depth) {
    expect_all_right(scattered(SIZE_MAX, 200));
  }
}

TEST_P(Fabric, ReadsFromAStoppedServer) {
  if (is("tcp")) GTEST_SKIP() << "the server's CPU serves tcp reads";
  server().stop();
  for (int i = 0; i < 4; ++i) expect_all_right(scattered(100, 4096));
  server().resume();
}

TEST_P(Fabric, LetsAnIdleServerSleep) {
  expect_all_right(scattered(10, 100));
  const int64_t start_ns = monotonic_ns();
  const int64_t before = server().wakeups();
  usleep(100'000);
  const int64_t wakeups = server().wakeups() - before;
  // Only `efa` has to poll, and never more than once a millisecond.
  const int64_t elapsed_ms = (monotonic_ns() - start_ns) / kMillisecond;
  EXPECT_LE(wakeups, 5 + (endpoint_->name() == "efa" ? elapsed_ms : 0));
}

TEST_P(Fabric, LetsAnIdleReaderSleep) {
  const auto falls_quiet = [&] {
    return eventually([&] {
      endpoint_->prepare_wait();
      pollfd readable{endpoint_->wait_fd(), POLLIN, 0};
      return poll(&readable, 1, 20) == 0;
    });
  };
  expect_all_right(scattered(10, 100));
  server().release_all();
  EXPECT_TRUE(falls_quiet());

  // A wake-up that was asked for, and then not needed.
  peer_ = attach(server());
  endpoint_->prepare_wait();
  expect_all_right(scattered(10, 100));
  peer_.reset();
  EXPECT_TRUE(falls_quiet());
}

TEST_P(Fabric, AccountsForReadsWhosePeerIsDestroyed) {
  const std::vector<Wanted> reads = scattered(100, 20'000);
  Batch batch(*endpoint_, reads);
  ASSERT_TRUE(eventually([&] { return batch.post(); }));
  peer_.reset();
  const Tally tally = batch.finish();
  EXPECT_EQ(tally.right + tally.failed, reads.size());

  peer_ = attach(server());
  expect_all_right(scattered(100, 20'000));
}

TEST_P(Fabric, AttachesAgainAndAgainWithoutLeaking) {
  const auto cycle = [&] {
    peer_.reset();
    server().release_all();
    peer_ = attach(server());
    expect_all_right(scattered(4, 100));
  };
  cycle();
  const size_t ours = open_files(getpid());
  const size_t theirs = open_files(server().pid());
  for (int i = 0; i < 20 && !HasFailure(); ++i) cycle();
  EXPECT_LE(open_files(getpid()), ours + 2);
  EXPECT_LE(open_files(server().pid()), theirs + 2);
}

// On EFA a restarted proxy gets its predecessor's queue pair, whose session has yet to lapse.
TEST_P(Fabric, AdmitsTheSuccessorsOfAReader) {
  for (int i = 0; i < 3; ++i) {
    peer_.reset();
    endpoint_.reset();
    endpoint_ = std::move(open_endpoints({.fabric = GetParam()}).best_first.at(0));
    peer_ = attach(server());
    expect_all_right(scattered(4, 100));
  }
}

TEST_P(Fabric, SurvivesReadersThatLeaveWhileConnecting) {
  for (int steps = 0; steps < 6; ++steps) {
    const auto peer = endpoint_->connect(server().admit(endpoint_->address()), kTestArenaBytes);
    for (int i = 0; i < steps; ++i) peer->state();
  }
  peer_ = attach(server());
  expect_all_right(scattered(4, 100));
}

TEST_P(Fabric, SurvivesAReaderKilledInMidRead) {
  Child reader("reader", GetParam());
  reader.send(server().admit(reader.receive()));
  EXPECT_EQ(reader.receive(), "reading");
  reader.stop();
  for (int i = 0; i < 4; ++i) expect_all_right(scattered(256, 100));
  reader.kill();
  for (int i = 0; i < 4; ++i) expect_all_right(scattered(256, 100));
  server().release_all();
  peer_ = attach(server());
  expect_all_right(scattered(4, 100));
}

TEST_P(Fabric, OutlivesOneOfTwoServers) {
  Child other("server", GetParam());
  const pid_t other_pid = other.pid();
  const std::unique_ptr<Peer> other_peer = attach(other);
  std::vector<Wanted> reads = scattered(40, 1000);
  for (size_t i = 0; i < reads.size(); i += 2) {
    reads[i].peer = other_peer.get();
    reads[i].server = other_pid;
  }
  for (int i = 0; i < 5; ++i) expect_all_right(reads);

  other.kill();
  const Tally tally = Batch(*endpoint_, reads).finish();
  // A mapping outlives the process that made it.
  EXPECT_EQ(tally.failed, is("local") ? 0 : reads.size() / 2);
  EXPECT_EQ(tally.right, reads.size() - tally.failed);
  EXPECT_EQ(endpoint_->last_error().empty(), is("local"));
  expect_all_right(scattered(40, 1000));
}

TEST_P(Fabric, RefusesMalformedTickets) {
  const std::string ticket = server().admit(endpoint_->address());
  for (const std::string& bad :
       {std::string(), ticket.substr(1), ticket + "x", "x" + ticket.substr(1)}) {
    EXPECT_THROW(endpoint_->connect(bad, kTestArenaBytes), Error);
  }
}

TEST_P(Fabric, RefusesAnArenaLargerThanWhatWasExported) {
  const std::string ticket = server().admit(endpoint_->address());
  try {
    const auto peer = endpoint_->connect(ticket, 2 * kTestArenaBytes);
    EXPECT_TRUE(eventually([&] { return peer->state() == Peer::State::kFailed; }));
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(), "the ticket covers less than the server's arena");
  }
}

TEST_P(Fabric, HonoursATokenOnceAndOnlyWhileAdmitted) {
  if (!is("local") && !is("tcp") && !is("verbs")) GTEST_SKIP() << "this fabric has no tokens";
  const std::string spent = server().admit(endpoint_->address());
  const auto first = connect_ready(*endpoint_, spent);
  EXPECT_THROW(connect_ready(*endpoint_, spent), Error);
  EXPECT_TRUE(reads_well(*endpoint_, *first, server()));

  const std::string released = server().admit(endpoint_->address());
  server().release_all();
  EXPECT_THROW(connect_ready(*endpoint_, released), Error);
}

INSTANTIATE_TEST_SUITE_P(All, Fabric, ::testing::ValuesIn(fabrics_under_test()),
                         [](const auto& fabric) { return fabric.param; });

}  // namespace
}  // namespace stele::rdma::harness
