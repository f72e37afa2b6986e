#include "proxy/session/control_connection.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/resp/writer.h"

namespace stele::proxy {
namespace {

// Short, so that service is back soon after a partition heals.
constexpr int64_t kDialNs = kSecond;
constexpr int64_t kRedialNs = 100 * kMillisecond;
constexpr int64_t kMaxTickNs = 250 * kMillisecond;
constexpr size_t kMaxMessageBytes = size_t{256} << 20;

}  // namespace

ControlConnection::ControlConnection(net::Loop& loop, const Config& config, Owner& owner)
    : config_(config),
      owner_(owner),
      link_(loop, *this),
      timer_(loop.timer([this] { link_.in_use() ? tick() : dial_now(); })) {}

void ControlConnection::open(ServerConfig server) {
  close("no answer yet");
  server_ = std::move(server);
  timer_->start(0);
}

void ControlConnection::close(std::string why) {
  hang_up();
  timer_->cancel();
  failure_ = std::move(why);
  silent_ = false;
  server_ = {};
  greeting_ = {};
}

void ControlConnection::dial_now() {
  if (link_.in_use()) return;
  silence_ns_ = 0;
  link_.connect(server_.address, kDialNs);
  timer_->start(tick_ns());
}

void ControlConnection::on_connected() {
  endpoint_ = link_.peer();
  password_ = config_.password_for(server_);
  stage_ = write_login(output()) ? Stage::kAuthenticating : Stage::kGreeting;
  resp::write_request(output(), {protocol::kCommand, "HELLO", config_.capabilities.format()});
}

bool ControlConnection::write_login(resp::Output& requests) const {
  if (user() != acl::kDefaultUser) {
    resp::write_request(requests, {"AUTH", user(), password_});
    return true;
  }
  if (!password_.empty()) resp::write_request(requests, {"AUTH", password_});
  return !password_.empty();
}

void ControlConnection::on_lost(std::string_view why) {
  fail(std::string(why), why.ends_with("timed out") ? Cause::kSilence : Cause::kOther);
}

int64_t ControlConnection::tick_ns() const {
  const int64_t lease_ns = greeting_.lease_ms * kMillisecond;
  return std::min(
      {kMaxTickNs, config_.server_timeout_ns() / 4, lease_ns > 0 ? lease_ns / 4 : kMaxTickNs});
}

void ControlConnection::tick() {
  timer_->start(tick_ns());
  // Counted in ticks, so that a pause of this process is not blamed on the server.
  silence_ns_ += tick_ns();
  if (silence_ns_ >= config_.server_timeout_ns() && link_.connected()) {
    return fail(fmt::format("no answer for {} ms", config_.server_timeout_ms), Cause::kSilence);
  }
  if (stage_ == Stage::kGreeted) owner_.on_tick();
}

void ControlConnection::on_replies() {
  silence_ns_ = 0;
  resp::Input& input = link_.input();
  while (link_.connected()) {
    const auto [status, bytes] = scanner_.scan(input.data().substr(scanned_bytes_));
    scanned_bytes_ += bytes;
    if (status == resp::ReplyScanner::Status::kError || input.size() > kMaxMessageBytes) {
      return fail("it does not speak RESP");
    }
    if (status == resp::ReplyScanner::Status::kIncomplete) return link_.receive();
    const std::string_view message = input.data().substr(0, std::exchange(scanned_bytes_, 0));
    input.consume(message.size());
    if (stage_ == Stage::kGreeted) {
      owner_.on_message(message);
    } else {
      stage_ == Stage::kAuthenticating ? take_auth_reply(message) : take_greeting(message);
    }
  }
}

void ControlConnection::take_auth_reply(std::string_view reply) {
  stage_ = Stage::kGreeting;
  // A server without a password says so, and there is no harm in that.
  if (reply.starts_with("-ERR AUTH")) return password_.clear();
  if (reply.starts_with('-')) refused(reply);
}

void ControlConnection::take_greeting(std::string_view reply) {
  std::optional<protocol::Greeting> greeting = protocol::parse_greeting(reply);
  if (reply.starts_with("-ERR unknown command")) {
    greeting = protocol::Greeting{.version = 0, .slots = protocol::SlotSet().set()};
  }
  if (!greeting) return reply.starts_with('-') ? refused(reply) : fail("its greeting is malformed");
  greeting_ = std::move(*greeting);
  stage_ = Stage::kGreeted;
  silent_ = false;
  timer_->start(tick_ns());
  owner_.on_greeted();
}

void ControlConnection::refused(std::string_view reply) {
  if (reply.starts_with("-NOAUTH")) {
    return fail(
        "it needs a password: set --server-password or --requirepass, or --server-user too if its "
        "default user is off");
  }
  fail(std::string(reply.substr(1, std::min<size_t>(reply.find('\r') - 1, 300))));
}

void ControlConnection::fail(std::string why, Cause cause) {
  failure_ = std::move(why);
  silent_ = cause == Cause::kSilence;
  ever_failed_ = true;
  hang_up();
  timer_->start(kRedialNs);
  owner_.on_failed();
}

void ControlConnection::hang_up() {
  link_.close();
  stage_ = Stage::kDialing;
  scanner_ = {};
  scanned_bytes_ = 0;
}

}  // namespace stele::proxy
