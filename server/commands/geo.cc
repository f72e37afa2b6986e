#include "server/commands/registry.h"

namespace stele::server {

void add_geo_commands(Registry& /*registry*/) {}

}  // namespace stele::server
