#include "server/commands/registry.h"

namespace stele::server {

void add_sort_commands(Registry& /*registry*/) {}

}  // namespace stele::server
