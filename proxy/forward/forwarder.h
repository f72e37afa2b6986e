// Sends one client's commands over the shared upstreams: finds their servers, waits for those to be
// ready, and splits a command whose keys span several.
//
// Its sending methods return false, having done nothing, if the command must wait. The client is
// served again when it is worth another try.
#pragma once

#include <string>
#include <vector>

#include "proxy/forward/reply_queue.h"
#include "proxy/forward/request.h"

namespace stele::proxy {

class Shard;
class Worker;

inline constexpr std::string_view kCrossSlotError =
    "CROSSSLOT Keys in request don't hash to the same slot";

// Where a command's keys are.
struct Placement {
  enum class Kind { kAnywhere, kOneShard, kSeveralShards, kUnserved };
  Kind kind = Kind::kAnywhere;
  size_t shard = 0;
  uint16_t slot = 0;  // for kUnserved
};

class Forwarder {
 public:
  enum class Reach { kReady, kWait, kFailed };

  Forwarder(Client& client, Worker& worker, ReplyQueue& replies)
      : client_(client), worker_(worker), replies_(replies) {}
  Forwarder(const Forwarder&) = delete;
  Forwarder& operator=(const Forwarder&) = delete;
  ~Forwarder() { stop_waiting(); }

  Placement place(const Request& request);
  // The one server for a command, once it is ready. On kFailed the error has been replied.
  Reach reach(const Placement& placement, Shard*& shard);

  bool forward(const Request& request);
  bool broadcast(const Request& request, const Merge& merge, bool best_effort);
  bool scan(const Request& request);

  // Once a wait has failed, the rest of the batch does not wait again. This starts a new batch.
  void regain_patience() { impatient_ = false; }
  void stop_waiting();

 private:
  Reach await(Shard& shard);
  bool fail(Shard& shard);
  Upstream* upstream_for(Shard& shard, const Request& request);
  bool split(const Request& request);

  Client& client_;
  Worker& worker_;
  ReplyQueue& replies_;
  std::vector<size_t> key_positions_;

  Shard* awaited_ = nullptr;
  int64_t awaited_since_ns_ = 0;
  uint64_t awaited_failures_ = 0;
  bool impatient_ = false;
};

}  // namespace stele::proxy
