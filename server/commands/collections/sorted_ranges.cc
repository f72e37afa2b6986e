// Commands on ranges of sorted sets. A range of any kind is first turned into ranks, so counting it
// or skipping an offset takes O(log n).
#include <algorithm>

#include "server/commands/arguments.h"
#include "server/commands/collections/sorted_replies.h"
#include "server/commands/numbers.h"
#include "server/commands/registry.h"

namespace stele::server {
namespace {

enum class RangeBy : uint8_t { kRank, kScore, kName };

// A place between two members: just before those that equal a score or name, or just after them.
struct SortedCut {
  Scored at{};
  bool after = false;
  int extreme = 0;  // -1 or 1 for the names "-" and "+", which are before and after everything

  size_t rank_in(const SortedSet& set, RangeBy by) const {
    if (extreme != 0) return extreme < 0 ? 0 : set.size();
    return set.order().count_while([&](Scored member) {
      if (by == RangeBy::kName) return after ? member.name <= at.name : member.name < at.name;
      return after ? member.score <= at.score : member.score < at.score;
    });
  }
};

bool parse_sorted_cut(std::string_view text, RangeBy by, bool upper, SortedCut& cut) {
  const bool exclusive = text.starts_with('(');
  cut.after = upper != exclusive;
  if (by == RangeBy::kScore) {
    const auto score = parse_score_limit(text.substr(exclusive ? 1 : 0));
    cut.at.score = score.value_or(0);
    return score.has_value();
  }
  if (text == "-" || text == "+") {
    cut.extreme = text == "-" ? -1 : 1;
  } else if (exclusive || text.starts_with('[')) {
    cut.at.name = text.substr(1);
  } else {
    return false;
  }
  return true;
}

class SortedRange {
 public:
  SortedRange(RangeBy by, bool downwards) : by_(by), downwards_(downwards) {}

  // The two ends are at `position` and after it, in the order of travel.
  bool read(Call& call, size_t position) {
    if (by_ == RangeBy::kRank) {
      return read_integer(call, position, start_) && read_integer(call, position + 1, stop_);
    }
    return (parse_sorted_cut(call.args[position + (downwards_ ? 1 : 0)], by_, false, low_) &&
            parse_sorted_cut(call.args[position + (downwards_ ? 0 : 1)], by_, true, high_)) ||
           fail(call, by_ == RangeBy::kScore ? "ERR min or max is not a float"
                                             : "ERR min or max not valid string range item");
  }

  // A negative offset leaves nothing, and a negative limit is none.
  Ranks ranks_in(const SortedSet& set, int64_t offset = 0, int64_t limit = -1) const {
    if (by_ == RangeBy::kRank) {
      const Ranks ranks = Ranks::of_elements(start_, stop_, set.size());
      return {downwards_ ? set.size() - ranks.end() : ranks.first, ranks.count};
    }
    const size_t first = low_.rank_in(set, by_);
    const size_t end = high_.rank_in(set, by_);
    const auto skipped = static_cast<size_t>(offset);
    if (end <= first || skipped >= end - first) return {};
    const size_t count = std::min(end - first - skipped, static_cast<size_t>(limit));
    return {downwards_ ? end - skipped - count : first + skipped, count};
  }

