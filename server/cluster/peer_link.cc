#include "server/cluster/peer_link.h"

#include "common/protocol/messages.h"
#include "common/resp/writer.h"
#include "rdma/stream/fabric_stream.h"

namespace stele::server {
namespace {

constexpr size_t kMaxQuotedBytes = 300;

}  // namespace

PeerLink::PeerLink(net::Loop& loop, std::function<void()> on_news)
    : loop_(loop),
      on_news_(std::move(on_news)),
      send_timer_(loop.timer([this] { flush(); })),
      heard_ns_(loop.now_ns()),
      sent_ns_(heard_ns_) {}

PeerLink::PeerLink(rdma::stream::Hub& streams, const net::Address& to, std::string_view secret,
                   int64_t timeout_ns, std::function<void()> on_news)
    : PeerLink(streams.loop(), std::move(on_news)) {
  resp::write_request(channel_.output, {protocol::kCommand, "PEER", secret});
  const rdma::stream::DialOptions options{.size = rdma::stream::RingSize::kLarge,
                                          .secret = std::string(secret),
                                          .timeout_ns = timeout_ns};
  dialing_ = loop_.connect(
      to, timeout_ns,
      [this, &streams, options](std::unique_ptr<net::Stream> socket, std::string_view error) {
        if (!socket) return on_input_end(error);
        channel_.open(rdma::stream::dial(streams, std::move(socket), options));
        channel_.receive();
        flush();
      });
}

PeerLink::PeerLink(net::Loop& loop, net::Channel& accepted, std::function<void()> on_news)
    : PeerLink(loop, std::move(on_news)) {
  channel_.take_over(accepted);
}

std::optional<peer::Frame> PeerLink::front() {
  const std::string_view input = channel_.input.data();
  uint64_t bytes = peer::Frame::kHeaderBytes;
  if (input.starts_with('-')) {
    // The server took this for a client, and has refused it.
    const size_t end = input.find('\r');
    if (end != std::string_view::npos || input.size() > kMaxQuotedBytes) {
      failure_ = input.substr(1, std::min(end - 1, kMaxQuotedBytes));
      return std::nullopt;
    }
    bytes = 0;
  } else if (input.size() >= bytes) {
    uint64_t body_bytes = 0;
    std::memcpy(&body_bytes, &input[1], sizeof body_bytes);
    bytes += std::min(body_bytes, UINT64_MAX / 2);
    if (input.size() >= bytes) {
      peer::Frame frame{static_cast<uint8_t>(input[0]),
                        input.substr(peer::Frame::kHeaderBytes, body_bytes), channel_.input.block(),
                        bytes};
      if (!frame.take<peer::Decline>()) return frame;
      failure_ = frame.body.substr(0, kMaxQuotedBytes);
      return std::nullopt;
    }
  }
  channel_.receive(bytes);
  return std::nullopt;
}

void PeerLink::flush() {
  send_due_ = false;
  // If it broke, the read says so too, after any frames that came first.
  if (channel_.flush() == net::Channel::Flush::kBroken) channel_.output.clear();
}

void PeerLink::on_received(size_t /*bytes*/) {
  heard_ns_ = loop_.now_ns();
  // A copy, since the call may destroy this.
  const std::function<void()> on_news = on_news_;
  on_news();
}

void PeerLink::on_input_end(std::string_view error) {
  fail(error.empty() ? "it closed the connection" : error);
  const std::function<void()> on_news = on_news_;
  on_news();
}

void PeerLink::send(uint8_t type, std::string_view message, std::string_view tail, Shared* owner) {
  resp::Output& output = channel_.output;
  const uint64_t body_bytes = message.size() + tail.size();
  char* header = output.reserve(peer::Frame::kHeaderBytes);
  header[0] = static_cast<char>(type);
  std::memcpy(header + 1, &body_bytes, sizeof body_bytes);
  output.commit(peer::Frame::kHeaderBytes);
  output.append(message);
  output.lend(tail, owner);
  if (!std::exchange(send_due_, true)) {
    sent_ns_ = loop_.now_ns();
    send_timer_->start(0);
  }
}

void PeerLink::fail(std::string_view why) {
  if (failure_.empty()) failure_ = why;
}

}  // namespace stele::server
