// Commands on single members of sorted sets, and those that pop.
#include "server/commands/collections/sorted_sets.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/numbers.h"
#include "server/commands/registry.h"
#include "server/types/digits.h"
#include "server/types/sorted_set.h"

namespace stele::server {
namespace {

bool read_zadd(Call& call, ZaddOptions& options, std::vector<Scored>& members) {
  resp::Args rest = call.args.subspan(2);
  while (!rest.empty() && options.take(rest[0])) rest = rest.subspan(1);
  if (rest.empty() || rest.size() % 2 != 0) return fail(call, errors::kSyntax);
  if (options.only_new && options.only_existing) {
    return fail(call, "ERR XX and NX options at the same time are not compatible");
  }
  if (int{options.only_new} + int{options.only_higher} + int{options.only_lower} > 1) {
    return fail(call, "ERR GT, LT, and/or NX options at the same time are not compatible");
  }
  if (options.increment && rest.size() > 2) {
    return fail(call, "ERR INCR option supports a single increment-element pair");
  }
  members.reserve(rest.size() / 2);
  for (size_t i = 0; i < rest.size(); i += 2) {
    const auto score = parse_real(rest[i]);
    if (!score) return fail(call, errors::kNotFloat);
    members.push_back({rest[i + 1], *score});
  }
  return true;
}

void increment_score(Call& call, const SortedSet& held, const ZaddOptions& options, Scored member) {
  const auto old = held.score(member.name);
  if (old && !options.only_new) member.score += *old;
  if (std::isnan(member.score))
    return call.reply.error("ERR resulting score is not a number (NaN)");
  if (!options.allow(old, member.score)) return call.reply.null();
  if (old != member.score) {
    call.store.edit<SortedSet>(call.key(1), call.args)->set(member);
    call.notify(Event::kSortedSet, "zincr", call.key(1));
  }
  call.reply.real(member.score);
}

template <bool kIncrement>
void zadd_command(Call& call) {
  ZaddOptions options{.increment = kIncrement};
  std::vector<Scored> members;
  if (read_zadd(call, options, members)) add_scored_members(call, options, members);
}

void zrem_command(Call& call) {
  const SortedSet* held = find_to_write<SortedSet>(call);
  if (held == nullptr) return;
  if (held->empty()) return call.reply.integer(0);
  size_t erased = 0;
  {
    auto set = call.store.edit<SortedSet>(call.key(1), call.args);
    for (const std::string_view name : call.args.subspan(2)) erased += set->erase(name) ? 1 : 0;
    if (erased == 0) set.unchanged();
  }
  if (erased > 0) call.notify_taken(Event::kSortedSet, "zrem", call.key(1));
  write_count(call, erased);
}

void zcard_command(Call& call) {
  if (const SortedSet* set = find_to_read<SortedSet>(call)) write_count(call, set->size());
}

template <bool kSeveral>
void zscore_command(Call& call) {
  const SortedSet* set = find_to_read<SortedSet>(call);
  if (set == nullptr) return;
  if (kSeveral) call.reply.array(call.args.size() - 2);
  for (const std::string_view name : call.args.subspan(2)) {
    const auto score = set->score(name);
    score ? call.reply.real(*score) : call.reply.null();
  }
}

// WITHSCORE is from Redis 7.2.
template <bool kFromHighest>
void zrank_command(Call& call) {
  if (call.args.size() > 4) return fail_arity(call);
  const bool with_score = call.args.size() == 4;
  if (with_score && !is_option(call, 3, "withscore")) return call.reply.error(errors::kSyntax);
  const SortedSet* set = find_to_read<SortedSet>(call);
  if (set == nullptr) return;
  const auto rank = set->rank(call.args[2]);
  if (!rank) return with_score ? call.reply.null_array() : call.reply.null();
  if (with_score) call.reply.array(2);
  write_count(call, kFromHighest ? set->size() - 1 - *rank : *rank);
  if (with_score) call.reply.real(*set->score(call.args[2]));
}

// How popped members are laid out: a flat array, an array of pairs, or in the caller's array.
enum class PoppedLayout : uint8_t { kFlat, kPairs, kBare };

void pop_sorted_members(Call& call, Key key, bool highest, size_t limit, PoppedLayout layout) {
  {
    auto set = call.store.edit<SortedSet>(key);
    const size_t count = std::min(limit, set->size());
    set.describe(
        {highest ? "ZPOPMAX" : "ZPOPMIN", key.name, Digits(static_cast<int64_t>(count)).view()});
    const Ranks ranks{highest ? set->size() - count : 0, count};
    if (layout == PoppedLayout::kFlat) call.reply.array(2 * count);
    if (layout == PoppedLayout::kPairs) call.reply.array(count);
    set->order().visit(ranks, highest, [&](Scored member) {
      if (layout == PoppedLayout::kPairs) call.reply.array(2);
      call.reply.bulk(member.name);
      call.reply.real(member.score);
    });
    set->erase(ranks);
  }
  call.notify_taken(Event::kSortedSet, highest ? "zpopmax" : "zpopmin", key);
}

template <bool kHighest>
void zpop_command(Call& call) {
  if (call.args.size() > 3) return call.reply.error(errors::kSyntax);
  const bool counted = call.args.size() == 3;
  int64_t count = 1;
  if (counted && !read_at_least(call, 2, 0, errors::kNotPositive, count)) return;
  const SortedSet* set = find_to_write<SortedSet>(call);
  if (set == nullptr) return;
  if (set->empty() || count == 0) return call.reply.array(0);
  pop_sorted_members(call, call.key(1), kHighest, count,
                     counted && call.reply.resp3() ? PoppedLayout::kPairs : PoppedLayout::kFlat);
}

template <bool kHighest>
void bzpop_command(Call& call) {
  int64_t timeout_ms = 0;
  if (!read_timeout_ms(call, call.args.size() - 1, timeout_ms)) return;
  const resp::Args keys = call.args.subspan(1, call.args.size() - 2);
  const auto key = find_key_to_pop(call, keys, Type::kSortedSet, timeout_ms);
  if (!key) return;
  call.reply.array(3);
  call.reply.bulk(key->name);
  pop_sorted_members(call, *key, kHighest, 1, PoppedLayout::kBare);
}

template <bool kBlocks>
void zmpop_command(Call& call) {
  MultiPop pop;
  std::optional<int64_t> timeout_ms;
  if (!read_multi_pop(call, kBlocks ? 2 : 1, "min", "max", pop)) return;
  if (kBlocks && !read_timeout_ms(call, 1, timeout_ms.emplace())) return;
  const auto key = find_key_to_pop(call, pop.keys, Type::kSortedSet, timeout_ms);
  if (!key) return;
  call.reply.array(2);
  call.reply.bulk(key->name);
  pop_sorted_members(call, *key, !pop.first_side, pop.count, PoppedLayout::kPairs);
}

}  // namespace

void add_scored_members(Call& call, const ZaddOptions& options, std::span<const Scored> members) {
  const SortedSet* held = find_to_write<SortedSet>(call);
  if (held == nullptr) return;
  if (options.increment) return increment_score(call, *held, options, members[0]);
  if (held->empty() && options.only_existing) return call.reply.integer(0);

  size_t changed = 0;
  {
    auto set = call.store.edit<SortedSet>(call.key(1), call.args);
    const size_t before = set->size();
    for (const Scored member : members) {
      const auto old = set->score(member.name);
      if (old == member.score || !options.allow(old, member.score)) continue;
      set->set(member);
      ++changed;
    }
    if (changed == 0) set.unchanged();
    write_count(call, options.count_changes ? changed : set->size() - before);
  }
  if (changed > 0) call.notify(Event::kSortedSet, "zadd", call.key(1));
}

void add_sorted_set_commands(Registry& registry) {
  registry.add("zadd", zadd_command<false>);
  registry.add("zincrby", zadd_command<true>);
  registry.add("zrem", zrem_command);
  registry.add("zcard", zcard_command);
  registry.add("zscore", zscore_command<false>);
  registry.add("zmscore", zscore_command<true>);
  registry.add("zrank", zrank_command<false>);
  registry.add("zrevrank", zrank_command<true>);
  registry.add("zpopmin", zpop_command<false>);
  registry.add("zpopmax", zpop_command<true>);
  registry.add("bzpopmin", bzpop_command<false>);
  registry.add("bzpopmax", bzpop_command<true>);
  registry.add("zmpop", zmpop_command<false>);
  registry.add("bzmpop", zmpop_command<true>);
}

}  // namespace stele::server
