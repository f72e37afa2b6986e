// Redis Cluster's mapping of keys to slots.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stele::protocol {

inline constexpr size_t kSlotCount = 16384;
using SlotSet = std::bitset<kSlotCount>;

// CRC16 of the key, or of its {hash tag}.
uint16_t slot_of(std::string_view key);

// The one slot of all keys that a glob pattern can match, if its text shows that there is one.
std::optional<uint16_t> slot_of_pattern(std::string_view pattern);

// Ranges such as "0-5460" or "0-99,200,300-399".
std::optional<SlotSet> parse_slots(std::string_view text);
std::string format_slots(const SlotSet& slots);

}  // namespace stele::protocol
