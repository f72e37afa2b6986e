#include "common/cluster/etcd.h"

#include <fmt/core.h>

#include <algorithm>
#include <cassert>
#include <list>
#include <optional>
#include <utility>

#include "common/base/log.h"
#include "common/cluster/gateway.h"
#include "common/cluster/http.h"

namespace stele::cluster {
namespace {

using gateway::Refusal;

// Leaves time to try another member.
constexpr int64_t kConnectNs = kEtcdDeadlineNs / 2;
// A member that has kept a request for so long, and then fails, counts as silent.
constexpr int64_t kSilenceNs = kEtcdDeadlineNs / 3;
// For so long, a member that was silent is tried last.
constexpr int64_t kSuspicionNs = 30 * kSecond;
constexpr int64_t kMinWatchPauseNs = 50 * kMillisecond;
constexpr int64_t kMaxWatchPauseNs = kSecond;
// Any more wait their turn. A watch has a connection besides.
constexpr size_t kMaxCallsAtOnce = 4;

class Call;
class Watch;

class Etcd final : public Coordinator {
 public:
  Etcd(net::Loop& its_loop, EtcdSettings its_settings, std::shared_ptr<const net::Tls> certificates)
      : loop(its_loop),
        settings(std::move(its_settings)),
        tls_(loop, std::move(certificates)),
        suspect_until_ns_(settings.endpoints.size()) {
    assert(!settings.endpoints.empty());
    if (settings.user.empty()) token = "";
  }
  ~Etcd() override { assert(calls.empty() && watches.empty()); }

  std::unique_ptr<net::Operation> run(Transaction transaction,
                                      std::function<void(Outcome)> done) override;
  std::unique_ptr<net::Operation> watch(std::function<void()> changed) override;

  size_t member() const { return member_; }
  // To member().
  std::unique_ptr<HttpConnection> take_connection();
  void keep_connection(size_t member, std::unique_ptr<HttpConnection> connection);
  // Goes on to another member, unless it has done so already.
  void leave(size_t member, bool silent);

  net::Loop& loop;
  const EtcdSettings settings;
  std::optional<std::string> token;  // absent until it has logged in; empty if none is needed
  std::string etcd_id;               // from the first reply
  std::list<Call*> calls;            // oldest first, and only the first few have begun
  std::list<Watch*> watches;

 private:
  net::TlsStreams tls_;
  size_t member_ = 0;
  std::vector<int64_t> suspect_until_ns_;
  std::vector<std::unique_ptr<HttpConnection>> idle_;
};

// One request at one member, with the login that it may need first.
class Request : public net::Operation, HttpConnection::Handler {
 protected:
  Request(Etcd& etcd, std::string_view path, std::string body)
      : etcd_(etcd), path_(path), body_(std::move(body)) {}

  // Each of these may destroy the request. The first is only for a status of 200.
  virtual void on_reply(std::string& body, bool complete) = 0;
  virtual void on_failure(const std::string& why, bool worth_another_member) = 0;

  void begin() {
    member_ = etcd_.member();
    connection_ = etcd_.take_connection();
    began_ns_ = etcd_.loop.now_ns();
    logged_in_ = false;
    post();
  }

  void end() {
    if (connection_) etcd_.keep_connection(member_, std::move(connection_));
  }

  void fail(const std::string& why, bool of_member) {
    end();
    if (of_member) etcd_.leave(member_, waited_long());
    on_failure(fmt::format("etcd at {}: {}", etcd_.settings.endpoints[member_].text(), why),
               of_member);
  }

  void refused(const Refusal& refusal) {
    if (refusal.kind == Refusal::Kind::kLoginIsOff && logging_in_) return use_token("");
    const bool needs_login = refusal.kind == Refusal::Kind::kNeedsLogin ||
                             (refusal.kind == Refusal::Kind::kDenied && token_.empty());
    if (!needs_login || logging_in_) {
      return fail(refusal.message, refusal.kind == Refusal::Kind::kOfMember);
    }
    if (etcd_.settings.user.empty()) return fail("it asks for etcd-user and etcd-password", false);
    if (etcd_.token == token_) etcd_.token.reset();
    if (logged_in_) return fail(refusal.message, false);
    may_have_run_ = false;
    post_again();
  }

