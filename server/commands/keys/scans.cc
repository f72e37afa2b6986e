// KEYS and the SCAN family.
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "common/resp/glob.h"
#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"
#include "server/types/hash.h"
#include "server/types/set.h"
#include "server/types/sorted_set.h"

namespace stele::server {
namespace {

struct ScanOptions {
  std::string_view pattern = "*";
  int64_t count = 10;
  std::optional<std::string_view> type;
};

bool fits_scan_pattern(std::string_view pattern, std::string_view name) {
  return pattern == "*" || resp::glob_match(pattern, name);
}

bool read_scan_cursor(Call& call, size_t position, uint64_t& cursor) {
  const std::string text(call.args[position]);
  char* end = nullptr;
  errno = 0;
  cursor = std::strtoull(text.c_str(), &end, 10);
  return (*end == '\0' && errno == 0 && std::isspace(static_cast<unsigned char>(text[0])) == 0) ||
         fail(call, "ERR invalid cursor");
}

bool read_scan_options(Call& call, bool of_keys, ScanOptions& options) {
  for (size_t i = of_keys ? 2 : 3; i < call.args.size(); i += 2) {
    if (is_option(call, i, "count", 1)) {
      if (!read_integer(call, i + 1, options.count)) return false;
      if (options.count < 1) return fail(call, errors::kSyntax);
    } else if (is_option(call, i, "match", 1)) {
      options.pattern = call.args[i + 1];
    } else if (of_keys && is_option(call, i, "type", 1)) {
      options.type = call.args[i + 1];
    } else {
      return fail(call, errors::kSyntax);
    }
  }
  return true;
}

void write_scan_reply(Call& call, uint64_t cursor, BufferedElements& found) {
  call.reply.array(2);
  call.reply.bulk(Digits(static_cast<int64_t>(cursor)).view());
  found.write_array(call.reply);
}

void keys_command(Call& call) {
  constexpr size_t kKeysPerSignOfLife = 65536;
  BufferedElements found;
  size_t seen = 0;
  call.store.database(call.db()).index.for_each([&](const Entry& entry) {
    if (++seen % kKeysPerSignOfLife == 0) call.engine.host().keep_alive();
    if (!call.store.expired(entry) && fits_scan_pattern(call.args[1], entry.key()) &&
        call.store.owns(entry.key())) {
      found.add(entry.key());
    }
  });
  found.write_array(call.reply);
}

void scan_command(Call& call) {
  // Buckets may hold only expired keys, so the work of one call has a bound of its own.
  constexpr int64_t kMaxBucketsPerKey = 10;
  uint64_t cursor = 0;
  ScanOptions options;
  if (!read_scan_cursor(call, 1, cursor) || !read_scan_options(call, true, options)) return;
  std::vector<const Entry*> entries;
  int64_t buckets = 0;
  do {
    cursor = call.store.scan(call.db(), cursor, entries);
  } while (cursor != 0 && std::ssize(entries) < options.count &&
           ++buckets / kMaxBucketsPerKey < options.count);

  BufferedElements found;
  for (const Entry* entry : entries) {
    if (!fits_scan_pattern(options.pattern, entry->key())) continue;
    // Redis looks each key up to learn its type, and counts that as a hit.
    if (options.type) ++call.store.stats().hits;
    if (!options.type || resp::is_word(*options.type, protocol::type_name(entry->type()))) {
      found.add(entry->key());
    }
  }
  write_scan_reply(call, cursor, found);
}

void gather_scanned(const Set&, std::string_view member, std::string_view pattern,
                    BufferedElements& found) {
  if (fits_scan_pattern(pattern, member)) found.add(member);
}

void gather_scanned(const HashView&, Field field, std::string_view pattern,
                    BufferedElements& found) {
  if (!fits_scan_pattern(pattern, field.name)) return;
  found.add(field.name);
  found.add(field.value);
}

// A score is a string here even in RESP3, and in a small set a whole one never has an exponent.
void gather_scanned(const SortedSet& set, Scored member, std::string_view pattern,
                    BufferedElements& found) {
  if (!fits_scan_pattern(pattern, member.name)) return;
  found.add(member.name);
  if (set.small() && std::abs(member.score) <= 0x1p62 && member.score == std::trunc(member.score)) {
    return found.add(Digits(static_cast<int64_t>(member.score)).view());
  }
  char text[32];
  found.add(
      {text,
       std::to_chars(text, std::end(text), member.score, std::chars_format::general, 17).ptr});
}

// Each server orders members by a seed of its own, and in a cluster a key may change servers in the
// middle of a scan. So a cursor's high bits say whose it is, and another's starts over. They stay
// within the 53 that a double holds.
class CursorMark {
 public:
  explicit CursorMark(const Call& call)
      : mark_(call.engine.shard_gate() != nullptr ? hash_bytes("cursor") % kMarks + 1 : 0) {}

  uint64_t own(uint64_t given) const {
    if (mark_ == 0) return given;
    return given >> kShift == mark_ ? given - (mark_ << kShift) : 0;
  }
  uint64_t marked(uint64_t cursor) const { return cursor == 0 ? 0 : cursor | mark_ << kShift; }

 private:
  static constexpr int kShift = 33;
  static constexpr uint64_t kMarks = (1 << 20) - 1;

  uint64_t mark_;
};

template <typename T>
void scan_members(Call& call) {
  uint64_t cursor = 0;
  if (!read_scan_cursor(call, 2, cursor)) return;
  const auto collection = find_to_read<T>(call);
  if (!collection) return;
  BufferedElements found;
  if (collection->empty()) return write_scan_reply(call, 0, found);
  ScanOptions options;
  if (!read_scan_options(call, false, options)) return;
  const CursorMark mark(call);
  cursor = mark.own(cursor);
  int64_t seen = 0;
  const auto gather = [&](auto member) {
    gather_scanned(*collection, member, options.pattern, found);
    ++seen;
  };
  do {
    if constexpr (T::kType == Type::kHash) {
      cursor = collection->scan(cursor, gather, options.count);
    } else {
      cursor = collection->scan(cursor, gather);
    }
  } while (cursor != 0 && seen < options.count);
  write_scan_reply(call, mark.marked(cursor), found);
}

}  // namespace

void add_scan_commands(Registry& registry) {
  registry.add("keys", keys_command);
  registry.add("scan", scan_command);
  registry.add("hscan", scan_members<Hash>);
  registry.add("sscan", scan_members<Set>);
  registry.add("zscan", scan_members<SortedSet>);
}

}  // namespace stele::server
