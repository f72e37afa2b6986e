// Sends a copy over a link, no faster than the receiver applies it. So little is ever under way,
// and the receiver is soon up to date when the writes stop.
#pragma once

#include "server/cluster/peer_link.h"
#include "server/log/feed.h"

namespace stele::server {

class CopySender {
 public:
  // As Feed::Subscription takes them.
  CopySender(Feed& feed, const std::optional<protocol::SlotSet>& slots, bool with_catalog)
      : copy_(feed, slots, with_catalog) {}

  bool can_step() const { return !copy_->complete() && has_room(); }
  // These two only between updates.
  void step(PeerLink& link) {
    if (can_step()) copy_->step();
    send_changes(link);
  }
  void send_changes(PeerLink& link) {
    if (has_room()) copy_->note_caught_up();
    std::string changes = copy_->take();
    if (changes.empty()) return;
    const Ref<SharedBytes> part(new SharedBytes(std::move(changes)));
    sent_bytes_ += part->bytes.size();
    link.send(peer::Changes{sent_bytes_}, part->bytes, part.get());
  }
  void on_ack(const peer::Ack& ack) { applied_bytes_ = std::min(ack.copied_bytes, sent_bytes_); }

  // Every key is on its way, and the receiver is not far behind.
  bool caught_up() const { return copy_->complete() && has_room(); }
  uint64_t keys() const { return copy_->keys(); }
  std::string_view failure() const { return copy_->failure(); }

 private:
  static constexpr uint64_t kWindowBytes = uint64_t{2} << 20;

  bool has_room() const { return sent_bytes_ - applied_bytes_ < kWindowBytes; }

  Feed::Subscription copy_;
  uint64_t sent_bytes_ = 0;
  uint64_t applied_bytes_ = 0;
};

}  // namespace stele::server
