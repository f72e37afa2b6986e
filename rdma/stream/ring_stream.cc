#include "rdma/stream/ring_stream.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "common/base/log.h"
#include "common/net/time_slice.h"
#include "common/resp/writer.h"
#include "rdma/stream/messages.h"

namespace stele::rdma::stream {
namespace {

constexpr std::string_view kDamage = "a write over the fabric was damaged or overwritten";
constexpr std::string_view kTailMissing = "its last writes never arrived";

}  // namespace

RingStream::RingStream(Hub& hub, net::Channel& socket, std::unique_ptr<Rings> rings)
    : hub_(hub), rings_(std::move(rings)) {
  socket_.take_over(socket);
  rings_->set_owner(*this);
  take_messages();
}

RingStream::~RingStream() {
  say_end();
  const std::string_view fault = fabric_fault();
  if (fault.empty()) return;
  ++hub_.counts().errors;
  log::warning("a stream over {} was lost: {}", rings_->port().name(), fault);
}

std::string_view RingStream::fabric_fault() const {
  const Receiver& receiver = duplex().receiver();
  if (receiver.damaged()) return kDamage;
  if (!peers_chunks_) return rings_->port().mapped() ? std::string_view() : rings_->failure();
  // A write may also fail because the peer has closed in good order, which is no fault.
  const bool cut_short =
      tail_overdue_ && !receiver.readable() && receiver.chunks() < *peers_chunks_;
  return cut_short ? kTailMissing : std::string_view();
}

void RingStream::read(std::span<char> into) {
  assert(into_.empty() && !into.empty());
  into_ = into;
  if (readable()) rings_->wake();
}

void RingStream::skip(size_t bytes) {
  assert(into_.empty());
  duplex().receiver().skip(bytes);
  note_read(bytes);
}

ptrdiff_t RingStream::write(std::span<const std::string_view> pieces) {
  if (!can_send()) return kBroken;
  size_t bytes = 0;
  for (const std::string_view piece : pieces) bytes += piece.size();
  // Credit is otherwise taken by the loop, and a server in long work sends heartbeats without it.
  if (duplex().space().size() < bytes) rings_->catch_up();
  return static_cast<ptrdiff_t>(send(duplex().write(pieces)));
}

size_t RingStream::relay(Stream& from, size_t bytes, std::string& /*overflow*/) {
  size_t taken = 0;
  for (bool more = can_send(); more;) {
    const std::span<char> space = duplex().space();
    const size_t wanted = std::min(space.size(), bytes - taken);
    const size_t arrived = wanted > 0 ? from.relay_into(space.first(wanted)) : 0;
    if (arrived > 0) duplex().commit(arrived);
    taken += arrived;
    more = arrived > 0 && arrived == wanted;
  }
  return taken > 0 ? send(taken) : 0;
}

size_t RingStream::send(size_t payload_bytes) {
  hub_.counts().sent_bytes += payload_bytes;
  announced_bytes_ -= std::min(announced_bytes_, payload_bytes);
  send_if_due();
  return payload_bytes;
}

void RingStream::send_if_due() {
  if (announced_bytes_ == 0 || duplex().pressed()) rings_->send();
}

void RingStream::await_writable() {
  awaiting_writable_ = true;
  if (writable()) rings_->wake();
}

void RingStream::on_news() {
  net::check_time_slice();
  if (!rings_->failure().empty()) lose(rings_->failure());
  if (!loss_) send_if_due();

  // The handler may destroy the stream, so it gets one call. The two kinds take turns.
  const bool for_reader = !into_.empty() && readable();
  const bool for_writer = awaiting_writable_ && writable();
  if (for_reader && for_writer) rings_->wake();
  writer_went_last_ = for_writer && !(for_reader && writer_went_last_);
  if (writer_went_last_) {
    awaiting_writable_ = false;
    handler_->on_writable();
  } else if (for_reader) {
    deliver();
  }
}

void RingStream::deliver() {
  const size_t bytes = duplex().receiver().read(std::exchange(into_, {}));
  note_read(bytes);
  if (bytes > 0) return handler_->on_read(bytes);
  const std::string error = input_error();
  handler_->on_read_end(error);
}

void RingStream::note_read(size_t bytes) {
  hub_.counts().received_bytes += bytes;
  if (duplex().receiver().damaged()) lose(kDamage);
  // Credit is not sent at once, since the owner's answer may take it along.
  if (duplex().has_writes()) rings_->wake();
}

bool RingStream::input_ended() const {
  const Receiver& receiver = duplex().receiver();
  return receiver.damaged() || tail_overdue_ ||
         (peers_chunks_ ? receiver.chunks() >= *peers_chunks_ : socket_.input_ended());
}

std::string RingStream::input_error() const {
  const Receiver& receiver = duplex().receiver();
  if (receiver.damaged()) return std::string(kDamage);
  if (!peers_chunks_) return loss_.value_or("");
  return receiver.chunks() >= *peers_chunks_ ? "" : std::string(kTailMissing);
}

void RingStream::take_messages() {
  rings_->wake();
  while (const std::optional<Message> message = take_message(socket_.input)) {
    if (peers_chunks_ || !message->is(kEnd, 1) || !message->number(1)) return lose(kNonsense);
    peers_chunks_ = message->number(1);
    await_tail();
  }
  socket_.receive();
}

void RingStream::on_input_end(std::string_view error) {
  rings_->catch_up();
  lose(error.empty() ? "it closed the connection" : error);
  rings_->wake();
}

void RingStream::say_end() {
  if (!can_send()) return;
  said_end_ = true;
  rings_->send();
  resp::write_request(socket_.output, {kEnd, std::to_string(duplex().sent_chunks())});
  flush_socket();
}

void RingStream::flush_socket() {
  // If it broke, the read says so too.
  if (socket_.flush() == net::Channel::Flush::kBroken) socket_.output.clear();
}

// What has arrived can still be read, and so can what an END promises. The peer, on finding that
// the socket has ended, does the same.
void RingStream::lose(std::string_view why) {
  if (loss_) return;
  loss_ = why;
  socket_.stream().finish_writing();
  await_tail();
}

void RingStream::await_tail() {
  if (tail_timer_) return;
  tail_timer_ = hub_.loop().timer([this] {
    rings_->catch_up();
    tail_overdue_ = true;
    rings_->wake();
  });
  tail_timer_->start(WritePort::kLingerNs);
}

}  // namespace stele::rdma::stream
