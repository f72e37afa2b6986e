// The bookkeeping that all devices share, on a device that does only what a test tells it to.
#include "rdma/device_port.h"

#include <deque>
#include <list>
#include <set>

#include "tests/unit/rdma/writing.h"

namespace stele::rdma::harness {
namespace {

class ScriptedDevice final : public WriteDevice {
 public:
  struct Held {
    uint16_t tag;
    WriteRequest* request;
  };

  explicit ScriptedDevice(size_t queue_depth) : queue_depth_(queue_depth) {}

  Traits traits() const override { return {"scripted", "scripted", queue_depth_}; }
  std::unique_ptr<WriteLink> open(WritePort::Role role, uint16_t tag, RingMemory) override {
    last_tag = tag;
    return std::make_unique<Link>(*this, role, tag);
  }
  bool poll(WriteEvents& events) override {
    if (!script) return false;
    std::exchange(script, nullptr)(events);
    return true;
  }
  int wait_fd() const override { return -1; }
  bool prepare_wait() override { return true; }
  void stop() override {}

  std::function<void(WriteEvents&)> script;  // for the next poll
  std::deque<Held> held;                     // oldest first
  std::set<uint16_t> registered;
  uint16_t last_tag = 0;
  size_t doorbells = 0;
  std::string refusal;  // of every write but a post's first

 private:
  class Link final : public WriteLink {
   public:
    Link(ScriptedDevice& device, WritePort::Role role, uint16_t tag)
        : device_(device), role_(role), tag_(tag) {
      EXPECT_TRUE(device.registered.insert(tag).second);
    }
    ~Link() override { device_.registered.erase(tag_); }

    std::string offer() const override { return {}; }
    bool connect(std::string_view, std::string_view) override {
      return role_ == WritePort::Role::kDialer;
    }
    Posted post(std::span<WriteRequest* const> requests) override {
      if (!device_.refusal.empty()) requests = requests.first(1);
      for (WriteRequest* request : requests) device_.held.push_back({tag_, request});
      EXPECT_LE(device_.held.size(), device_.queue_depth_);
      ++device_.doorbells;
      return {requests.size(), device_.refusal};
    }
    bool revoke() override { return false; }

   private:
    ScriptedDevice& device_;
    WritePort::Role role_;
    uint16_t tag_;
  };

  size_t queue_depth_;
};

class DevicePortTest : public ::testing::Test {
 protected:
  void open(size_t queue_depth, size_t max_pairs) {
    auto device = std::make_unique<ScriptedDevice>(queue_depth);
    device_ = device.get();
    port_ = make_device_port(std::move(device), max_pairs);
  }

  End& dial() {
    End& end = ends_.emplace_back(*port_, WritePort::Role::kDialer, 4096);
    end.pair->connect("", "");
    EXPECT_FALSE(end.connected) << "a handler hears only from poll()";
    EXPECT_FALSE(port_->prepare_wait());
    EXPECT_TRUE(port_->poll());
    return end;
  }

  void play(std::function<void(WriteEvents&)> script) {
    device_->script = std::move(script);
    port_->poll();
  }

  void complete(size_t index, std::string_view failure = {}) {
    WriteRequest* request = device_->held.at(index).request;
    device_->held.erase(device_->held.begin() + static_cast<std::ptrdiff_t>(index));
    play([&](WriteEvents& events) { events.on_completion(request, failure); });
  }

  void TearDown() override {
    while (port_ && !device_->held.empty()) complete(0);
  }

