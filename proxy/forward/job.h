// One command on its way through a cluster whose map may change: the parts that it has at the
// shards, and how their replies become its own. No I/O; the Resender sends the parts.
//
// A part that has been answered is never sent again, unless all of the command changes nothing.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "proxy/forward/exchange.h"
#include "proxy/forward/placement.h"
#include "proxy/session/cluster_map.h"

namespace stele::proxy {

class Job {
 public:
  // An exchange whose owner hears no more of it once this has gone.
  struct Disown {
    void operator()(Exchange* exchange) const {
      exchange->owner = nullptr;
      exchange->sink = nullptr;
      exchange->release();
    }
  };
  using Attempt = std::unique_ptr<Exchange, Disown>;

  struct Part {
    // Replaces any earlier one.
    Exchange& begin_attempt() {
      attempt.reset(new Exchange);
      attempt->retain();
      return *attempt;
    }
    bool due() const { return !attempt || attempt->returned(); }

    Placement placement;  // kAnywhere or kOneShard
    KeptRequest request;
    std::vector<uint32_t> keys;  // of a command that has been split: which of its keys
    Attempt attempt;             // the latest
  };

  // A request that came back from `shard`. It follows its keys, and is split if they have parted.
  static std::unique_ptr<Job> resend(KeptRequest request, size_t shard, bool reply_wanted);
  // For every shard that has slots. If slots move before all have answered, a command that changes
  // nothing starts over, and a write that has run anywhere fails.
  static std::unique_ptr<Job> broadcast(const Request& request, Merger merger);
  // One step of SCAN. Its cursor says which map it belongs to, and starts over under another.
  static std::unique_ptr<Job> scan(const Request& request, uint64_t cursor);

  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  // Places the parts that are due by this map, or fails. None is in flight.
  virtual void plan(const ClusterMap& map, const protocol::SlotMap& slots) = 0;
  std::vector<Part>& parts() { return parts_; }
  const std::vector<Part>& parts() const { return parts_; }
  // Null for a request of the proxy's own.
  const commands::Command* command() const { return command_; }
  // Whether it can do without a shard that is not served.
  bool best_effort() const { return best_effort_; }

  // None is in flight.
  void fail(std::string error);
  const std::string& error() const { return error_; }
  bool due() const;
  bool done() const;
  // Once it is done().
  void write_reply(resp::Output& output);

 protected:
  Job(const commands::Command* command, bool best_effort)
      : command_(command), best_effort_(best_effort) {}

  virtual void merge(std::span<resp::Output* const> replies, resp::Output& output) = 0;

 private:
  const commands::Command* command_;
  bool best_effort_;
  std::vector<Part> parts_;
  std::string error_;
};

}  // namespace stele::proxy
