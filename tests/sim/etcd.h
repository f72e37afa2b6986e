// A simulated etcd that does the worst that common/cluster/coordinator.h allows. A transaction
// takes effect at one instant, but it or its answer may be lost or late, and one that has been
// given up may land long afterwards. Word of a change is late or never comes.
//
// It is a host of the network, so to part a server from it is an outage for that server alone.
#pragma once

#include <optional>

#include "common/cluster/state.h"
#include "tests/sim/network.h"
#include "tests/sim/outcome.h"

namespace stele::sim {

class Etcd {
 public:
  // What a write does to the shards' records.
  enum class Change { kNone, kFounding, kJoin, kDrop, kTakeover, kHandover, kMove, kRetirement };
  // Called from inside the proposer, as it sends the write. It returns for how long that is held
  // up, in which case the proposer is told at once that the outcome is unknown.
  using Ambush = std::function<int64_t(Host& proposer)>;

  // Each process's writes are counted in the tally. All must outlive it.
  Etcd(World& world, const Plan& plan, Host& host, Tally& tally);

  // For one process, which counts as alive for as long as this is.
  std::unique_ptr<cluster::Coordinator> make_coordinator(Host& host);
  Host& host() { return host_; }

  // The truth, which no server can be sure to have.
  const cluster::State& state() const { return state_; }
  // Whether the process that registered under this id is still running.
  bool is_alive(int64_t id) const;
  // At once, as the operator's.
  void write(const cluster::Transaction& transaction) { apply(transaction, nullptr); }
  // For the next proposal of such a change, if there is one in time. It replaces any other.
  void lie_in_wait(Change change, int64_t for_ns, Ambush ambush);

  // A shard has begun afresh, in the place of this record.
  std::function<void(const cluster::ShardRecord& replaced)> on_founding;

 private:
  class Client;
  struct Call;
  struct Process {
    Host* host;
    bool alive = true;
  };

  void submit(const std::shared_ptr<Process>& process, cluster::Transaction transaction,
              const std::shared_ptr<Call>& call);
  // Returns for how long the request is held up.
  int64_t spring_ambush(Host& proposer, const cluster::Transaction& transaction);
  void carry(Host& from, Host& to, std::function<void()> arrive);
  bool holds(const cluster::Transaction& transaction) const;
  cluster::Listing listing_after(const cluster::Transaction& transaction) const;
  // Nothing if that is no cluster's state, which fails the run.
  std::optional<cluster::State> state_of(const cluster::Listing& listing);
  bool apply(const cluster::Transaction& transaction, const std::shared_ptr<Process>& writer);
  void note_change(const cluster::State& before);

  World& world_;
  const Plan& plan_;
  Dice& dice_;
  Host& host_;
  Tally& tally_;
  cluster::Listing listing_{.revision = 1};
  cluster::State state_;
  std::map<int64_t, std::shared_ptr<Process>> writers_;  // by revision
  std::vector<std::pair<Host*, std::weak_ptr<net::Timer>>> watches_;

  Change awaited_ = Change::kNone;
  int64_t awaited_until_ns_ = 0;
  Ambush ambush_;
};

}  // namespace stele::sim
