// A connection that carries the plain commands of many clients with the same database and RESP
// version. It connects when it is first needed, and never sends a command twice.
#pragma once

#include <deque>
#include <vector>

#include "common/net/link.h"
#include "common/resp/reply_parser.h"
#include "proxy/forward/exchange.h"

namespace stele::proxy {

class Shard;

// Long transfers and scripts have upstreams of their own, so that short commands do not queue
// behind them, and so that SCRIPT KILL has a way in.
enum class Lane : uint8_t { kShort, kBulk, kScript };
inline constexpr size_t kBulkLaneBytes = size_t{128} << 10;

class Upstream final : net::Link::Owner {
 public:
  Upstream(Shard& shard, int db, resp::Protocol protocol, Lane lane);
  ~Upstream();

  // Whether a command for `wanted` may follow a client's earlier ones here.
  bool suits(const Upstream& wanted) const;
  // Only the last exchange may take further commands.
  bool ends_with(const Exchange& exchange) const {
    return !exchanges_.empty() && exchanges_.back().get() == &exchange;
  }
  void add(Ref<Exchange> exchange);
  // Where the last exchange's requests go.
  resp::Output& requests() { return greeting_replies_ == 0 ? link_.output() : early_; }

  void fail(std::string_view why);

 private:
  void on_replies() override;
  void on_lost(std::string_view why) override { fail(why); }

  void connect();
  // These return false if they need more input, or have failed the upstream.
  bool take_greeting_reply();
  bool deliver();

  Shard& shard_;
  int db_;
  resp::Protocol protocol_;
  Lane lane_;
  net::Link link_;
  // Commands are held back until the connection is known to be in the right database.
  size_t greeting_replies_ = 0;
  resp::Output early_;
  resp::ReplyScanner scanner_;
  size_t reply_bytes_ = 0;
  std::deque<Ref<Exchange>> exchanges_;  // bounded by the clients' windows
  std::vector<Ref<Client>> answered_;
};

}  // namespace stele::proxy
