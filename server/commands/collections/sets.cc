// Commands on sets. SSCAN and SRANDMEMBER are with their kin.
#include <algorithm>
#include <vector>

#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/registry.h"
#include "server/types/set.h"

namespace stele::server {
namespace {

using SetOperands = std::vector<const Set*>;

void write_whole_set(Call& call, const Set& set) {
  call.reply.set(set.size());
  scan_all(set, [&](std::string_view member) { call.reply.bulk(member); });
}

// `kChange` is Set::insert or Set::erase.
template <bool (Set::*kChange)(std::string_view)>
void change_set_members(Call& call) {
  const Set* held = find_to_write<Set>(call);
  if (held == nullptr) return;
  if (held->empty() && kChange == &Set::erase) return call.reply.integer(0);
  size_t changed = 0;
  {
    auto set = call.store.edit<Set>(call.key(1), call.args);
    for (const std::string_view member : call.args.subspan(2)) {
      if (((*set).*kChange)(member)) ++changed;
    }
    if (changed == 0) set.unchanged();
  }
  write_count(call, changed);
  if (changed == 0) return;
  kChange == &Set::erase ? call.notify_taken(Event::kSet, "srem", call.key(1))
                         : call.notify(Event::kSet, "sadd", call.key(1));
}

void smove_command(Call& call) {
  const std::string_view member = call.args[3];
  const Set* source = find_to_write<Set>(call);
  if (source == nullptr) return;
  if (source->empty()) return call.reply.integer(0);
  const Set* target = find_to_write<Set>(call, 2);
  if (target == nullptr) return;
  if (!source->contains(member)) return call.reply.integer(0);
  if (source != target) {
    call.store.edit<Set>(call.key(1), {"SREM", call.args[1], member})->erase(member);
    call.notify_taken(Event::kSet, "srem", call.key(1));
    if (!target->contains(member)) {
      call.store.edit<Set>(call.key(2), {"SADD", call.args[2], member})->insert(member);
      call.notify(Event::kSet, "sadd", call.key(2));
    }
  }
  call.reply.integer(1);
}

void spop_command(Call& call) {
  if (call.args.size() > 3) return call.reply.error(errors::kSyntax);
  const bool counted = call.args.size() == 3;
  int64_t count = 1;
  if (counted && !read_at_least(call, 2, 0, errors::kNotPositive, count)) return;
  const Set* held = find_to_write<Set>(call);
  if (held == nullptr) return;
  if (held->empty() || count == 0) return counted ? call.reply.set(0) : call.reply.null();
  if (counted && static_cast<size_t>(count) >= held->size()) {
    ++call.store.stats().hits;  // Redis counts this case as a read too
    write_whole_set(call, *held);
    call.store.erase(call.key(1));
  } else {
    if (counted) call.reply.set(count);
    auto set = call.store.edit<Set>(call.key(1));
    for (int64_t i = 0; i < count; ++i) {
      const std::string member = set->random(call.store.random());
      set->erase(member);
      set.describe({"SREM", call.args[1], member});
      call.reply.bulk(member);
    }
    // Redis makes a new set of what is left, when that is so little.
    if (set->size() <= static_cast<size_t>(count) / 5) set->become_sorted_if_it_fits();
  }
  call.notify_taken(Event::kSet, "spop", call.key(1));
}

void scard_command(Call& call) {
  if (const Set* set = find_to_read<Set>(call)) write_count(call, set->size());
}

void smembers_command(Call& call) {
  if (const Set* set = find_to_read<Set>(call)) write_whole_set(call, *set);
}

template <bool kSeveral>
void sismember_command(Call& call) {
  const Set* set = find_to_read<Set>(call);
  if (set == nullptr) return;
  if (kSeveral) call.reply.array(call.args.size() - 2);
  for (const std::string_view member : call.args.subspan(2)) {
    call.reply.integer(set->contains(member) ? 1 : 0);
  }
}

bool find_set_operands(Call& call, size_t first, size_t end, SetOperands& sets) {
  for (size_t i = first; i < end; ++i) {
    if (sets.emplace_back(find_to_read<Set>(call, i)) == nullptr) return false;
  }
  return true;
}

// Calls `visit(std::string_view)` for up to `limit` members that all the sets have.
template <typename Visit>
void intersect_sets(SetOperands& sets, size_t limit, Visit visit) {
  std::sort(sets.begin(), sets.end(),
            [](const Set* a, const Set* b) { return a->size() < b->size(); });
  uint64_t cursor = 0;
  do {
    cursor = sets[0]->scan(cursor, [&](std::string_view member) {
      const auto has_it = [member](const Set* set) { return set->contains(member); };
      if (limit == 0 || !std::all_of(sets.begin() + 1, sets.end(), has_it)) return;
      visit(member);
      --limit;
    });
  } while (cursor != 0 && limit > 0);
}

void set_intersection(SetOperands& sets, Set& result) {
  intersect_sets(sets, SIZE_MAX, [&](std::string_view member) { result.insert(member); });
}

void set_union(SetOperands& sets, Set& result) {
  for (const Set* set : sets) {
    scan_all(*set, [&](std::string_view member) { result.insert(member); });
  }
}

// Either probes the others for each member of the first, or takes their members out of a copy of
// it. The choice is Redis's, since it shows: a copy that has held a string is no longer sorted.
void set_difference(SetOperands& sets, Set& result) {
  const Set& first = *sets[0];
  if (first.empty()) return;
  std::erase_if(sets, [](const Set* set) { return set->empty(); });
  size_t members = 0;
  for (const Set* set : sets) members += set->size();
  const bool probes = first.size() * sets.size() / 2 <= members;
  const auto unprobed = probes ? sets.end() : sets.begin() + 1;
  scan_all(first, [&](std::string_view member) {
    const auto has_it = [member](const Set* set) { return set->contains(member); };
    if (std::none_of(sets.begin() + 1, unprobed, has_it)) result.insert(member);
  });
  for (auto set = unprobed; set != sets.end() && !result.empty(); ++set) {
    scan_all(**set, [&](std::string_view member) { result.erase(member); });
  }
}

template <void (*kCombine)(SetOperands&, Set&)>
void combine_sets(Call& call) {
  const bool stores = call.command.has(commands::kWrite);
  SetOperands sets;
  if (!find_set_operands(call, stores ? 2 : 1, call.args.size(), sets)) return;
  auto result = std::make_unique<Set>();
  kCombine(sets, *result);
  stores ? store_result(call, std::move(result), Event::kSet) : write_whole_set(call, *result);
}

void sinter_command(Call& call) {
  SetOperands sets;
  if (!find_set_operands(call, 1, call.args.size(), sets)) return;
  BufferedElements common;
  intersect_sets(sets, SIZE_MAX, [&](std::string_view member) { common.add(member); });
  common.write_set(call.reply);
}

void sintercard_command(Call& call) {
  int64_t key_count = 0;
  if (!read_at_least(call, 1, 1, errors::kNoKeys, key_count)) return;
  const size_t keys_end = 2 + static_cast<size_t>(key_count);
  if (keys_end > call.args.size()) {
    return call.reply.error("ERR Number of keys can't be greater than number of args");
  }
  int64_t limit = 0;
  for (size_t i = keys_end; i < call.args.size(); i += 2) {
    if (!is_option(call, i, "limit", 1)) return call.reply.error(errors::kSyntax);
    if (!read_at_least(call, i + 1, 0, errors::kNegativeLimit, limit)) return;
  }
  SetOperands sets;
  if (!find_set_operands(call, 2, keys_end, sets)) return;
  size_t common = 0;
  intersect_sets(sets, limit == 0 ? SIZE_MAX : limit, [&](std::string_view) { ++common; });
  write_count(call, common);
}

}  // namespace

void add_set_commands(Registry& registry) {
  registry.add("sadd", change_set_members<&Set::insert>);
  registry.add("srem", change_set_members<&Set::erase>);
  registry.add("smove", smove_command);
  registry.add("spop", spop_command);
  registry.add("scard", scard_command);
  registry.add("smembers", smembers_command);
  registry.add("sismember", sismember_command<false>);
  registry.add("smismember", sismember_command<true>);
  registry.add("sinter", sinter_command);
  registry.add("sintercard", sintercard_command);
  registry.add("sinterstore", combine_sets<set_intersection>);
  registry.add("sunion", combine_sets<set_union>);
  registry.add("sunionstore", combine_sets<set_union>);
  registry.add("sdiff", combine_sets<set_difference>);
  registry.add("sdiffstore", combine_sets<set_difference>);
}

}  // namespace stele::server
