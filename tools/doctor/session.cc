#include "tools/doctor/session.h"

#include <fmt/core.h>
#include <hiredis/hiredis.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <span>

#include "common/protocol/messages.h"

namespace stele::doctor {
namespace {

std::string text_of(const redisReply& reply) {
  return reply.str != nullptr ? std::string(reply.str, reply.len) : std::string();
}

std::span<redisReply*> elements_of(const redisReply& reply) {
  if (reply.type != REDIS_REPLY_ARRAY) return {};
  return {reply.element, reply.elements};
}

}  // namespace

void Session::Free::operator()(redisContext* context) const { redisFree(context); }
void Session::Free::operator()(redisReply* reply) const { freeReplyObject(reply); }

Session::Session(const Options& options) {
  const timeval timeout{.tv_sec = options.timeout_ms / 1000,
                        .tv_usec = options.timeout_ms % 1000 * 1000};
  context_.reset(
      redisConnectWithTimeout(options.server->host.c_str(), options.server->port, timeout));
  if (!context_) throw std::bad_alloc();
  if (context_->err != 0 || redisSetTimeout(context_.get(), timeout) != REDIS_OK) {
    throw std::runtime_error(fmt::format(
        "cannot connect: {}; check that stele-server runs there, that its --bind is not only "
        "loopback, and that the firewall or security group lets this port through",
        context_->errstr));
  }
  if (options.password) authenticate(*options.password);
  greet();
}

Session::Reply Session::ask(std::initializer_list<std::string_view> words) {
  std::vector<const char*> starts;
  std::vector<size_t> lengths;
  for (const std::string_view word : words) {
    starts.push_back(word.data());
    lengths.push_back(word.size());
  }
  Reply reply(static_cast<redisReply*>(redisCommandArgv(
      context_.get(), static_cast<int>(words.size()), starts.data(), lengths.data())));
  if (reply) return reply;
  if (context_->err == REDIS_ERR_PROTOCOL) {
    throw std::runtime_error("what listens there does not speak RESP; check the port");
  }
  throw std::runtime_error(fmt::format(
      "no answer: {}; a server that has just started is silent for one lease, so try again or "
      "raise --timeout-ms",
      context_->errstr));
}

void Session::authenticate(const std::string& password) {
  const Reply reply = ask({"AUTH", password});
  // A server that wants no password refuses any, and the greeting then succeeds.
  if (text_of(*reply).starts_with("WRONGPASS")) {
    throw std::runtime_error(
        "the server refused the password; it must be the server's requirepass");
  }
}

void Session::greet() {
  const Reply reply = ask({protocol::kCommand, "HELLO"});
  const std::string error = reply->type == REDIS_REPLY_ERROR ? text_of(*reply) : "";
  if (error.starts_with("NOAUTH")) {
    throw std::runtime_error("the server wants a password; give it with --server-password-file");
  }
  if (error.starts_with("ERR unknown command")) {
    throw std::runtime_error(
        "this is Redis or stele-proxy; name the port of stele-server, which is 6380 by default");
  }
  if (!error.empty()) throw std::runtime_error("the server refused: " + error);

  enum Field { kVersion, kSlots, kLeaseMs, kArenaBytes, kSlabBytes, kFabrics, kFields };
  const std::span<redisReply*> fields = elements_of(*reply);
  if (!fields.empty() && fields[kVersion]->integer != protocol::kProtocolVersion) {
    throw std::runtime_error(
        fmt::format("the server speaks protocol version {} and this doctor {}; use one release",
                    fields[kVersion]->integer, protocol::kProtocolVersion));
  }
  if (fields.size() < kFields || fields[kArenaBytes]->integer <= 0) {
    throw std::runtime_error("the server's greeting is malformed; check that it is stele-server");
  }
  arena_bytes_ = static_cast<uint64_t>(fields[kArenaBytes]->integer);
  for (const redisReply* name : elements_of(*fields[kFabrics])) fabrics_.push_back(text_of(*name));
}

std::string Session::attach(std::string_view fabric, std::string_view address) {
  const Reply reply = ask(
      {protocol::kCommand, "ATTACH", std::to_string(protocol::kProtocolVersion), fabric, address});
  if (reply->type != REDIS_REPLY_STRING) {
    throw std::runtime_error("the server refused to attach: " + text_of(*reply));
  }
  return text_of(*reply);
}

std::string Session::server_ip() const {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t bytes = sizeof storage;
  std::array<char, NI_MAXHOST> ip{};
  if (getpeername(context_->fd, address, &bytes) != 0 ||
      getnameinfo(address, bytes, ip.data(), ip.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    throw std::runtime_error("the server has closed the connection");
  }
  return ip.data();
}

}  // namespace stele::doctor
