// The timeout of a blocking command that goes on waiting at another server.
#pragma once

#include "proxy/forward/kept_request.h"

namespace stele::proxy {

// The request with what is left of its timeout, which is never zero, since that means for ever. One
// that has none, or a malformed one, stays as it is.
KeptRequest deduct_wait(const KeptRequest& kept, int64_t waited_ms);

}  // namespace stele::proxy
