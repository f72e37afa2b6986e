// The answer to STELE SYNC, by which a proxy learns that the server has dealt with all that it
// passed on for a client, and what state that left. It is framed as a RESP3 attribute, which no
// other reply starts with, so the proxy can take it out of the client's stream.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/connection/identity.h"

namespace stele::connection {

inline constexpr char kClientStateType = '|';

struct ClientState {
  int db;
  resp::Protocol protocol;
  std::string name;
  Modes modes;
};

void write_client_state(resp::Output& output, const ClientState& state);
std::optional<ClientState> parse_client_state(std::string_view frame);

// Nothing if it is out of range.
std::optional<resp::Protocol> to_protocol(std::optional<int64_t> number);

}  // namespace stele::connection
