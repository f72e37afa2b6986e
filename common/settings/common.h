// The settings that the server and the proxy share.
#pragma once

#include <string>

#include "common/connection/config.h"
#include "common/settings/table.h"

namespace stele::settings {

// One table: listening and access, then the program's `own`, the limits on clients, and TLS.
Table with_common_settings(connection::Config& connections, std::string& loglevel,
                           const Table& own);

Value fabric_choice(std::string& field);

// Throws Error if no client could ever connect, and net::TlsError if TLS is on and cannot work.
void check_listening(const connection::Config& connections);

}  // namespace stele::settings
