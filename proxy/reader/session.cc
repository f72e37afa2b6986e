// The session's connection: dialling, greeting, heartbeats and failure. Attaching and the lease are
// in session_lease.cc.
#include "proxy/reader/session.h"

#include <algorithm>

#include "common/base/log.h"
#include "common/resp/writer.h"
#include "proxy/worker.h"

namespace stele::proxy {
namespace {

// Short, so that service is back soon after a partition heals.
constexpr int64_t kDialNs = kSecond;
constexpr int64_t kRedialNs = 100 * kMillisecond;
constexpr int64_t kLongestTickNs = 250 * kMillisecond;
// Commands are held this long for a slow fabric, so that first reads are not wasted on RESP.
constexpr int64_t kAttachPatienceNs = 1500 * kMillisecond;
// Enough for a server that has just woken to be heard.
constexpr int64_t kSilentPatienceNs = 100 * kMillisecond;
constexpr size_t kMaxSessionReplyBytes = size_t{256} << 20;

}  // namespace

Session::Session(Worker& worker, const ServerConfig& server, Observer& observer)
    : worker_(worker),
      server_(server),
      observer_(observer),
      link_(worker.loop(), *this),
      timer_(worker.loop().timer([this] { link_.in_use() ? tick() : connect(); })) {
  timer_->start(0);
}

int64_t Session::patience_ns() {
  if (!link_.in_use() && !worker_.just_started()) connect();
  const int64_t timeout_ns = worker_.server_timeout_ns();
  return was_silent_ ? std::min(kSilentPatienceNs, timeout_ns) : timeout_ns;
}

void Session::connect() {
  silence_ns_ = 0;
  link_.connect(server_.address, kDialNs);
  timer_->start(tick_ns());
}

void Session::on_connected() {
  endpoint_ = link_.peer();
  password_ = worker_.config().password_for(server_);
  if (!password_.empty()) send(Awaited::kAuth, {"AUTH", password_});
  send(Awaited::kGreeting, {protocol::kCommand, "HELLO"});
}

int64_t Session::tick_ns() const {
  const int64_t lease_ns = greeting_.lease_ms * kMillisecond;
  return std::min({kLongestTickNs, worker_.server_timeout_ns() / 4,
                   lease_ns > 0 ? lease_ns / 4 : kLongestTickNs});
}

void Session::tick() {
  timer_->start(tick_ns());
  // Counted in ticks, so that a pause of this process is not blamed on the server.
  silence_ns_ += tick_ns();
  if (silence_ns_ >= worker_.server_timeout_ns() && link_.connected()) {
    return fail(fmt::format("no answer for {} ms", worker_.config().server_timeout_ms), true);
  }
  if (!greeted_) return;

  const int64_t now_ns = worker_.loop().now_ns();
  if (now_ns - greeted_ns_ >= kAttachPatienceNs) become_ready();
  if (attach_again_ns_ != 0 && now_ns >= attach_again_ns_) attach_from(0);
  if (heartbeat_out_) return;
  heartbeat_out_ = true;
  if (lease_.session() != 0) return renew();
  greeting_.version != 0 ? send(Awaited::kPong, {protocol::kCommand, "PING"})
                         : send(Awaited::kPong, {"PING"});
}

void Session::send(Awaited awaited, std::initializer_list<std::string_view> words) {
  requests_.push_back({awaited, lease_.session(), worker_.loop().now_ns(), nullptr});
  resp::write_request(link_.output(), words);
}

void Session::on_replies() {
  silence_ns_ = 0;
  resp::Input& input = link_.input();
  while (true) {
    const auto [status, bytes] = scanner_.scan(input.data().substr(scanned_bytes_));
    scanned_bytes_ += bytes;
    if (status == resp::ReplyScanner::Status::kError || input.size() > kMaxSessionReplyBytes) {
      return fail("it does not speak RESP", false);
    }
    if (status == resp::ReplyScanner::Status::kIncomplete) return link_.receive();
    const std::string_view reply = input.data().substr(0, std::exchange(scanned_bytes_, 0));
    input.consume(reply.size());
    if (!handle(reply) || !link_.connected()) return;
  }
}

bool Session::handle(std::string_view reply) {
  if (reply[0] == '>' && (handle_change(reply) || handle_retirements(reply))) return true;
  if (reply[0] == '>' || requests_.empty()) {
    fail("it sent a message that makes no sense", false);
    return false;
  }
  const Request request = last_answered_ = requests_.front();
  requests_.pop_front();
  switch (request.awaited) {
    case Awaited::kAuth:
      // A server without a password says so, and there is no harm in that.
      if (reply.starts_with("-ERR AUTH")) password_.clear();
      return reply[0] != '-' || password_.empty() || handle_greeting(reply);
    case Awaited::kGreeting:
      return handle_greeting(reply);
    case Awaited::kTicket:
      handle_ticket(reply);
      return true;
    case Awaited::kRenewal:
      heartbeat_out_ = false;
      return handle_renewal(request, reply);
    case Awaited::kPong:
      heartbeat_out_ = false;
      return true;
    case Awaited::kFetch:
      request.fetcher->on_fetched(request.session == lease_.session() ? reply : "",
                                  request.sent_ns);
      return true;
  }
  return true;
}

bool Session::handle_greeting(std::string_view reply) {
  std::optional<protocol::Greeting> greeting = protocol::parse_greeting(reply);
  if (reply.starts_with("-ERR unknown command")) {
    greeting = protocol::Greeting{.version = 0, .slots = protocol::SlotSet().set()};
  }
  if (reply.starts_with("-NOAUTH")) {
    fail("it needs a password: set --server-password or --requirepass", false);
    return false;
  }
  if (!greeting) {
    const std::string_view line = reply.substr(1, std::min<size_t>(reply.find('\r') - 1, 300));
    fail(reply[0] == '-' ? std::string(line) : "its greeting is malformed", false);
    return false;
  }
  greeting_ = std::move(*greeting);
  greeted_ = true;
  greeted_ns_ = worker_.loop().now_ns();
  was_silent_ = false;
  timer_->start(tick_ns());
  observer_.on_greeted();

  if (greeting_.version == protocol::kProtocolVersion) {
    worker_.require_named_fabric(server_.address, greeting_.fabrics, failures_ == 0);
    attach_from(0);
    return true;
  }
  warn(greeting_.version == 0
           ? "it is not a Stele server, so everything goes over RESP"
           : fmt::format("it speaks protocol version {} and this proxy version {}, so everything "
                         "goes over RESP",
                         greeting_.version, protocol::kProtocolVersion));
  become_ready();
  return true;
}

void Session::become_ready() {
  if (!std::exchange(ready_, true)) observer_.on_ready();
}

void Session::fail(const std::string& why, bool silent) {
  // The server closes this connection to end a session, so one loss says little about the server.
  const bool redial_at_once = ready_ && !silent;
  ++failures_;
  was_silent_ = silent || (!link_.connected() && why.ends_with("timed out"));
  trouble_ = why;
  warn("unreachable: " + why);

  detach();
  link_.close();
  scanner_ = {};
  scanned_bytes_ = 0;
  greeted_ = ready_ = heartbeat_out_ = false;
  attach_again_ns_ = 0;
  redial_at_once ? connect() : timer_->start(kRedialNs);
  if (!redial_at_once) observer_.on_unreachable();
  for (const Request& request : std::exchange(requests_, {})) {
    if (request.fetcher != nullptr) request.fetcher->on_fetched("", 0);
  }
}

void Session::warn(const std::string& message) {
  if (std::exchange(last_warning_, message) != message && worker_.index() == 0) {
    log::warning("server {}: {}", server_.address.text(), message);
  }
}

}  // namespace stele::proxy
