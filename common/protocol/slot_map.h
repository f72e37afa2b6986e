// Which server holds a key. The servers say what they own; nothing here decides it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/protocol/slots.h"
#include "common/protocol/topology.h"

namespace stele::protocol {

class SlotMap {
 public:
  // Slots that no server is known to own, and those that several claim, are served by none.
  static constexpr int kNobody = -1;
  static constexpr int kContested = -2;

  explicit SlotMap(size_t servers);

  // Returns whether that changed anything.
  bool claim(size_t server, const SlotSet& slots);
  // Replaces all claims by those of a cluster's shards, which are then the servers.
  void assign(const Topology& topology);

  // A lone server is given every key, and refuses those that it does not own.
  int owner(uint16_t slot) const { return claims_.size() == 1 ? 0 : owners_[slot]; }
  int owner(std::string_view key) const { return claims_.size() == 1 ? 0 : owners_[slot_of(key)]; }
  // A server that has not yet said what it owns.
  std::optional<size_t> unheard() const;
  // The slots whose owner is kNobody or kContested.
  SlotSet slots_of(int owner) const;

 private:
  void find_owners();

  std::vector<std::optional<SlotSet>> claims_;
  std::vector<int16_t> owners_;
};

}  // namespace stele::protocol
