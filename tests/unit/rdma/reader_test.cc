#include "rdma/reader.h"

#include <gtest/gtest.h>

#include <cstring>
#include <numeric>

namespace stele::rdma {
namespace {

// A device that completes reads only when told to, the latest first.
class ReaderTest : public testing::Test, protected Endpoint {
 protected:
  static constexpr int64_t kTimeoutNs = 100;

  struct Job final : Batch {
    void on_done() override { ++done; }
    int done = 0;
    std::string bytes;
  };

  ReaderTest() { std::iota(remote_.begin(), remote_.end(), 'a'); }

  void start(Job& job, uint64_t offset, uint32_t bytes) {
    job.bytes.assign(bytes, '?');
    job.reads = {{nullptr, offset, job.bytes.data(), bytes, 0}};
    reader_.start(job, 0, 0);
  }

  std::string_view name() const override { return "scripted"; }
  std::string device() const override { return {}; }
  std::string address() const override { return {}; }
  Limits limits() const override { return {.max_read_bytes = 20, .queue_depth = 3}; }
  std::span<char> landing() override { return landing_; }
  std::unique_ptr<Peer> connect(std::string_view /*ticket*/, uint64_t /*bytes*/) override {
    return nullptr;
  }
  std::string last_error() const override { return {}; }
  int wait_fd() const override { return -1; }
  bool prepare_wait() override { return false; }

  size_t post(std::span<const Read> reads) override {
    for (const Read& read : reads) EXPECT_LE(read.bytes, 20);
    posted_.insert(posted_.end(), reads.begin(), reads.end());
    EXPECT_LE(posted_.size(), 3);
    return reads.size();
  }
  size_t poll(std::span<Completion> completions) override {
    size_t count = 0;
    for (; completing_ && !posted_.empty(); posted_.pop_back()) {
      const Read& read = posted_.back();
      if (writing_) std::memcpy(read.into, remote_.data() + read.offset, read.bytes);
      completions[count++] = {read.tag, true};
    }
    return count;
  }

  std::string remote_ = std::string(256, '\0');
  std::vector<char> landing_ = std::vector<char>(1024);
  std::vector<Read> posted_;
  bool completing_ = true;
  bool writing_ = true;
  Reader reader_{*this, kTimeoutNs, 0x5eed, 1};
  Job job_;
};

TEST_F(ReaderTest, SplitsAReadToFitTheDeviceAndItsQueue) {
  start(job_, 8, 203);
  while (reader_.busy()) reader_.poll(0);
  EXPECT_EQ(job_.done, 1);
  EXPECT_EQ(job_.bytes, remote_.substr(8, 203));
  EXPECT_EQ(reader_.counts().reads, 13);
}

TEST_F(ReaderTest, SuccessWithoutDataIsAFailure) {
  start(job_, 0, 3);
  reader_.poll(0);
  EXPECT_TRUE(job_.failed.empty());
  // The landing space still holds the right bytes from the read before.
  writing_ = false;
  start(job_, 0, 3);
  reader_.poll(0);
  EXPECT_EQ(job_.failed, std::vector<uint32_t>{0});
}

TEST_F(ReaderTest, ALateReadKeepsItsLandingSpaceAndLeavesTheCallersAlone) {
  completing_ = false;
  start(job_, 0, 16);
  reader_.poll(kTimeoutNs - 1);
  EXPECT_EQ(job_.done, 0);
  reader_.poll(kTimeoutNs);
  EXPECT_TRUE(job_.timed_out);

  Job next;
  start(next, 64, 16);
  completing_ = true;
  reader_.poll(0);
  EXPECT_EQ(next.bytes, remote_.substr(64, 16));
  EXPECT_EQ(job_.bytes, std::string(16, '?'));
  EXPECT_EQ(job_.done, 1);
}

}  // namespace
}  // namespace stele::rdma
