#include "rdma/device_port.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <unordered_map>
#include <vector>

#include "rdma/memory.h"

namespace stele::rdma {
namespace {

// A pair, as its port knows it. That goes on after its RingPair is destroyed: first it lingers, and
// then, if the device still holds writes of its, it is revoked.
struct PairState {
  enum class Stage { kOpen, kConnecting, kConnected };

  PairState(uint16_t own_tag, size_t bytes, RingPair::Handler& listener)
      : tag(own_tag),
        ring_bytes(bytes),
        handler(&listener),
        inbox(map_private(bytes).mapping),
        outbox(map_private(bytes).mapping) {
    backlog.reserve(kMaxWritesUnderWay);
  }

  RingMemory rings() const {
    return {inbox.bytes().first(ring_bytes), outbox.bytes().first(ring_bytes)};
  }
  bool has_writes() const { return posted > 0 || !backlog.empty(); }

  uint16_t tag;
  size_t ring_bytes;
  RingPair::Handler* handler;  // null once the RingPair is gone
  Mapping inbox;
  Mapping outbox;
  std::unique_ptr<WriteLink> link;  // after the memory, so that it goes first
  Stage stage = Stage::kOpen;
  std::vector<Write> backlog;  // oldest first
  size_t posted = 0;
  std::string failure;  // empty until it fails
  bool failure_told = false;
  bool revoked = false;
  int64_t linger_until_ns = 0;
};

struct SendSlot {
  WriteRequest request;
  PairState* pair;  // null while it is free
};

class DevicePort final : public WritePort, private WriteEvents {
 public:
  DevicePort(std::unique_ptr<WriteDevice> device, size_t max_pairs)
      : device_(std::move(device)),
        traits_(device_->traits()),
        max_pairs_(max_pairs),
        reserved_slots_(std::min(max_pairs, traits_.queue_depth / 2)),
        slots_(traits_.queue_depth) {
    assert(max_pairs <= kMaxDevicePairs);
    for (SendSlot& slot : slots_) free_slots_.push_back(&slot);
    for (auto* list : {&waiting_, &with_news_, &lingering_}) list->reserve(max_pairs);
  }

  ~DevicePort() override {
    assert(pairs_.size() == lingering_.size() + revoked_pairs_);
    constexpr int kNapMs = 50;
    while (!lingering_.empty()) {
      pollfd readable{wait_fd(), POLLIN, 0};
      if (!poll() && prepare_wait()) ::poll(&readable, 1, kNapMs);
    }
    device_->stop();
  }

  std::string_view name() const override { return traits_.name; }
  std::string_view family() const override { return traits_.family; }

  std::unique_ptr<RingPair> open(Role role, size_t ring_bytes,
                                 RingPair::Handler& handler) override {
    if (!breakdown_.empty()) throw Error(breakdown_);
    if (pairs_.size() - revoked_pairs_ >= max_pairs_ || pairs_.size() > UINT16_MAX) {
      throw Error(fmt::format("there are too many rings: the port takes {} pairs", max_pairs_));
    }
    while (pairs_.contains(next_tag_)) ++next_tag_;
    const uint16_t tag = next_tag_++;
    auto pair = std::make_unique<PairState>(tag, ring_bytes, handler);
    pair->link = device_->open(role, tag, pair->rings());
    return std::make_unique<Handle>(*this, *pairs_.emplace(tag, std::move(pair)).first->second);
  }

  bool poll() override {
    const size_t was_free = free_slots_.size();
    bool worked = tell_news();
    worked |= device_->poll(*this);
    worked |= end_lingering();
    if (free_slots_.size() > was_free) post_backlogs();
    worked |= tell_news();
    return worked;
  }

  int wait_fd() const override { return device_->wait_fd(); }
  bool prepare_wait() override { return with_news_.empty() && device_->prepare_wait(); }

 private:
  using Stage = PairState::Stage;

  class Handle final : public RingPair {
   public:
    Handle(DevicePort& port, PairState& pair) : port_(port), pair_(pair) {}
    ~Handle() override { port_.close(pair_); }

