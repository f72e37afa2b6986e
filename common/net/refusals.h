// What is said to, and of, a client that is turned away before it has spoken any RESP.
#pragma once

#include <string_view>

#include "common/net/address.h"

namespace stele::net {

// Of a connection's first bytes. No RESP starts like either record that a handshake can start with.
inline bool starts_like_tls(std::string_view bytes) {
  constexpr char kAlert = 21;
  constexpr char kHandshake = 22;
  return (bytes[0] == kHandshake || bytes[0] == kAlert) && (bytes.size() < 2 || bytes[1] == 3);
}

// Strangers cause these, so each cause is logged once a minute at most, with a count of the rest.
// `cause` must not hold a peer's text. Safe from any thread.
void log_refused_client(const Address& peer, std::string_view cause);

}  // namespace stele::net
