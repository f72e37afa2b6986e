#include "tools/cluster/session.h"

#include <list>

#include "common/base/text.h"
#include "common/cluster/etcd.h"
#include "common/net/link.h"
#include "common/resp/reply_parser.h"
#include "common/resp/writer.h"

namespace stele::cluster::tool {
namespace {

// A server that has just started is silent for a lease, which is a second by default.
constexpr int64_t kAnswerNs = 2 * kSecond;
constexpr size_t kMaxAnswerBytes = size_t{64} << 10;

// Asks one server for its status.
class Probe final : net::Link::Owner {
 public:
  Probe(net::Loop& loop, const net::Address& address, std::string name, std::string secret,
        std::function<void(Status)> done)
      : link_(loop, *this),
        name_(std::move(name)),
        has_secret_(!secret.empty()),
        done_(std::move(done)),
        deadline_(loop.timer([this] { finish({.why_not = "it is silent"}); })) {
    deadline_->start(kAnswerNs);
    link_.connect(address, kAnswerNs / 2);
    resp::Writer request(link_.output(), resp::Protocol::kResp2);
    request.array(3);
    request.bulk("STELE");
    request.bulk("STATUS");
    request.bulk(secret);
  }

 private:
  void on_replies() override {
    const std::string_view input = link_.input().data();
    const auto scanned = resp::ReplyScanner().scan(input).status;
    if (scanned == resp::ReplyScanner::Status::kIncomplete && input.size() < kMaxAnswerBytes) {
      return link_.receive();
    }
    const std::optional<resp::Token> reply = resp::ReplyReader(input).next();
    if (reply && reply->type == '$') return finish(parse_status(name_, reply->text));
    const bool refusal = reply && reply->is_error();
    // Until the cluster has a secret, being refused for the want of one is all that can be had.
    if (refusal && !has_secret_ && !reply->text.starts_with("DENIED")) {
      return finish({.contact = Status::Contact::kAnswered});
    }
    finish(
        {.contact = Status::Contact::kTurnedAway,
         .why_not = refusal ? printable(reply->text.substr(0, kMaxTextBytes)) : "it is no server"});
  }

  void on_lost(std::string_view why) override {
    const bool listens = why.find("TLS") != std::string_view::npos;
    finish({.contact = listens ? Status::Contact::kTurnedAway : Status::Contact::kNone,
            .why_not = printable(why)});
  }

  void finish(Status status) {
    link_.close();
    deadline_->cancel();
    done_(std::move(status));
  }

  net::Link link_;
  std::string name_;
  bool has_secret_;
  std::function<void(Status)> done_;
  std::unique_ptr<net::Timer> deadline_;
};

}  // namespace

Session::Session(const Options& options)
    : prefers_tls_(!options.tls.ca_cert_file.empty() || !options.tls.ca_cert_dir.empty()),
      loop_(net::AsioLoop::make(std::make_shared<net::Tls>(options.tls))),
      etcd_(make_etcd_coordinator(*loop_, options.etcd,
                                  std::make_shared<net::Tls>(tls_settings_of(options.etcd)))) {}

Outcome Session::run(Transaction transaction) {
  Outcome result;
  const auto call = etcd_->run(std::move(transaction), [&](Outcome outcome) {
    result = std::move(outcome);
    loop_->stop();
  });
  loop_->run();
  return result;
}

View Session::survey(const Listing& listing) {
  View view;
  view.state.update(listing);
  std::list<Probe> probes;
  for (const auto& [name, registration] : view.state.servers) {
    const protocol::ServerAddress& at = registration.address;
    const bool by_tls = at.port == 0 || (prefers_tls_ && at.tls_port != 0);
    probes.emplace_back(*loop_, net::Address{at.host, by_tls ? at.tls_port : at.port, by_tls}, name,
                        view.state.parameters.secret, [&, name = name](Status status) {
                          view.statuses.emplace(name, std::move(status));
                          if (view.statuses.size() == probes.size()) loop_->stop();
                        });
  }
  if (!probes.empty()) loop_->run();
  return view;
}

void Session::pause(int64_t delay_ns) {
  const auto timer = loop_->timer([this] { loop_->stop(); });
  timer->start(delay_ns);
  loop_->run();
}

}  // namespace stele::cluster::tool
