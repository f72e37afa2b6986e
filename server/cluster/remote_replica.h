// A primary's dealings, in one epoch, with one replica or joiner: the link, what it has
// acknowledged, and the mandate that it has given.
#pragma once

#include <optional>
#include <string>

#include "server/cluster/context.h"
#include "server/cluster/copy_sender.h"

namespace stele::server {

class RemoteReplica {
 public:
  enum class Stage : uint8_t {
    kCopying,
    kCounted,  // commits and the mandate wait for it, but the record does not list it
    kListed,
  };

  // It begins as kListed or as kCopying. The context and the feed must outlive it.
  RemoteReplica(const NodeContext& context, Feed& feed, size_t shard, int64_t epoch,
                cluster::Member member, Stage stage);

  // Returns whether there is more to do than to look at what it has acknowledged.
  bool take_frames();
  // Dials, beats, and takes a copy a step further. If no update is open, the feed has no batch.
  void advance(int64_t now_ns);
  void keep_alive(int64_t now_ns);
  // After the log has taken it; null if there are only changes for a copy.
  void send(const Log::Batch* batch);
  void note_listed() { stage_ = Stage::kListed; }
  // It can never have the log's next batch.
  void give_up(std::string_view why);
  // This process has stood still for so long, which is not the replica's silence.
  void discount_pause(int64_t pause_ns, int64_t now_ns) {
    heard_ns_ = std::min(heard_ns_ + pause_ns, now_ns);
  }

  const cluster::Member& member() const { return member_; }
  Stage stage() const { return stage_; }
  bool following() const { return following_; }
  // A joiner has none until it has had the marker.
  std::optional<uint64_t> acknowledged() const { return acknowledged_; }
  int64_t mandate_ends_ns() const { return mandate_ends_ns_; }
  int64_t heard_ns() const { return heard_ns_; }
  uint64_t copied_keys() const { return copied_keys_; }
  // Why the shard would be better off without it; otherwise empty.
  std::string_view fault(int64_t now_ns) const;

 private:
  void take_welcome(const peer::Welcome& welcome);
  void take_ack(const peer::Ack& ack);
  void step_copy(int64_t now_ns);
  void beat(int64_t now_ns);
  void lose_link();

  const NodeContext& context_;
  Feed& feed_;
  const size_t shard_;
  const int64_t epoch_;
  const cluster::Member member_;
  Stage stage_;

  std::unique_ptr<PeerLink> link_;
  bool welcomed_ = false;
  bool following_ = false;  // the link has been sent the log to its end
  std::optional<CopySender> copy_;
  uint64_t copied_keys_ = 0;

  std::optional<uint64_t> acknowledged_;
  int64_t mandate_ends_ns_ = 0;
  int64_t heard_ns_;
  int64_t beat_ns_ = 0;
  int64_t dial_ns_ = 0;  // the earliest for the next attempt
  bool given_up_ = false;
  std::string failure_;
};

}  // namespace stele::server
