// The replies that one client is owed, in the order of its commands, wherever they come from.
//
// It also bounds them. The size of a reply is not known until it arrives, and a shared upstream is
// never made to wait for one client, so each command is charged what its reply is likely to take.
#pragma once

#include <deque>
#include <vector>

#include "proxy/forward/exchange.h"
#include "proxy/forward/request.h"

namespace stele::proxy {

class ReplyQueue {
 public:
  ReplyQueue(Client& client, resp::Output& output) : client_(client), output_(output) {}
  ReplyQueue(const ReplyQueue&) = delete;
  ReplyQueue& operator=(const ReplyQueue&) = delete;
  ~ReplyQueue() { clear(); }

  bool empty() const { return exchanges_.empty(); }
  bool has_room() const { return cost_ < kWindow; }
  bool expects_large_replies() const;

  // Where a reply of the proxy's own goes.
  resp::Output& local();

  // A client's commands for one server are all on one upstream at a time, or they could overtake
  // each other. Returns `wanted`, or the one in use if that will do, or null if it must wait.
  Upstream* choose(size_t shard, Upstream& wanted) const;
  // Expects one more reply from `upstream`, and returns where the request goes.
  resp::Output& expect(size_t shard, Upstream& upstream, const Request& request);
  // The next `parts` calls of expect() answer one command together.
  void begin_merge(uint32_t parts, Merge merge);
  // While it is set, replies to further commands are thrown away.
  void mute(bool muted) { muted_ = muted; }

  // Moves what is complete to the output. False on coming to a command whose fate is unknown.
  bool drain();
  void clear();

 private:
  static constexpr uint32_t kWindow = 1024;

  Exchange& push();
  void pop();
  void merge_front();
  uint32_t cost_of(const Request& request) const;

  Client& client_;
  resp::Output& output_;
  std::deque<Ref<Exchange>> exchanges_;
  std::vector<Ref<Exchange>> latest_;  // for each shard
  uint32_t cost_ = 0;
  // Until it has seen replies, it is cautious.
  size_t likely_reply_bytes_ = size_t{255} << 10;
  bool seen_replies_ = false;
  Merge next_merge_;
  uint32_t parts_to_come_ = 0;
  bool muted_ = false;
  resp::Output discarded_;
};

}  // namespace stele::proxy
