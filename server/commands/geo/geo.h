// What the geo commands share. A reader that fails has written the error reply.
#pragma once

#include "server/engine/call.h"
#include "server/types/geohash.h"

namespace stele::server {

// A longitude at `position`, and a latitude behind it.
bool read_geo_point(Call& call, size_t position, geo::Point& point);
bool read_geo_unit(Call& call, size_t position, double& meters_per_unit);

void write_geo_point(resp::Writer reply, geo::Point point);
void write_geo_distance(resp::Writer reply, double distance);

void add_geo_search_commands(Registry& registry);

}  // namespace stele::server
