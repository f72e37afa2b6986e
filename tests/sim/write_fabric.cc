#include "tests/sim/write_fabric.h"

#include <algorithm>
#include <utility>

#include "tests/sim/network.h"
#include "tests/sim/ring_end.h"

namespace stele::sim {
namespace {

// The descriptor of reads is 0, and those of mapped pairs follow this one.
constexpr int kWritePortFd = 1;
constexpr size_t kMaxWritesInWait = 4;

constexpr const char* kTallyWrites = "fabric writes";
constexpr const char* kTallyMapped = "fabric writes in mapped rings";
constexpr const char* kTallyBetweenServers = "fabric writes between servers";
constexpr const char* kTallyLaps = "laps of a ring";
constexpr const char* kTallyFailed = "fabric writes failed";
constexpr const char* kTallyLate = "fabric writes landed late or twice";
constexpr const char* kTallyOverwritten = "fabric writes overwritten by old ones";

// One write on a device, from its post to the last that is heard of it.
class Journey : public std::enable_shared_from_this<Journey> {
 public:
  Journey(WriteFabric& fabric, std::shared_ptr<RingEnd> from, std::shared_ptr<RingEnd> to,
          Packet packet)
      : fabric_(fabric),
        from_(std::move(from)),
        to_(std::move(to)),
        packet_(std::make_shared<Packet>(std::move(packet))),
        dice_(from_->dice.next()) {}

  void begin() {
    const int64_t duration_ns =
        dice_.one_in(plan().odds.slow_write) ? plan().outage_ns(dice_) : any_delay_ns();
    if (dice_.one_in(plan().odds.failed_write)) return later(duration_ns, &Journey::go_astray);
    if (dice_.one_in(4)) later(dice_.between(0, duration_ns - 1), &Journey::land_in_part);
    later(duration_ns, &Journey::land);
  }

 private:
  const Plan& plan() const { return fabric_.plan; }
  int64_t any_delay_ns() { return dice_.delay(plan().writes->latency_ns); }
  void later(int64_t delay_ns, void (Journey::*step)()) {
    fabric_.world.after(delay_ns, [self = shared_from_this(), step] { (*self.*step)(); });
  }
  // Has the step wait for a cut to end, as a device goes on trying.
  bool held_up(const RingEnd& from, const RingEnd& to, void (Journey::*step)()) {
    const int64_t wait_ns =
        Network::cut_until_ns(from.queue->host, to.queue->host) - fabric_.world.now_ns();
    if (wait_ns <= 0 || !plan().writes->shares_cuts) return false;
    later(wait_ns + any_delay_ns(), step);
    return true;
  }

  void land_in_part() {
    const size_t size = packet_->bytes.size();
    const size_t cut = dice_.below(size);
    dice_.one_in(2) ? to_->place(*packet_, 0, cut) : to_->place(*packet_, cut, size);
  }

  void land() {
    if (held_up(*from_, *to_, &Journey::land)) return;
    // A killed process takes some of its writes with it.
    if (from_->queue->closed && dice_.one_in(2)) return;
    if (!to_->is_open()) return later(any_delay_ns(), &Journey::report_failure);
    to_->place(*packet_, 0, packet_->bytes.size());
    spring_ambush();
    dice_.one_in(4) ? later(any_delay_ns(), &Journey::signal) : signal();
    later(any_delay_ns(), &Journey::report_success);
    if (!dice_.one_in(plan().odds.repeated_write)) return;
    if (dice_.one_in(2) && to_->in_wait.size() < kMaxWritesInWait) {
      to_->in_wait.push_back(packet_);
    } else {
      later(dice_.one_in(2) ? any_delay_ns() : plan().outage_ns(dice_), &Journey::land_late);
    }
  }

  // Left to chance, a copy would hardly ever come between a later write's bytes and their reader.
  void spring_ambush() {
    if (plan().odds.repeated_write == 0) return;
    std::erase_if(to_->in_wait, [this](const std::shared_ptr<const Packet>& old) {
      if (!old->overlaps(*packet_)) return false;
      if (old->signal != packet_->signal) ++fabric_.tally[kTallyOverwritten];
      land_whole(*old);
      return true;
    });
  }

  void go_astray() {
    ++fabric_.tally[kTallyFailed];
    if (dice_.one_in(2)) land_in_part();
    if (dice_.one_in(2))
      later(dice_.one_in(2) ? any_delay_ns() : plan().outage_ns(dice_), &Journey::land_late);
    later(any_delay_ns(), &Journey::report_failure);
  }

  void land_late() { land_whole(*packet_); }
  void land_whole(const Packet& packet) {
    if (!to_->is_open()) return;
    ++fabric_.tally[kTallyLate];
    to_->place(packet, 0, packet.bytes.size());
    if (dice_.one_in(2)) to_->tell(PairNews::Kind::kArrival, packet.signal);
  }

  void signal() { to_->tell(PairNews::Kind::kArrival, packet_->signal); }

  void report_success() {
    if (held_up(*to_, *from_, &Journey::report_success)) return;
    if (!std::equal(packet_->bytes.begin(), packet_->bytes.end(), &from_->outbox[packet_->offset]))
      fabric_.world.fail("an outbox changed under a write");
    from_->tell(PairNews::Kind::kWritten, packet_->signal);
  }
  void report_failure() { from_->fail(); }

