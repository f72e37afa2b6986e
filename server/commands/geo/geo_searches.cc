// GEOSEARCH, the older GEORADIUS commands, and their storing forms.
#include <fmt/core.h>

#include <algorithm>
#include <compare>
#include <memory>
#include <optional>
#include <vector>

#include "server/commands/arguments.h"
#include "server/commands/data.h"
#include "server/commands/geo/geo.h"
#include "server/commands/numbers.h"
#include "server/types/geo_search.h"
#include "server/types/partial_sort.h"
#include "server/types/sorted_set.h"

namespace stele::server {
namespace {

enum class GeoOrder : uint8_t { kAsFound, kNearestFirst, kFarthestFirst };

struct GeoQuery {
  geo::Shape shape;
  GeoOrder order = GeoOrder::kAsFound;
  int64_t count = 0;  // zero: all
  bool any = false;   // the first `count` that are found will do
  bool with_distance = false;
  bool with_hash = false;
  bool with_point = false;
  std::optional<Key> target;
  bool stores_distances = false;

  size_t extras() const { return size_t{with_distance} + size_t{with_hash} + size_t{with_point}; }
};

// With no members there is nothing to search, and so any name will do.
bool read_geo_member(Call& call, size_t position, const SortedSet& set, geo::Point& point) {
  const auto score = set.score(call.args[position]);
  if (score) point = geo::point_of(*score);
  return score || set.empty() || fail(call, "ERR could not decode requested zset member");
}

bool read_geo_circle(Call& call, size_t position, geo::Shape& shape) {
  const auto radius = parse_real(call.args[position]);
  if (!radius) return fail(call, "ERR need numeric radius");
  if (*radius < 0) return fail(call, "ERR radius cannot be negative");
  shape.half_width = shape.half_height = *radius;
  return read_geo_unit(call, position + 1, shape.meters_per_unit);
}

bool read_geo_box(Call& call, size_t position, geo::Shape& shape) {
  const auto width = parse_real(call.args[position]);
  const auto height = parse_real(call.args[position + 1]);
  if (!width) return fail(call, "ERR need numeric width");
  if (!height) return fail(call, "ERR need numeric height");
  if (*width < 0 || *height < 0) return fail(call, "ERR height or width cannot be negative");
  shape.is_box = true;
  shape.half_width = *width / 2;
  shape.half_height = *height / 2;
  return read_geo_unit(call, position + 2, shape.meters_per_unit);
}

// Reads an option that all the commands have, and leaves `at` on its last word.
bool read_common_geo_option(Call& call, size_t& at, GeoQuery& query) {
  if (is_option(call, at, "withdist")) {
    query.with_distance = true;
  } else if (is_option(call, at, "withhash")) {
    query.with_hash = true;
  } else if (is_option(call, at, "withcoord")) {
    query.with_point = true;
  } else if (is_option(call, at, "any")) {
    query.any = true;
  } else if (is_option(call, at, "asc")) {
    query.order = GeoOrder::kNearestFirst;
  } else if (is_option(call, at, "desc")) {
    query.order = GeoOrder::kFarthestFirst;
  } else if (is_option(call, at, "count", 1)) {
    return read_integer(call, ++at, query.count) &&
           (query.count > 0 || fail(call, "ERR COUNT must be > 0"));
  } else {
    return fail(call, errors::kSyntax);
  }
  return true;
}

bool check_geo_extras(Call& call, const GeoQuery& query, std::string_view storing) {
  return !query.target || query.extras() == 0 ||
         fail(call,
              fmt::format("ERR {} is not compatible with WITHDIST, WITHHASH and WITHCOORD options",
                          storing));
}

bool read_georadius_options(Call& call, size_t first, GeoQuery& query) {
  for (size_t i = first; i < call.args.size(); ++i) {
    const bool distances = is_option(call, i, "storedist", 1);
    if ((distances || is_option(call, i, "store", 1)) && call.command.has(commands::kWrite)) {
      query.stores_distances = distances;
      query.target = call.key(++i);
    } else if (!read_common_geo_option(call, i, query)) {
      return false;
    }
  }
  return check_geo_extras(call, query, "STORE option in GEORADIUS");
}

// A centre or a size may be given again, but not in the other way.
bool read_geosearch_options(Call& call, size_t first, const SortedSet& set, GeoQuery& query) {
  bool from_member = false;
  bool from_point = false;
  bool by_radius = false;
  geo::Shape& shape = query.shape;
  for (size_t i = first; i < call.args.size(); ++i) {
    if (!from_point && is_option(call, i, "frommember", 1)) {
      if (!read_geo_member(call, ++i, set, shape.centre)) return false;
      from_member = true;
    } else if (!from_member && is_option(call, i, "fromlonlat", 2)) {
      if (!read_geo_point(call, i + 1, shape.centre)) return false;
      from_point = true;
      i += 2;
    } else if (!shape.is_box && is_option(call, i, "byradius", 2)) {
      if (!read_geo_circle(call, i + 1, shape)) return false;
      by_radius = true;
      i += 2;
    } else if (!by_radius && is_option(call, i, "bybox", 3)) {
      if (!read_geo_box(call, i + 1, shape)) return false;
      i += 3;
    } else if (query.target && is_option(call, i, "storedist")) {
      query.stores_distances = true;
    } else if (!read_common_geo_option(call, i, query)) {
      return false;
    }
  }
  const auto fail_for_lack = [&](std::string_view options) {
    return fail(
        call, fmt::format("ERR exactly one of {} can be specified for {}", options, call.args[0]));
  };
  return check_geo_extras(call, query, "GEOSEARCHSTORE") &&
         (from_member || from_point || fail_for_lack("FROMMEMBER or FROMLONLAT")) &&
         (by_radius || shape.is_box || fail_for_lack("BYRADIUS and BYBOX"));
}

// Members at the same distance come out as in Redis, whose sort is stable unless it is partial.
void keep_first_geo_matches(std::vector<geo::Match>& matches, size_t count, bool farthest) {
  const auto compare = [farthest](const geo::Match& a, const geo::Match& b) {
    return farthest ? b.meters <=> a.meters : a.meters <=> b.meters;
  };
  if (count < matches.size()) {
    sort_range(std::span(matches), {0, count}, compare);
    matches.resize(count);
  } else {
    std::stable_sort(matches.begin(), matches.end(),
                     [&](const auto& a, const auto& b) { return compare(a, b) < 0; });
  }
}

void write_geo_matches(Call& call, const GeoQuery& query, const std::vector<geo::Match>& matches) {
  call.reply.array(matches.size());
  for (const auto& [member, meters] : matches) {
    if (query.extras() > 0) call.reply.array(1 + query.extras());
    call.reply.bulk(member.name);
    if (query.with_distance) write_geo_distance(call.reply, meters / query.shape.meters_per_unit);
    if (query.with_hash) call.reply.integer(static_cast<int64_t>(member.score));
    if (query.with_point) write_geo_point(call.reply, geo::point_of(member.score));
  }
}

void run_geo_query(Call& call, const SortedSet& set, const GeoQuery& query,
                   std::string_view store_event) {
  if (query.any && query.count == 0) {
    return call.reply.error("ERR the ANY argument requires COUNT argument");
  }
  const size_t count = query.count == 0 ? SIZE_MAX : static_cast<size_t>(query.count);
  auto matches = geo::find_within(set.order(), query.shape, query.any ? count : SIZE_MAX);
  if (query.order != GeoOrder::kAsFound || (query.count != 0 && !query.any)) {
    keep_first_geo_matches(matches, count, query.order == GeoOrder::kFarthestFirst);
  }
  if (!query.target) return write_geo_matches(call, query, matches);

  auto result = std::make_unique<SortedSet>(/*small=*/false);
  for (const auto& [member, meters] : matches) {
    const double distance = meters / query.shape.meters_per_unit;
    result->set({member.name, query.stores_distances ? distance : member.score});
  }
  result->become_small_if_it_fits();
  store_result(call, *query.target, std::move(result), Event::kSortedSet, store_event);
}

void georadius_command(Call& call) {
  const SortedSet* set = find_to_read<SortedSet>(call);
  GeoQuery query;
  if (set != nullptr && read_geo_point(call, 2, query.shape.centre) &&
      read_geo_circle(call, 4, query.shape) && read_georadius_options(call, 6, query)) {
    run_geo_query(call, *set, query, "georadiusstore");
  }
}

void georadiusbymember_command(Call& call) {
  const SortedSet* set = find_to_read<SortedSet>(call);
  GeoQuery query;
  // If the key is missing, Redis does not look at the radius.
  if (set != nullptr && read_geo_member(call, 2, *set, query.shape.centre) &&
      (set->empty() || read_geo_circle(call, 3, query.shape)) &&
      read_georadius_options(call, 5, query)) {
    run_geo_query(call, *set, query, "georadiusstore");
  }
}

void geosearch_command(Call& call) {
  GeoQuery query;
  if (call.command.has(commands::kWrite)) query.target = call.key(1);
  const size_t source_at = query.target ? 2 : 1;
  const SortedSet* set = find_to_read<SortedSet>(call, source_at);
  if (set != nullptr && read_geosearch_options(call, source_at + 1, *set, query)) {
    run_geo_query(call, *set, query, "geosearchstore");
  }
}

}  // namespace

void add_geo_search_commands(Registry& registry) {
  registry.add("georadius", georadius_command);
  registry.add("georadius_ro", georadius_command);
  registry.add("georadiusbymember", georadiusbymember_command);
  registry.add("georadiusbymember_ro", georadiusbymember_command);
  registry.add("geosearch", geosearch_command);
  registry.add("geosearchstore", geosearch_command);
}

}  // namespace stele::server
