// Ways to make one reply out of several servers' replies. Each part is one whole reply, and there
// is at least one. All but kAnySuccess pass on the first error among them.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "common/commands/command.h"
#include "common/resp/output.h"

namespace stele::proxy {

using Parts = std::span<const std::string>;

using Merger = std::function<void(Parts parts, resp::Output& output)>;

// For any but kNone and kKeyOrder.
Merger merger_for(commands::Merge merge);

// Element i of the array comes from part `sources[i]`.
void merge_scattered(Parts parts, std::span<const uint16_t> sources, resp::Output& output);

// A client's SCAN cursor is the server's own cursor times the number of servers, plus its position.
void rewrite_scan_cursor(const std::string& reply, size_t shard, size_t shards,
                         resp::Output& output);

}  // namespace stele::proxy