  bool waited_long() const { return etcd_.loop.now_ns() - began_ns_ >= kSilenceNs; }
  bool under_way() const { return connection_ != nullptr; }
  bool at_another_member() const { return under_way() && member_ != etcd_.member(); }
  size_t member() const { return member_; }
  bool may_have_run() const { return may_have_run_; }

  Etcd& etcd_;

 private:
  void post_again() {
    if (!connection_->reusable()) {
      member_ = etcd_.member();
      connection_ = etcd_.take_connection();
    }
    post();
  }

  void post() {
    logging_in_ = !etcd_.token;
    if (logging_in_) {
      const EtcdSettings& settings = etcd_.settings;
      return connection_->post(gateway::kLoginPath, "",
                               gateway::login_request(settings.user, settings.password), *this);
    }
    token_ = *etcd_.token;
    may_have_run_ = true;
    connection_->post(path_, token_, body_, *this);
  }

  void use_token(std::string token) {
    etcd_.token = std::move(token);
    logged_in_ = true;
    post_again();
  }

  void on_response(unsigned status, std::string& body, bool complete) final {
    if (status == 200 && !logging_in_) return on_reply(body, complete);
    if (!complete) return;
    if (status != 200) return refused(gateway::parse_refusal(status, body));
    std::optional<std::string> token = gateway::parse_token(body);
    token ? use_token(std::move(*token)) : fail("its answer to a login holds no token", true);
  }

  void on_lost(std::string why, bool sent) final {
    may_have_run_ = may_have_run_ && sent;
    fail(why, true);
  }

  std::string_view path_;
  std::string body_;
  size_t member_ = 0;
  std::unique_ptr<HttpConnection> connection_;
  int64_t began_ns_ = 0;
  std::string token_;  // that it was last sent with
  bool logging_in_ = false;
  bool logged_in_ = false;
  bool may_have_run_ = false;
};

class Call final : public Request {
 public:
  Call(Etcd& etcd, const Transaction& transaction, std::function<void(Outcome)> done)
      : Request(etcd, gateway::kTransactionPath,
                gateway::transaction_request(etcd.settings.prefix, transaction)),
        writes_(!transaction.puts.empty() || !transaction.removals.empty()),
        done_(std::move(done)),
        deadline_(etcd.loop.timer([this] { time_out(); })) {
    deadline_->start(kEtcdDeadlineNs);
    etcd_.calls.push_back(this);
    if (etcd_.calls.size() <= kMaxCallsAtOnce) attempt();
  }
  ~Call() override { make_room(); }

  // Waiting for a member that has been found silent would cost a second deadline.
  void give_up_on(size_t silent) {
    if (at_another_member() && member() == silent) deadline_->start(0);
  }

 private:
  void attempt() {
    ++attempts_;
    begin();
  }

  void time_out() {
    attempts_ = SIZE_MAX;
    if (!under_way()) return give_up("too many requests are waiting for etcd");
    // A member is not blamed for time that was used up elsewhere.
    fail("it did not answer in time", waited_long());
  }

  void on_reply(std::string& body, bool complete) override {
    if (!complete) return;
    auto reply = gateway::parse_transaction_reply(etcd_.settings.prefix, body);
    if (!reply) return fail("its answer is not one of etcd's", true);
    if (etcd_.etcd_id.empty()) etcd_.etcd_id = reply->etcd_id;
    // Revisions from two histories must never be compared.
    if (reply->etcd_id != etcd_.etcd_id) {
      return fail("it belongs to another etcd cluster than the one that answered first", true);
    }
    end();
    finish(std::move(reply->outcome));
  }

  void on_failure(const std::string& why, bool worth_another_member) override {
    const bool harmless = !writes_ || !may_have_run();
    if (worth_another_member && harmless && attempts_ < etcd_.settings.endpoints.size()) {
      return attempt();
    }
    give_up(why);
  }

  void give_up(const std::string& why) {
    Outcome unknown;
    unknown.error = why;
    finish(std::move(unknown));
  }

  void finish(Outcome outcome) {
    deadline_->cancel();
    make_room();
    std::exchange(done_, nullptr)(std::move(outcome));
  }

  void make_room() {
    etcd_.calls.remove(this);
    if (etcd_.calls.size() < kMaxCallsAtOnce) return;
    Call& next = **std::next(etcd_.calls.begin(), kMaxCallsAtOnce - 1);
    if (next.attempts_ == 0) next.attempt();
  }

