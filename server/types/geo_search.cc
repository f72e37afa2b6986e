#include "server/types/geo_search.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

namespace stele::server::geo {
namespace {

struct Bounds {
  Point south_west;
  Point north_east;
};

// What Redis chooses its cells by. Near the poles it does not hold the whole shape.
Bounds estimate_bounds(const Shape& shape) {
  const auto [longitude, latitude] = shape.centre;
  const double rise =
      shape.meters_per_unit * shape.half_height / kEarthRadiusMeters / kRadiansPerDegree;
  const double poleward = latitude < 0 ? latitude - rise : latitude + rise;
  const double run = shape.meters_per_unit * shape.half_width / kEarthRadiusMeters /
                     std::cos(poleward * kRadiansPerDegree) / kRadiansPerDegree;
  return {{longitude - run, latitude - rise}, {longitude + run, latitude + rise}};
}

// The level whose cells are about as large as the shape.
int estimate_level(const Shape& shape) {
  constexpr double kHalfMapMeters = 20037726.37;
  double reach = shape.half_width;
  if (shape.is_box) reach = std::sqrt(reach * reach + shape.half_height * shape.half_height);
  reach *= shape.meters_per_unit;
  // Cells get narrower towards the poles.
  const double latitude = std::abs(shape.centre.latitude);
  int level = latitude > 80 ? -3 : latitude > 66 ? -2 : -1;
  for (; reach < kHalfMapMeters && level < kFinestLevel; reach *= 2) ++level;
  return std::max(level, 1);
}

Cell choose_central_cell(const Shape& shape, const Bounds& bounds) {
  const Cell cell = Cell::of(shape.centre, estimate_level(shape));
  const Point low = cell.neighbour(-1, -1).south_west();
  const Point high = cell.neighbour(1, 1).north_east();
  const bool falls_short =
      low.longitude > bounds.south_west.longitude || low.latitude > bounds.south_west.latitude ||
      high.longitude < bounds.north_east.longitude || high.latitude < bounds.north_east.latitude;
  return falls_short && cell.level > 1 ? Cell::of(shape.centre, cell.level - 1) : cell;
}

// Calls `visit(Cell)` until it returns false.
template <typename Visit>
void for_each_cell_around(const Shape& shape, Visit visit) {
  constexpr struct {
    int east;
    int north;
  } kSteps[] = {{0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1}};
  const Bounds bounds = estimate_bounds(shape);
  const Cell central = choose_central_cell(shape, bounds);
  if (!visit(central)) return;

  const Point low = central.south_west();
  const Point high = central.north_east();
  std::optional<Cell> previous;
  for (const auto [east, north] : kSteps) {
    const bool out_of_reach = (east < 0 && low.longitude < bounds.south_west.longitude) ||
                              (east > 0 && high.longitude > bounds.north_east.longitude) ||
                              (north < 0 && low.latitude < bounds.south_west.latitude) ||
                              (north > 0 && high.latitude > bounds.north_east.latitude);
    if (out_of_reach && central.level > 1) continue;
    // In a grid of two by two, opposite steps lead to the same cell.
    const Cell cell = central.neighbour(east, north);
    if (cell != previous && !visit(cell)) return;
    previous = cell;
  }
}

// Columns and rows of the finest grid, outside which no point is in the shape. Interleaving keeps
// the order of each, so hashes are compared without being taken apart.
class GridWindow {
 public:
  GridWindow(Point centre, double half_width_meters, double half_height_meters) {
    // In degrees. It is over a cell's size, and far over any rounding error.
    constexpr double kMargin = 1e-5;
    const double rise = half_height_meters / kEarthRadiusMeters / kRadiansPerDegree + kMargin;
    // A distance spans the most longitude at the latitude that is nearest to a pole.
    const double poleward = std::min(std::abs(centre.latitude) + rise, kMaxLatitude);
    const double sine = std::sin(std::min(half_width_meters / (2 * kEarthRadiusMeters), 1.5)) /
                        std::cos(poleward * kRadiansPerDegree);
    const double run = sine < 0.99 ? 2 * std::asin(sine) / kRadiansPerDegree + kMargin : 360;

    const auto hash_at = [](double longitude, double latitude) {
      return Cell::of({longitude, latitude}, kFinestLevel).hash();
    };
    if (std::abs(centre.longitude) + run < kMaxLongitude) {
      west_ = hash_at(centre.longitude - run, 0) & kColumnBits;
      east_ = hash_at(centre.longitude + run, 0) & kColumnBits;
    }
    if (centre.latitude - rise > -kMaxLatitude) {
      south_ = hash_at(0, centre.latitude - rise) & kRowBits;
    }
    if (centre.latitude + rise < kMaxLatitude) {
      north_ = hash_at(0, centre.latitude + rise) & kRowBits;
    }
  }

