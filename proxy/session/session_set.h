// One thread's sessions, one with each server, the fabrics that they share, and the map of
// which server owns which keys.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/protocol/slot_map.h"
#include "proxy/session/need.h"
#include "proxy/session/session.h"

namespace stele::proxy {

using Endpoints = std::vector<std::unique_ptr<rdma::Endpoint>>;
// Ends the process with an error. It may be empty.
using Abort = std::function<void(const std::string& why)>;

class SessionSet final : Session::Observer {
 public:
  // `abort` is called if --fabric names one that a server turns out at the start not to offer.
  SessionSet(net::Loop& loop, const Config& config, size_t thread, Endpoints best_first,
             DescriptorCache& descriptors, Abort abort);
  SessionSet(const SessionSet&) = delete;
  SessionSet& operator=(const SessionSet&) = delete;

  size_t size() const { return sessions_.size(); }
  Session& operator[](size_t shard) const { return *sessions_[shard]; }
  const protocol::SlotMap& slots() const { return slots_; }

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
  void warn_of_unserved_slots() const;
  void require_named_fabric(const Session& session) const;

  const Config& config_;
  size_t thread_;
  Abort abort_;
  protocol::SlotMap slots_;
  std::vector<std::unique_ptr<FabricDriver>> drivers_;           // best first
  std::vector<std::vector<std::unique_ptr<FabricPort>>> ports_;  // by shard, then as drivers_
  std::vector<std::unique_ptr<Session>> sessions_;
};

}  // namespace stele::proxy
