// Turns a command from a primary's stream into those that have the same effect here. No I/O.
//
// Later versions of Redis and Valkey pass on some writes in words that 7.0 lacks, and a shard takes
// only the part that concerns its slots. A primary passes on only what took effect, so a condition
// can be dropped. What has no exact equal is left as it is, for the engine to refuse.
#pragma once

#include <string_view>
#include <vector>

#include "common/protocol/slots.h"
#include "common/resp/text.h"

namespace stele::server {

using Words = std::vector<std::string_view>;

// The words are those of `args`, or literals. There may be no command.
std::vector<Words> translate(resp::Args args, const protocol::SlotSet& slots);

}  // namespace stele::server