    std::string offer() const override { return pair_.link->offer(); }
    void connect(std::string_view offer, std::string_view peer_ip) override {
      port_.connect(pair_, offer, peer_ip);
    }
    std::span<const char> inbox() const override { return pair_.rings().inbox; }
    std::span<char> outbox() override { return pair_.rings().outbox; }
    void post(std::span<const Write> writes) override { port_.post(pair_, writes); }

   private:
    DevicePort& port_;
    PairState& pair_;
  };

  void connect(PairState& pair, std::string_view offer, std::string_view peer_ip) {
    assert(pair.stage == Stage::kOpen);
    if (!breakdown_.empty()) throw Error(breakdown_);
    const bool ready = pair.link->connect(offer, peer_ip);
    pair.stage = Stage::kConnecting;
    if (ready) add_news(pair);
  }

  void post(PairState& pair, std::span<const Write> writes) {
    assert(pair.stage == Stage::kConnected);
    if (!pair.failure.empty()) return;
    assert(pair.posted + pair.backlog.size() + writes.size() <= kMaxWritesUnderWay);
    assert(std::ranges::all_of(writes, [&](const Write& write) {
      return write.bytes > 0 && size_t{write.offset} + write.bytes <= pair.ring_bytes;
    }));
    const bool was_waiting = !pair.backlog.empty();
    pair.backlog.insert(pair.backlog.end(), writes.begin(), writes.end());
    if (was_waiting) return;
    post_backlog(pair);
    if (!pair.backlog.empty()) waiting_.push_back(&pair);
  }

  // A silent peer's writes keep their slots for as long as the device likes. So the last slots go
  // only to pairs that hold none, one to each.
  size_t slots_for(const PairState& pair) const {
    if (free_slots_.size() > reserved_slots_) return free_slots_.size() - reserved_slots_;
    return pair.posted == 0 && !free_slots_.empty() ? 1 : 0;
  }

  void post_backlog(PairState& pair) {
    const size_t count = std::min({pair.backlog.size(), slots_for(pair), kMaxWritesUnderWay});
    if (count == 0) return;
    std::array<WriteRequest*, kMaxWritesUnderWay> requests;
    const auto next_free = free_slots_.rbegin();
    for (size_t i = 0; i < count; ++i) {
      requests[i] = &next_free[static_cast<std::ptrdiff_t>(i)]->request;
      requests[i]->write = pair.backlog[i];
    }
    const WriteLink::Posted posted = pair.link->post(std::span(requests).first(count));
    for (size_t i = 0; i < posted.count; ++i) {
      free_slots_.back()->pair = &pair;
      free_slots_.pop_back();
    }
    pair.posted += posted.count;
    pair.backlog.erase(pair.backlog.begin(),
                       pair.backlog.begin() + static_cast<std::ptrdiff_t>(count));
    if (!posted.failure.empty()) fail(pair, posted.failure);
  }

  void post_backlogs() {
    for (PairState* pair : waiting_) post_backlog(*pair);
    std::erase_if(waiting_, [](const PairState* pair) { return pair->backlog.empty(); });
    if (!waiting_.empty()) std::rotate(waiting_.begin(), waiting_.begin() + 1, waiting_.end());
  }

  void fail(PairState& pair, std::string_view why) {
    if (!pair.failure.empty()) return;
    pair.failure = why;
    pair.backlog.clear();
    if (pair.handler != nullptr) add_news(pair);
  }

  // A handler hears only from poll(), and of a failure after the arrivals that came with it.
  void add_news(PairState& pair) {
    if (std::ranges::find(with_news_, &pair) == with_news_.end()) with_news_.push_back(&pair);
  }

  bool tell_news() {
    if (with_news_.empty()) return false;
    for (PairState* pair : with_news_) {
      tell_connected(*pair);
      if (!pair->failure.empty() && !std::exchange(pair->failure_told, true)) {
        pair->handler->on_failure(pair->failure);
      }
    }
    with_news_.clear();
    return true;
  }

  static void tell_connected(PairState& pair) {
    if (pair.stage != Stage::kConnecting || !pair.failure.empty()) return;
    pair.stage = Stage::kConnected;
    pair.handler->on_connected();
  }

  // The inbox stays registered while the pair lingers. On a connection, the peer's write to a
  // revoked one would take this end's last writes down with it.
  void close(PairState& pair) {
    pair.handler = nullptr;
    std::erase(with_news_, &pair);
    if (!pair.has_writes()) return forget(pair);
    pair.linger_until_ns = monotonic_ns() + kLingerNs;
    lingering_.push_back(&pair);
  }

