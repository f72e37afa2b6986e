// Ways to make one reply out of several servers' replies. Each part is one whole reply, and there
// is at least one. All but kAnySuccess pass on the first error among them.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "common/commands/command.h"
#include "common/resp/output.h"
#include "common/resp/text.h"

namespace stele::proxy {

// It may take what it likes from the parts.
using Merger = std::function<void(std::span<resp::Output* const> parts, resp::Output& output)>;

// For any but kNone and kKeyOrder. `args` are the request's.
Merger merger_for(commands::Merge merge, resp::Args args);
// Element i of the array comes from part `sources[i]`.
Merger merger_in_key_order(std::vector<uint16_t> sources);

// For short replies: `merge` is given a copy of each.
using Parts = std::span<const std::string>;
Merger merger_of_text(std::function<void(Parts parts, resp::Output& output)> merge);

// Passes on a reply to SCAN, with the cursor that `to_client` makes of the server's.
void rewrite_scan_cursor(const std::string& reply,
                         const std::function<uint64_t(uint64_t)>& to_client, resp::Output& output);

}  // namespace stele::proxy