  bool writes_;
  std::function<void(Outcome)> done_;
  std::unique_ptr<net::Timer> deadline_;
  size_t attempts_ = 0;
};

class Watch final : public Request {
 public:
  Watch(Etcd& etcd, std::function<void()> changed)
      : Request(etcd, gateway::kWatchPath, gateway::watch_request(etcd.settings.prefix)),
        changed_(std::move(changed)),
        restart_(etcd.loop.timer([this] { start(); })) {
    etcd_.watches.push_back(this);
    start();
  }
  ~Watch() override { etcd_.watches.remove(this); }

  // After silence even a lone endpoint is dialled again, since it may be a balancer.
  void follow(bool silence) {
    if (at_another_member() || (silence && under_way())) restart_->start(0);
  }

 private:
  // It starts over if etcd does not confirm it in time.
  void start() {
    confirmed_ = false;
    restart_->start(kEtcdDeadlineNs);
    begin();
  }

  // etcd's confirmation counts as a change, which makes up for any that fell between two watches.
  void on_reply(std::string& body, bool complete) override {
    size_t used = 0;
    for (size_t end = 0; (end = body.find('\n', used)) != std::string::npos; used = end + 1) {
      const auto refusal =
          gateway::parse_watch_end(std::string_view(body).substr(used, end - used));
      if (refusal) return refused(*refusal);
    }
    if (complete) return fail("it ended the watch", true);
    if (used == 0) return;
    body.erase(0, used);
    if (!std::exchange(confirmed_, true) && !at_another_member()) restart_->cancel();
    pause_ns_ = kMinWatchPauseNs;
    // A copy, since it may destroy the watch.
    std::function<void()>{changed_}();
  }

  void on_failure(const std::string& why, bool /*worth_another_member*/) override {
    log::debug("the watch is over: {}", why);
    restart_->start(std::exchange(pause_ns_, std::min(2 * pause_ns_, kMaxWatchPauseNs)));
  }

  std::function<void()> changed_;
  std::unique_ptr<net::Timer> restart_;
  bool confirmed_ = false;
  int64_t pause_ns_ = kMinWatchPauseNs;
};

std::unique_ptr<net::Operation> Etcd::run(Transaction transaction,
                                          std::function<void(Outcome)> done) {
  return std::make_unique<Call>(*this, transaction, std::move(done));
}

std::unique_ptr<net::Operation> Etcd::watch(std::function<void()> changed) {
  return std::make_unique<Watch>(*this, std::move(changed));
}

std::unique_ptr<HttpConnection> Etcd::take_connection() {
  while (!idle_.empty()) {
    std::unique_ptr<HttpConnection> connection = std::move(idle_.back());
    idle_.pop_back();
    if (connection->reusable()) return connection;
  }
  return std::make_unique<HttpConnection>(loop, tls_, settings.endpoints[member_], kConnectNs);
}

void Etcd::keep_connection(size_t member, std::unique_ptr<HttpConnection> connection) {
  if (member == member_ && connection->reusable() && idle_.size() < kMaxCallsAtOnce) {
    idle_.push_back(std::move(connection));
  }
}

void Etcd::leave(size_t member, bool silent) {
  const size_t members = settings.endpoints.size();
  const int64_t now_ns = loop.now_ns();
  if (silent) suspect_until_ns_[member] = now_ns + kSuspicionNs;
  if (member != member_) return;
  idle_.clear();
  member_ = (member + 1) % members;
  for (size_t step = 1; step < members; ++step) {
    if (suspect_until_ns_[(member + step) % members] > now_ns) continue;
    member_ = (member + step) % members;
    break;
  }
  for (Watch* watch : watches) watch->follow(silent);
  if (!silent) return;
  for (Call* call : calls) call->give_up_on(member);
}

}  // namespace

net::TlsSettings tls_settings_of(const EtcdSettings& settings) {
  return {.to_servers = std::ranges::any_of(settings.endpoints, &net::Address::tls),
          .prefix = "etcd-",
          .servers_are = "etcd",
          .identity = {settings.cert_file, settings.key_file},
          .ca_cert_file = settings.ca_cert_file};
}

std::unique_ptr<Coordinator> make_etcd_coordinator(net::Loop& loop, EtcdSettings settings,
                                                   std::shared_ptr<const net::Tls> certificates) {
  return std::make_unique<Etcd>(loop, std::move(settings), std::move(certificates));
}

}  // namespace stele::cluster
