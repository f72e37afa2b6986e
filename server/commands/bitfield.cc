#include "server/commands/registry.h"

namespace stele::server {

void add_bitfield_commands(Registry& /*registry*/) {}

}  // namespace stele::server
