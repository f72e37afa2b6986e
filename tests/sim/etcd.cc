#include "tests/sim/etcd.h"

#include <algorithm>
#include <array>

#include "common/base/log.h"

namespace stele::sim {
namespace {

using Change = Etcd::Change;

// By Change.
constexpr std::array<std::string_view, 8> kChangeNames = {
    "",          "shards founded", "replicas joined", "replicas dropped",
    "takeovers", "handovers",      "moves",           "shards retired"};

Change change_of(const cluster::ShardRecord& before, const cluster::ShardRecord& after) {
  if (before.slots != after.slots) return Change::kMove;
  if (after.members.empty()) return before.members.empty() ? Change::kNone : Change::kRetirement;
  if (before.find(after.members.front().id) == nullptr) return Change::kFounding;
  if (before.epoch != after.epoch) return after.handed_over ? Change::kHandover : Change::kTakeover;
  if (before.members.size() == after.members.size()) return Change::kNone;
  return before.members.size() < after.members.size() ? Change::kJoin : Change::kDrop;
}

// And the first shard that it concerns.
std::pair<Change, size_t> change_of(const cluster::State& before, const cluster::State& after) {
  for (size_t shard = 0; shard < before.shards.size(); ++shard) {
    if (before.shards[shard].revision != after.shards[shard].revision)
      return {change_of(before.shards[shard], after.shards[shard]), shard};
  }
  return {Change::kNone, 0};
}

template <typename Held>
struct Holder final : net::Operation {
  explicit Holder(std::shared_ptr<Held> given) : held(std::move(given)) {}

  std::shared_ptr<Held> held;
};

}  // namespace

// The caller's handle owns it.
struct Etcd::Call {
  void answer(cluster::Outcome given) {
    if (std::exchange(answered, true)) return;
    outcome = std::move(given);
    timer->start(0);
  }

  cluster::Outcome outcome{.error = "no answer in time"};
  bool answered = false;
  std::unique_ptr<net::Timer> timer;
};

class Etcd::Client final : public cluster::Coordinator {
 public:
  Client(Etcd& etcd, Host& host) : etcd_(etcd), host_(host), process_(new Process{&host}) {}
  ~Client() override { process_->alive = false; }

  std::unique_ptr<net::Operation> run(cluster::Transaction transaction,
                                      std::function<void(cluster::Outcome)> done) override {
    const auto call = std::make_shared<Call>();
    call->timer = host_.timer([call = call.get(), done = std::move(done)] {
      call->answered = true;
      done(std::move(call->outcome));
    });
    // The same part of a failover as by default.
    call->timer->start(etcd_.plan_.cluster->promise_ns() / 5 * 3);
    etcd_.submit(process_, std::move(transaction), call);
    return std::make_unique<Holder<Call>>(call);
  }

  std::unique_ptr<net::Operation> watch(std::function<void()> changed) override {
    const std::shared_ptr<net::Timer> timer = host_.timer(std::move(changed));
    etcd_.watches_.emplace_back(&host_, timer);
    return std::make_unique<Holder<net::Timer>>(timer);
  }

