#include "server/commands/registry.h"

namespace stele::server {

void add_hyperloglog_commands(Registry& /*registry*/) {}

}  // namespace stele::server