  // False only if none of the hashes from `low` to `high` is inside. They all lie in the rectangle
  // of those that begin with the bits that the two have in common.
  bool may_hold(uint64_t low, uint64_t high) const {
    const uint64_t free_bits = (uint64_t{1} << std::bit_width(low ^ high)) - 1;
    low &= ~free_bits;
    high |= free_bits;
    return (low & kColumnBits) <= east_ && (high & kColumnBits) >= west_ &&
           (low & kRowBits) <= north_ && (high & kRowBits) >= south_;
  }

 private:
  uint64_t west_ = 0;
  uint64_t east_ = kColumnBits;
  uint64_t south_ = 0;
  uint64_t north_ = kRowBits;
};

class ShapeSearch {
 public:
  explicit ShapeSearch(const Shape& shape)
      : shape_(shape),
        half_width_meters_(shape.half_width * shape.meters_per_unit),
        half_height_meters_(shape.half_height * shape.meters_per_unit),
        centre_(shape.centre),
        window_(shape.centre, half_width_meters_, half_height_meters_) {}

  // False once there are `limit` matches.
  bool add_matches(const RankTree& members, Cell cell, size_t limit,
                   std::vector<Match>& matches) const {
    const int shift = 2 * (kFinestLevel - cell.level);
    const auto first = static_cast<int64_t>(cell.hash() << shift);
    const int64_t last = first + (int64_t{1} << shift) - 1;
    const auto begin = static_cast<double>(first);
    const auto end = static_cast<double>(last + 1);
    const auto may_hold = [&](double low, double high) {
      return low < end && high >= begin &&
             window_.may_hold(static_cast<int64_t>(std::max(low, begin)),
                              high < end ? static_cast<int64_t>(high) : last);
    };
    return members.search(may_hold, [&](Scored member) {
      if (!may_hold(member.score, member.score)) return true;
      if (const auto meters = measure(point_of(member.score))) matches.push_back({member, *meters});
      return matches.size() < limit;
    });
  }

 private:
  // The distance from the centre, if the point is in the shape.
  std::optional<double> measure(Point point) const {
    if (!shape_.is_box) {
      const double meters = centre_.meters_to(point);
      return meters <= half_width_meters_ ? std::optional(meters) : std::nullopt;
    }
    // A box's width is measured at the point's own latitude.
    if (centre_.meters_to_parallel(point.latitude) > half_height_meters_ ||
        Origin(point).meters_to({shape_.centre.longitude, point.latitude}) > half_width_meters_) {
      return std::nullopt;
    }
    return centre_.meters_to(point);
  }

  const Shape& shape_;
  double half_width_meters_;
  double half_height_meters_;
  Origin centre_;
  GridWindow window_;
};

}  // namespace

std::vector<Match> find_within(const RankTree& members, const Shape& shape, size_t limit) {
  constexpr size_t kUsualMatches = 128;
  std::vector<Match> matches;
  matches.reserve(std::min(limit, kUsualMatches));
  const ShapeSearch search(shape);
  for_each_cell_around(
      shape, [&](Cell cell) { return search.add_matches(members, cell, limit, matches); });
  return matches;
}

}  // namespace stele::server::geo
