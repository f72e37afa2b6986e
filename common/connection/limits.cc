#include "common/connection/limits.h"

#include <algorithm>

namespace stele::connection {
namespace {

constexpr std::string_view kProtectedMode =
    "-DENIED Stele is running in protected mode: it has no password, so it takes connections only "
    "from the loopback interface. Set --requirepass or, on a network that you trust, "
    "--protected-mode no.\r\n";
constexpr uint64_t kUnauthenticatedInputBytes = 1 << 20;

}  // namespace

bool admit(net::Stream& stream, const Config& config, const acl::User& default_user,
           size_t clients) {
  const bool exposed =
      config.protected_mode && default_user.no_password && !stream.peer_is_loopback();
  if (!exposed && clients < config.maxclients) return true;
  stream.write({exposed ? &kProtectedMode : &kTooManyClients, 1});
  // Otherwise closing on an unread request would reset the connection before the error is read.
  stream.finish_writing();
  return false;
}

uint64_t input_limit(const Config& config, bool authenticated) {
  return authenticated ? config.client_query_buffer_limit
                       : std::min(config.client_query_buffer_limit, kUnauthenticatedInputBytes);
}

bool OutputWatch::exceeded(const OutputLimit& limit, size_t bytes, int64_t now_ns) {
  if (limit.hard_bytes != 0 && bytes >= limit.hard_bytes) return true;
  if (limit.soft_bytes == 0 || bytes < limit.soft_bytes) {
    over_soft_since_ns_ = -1;
    return false;
  }
  if (over_soft_since_ns_ < 0) over_soft_since_ns_ = now_ns;
  return static_cast<uint64_t>((now_ns - over_soft_since_ns_) / kSecond) > limit.soft_seconds;
}

}  // namespace stele::connection