  bool end_lingering() {
    if (lingering_.empty()) return false;
    const int64_t now_ns = monotonic_ns();
    return std::erase_if(lingering_, [&](PairState* pair) {
             if (pair->has_writes() && now_ns < pair->linger_until_ns) return false;
             pair->posted > 0 ? revoke(*pair) : forget(*pair);
             return true;
           }) > 0;
  }

  void revoke(PairState& pair) {
    if (pair.link->revoke()) {
      for (SendSlot& slot : slots_) {
        if (slot.pair == &pair) release(slot);
      }
      return forget(pair);
    }
    std::erase(waiting_, &pair);
    pair.backlog.clear();
    pair.revoked = true;
    ++revoked_pairs_;
    pair.inbox = {};
    // The outbox keeps its addresses. If its key recurred for a new outbox in the same place, the
    // old writes would carry another connection's bytes.
    madvise(pair.outbox.bytes().data(), pair.outbox.bytes().size(), MADV_DONTNEED);
  }

  void forget(PairState& pair) {
    assert(pair.posted == 0);
    std::erase(waiting_, &pair);
    if (pair.revoked) --revoked_pairs_;
    pairs_.erase(uint16_t{pair.tag});
  }

  void release(SendSlot& slot) {
    --std::exchange(slot.pair, nullptr)->posted;
    free_slots_.push_back(&slot);
  }

  PairState* find_pair(uint16_t tag) const {
    const auto found = pairs_.find(tag);
    return found != pairs_.end() ? found->second.get() : nullptr;
  }

  void on_connected(uint16_t tag) override {
    PairState* pair = find_pair(tag);
    if (pair != nullptr && pair->handler != nullptr) tell_connected(*pair);
  }

  void on_arrival(uint16_t tag, uint16_t signal) override {
    PairState* pair = find_pair(tag);
    if (pair == nullptr || pair->handler == nullptr) return;
    tell_connected(*pair);
    if (pair->stage == Stage::kConnected) pair->handler->on_arrival(signal);
  }

  // Providers also report errors of their own, with a context that is no write's.
  void on_completion(void* context, std::string_view failure) override {
    const size_t index =
        (reinterpret_cast<uintptr_t>(context) - reinterpret_cast<uintptr_t>(slots_.data())) /
        sizeof(SendSlot);
    if (index >= slots_.size() || slots_[index].pair == nullptr) return;
    SendSlot& slot = slots_[index];
    PairState& pair = *slot.pair;
    release(slot);
    if (pair.revoked) {
      if (pair.posted == 0) forget(pair);
    } else if (!failure.empty()) {
      fail(pair, failure);
    } else if (pair.handler != nullptr) {
      pair.handler->on_written(slot.request.write.signal);
    }
  }

  void on_failure(uint16_t tag, std::string_view why) override {
    if (PairState* pair = find_pair(tag)) fail(*pair, why);
  }

  void on_breakdown(std::string_view why) override {
    if (!breakdown_.empty()) return;
    breakdown_ = why;
    for (const auto& [tag, pair] : pairs_) fail(*pair, why);
  }

  std::unique_ptr<WriteDevice> device_;
  WriteDevice::Traits traits_;
  size_t max_pairs_;
  size_t reserved_slots_;
  std::vector<SendSlot> slots_;
  std::vector<SendSlot*> free_slots_;
  std::unordered_map<uint16_t, std::unique_ptr<PairState>> pairs_;  // by tag
  size_t revoked_pairs_ = 0;  // of those. Each holds a slot, and no memory
  uint16_t next_tag_ = static_cast<uint16_t>(random_u64());
  // A pair is in each at most once.
  std::vector<PairState*> waiting_;  // for slots, with the next to be served first
  std::vector<PairState*> with_news_;
  std::vector<PairState*> lingering_;
  std::string breakdown_;
};

}  // namespace

std::unique_ptr<WritePort> make_device_port(std::unique_ptr<WriteDevice> device, size_t max_pairs) {
  return std::make_unique<DevicePort>(std::move(device), max_pairs);
}

}  // namespace stele::rdma
