// Unions, intersections and differences of sorted sets.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "server/commands/arguments.h"
#include "server/commands/collections/sorted_replies.h"
#include "server/commands/numbers.h"
#include "server/commands/registry.h"
#include "server/types/set.h"

namespace stele::server {
namespace {

enum class SortedOperation : uint8_t { kUnion, kIntersection, kDifference, kIntersectionSize };
enum class ScoreAggregate : uint8_t { kSum, kMin, kMax };

// A sorted set, a plain set whose scores are all one, or a missing key.
struct SortedOperand {
  const SortedSet* sorted = nullptr;
  const Set* plain = nullptr;
  double weight = 1;

  size_t size() const {
    if (sorted != nullptr) return sorted->size();
    return plain != nullptr ? plain->size() : 0;
  }
  std::optional<double> score(std::string_view name) const {
    if (sorted != nullptr) return sorted->score(name);
    return plain != nullptr && plain->contains(name) ? std::optional(1.0) : std::nullopt;
  }
  template <typename Visit>
  uint64_t scan(uint64_t cursor, Visit&& visit) const {
    if (sorted != nullptr) return sorted->scan(cursor, visit);
    if (plain == nullptr) return 0;
    return plain->scan(cursor, [&](std::string_view name) { visit(Scored{name, 1}); });
  }
};

struct SortedQuery {
  std::vector<SortedOperand> operands;
  ScoreAggregate aggregate = ScoreAggregate::kSum;
  bool with_scores = false;
  int64_t limit = 0;
};

// Zero times infinity, and the sum of opposite infinities, count as zero.
double score_or_zero(double score) { return std::isnan(score) ? 0 : score; }

double aggregate_scores(ScoreAggregate aggregate, double so_far, double score) {
  if (aggregate == ScoreAggregate::kMin) return std::min(so_far, score);
  if (aggregate == ScoreAggregate::kMax) return std::max(so_far, score);
  return score_or_zero(so_far + score);
}

bool find_sorted_operands(Call& call, size_t count_at, std::vector<SortedOperand>& operands) {
  int64_t count = 0;
  if (!read_integer(call, count_at, count)) return false;
  if (count < 1) {
    return fail(call, "ERR at least 1 input key is needed for '" + std::string(call.command.name) +
                          "' command");
  }
  if (static_cast<size_t>(count) >= call.args.size() - count_at) return fail(call, errors::kSyntax);
  operands.resize(count);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Entry* entry = call.store.find(call.key(count_at + 1 + i), Lookup::kRead);
    if (entry == nullptr) continue;
    if (entry->type() == Type::kSortedSet) {
      operands[i].sorted = &entry->as<SortedSet>();
    } else if (entry->type() == Type::kSet) {
      operands[i].plain = &entry->as<Set>();
    } else {
      return fail(call, errors::kWrongType);
    }
  }
  return true;
}

bool read_score_aggregate(Call& call, size_t position, ScoreAggregate& aggregate) {
  aggregate = is_option(call, position, "min")   ? ScoreAggregate::kMin
              : is_option(call, position, "max") ? ScoreAggregate::kMax
                                                 : ScoreAggregate::kSum;
  return aggregate != ScoreAggregate::kSum || is_option(call, position, "sum") ||
         fail(call, errors::kSyntax);
}

bool read_sorted_query(Call& call, SortedOperation operation, bool stores, SortedQuery& query) {
  const size_t count_at = stores ? 2 : 1;
  if (!find_sorted_operands(call, count_at, query.operands)) return false;
  const bool counts = operation == SortedOperation::kIntersectionSize;
  const bool weighs = !counts && operation != SortedOperation::kDifference;
  for (size_t i = count_at + 1 + query.operands.size(); i < call.args.size(); ++i) {
    if (weighs && is_option(call, i, "weights", query.operands.size())) {
      for (SortedOperand& operand : query.operands) {
        const auto weight = parse_real(call.args[++i]);
        if (!weight) return fail(call, "ERR weight value is not a float");
        operand.weight = *weight;
      }
    } else if (weighs && is_option(call, i, "aggregate", 1)) {
      if (!read_score_aggregate(call, ++i, query.aggregate)) return false;
    } else if (!stores && !counts && is_option(call, i, "withscores")) {
      query.with_scores = true;
    } else if (counts && is_option(call, i, "limit", 1)) {
      if (!read_at_least(call, ++i, 0, errors::kNegativeLimit, query.limit)) return false;
    } else {
      return fail(call, errors::kSyntax);
    }
  }
  // Smallest first is the quickest, and sums must be rounded in the same order as Redis's.
  if (operation != SortedOperation::kDifference) {
    std::stable_sort(query.operands.begin(), query.operands.end(),
                     [](const auto& a, const auto& b) { return a.size() < b.size(); });
  }
  return true;
}

// Calls `visit(Scored)` for the members that all operands have, up to the limit.
template <typename Visit>
void intersect_sorted(const SortedQuery& query, Visit visit) {
  const SortedOperand& first = query.operands[0];
  int64_t left = query.limit == 0 ? INT64_MAX : query.limit;
  const auto consider = [&](Scored member) {
    if (left == 0) return;
    member.score = score_or_zero(member.score * first.weight);
    for (const SortedOperand& other : std::span(query.operands).subspan(1)) {
      const auto score = other.score(member.name);
      if (!score) return;
      member.score = aggregate_scores(query.aggregate, member.score, *score * other.weight);
    }
    visit(member);
    --left;
  };
  uint64_t cursor = 0;
  do {
    cursor = first.scan(cursor, consider);
  } while (cursor != 0 && left > 0);
}

// Scores are totalled in a hash table, so each member is put in order only once.
void unite_sorted(const SortedQuery& query, SortedSet& result) {
  const auto score_in = [](std::string_view bytes) {
    double score = 0;
    std::memcpy(&score, bytes.data(), sizeof score);
    return score;
  };
  FieldMap totals(0);
  for (const SortedOperand& operand : query.operands) {
    scan_all(operand, [&](Scored member) {
      double score = score_or_zero(member.score * operand.weight);
      if (const auto total = totals.find(member.name)) {
        score = aggregate_scores(query.aggregate, score_in(*total), score);
      }
      totals.set(member.name, {reinterpret_cast<const char*>(&score), sizeof score});
    });
  }
  scan_all(totals, [&](Field total) { result.set({total.name, score_in(total.value)}); });
}

// The work for each further operand is bounded by the smaller of it and the first.
void subtract_sorted(std::vector<SortedOperand>& operands, SortedSet& result) {
  const SortedOperand& first = operands[0];
  const auto smaller = std::partition(operands.begin() + 1, operands.end(), [&](const auto& other) {
    return other.size() >= first.size();
  });
  scan_all(first, [&](Scored member) {
    const auto has_it = [&](const auto& other) { return other.score(member.name).has_value(); };
    if (std::none_of(operands.begin() + 1, smaller, has_it)) result.set(member);
  });
  for (auto other = smaller; other != operands.end() && !result.empty(); ++other) {
    scan_all(*other, [&](Scored member) { result.erase(member.name); });
  }
}

void combine_sorted(Call& call, SortedOperation operation) {
  const bool stores = call.command.has(commands::kWrite);
  SortedQuery query;
  if (!read_sorted_query(call, operation, stores, query)) return;
  auto result = std::make_unique<SortedSet>(/*small=*/false);
  if (operation == SortedOperation::kUnion) {
    unite_sorted(query, *result);
  } else if (operation == SortedOperation::kDifference) {
    subtract_sorted(query.operands, *result);
  } else {
    intersect_sorted(query, [&](Scored member) { result->set(member); });
  }
  if (stores) {
    result->become_small_if_it_fits();
    return store_result(call, std::move(result), Event::kSortedSet);
  }
  write_sorted_members(call.reply, *result, {0, result->size()}, false, query.with_scores);
}

void zunion_command(Call& call) { combine_sorted(call, SortedOperation::kUnion); }
void zinter_command(Call& call) { combine_sorted(call, SortedOperation::kIntersection); }
void zdiff_command(Call& call) { combine_sorted(call, SortedOperation::kDifference); }

void zintercard_command(Call& call) {
  SortedQuery query;
  if (!read_sorted_query(call, SortedOperation::kIntersectionSize, false, query)) return;
  size_t common = 0;
  intersect_sorted(query, [&](Scored) { ++common; });
  write_count(call, common);
}

}  // namespace

void add_sorted_algebra_commands(Registry& registry) {
  registry.add("zunion", zunion_command);
  registry.add("zunionstore", zunion_command);
  registry.add("zinter", zinter_command);
  registry.add("zinterstore", zinter_command);
  registry.add("zdiff", zdiff_command);
  registry.add("zdiffstore", zdiff_command);
  registry.add("zintercard", zintercard_command);
}

}  // namespace stele::server
