// Consecutive commands of one client on one upstream, and the way back for their replies. The
// client's queue and the upstream's share it, and either may go first.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "common/resp/output.h"
#include "common/resp/writer.h"

namespace stele::proxy {

class Client;
class Upstream;

// Makes one reply out of the complete replies of several servers.
using Merge = std::function<void(std::span<const std::string> parts, resp::Output& output)>;

struct Exchange final : Shared {
  void on_unreferenced() override { delete this; }

  Client* client = nullptr;  // null once it has gone
  Upstream* upstream = nullptr;
  uint32_t unanswered = 0;
  // Of the last commands, how many in a row change nothing. If more than these are unanswered when
  // the upstream is lost, nobody can tell the client what happened.
  uint32_t harmless_tail = 0;
  bool broken = false;
  uint32_t cost = 0;  // its share of the client's window
  size_t largest_reply_bytes = 0;

  // The client's own output once this is first in its queue, `held` before, or null to discard.
  resp::Output* sink = &held;
  resp::Output held;

  // For a request of the proxy's own, which has no client: called once `held` has the reply.
  std::function<void(std::string_view reply)> on_reply;

  // Set on the first of the `parts` exchanges that answer one command together.
  Merge merge;
  uint32_t parts = 0;
  bool is_part = false;
};

}  // namespace stele::proxy
