#include "server/commands/data.h"

#include <array>

namespace stele::server {

void add_data_commands(Registry& registry) {
  add_string_commands(registry);
  add_string_edit_commands(registry);
  add_bitmap_commands(registry);
  add_key_commands(registry);
  add_expiry_commands(registry);
  add_scan_commands(registry);
  add_random_member_commands(registry);
  add_hash_commands(registry);
  add_list_commands(registry);
  add_list_pop_commands(registry);
  add_set_commands(registry);
  add_sorted_set_commands(registry);
  add_sorted_range_commands(registry);
  add_sorted_algebra_commands(registry);
}

std::string_view type_name(Type type) {
  constexpr std::array<std::string_view, 5> kNames = {"string", "hash", "list", "set", "zset"};
  return kNames[static_cast<size_t>(type)];
}

void extend_text(Text& text, size_t bytes) {
  // A std::string doubles, and maxmemory would count all that slack. A long one gets an eighth.
  constexpr size_t kMaxDoubledBytes = size_t{1} << 20;
  if (bytes > text.bytes.capacity() && bytes > kMaxDoubledBytes) {
    std::string roomier;
    roomier.reserve(bytes + text.bytes.size() / 8);
    roomier += text.bytes;
    text.bytes.swap(roomier);
  }
  if (bytes > text.bytes.size()) text.bytes.resize(bytes);
}

}  // namespace stele::server
