// HRANDFIELD, SRANDMEMBER and ZRANDMEMBER.
#include <algorithm>
#include <string>
#include <type_traits>
#include <unordered_set>
#include <vector>

#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"
#include "server/engine/engine.h"
#include "server/types/hash.h"
#include "server/types/set.h"
#include "server/types/sorted_set.h"

namespace stele::server {
namespace {

std::string_view picked_name(const std::string& member) { return member; }
std::string_view picked_name(Field field) { return field.name; }
std::string_view picked_name(Scored member) { return member.name; }

template <typename Pick>
void write_pick(resp::Writer reply, const Pick& pick, bool paired) {
  begin_member(reply, paired);
  reply.bulk(picked_name(pick));
  if (!paired) return;
  if constexpr (std::is_same_v<Pick, Field>) reply.bulk(pick.value);
  if constexpr (std::is_same_v<Pick, Scored>) reply.real(pick.score);
}

// From a third of the members on, listing them all is quicker than picking one by one.
template <typename T>
auto list_if_worthwhile(const T& collection, size_t count) {
  std::vector<decltype(collection.random(std::declval<Random&>()))> all;
  if (count > collection.size() / 3) {
    all.reserve(collection.size());
    scan_all(collection, [&](auto member) { all.emplace_back(member); });
  }
  return all;
}

template <typename T>
void write_distinct_picks(Call& call, const T& collection, size_t count, bool paired) {
  Random& random = call.store.random();
  count = std::min(count, collection.size());
  begin_members(call.reply, count, paired);
  if (auto all = list_if_worthwhile(collection, count); !all.empty()) {
    for (size_t i = 0; i < count; ++i) {
      if (count < all.size()) std::swap(all[i], all[i + random.below(all.size() - i)]);
      write_pick(call.reply, all[i], paired);
    }
    return;
  }
  for (std::unordered_set<std::string> taken; taken.size() < count;) {
    const auto pick = collection.random(random);
    if (taken.emplace(picked_name(pick)).second) write_pick(call.reply, pick, paired);
  }
}

// A short request can ask for a reply of any size. Redis writes until it has to close the
// connection; here the reply is made aside, so one that is too long costs the client only an error.
template <typename T>
void write_repeating_picks(Call& call, const T& collection, size_t count, bool paired) {
  constexpr size_t kShortestPickBytes = std::string_view("$0\r\n\r\n").size();
  constexpr std::string_view kError =
      "ERR value is out of range: the reply would exceed client-output-buffer-limit";
  uint64_t max_bytes = call.engine.config().connections.normal_output.hard_bytes;
  if (max_bytes == 0) max_bytes = connection::Config().normal_output.hard_bytes;
  if (count > max_bytes / kShortestPickBytes) return call.reply.error(kError);

  Random& random = call.store.random();
  const auto all = list_if_worthwhile(collection, count);
  resp::Output picks;
  const resp::Writer writer(picks, call.reply.protocol());
  begin_members(writer, count, paired);
  for (size_t i = 0; i < count; ++i) {
    if (all.empty()) {
      write_pick(writer, collection.random(random), paired);
    } else {
      write_pick(writer, all[random.below(all.size())], paired);
    }
    if (picks.size() > max_bytes) return call.reply.error(kError);
  }
  call.reply.output().splice(picks);
}

// `pair_option` is WITHVALUES or WITHSCORES, or empty if the type has neither.
template <typename T>
void pick_members(Call& call, std::string_view pair_option) {
  const bool counted = call.args.size() > 2;
  const bool paired = call.args.size() > 3;
  int64_t count = 0;
  if (paired && pair_option.empty()) return call.reply.error(errors::kSyntax);
  if (counted && !read_between(call, 2, -INT64_MAX, INT64_MAX, count)) return;
  if (paired && (call.args.size() > 4 || !is_option(call, 3, pair_option))) {
    return call.reply.error(errors::kSyntax);
  }
  if (paired && std::abs(count) > INT64_MAX / 2) {
    return call.reply.error("ERR value is out of range");
  }

  const auto collection = find_to_read<T>(call);
  if (!collection) return;
  if (collection->empty()) return counted ? call.reply.array(0) : call.reply.null();
  if (!counted) return write_pick(call.reply, collection->random(call.store.random()), false);
  if (count < 0) return write_repeating_picks(call, *collection, -count, paired);
  write_distinct_picks(call, *collection, count, paired);
}

}  // namespace

void add_random_member_commands(Registry& registry) {
  registry.add("hrandfield", [](Call& call) { pick_members<Hash>(call, "withvalues"); });
  registry.add("srandmember", [](Call& call) { pick_members<Set>(call, {}); });
  registry.add("zrandmember", [](Call& call) { pick_members<SortedSet>(call, "withscores"); });
}

}  // namespace stele::server
