// The application's side of a link. It keeps no state of its own and never waits, so any threads,
// forked children and signal handlers may use one link at once.
//
// The application may also use the socket in ways that this code never sees. So it counts no bytes
// itself, and asks the kernel, through `Socket`:
//   bool caught_up(uint64_t received)  the socket can be written, and the proxy, which has read
//                                      `received` bytes from it, has read all that it was sent
//   bool drained(uint64_t sent)        the first `sent` bytes from the proxy have been read
#pragma once

#include <sys/uio.h>

#include <span>

#include "common/bypass/link.h"

namespace stele::bypass {

template <typename LinkType, typename Socket>
class ApplicationEnd {
 public:
  enum class Take { kClaim, kPeek };

  ApplicationEnd(LinkType& link, Socket socket) : link_(link), socket_(socket) {}

  bool gate_open() const { return Gate{link_.gate.load()}.open(); }

  // Writes all of `pieces`, which hold `bytes`, or else nothing, and then the socket must be used.
  // `wants_offers` is a promise to call read() or withdraw() before sleeping. If it is broken,
  // replies are late.
  bool write(std::span<const iovec> pieces, size_t bytes, bool wants_offers) {
    if (link_.writing.exchange(1) != 0) return false;
    // Loaded first: if it is the same at the commit, the proxy has not touched the socket since.
    Gate gate{link_.gate.load()};
    const uint32_t used = gate.tail() - static_cast<uint32_t>(link_.requests_taken.load());
    link_.requests.prefetch_for_write(gate.tail(), /*cache_lines=*/2);
    __builtin_prefetch(&link_.offer);
    bool written = gate.open() && used <= kRequestRingBytes && bytes <= kRequestRingBytes - used &&
                   socket_.caught_up(link_.socket_received.load());
    if (written) {
      uint64_t position = gate.tail();
      for (const iovec& piece : pieces) {
        if (piece.iov_len == 0) continue;
        link_.requests.write(position, static_cast<const char*>(piece.iov_base), piece.iov_len);
        position += piece.iov_len;
      }
      if (wants_offers && !offer().has(Offer::kWanted)) link_.offer.fetch_or(Offer::kWanted);
      written = link_.gate.compare_exchange_strong(gate.word, gate.after_writing(bytes).word);
    }
    link_.writing.store(0, std::memory_order_release);
    return written;
  }

  Offer offer() const { return {link_.offer.load()}; }

  // Whether the stream's next bytes are in the socket, or on their way to it.
  bool socket_is_next() {
    const uint64_t sent = link_.socket_sent.load();
    if (link_.socket_drained.load() == sent) return false;
    if (!socket_.drained(sent)) return true;
    link_.socket_drained.store(sent, std::memory_order_release);
    return false;
  }

  // Takes what is on offer, if that is next in the stream and at least `min_bytes`, which is not
  // zero. Returns how much. `into` may have been written to even if that is nothing.
  size_t read(std::span<const iovec> into, size_t min_bytes, Take take) {
    while (true) {
      const Offer seen = offer();
      if (seen.length() < min_bytes || socket_is_next()) return 0;
      prefetch_to_write(&link_.offer);
      __builtin_prefetch(&link_.gate);  // for the next request
      const size_t bytes = copy(seen, into);
      // The copy is good if the head has not moved. The proxy may have added to the length.
      std::atomic_thread_fence(std::memory_order_acquire);
      for (Offer now = offer(); now.head() == seen.head() && now.length() >= bytes;) {
        if (take == Take::kPeek ||
            link_.offer.compare_exchange_strong(now.word, now.after_claiming(bytes).word)) {
          return bytes;
        }
      }
    }
  }

  // Asks for all further bytes on the socket, and for those on offer too. Returns the offer as it
  // was at that moment: if it was empty, it is safe to sleep on the socket.
  Offer withdraw() {
    const Offer seen = offer();
    return seen.has(Offer::kWanted) ? Offer{link_.offer.fetch_and(~Offer::kWanted)} : seen;
  }

  // For when the proxy has been too long about it, and so may have stopped.
  void forget_moving() { link_.offer.fetch_and(~Offer::kMoving); }

 private:
  size_t copy(Offer offer, std::span<const iovec> into) const {
    const size_t length = std::min(offer.length(), kReplyRingBytes);
    size_t copied = 0;
    for (const iovec& piece : into) {
      const size_t bytes = std::min(piece.iov_len, length - copied);
      if (bytes == 0) continue;
      link_.replies.read(offer.head() + copied, static_cast<char*>(piece.iov_base), bytes);
      copied += bytes;
    }
    return copied;
  }

  LinkType& link_;
  Socket socket_;
};

}  // namespace stele::bypass
