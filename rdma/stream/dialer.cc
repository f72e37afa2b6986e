// The dialer's side of a Negotiation.
#include <algorithm>

#include "common/base/log.h"
#include "common/protocol/messages.h"
#include "rdma/stream/negotiation.h"

namespace stele::rdma::stream {
namespace {

// A device's first write to a peer can take over half a second.
constexpr int64_t kLongestTrialNs = 2 * kSecond;

class Dialer final : public Negotiation {
 public:
  Dialer(Hub& hub, std::unique_ptr<net::Stream> socket, const DialOptions& options, Settled settled)
      : Negotiation(hub, std::move(settled)),
        ring_bytes_(hub.limits().ring_bytes(options.size)),
        trial_ns_(std::min(kLongestTrialNs, options.timeout_ns / 2)),
        has_secret_(!options.secret.empty()),
        stage_(options.login.empty() ? Stage::kAsking : Stage::kLoggingIn),
        deadline_(hub.loop().timer([this] {
          overdue_ = true;
          on_news();
        })) {
    socket_.open(std::move(socket));
    socket_.output.append(options.login);
    const std::string version = std::to_string(kVersion);
    options.secret.empty() ? say({protocol::kCommand, kSubcommand, version})
                           : say({protocol::kCommand, kSubcommand, version, options.secret});
    begin();
  }

 private:
  enum class Stage : uint8_t { kLoggingIn, kAsking, kOffering, kConnecting, kGreeting, kStaying };

  PortDriver& driver() const { return *hub_.best_first()[port_]; }
  bool in_trial() const { return stage_ == Stage::kConnecting || stage_ == Stage::kGreeting; }
  bool awaits_message() const override { return !in_trial(); }

  void take(const Message& message) override {
    if (stage_ == Stage::kLoggingIn && message.is("+", 1)) {
      stage_ = Stage::kAsking;
    } else if (stage_ <= Stage::kAsking && message.is("-", 1)) {
      take_error(message.words[1]);
    } else if (stage_ == Stage::kAsking && message.is(kStay, 1)) {
      verdict_ = {Verdict::Kind::kSocket, "at the server, " + message.text(1)};
    } else if (stage_ == Stage::kAsking && message.is(kFabrics, 2)) {
      peer_id_ = message.number(1).value_or(0);
      peers_obstacles_ = message.text(2);
      families_.assign(message.words.begin() + 3, message.words.end());
      try_from(0);
    } else if (stage_ == Stage::kOffering && message.is(kRefuse, 1)) {
      pass_over("at the server, " + message.text(1));
    } else if (stage_ == Stage::kOffering && message.is(kTake, 1)) {
      begin_trial(message.words[1]);
    } else if (stage_ == Stage::kStaying && message.is(kStay, 0)) {
      verdict_ = {Verdict::Kind::kSocket, reasons_};
    } else {
      give_up_on_peer();
    }
  }

  // A server from before streams does not know the request, or that a secret is a login for it. Any
  // other error would have met the owner's own first request too.
  void take_error(const std::string& error) {
    const bool too_old =
        error.starts_with("ERR unknown subcommand") ||
        (has_secret_ && (error.starts_with("NOAUTH") || error.starts_with("NOPERM")));
    verdict_ = too_old ? Verdict{Verdict::Kind::kSocket, "the server is too old to take writes"}
                       : Verdict{Verdict::Kind::kEnded, "", "-" + error + "\r\n"};
  }

  // A device's failure may end with the server's process. Its host stays what it is.
  std::string peer_name() const {
    return driver().port().mapped() ? peer_.text() : std::to_string(peer_id_);
  }

  void try_from(size_t port) {
    for (port_ = port; port_ < hub_.best_first().size(); ++port_) {
      try {
        return offer();
      } catch (const Error& error) {
        add_reason(driver().port().name(), error.what());
      }
    }
    rings_.reset();
    if (!hub_.obstacles().empty()) reasons_ += "; " + hub_.obstacles();
    if (!peers_obstacles_.empty()) reasons_ += "; at the server, " + peers_obstacles_;
    say({kStay, reasons_});
    stage_ = Stage::kStaying;
  }

  void offer() {
    const WritePort& port = driver().port();
    if (std::ranges::find(families_, port.family()) == families_.end())
      throw Error("the server takes no writes on it");
    check_privacy(port);
    if (const std::string_view why = hub_.recent_failure(peer_name(), driver()); !why.empty())
      throw Error(std::string(why));
    const uint64_t key = hub_.loop().random();
    rings_ = std::make_unique<Rings>(hub_, driver(), WritePort::Role::kDialer, ring_bytes_, key,
                                     static_cast<Rings::Owner&>(*this));
    say({kTry, port.family(), std::to_string(ring_bytes_), std::to_string(key), rings_->offer()});
    stage_ = Stage::kOffering;
  }

  void begin_trial(std::string_view offer) {
    try {
      rings_->connect(offer, peer_.host);
    } catch (const Error& error) {
      hub_.note_failure(peer_name(), driver(), error.what());
      return pass_over(error.what());
    }
    stage_ = Stage::kConnecting;
    overdue_ = false;
    // Within a host, only a server that is busy can be slow, and TCP would wait for it as well.
    if (!driver().port().mapped()) deadline_->start(trial_ns_);
  }

  void watch_rings() override {
    if (!in_trial()) return;
    if (overdue_) rings_->catch_up();
    if (!rings_->failure().empty()) return fail_trial(rings_->failure());
    if (stage_ == Stage::kConnecting && rings_->connected()) {
      rings_->duplex().greet();
      rings_->send();
      stage_ = Stage::kGreeting;
    }
    if (stage_ == Stage::kGreeting && rings_->duplex().heard_from_peer()) {
      say({kGo});
      verdict_ = {.kind = Verdict::Kind::kRings, .rings = std::move(rings_)};
    } else if (overdue_) {
      fail_trial("a trial write was never answered; run stele-doctor");
    }
  }

  void fail_trial(const std::string& why) {
    deadline_->cancel();
    if (!driver().port().mapped()) {
      if (hub_.recent_failure(peer_name(), driver()).empty())
        log::warning("server {}: no writes over {}: {}", peer_.text(), driver().port().name(), why);
      hub_.note_failure(peer_name(), driver(), why);
    }
    pass_over(why);
  }

  void pass_over(std::string_view why) {
    add_reason(driver().port().name(), why);
    rings_.reset();
    try_from(port_ + 1);
  }

  void add_reason(std::string_view fabric, std::string_view why) {
    reasons_ += fmt::format("{}{}: {}", reasons_.empty() ? "" : "; ", fabric, why);
  }

  size_t ring_bytes_;
  int64_t trial_ns_;
  bool has_secret_;
  Stage stage_;
  std::unique_ptr<net::Timer> deadline_;
  bool overdue_ = false;
  uint64_t peer_id_ = 0;
  std::vector<std::string> families_;  // the acceptor's
  std::string peers_obstacles_;
  size_t port_ = 0;
  std::string reasons_;
};

}  // namespace

std::unique_ptr<Negotiation> Negotiation::dial(Hub& hub, std::unique_ptr<net::Stream> socket,
                                               const DialOptions& options, Settled settled) {
  return std::make_unique<Dialer>(hub, std::move(socket), options, std::move(settled));
}

}  // namespace stele::rdma::stream
