// One end of an ordered stream on unordered writes: a sender, a receiver, and the writes that they
// have ready. It does no I/O and needs no clock. Its user posts the writes and reports the signals.
//
// Whatever the fabric does, the bytes read are a prefix of the bytes written.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "rdma/stream/receiver.h"
#include "rdma/stream/sender.h"

namespace stele::rdma::stream {

class Duplex {
 public:
  // Both rings must outlive it.
  Duplex(const Format& format, std::span<const char> inbox, std::span<char> outbox)
      : format_(format), sender_(format, outbox), receiver_(format, inbox) {}

  // As RingPair::Handler has them.
  void on_arrival(uint16_t signal);
  void on_written(uint16_t signal);

  // A write that changes nothing, to show that writes get through. It must be the first.
  void greet() { add_credit(); }
  bool heard_from_peer() const { return heard_; }

  // Returns how many bytes fitted.
  size_t write(std::span<const std::string_view> pieces);
  // The same in two steps, for bytes that can be made in place.
  std::span<char> space() const {
    // A peer may credit chunks that have not been posted yet.
    return ready_count_ < kWindow ? sender_.space() : std::span<char>();
  }
  void commit(size_t bytes) { ready_[ready_count_++] = sender_.commit(bytes); }
  uint64_t sent_chunks() const { return sender_.chunks(); }

  // For reading. Its credit goes with take_writes().
  Receiver& receiver() { return receiver_; }
  const Receiver& receiver() const { return receiver_; }

  bool has_writes() const { return ready_count_ > 0 || owes(Receiver::Debt::kOverdue); }
  // Whether keeping the writes back for more would slow down either end.
  bool pressed() const;
  // They are valid until the next call of anything here.
  std::span<const Write> take_writes();

 private:
  static constexpr size_t kMaxCreditsUnderWay = kMaxWritesUnderWay - kWindow;

  bool owes(Receiver::Debt debt) const {
    return receiver_.debt() >= debt && credits_under_way_ < kMaxCreditsUnderWay;
  }
  void add_credit();

  Format format_;
  Sender sender_;
  Receiver receiver_;
  std::array<Write, kMaxWritesUnderWay> ready_{};
  size_t ready_count_ = 0;
  size_t credits_under_way_ = 0;
  bool heard_ = false;
};

}  // namespace stele::rdma::stream
