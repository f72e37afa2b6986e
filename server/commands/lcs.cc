#include "server/commands/registry.h"

namespace stele::server {

void add_lcs_commands(Registry& /*registry*/) {}

}  // namespace stele::server
