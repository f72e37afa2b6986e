// The commands that concern only a connection's own identity. The server and the proxy answer them
// with this same code. Each takes a runnable request and writes its whole reply.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "common/connection/identity.h"
#include "common/resp/output.h"

namespace stele::connection {

inline constexpr std::string_view kNoAuthError = "NOAUTH Authentication required.";
inline constexpr std::string_view kNoClusterError =
    "ERR This instance has cluster support disabled";

// Makes the client the default user, as it is on connecting.
void log_out(Identity& identity, const acl::Users& users);
// These two give the name of the user, if any, that the client failed to log in as.
using FailedLogin = std::optional<std::string_view>;
FailedLogin auth(Identity& identity, resp::Args args, const acl::Users& users,
                 resp::Output& output);
FailedLogin hello(Identity& identity, resp::Args args, const acl::Users& users,
                  resp::Output& output);
// Puts the identity back as it was on connecting, and replies +RESET.
void reset(Identity& identity, const acl::Users& users, resp::Output& output);

struct Credentials {
  std::string_view user;
  std::string_view password;
};
// Those that auth() or hello() may try for the request, in order. None for any other command.
std::vector<Credentials> credentials_in(const commands::Command& command, resp::Args args);

void select(Identity& identity, resp::Args args, resp::Output& output);
void client_setname(Identity& identity, resp::Args args, resp::Output& output);
void client_getname(const Identity& identity, resp::Output& output);
void client_no_evict(Identity& identity, resp::Args args, resp::Output& output);
void client_setinfo(Identity& identity, resp::Args args, resp::Output& output);

// Whether the argument is, or may be, a password.
bool is_secret(const commands::Command& command, resp::Args args, size_t position);

// Whether an unknown command is the start of an HTTP request. Such a client is closed without a
// reply, so that a web page cannot have a browser send commands in a request's body.
bool is_http(resp::Args args);

}  // namespace stele::connection
