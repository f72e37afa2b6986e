// One thread's sessions, the fabrics that they share, and the map of which session has which keys.
//
// It starts with a session for each server of the settings. If one of those turns out to be in a
// cluster, they were its seeds, and from then on there is a session for each shard. Sessions are
// added, but never removed: one whose shard has no slots lies idle.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/protocol/slot_map.h"
#include "proxy/session/map_search.h"
#include "proxy/session/need.h"
#include "proxy/session/session.h"

namespace stele::proxy {

using Endpoints = std::vector<std::unique_ptr<rdma::Endpoint>>;
// Ends the process with an error. It may be empty.
using Abort = std::function<void(const std::string& why)>;

class SessionSet final : Session::Observer, MapSearch::Owner {
 public:
  // The map may change inside a client's own call, so these may only wake clients.
  class Observer {
   public:
    virtual void on_session_added(Session& session) = 0;
    // After every session has followed it.
    virtual void on_map_changed() {}

   protected:
    ~Observer() = default;
  };

  // `abort` is called if the servers turn out at the start not to suit the settings.
  SessionSet(net::Loop& loop, const Config& config, size_t thread, Endpoints best_first,
             DescriptorCache& descriptors, Abort abort);
  SessionSet(const SessionSet&) = delete;
  SessionSet& operator=(const SessionSet&) = delete;

  // It is told at once of the sessions that there are. Its life is as a Session::Observer's.
  void observe(Observer& observer);

  size_t size() const { return sessions_.size(); }
  Session& operator[](size_t shard) const { return *sessions_[shard]; }
  const protocol::SlotMap& slots() const { return slots_; }
  const ClusterMap& map() const { return map_; }

  // Why that cannot be read one-sided from that owner, as slots() names it; kNone if it can.
  Fallback obstacle(int owner, Need need, int64_t now_ns) const {
    if (owner < 0) return Fallback::kNoFabric;
    const Session& session = *sessions_[owner];
    if (!session.lease().running(now_ns)) {
      return session.lease().session() == 0 ? Fallback::kNoFabric : Fallback::kLease;
    }
    return need == Need::kString || session.reads_index() ? Fallback::kNone : Fallback::kCommand;
  }

  rdma::ReadCounts read_counts() const;
  void reset_read_counts();
  // Drops the reads in flight without calling anyone, so that their batches can be destroyed.
  void cancel_reads();

 private:
  void on_greeted(Session& session) override;
  void on_map(Session& session, const protocol::Topology& topology) override;
  void on_unready() override;
  bool is_served(size_t shard) const override { return sessions_[shard]->ready(); }
  void adopt(const protocol::Topology& topology) override;
  void on_mixed_servers(const std::string& how, bool at_start) override;

  void add_session();
  void warn_of_unserved_slots() const;
  void require_named_fabric(const Session& session) const;

  net::Loop& loop_;
  const Config& config_;
  size_t thread_;
  DescriptorCache& descriptors_;
  Abort abort_;
  std::vector<Observer*> observers_;
  std::set<std::string> reported_mixes_;
  protocol::SlotMap slots_;
  ClusterMap map_;
  std::vector<std::unique_ptr<FabricDriver>> drivers_;          // best first
  std::deque<std::vector<std::unique_ptr<FabricPort>>> ports_;  // by shard, then as drivers_
  std::vector<std::unique_ptr<Session>> sessions_;
  std::optional<MapSearch> search_;  // once a cluster is followed
};

}  // namespace stele::proxy
