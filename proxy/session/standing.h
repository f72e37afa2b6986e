// What a session knows of whether its server is the serving primary of its shard in a cluster: what
// the two maps say, and why commands are being held. No I/O and no clock.
#pragma once

#include <string>
#include <string_view>

#include "common/protocol/topology.h"

namespace stele::proxy {

class Standing {
 public:
  enum class Change { kNone, kLostSlots, kOtherPrimary };

  // The shard by this thread's map. Gaining its first slots, or losing its last, is kOtherPrimary.
  Change assign(const protocol::Topology::Shard& shard);
  const protocol::Topology::Shard& assigned() const { return assigned_; }
  // The server's own map.
  void claim(const protocol::Topology& topology, size_t shard);
  // Whether a server that greets with these slots is this shard's primary by its own map. A new
  // process at a dead member's address may be another shard's.
  bool is_primary(const protocol::SlotSet& slots) const {
    return slots.any() && slots == claimed_.slots;
  }
  // A lease is of use only while this holds.
  bool maps_agree() const;

  // Only a heartbeat that was sent at `since_ns` or later can dispel it.
  void doubt(std::string_view why, int64_t since_ns);
  bool is_dispelled_by(int64_t heartbeat_sent_ns) const { return heartbeat_sent_ns >= doubted_ns_; }
  const std::string& doubt() const { return doubt_; }

  // When to ask again, of a shard that has not been served for so long.
  static int64_t retry_delay_ns(int64_t unserved_ns);

 private:
  protocol::Topology::Shard assigned_;
  protocol::Topology::Shard claimed_;
  std::string doubt_;
  int64_t doubted_ns_ = 0;
};

}  // namespace stele::proxy
