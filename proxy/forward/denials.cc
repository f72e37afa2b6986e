#include "proxy/forward/denials.h"

#include "common/connection/client_list.h"
#include "common/protocol/messages.h"

namespace stele::proxy {
namespace {

// The server keeps no more.
constexpr size_t kMaxDeniedObjectBytes = size_t{16} << 10;

}  // namespace

void write_denial(resp::Output& requests, const Request& request,
                  const connection::ClientReport& client, bool at_exec) {
  const acl::Denial denial{request.denied_for, request.denied_at};
  resp::write_request(
      requests, {protocol::kCommand, "DENY", acl::name_of(denial.reason), request.command->name,
                 denial.object(*request.command, request.args).substr(0, kMaxDeniedObjectBytes),
                 client.identity.user->name,
                 connection::describe(client, client.identity.active_ns), at_exec ? "1" : "0"});
}

void write_failed_login(resp::Output& requests, const Request& request, std::string_view user,
                        const connection::ClientReport& client) {
  resp::write_request(
      requests, {protocol::kCommand, "DENY", acl::name_of(acl::Reason::kLogin),
                 request.command->name, request.args[0], user.substr(0, kMaxDeniedObjectBytes),
                 connection::describe(client, client.identity.active_ns), "0"});
}

}  // namespace stele::proxy
