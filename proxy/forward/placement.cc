#include "proxy/forward/placement.h"

#include <cassert>

#include "common/commands/table.h"

namespace stele::proxy {

Placement Placement::of(const Request& request, const protocol::SlotMap& slots,
                        std::vector<size_t>& key_positions) {
  assert(request.runnable);
  Placement placement;
  const auto include = [&](uint16_t slot) {
    const int owner = slots.owner(slot);
    placement.include(owner < 0 ? Placement{Kind::kUnserved, 0, slot} : at(owner));
  };
  if (request.command->routing.has(commands::kToSubscribers)) include(0);
  if (request.is("spublish")) include(protocol::slot_of(request.args[1]));
  // With a malformed key count it goes anywhere, for the error.
  if (commands::find_keys(*request.command, request.args, key_positions)) {
    for (const size_t position : key_positions) include(protocol::slot_of(request.args[position]));
  }
  return placement;
}

void Placement::include(const Placement& other) {
  if (other.kind == Kind::kUnserved || kind == Kind::kAnywhere) {
    *this = other;
  } else if (kind == Kind::kOneShard && other.kind != Kind::kAnywhere &&
             (other.kind == Kind::kSeveralShards || other.shard != shard)) {
    kind = Kind::kSeveralShards;
  }
}

}  // namespace stele::proxy
