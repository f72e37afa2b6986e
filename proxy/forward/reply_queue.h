// The replies that one client is owed, in the order of its commands, wherever they come from.
//
// It also bounds them. The size of a reply is not known until it arrives, and a shared upstream is
// never made to wait for one client, so each command is charged what its reply is likely to take.
//
// Invariants: only the first exchange writes to the output; the parts of a merge are adjacent; and
// the window's cost is the sum of the exchanges' costs. No I/O.
#pragma once

#include <deque>
#include <vector>

#include "common/protocol/safeguards.h"
#include "proxy/forward/errors.h"
#include "proxy/forward/exchange.h"
#include "proxy/forward/request.h"
#include "proxy/forward/waiter.h"

namespace stele::proxy {

class ReplyQueue final : Exchange::Owner {
 public:
  enum class Drain {
    kOk,
    kBroken,  // it came to a command whose fate is unknown, so no later reply may be given
  };

  ReplyQueue(resp::Output& output, Errors& errors, Waiter& waiter)
      : output_(output), errors_(errors), waiter_(waiter) {}
  ReplyQueue(const ReplyQueue&) = delete;
  ReplyQueue& operator=(const ReplyQueue&) = delete;
  ~ReplyQueue() { clear(); }

  bool empty() const { return exchanges_.empty(); }
  // Never once an exchange has broken, since the replies to further commands could not be given.
  // Nor while commands are to be sent again, which further ones could overtake.
  bool has_room() const {
    return cost_ < kWindow && !broken_ &&
           (!resending_ || !protocol::enforced(protocol::Safeguard::kResendsComeFirst));
  }
  // Of replies that wait for earlier ones, or for the other parts of their merge.
  size_t buffered_bytes() const;
  // Zero until replies have been seen.
  size_t recent_reply_bytes() const { return seen_replies_ ? likely_reply_bytes_ : 0; }

  // Where a reply of the proxy's own goes.
  resp::Output& local();
  // Replies with an error, counts it and logs it.
  void refuse(const Request& request, std::string_view error);

  // The last exchange, if a further command on the same upstream may join it.
  Exchange* open_exchange();
  Exchange& begin_exchange();
  // Expects one more reply in the last exchange.
  void expect(const Request& request);
  // In a cluster, after each expect(). The window bounds these too.
  void keep(KeptRequest request);
  size_t kept_bytes() const { return kept_bytes_; }
  // The next `parts` exchanges, of one command each, answer one command together.
  void begin_merge(uint32_t parts, Merger merger);
  // While it is set, replies to further commands are thrown away.
  bool muted() const { return muted_; }
  void set_muted(bool muted) { muted_ = muted; }

  // From when an exchange is returned, or is left to the Resender, until that has done with all.
  bool resending() const { return resending_; }
  void set_resending(bool resending) { resending_ = resending; }
  bool any_returned() const { return any_returned_; }
  bool any_in_flight() const;
  // In order. The caller must give each another carrier.
  std::vector<Ref<Exchange>> take_returned();
  bool broken() const { return broken_; }

  // Moves what is complete to the output.
  [[nodiscard]] Drain drain();
  void clear();

 private:
  static constexpr uint32_t kWindow = 1024;

  void on_replies() override { waiter_.resume(); }
  void on_lost(const Exchange& exchange) override;

  Exchange& push();
  void pop();
  void merge_front();
  uint32_t cost_of(const Request& request) const;

  resp::Output& output_;
  Errors& errors_;
  Waiter& waiter_;
  std::deque<Ref<Exchange>> exchanges_;
  uint32_t cost_ = 0;
  // Until it has seen replies, it is cautious.
  size_t likely_reply_bytes_ = size_t{255} << 10;
  bool seen_replies_ = false;
  bool broken_ = false;
  bool resending_ = false;
  bool any_returned_ = false;
  size_t kept_bytes_ = 0;
  Merger next_merger_;
  uint32_t parts_to_come_ = 0;
  bool muted_ = false;
  resp::Output discarded_;
};

}  // namespace stele::proxy
