// Where a command's keys are. No I/O.
#pragma once

#include <vector>

#include "common/protocol/slot_map.h"
#include "proxy/forward/request.h"

namespace stele::proxy {

struct Placement {
  enum class Kind { kAnywhere, kOneShard, kSeveralShards, kUnserved };

  static Placement at(size_t shard) { return {Kind::kOneShard, shard}; }
  // The request is runnable. `key_positions` is set to those of its keys among its arguments.
  static Placement of(const Request& request, const protocol::SlotMap& slots,
                      std::vector<size_t>& key_positions);

  // Makes it that of both together.
  void include(const Placement& other);

  Kind kind = Kind::kAnywhere;
  size_t shard = 0;
  uint16_t slot = 0;  // for kUnserved
};

}  // namespace stele::proxy
