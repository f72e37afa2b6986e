// One thread's session with one server, on a connection of its own. It connects, learns what the
// server is, attaches over the best fabric that works, and keeps the lease renewed. It is also the
// heartbeat by which the server is judged reachable. After any failure it starts again.
#pragma once

#include <deque>
#include <memory>
#include <string>

#include "common/net/link.h"
#include "common/protocol/messages.h"
#include "proxy/config/config.h"
#include "proxy/reader/attachment.h"
#include "proxy/reader/lease_state.h"

namespace stele::proxy {

class Worker;

class Session final : net::Link::Owner {
 public:
  class Observer {
   public:
    virtual void on_greeted() = 0;
    virtual void on_ready() = 0;
    // An attempt to connect has failed, or the server has been silent for too long.
    virtual void on_unreachable() = 0;

   protected:
    ~Observer() = default;
  };

  class Fetcher {
   public:
    // Called exactly once for each fetch. The reply is empty if the session ended meanwhile.
    virtual void on_fetched(std::string_view reply, int64_t requested_ns) = 0;

   protected:
    ~Fetcher() = default;
  };

  Session(Worker& worker, const ServerConfig& server, Observer& observer);

  // Whether commands can be sent: the server has answered, and attaching has had its chance.
  bool ready() const { return ready_; }
  // How long a command should wait for ready(). It also brings the next attempt forward.
  int64_t patience_ns();
  // Why it is not ready.
  const std::string& trouble() const { return trouble_; }

  // What the server said of itself. A server that is not Stele has version zero.
  const protocol::Greeting& greeting() const { return greeting_; }
  // Where the name led. Other connections go there too, so that all reach the same server.
  const net::Address& endpoint() const { return endpoint_; }
  // Empty if the server needs none.
  const std::string& password() const { return password_; }

  const LeaseState& lease() const { return lease_; }
  // The rest only while lease().session() is not zero.
  Attachment& attachment() { return *attachment_; }
  // The caller appends the keys as bulk strings.
  resp::Output& begin_fetch(Fetcher& fetcher, int db, size_t keys, int64_t now_ns);
  // Asks to be sent the key's next descriptors as it changes.
  void follow(int db, std::string_view key);
  void note_hit(CachedDescriptor& held, std::string_view key) {
    if (held.reported != round_ && !sample_full_) report_hit(held, key);
  }
  void note_batch(const rdma::Batch& batch);

 private:
  enum class Awaited : uint8_t { kAuth, kGreeting, kTicket, kRenewal, kPong, kFetch };

  struct Request {
    Awaited awaited;
    uint32_t session;
    int64_t sent_ns;
    Fetcher* fetcher;
  };

  void on_connected() override;
  void on_replies() override;
  void on_lost(std::string_view why) override { fail(std::string(why), /*silent=*/false); }

  void connect();
  void tick();
  void send(Awaited awaited, std::initializer_list<std::string_view> words);
  // False if the connection was given up.
  bool handle(std::string_view reply);
  bool handle_retirements(std::string_view push);
  bool handle_change(std::string_view push);
  bool handle_greeting(std::string_view reply);
  void handle_ticket(std::string_view reply);
  bool handle_renewal(const Request& request, std::string_view reply);
  void attach_from(size_t port);
  void on_attached(const std::string& error);
  void detach();
  void renew();
  void report_hit(CachedDescriptor& held, std::string_view key);
  void become_ready();
  void fail(const std::string& why, bool silent);
  void warn(const std::string& message);
  int64_t tick_ns() const;

  Worker& worker_;
  const ServerConfig& server_;
  Observer& observer_;
  net::Link link_;
  resp::ReplyScanner scanner_;
  size_t scanned_bytes_ = 0;
  std::deque<Request> requests_;  // a heartbeat, and at most one fetch for each client
  Request last_answered_{};
  std::unique_ptr<net::Timer> timer_;

  protocol::Greeting greeting_;
  net::Address endpoint_;
  std::string password_;
  bool greeted_ = false;
  bool ready_ = false;
  bool was_silent_ = false;
  int failures_ = 0;
  int64_t greeted_ns_ = 0;
  int64_t silence_ns_ = 0;
  bool heartbeat_out_ = false;
  std::string trouble_ = "no answer yet";
  std::string last_warning_;

  size_t port_ = 0;              // of the worker's, the one attached or being tried
  int64_t attach_again_ns_ = 0;  // zero: not planned
  std::string attach_errors_;
  std::unique_ptr<Attachment> attachment_;
  LeaseState lease_;
  protocol::Grant grant_{};

  // Each key is reported once a round, so that the hottest do not fill every sample.
  protocol::HitSample sample_;
  bool sample_full_ = false;
  uint8_t round_ = 1;
  int renewals_in_round_ = 0;
};

}  // namespace stele::proxy
