#include "server/types/geohash.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <string_view>

namespace stele::server::geo {
namespace {

// Moves bit n to bit 2n.
uint64_t spread_bits(uint64_t bits) {
  bits = (bits | bits << 16) & 0x0000ffff0000ffff;
  bits = (bits | bits << 8) & 0x00ff00ff00ff00ff;
  bits = (bits | bits << 4) & 0x0f0f0f0f0f0f0f0f;
  bits = (bits | bits << 2) & 0x3333333333333333;
  return (bits | bits << 1) & kRowBits;
}

uint32_t gather_even_bits(uint64_t bits) {
  bits &= kRowBits;
  bits = (bits | bits >> 1) & 0x3333333333333333;
  bits = (bits | bits >> 2) & 0x0f0f0f0f0f0f0f0f;
  bits = (bits | bits >> 4) & 0x00ff00ff00ff00ff;
  bits = (bits | bits >> 8) & 0x0000ffff0000ffff;
  return static_cast<uint32_t>(bits | bits >> 16);
}

// In these two, the axis goes from -`limit` to `limit` degrees.
uint32_t grid_index(double degrees, double limit, int level) {
  return static_cast<uint32_t>((degrees + limit) / (2 * limit) * (1 << level));
}

double grid_line(uint32_t index, double limit, int level) {
  return static_cast<double>(index) / (1 << level) * (2 * limit) - limit;
}

// ZADD can give a member any score. Beyond the range of hashes, this is what Redis gets on x86-64.
uint64_t hash_in_score(double score) {
  if (score >= 0x1p64) return 0;
  if (score >= 0) return static_cast<uint64_t>(score);
  return static_cast<uint64_t>(static_cast<int64_t>(std::max(score, -0x1p63)));
}

}  // namespace

Cell Cell::of(Point point, int level) {
  assert(point.on_map());
  return {grid_index(point.longitude, kMaxLongitude, level),
          grid_index(point.latitude, kMaxLatitude, level), level};
}

uint64_t Cell::hash() const { return spread_bits(column) << 1 | spread_bits(row); }

Point Cell::south_west() const {
  return {grid_line(column, kMaxLongitude, level), grid_line(row, kMaxLatitude, level)};
}

Cell Cell::neighbour(int east, int north) const {
  const auto step = [last = (uint32_t{1} << level) - 1](uint32_t index, int by) {
    return by == 0 ? index : (index + static_cast<uint32_t>(by)) & last;
  };
  return {step(column, east), step(row, north), level};
}

double score_of(Point point) { return static_cast<double>(Cell::of(point, kFinestLevel).hash()); }

Point point_of(double score) {
  const uint64_t hash = hash_in_score(score);
  const uint32_t column = gather_even_bits(hash >> 1);
  const uint32_t row = gather_even_bits(hash);
  const auto middle = [](uint32_t index, double limit) {
    const double sum =
        grid_line(index, limit, kFinestLevel) + grid_line(index + 1, limit, kFinestLevel);
    return std::clamp(sum / 2, -limit, limit);
  };
  return {middle(column, kMaxLongitude), middle(row, kMaxLatitude)};
}

std::array<char, 11> standard_geohash(Point point) {
  constexpr std::string_view kDigits = "0123456789bcdefghjkmnpqrstuvwxyz";
  constexpr int kDigitBits = 5;
  const uint64_t hash = Cell{grid_index(point.longitude, kMaxLongitude, kFinestLevel),
                             grid_index(point.latitude, 90, kFinestLevel), kFinestLevel}
                            .hash();
  std::array<char, 11> text{};
  int shift = 2 * kFinestLevel;
  for (char& digit : text) {
    shift -= kDigitBits;
    digit = kDigits[shift >= 0 ? (hash >> shift) % kDigits.size() : 0];
  }
  return text;
}

Origin::Origin(Point point)
    : longitude_(point.longitude * kRadiansPerDegree),
      latitude_(point.latitude * kRadiansPerDegree),
      latitude_cosine_(std::cos(latitude_)) {}

double Origin::meters_to(Point point) const {
  const double across = std::sin((point.longitude * kRadiansPerDegree - longitude_) / 2);
  if (across == 0) return meters_to_parallel(point.latitude);
  const double latitude = point.latitude * kRadiansPerDegree;
  const double along = std::sin((latitude - latitude_) / 2);
  const double haversine = along * along + latitude_cosine_ * std::cos(latitude) * across * across;
  // Rounding can take that of opposite points above one.
  return 2 * kEarthRadiusMeters * std::asin(std::sqrt(std::min(haversine, 1.0)));
}

double Origin::meters_to_parallel(double latitude) const {
  return kEarthRadiusMeters * std::abs(latitude * kRadiansPerDegree - latitude_);
}

}  // namespace stele::server::geo
