#include "tests/sim/cluster_simulation.h"

#include <algorithm>

#include "common/base/log.h"
#include "tests/sim/cluster_health.h"
#include "tests/sim/nemesis.h"
#include "tests/sim/roamer.h"
#include "tests/sim/scribbler.h"
#include "tests/sim/subscriber.h"

namespace stele::sim {
namespace {

// For anything that has to happen once the mishaps have ended.
constexpr int64_t kTimeToSettleNs = 5 * kSecond;
// A proxy whose reads were never answered leaves the fabric alone for seconds.
constexpr int64_t kTimeToReadAgainNs = 60 * kSecond;

class ClusterSimulation {
 public:
  ClusterSimulation(const Plan& plan, Tally& tally);

  Outcome run();

 private:
  void begin();
  void add_clients();
  void add_client(size_t index);
  void note_founding(const cluster::ShardRecord& replaced);
  void suffer();
  void recover();
  void end_excess_drains();
  void do_without_etcd();
  void await_one_sided_reads();
  void finish();
  // What keeps the clients from having been served, without fail, since then.
  std::string why_unserved(int64_t since_ns) const;
  // Asks every few heartbeats, until the answer is empty.
  void await_no(const std::function<std::string()>& complaint, int64_t within_ns = kTimeToSettleNs);

