// The parts of add_stream_commands().
#pragma once

#include "server/engine/call.h"

namespace stele::server {

void add_stream_group_commands(Registry& registry);
void add_stream_inspection_commands(Registry& registry);
void add_stream_pending_commands(Registry& registry);
void add_stream_read_commands(Registry& registry);

}  // namespace stele::server
