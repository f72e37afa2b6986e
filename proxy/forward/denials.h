// How a server hears of what the proxy has refused a user. It logs that for ACL LOG, and answers as
// if it had refused the request itself.
#pragma once

#include "common/acl/authorize.h"
#include "common/connection/identity.h"
#include "proxy/forward/request.h"

namespace stele::proxy {

// For a request that is denied(). `at_exec`: it had been queued.
void write_denial(resp::Output& requests, const Request& request,
                  const connection::ClientReport& client, bool at_exec = false);
// The answer to this one means nothing.
void write_failed_login(resp::Output& requests, const Request& request, std::string_view user,
                        const connection::ClientReport& client);

}  // namespace stele::proxy
