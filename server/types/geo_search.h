// Finds the members of a sorted set that lie in a circle or a box.
//
// Redis goes through up to nine cells around the centre, and measures the distance to every member
// in them. The same cells are searched here, in the same order, since that decides the order of the
// results and what ANY finds. But the parts of the tree that lie outside the shape's bounds are
// skipped, which takes only the bits of their scores.
#pragma once

#include <vector>

#include "server/types/geohash.h"
#include "server/types/rank_tree.h"

namespace stele::server::geo {

struct Shape {
  Point centre;
  bool is_box = false;
  // From the centre to the edge, in the caller's unit. Both are a circle's radius.
  double half_width = 0;
  double half_height = 0;
  double meters_per_unit = 1;
};

struct Match {
  Scored member;  // valid until the set changes
  double meters;  // from the centre
};

// Stops at `limit` matches, which is not zero.
std::vector<Match> find_within(const RankTree& members, const Shape& shape, size_t limit);

}  // namespace stele::server::geo