  WriteFabric& fabric_;
  std::shared_ptr<RingEnd> from_;
  std::shared_ptr<RingEnd> to_;
  std::shared_ptr<const Packet> packet_;
  Dice dice_;
};

class FabricPair final : public rdma::RingPair {
 public:
  FabricPair(WriteFabric& fabric, std::shared_ptr<NewsQueue> port, bool is_server,
             rdma::WritePort::Role role, size_t ring_bytes, Handler& handler)
      : fabric_(fabric), port_(std::move(port)), index_(fabric.ends.size()) {
    const int fd = kWritePortFd + 1 + static_cast<int>(index_);
    own_->dice = Dice(fabric.world.dice().next());
    own_->is_server = is_server;
    own_->awaits_first_write =
        !mapped() && role == rdma::WritePort::Role::kAcceptor && own_->dice.one_in(2);
    own_->handler = &handler;
    own_->queue = mapped() ? std::make_shared<NewsQueue>(NewsQueue{port_->host, fd, true}) : port_;
    own_->inbox.resize(ring_bytes);
    own_->outbox.resize(mapped() ? 0 : ring_bytes);
    fabric.ends.push_back(own_);
  }
  ~FabricPair() override {
    own_->handler = nullptr;
    if (!mapped()) return;
    own_->queue->waiting.clear();
    if (peer_) peer_->fail();
  }

  std::string offer() const override { return std::to_string(index_); }
  void connect(std::string_view offer, std::string_view /*peer_ip*/) override {
    peer_ = fabric_.ends.at(std::stoul(std::string(offer))).lock();
    if (!peer_ || own_->dice.one_in(fabric_.plan.odds.failed_attach))
      throw rdma::Error("it was made to fail");
    if (!own_->awaits_first_write) port_->add({own_, PairNews::Kind::kConnected});
  }

  std::span<const char> inbox() const override { return own_->inbox; }
  std::span<char> outbox() override { return mapped() ? peer_->inbox : own_->outbox; }

  void post(std::span<const rdma::Write> writes) override {
    if (!own_->connected) return fabric_.world.fail("a write on a pair that is not connected");
    for (const rdma::Write& write : writes) {
      if (write.bytes == 0 || size_t{write.offset} + write.bytes > own_->inbox.size())
        return fabric_.world.fail("a write of nothing, or outside its ring");
      if (!mapped() && ++own_->writes_under_way > rdma::kMaxWritesUnderWay)
        return fabric_.world.fail("too many writes under way");
      if (!own_->failed) launch(write);
    }
  }

  int wait_fd() const override { return mapped() ? own_->queue->fd : -1; }
  void poll() override {
    // One call is all that a user makes before it concludes that nothing more will come.
    while (mapped() && own_->queue->deliver(own_->dice)) {
    }
  }

 private:
  bool mapped() const { return fabric_.plan.writes->mapped; }

  void launch(const rdma::Write& write) {
    Tally& tally = fabric_.tally;
    ++tally[mapped() ? kTallyMapped : kTallyWrites];
    if (own_->is_server && peer_->is_server) ++tally[kTallyBetweenServers];
    if (write.offset == 0 && std::exchange(began_lap_, true)) ++tally[kTallyLaps];
    if (mapped()) return peer_->tell(PairNews::Kind::kArrival, write.signal);
    Packet packet{write.offset, {&own_->outbox[write.offset], write.bytes}, write.signal};
    std::make_shared<Journey>(fabric_, own_, peer_, std::move(packet))->begin();
  }

  WriteFabric& fabric_;
  std::shared_ptr<NewsQueue> port_;
  size_t index_;
  std::shared_ptr<RingEnd> own_ = std::make_shared<RingEnd>();
  std::shared_ptr<RingEnd> peer_;
  bool began_lap_ = false;
};

class FabricWritePort final : public rdma::WritePort {
 public:
  FabricWritePort(WriteFabric& fabric, Host& host, bool is_server)
      : fabric_(fabric),
        is_server_(is_server),
        dice_(fabric.world.dice().next()),
        queue_(std::make_shared<NewsQueue>(NewsQueue{host, kWritePortFd, false})) {}
  ~FabricWritePort() override {
    queue_->closed = true;
    queue_->waiting.clear();
  }

  std::string_view name() const override { return "simulated"; }
  bool mapped() const override { return fabric_.plan.writes->mapped; }
  std::unique_ptr<rdma::RingPair> open(Role role, size_t ring_bytes,
                                       rdma::RingPair::Handler& handler) override {
    return std::make_unique<FabricPair>(fabric_, queue_, is_server_, role, ring_bytes, handler);
  }

  // Once it has emptied its queue, it seldom admits to having had work. The caller would only poll
  // in vain for dozens of turns, and those would be most of a run's events.
  bool poll() override {
    return queue_->deliver(dice_) && (!queue_->waiting.empty() || dice_.one_in(64));
  }
  int wait_fd() const override { return kWritePortFd; }
  bool prepare_wait() override { return queue_->armed = queue_->waiting.empty(); }

 private:
  WriteFabric& fabric_;
  bool is_server_;
  Dice dice_;
  std::shared_ptr<NewsQueue> queue_;
};

}  // namespace

WriteFabric::WriteFabric(World& owner, const Plan& settings, Tally& counts)
    : world(owner), plan(settings), tally(counts) {
  for (const char* name :
       {kTallyWrites, kTallyMapped, kTallyLaps, kTallyFailed, kTallyLate, kTallyOverwritten})
    tally[name] += 0;
  if (plan.cluster) tally[kTallyBetweenServers] += 0;
}

rdma::stream::Setup WriteFabric::set_up(Host& host, bool is_server) {
  if (!plan.writes || world.dice().one_in(plan.writes->portless_odds)) return {};
  rdma::stream::Setup setup{.limits = {.memory_bytes = plan.writes->memory_bytes,
                                       .large_ring_bytes = plan.writes->ring_bytes,
                                       .small_ring_bytes = WritePlan::kSmallestRingBytes}};
  setup.ports.best_first.push_back(std::make_unique<FabricWritePort>(*this, host, is_server));
  return setup;
}

}  // namespace stele::sim