  ScriptedDevice* device_ = nullptr;
  std::unique_ptr<WritePort> port_;
  std::list<End> ends_;
};

TEST_F(DevicePortTest, PostsWhatMetAFullQueueLaterAndInOrder) {
  open(8, 1);
  End& end = dial();
  end.post_bytes(0, 30);
  end.post_bytes(30, 10);
  EXPECT_EQ(device_->doorbells, 1U);
  while (!device_->held.empty()) complete(0);
  EXPECT_EQ(end.written, signals(0, 40));
}

TEST_F(DevicePortTest, LetsNoSilentPeerTakeTheWholeQueue) {
  open(16, 4);
  for (int i = 0; i < 3; ++i) dial().post_bytes(0, kMaxWritesUnderWay);
  const size_t stuck = device_->held.size();
  End& healthy = dial();
  healthy.post_bytes(0, kMaxWritesUnderWay);
  while (device_->held.size() > stuck) complete(stuck);
  EXPECT_EQ(healthy.written, signals(0, kMaxWritesUnderWay));
}

TEST_F(DevicePortTest, TellsOneFailureDropsTheBacklogAndStillTellsArrivals) {
  open(4, 1);
  End& end = dial();
  end.post_bytes(0, 10);
  complete(0, "first");
  end.post_bytes(10, 1);
  while (!device_->held.empty()) complete(0, "later");
  play([&](WriteEvents& events) {
    events.on_failure(device_->last_tag, "later");
    events.on_arrival(device_->last_tag, 7);
  });
  EXPECT_EQ(end.failures, std::vector<std::string>{"first"});
  EXPECT_EQ(device_->doorbells, 1U);
  EXPECT_TRUE(end.written.empty());
  EXPECT_EQ(end.arrivals, signals(7, 1));
}

TEST_F(DevicePortTest, TellsOfARefusedPostOnlyFromPoll) {
  open(8, 1);
  End& end = dial();
  device_->refusal = "no";
  end.post_bytes(0, 3);
  EXPECT_TRUE(end.failures.empty());
  EXPECT_FALSE(port_->prepare_wait());
  port_->poll();
  EXPECT_EQ(end.failures, std::vector<std::string>{"no"});
  EXPECT_TRUE(port_->prepare_wait());
}

TEST_F(DevicePortTest, FailsEveryPairAndOpensNoMoreAfterABreakdown) {
  open(8, 3);
  dial();
  dial();
  play([](WriteEvents& events) { events.on_breakdown("gone"); });
  for (const End& end : ends_) EXPECT_EQ(end.failures, std::vector<std::string>{"gone"});
  EXPECT_THROW(dial(), Error);
}

TEST_F(DevicePortTest, ConnectsAnAcceptorByTheFirstArrivalAfterConnect) {
  open(8, 1);
  const End end(*port_, WritePort::Role::kAcceptor, 4096);
  play([&](WriteEvents& events) { events.on_arrival(device_->last_tag, 1); });
  end.pair->connect("", "");
  port_->poll();
  EXPECT_FALSE(end.connected);
  play([&](WriteEvents& events) { events.on_arrival(device_->last_tag, 2); });
  EXPECT_EQ(end.arrivals, signals(2, 1));
}

TEST_F(DevicePortTest, IgnoresTagsAndContextsThatAreNobodys) {
  open(8, 1);
  End& end = dial();
  end.post_bytes(5, 1);
  WriteRequest* request = device_->held.at(0).request;
  complete(0);
  play([&](WriteEvents& events) {
    for (uint16_t tag = device_->last_tag + 1; tag != device_->last_tag; ++tag) {
      events.on_arrival(tag, tag);
      events.on_failure(tag, "stray");
    }
    for (void* context : std::array<void*, 3>{nullptr, this, request}) {
      events.on_completion(context, {});
    }
  });
  EXPECT_EQ(end.written, signals(5, 1));
  EXPECT_TRUE(end.arrivals.empty() && end.failures.empty());
}

TEST_F(DevicePortTest, HandsOutEveryOtherTagBeforeOneRecurs) {
  open(8, 2);
  dial();
  std::vector<bool> seen(1 << 16);
  seen[device_->last_tag] = true;
  End unused(*port_, WritePort::Role::kDialer, 4096);
  const uint16_t first = device_->last_tag;
  while (!seen[device_->last_tag]) {
    seen[device_->last_tag] = true;
    unused.pair.reset();
    unused.pair = port_->open(WritePort::Role::kDialer, 4096, unused);
  }
  EXPECT_EQ(std::count(seen.begin(), seen.end(), false), 0);
  EXPECT_EQ(device_->last_tag, first);
}

TEST_F(DevicePortTest, PostsTheBacklogOfADestroyedPairAndThenRevokesIt) {
  open(2, 1);
  End& end = dial();
  end.post_bytes(0, 5);
  end.pair.reset();
  play([&](WriteEvents& events) { events.on_arrival(device_->last_tag, 1); });
  for (uint16_t signal = 0; signal < 5; ++signal) {
    EXPECT_EQ(device_->registered.size(), 1U);
    EXPECT_THROW(dial(), Error);
    EXPECT_EQ(device_->held.at(0).request->write.signal, signal);
    complete(0);
  }
  EXPECT_TRUE(device_->registered.empty());
  EXPECT_TRUE(end.written.empty() && end.arrivals.empty());
}

TEST_F(DevicePortTest, FinishesALingeringPairBeforeItCloses) {
  open(8, 1);
  dial().post_bytes(0, 1);
  ends_.clear();
  bool finished = false;
  device_->script = [&, request = device_->held.at(0).request](WriteEvents& events) {
    events.on_completion(request, {});
    finished = true;
  };
  port_.reset();
  EXPECT_TRUE(finished);
}

}  // namespace
}  // namespace stele::rdma::harness
