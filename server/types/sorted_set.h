// A sorted set. Each member is one heap block, found by name through a hash index and by order
// through a tree.
//
// A name's view lasts until its member is removed. A visitor must not change the set.
#pragma once

#include <optional>

#include "common/base/hash_index.h"
#include "server/records/object.h"
#include "server/types/rank_tree.h"

namespace stele::server {

class SortedSet final : public Object {
 public:
  static constexpr Type kType = Type::kSortedSet;
  static constexpr size_t kMaxSmallMembers = 128;

  explicit SortedSet(bool small = true) : small_(small) {}
  ~SortedSet() override;

  size_t memory_bytes() const override;
  bool empty() const override { return size() == 0; }
  std::unique_ptr<Object> clone() const override;
  std::string_view encoding() const override { return small_ ? "listpack" : "skiplist"; }
  size_t shed(size_t blocks) override;

  size_t size() const { return order_.size(); }
  // Whether Redis would have it in its compact form, which a set leaves on outgrowing it. That form
  // is scanned whole, and turns a score of minus zero into zero.
  bool small() const { return small_; }
  void become_small_if_it_fits();
  void become_large() { small_ = false; }
  const RankTree& order() const { return order_; }

  std::optional<double> score(std::string_view name) const;
  std::optional<size_t> rank(std::string_view name) const;

  // Adds the member or changes its score.
  void set(Scored member);
  bool erase(std::string_view name);
  void erase(Ranks ranks);

  // The set must not be empty.
  Scored random(Random& random) const;

  // Calls `visit(Scored)` for some members and returns the next cursor. A small set is visited
  // whole, and in order.
  template <typename Visit>
  uint64_t scan(uint64_t cursor, Visit&& visit) const {
    if (!small_) return names_.scan(cursor, [&](const RankNode& node) { visit(node.scored()); });
    order_.visit({0, size()}, false, visit);
    return 0;
  }

 private:
  RankNode* find(uint64_t hash, std::string_view name) const;
  size_t rank_of(const RankNode& node) const;
  void destroy(RankNode& node);

  HashIndex<RankNode> names_;
  RankTree order_;
  size_t node_bytes_ = 0;
  bool small_;
};

}  // namespace stele::server
