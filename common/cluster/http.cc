#include "common/cluster/http.h"

#include <boost/beast/http/message.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/serializer.hpp>
#include <boost/beast/http/string_body.hpp>
#include <cassert>
#include <utility>

namespace stele::cluster {
namespace {

namespace http = boost::beast::http;

// Of a response, or of what a handler leaves of an endless one. The largest cluster needs 1 MB.
constexpr size_t kMaxBodyBytes = size_t{16} << 20;

void serialize(const http::request<http::string_body>& request, resp::Output& output) {
  http::request_serializer<http::string_body> serializer(request);
  boost::beast::error_code error;
  while (!serializer.is_done() && !error) {
    serializer.next(error, [&](boost::beast::error_code& /*error*/, const auto& buffers) {
      const size_t before = output.size();
      for (const boost::asio::const_buffer buffer : boost::beast::buffers_range_ref(buffers)) {
        output.append({static_cast<const char*>(buffer.data()), buffer.size()});
      }
      serializer.consume(output.size() - before);
    });
  }
  assert(!error);
}

}  // namespace

struct HttpConnection::Parser : http::response_parser<http::string_body> {};

HttpConnection::HttpConnection(net::Loop& loop, net::TlsStreams& tls, const net::Address& to,
                               int64_t timeout_ns)
    : host_(to.text()) {
  // The loop's own TLS has the certificates for clients and other servers.
  dialing_ =
      loop.connect({to.host, to.port}, timeout_ns,
                   [this, &tls, to](std::unique_ptr<net::Stream> socket, auto error) {
                     if (!socket) return lose(std::string(error));
                     channel_.open(to.tls ? tls.connect(std::move(socket), to) : std::move(socket));
                     channel_.receive();
                     send();
                   });
}

HttpConnection::~HttpConnection() = default;

void HttpConnection::post(std::string_view target, std::string_view token, std::string json,
                          Handler& handler) {
  assert(handler_ == nullptr);
  handler_ = &handler;
  parser_ = std::make_unique<Parser>();
  parser_->body_limit(kMaxBodyBytes);

  http::request<http::string_body> request(http::verb::post, std::string(target), 11);
  request.set(http::field::host, host_);
  request.set(http::field::content_type, "application/json");
  // A member without a leader then says so, and ends its watches, where it would be silent.
  request.set("Grpc-Metadata-Hasleader", "true");
  if (!token.empty()) request.set(http::field::authorization, std::string(token));
  request.body() = std::move(json);
  request.prepare_payload();
  serialize(request, channel_.output);
  send();
}

void HttpConnection::send() {
  // If it broke, the read says so too.
  if (channel_.flush() == net::Channel::Flush::kBroken) channel_.output.clear();
}

void HttpConnection::on_received(size_t /*bytes*/) {
  if (handler_ == nullptr) return channel_.close();
  if (std::string error = parse(); !error.empty()) return lose(std::move(error));
  const bool complete = parser_->is_done();
  if (complete && !(parser_->keep_alive() && channel_.input.empty() && channel_.output.empty())) {
    channel_.close();
  }
  // Also between requests, so that a connection that the peer has closed is not used again.
  channel_.receive();
  if (!parser_->is_header_done()) return;
  auto& response = parser_->get();
  if (!complete) return handler_->on_response(response.result_int(), response.body(), false);
  std::string body = std::move(response.body());
  std::exchange(handler_, nullptr)->on_response(response.result_int(), body, true);
}

std::string HttpConnection::parse() {
  while (!channel_.input.empty() && !parser_->is_done()) {
    const std::string_view input = channel_.input.data();
    boost::beast::error_code error;
    channel_.input.consume(parser_->put(boost::asio::buffer(input.data(), input.size()), error));
    if (error == http::error::need_more) break;
    if (error) return "its answer is not one of etcd's: " + error.message();
    // The parser's limit is on the sum of all chunks, and a watch never ends.
    if (parser_->is_header_done() && parser_->chunked()) parser_->body_limit(UINT64_MAX);
  }
  const size_t held_bytes = channel_.input.size() + parser_->get().body().size();
  return held_bytes > kMaxBodyBytes ? "its answer is too long" : "";
}

void HttpConnection::on_input_end(std::string_view error) {
  lose(std::string(error.empty() ? "it closed the connection" : error));
}

void HttpConnection::lose(std::string why) {
  const bool sent = channel_.is_open();
  channel_.close();
  if (handler_ != nullptr) std::exchange(handler_, nullptr)->on_lost(std::move(why), sent);
}

}  // namespace stele::cluster
