// The settings that the server and the proxy share.
#pragma once

#include <string>

#include "common/connection/config.h"
#include "common/settings/table.h"

namespace stele::settings {

// One table: listening and access, then the program's `own`, then the limits on clients.
Table with_common_settings(connection::Config& connections, std::string& loglevel,
                           const Table& own);

Value fabric_choice(std::string& field);

// Throws Error if no client could ever connect.
void check_listening(const connection::Config& connections);

}  // namespace stele::settings
