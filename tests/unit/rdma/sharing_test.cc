// Servers that read through one endpoint, some of which do not answer.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <random>

#include "rdma/quota.h"
#include "rdma/reader.h"

namespace stele::rdma {
namespace {

size_t take_all(Quota& quota, size_t holder) {
  while (quota.allows(holder)) quota.take(holder);
  return quota.held(holder);
}

TEST(Quota, ALoneHolderMayHaveEverything) {
  Quota quota(1024, 1);
  EXPECT_EQ(quota.ceiling(), 1024);
  EXPECT_EQ(take_all(quota, 0), 1024);
}

TEST(Quota, EachHolderKeepsItsPartAndBorrowsHalfOfWhatIsLeft) {
  Quota quota(1024, 4);
  EXPECT_EQ(quota.ceiling(), 128 + 256);
  EXPECT_EQ(take_all(quota, 0), 128 + 256);
  EXPECT_EQ(take_all(quota, 1), 128 + 128);
  EXPECT_EQ(take_all(quota, 2), 128 + 64);
  for (const size_t holder : {0, 1, 2}) {
    while (quota.held(holder) > 0) quota.give_back(holder);
  }
  EXPECT_EQ(take_all(quota, 3), 128 + 256);
}

TEST(Quota, ANewHolderHasItsPartOnceThatIsGivenBack) {
  Quota quota(1024, 1);
  take_all(quota, 0);
  quota.set_holders(2);
  EXPECT_EQ(take_all(quota, 1), 0);
  while (quota.held(0) > 900) quota.give_back(0);
  EXPECT_FALSE(quota.allows(0));
  EXPECT_EQ(take_all(quota, 1), 124);
  while (quota.held(0) > 0) quota.give_back(0);
  EXPECT_EQ(take_all(quota, 1), 256 + 256);
}

TEST(Quota, NeverHandsOutMoreThanThereIs) {
  for (size_t total = 1; total <= 40; ++total) {
    for (size_t holders = 1; holders <= 50; ++holders) {
      Quota quota(total, holders);
      size_t taken = 0;
      for (size_t holder = 0; holder < holders; ++holder) {
        taken += take_all(quota, holder);
        ASSERT_TRUE(quota.held(holder) > 0 || holders > total) << total << " among " << holders;
      }
      ASSERT_LE(taken, total);
    }
  }
}

struct ScriptedPeer final : Peer {
  enum class Manner { kAnswers, kSilent, kTurnsAway };

  State state() override { return State::kReady; }
  std::string failure() const override { return {}; }

  Manner manner = Manner::kAnswers;
};

using Manner = ScriptedPeer::Manner;

// As on EFA, a read of a silent peer stays with the device even after the peer is forgotten.
class SharedDevice final : public Endpoint {
 public:
  static constexpr uint32_t kDepth = 1024;
  static constexpr size_t kLandingSize = size_t{4} << 20;

  static char byte_for(uint64_t offset) { return static_cast<char>('a' + offset / 8 % 26); }

  std::string_view name() const override { return "scripted"; }
  std::string device() const override { return {}; }
  std::string address() const override { return {}; }
  Limits limits() const override { return {.max_read_bytes = 1 << 20, .queue_depth = kDepth}; }
  std::span<char> landing() override { return landing_; }
  std::unique_ptr<Peer> connect(std::string_view /*ticket*/, uint64_t /*bytes*/) override {
    return nullptr;
  }
  std::string last_error() const override { return {}; }
  int wait_fd() const override { return -1; }
  bool prepare_wait() override { return false; }

  size_t post(std::span<const Read> reads) override {
    size_t count = 0;
    for (; count < reads.size() && manner_of(reads[count]) != Manner::kTurnsAway; ++count) {
      const Read& read = reads[count];
      EXPECT_TRUE(std::none_of(posted.begin(), posted.end(), [&](const Read& other) {
        return other.tag == read.tag ||
               (read.into < other.into + other.bytes && other.into < read.into + read.bytes);
      }));
      posted.push_back(read);
    }
    return count;
  }

  size_t poll(std::span<Completion> completions) override {
    size_t count = 0;
    std::erase_if(posted, [&](const Read& read) {
      if (count == completions.size() || manner_of(read) != Manner::kAnswers) return false;
      for (uint32_t i = 0; i < read.bytes; i += 8) {
        std::memset(read.into + i, byte_for(read.offset + i), 8);
      }
      completions[count++] = {read.tag, true};
      return true;
    });
    return count;
  }

  std::vector<Read> posted;

 private:
  static Manner manner_of(const Read& read) {
    return static_cast<const ScriptedPeer*>(read.peer)->manner;
  }

  std::vector<char> landing_ = std::vector<char>(kLandingSize);
};

struct SharingJob final : Batch {
  void on_done() override { done = true; }

  bool succeeded() const {
    if (!done || timed_out || !failed.empty()) return false;
    for (size_t i = 0; i < bytes.size(); i += 8) {
      if (bytes[i] != SharedDevice::byte_for(i)) return false;
    }
    return true;
  }

  bool done = false;
  std::string bytes;
};

struct Shards {
  static constexpr int64_t kTimeoutNs = 100;

  explicit Shards(size_t count) : peers(count), reader(device, kTimeoutNs, 0x5eed, count) {}

