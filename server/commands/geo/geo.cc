// Commands that add places to a sorted set, and read single ones.
#include "server/commands/geo/geo.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>
#include <iterator>
#include <utility>
#include <vector>

#include "server/commands/arguments.h"
#include "server/commands/collections/sorted_sets.h"
#include "server/commands/numbers.h"
#include "server/commands/registry.h"
#include "server/types/sorted_set.h"

namespace stele::server {
namespace {

// With up to 17 decimals, and never an exponent.
void write_geo_degrees(resp::Writer reply, double degrees) {
  char line[32] = {','};
  char* const digits = line + 1;
  char* end = std::to_chars(digits, std::end(line), degrees, std::chars_format::fixed, 17).ptr;
  while (end[-1] == '0') --end;
  if (end[-1] == '.') --end;
  if (!reply.resp3()) return reply.bulk({digits, end});
  reply.output().append({line, end});
  reply.output().append("\r\n");
}

void geoadd_command(Call& call) {
  ZaddOptions options;
  size_t next = 2;
  while (is_option(call, next, "nx") || is_option(call, next, "xx") ||
         is_option(call, next, "ch")) {
    options.take(call.args[next++]);
  }
  const size_t words = call.args.size() - next;
  if (words == 0 || words % 3 != 0 || (options.only_new && options.only_existing)) {
    return call.reply.error(errors::kSyntax);
  }
  std::vector<Scored> members;
  members.reserve(words / 3);
  for (; next < call.args.size(); next += 3) {
    geo::Point point;
    if (!read_geo_point(call, next, point)) return;
    members.push_back({call.args[next + 2], geo::score_of(point)});
  }
  add_scored_members(call, options, members);
}

void geopos_command(Call& call) {
  const SortedSet* set = find_to_read<SortedSet>(call);
  if (set == nullptr) return;
  call.reply.array(call.args.size() - 2);
  for (const std::string_view name : call.args.subspan(2)) {
    const auto score = set->score(name);
    score ? write_geo_point(call.reply, geo::point_of(*score)) : call.reply.null_array();
  }
}

void geohash_command(Call& call) {
  const SortedSet* set = find_to_read<SortedSet>(call);
  if (set == nullptr) return;
  call.reply.array(call.args.size() - 2);
  for (const std::string_view name : call.args.subspan(2)) {
    if (const auto score = set->score(name)) {
      const auto text = geo::standard_geohash(geo::point_of(*score));
      call.reply.bulk({text.data(), text.size()});
    } else {
      call.reply.null();
    }
  }
}

void geodist_command(Call& call) {
  double meters_per_unit = 1;
  if (call.args.size() > 5) return call.reply.error(errors::kSyntax);
  if (call.args.size() == 5 && !read_geo_unit(call, 4, meters_per_unit)) return;
  const SortedSet* set = find_to_read<SortedSet>(call);
  if (set == nullptr) return;
  const auto from = set->score(call.args[2]);
  const auto to = set->score(call.args[3]);
  if (!from || !to) return call.reply.null();
  const double meters = geo::Origin(geo::point_of(*from)).meters_to(geo::point_of(*to));
  write_geo_distance(call.reply, meters / meters_per_unit);
}

}  // namespace

bool read_geo_point(Call& call, size_t position, geo::Point& point) {
  const auto longitude = parse_real(call.args[position]);
  const auto latitude = parse_real(call.args[position + 1]);
  if (!longitude || !latitude) return fail(call, errors::kNotFloat);
  point = {*longitude, *latitude};
  return point.on_map() || fail(call, fmt::format("ERR invalid longitude,latitude pair {:f},{:f}",
                                                  *longitude, *latitude));
}

bool read_geo_unit(Call& call, size_t position, double& meters_per_unit) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"m", 1}, {"km", 1000}, {"ft", 0.3048}, {"mi", 1609.34}};
  for (const auto& [name, meters] : kUnits) {
    if (!is_option(call, position, name)) continue;
    meters_per_unit = meters;
    return true;
  }
  return fail(call, "ERR unsupported unit provided. please use M, KM, FT, MI");
}

void write_geo_point(resp::Writer reply, geo::Point point) {
  reply.array(2);
  write_geo_degrees(reply, point.longitude);
  write_geo_degrees(reply, point.latitude);
}

// With four decimals. Redis scales before it rounds, which "%.4f" would not.
void write_geo_distance(resp::Writer reply, double distance) {
  constexpr int kScale = 10'000;
  const int64_t scaled = std::llrint(distance * kScale);
  char text[32];
  char* const point = std::to_chars(text, text + 20, scaled / kScale).ptr;
  // The leading one keeps the zeros behind it, and makes way for the point.
  char* const end = std::to_chars(point, std::end(text), kScale + scaled % kScale).ptr;
  *point = '.';
  reply.bulk({text, end});
}

void add_geo_commands(Registry& registry) {
  registry.add("geoadd", geoadd_command);
  registry.add("geopos", geopos_command);
  registry.add("geohash", geohash_command);
  registry.add("geodist", geodist_command);
  add_geo_search_commands(registry);
}

}  // namespace stele::server
