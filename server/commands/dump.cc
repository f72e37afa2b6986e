#include "server/commands/registry.h"

namespace stele::server {

void add_dump_commands(Registry& /*registry*/) {}

}  // namespace stele::server
