// Binds every command of the table to its handler.
#pragma once

#include "server/engine/call.h"

namespace stele::server {

Registry make_registry();

// Each family of commands has a file, which defines one of these.
void add_acl_commands(Registry& registry);
void add_bitfield_commands(Registry& registry);
void add_bitmap_commands(Registry& registry);
void add_client_tracking_commands(Registry& registry);
void add_config_commands(Registry& registry);
void add_connection_commands(Registry& registry);
void add_control_commands(Registry& registry);
void add_dump_commands(Registry& registry);
void add_expiry_commands(Registry& registry);
void add_function_commands(Registry& registry);
void add_geo_commands(Registry& registry);
void add_hash_commands(Registry& registry);
void add_hyperloglog_commands(Registry& registry);
void add_introspection_commands(Registry& registry);
void add_key_commands(Registry& registry);
void add_lcs_commands(Registry& registry);
void add_list_commands(Registry& registry);
void add_list_pop_commands(Registry& registry);
void add_monitoring_commands(Registry& registry);
void add_pubsub_commands(Registry& registry);
void add_random_member_commands(Registry& registry);
void add_scan_commands(Registry& registry);
void add_scripting_commands(Registry& registry);
void add_set_commands(Registry& registry);
void add_sort_commands(Registry& registry);
void add_sorted_algebra_commands(Registry& registry);
void add_sorted_range_commands(Registry& registry);
void add_sorted_set_commands(Registry& registry);
void add_stream_commands(Registry& registry);
void add_string_commands(Registry& registry);
void add_string_edit_commands(Registry& registry);
void add_transaction_commands(Registry& registry);

}  // namespace stele::server