 private:
  RangeBy by_;
  bool downwards_;
  int64_t start_ = 0;
  int64_t stop_ = 0;
  SortedCut low_;
  SortedCut high_;
};

// The older commands fix the first two, and then do not take them as options.
struct RangeOptions {
  std::optional<RangeBy> by;
  std::optional<bool> downwards;
  bool with_scores = false;
  int64_t offset = 0;
  int64_t limit = -1;
};

bool read_range_options(Call& call, size_t first, bool stores, RangeOptions& options) {
  for (size_t i = first; i < call.args.size(); ++i) {
    if (!stores && is_option(call, i, "withscores")) {
      options.with_scores = true;
    } else if (is_option(call, i, "limit", 2)) {
      if (!read_integer(call, ++i, options.offset)) return false;
      if (!read_integer(call, ++i, options.limit)) return false;
    } else if (!options.downwards.has_value() && is_option(call, i, "rev")) {
      options.downwards = true;
    } else if (!options.by && is_option(call, i, "byscore")) {
      options.by = RangeBy::kScore;
    } else if (!options.by && is_option(call, i, "bylex")) {
      options.by = RangeBy::kName;
    } else {
      return fail(call, errors::kSyntax);
    }
  }
  if (options.limit != -1 && options.by.value_or(RangeBy::kRank) == RangeBy::kRank) {
    return fail(call,
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or "
                "BYLEX");
  }
  return !options.with_scores || options.by != RangeBy::kName ||
         fail(call, "ERR syntax error, WITHSCORES not supported in combination with BYLEX");
}

void select_sorted_range(Call& call, RangeOptions options) {
  const bool stores = call.command.has(commands::kWrite);
  const size_t key_at = stores ? 2 : 1;
  if (!read_range_options(call, key_at + 3, stores, options)) return;
  const bool downwards = options.downwards.value_or(false);
  SortedRange range(options.by.value_or(RangeBy::kRank), downwards);
  if (!range.read(call, key_at + 1)) return;
  const SortedSet* set = find_to_read<SortedSet>(call, key_at);
  if (set == nullptr) return;

  const Ranks ranks = range.ranks_in(*set, options.offset, options.limit);
  if (!stores) return write_sorted_members(call.reply, *set, ranks, downwards, options.with_scores);
  // Redis picks the result's form in advance only for a range of ranks.
  auto result = std::make_unique<SortedSet>(/*small=*/options.by.has_value() ||
                                            ranks.count <= SortedSet::kMaxSmallMembers);
  set->order().visit(ranks, downwards, [&](Scored member) { result->set(member); });
  store_result(call, std::move(result), Event::kSortedSet);
}

void zrange_command(Call& call) { select_sorted_range(call, {}); }

template <RangeBy kBy, bool kDownwards>
void fixed_zrange_command(Call& call) {
  select_sorted_range(call, {kBy, kDownwards});
}

template <RangeBy kBy>
void zcount_command(Call& call) {
  SortedRange range(kBy, false);
  if (!range.read(call, 2)) return;
  if (const SortedSet* set = find_to_read<SortedSet>(call)) {
    write_count(call, range.ranks_in(*set).count);
  }
}

template <RangeBy kBy>
void zremrange_command(Call& call) {
  SortedRange range(kBy, false);
  if (!range.read(call, 2)) return;
  const SortedSet* set = find_to_write<SortedSet>(call);
  if (set == nullptr) return;
  const Ranks ranks = range.ranks_in(*set);
  if (ranks.count > 0) {
    call.store.edit<SortedSet>(call.key(1), call.args)->erase(ranks);
    call.notify_taken(Event::kSortedSet, call.command.name, call.key(1));
  }
  write_count(call, ranks.count);
}

}  // namespace

void add_sorted_range_commands(Registry& registry) {
  registry.add("zrange", zrange_command);
  registry.add("zrangestore", zrange_command);
  registry.add("zrevrange", fixed_zrange_command<RangeBy::kRank, true>);
  registry.add("zrangebyscore", fixed_zrange_command<RangeBy::kScore, false>);
  registry.add("zrevrangebyscore", fixed_zrange_command<RangeBy::kScore, true>);
  registry.add("zrangebylex", fixed_zrange_command<RangeBy::kName, false>);
  registry.add("zrevrangebylex", fixed_zrange_command<RangeBy::kName, true>);
  registry.add("zcount", zcount_command<RangeBy::kScore>);
  registry.add("zlexcount", zcount_command<RangeBy::kName>);
  registry.add("zremrangebyrank", zremrange_command<RangeBy::kRank>);
  registry.add("zremrangebyscore", zremrange_command<RangeBy::kScore>);
  registry.add("zremrangebylex", zremrange_command<RangeBy::kName>);
}

}  // namespace stele::server
