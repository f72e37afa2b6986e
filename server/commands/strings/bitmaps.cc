// Strings as arrays of bits. Bit zero is the highest of the first byte.
#include <bit>
#include <cstring>
#include <functional>
#include <vector>

#include "common/base/ranks.h"
#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"

namespace stele::server {
namespace {

constexpr int bit_mask_at(size_t bit) { return 0x80 >> (bit % 8); }

// Zero past the end.
bool bit_of_string(const StringValue& value, size_t bit) {
  if (bit / 8 >= value.size()) return false;
  std::string scratch;
  return (value.flat(scratch, bit / 8, 1)[0] & bit_mask_at(bit)) != 0;
}

uint64_t load_bitmap_word(const char* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

size_t count_ones(const StringValue& value, Ranks bits) {
  size_t ones = 0;
  size_t first = bits.first;
  size_t end = bits.end();
  while (first < end && first % 8 != 0) ones += bit_of_string(value, first++) ? 1 : 0;
  while (first < end && end % 8 != 0) ones += bit_of_string(value, --end) ? 1 : 0;
  value.for_each_piece(first / 8, (end - first) / 8, [&](std::string_view piece, auto*) {
    for (; piece.size() >= 8; piece.remove_prefix(8)) {
      ones += std::popcount(load_bitmap_word(piece.data()));
    }
    for (const char byte : piece) ones += std::popcount(static_cast<uint8_t>(byte));
  });
  return ones;
}

// The end of the range if there is no such bit.
size_t find_first_bit(const StringValue& value, Ranks bits, bool wanted) {
  size_t bit = bits.first;
  for (; bit < bits.end() && bit % 8 != 0; ++bit) {
    if (bit_of_string(value, bit) == wanted) return bit;
  }
  const uint64_t unwanted = wanted ? 0 : ~uint64_t{0};
  bool near = false;
  value.for_each_piece(bit / 8, (bits.end() - bit) / 8, [&](std::string_view piece, auto*) {
    if (near) return;
    size_t i = 0;
    while (i + 8 <= piece.size() && load_bitmap_word(piece.data() + i) == unwanted) i += 8;
    while (i < piece.size() && piece[i] == static_cast<char>(unwanted)) ++i;
    bit += 8 * i;
    near = i < piece.size();
  });
  while (bit < bits.end() && bit_of_string(value, bit) != wanted) ++bit;
  return bit;
}

bool read_bit_offset(Call& call, size_t& bit) {
  constexpr std::string_view kError = "ERR bit offset is not an integer or out of range";
  int64_t offset = 0;
  if (!read_at_least(call, 2, 0, kError, offset)) return false;
  bit = offset;
  return bit / 8 < max_string_bytes(call) || fail(call, kError);
}

// The optional BYTE or BIT, as the number of bits that a range's positions count in.
bool read_range_unit(Call& call, size_t position, size_t& unit_bits) {
  unit_bits = is_option(call, position, "bit") ? 1 : 8;
  return position >= call.args.size() || unit_bits == 1 || is_option(call, position, "byte") ||
         fail(call, errors::kSyntax);
}

Ranks bits_between(int64_t start, int64_t stop, size_t unit_bits, const StringValue& value) {
  const Ranks units = Ranks::of_string(start, stop, value.size() * 8 / unit_bits);
  return {units.first * unit_bits, units.count * unit_bits};
}

void getbit_command(Call& call) {
  size_t bit = 0;
  const Entry* entry = nullptr;
  if (!read_bit_offset(call, bit) || !find_string(call, 1, Lookup::kRead, entry)) return;
  call.reply.integer(entry != nullptr && bit_of_string(call.store.string(*entry), bit) ? 1 : 0);
}

void setbit_command(Call& call) {
  size_t bit = 0;
  if (!read_bit_offset(call, bit)) return;
  const bool wanted = call.args[3] == "1";
  if (!wanted && call.args[3] != "0") {
    return call.reply.error("ERR bit is not an integer or out of range");
  }
  const Entry* entry = nullptr;
  if (!find_string(call, 1, Lookup::kWrite, entry)) return;
  const bool within = entry != nullptr && bit / 8 < call.store.string(*entry).size();
  const bool was = within && bit_of_string(call.store.string(*entry), bit);
  call.reply.integer(was ? 1 : 0);
  if (within && was == wanted) return;
  {
    const auto text = call.store.edit<Text>(call.key(1), call.args);
    extend_text(*text, bit / 8 + 1);
    if (was != wanted) text->bytes[bit / 8] ^= static_cast<char>(bit_mask_at(bit));
  }
  call.notify(Event::kString, "setbit", call.key(1));
}

void bitcount_command(Call& call) {
  const Entry* entry = nullptr;
  if (!find_string(call, 1, Lookup::kRead, entry)) return;
  if (entry == nullptr) return call.reply.integer(0);
  if (call.args.size() == 3 || call.args.size() > 5) return call.reply.error(errors::kSyntax);
  int64_t start = 0;
  int64_t stop = -1;
  size_t unit_bits = 0;
  if (call.args.size() > 2) {
    if (!read_integer(call, 2, start) || !read_integer(call, 3, stop)) return;
    if (start < 0 && start > stop) return call.reply.integer(0);
  }
  if (!read_range_unit(call, 4, unit_bits)) return;
  const StringValue value = call.store.string(*entry);
  write_count(call, count_ones(value, bits_between(start, stop, unit_bits, value)));
}

void bitpos_command(Call& call) {
  int64_t wanted = 0;
  const Entry* entry = nullptr;
  if (!read_integer(call, 2, wanted)) return;
  if (wanted != 0 && wanted != 1) return call.reply.error("ERR The bit argument must be 1 or 0.");
  if (!find_string(call, 1, Lookup::kRead, entry)) return;
  if (entry == nullptr) return call.reply.integer(wanted == 1 ? -1 : 0);
  if (call.args.size() > 6) return call.reply.error(errors::kSyntax);
  int64_t start = 0;
  int64_t stop = -1;
  size_t unit_bits = 0;
  const bool bounded = call.args.size() > 4;
  if (call.args.size() > 3 && !read_integer(call, 3, start)) return;
  if (!read_range_unit(call, 5, unit_bits) || (bounded && !read_integer(call, 4, stop))) return;

  const StringValue value = call.store.string(*entry);
  const Ranks bits = bits_between(start, stop, unit_bits, value);
  const size_t found = find_first_bit(value, bits, wanted == 1);
  // With no end given, the string counts as padded with zeros.
  const bool padded = wanted == 0 && !bounded && bits.count > 0;
  call.reply.integer(found < bits.end() || padded ? static_cast<int64_t>(found) : -1);
}

// A source that is shorter than the result counts as padded with zeros.
template <typename Operation>
void combine_bitmaps(std::string& result, const StringValue* source) {
  const Operation operation;
  char* at = result.data();
  const auto combine = [&](std::string_view piece, Shared*) {
    for (; piece.size() >= 8; piece.remove_prefix(8), at += 8) {
      const uint64_t word = operation(load_bitmap_word(at), load_bitmap_word(piece.data()));
      std::memcpy(at, &word, sizeof word);
    }
    for (const char byte : piece) {
      *at = static_cast<char>(operation(*at, byte));
      ++at;
    }
  };
  if (source != nullptr) source->for_each_piece(0, source->size(), combine);
  if (operation(1, 0) == 0) std::fill(at, result.data() + result.size(), '\0');
}

void bitop_command(Call& call) {
  const bool is_and = is_option(call, 1, "and");
  const bool is_or = is_option(call, 1, "or");
  const bool is_not = is_option(call, 1, "not");
  if (!is_and && !is_or && !is_not && !is_option(call, 1, "xor")) {
    return call.reply.error(errors::kSyntax);
  }
  if (is_not && call.args.size() != 4) {
    return call.reply.error("ERR BITOP NOT must be called with a single source key.");
  }
  std::vector<std::optional<StringValue>> sources;
  size_t bytes = 0;
  for (size_t i = 3; i < call.args.size(); ++i) {
    const Entry* entry = nullptr;
    if (!find_string(call, i, Lookup::kRead, entry)) return;
    auto& source = sources.emplace_back();
    if (entry != nullptr) bytes = std::max(bytes, source.emplace(call.store.string(*entry)).size());
  }

  // NOT is XOR with ones.
  std::string result(bytes, is_and || is_not ? '\xff' : '\0');
  const auto combine = is_and  ? combine_bitmaps<std::bit_and<>>
                       : is_or ? combine_bitmaps<std::bit_or<>>
                               : combine_bitmaps<std::bit_xor<>>;
  for (const auto& source : sources) combine(result, source ? &*source : nullptr);
  if (result.empty()) {
    delete_key(call, call.key(2));
  } else {
    call.store.set(call.key(2), result);
    call.notify(Event::kString, "set", call.key(2));
  }
  write_count(call, bytes);
}

}  // namespace

void add_bitmap_commands(Registry& registry) {
  registry.add("getbit", getbit_command);
  registry.add("setbit", setbit_command);
  registry.add("bitcount", bitcount_command);
  registry.add("bitpos", bitpos_command);
  registry.add("bitop", bitop_command);
}

}  // namespace stele::server
