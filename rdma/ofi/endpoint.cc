#include "rdma/ofi/endpoint.h"

#include <rdma/fi_rma.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "rdma/backends.h"

namespace stele::rdma::ofi {

// A link and its reads. It outlives its Peer while the device may still use it.
struct EndpointBase::Route {
  std::unique_ptr<Link> link;  // null once failed
  int wait_fd = -1;
  int64_t connect_deadline_ns = monotonic_ns() + kConnectNs;
  uint32_t in_flight = 0;
  bool ready = false;
  bool stalled = false;  // a read was turned away since the last poll
  bool abandoned = false;
  std::string failure;
};

class EndpointBase::RoutePeer final : public Peer {
 public:
  RoutePeer(EndpointBase& endpoint, Route& route) : endpoint_(endpoint), route_(route) {}
  ~RoutePeer() override { endpoint_.abandon(route_); }

  State state() override { return endpoint_.advance(route_); }
  std::string failure() const override { return route_.failure; }
  Route& route() const { return route_; }

 private:
  EndpointBase& endpoint_;
  Route& route_;
};

EndpointBase::EndpointBase(Offer offer, Traits traits)
    : traits_(std::move(traits)),
      landing_(map_private(kLandingBytes)),
      domain_(std::move(offer)),
      landing_mr_(domain_.register_memory(landing_.mapping.bytes(), FI_READ)),
      landing_descriptor_(fi_mr_desc(landing_mr_.get())),
      slots_(domain_.queue_depth()),
      backlog_(domain_.queue_depth()) {}

EndpointBase::~EndpointBase() = default;

Limits EndpointBase::limits() const {
  return {.max_read_bytes = static_cast<uint32_t>(std::min(traits_.max_read_bytes, kLandingBytes)),
          .queue_depth = static_cast<uint32_t>(slots_.size()),
          .synchronous = false};
}

std::unique_ptr<Peer> EndpointBase::add_peer(std::unique_ptr<Link> link) {
  auto route = std::make_unique<Route>();
  if (traits_.waitable) route->wait_fd = wait_fd_of(link->target().cq->fid);
  // A shared queue's descriptor is in the set from the second link on.
  if (route->wait_fd >= 0 && !watched_.try_add(route->wait_fd) && errno != EEXIST) {
    route->wait_fd = -1;
  }
  route->link = std::move(link);
  routes_.push_back(std::move(route));
  return std::make_unique<RoutePeer>(*this, *routes_.back());
}

size_t EndpointBase::post(std::span<const Read> reads) {
  size_t posted = 0;
  while (posted < reads.size()) {
    size_t end = posted + 1;
    while (end < reads.size() && reads[end].peer == reads[posted].peer) ++end;
    Route& route = static_cast<RoutePeer*>(reads[posted].peer)->route();
    posted += post_to(route, reads.subspan(posted, end - posted), end < reads.size());
    if (posted < end) {
      route.stalled = true;
      break;
    }
  }
  return posted;
}

// Tags bound the reads in flight to the send queue's size. That matters under FI_MORE, where a
// full queue could roll back reads that were already accepted.
size_t EndpointBase::post_to(Route& route, std::span<const Read> reads, bool more_follow) {
  if (!route.link) {
    last_error_ = route.failure;
    for (const Read& read : reads) backlog_.add({read.tag, false});
    return reads.size();
  }
  if (!route.link->enter()) return 0;
  const Link::Target& target = route.link->target();
  iovec local{};
  fi_rma_iov remote{.key = target.arena.key};
  fi_msg_rma message{.msg_iov = &local,
                     .desc = &landing_descriptor_,
                     .iov_count = 1,
                     .addr = target.address,
                     .rma_iov = &remote,
                     .rma_iov_count = 1};
  size_t posted = 0;
  for (const Read& read : reads) {
    Slot& slot = slots_[read.tag];
    local = {read.into, read.bytes};
    remote.addr = target.arena.base + read.offset;
    remote.len = read.bytes;
    message.context = &slot.context;
    const bool defer = traits_.defers_doorbell && (more_follow || posted + 1 < reads.size());
    const ssize_t result = fi_readmsg(target.ep, &message, FI_COMPLETION | (defer ? FI_MORE : 0));
    if (result == -FI_EAGAIN) break;
    ++posted;
    if (result == 0) {
      slot.route = &route;
      ++route.in_flight;
    } else {
      last_error_ = "cannot post a read: " + error_text(result);
      backlog_.add({read.tag, false});
    }
  }
  route.link->leave(posted);
  return posted;
}

size_t EndpointBase::poll(std::span<Completion> completions) {
  bool reaped = false;
  for (const auto& route : routes_) {
    if (route->in_flight == 0 && !route->stalled) continue;
    if (!(reaped && traits_.shared_queues)) reap(*route);
    reaped = true;
    route->stalled = false;
  }
  drop_finished_routes();
  return backlog_.take(completions);
}

void EndpointBase::reap(Route& route) {
  if (!route.link || !route.link->enter()) return;
  std::array<fi_cq_entry, 64> entries;
  const uint32_t waiting = route.in_flight;
  for (;;) {
    const ssize_t count = fi_cq_read(route.link->target().cq, entries.data(), entries.size());
    for (ssize_t i = 0; i < count; ++i) finish(entries[static_cast<size_t>(i)].op_context, true);
    if (count == -FI_EAVAIL && take_error(route)) {
      if (!route.link) return;
    } else if (count < static_cast<ssize_t>(entries.size())) {
      break;
    }
  }
  route.link->leave(0);
  if (route.in_flight == waiting && (waiting > 0 || route.stalled)) route.link->nudge();
}

bool EndpointBase::take_error(Route& route) {
  fi_cq_err_entry error{};
  if (fi_cq_readerr(route.link->target().cq, &error, 0) != 1) return false;
  last_error_ = explain(error);
  finish(error.op_context, false);
  if (!traits_.shared_queues) fail(route, last_error_);
  return true;
}

// Providers also report errors of their own, with a context that is no read's.
void EndpointBase::finish(void* context, bool ok) {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(context) - reinterpret_cast<uintptr_t>(slots_.data());
  const size_t tag = offset / sizeof(Slot);
  if (tag >= slots_.size() || slots_[tag].route == nullptr) return;
  --std::exchange(slots_[tag].route, nullptr)->in_flight;
  backlog_.add({static_cast<uint32_t>(tag), ok});
}

bool EndpointBase::prepare_wait() {
  for (const auto& route : routes_) {
    if (!route->link) continue;
    if (route->wait_fd < 0 || route->stalled) return false;
    // News on an idle connection, such as its end, would otherwise keep wait_fd() readable.
    if (route->in_flight == 0 && !traits_.shared_queues) {
      advance(*route);
      reap(*route);
      if (!route->link) continue;
    }
    if (!domain_.prepare_wait(route->link->target().cq->fid)) return false;
    if (traits_.shared_queues) break;
  }
  return traits_.waitable && backlog_.empty();
}

Peer::State EndpointBase::advance(Route& route) {
  if (!route.link) return Peer::State::kFailed;
  try {
    route.ready = route.link->advance();
    if (!route.ready && monotonic_ns() > route.connect_deadline_ns) {
      throw Error("the server did not accept the connection in time; check for a firewall");
    }
  } catch (const Error& error) {
    fail(route, error.what());
    return Peer::State::kFailed;
  }
  return route.ready ? Peer::State::kReady : Peer::State::kConnecting;
}

// Only for a link with queues of its own. Once they are closed, nothing writes the landing area.
void EndpointBase::fail(Route& route, std::string why) {
  if (route.wait_fd >= 0) watched_.remove(route.wait_fd);
  route.link.reset();
  route.failure = std::move(why);
  if (route.in_flight > 0) last_error_ = route.failure;
  for (Slot& slot : slots_) {
    if (slot.route == &route) finish(&slot.context, false);
  }
}

void EndpointBase::abandon(Route& route) {
  if (route.link && !traits_.shared_queues) fail(route, "the connection was closed");
  route.abandoned = true;
  ++abandoned_routes_;
  drop_finished_routes();
}

void EndpointBase::drop_finished_routes() {
  if (abandoned_routes_ == 0) return;
  abandoned_routes_ -= std::erase_if(
      routes_, [](const auto& route) { return route->abandoned && route->in_flight == 0; });
}

}  // namespace stele::rdma::ofi
