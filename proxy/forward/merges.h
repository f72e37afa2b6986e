// Ways to make one reply out of several servers' replies. Each part is one whole reply, and there
// is at least one. Unless it says otherwise, a merge passes on the first error among them.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "common/resp/output.h"

namespace stele::proxy {

using Parts = std::span<const std::string>;

// The first part.
void merge_agreeing(Parts parts, resp::Output& output);
void merge_sum(Parts parts, resp::Output& output);
// One array with the elements of all.
void merge_arrays(Parts parts, resp::Output& output);
// Arrays of 0 and 1, element by element.
void merge_all_true(Parts parts, resp::Output& output);
// An error only if all are.
void merge_any_success(Parts parts, resp::Output& output);
// One of the parts that is not null.
void merge_any_key(Parts parts, resp::Output& output);

// Element i of the array comes from part `sources[i]`.
void merge_scattered(Parts parts, std::span<const uint16_t> sources, resp::Output& output);

// A client's SCAN cursor is the server's own cursor times the number of servers, plus its position.
void rewrite_scan_cursor(const std::string& reply, size_t shard, size_t shards,
                         resp::Output& output);

}  // namespace stele::proxy
