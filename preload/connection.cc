#include "preload/connection.h"

#include <fcntl.h>
#include <pthread.h>

#include <ctime>

#include "preload/epoll_sets.h"
#include "preload/libc.h"

namespace stele::preload {
namespace {

using bypass::Offer;

constexpr int64_t kMaxMovingNs = 20 * kMillisecond;

// More than any ring holds, if the sum overflows.
size_t bytes_in(std::span<const iovec> pieces) {
  size_t bytes = 0;
  for (const iovec& piece : pieces) bytes += std::min(piece.iov_len, 2 * bypass::kReplyRingBytes);
  return bytes;
}

}  // namespace

int64_t now_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

std::optional<Connection> Connection::find(int fd) {
  const Descriptor* descriptor = find_descriptor(fd);
  bypass::Link* link = descriptor != nullptr ? descriptor->link.load() : nullptr;
  if (link == nullptr) return std::nullopt;
  return Connection(fd, link);
}

bool Connection::confirm() {
  if (confirmed_) return true;
  const uint64_t cookie = descriptor().cookie;
  confirmed_ = cookie != 0 && cookie_of(fd_) == cookie;
  if (!confirmed_) descriptor().forget_socket();
  return confirmed_;
}

Offer Connection::settled_offer() const {
  Offer seen = offer();
  if (!seen.has(Offer::kMoving)) return seen;
  const int64_t deadline_ns = now_ns() + kMaxMovingNs;
  // The proxy may be waiting for this core, even after its send.
  for (; seen.has(Offer::kMoving) && !KernelSocket{fd_}.has_input(); seen = offer()) {
    now_ns() < deadline_ns ? (void)sched_yield() : end().forget_moving();
  }
  return seen;
}

bool Connection::expects_offer() const {
  const Offer seen = offer();
  return seen.has(Offer::kWanted) && (seen.has(Offer::kMore) || descriptor().awaits_reply) &&
         bypass::on_different_cores(link_->application_cpu, link_->proxy_cpu);
}

bool Connection::write(std::span<const iovec> pieces) {
  if (!bypass::on_different_cores(link_->application_cpu, link_->proxy_cpu) || !end().gate_open()) {
    return false;
  }
  const size_t bytes = bytes_in(pieces);
  if (bytes == 0 || bytes > bypass::kRequestRingBytes || !confirm()) return false;
  pthread_testcancel();
  Descriptor& socket = descriptor();
  const bool watched = socket.sleepers <= 0 && epoll_will_watch(socket);
  if (!end().write(pieces, bytes, watched)) return false;
  socket.awaits_reply.store(true, std::memory_order_relaxed);
  active_links.add(fd_);
  return true;
}

std::optional<size_t> Connection::read(std::span<const iovec> into, int flags) {
  const size_t room = bytes_in(into);
  if (into.empty() || offer().idle() || !confirm()) return std::nullopt;
  pthread_testcancel();
  // Even with no room, recv() waits until there is something to read.
  if (room == 0 && offer().length() > 0) return 0;
  const size_t min_bytes = (flags & MSG_WAITALL) != 0 && room > 0 ? room : 1;
  const End::Take take = (flags & MSG_PEEK) != 0 ? End::Take::kPeek : End::Take::kClaim;
  size_t bytes = end().read(into, min_bytes, take);
  if (bytes == 0 && may_block(flags)) {
    spin_for_offer();
    bytes = end().read(into, min_bytes, take);
    if (bytes == 0 && end().withdraw().length() > 0) bytes = end().read(into, min_bytes, take);
  }
  if (bytes == 0) {
    settled_offer();
    return std::nullopt;
  }
  if (take == End::Take::kClaim) descriptor().awaits_reply.store(false, std::memory_order_relaxed);
  return bytes;
}

void Connection::note_socket_read() const {
  Descriptor& socket = descriptor();
  socket.awaits_reply.store(false, std::memory_order_relaxed);
  // The bytes on offer come after these, and a short read may be taken for the end of an edge.
  socket.reported_end.store(0, std::memory_order_relaxed);
  if (!offer().idle()) active_links.add(fd_);
}

bool Connection::may_block(int flags) const {
  if ((flags & MSG_DONTWAIT) != 0) return false;
  const SavedErrno saved;
  return (fcntl(fd_, F_GETFL) & O_NONBLOCK) == 0;
}

void Connection::spin_for_offer() const {
  if (!expects_offer() || end().socket_is_next() || !spin_credit.allows()) return;
  const int64_t deadline_ns = now_ns() + kSpinNs;
  for (Offer seen = offer(); seen.length() == 0 && seen.has(Offer::kWanted); seen = offer()) {
    if (now_ns() >= deadline_ns) return spin_credit.lose();
    bypass::relax();
  }
  spin_credit.win();
}

}  // namespace stele::preload
