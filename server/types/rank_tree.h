// The order of a sorted set: a weight-balanced binary tree of nodes that someone else owns.
//
// The subtree sizes that keep it balanced also give ranks, so every query is "which rank?" in
// O(log n) and then "these ranks" in O(log n + count). A node holds both its children's sizes, so a
// descent touches no sibling. Neither side of a node is more than three times the other, unless the
// two hold one node between them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string_view>

#include "common/base/hash.h"
#include "common/base/ranks.h"

namespace stele::server {

// Ordered by score, then by name. A score is never NaN.
struct Scored {
  std::string_view name;
  double score;

  bool operator<(const Scored& other) const {
    return score != other.score ? score < other.score : name < other.name;
  }
};

// Its name follows it in memory.
struct RankNode {
  RankNode* children[2];
  double score;
  uint32_t sizes[2];
  uint32_t name_bytes;

  Scored scored() const { return {{reinterpret_cast<const char*>(this + 1), name_bytes}, score}; }
  uint64_t hash() const { return hash_bytes(scored().name); }
};

class RankTree {
 public:
  struct Subtree {
    RankNode* top = nullptr;
    uint32_t size = 0;
  };

  size_t size() const { return root_.size; }
  size_t height() const;

  // The number of members for which `before(Scored)` is true. Those must all come first.
  template <typename Before>
  size_t count_while(Before before) const {
    size_t count = 0;
    for (const RankNode* node = root_.top; node != nullptr;) {
      const bool passed = before(node->scored());
      if (passed) count += node->sizes[0] + 1;
      node = node->children[passed ? 1 : 0];
    }
    return count;
  }

  // Calls `visit(Scored)` for existing ranks, upwards or downwards. Ranks count from the lowest.
  template <typename Visit>
  void visit(Ranks ranks, bool downwards, Visit&& visit) const {
    const size_t first = downwards ? size() - ranks.first - ranks.count : ranks.first;
    visit_below(root_.top, first, first + ranks.count, downwards ? 1 : 0, visit);
  }

  // Calls `visit(Scored)` upwards until it returns false, and then returns false too. It leaves out
  // any part of the tree with scores from `low` to `high` for which `may_hold(low, high)` is false.
  template <typename MayHold, typename Visit>
  bool search(MayHold&& may_hold, Visit&& visit) const {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return search_below(root_.top, -kInfinity, kInfinity, may_hold, visit);
  }

  void insert(RankNode* node);
  // Returns the nodes taken out, chained through their first child.
  RankNode* extract(Ranks ranks);

 private:
  // [first, end) counts from the `near` side.
  template <typename Visit>
  static void visit_below(const RankNode* node, size_t first, size_t end, int near, Visit& visit) {
    while (first < end) {
      const size_t own = node->sizes[near];
      if (first < own) visit_below(node->children[near], first, std::min(end, own), near, visit);
      if (end <= own) return;
      if (first <= own) visit(node->scored());
      first -= std::min(first, own + 1);
      end -= own + 1;
      node = node->children[1 - near];
    }
  }

  template <typename MayHold, typename Visit>
  static bool search_below(const RankNode* node, double low, double high, MayHold& may_hold,
                           Visit& visit) {
    for (; node != nullptr && may_hold(low, high); node = node->children[1]) {
      __builtin_prefetch(node->children[1]);
      if (!search_below(node->children[0], low, node->score, may_hold, visit)) return false;
      if (!visit(node->scored())) return false;
      low = node->score;
    }
    return true;
  }

  Subtree root_;
};

}  // namespace stele::server
