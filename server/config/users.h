// The users that the settings define: by requirepass, and by `user` lines or an aclfile.
#pragma once

#include <string>
#include <vector>

#include "common/acl/user.h"
#include "server/config/config.h"

namespace stele::server {

// The default user is among them. Unless a line defines it, it has requirepass. Throws
// settings::Error, which quotes no password.
std::vector<acl::User> configured_users(const Config& config);

// Only those that the file defines. Throws likewise.
std::vector<acl::User> read_acl_file(const std::string& path, acl::NewChannels channels);

}  // namespace stele::server
