#include "tools/doctor/session.h"

#include <fmt/core.h>

#include "common/net/tls.h"
#include "common/resp/writer.h"
#include "rdma/stream/fabric_stream.h"

namespace stele::doctor {
namespace {

constexpr size_t kMaxReplyBytes = size_t{64} << 20;  // a greeting lists the server's users

// Empty unless it is an error.
std::string_view error_in(std::string_view reply) {
  const std::optional<resp::Token> token = resp::ReplyReader(reply).next();
  return token && token->is_error() ? token->text : "";
}

}  // namespace

Session::Session(const Options& options, const std::string& login, rdma::stream::Setup writes)
    : timeout_ns_(options.timeout_ms * kMillisecond),
      loop_(net::AsioLoop::make(std::make_shared<net::Tls>(options.tls))),
      deadline_(loop_->timer([this] { on_lost("timed out"); })),
      streams_(*loop_, std::move(writes)),
      link_(*loop_, *this) {
  const rdma::stream::DialOptions dialing{
      .size = rdma::stream::RingSize::kLarge, .login = login, .timeout_ns = timeout_ns_};
  link_.connect(*options.server, timeout_ns_, [this, dialing](std::unique_ptr<net::Stream> socket) {
    return rdma::stream::dial(streams_, std::move(socket), dialing);
  });
  loop_->run();
  if (!failure_.empty()) {
    throw std::runtime_error(fmt::format(
        "cannot connect: {}; check that stele-server runs there, that its --bind is not only "
        "loopback, and that the firewall or security group lets this port through",
        failure_));
  }
  if (options.password || !options.user.empty())
    authenticate(options.user, options.password.value_or(""));
  greet();
}

rdma::stream::Report Session::stream_report() const {
  rdma::stream::Report report;
  streams_.add_to(report);
  return report;
}

void Session::on_connected() {
  server_ip_ = link_.peer().host;
  loop_->stop();
}

void Session::on_replies() {
  resp::Input& input = link_.input();
  const auto [status, bytes] = resp::ReplyScanner().scan(input.data());
  if (status == resp::ReplyScanner::Status::kError || input.size() > kMaxReplyBytes) {
    return fail("what listens there does not speak RESP; check the port");
  }
  if (status == resp::ReplyScanner::Status::kComplete) {
    reply_ = input.data().substr(0, bytes);
    input.consume(bytes);
    // A change to the users or the map is of no concern here.
    return reply_.starts_with('>') ? on_replies() : loop_->stop();
  }
  link_.receive();
}

void Session::on_lost(std::string_view why) {
  if (server_ip_.empty() || why.find("TLS") != std::string_view::npos) return fail(why);
  fail(fmt::format(
      "no answer: {}; a server that has just started is silent for one lease, so try again or "
      "raise --timeout-ms",
      why));
}

void Session::fail(std::string_view why) {
  failure_ = why;
  link_.close();
  loop_->stop();
}

std::string Session::ask(std::initializer_list<std::string_view> words) {
  if (failure_.empty()) {
    resp::write_request(link_.output(), words);
    link_.receive();
    deadline_->start(timeout_ns_);
    loop_->run();
    deadline_->cancel();
  }
  if (!failure_.empty()) throw std::runtime_error(failure_);
  return std::move(reply_);
}

void Session::authenticate(const std::string& user, const std::string& password) {
  const std::string reply = user.empty() ? ask({"AUTH", password}) : ask({"AUTH", user, password});
  const std::string_view error = error_in(reply);
  if (error.starts_with("WRONGPASS")) {
    throw std::runtime_error(
        user.empty() ? "the server refused the password; it must be the server's requirepass"
                     : "the server refused the user or its password; see ACL LOG there");
  }
  // A server that wants no password refuses any, and the greeting then succeeds.
  if (!error.empty() && !error.starts_with("ERR AUTH")) {
    throw std::runtime_error(fmt::format("the server refused: {}", error));
  }
  if (!error.empty()) return;
  resp::Output request;
  resp::write_request(request, {"AUTH", user.empty() ? "default" : user, password});
  login_ = request.take_string();
}

void Session::greet() {
  const protocol::Capabilities own{protocol::Capability::kUsers, protocol::Capability::kCluster};
  const std::string reply = ask({protocol::kCommand, "HELLO", own.format()});
  const std::string_view error = error_in(reply);
  if (error.starts_with("NOAUTH")) {
    throw std::runtime_error("the server wants a password; give it with --server-password-file");
  }
  if (error.starts_with("ERR unknown command")) {
    throw std::runtime_error(
        "this is Redis or stele-proxy; name the port of stele-server, which is 6380 by default");
  }
  if (!error.empty()) throw std::runtime_error(fmt::format("the server refused: {}", error));

  std::optional<protocol::Greeting> greeting = protocol::parse_greeting(reply);
  if (greeting && greeting->version != protocol::kProtocolVersion) {
    throw std::runtime_error(
        fmt::format("the server speaks protocol version {} and this doctor {}; use one release",
                    greeting->version, protocol::kProtocolVersion));
  }
  if (!greeting || greeting->arena_bytes == 0) {
    throw std::runtime_error("the server's greeting is malformed; check that it is stele-server");
  }
  greeting_ = std::move(*greeting);
  topology_ = protocol::parse_topology(greeting_.topology);
}

std::string Session::attach(std::string_view fabric, std::string_view address) {
  const std::string reply = ask(
      {protocol::kCommand, "ATTACH", std::to_string(protocol::kProtocolVersion), fabric, address});
  const std::optional<std::string_view> ticket = resp::ReplyReader(reply).bulk();
  if (!ticket) {
    throw std::runtime_error(fmt::format("the server refused to attach: {}", error_in(reply)));
  }
  return std::string(*ticket);
}

}  // namespace stele::doctor
