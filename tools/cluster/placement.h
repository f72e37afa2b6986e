// Which shard gets which slots, and which servers. No I/O, and the same input gives the same plan.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/protocol/slots.h"

namespace stele::cluster::tool {

// Gives all slots to `wanted` shards, in shares that differ by at most one, and moves as few as any
// such plan can. The result is by shard number, and is longer than `owned` if it must be.
std::vector<protocol::SlotSet> share_slots(const std::vector<protocol::SlotSet>& owned,
                                           size_t wanted);

struct Host {
  std::vector<std::string> spares;
  size_t members = 0;  // of shards that exist already
  size_t primaries = 0;
};

// Names `copies` spares on different hosts for each of `shards` new shards, the primary first. It
// evens out the hosts' members, and then their primaries. Nothing if there is no such choice.
std::optional<std::vector<std::vector<std::string>>> place_shards(
    const std::map<std::string, Host>& hosts, size_t shards, size_t copies);

}  // namespace stele::cluster::tool