  SharingJob& start(size_t server, size_t reads, uint32_t bytes_each, Peer* through = nullptr) {
    SharingJob& job = jobs.emplace_back();
    job.bytes.resize(reads * bytes_each);
    for (size_t offset = 0; offset < job.bytes.size(); offset += bytes_each) {
      job.reads.push_back({through != nullptr ? through : &peers[server], offset,
                           job.bytes.data() + offset, bytes_each, 0});
    }
    reader.start(job, server, now_ns);
    return job;
  }

  // No time passes, so the reads cannot have waited for anything to time out.
  bool serves(size_t server, size_t reads = 2000, uint32_t bytes_each = 1024) {
    const SharingJob& job = start(server, reads, bytes_each);
    for (int polls = 0; polls < 10'000 && !job.done; ++polls) reader.poll(now_ns);
    return job.succeeded();
  }

  void pass(int64_t ns) { reader.poll(now_ns += ns); }

  SharedDevice device;
  std::vector<ScriptedPeer> peers;
  std::deque<SharingJob> jobs;
  Reader reader;
  int64_t now_ns = 0;
};

TEST(Sharing, ALoneServerHasEveryTagAndAllTheLandingSpace) {
  Shards shards(1);
  shards.start(0, 2000, SharedDevice::kLandingSize / SharedDevice::kDepth);
  EXPECT_EQ(shards.device.posted.size(), SharedDevice::kDepth);
}

TEST(Sharing, OneServerIsReadWhileAllTheOthersAreSilent) {
  for (const size_t servers : {2, 3, 16, 40}) {
    // The first runs out of tags, and the second out of landing space.
    for (const auto& [reads, bytes] : {std::pair{2000, 8}, std::pair{5, 1 << 20}}) {
      Shards shards(servers);
      for (size_t server = 1; server < servers; ++server) {
        shards.peers[server].manner = Manner::kSilent;
        shards.start(server, reads, bytes);
      }
      EXPECT_TRUE(shards.serves(0)) << servers << " servers, reads of " << bytes;
      shards.pass(Shards::kTimeoutNs);
      EXPECT_FALSE(shards.reader.busy());
      EXPECT_TRUE(shards.serves(0)) << "after the others were given up on";
    }
  }
}

TEST(Sharing, ReadsThatTheEndpointTurnsAwayBlockNoOtherServer) {
  Shards shards(2);
  shards.peers[1].manner = Manner::kTurnsAway;
  const SharingJob& waiting = shards.start(1, 1, 8);
  EXPECT_TRUE(shards.serves(0));
  shards.peers[1].manner = Manner::kAnswers;
  shards.pass(0);
  shards.pass(0);
  EXPECT_TRUE(waiting.succeeded());
}

TEST(Sharing, TrialReadsCountAgainstTheirServerFromOnePeerToTheNext) {
  Shards shards(2);
  std::deque<ScriptedPeer> attempts;
  for (uint32_t attempt = 0; attempt < SharedDevice::kDepth + 1; ++attempt) {
    ScriptedPeer& peer = attempts.emplace_back();
    peer.manner = Manner::kSilent;
    shards.start(1, 1, 8, &peer);
    shards.reader.forget(peer);
    ASSERT_TRUE(shards.serves(0, 2, attempt < 40 ? 200 << 10 : 8)) << "attempt " << attempt;
  }
  EXPECT_EQ(shards.device.posted.size(), SharedDevice::kDepth / 2);

  for (ScriptedPeer& peer : attempts) peer.manner = Manner::kAnswers;
  EXPECT_TRUE(shards.serves(1));
}

TEST(Sharing, AnotherServersProgressDoesNotPutOffADeadline) {
  Shards shards(2);
  shards.peers[1].manner = Manner::kSilent;
  shards.start(1, 2000, 8);
  const SharingJob& waiting = shards.start(1, 1, 8);
  shards.pass(Shards::kTimeoutNs - 1);
  EXPECT_TRUE(shards.serves(0));
  EXPECT_FALSE(waiting.done);
  shards.pass(1);
  EXPECT_TRUE(waiting.done && waiting.timed_out);
}

TEST(Sharing, NothingIsLostWhateverIsCancelledOrTimesOut) {
  constexpr std::array kManners{Manner::kAnswers, Manner::kSilent, Manner::kTurnsAway};
  std::mt19937 dice(1);  // NOLINT(cert-msc*): the run is meant to repeat
  Shards shards(3);
  for (int step = 0; step < 600; ++step) {
    const size_t server = dice() % 3;
    shards.start(server, 1 + dice() % 200, 8 << dice() % 8);
    if (dice() % 8 == 0) shards.peers[server].manner = kManners.at(dice() % 3);
    if (dice() % 4 == 0) {
      shards.reader.cancel(shards.jobs[step - dice() % std::min(step + 1, 10)]);
    }
    shards.pass(static_cast<int64_t>(dice() % 10));
  }
  for (ScriptedPeer& peer : shards.peers) peer.manner = Manner::kAnswers;
  while (shards.reader.busy() || !shards.device.posted.empty()) shards.pass(0);
  for (const SharingJob& job : shards.jobs) EXPECT_TRUE(job.timed_out || job.succeeded());
  shards.start(0, 2000, 8);
  EXPECT_EQ(shards.device.posted.size(), Quota(SharedDevice::kDepth, 3).ceiling());
}

}  // namespace
}  // namespace stele::rdma
