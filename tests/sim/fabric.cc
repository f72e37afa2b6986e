#include "tests/sim/fabric.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <utility>

#include "common/protocol/bucket.h"
#include "tests/sim/checker/history.h"
#include "tests/sim/values.h"

namespace stele::sim {
namespace {

constexpr std::string_view kFabricName = "simulated";
constexpr int kReadsFd = 0;
constexpr size_t kHeadBytes = protocol::kRecordHeaderBytes + kKeyBytes;
constexpr size_t kRememberedPatterns = 4;

struct FabricAdmission final : rdma::Admission {
  explicit FabricAdmission(size_t index) : memory(index) {}
  std::string ticket() const override { return std::to_string(memory); }

  size_t memory;
};

struct FabricExporter final : rdma::Exporter {
  explicit FabricExporter(size_t index) : memory(index) {}
  std::string_view name() const override { return kFabricName; }
  std::unique_ptr<rdma::Admission> admit(std::string_view /*reader_address*/) override {
    return std::make_unique<FabricAdmission>(memory);
  }
  int64_t progress() override { return rdma::kUntilReadable; }
  int wait_fd() const override { return -1; }

  size_t memory;
};

// What reads in flight touch, which may outlast the proxy.
struct Device {
  void complete(rdma::Completion completion) {
    completions.push_back(completion);
    if (std::exchange(armed, false)) host->make_readable(kReadsFd);
  }

  Host* host;
  std::vector<char> landing;
  std::vector<bool> tags_in_use;
  std::deque<rdma::Completion> completions;
  bool armed = false;
};

struct FabricPeer final : rdma::Peer {
  FabricPeer(std::shared_ptr<Device> owner, const Memory& target, bool fails)
      : device(std::move(owner)), memory(target), failed(fails) {}
  ~FabricPeer() override {
    for (const uint32_t tag : lost_tags) device->complete({tag, false});
  }
  State state() override { return failed ? State::kFailed : State::kReady; }
  std::string failure() const override { return "it was made to fail"; }

  std::shared_ptr<Device> device;
  const Memory& memory;
  bool failed;
  std::vector<uint32_t> lost_tags;
};

struct Sample {
  void take() const { std::memcpy(into, from, bytes); }

  char* into;
  const char* from;
  size_t bytes;
};

class FabricEndpoint final : public rdma::Endpoint {
 public:
  FabricEndpoint(World& world, const Plan& plan, Fabric& fabric, Host& host)
      : fabric_(fabric), world_(world), plan_(plan), dice_(world_.dice()) {
    device_->host = &host;
    device_->landing.resize(plan_.fabric.synchronous ? 0 : plan_.landing_bytes);
    device_->tags_in_use.resize(plan_.fabric.queue_depth);
  }
  ~FabricEndpoint() override { device_->armed = false; }

  std::string_view name() const override { return kFabricName; }
  std::string device() const override { return ""; }
  std::string address() const override { return device_->host->name(); }
  rdma::Limits limits() const override { return plan_.fabric; }
  std::span<char> landing() override { return device_->landing; }
  std::string last_error() const override { return "it was made to fail"; }
  int wait_fd() const override { return plan_.fabric_can_wait ? kReadsFd : -1; }

  std::unique_ptr<rdma::Peer> connect(std::string_view ticket, uint64_t /*arena_bytes*/) override {
    return std::make_unique<FabricPeer>(device_, fabric_.memory_for(ticket),
                                        dice_.one_in(plan_.odds.failed_attach));
  }

  size_t post(std::span<const rdma::Read> reads) override {
    if (plan_.fabric.synchronous) {
      copy_now(reads);
      return reads.size();
    }
    const size_t accepted = dice_.one_in(50) ? dice_.below(reads.size()) : reads.size();
    for (const rdma::Read& read : reads.first(accepted)) launch(read);
    return accepted;
  }

  size_t poll(std::span<rdma::Completion> completions) override {
    size_t count = 0;
    for (; count < completions.size() && !device_->completions.empty(); ++count) {
      completions[count] = device_->completions.front();
      device_->completions.pop_front();
      device_->tags_in_use[completions[count].tag] = false;
    }
    return count;
  }

  bool prepare_wait() override {
    return device_->armed = plan_.fabric_can_wait && device_->completions.empty();
  }

