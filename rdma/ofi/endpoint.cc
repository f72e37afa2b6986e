#include "rdma/ofi/endpoint.h"

#include <rdma/fi_rma.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "rdma/diagnosis.h"

namespace stele::rdma::ofi {

// A link and its reads. It outlives its Peer while the device may still use it.
struct EndpointBase::Route {
  std::unique_ptr<Link> link;  // null once failed, if it had queues of its own
  bool waitable = false;
  uint32_t polls = 0;
  int64_t connect_deadline_ns = monotonic_ns() + kConnectNs;
  uint32_t in_flight = 0;
  Slot greeting{};
  int greetings_done = 0;
  int greetings_failed = 0;
  bool stalled = false;  // a read was turned away since the last poll
  bool abandoned = false;
  std::string failure;  // empty until it fails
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
  return {
      .max_read_bytes = static_cast<uint32_t>(std::min(traits_.max_read_bytes, kLandingBytes / 2)),
      .queue_depth = static_cast<uint32_t>(slots_.size()),
      .synchronous = false};
}

std::unique_ptr<Peer> EndpointBase::add_peer(std::unique_ptr<Link> link) {
  auto route = std::make_unique<Route>();
  const Link::Target& target = link->target();
  route->waitable = traits_.waitable && watch(target.cq->fid) &&
                    (target.events == nullptr || watch(target.events->fid));
  if (route->waitable && traits_.shared_queues) shared_cq_ = target.cq;
  route->link = std::move(link);
  routes_.push_back(std::move(route));
  return std::make_unique<RoutePeer>(*this, *routes_.back());
}

// A descriptor leaves the set when its queue is closed. A shared queue's is added more than once.
bool EndpointBase::watch(fid& queue) {
  const int fd = wait_fd_of(queue);
  return fd >= 0 && (watched_.try_add(fd) || errno == EEXIST);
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
  if (!route.failure.empty()) {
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
  constexpr uint32_t kPollsPerLinkCheck = 1024;
  bool reaped = false;
  for (const auto& route : routes_) {
    if (route->in_flight == 0 && !route->stalled) continue;
    if (!(reaped && traits_.shared_queues)) reap(*route);
    reaped = true;
    route->stalled = false;
    // Reads to a dead server can stay silent, or be turned away, and only the link can tell why.
    if (++route->polls % kPollsPerLinkCheck == 0) advance(*route);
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
  if (const size_t tag = offset / sizeof(Slot); tag < slots_.size()) {
    if (slots_[tag].route == nullptr) return;
    --std::exchange(slots_[tag].route, nullptr)->in_flight;
    return backlog_.add({static_cast<uint32_t>(tag), ok});
  }
  for (const auto& route : routes_) {
    if (context != &route->greeting.context || route->greeting.route == nullptr) continue;
    --std::exchange(route->greeting.route, nullptr)->in_flight;
    ++(ok ? route->greetings_done : route->greetings_failed);
    if (ok && route->greetings_done == traits_.greetings) route->link->greeted();
  }
}

// It also deals with news that poll() passes over because no read awaits it, such as the end of an
// idle connection. That would otherwise keep wait_fd() readable for ever.
bool EndpointBase::prepare_wait() {
  if (!traits_.waitable) return false;
  bool quiet = !traits_.shared_queues || quieten_shared_queue();
  for (const auto& route : routes_) {
    quiet = (traits_.shared_queues || quieten(*route)) && !route->stalled && quiet;
  }
  return quiet && backlog_.empty();
}

bool EndpointBase::quieten(Route& route) {
  if (route.in_flight == 0) reap(route);
  if (advance(route) == Peer::State::kFailed) return true;
  const Link::Target& target = route.link->target();
  return route.waitable && domain_.prepare_wait(target.events->fid) &&
         domain_.prepare_wait(target.cq->fid);
}

bool EndpointBase::quieten_shared_queue() {
  if (shared_cq_ == nullptr) return false;
  if (domain_.prepare_wait(shared_cq_->fid)) return true;
  routes_.empty() ? serve(shared_cq_) : reap(*routes_.front());
  return false;
}

Peer::State EndpointBase::advance(Route& route) {
  try {
    if (route.failure.empty() && route.link->advance() && greet(route)) return Peer::State::kReady;
  } catch (const Error& error) {
    fail(route, error.what());
  }
  if (route.failure.empty() && monotonic_ns() > route.connect_deadline_ns) {
    // On EFA it is a handshake that went unanswered, for the same reasons as a read would.
    fail(route, name().starts_with("efa")
                    ? explain_efa_status(kEfaNeverAnswered)
                    : "the server did not answer in time; check that it runs, and for a firewall");
  }
  return route.failure.empty() ? Peer::State::kConnecting : Peer::State::kFailed;
}

bool EndpointBase::greet(Route& route) {
  constexpr int kMaxFailures = 3;
  if (route.greetings_done == traits_.greetings) return true;
  if (route.greetings_failed == kMaxFailures) throw Error(last_error_);
  if (route.greeting.route == nullptr && route.link->enter()) {
    const Link::Target& target = route.link->target();
    const ssize_t result =
        fi_read(target.ep, &landing_.mapping.bytes().back(), 1, landing_descriptor_, target.address,
                target.arena.base, target.arena.key, &route.greeting.context);
    route.link->leave(0);
    if (result == 0) {
      route.greeting.route = &route;
      ++route.in_flight;
    } else if (result != -FI_EAGAIN) {
      check(result, "post a read");
    }
  }
  route.stalled = route.greeting.route == nullptr;
  reap(route);
  route.stalled = false;
  return route.greetings_done == traits_.greetings;
}

void EndpointBase::fail(Route& route, std::string why) {
  route.failure = std::move(why);
  if (traits_.shared_queues) return;
  // Once the link's queues are closed, nothing more of its can reach the landing area.
  route.link.reset();
  if (route.in_flight > 0) last_error_ = route.failure;
  finish(&route.greeting.context, false);
  for (Slot& slot : slots_) {
    if (slot.route == &route) finish(&slot.context, false);
  }
}

void EndpointBase::abandon(Route& route) {
  if (route.failure.empty()) fail(route, "the connection was closed");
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
