// Finds the keys among a request's arguments.
#include "common/commands/table.h"

namespace stele::commands {
namespace {

bool add_counted_keys(const Command& command, resp::Args args, std::vector<size_t>& positions) {
  const int at = command.keys.count_at;
  const auto count = at < std::ssize(args) ? resp::parse_integer(args[at]) : std::nullopt;
  const int64_t fewest = command.has(kNoMandatoryKeys) ? 0 : 1;
  if (!count || *count < fewest || *count >= std::ssize(args) - at) return false;
  for (int64_t i = 1; i <= *count; ++i) positions.push_back(at + i);
  return true;
}

// A group or a consumer may be named "streams", so the options are followed from the start.
bool add_stream_keys(resp::Args args, std::vector<size_t>& positions) {
  size_t i = 1;
  for (; i < args.size() && !resp::is_word(args[i], "streams"); ++i) {
    if (resp::is_word(args[i], "group")) {
      i += 2;
    } else if (resp::is_word(args[i], "block") || resp::is_word(args[i], "count")) {
      ++i;
    } else if (!resp::is_word(args[i], "noack")) {
      return false;
    }
  }
  if (i + 1 >= args.size() || (args.size() - i - 1) % 2 != 0) return false;
  for (size_t n = 1; n <= (args.size() - i - 1) / 2; ++n) positions.push_back(i + n);
  return true;
}

// Of several destinations the last counts, here and in the next.
void add_sort_destination(resp::Args args, std::vector<size_t>& positions) {
  size_t destination = 0;
  for (size_t i = 2; i + 1 < args.size(); ++i) {
    if (resp::is_word(args[i], "store")) {
      destination = ++i;
    } else if (resp::is_word(args[i], "limit")) {
      i += 2;
    } else if (resp::is_word(args[i], "by") || resp::is_word(args[i], "get")) {
      ++i;
    }
  }
  if (destination != 0) positions.push_back(destination);
}

void add_geo_destination(resp::Args args, std::vector<size_t>& positions) {
  constexpr size_t kFirstOption = 5;
  size_t destination = 0;
  for (size_t i = kFirstOption; i + 1 < args.size(); ++i) {
    if (resp::is_word(args[i], "store") || resp::is_word(args[i], "storedist")) destination = ++i;
  }
  if (destination != 0) positions.push_back(destination);
}

}  // namespace

bool find_keys(const Command& command, resp::Args args, std::vector<size_t>& positions) {
  positions.clear();
  const KeySpec& spec = command.keys;
  // Shard channels are placed like keys in a Redis Cluster, but are none.
  if (spec.first != 0 && !command.has(kPubSub)) {
    const int64_t size = std::ssize(args);
    const int64_t last = spec.last < 0 ? size + spec.last : spec.last;
    for (int64_t i = spec.first; i <= last && i < size; i += spec.step) positions.push_back(i);
  }
  if (!spec.movable()) return true;

  if (spec.keyword == KeyWord::kSortStore) add_sort_destination(args, positions);
  if (spec.keyword == KeyWord::kGeoStore) add_geo_destination(args, positions);
  if (spec.keyword == KeyWord::kStreams) return add_stream_keys(args, positions);
  if (spec.count_at == 0 || add_counted_keys(command, args, positions)) return true;
  positions.clear();
  return false;
}

}  // namespace stele::commands
