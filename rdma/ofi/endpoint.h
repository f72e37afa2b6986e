// The libfabric data path: one implementation of post and poll for every provider, written to
// EFA's rules. Providers differ only in how they reach a server, which is what a Link hides.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rdma/backends.h"
#include "rdma/backlog.h"
#include "rdma/memory.h"
#include "rdma/ofi/domain.h"
#include "rdma/transport.h"

namespace stele::rdma::ofi {

// A reader's way to one server's arena.
class Link {
 public:
  struct Target {
    fid_ep* ep = nullptr;
    fid_cq* cq = nullptr;
    fi_addr_t address = FI_ADDR_UNSPEC;
    Region arena{};
    fid_eq* events = nullptr;  // where the end of a connection is announced
  };

  virtual ~Link() = default;
  const Target& target() const { return target_; }

  // Works on the connection. True once it takes reads; throws Error if it never will again.
  virtual bool advance() { return true; }

  // Called once, when the last of Traits::greetings has completed.
  virtual void greeted() {}

  // Every use of the target's queues lies between a successful enter() and a leave().
  virtual bool enter() { return true; }
  virtual void leave(size_t /*reads_posted*/) {}

  // Called when reads are waiting and the queue had nothing.
  virtual void nudge() {}

 protected:
  Target target_;
};

class EndpointBase : public Endpoint {
 public:
  struct Traits {
    std::string_view name;
    std::string device;
    size_t max_read_bytes;
    // All links use one libfabric endpoint, which outlasts failed reads and dead servers. Otherwise
    // each has its own, a failed read breaks it, and closing it stops its reads.
    bool shared_queues = false;
    bool defers_doorbell = false;  // the provider honours FI_MORE
    bool waitable = true;
    // Reads to complete before a peer is ready, where the first ones make the provider shake hands.
    int greetings = 0;
  };

  ~EndpointBase() override;

  std::string_view name() const final { return traits_.name; }
  std::string device() const final { return traits_.device; }
  Limits limits() const final;
  std::span<char> landing() final {
    return landing_.mapping.bytes().first(kLandingBytes - kScratchBytes);
  }
  size_t post(std::span<const Read> reads) final;
  size_t poll(std::span<Completion> completions) final;
  std::string last_error() const final { return last_error_; }
  int wait_fd() const final { return traits_.waitable ? watched_.get() : -1; }
  bool prepare_wait() final;

 protected:
  EndpointBase(Offer offer, Traits traits);

  const Domain& domain() const { return domain_; }
  std::unique_ptr<Peer> add_peer(std::unique_ptr<Link> link);

  // The likely cause and fix of a failed read.
  virtual std::string explain(const fi_cq_err_entry& error) const = 0;

 private:
  // The end of the landing area, where greetings land.
  static constexpr size_t kScratchBytes = 4096;

  struct Route;
  class RoutePeer;

  // The provider may write to `context` until the read completes.
  struct Slot {
    fi_context2 context;
    Route* route;  // null unless in flight
  };

  size_t post_to(Route& route, std::span<const Read> reads, bool more_follow);
  bool greet(Route& route);
  bool watch(fid& queue);
  bool quieten(Route& route);
  bool quieten_shared_queue();
  void reap(Route& route);
  bool take_error(Route& route);
  void finish(void* context, bool ok);
  Peer::State advance(Route& route);
  void fail(Route& route, std::string why);
  void abandon(Route& route);
  void drop_finished_routes();

  Traits traits_;
  Memory landing_;
  Domain domain_;
  Owned<fid_mr> landing_mr_;
  void* landing_descriptor_;
  std::vector<Slot> slots_;  // by tag
  Backlog backlog_;
  FdSet watched_;
  std::vector<std::unique_ptr<Route>> routes_;
  size_t abandoned_routes_ = 0;
  fid_cq* shared_cq_ = nullptr;  // once its descriptor is watched
  std::string last_error_;
};

}  // namespace stele::rdma::ofi
