// What a cluster keeps in etcd. Plain values; docs/cluster-design.md has their stored form.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "common/base/time.h"
#include "common/protocol/topology.h"

namespace stele::cluster {

// The key `config`, which is fixed when the cluster is created.
struct Parameters {
  // For how long an acknowledgement promises not to serve. The other times follow from it.
  int64_t promise_ns() const { return failover_ms * kMillisecond; }
  // Shorter by more than two clocks may differ.
  int64_t mandate_ns() const { return promise_ns() / 5 * 4; }
  int64_t heartbeat_ns() const { return promise_ns() / 25; }
  // A replica that is silent for this long is dropped.
  int64_t patience_ns() const { return promise_ns() / 5 * 2; }

  std::string cluster_id;
  std::string secret;  // with which servers, and stele-cluster, prove themselves to a server
  size_t copies = 2;
  int64_t failover_ms = 2500;
};

// The key `servers/NAME`. The revision at which it was written is the server's id.
struct Registration {
  bool operator==(const Registration&) const = default;

  std::string host_id;
  protocol::ServerAddress address;
  std::string process;  // random, and the same for as long as the process lives
};

// One unbroken copy of a shard.
struct Member {
  bool operator==(const Member&) const = default;

  std::string name;
  int64_t id = 0;
  std::string host_id;
  protocol::ServerAddress address;
};

// The key `shards/N`. They are numbered from zero, and never removed.
struct ShardRecord {
  const Member* find(int64_t id) const {
    const auto found = std::ranges::find(members, id, &Member::id);
    return found == members.end() ? nullptr : &*found;
  }

  int64_t epoch = 0;            // zero until it has had a primary
  std::vector<Member> members;  // the primary first. All have every write that was acknowledged
  protocol::SlotSet slots;
  bool handed_over =
      false;  // nobody else can still be serving, so this epoch's primary may at once
};

// The key `plan`: what the operator wants. Only stele-cluster writes it, and servers carry it out.
struct Plan {
  struct Shard {
    // A shard that has others gives them to the shards that should have them. One that has none
    // and should have none lets its members go.
    protocol::SlotSet slots;
    // The servers that suit it best, its first primary first. Only a preference.
    std::vector<std::string> servers;
    // The primary of this epoch, or of an earlier one, is to hand over. Zero: none is.
    int64_t hand_over_epoch = 0;
  };
  // That process is to be in no shard. It hands over, and leaves once it has been replaced.
  struct Drain {
    bool operator==(const Drain&) const = default;

    std::string name;
    std::string process;
  };

  std::vector<Shard> shards;  // as many as there are records
  std::vector<Drain> drains;
};

}  // namespace stele::cluster
