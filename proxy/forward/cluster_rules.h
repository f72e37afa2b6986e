// What a Redis Cluster refuses and a standalone Redis allows.
#pragma once

#include <string>
#include <string_view>

#include "proxy/forward/request.h"

namespace stele::proxy {

inline constexpr std::string_view kCrossSlotError =
    "CROSSSLOT Keys in request don't hash to the same slot";

// The error for a request with a right number of arguments; empty if a cluster would run it.
std::string_view cluster_refusal(const commands::Command& command, resp::Args args);

// The error for a runnable request whose keys are on several shards; empty if it can be split.
std::string_view splitting_error(const Request& request);

// The error for a request that is not runnable, which under cluster-emulation may be one of those.
std::string refusal_of(const Request& request);

}  // namespace stele::proxy