 private:
  Etcd& etcd_;
  Host& host_;
  std::shared_ptr<Process> process_;
};

Etcd::Etcd(World& world, const Plan& plan, Host& host, Tally& tally)
    : world_(world), plan_(plan), dice_(world.dice()), host_(host), tally_(tally) {
  for (const std::string_view name : std::span(kChangeNames).subspan(1))
    tally_[std::string(name)] += 0;
  tally_["writes that landed after their timeout"] += 0;
}

std::unique_ptr<cluster::Coordinator> Etcd::make_coordinator(Host& host) {
  return std::make_unique<Client>(*this, host);
}

bool Etcd::is_alive(int64_t id) const { return writers_.at(id)->alive; }

void Etcd::lie_in_wait(Change change, int64_t for_ns, Ambush ambush) {
  awaited_ = change;
  awaited_until_ns_ = world_.now_ns() + for_ns;
  ambush_ = std::move(ambush);
}

void Etcd::submit(const std::shared_ptr<Process>& process, cluster::Transaction transaction,
                  const std::shared_ptr<Call>& call) {
  Host& caller = *process->host;
  const bool reachable = Network::cut_until_ns(caller, host_) <= world_.now_ns();
  const bool lost = dice_.one_in(plan_.odds.etcd_loss);
  int64_t held_ns = reachable && !lost ? spring_ambush(caller, transaction) : 0;
  bool fails_at_once = held_ns > 0;
  if (held_ns == 0 && dice_.one_in(plan_.odds.etcd_lateness))
    held_ns = plan_.cluster->spell_ns(dice_);
  if (!reachable || lost || held_ns > 0) fails_at_once |= dice_.one_in(2);
  if (fails_at_once) {
    cluster::Outcome unknown;
    unknown.error = "the connection broke";
    call->answer(std::move(unknown));
  }
  if (lost) return;

  auto arrive = [this, process, transaction = std::move(transaction), weak = std::weak_ptr(call)] {
    const bool applied = apply(transaction, process);
    if (const auto waiting = weak.lock(); !waiting || waiting->answered) {
      tally_["writes that landed after their timeout"] += applied && !transaction.puts.empty();
      return;
    }
    if (dice_.one_in(plan_.odds.etcd_loss)) return;
    using Kind = cluster::Outcome::Kind;
    carry(host_, *process->host,
          [weak, outcome = cluster::Outcome{applied ? Kind::kApplied : Kind::kRefused, listing_}] {
            if (const auto waiting = weak.lock()) waiting->answer(outcome);
          });
  };
  // What has left its host is beyond any later cut.
  if (!reachable) return carry(caller, host_, std::move(arrive));
  world_.after(held_ns + dice_.delay(plan_.cluster->etcd_latency_ns), std::move(arrive));
}

int64_t Etcd::spring_ambush(Host& proposer, const cluster::Transaction& transaction) {
  if (world_.now_ns() >= awaited_until_ns_ || transaction.puts.empty() || !holds(transaction))
    return 0;
  const std::optional<cluster::State> after = state_of(listing_after(transaction));
  if (!after || change_of(state_, *after).first != awaited_) return 0;
  awaited_until_ns_ = 0;
  return std::exchange(ambush_, {})(proposer);
}

// Most of what meets a cut is lost, and the rest comes when that has healed.
void Etcd::carry(Host& from, Host& to, std::function<void()> arrive) {
  const int64_t wait_ns = std::max<int64_t>(Network::cut_until_ns(from, to) - world_.now_ns(), 0);
  if (wait_ns > 0 && !dice_.one_in(4)) return;
  world_.after(wait_ns + dice_.delay(plan_.cluster->etcd_latency_ns), std::move(arrive));
}

bool Etcd::holds(const cluster::Transaction& transaction) const {
  return std::ranges::all_of(transaction.conditions, [this](const auto& condition) {
    const auto found = listing_.entries.find(condition.key);
    return condition.revision == (found != listing_.entries.end() ? found->second.revision : 0);
  });
}

cluster::Listing Etcd::listing_after(const cluster::Transaction& transaction) const {
  cluster::Listing listing = listing_;
  ++listing.revision;
  for (const auto& [key, value] : transaction.puts)
    listing.entries[key] = {value, listing.revision};
  for (const std::string& key : transaction.removals) listing.entries.erase(key);
  return listing;
}

std::optional<cluster::State> Etcd::state_of(const cluster::Listing& listing) {
  cluster::State state = state_;
  try {
    state.update(listing);
  } catch (const cluster::RecordError& error) {
    world_.fail(error.what());
    return std::nullopt;
  }
  return state;
}

bool Etcd::apply(const cluster::Transaction& transaction, const std::shared_ptr<Process>& writer) {
  if (!holds(transaction)) return false;
  if (transaction.puts.empty() && transaction.removals.empty()) return true;
  listing_ = listing_after(transaction);
  writers_[listing_.revision] = writer;
  for (const auto& [key, value] : transaction.puts)
    log::debug("etcd, at {}: {} = {}", listing_.revision, key, value);
  if (std::optional<cluster::State> state = state_of(listing_))
    note_change(std::exchange(state_, std::move(*state)));

  std::erase_if(watches_, [](const auto& watch) { return watch.second.expired(); });
  for (const auto& [watcher, weak] : watches_) {
    if (dice_.one_in(plan_.odds.etcd_loss)) continue;
    const int64_t lag_ns =
        dice_.one_in(plan_.odds.etcd_lateness) ? plan_.cluster->spell_ns(dice_) : 0;
    carry(host_, *watcher, [weak = weak, lag_ns] {
      if (const auto timer = weak.lock()) timer->start(lag_ns);
    });
  }
  return true;
}

void Etcd::note_change(const cluster::State& before) {
  const auto [change, shard] = change_of(before, state_);
  if (change == Change::kNone) return;
  ++tally_[std::string(kChangeNames[static_cast<size_t>(change)])];
  if (change == Change::kFounding) on_founding(before.shards[shard]);
}

}  // namespace stele::sim
