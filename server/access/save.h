// ACL SAVE's file.
#pragma once

#include <string>

#include "common/acl/users.h"

namespace stele::server {

// Writes a temporary file beside it, checks that this loads as the same users, syncs it and renames
// it. The file keeps its permissions, and a symbolic link its target. Throws std::runtime_error.
void save_users(const acl::Users& users, const std::string& path);

}  // namespace stele::server