  Plan plan_;
  const ClusterPlan& shape_ = *plan_.cluster;
  const Plan::Odds odds_ = shape_.starts_calm ? std::exchange(plan_.odds, {}) : plan_.odds;
  Tally& tally_;
  World world_{plan_.seed, shape_.jitter_ns};
  Dice& dice_ = world_.dice();
  Network network_{world_, plan_};
  Fabric fabric_{world_, plan_, tally_};
  Deployment deployment_{world_, plan_, network_, fabric_, tally_};
  Etcd& etcd_ = deployment_.etcd();
  Operator operator_{world_, plan_, etcd_};
  Nemesis nemesis_{world_, plan_, network_, deployment_, operator_};
  Workload workload_{world_, plan_, fabric_,
                     [this](size_t) { return etcd_.host().unix_us() / 1000; }};
  std::vector<std::unique_ptr<Application>> clients_;
  std::unique_ptr<Subscriber> subscriber_;
  Scribbler::Lists lists_;
  std::deque<Scribbler> scribblers_;
  uint64_t commands_ = 0;
  bool reads_one_sided_ = false;  // whether it should, once it has recovered
  bool ending_ = false;
};

ClusterSimulation::ClusterSimulation(const Plan& plan, Tally& tally) : plan_(plan), tally_(tally) {
  tally_["shards lost"] += 0;
  etcd_.on_founding = [this](const cluster::ShardRecord& replaced) { note_founding(replaced); };
}

void ClusterSimulation::begin() {
  if (!shape_.starts_calm) {
    add_clients();
    world_.run_for(shape_.spell_ns(dice_));
    return operator_.create();
  }
  await_no([this] { return etcd_.state().servers.size() < plan_.servers ? "few register" : ""; });
  operator_.create();
  await_no([this] { return why_unsettled(plan_, deployment_); });
  add_clients();
  world_.run_for(shape_.promise_ns() / 2);
  plan_.odds = odds_;
}

void ClusterSimulation::add_clients() {
  if (shape_.has_readers && plan_.proxies > 0)
    deployment_.readers.push_back(deployment_.proxies().front().host);
  for (size_t i = 0; i < plan_.clients; ++i) add_client(i);
  for (size_t i = 0; i < shape_.scribblers; ++i) {
    scribblers_.emplace_back(world_, plan_, deployment_.clients_host(),
                             deployment_.proxies().back().host->name(), lists_, ending_);
  }
  if (!plan_.uses_rare_commands) return;
  const bool direct = plan_.proxies == 0 || dice_.one_in(3);
  const Host& callee =
      *(direct ? deployment_.servers().front() : deployment_.proxies().back()).host;
  subscriber_ = std::make_unique<Subscriber>(world_, plan_, deployment_.add_host("listener"),
                                             workload_, callee.name());
}

void ClusterSimulation::add_client(size_t index) {
  const bool roams = index < shape_.roamers;
  const size_t place = roams ? index : (index - shape_.roamers) % plan_.proxies;
  const bool only_reads = shape_.has_readers && place == 0;
  Application::Seat seat{
      .may_send = [this] { return !ending_ && ++commands_ > 0; },
      .may_write = [this, only_reads] { return !only_reads && !nemesis_.forbids_writes(); }};
  if (!roams) {
    seat.callee = deployment_.proxies()[place].host->name();
    clients_.push_back(std::make_unique<Application>(world_, plan_, deployment_.clients_host(),
                                                     workload_, std::move(seat)));
    return;
  }
  Host& host = deployment_.add_host("roamer" + std::to_string(index));
  if (only_reads) deployment_.readers.push_back(&host);
  seat.callee = server_name(dice_.below(plan_.servers));
  // The first two meet.
  seat.group = index < 2 ? 0 : dice_.below(plan_.groups());
  clients_.push_back(
      std::make_unique<Roamer>(world_, plan_, host, workload_, std::move(seat), only_reads));
}

// If any member is alive, the keys must all be there still. The founder waits out a promise.
void ClusterSimulation::note_founding(const cluster::ShardRecord& replaced) {
  const auto is_alive = [this](const cluster::Member& it) { return etcd_.is_alive(it.id); };
  if (replaced.members.empty() || std::ranges::any_of(replaced.members, is_alive)) return;
  ++tally_["shards lost"];
  for (size_t group = 0; group < plan_.groups(); ++group) {
    if (replaced.slots[slot_of_group(group)])
      workload_.note_loss(group, world_.now_ns() + shape_.promise_ns());
  }
}

Outcome ClusterSimulation::run() {
  begin();
  suffer();
  // A broken rule is to show in the answers, and a cluster that it has wrecked would hide them.
  if (!plan_.broken()) {
    recover();
    if (shape_.ends_without_etcd) do_without_etcd();
    finish();
  }
  for (const auto& client : clients_) client->hang_up();
  tally_["commands"] += commands_;
  tally_["elements popped"] += lists_.popped.size();
  if (subscriber_) tally_["messages heard"] += subscriber_->messages();
  return judge(plan_, workload_.take_histories(), world_.failure(), tally_);
}

void ClusterSimulation::suffer() {
  for (size_t round = 0; round < shape_.rounds; ++round) {
    const Mishap mishap = shape_.mishaps[dice_.below(shape_.mishaps.size())];
    log::debug("mishap {}", static_cast<int>(mishap));
    nemesis_.strike(mishap);
    ++tally_["faults"];
    world_.run_for(dice_.between(shape_.min_round_ns, shape_.max_round_ns));
  }
}

void ClusterSimulation::recover() {
  log::debug("the mishaps end");
  const bool attaches_failed = std::exchange(plan_.odds, {}).failed_attach != 0;
  nemesis_.rest();
  end_excess_drains();
  plan_.cluster->writer_patience_ns = kTimeToSettleNs;
  // A late write to etcd, or the news of a lost connection, may be on its way for so long.
  if (shape_.ends_without_etcd) world_.run_for(5 * shape_.promise_ns());
  await_no([this] { return nemesis_.worn_off() ? "" : "a mishap goes on"; });
  const int64_t calmed_ns = world_.now_ns();
  await_no([&] {
    // A full shard rightly refuses slots. A replica may still be sent its primary's old limit.
    for (const Deployment::Node& server : deployment_.servers()) server.machine->lift_maxmemory();
    const std::string why = why_unserved(calmed_ns);
    return why.empty() ? why_unsettled(plan_, deployment_) : why;
  });
  // As outside a cluster.
  reads_one_sided_ = plan_.maxmemory == 0 && !attaches_failed;
  await_one_sided_reads();
}

// A drain lasts as long as its process, and every shard is to regain its copies.
void ClusterSimulation::end_excess_drains() {
  size_t usable = plan_.servers;
  for (Deployment::Node& server : deployment_.servers()) {
    if (!etcd_.state().drains(server.host->name())) continue;
    if (usable > shape_.max_shards * shape_.parameters.copies) {
      --usable;
    } else {
      deployment_.stop(server, 1);
    }
  }
}

void ClusterSimulation::do_without_etcd() {
  // Each client has found the servers as they now are.
  await_no([this, settled_ns = world_.now_ns()] { return why_unserved(settled_ns); });
  const int64_t begun_ns = world_.now_ns();
  nemesis_.cut_off_etcd(2 * kTimeToReadAgainNs);
  world_.run_for(2 * shape_.promise_ns());
  await_no([this, since_ns = world_.now_ns()] { return why_unserved(since_ns); });
  await_one_sided_reads();
  for (const auto& client : clients_) {
    if (client->let_down_ns() > begun_ns) world_.fail("a whole shard failed for want of etcd");
  }
}

// By every proxy, and of every primary that has keys.
void ClusterSimulation::await_one_sided_reads() {
  if (!reads_one_sided_ || plan_.proxies == 0) return;
  std::vector<std::pair<const Deployment::Node*, uint64_t>> counts;
  const auto add = [&counts](const Deployment::Node& node) {
    counts.emplace_back(&node, node.machine->one_sided_reads());
  };
  for (const Deployment::Node& proxy : deployment_.proxies()) add(proxy);
  const int64_t version = etcd_.state().topology().version;
  for (size_t group = 0; group < plan_.groups(); ++group) {
    const cluster::ShardRecord& record = etcd_.state().shards[shard_of_group(etcd_.state(), group)];
    if (!record.members.empty()) add(deployment_.server(record.members.front().name));
  }
  await_no(
      [&]() -> std::string {
        for (const auto& [node, before] : counts) {
          const bool may_be_deposed =
              node->machine->server() != nullptr && etcd_.state().topology().version != version;
          if (node->machine->one_sided_reads() == before && !may_be_deposed)
            return node->host->name() + " has no part in one-sided reads";
        }
        return "";
      },
      kTimeToReadAgainNs);
}

void ClusterSimulation::finish() {
  ending_ = true;
  await_no([this]() -> std::string {
    const auto waits = [](const auto& client) { return client->waiting(); };
    if (std::ranges::any_of(clients_, waits) ||
        std::ranges::any_of(scribblers_, &Scribbler::waiting))
      return "a command has no answer";
    const std::string why = why_unsettled(plan_, deployment_);
    return why.empty() ? why_copies_differ(deployment_) : why;
  });
}

std::string ClusterSimulation::why_unserved(int64_t since_ns) const {
  for (size_t i = 0; i < clients_.size(); ++i) {
    const int64_t from_ns = std::max(since_ns, clients_[i]->let_down_ns());
    if (clients_[i]->served_ns() < from_ns + shape_.promise_ns() / 2)
      return fmt::format("client {} is not served", i);
  }
  return "";
}

void ClusterSimulation::await_no(const std::function<std::string()>& complaint, int64_t within_ns) {
  const int64_t deadline_ns = world_.now_ns() + within_ns;
  while (world_.failure().empty()) {
    const std::string why = complaint();
    if (why.empty()) return;
    if (world_.now_ns() > deadline_ns) return world_.fail("waited in vain: " + why);
    world_.run_for(4 * shape_.heartbeat_ns());
  }
}

}  // namespace

Outcome simulate_cluster(const Plan& plan, Tally& tally) {
  return ClusterSimulation(plan, tally).run();
}

}  // namespace stele::sim
