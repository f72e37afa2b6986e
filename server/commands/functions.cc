#include "server/commands/registry.h"

namespace stele::server {

void add_function_commands(Registry& /*registry*/) {}

}  // namespace stele::server
