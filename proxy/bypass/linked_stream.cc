#include "proxy/bypass/linked_stream.h"

#include <sys/socket.h>

#include <array>
#include <system_error>

namespace stele::proxy {
namespace {

// A request that is not answered at once has gone to a server, which may need this core.
constexpr int64_t kSpinAfterRequestNs = 5 * kMicrosecond;
// The application gets a nanosecond more for each of this many bytes that it has to copy.
constexpr size_t kBytesPerNs = 2;
// An offer lapses when this many sweeps in a row find that nothing was claimed.
constexpr int kMaxStalledSweeps = 2;
// A reply this long is worth waking the application for, with its first bytes on the socket.
constexpr size_t kLongReplyBytes = size_t{48} << 10;
constexpr size_t kWakingBytes = 64;

}  // namespace

LinkedStream::LinkedStream(const Dependencies& shared, net::SocketStream& socket,
                           net::Stream::Handler& handler, std::unique_ptr<LinkMemory> memory,
                           const Start& start)
    : loop_(shared.loop),
      poller_(shared.poller),
      stats_(shared.stats),
      spin_ns_(shared.spin_ns),
      socket_(socket),
      handler_(handler),
      memory_(std::move(memory)),
      end_(std::in_place, memory_->link(), start.received_bytes, start.sent_bytes),
      timer_(loop_.timer([this] { resume(); })),
      plain_read_(start.reading),
      handler_awaits_writable_(start.awaiting_writable),
      awaiting_writable_(start.awaiting_writable) {
  ++stats_.links;
}

LinkedStream::~LinkedStream() {
  end_->set_gate(false);
  take_back();
  poller_.forget(*this);
  --stats_.links;
}

bool LinkedStream::mapped() const { return used_ || memory_->link().application_cpu.load() != 0; }

void LinkedStream::replace(std::unique_ptr<LinkMemory> memory) {
  assert(!used_);
  const uint64_t received_bytes = end_->received();
  const uint64_t sent_bytes = end_->sent();
  end_.emplace(memory->link(), received_bytes, sent_bytes);
  memory_ = std::move(memory);
}

void LinkedStream::read(std::span<char> into) {
  assert(into_.empty() && !into.empty());
  into_ = into;
  if (socket_readable_ || (!polled() && end_->has_requests())) return timer_->start(0);
  if (!std::exchange(awaiting_readable_, true)) socket_.await_readable(*this);
}

void LinkedStream::on_readable() {
  awaiting_readable_ = false;
  socket_readable_ = true;
  continue_read();
}

void LinkedStream::on_socket_read(size_t bytes) {
  plain_read_ = false;
  count_socket_request(bytes);
  handler_.on_read(bytes);
}

void LinkedStream::continue_read() {
  if (into_.empty()) return;
  if (socket_readable_ && end_->turn_to_socket()) return read_socket();
  const std::optional<size_t> bytes = end_->read_ring(into_);
  if (bytes == 0) return read(std::exchange(into_, {}));
  into_ = {};
  if (!bytes) return handler_.on_read_end("its shared memory is damaged");
  stats_.input_bytes += *bytes;
  owes_reply_ = true;
  if (std::exchange(invited_, false)) spin_credit_.win();
  handler_.on_read(*bytes);
}

void LinkedStream::read_socket() {
  const std::span<char> into = std::exchange(into_, {});
  const ssize_t bytes = recv(socket_.fd(), into.data(), into.size(), MSG_DONTWAIT);
  socket_readable_ = bytes == std::ssize(into);
  if (bytes < 0 && (errno == EAGAIN || errno == EINTR)) return read(into);
  if (bytes <= 0) {
    return handler_.on_read_end(bytes == 0 ? "" : std::generic_category().message(errno));
  }
  count_socket_request(bytes);
  handler_.on_read(bytes);
}

void LinkedStream::count_socket_request(size_t bytes) {
  end_->count_received(bytes);
  owes_reply_ = owes_socket_reply_ = true;
  if (std::exchange(invited_, false)) spin_credit_.lose();
  if (!handler_awaits_writable_) poller_.set_deadline(*this, 0);
}

size_t LinkedStream::relay_to(int socket, size_t bytes, std::string& overflow) {
  if (!end_->turn_to_socket()) return 0;
  const size_t taken = socket_.relay_to(socket, bytes, overflow);
  if (taken > 0) count_socket_request(taken);
  return taken;
}

size_t LinkedStream::relay_into(std::span<char> memory) {
  if (!end_->turn_to_socket()) return 0;
  const size_t taken = socket_.relay_into(memory);
  if (taken > 0) count_socket_request(taken);
  return taken;
}

ptrdiff_t LinkedStream::write(std::span<const std::string_view> pieces, bool as_pages) {
  bypass::Link& link = memory_->link();
  if (!bypass::on_different_cores(link.proxy_cpu, link.application_cpu)) {
    return write_socket(pieces, as_pages);
  }
  used_ = true;
  size_t bytes = 0;
  for (const std::string_view piece : pieces) bytes += piece.size();
  // Before the reply can be seen, since the next request may follow it at once.
  invite_request(bytes);
  if (end_->backlog() > 0 || broken_) return write_socket(pieces, as_pages);

  // The answer to a request on the socket starts there too, and acknowledges it. Without that,
  // Nagle's algorithm could hold back the application's next write.
  if (!owes_socket_reply_ && end_->wanted()) {
    if (end_->unclaimed() > 0 || offer_credit_.allows()) return write_ring(pieces);
  } else if (bytes >= kLongReplyBytes && long_reply_credit_.allows() && offer_credit_.allows()) {
    return wake_and_write_ring(pieces);
  }
  return write_socket(pieces, as_pages);
}

void LinkedStream::invite_request(size_t reply_bytes) {
  // Messages to a subscriber are not followed by requests.
  const bool replies =
      std::exchange(owes_reply_, false) || reply_by_ring_ || reply_bytes >= kLongReplyBytes;
  if (!replies || plain_read_ || (!invited_ && !spin_credit_.allows())) return;
  invited_ = poller_.poll_until(*this, spin_deadline(reply_bytes));
  if (invited_) end_->set_gate(true);
}

int64_t LinkedStream::spin_deadline(size_t reply_bytes) const {
  const size_t copy_ns = std::min(reply_bytes, bypass::kReplyRingBytes) / kBytesPerNs;
  return loop_.now_ns() + spin_ns_ + static_cast<int64_t>(copy_ns);
}

ptrdiff_t LinkedStream::write_ring(std::span<const std::string_view> pieces) {
  count_claimed();
  const size_t bytes = end_->write_ring(pieces);
  uncounted_bytes_ += bytes;
  reply_by_ring_ = true;
  poller_.sweep_soon(*this);
  if (!end_->wanted()) take_back();
  return static_cast<ptrdiff_t>(bytes);
}

ptrdiff_t LinkedStream::wake_and_write_ring(std::span<const std::string_view> pieces) {
  if (!take_back()) return 0;
  end_->presume_wanted();
  end_->announce_more();
  const std::string_view start = pieces[0].substr(0, kWakingBytes);
  const ptrdiff_t sent = send({&start, 1}, /*as_pages=*/false);
  if (sent != std::ssize(start)) {
    take_back();
    return sent;
  }
  std::array<std::string_view, 8> rest;
  const size_t count = std::min(pieces.size(), rest.size());
  std::copy_n(pieces.begin(), count, rest.begin());
  rest[0].remove_prefix(sent);
  return sent + write_ring({rest.data(), count});
}

ptrdiff_t LinkedStream::write_socket(std::span<const std::string_view> pieces, bool as_pages) {
  return take_back() ? send(pieces, as_pages) : 0;
}

// With nothing on offer and no backlog.
ptrdiff_t LinkedStream::send(std::span<const std::string_view> pieces, bool as_pages) {
  if (broken_) return net::Stream::kBroken;
  const ptrdiff_t sent = as_pages ? socket_.write_pages(pieces) : socket_.write(pieces);
  if (sent > 0) {
    end_->count_sent(sent);
    owes_socket_reply_ = false;
  }
  return sent;
}

// Returns whether no backlog is left.
bool LinkedStream::take_back() {
  count_claimed();
  uncounted_bytes_ = 0;
  reply_by_ring_ = false;
  const bool done = end_->take_back([this](std::string_view bytes) -> size_t {
    const ptrdiff_t sent = socket_.write({&bytes, 1});
    broken_ |= sent == net::Stream::kBroken;
    return broken_ ? bytes.size() : sent;
  });
  if (!done) await_socket_writable();
  return done;
}

void LinkedStream::count_claimed() {
  const size_t unclaimed = end_->unclaimed();
  if (unclaimed == uncounted_bytes_) return;
  stats_.output_bytes += std::exchange(uncounted_bytes_, unclaimed) - unclaimed;
  offer_credit_.win();
}

void LinkedStream::await_writable() {
  handler_awaits_writable_ = true;
  if (reply_by_ring_) {
    end_->announce_more();
    if (has_room()) return timer_->start(0);
    if (poller_.poll_until(*this, spin_deadline(bypass::kReplyRingBytes))) return;
    take_back();
  }
  await_socket_writable();
}

// Whether a writer that waits for the ring can go on.
bool LinkedStream::has_room() {
  return handler_awaits_writable_ && !awaiting_writable_ &&
         end_->unclaimed() <= bypass::kReplyRingBytes / 4 * 3;
}

void LinkedStream::await_socket_writable() {
  if (!std::exchange(awaiting_writable_, true)) socket_.await_writable();
}

void LinkedStream::on_socket_writable() {
  awaiting_writable_ = false;
  if (end_->backlog() > 0 && !take_back()) return;
  if (std::exchange(handler_awaits_writable_, false)) handler_.on_writable();
}

bool LinkedStream::poll(int64_t now_ns) {
  if (end_->unclaimed() > 0 && !end_->wanted()) give_up_offer();
  if (has_room()) {
    long_reply_credit_.win();
  } else if (into_.empty() || !end_->has_requests()) {
    return false;
  } else if (!handler_awaits_writable_) {
    poller_.set_deadline(*this, now_ns + kSpinAfterRequestNs);
  }
  resume();
  return true;
}

void LinkedStream::on_polling_ended() {
  end_->set_gate(false);
  if (std::exchange(invited_, false)) spin_credit_.lose();
  // The application reads too slowly to be worth spinning for.
  if (handler_awaits_writable_ && reply_by_ring_ && !has_room()) give_up_offer();
  if (has_room() || end_->has_requests()) timer_->start(0);
}

void LinkedStream::sweep() {
  count_claimed();
  if (end_->unclaimed() == 0) return;
  const uint64_t head = end_->head();
  stalled_sweeps_ = std::exchange(swept_head_, head) == head ? stalled_sweeps_ + 1 : 0;
  const bool lapsed = stalled_sweeps_ >= kMaxStalledSweeps;
  if (lapsed) offer_credit_.lose();
  lapsed || !end_->wanted() ? give_up_offer() : poller_.sweep_soon(*this);
}

void LinkedStream::give_up_offer() {
  long_reply_credit_.lose();
  take_back();
  if (has_room()) timer_->start(0);
}

void LinkedStream::resume() {
  if (!has_room()) return continue_read();
  if (!into_.empty() && (socket_readable_ || end_->has_requests())) timer_->start(0);
  handler_awaits_writable_ = false;
  handler_.on_writable();
}

}  // namespace stele::proxy
