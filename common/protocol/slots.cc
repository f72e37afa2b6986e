#include "common/protocol/slots.h"

#include <array>
#include <charconv>

namespace stele::protocol {
namespace {

// CRC-16/XMODEM: polynomial 0x1021, no reflection, starting from zero.
constexpr std::array<uint16_t, 256> kCrcTable = [] {
  std::array<uint16_t, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    unsigned crc = byte << 8;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1) ^ ((crc & 0x8000) != 0 ? 0x1021 : 0);
    table[byte] = static_cast<uint16_t>(crc);
  }
  return table;
}();

std::string_view hashed_part(std::string_view key) {
  const size_t open = key.find('{');
  if (open == std::string_view::npos) return key;
  const size_t close = key.find('}', open);
  if (close == std::string_view::npos || close == open + 1) return key;
  return key.substr(open + 1, close - open - 1);
}

std::optional<size_t> parse_slot(std::string_view text) {
  size_t slot = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), slot);
  if (error != std::errc() || end != text.end() || slot >= kSlotCount) return std::nullopt;
  return slot;
}

}  // namespace

uint16_t slot_of(std::string_view key) {
  uint16_t crc = 0;
  for (const char c : hashed_part(key)) {
    crc = static_cast<uint16_t>(crc << 8) ^ kCrcTable[(crc >> 8) ^ static_cast<uint8_t>(c)];
  }
  return crc % kSlotCount;
}

std::optional<uint16_t> slot_of_pattern(std::string_view pattern) {
  // A wildcard before the end of the tag could match a brace, and so make another tag.
  const std::string_view literal = pattern.substr(0, pattern.find_first_of("*?[\\"));
  const bool has_tag = hashed_part(literal).size() != literal.size();
  if (!has_tag && literal.size() != pattern.size()) return std::nullopt;
  return slot_of(literal);
}

std::optional<SlotSet> parse_slots(std::string_view text) {
  SlotSet slots;
  while (true) {
    const std::string_view range = text.substr(0, text.find(','));
    const size_t dash = range.find('-');
    const auto first = parse_slot(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_slot(range.substr(dash + 1));
    if (!first || !last || *first > *last) return std::nullopt;
    slots |= SlotSet().set() >> (kSlotCount - 1 - (*last - *first)) << *first;
    if (range.size() == text.size()) return slots;
    text.remove_prefix(range.size() + 1);
  }
}

std::string format_slots(const SlotSet& slots) {
  std::string text;
  for (size_t slot = 0; slot < kSlotCount; ++slot) {
    if (!slots[slot]) continue;
    const size_t first = slot;
    while (slot + 1 < kSlotCount && slots[slot + 1]) ++slot;
    if (!text.empty()) text += ',';
    text += std::to_string(first);
    if (slot != first) text.append("-").append(std::to_string(slot));
  }
  return text;
}

}  // namespace stele::protocol
