// A connection that carries the plain commands of many clients with the same database and RESP
// version. It connects when it is first needed, and never sends a command twice. In a cluster it
// returns the exchanges whose commands can safely be sent again, rather than failing them.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "common/net/link.h"
#include "common/protocol/databases.h"
#include "common/resp/reply_parser.h"
#include "proxy/forward/errors.h"
#include "proxy/forward/exchange.h"
#include "proxy/forward/shard.h"

namespace stele::proxy {

inline constexpr size_t kBulkLaneBytes = size_t{128} << 10;

class Upstream final : net::Link::Owner, Connection {
 public:
  Upstream(Shard& shard, int db, resp::Protocol protocol, Lane lane, Errors& errors);

  // Whether a command for `wanted` may follow a client's earlier ones here.
  bool suits(const Upstream& wanted) const;
  // Only the last exchange may take further commands.
  bool ends_with(const Exchange& exchange) const {
    return !exchanges_.empty() && exchanges_.back().get() == &exchange;
  }
  void add(Ref<Exchange> exchange);
  using Connection::superseded;
  bool idle() const { return exchanges_.empty() && answered_.empty(); }
  Lane lane() const { return lane_; }
  // In a cluster, after add() and before each request.
  void name_map() { shard_.name_map(told_version_, requests()); }
  // After add(): the requests that follow run with this user's rights.
  void act_for(const acl::User& user) {
    if (user.name != user_) switch_user(user.name);
  }
  // Where the last exchange's requests go.
  resp::Output& requests() { return greeting_replies_ == 0 ? link_.output() : early_; }

 private:
  enum class Step { kTookReply, kNeedsInput, kFailed };

  Activity activity() const override {
    return {link_.progress(), link_.connected() && !exchanges_.empty()};
  }
  void drain(const std::shared_ptr<void>& unfinished) override;
  void fail(std::string_view why) override { end(why, Exchange::Carrier::kNoneSinceLoss); }
  void on_superseded() override;
  void on_replies() override;
  void on_lost(std::string_view why) override { fail(why); }

  void connect();
  void switch_user(const std::string& name);
  Step take_greeting_reply();
  Step deliver();
  bool is_redirection(std::string_view input) const {
    return told_version_ >= 0 && input.starts_with(protocol::kRedirectionType) &&
           scanner_.between_replies();
  }
  Step take_redirection();
  void end(std::string_view why, Exchange::Carrier returned_as);

  Shard& shard_;
  Registry<Connection>::Entry registration_{shard_.connections(), *this};
  int db_;
  resp::Protocol protocol_;
  Lane lane_;
  Errors& errors_;
  net::Link link_;
  std::string user_;
  int64_t told_version_ = -1;
  // Commands are held back until the connection is known to be in the right database.
  size_t greeting_replies_ = 0;
  resp::Output early_;
  resp::ReplyScanner scanner_;
  size_t reply_bytes_ = 0;
  std::deque<Ref<Exchange>> exchanges_;  // bounded by the clients' windows
  std::vector<Ref<Exchange>> answered_;
};

// One thread's upstreams: one for each server, database, RESP version and lane that has been used.
class UpstreamPool {
 public:
  explicit UpstreamPool(Errors& errors) : errors_(errors) {}

  // It is not superseded. It lives at least as long as it has an exchange.
  Upstream& get(Shard& shard, int db, resp::Protocol protocol, Lane lane);
  // Frees those that are superseded and idle.
  void trim();

 private:
  static constexpr size_t kPerShard = size_t{protocol::kDatabases} * 2 * 4;

  Errors& errors_;
  std::vector<std::unique_ptr<Upstream>> upstreams_;
  std::vector<std::unique_ptr<Upstream>> superseded_;
};

}  // namespace stele::proxy
