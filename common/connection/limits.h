// The rules of Config that the server and the proxy apply alike.
#pragma once

#include <string_view>

#include "common/acl/user.h"
#include "common/connection/config.h"
#include "common/net/loop.h"

namespace stele::connection {

inline constexpr std::string_view kTooManyClients = "-ERR max number of clients reached\r\n";
inline constexpr std::string_view kQueryBufferError =
    "ERR Protocol error: client-query-buffer-limit reached";

// Whether a new client may stay, given how many there are already. If not, it has been told why.
bool admit(net::Stream& stream, const Config& config, const acl::User& default_user,
           size_t clients);

// The most input that may wait for one client.
uint64_t input_limit(const Config& config, bool authenticated);

class OutputWatch {
 public:
  bool exceeded(const OutputLimit& limit, size_t bytes, int64_t now_ns);

 private:
  int64_t over_soft_since_ns_ = -1;
};

}  // namespace stele::connection
