// The proxy's side of a link. It belongs to one thread, and every use of the connection's socket
// must go through it. It does no I/O itself: the caller passes that in.
//
// The other side may write anything to the link at any time. So positions are kept here, what is
// read from there is bounded before use, and no step is a loop that the other side could prolong.
// All that it can spoil is its own stream.
#pragma once

#include <cassert>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "common/bypass/link.h"

namespace stele::bypass {

template <typename LinkType>
class ProxyEnd {
 public:
  // The counts are of the bytes that the socket has carried so far.
  ProxyEnd(LinkType& link, uint64_t received, uint64_t sent)
      : link_(link), received_(received), sent_(sent) {
    link_.socket_received.store(received);
    link_.socket_sent.store(sent);
  }

  uint64_t received() const { return received_; }
  uint64_t sent() const { return sent_; }

  // Requests.

  // An open gate is a promise to look at the ring, after closing the gate, before sleeping.
  bool gate_open() const { return open_; }
  void set_gate(bool open) {
    if (std::exchange(open_, open) != open) link_.gate.fetch_add(Gate::kToggle);
  }
  bool has_requests() const { return Gate{link_.gate.load()}.tail() != taken_; }

  // Copies requests out and returns their length, or nothing if the ring's state is impossible.
  std::optional<size_t> read_ring(std::span<char> into) {
    const uint32_t waiting = Gate{link_.gate.load()}.tail() - taken_;
    if (waiting > kRequestRingBytes) return std::nullopt;
    const size_t bytes = std::min<size_t>(waiting, into.size());
    link_.requests.read(taken_, into.data(), bytes);
    taken_ += bytes;
    if (bytes > 0 && offered_ == 0) link_.replies.prefetch_for_write(tail_, /*cache_lines=*/7);
    // Each store takes the gate's cache line away from the application.
    if (taken_ - published_taken_ >= kRequestRingBytes / 8) {
      link_.requests_taken.store(published_taken_ = taken_, std::memory_order_release);
    }
    return bytes;
  }

  // Closes the gate. Returns false if the ring must be read first; otherwise the socket may be
  // read until the gate next opens.
  [[nodiscard]] bool turn_to_socket() {
    set_gate(false);
    return !has_requests();
  }
  void count_received(size_t bytes) {
    assert(!open_);
    link_.socket_received.store(received_ += bytes, std::memory_order_release);
  }

  // Replies.

  bool wanted() const { return Offer{link_.offer.load()}.has(Offer::kWanted); }
  size_t unclaimed() {
    if (offered_ > 0) offered_ = std::min(offered_, Offer{link_.offer.load()}.length());
    return offered_;
  }
  // It changes whenever bytes leave the ring.
  uint64_t head() { return tail_ - unclaimed(); }
  // Bytes that were taken back and that the socket has had no room for.
  size_t backlog() const { return backlog_; }

  // Offers what fits and returns its length. There must be no backlog. Whatever stays unclaimed
  // must be taken back in the end, and at once if it is not wanted() after this call.
  size_t write_ring(std::span<const std::string_view> pieces) {
    assert(backlog_ == 0);
    size_t left = 0;
    for (const std::string_view piece : pieces) left += piece.size();
    const size_t bytes = std::min(left, kReplyRingBytes - unclaimed());
    // Short replies stay in the first pages, which are in the cache.
    const bool rewinds = offered_ == 0 && tail_ % kReplyRingBytes >= kHotBytes;
    uint64_t skipped = rewinds ? kReplyRingBytes - tail_ % kReplyRingBytes : 0;
    tail_ += skipped;

    if (bytes > kStepBytes) announce_more();
    size_t room = bytes;
    size_t unpublished = 0;
    for (std::string_view piece : pieces) {
      while (!piece.empty() && room > 0) {
        const size_t step = std::min({piece.size(), room, kStepBytes});
        link_.replies.write(tail_, piece.data(), step);
        piece.remove_prefix(step);
        tail_ += step;
        unpublished += step;
        room -= step;
        left -= step;
        if (unpublished < kStepBytes && room > 0) continue;
        link_.offer.fetch_add(std::exchange(skipped, 0) * Offer::kHeadUnit +
                              std::exchange(unpublished, 0) * Offer::kLengthUnit +
                              change_more(left > 0));
      }
    }
    tail_ -= skipped;
    offered_ += bytes;
    return bytes;
  }

  // Tells the application that more is coming, so that it waits for it rather than sleep.
  void announce_more() {
    if (!more_) link_.offer.fetch_add(change_more(true));
  }
  // Makes offers wanted() on the application's behalf. Bytes that are sent on the socket next will
  // wake it, and it will look at the ring before it sleeps again.
  void presume_wanted() { link_.offer.fetch_or(Offer::kWanted); }

  // Ends the offer, and sends what was unclaimed and any backlog. `send` takes a string_view and
  // returns how much of it the socket took. Returns whether all has gone, so that other bytes may
  // follow on the socket.
  template <typename Send>
  bool take_back(Send send) {
    const bool moving = unclaimed() > 0;
    if (moving || !Offer{link_.offer.load()}.idle()) {
      const Offer old{
          link_.offer.exchange(tail_ * Offer::kHeadUnit + (moving ? Offer::kMoving : 0))};
      backlog_ += std::min(std::exchange(offered_, 0), old.length());
      more_ = false;
    }
    while (backlog_ > 0) {
      const size_t start = (tail_ - backlog_) % kReplyRingBytes;
      const size_t length = std::min(backlog_, kReplyRingBytes - start);
      const size_t sent = send(std::string_view(link_.replies.bytes + start, length));
      backlog_ -= sent;
      publish_sent(sent);
      if (sent < length) break;
    }
    if (moving) link_.offer.fetch_and(~Offer::kMoving);
    return backlog_ == 0;
  }
  // For bytes that were sent after take_back() returned true, with no offer since.
  void count_sent(size_t bytes) {
    assert(offered_ == 0 && backlog_ == 0);
    publish_sent(bytes);
  }

 private:
  static constexpr size_t kHotBytes = size_t{16} << 10;
  // A long reply is offered in steps, so that both sides copy at once.
  static constexpr size_t kStepBytes = size_t{32} << 10;

  // Returns what to add to the offer.
  uint64_t change_more(bool more) {
    return (uint64_t{more} - uint64_t{std::exchange(more_, more)}) * Offer::kMore;
  }
  void publish_sent(size_t bytes) {
    link_.socket_sent.store(sent_ += bytes, std::memory_order_release);
  }

  LinkType& link_;
  uint64_t received_;
  uint32_t taken_ = 0;
  uint32_t published_taken_ = 0;
  bool open_ = false;

  uint64_t sent_;
  uint64_t tail_ = 0;
  // The bytes before the tail that are on offer at most, or in the backlog. One of these is zero.
  size_t offered_ = 0;
  size_t backlog_ = 0;
  bool more_ = false;
};

}  // namespace stele::bypass
