// The RESP connection under a session. It dials, authenticates, learns what the server is, cuts
// what arrives into messages, and gives up on a server that stays silent. After a failure it dials
// again by itself.
#pragma once

#include <memory>
#include <string>

#include "common/net/link.h"
#include "common/protocol/messages.h"
#include "proxy/config/config.h"

namespace stele::proxy {

class ControlConnection final : net::Link::Owner {
 public:
  class Owner {
   public:
    virtual void on_greeted() = 0;
    // These two come only between on_greeted() and on_failed(). The owner must keep the server
    // talking; ticks come at least four times in each lease and each server timeout.
    virtual void on_tick() = 0;
    virtual void on_message(std::string_view reply_or_push) = 0;
    // The connection is already closed.
    virtual void on_failed() = 0;

   protected:
    ~Owner() = default;
  };

  // `config` must outlive it.
  ControlConnection(net::Loop& loop, const Config& config, Owner& owner);

  // These two close any connection without calling the owner. The first dials from the loop.
  void open(ServerConfig server);
  void close(std::string why);

  // Brings the next attempt forward, unless one is under way or has succeeded.
  void dial_now();
  // From on_failed(): sets the time of the next attempt.
  void dial_after(int64_t delay_ns) { timer_->start(delay_ns); }
  void fail(std::string why) { fail(std::move(why), Cause::kOther); }
  resp::Output& output() { return link_.output(); }

  const ServerConfig& server() const { return server_; }
  bool greeted() const { return stage_ == Stage::kGreeted; }
  // Whether nothing has come for a whole tick, although the owner keeps the server talking.
  bool overdue() const { return silence_ns_ > tick_ns(); }
  // What the server said of itself. A server that is not Stele has version zero.
  const protocol::Greeting& greeting() const { return greeting_; }
  // Where the name led. Other connections go there too, so that all reach the same server.
  const net::Address& endpoint() const { return endpoint_; }
  std::string_view user() const { return config_.user_for(server_); }
  // Writes the AUTH that a connection to the server needs, and returns whether there is one.
  bool write_login(resp::Output& requests) const;

  // The latest failure, and whether that was for want of an answer and none has come since.
  const std::string& failure() const { return failure_; }
  bool silent() const { return silent_; }
  bool ever_failed() const { return ever_failed_; }

 private:
  enum class Stage : uint8_t { kDialing, kAuthenticating, kGreeting, kGreeted };
  enum class Cause : uint8_t { kSilence, kOther };

  void on_connected() override;
  void on_replies() override;
  void on_lost(std::string_view why) override;

  void tick();
  int64_t tick_ns() const;
  void take_auth_reply(std::string_view reply);
  void take_greeting(std::string_view reply);
  void refused(std::string_view reply);
  void fail(std::string why, Cause cause);
  void hang_up();

  const Config& config_;
  ServerConfig server_;
  Owner& owner_;
  net::Link link_;
  std::unique_ptr<net::Timer> timer_;
  Stage stage_ = Stage::kDialing;
  resp::ReplyScanner scanner_;
  size_t scanned_bytes_ = 0;
  int64_t silence_ns_ = 0;

  protocol::Greeting greeting_;
  net::Address endpoint_;
  std::string password_;  // empty if the server needs none
  std::string failure_;
  bool silent_ = false;
  bool ever_failed_ = false;
};

}  // namespace stele::proxy
