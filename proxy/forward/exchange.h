// Consecutive commands of one client on one upstream, and the way back for their replies. The
// client's queue and the upstream's share it, and either may go first.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "common/acl/users.h"
#include "common/resp/writer.h"
#include "proxy/forward/kept_request.h"
#include "proxy/forward/merges.h"

namespace stele::proxy {

// Long transfers, and scripts and flushes, have upstreams of their own, so that short commands do
// not queue behind them, and so that SCRIPT KILL has a way in. A pause waits for the others to
// drain, and a change to the users for other proxies, so they have one too.
enum class Lane : uint8_t { kShort, kBulk, kSlow, kPause };

// How commands were sent. By the time that they are sent again, their client may have changed.
struct Way {
  size_t shard;
  int db;
  resp::Protocol protocol;
  Lane lane;
  acl::UserRef user;
};

struct Exchange final : Shared {
  class Owner {
   public:
    // Some or all of its replies are in its sink. As Waiter::resume(), it may destroy the owner.
    virtual void on_replies() = 0;
    // The upstream was lost. Unless the exchange is `broken` or has been returned, errors stand in
    // for its replies.
    virtual void on_lost(const Exchange& exchange) = 0;

   protected:
    ~Owner() = default;
  };

  enum class Carrier : uint8_t {
    kUpstream,
    // With these two it has been returned, and its unanswered commands may be sent again.
    kNoneSinceRedirection,
    kNoneSinceLoss,
    kResender,
  };

  void on_unreferenced() override { delete this; }
  bool in_flight() const { return unanswered > 0 && carrier == Carrier::kUpstream; }
  bool returned() const {
    return carrier == Carrier::kNoneSinceRedirection || carrier == Carrier::kNoneSinceLoss;
  }

  Owner* owner = nullptr;  // null once it has gone
  bool local = false;      // it holds replies of the proxy's own, and is on no upstream
  uint32_t unanswered = 0;
  // Of the last commands, how many in a row change nothing. If more than these are unanswered when
  // the upstream is lost, nobody can tell the client what happened, and the exchange is broken.
  uint32_t harmless_tail = 0;
  bool broken = false;
  Carrier carrier = Carrier::kUpstream;
  uint32_t cost = 0;  // its share of the client's window
  size_t largest_reply_bytes = 0;

  // The client's own output once this is first in its queue, `buffer` before, or null to discard.
  resp::Output* sink = &buffer;
  resp::Output buffer;

  // For a request of the proxy's own, which has no owner: called once `buffer` has the reply.
  std::function<void(std::string_view reply)> on_reply;

  // Set on the first of the `parts` exchanges that answer one command together.
  Merger merger;
  uint32_t parts = 0;  // zero: it is no part of a merge

  // Only in a cluster. Without a way it is never returned.
  std::optional<Way> way;
  std::vector<KeptRequest> requests;  // one for each reply
};

}  // namespace stele::proxy