 private:
  // Cuts the read at word boundaries, often just after the stamp or the key.
  void cut(const rdma::Read& read, std::vector<Sample>& samples) {
    const Memory& memory = static_cast<FabricPeer&>(*read.peer).memory;
    const std::vector<char>& arena = memory.bytes;
    ++memory.reads;
    if (read.offset % 8 != 0 || read.offset + read.bytes > arena.size()) {
      return world_.fail("a read outside the arena");
    }
    const char* from = arena.data() + read.offset;
    fabric_.note_read({from, read.bytes});
    std::array<size_t, 3> ends = {dice_.pick<size_t>({0, protocol::kStampBytes, kHeadBytes}),
                                  dice_.below(read.bytes) & ~size_t{7}, read.bytes};
    std::sort(ends.begin(), ends.end());
    size_t done = 0;
    for (size_t end : ends) {
      end = std::min<size_t>(end, read.bytes);
      if (end > done) samples.push_back({read.into + done, from + done, end - done});
      done = end;
    }
  }

  void copy_now(std::span<const rdma::Read> reads) {
    std::vector<Sample> samples;
    for (const rdma::Read& read : reads) cut(read, samples);
    for (; !samples.empty(); samples.pop_back()) {
      device_->host->maybe_preempt();
      std::swap(samples.back(), samples[dice_.below(samples.size())]);
      samples.back().take();
    }
  }

  void launch(const rdma::Read& read) {
    const std::span<char> area = landing();
    if (read.bytes > plan_.fabric.max_read_bytes || read.into < area.data() ||
        read.into + read.bytes > area.data() + area.size() || device_->tags_in_use.at(read.tag)) {
      return world_.fail("a read that breaks the endpoint's limits");
    }
    device_->tags_in_use[read.tag] = true;
    auto& peer = static_cast<FabricPeer&>(*read.peer);
    const int64_t duration_ns =
        dice_.one_in(plan_.odds.slow_read) ? plan_.outage_ns(dice_) : dice_.delay(plan_.read_ns);
    const bool ok =
        world_.now_ns() < peer.memory.unreadable_from_ns && !dice_.one_in(plan_.odds.failed_read);
    if (dice_.one_in(plan_.odds.lost_completion)) return peer.lost_tags.push_back(read.tag);

    std::vector<Sample> samples;
    if (!dice_.one_in(plan_.odds.empty_success)) cut(read, samples);
    // A read that fails may have written some of its bytes.
    if (!ok) samples.resize(dice_.below(samples.size() + 1));
    for (const Sample& sample : samples) {
      const int64_t at_ns =
          dice_.pick<int64_t>({0, duration_ns - 1, dice_.between(0, duration_ns - 1)});
      world_.after(at_ns, [sample, device = device_] { sample.take(); });
    }
    const bool flips = plan_.sabotage == Sabotage::kFlippedBits && dice_.one_in(20);
    world_.after(duration_ns, [device = device_, read, ok, flips] {
      if (flips) read.into[read.bytes / 2] ^= 1;
      device->complete({read.tag, ok});
    });
  }

  Fabric& fabric_;
  World& world_;
  const Plan& plan_;
  Dice& dice_;
  std::shared_ptr<Device> device_ = std::make_shared<Device>();
};

}  // namespace

Memory& Fabric::add_memory(size_t bytes) {
  return *memories_.emplace_back(new Memory{std::vector<char>(bytes), kNever});
}

std::unique_ptr<rdma::Exporter> Fabric::make_exporter(const Memory& memory) const {
  const auto found = std::find_if(memories_.begin(), memories_.end(),
                                  [&](const auto& known) { return known.get() == &memory; });
  return std::make_unique<FabricExporter>(found - memories_.begin());
}

std::unique_ptr<rdma::Endpoint> Fabric::make_endpoint(Host& host) {
  return std::make_unique<FabricEndpoint>(world_, plan_, *this, host);
}

std::string_view Fabric::a_pattern(Dice& dice) const {
  if (patterns_.empty()) return {};
  return patterns_[dice.below(patterns_.size())];
}

void Fabric::note_read(std::string_view bytes) {
  if (!plan_.forges_records || bytes.size() < kHeadBytes) return;
  if (bytes.find_first_not_of('\0') >= protocol::kStampBytes) return;
  std::string pattern(bytes);
  if (bytes.substr(protocol::kRecordHeaderBytes).starts_with(kKeyPrefix)) {
    pattern.resize(kHeadBytes);
  } else if (bytes.size() != sizeof(protocol::Bucket)) {
    return;
  }
  std::erase(patterns_, pattern);
  if (patterns_.size() == kRememberedPatterns) patterns_.erase(patterns_.begin());
  patterns_.push_back(std::move(pattern));
}

}  // namespace stele::sim
