// Places on the Earth, as the scores of a sorted set.
//
// The map is a grid of 2^26 columns and as many rows, and a place's hash interleaves the bits of
// its column and its row. So each cell of a coarser grid is one range of scores. Clients see the
// last digits of what is computed here, so every formula rounds in the same order as Redis's.
#pragma once

#include <array>
#include <cstdint>
#include <numbers>

namespace stele::server::geo {

inline constexpr double kMaxLongitude = 180;
// Where the Web Mercator map ends.
inline constexpr double kMaxLatitude = 85.05112878;
inline constexpr double kEarthRadiusMeters = 6372797.560856;
inline constexpr double kRadiansPerDegree = std::numbers::pi / 180;
inline constexpr int kFinestLevel = 26;

// A hash's bits from the row, and from the column.
inline constexpr uint64_t kRowBits = 0x5555555555555555;
inline constexpr uint64_t kColumnBits = ~kRowBits;

// In degrees.
struct Point {
  double longitude = 0;
  double latitude = 0;

  bool on_map() const {
    return longitude >= -kMaxLongitude && longitude <= kMaxLongitude && latitude >= -kMaxLatitude &&
           latitude <= kMaxLatitude;
  }
};

// In the grid of 2^level columns and rows. A point on the map's very east or north edge is in a
// column or row just beyond it.
struct Cell {
  uint32_t column;
  uint32_t row;
  int level;

  // The point must be on the map.
  static Cell of(Point point, int level);

  uint64_t hash() const;
  Point south_west() const;
  Point north_east() const { return Cell{column + 1, row + 1, level}.south_west(); }
  // Each step is -1, 0 or 1. The grid wraps around in both directions.
  Cell neighbour(int east, int north) const;

  bool operator==(const Cell&) const = default;
};

// The point must be on the map.
double score_of(Point point);
// The middle of the score's cell. Any score gives a point on the map.
Point point_of(double score);

// As geohash.org writes it, with latitudes up to the poles.
std::array<char, 11> standard_geohash(Point point);

// Measures along great circles from one point, by the haversine formula.
class Origin {
 public:
  explicit Origin(Point point);

  double meters_to(Point point) const;
  // North or south, to the parallel of that latitude.
  double meters_to_parallel(double latitude) const;

 private:
  double longitude_;  // in radians, like the next
  double latitude_;
  double latitude_cosine_;
};

}  // namespace stele::server::geo
