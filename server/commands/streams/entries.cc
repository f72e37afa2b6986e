#include "server/commands/registry.h"

namespace stele::server {

void add_stream_commands(Registry& /*registry*/) {}

}  // namespace stele::server
