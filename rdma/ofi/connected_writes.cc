// Writes on `verbs` and `tcp`: a connection for each pair, which the dialer gets for the one-time
// token in the acceptor's offer. Each has a protection domain and a completion queue of its own, so
// a peer can reach no inbox but its own, and a flood holds up nobody else.
#include <fmt/core.h>
#include <rdma/fi_cm.h>

#include <algorithm>
#include <cassert>
#include <optional>

#include "rdma/backends.h"
#include "rdma/ofi/connected.h"
#include "rdma/ofi/write_queues.h"

namespace stele::rdma {
namespace ofi {
namespace {

class ConnectedWriteLink;

// What a device lends to its links.
struct Switchboard {
  explicit Switchboard(const ConnectedNic& on)
      : nic(on), domain(on.offer), eq(domain.open_event_queue()) {}

  ConnectedNic nic;
  Domain domain;
  Owned<fid_eq> eq;
  std::optional<ConnectionListener> listener;
  FdSet watched;  // the event queue, and each link's completion queue under the link's address
  std::vector<ConnectedWriteLink*> links;
  // Those whose queues must be polled, since their descriptors may not tell.
  std::vector<ConnectedWriteLink*> awake;
};

class ConnectedWriteLink final : public WriteLink, private CompletionReader::Listener {
 public:
  ConnectedWriteLink(Switchboard& board, WritePort::Role role, uint16_t tag, RingMemory rings)
      : board_(board),
        role_(role),
        tag_(tag),
        domain_(board.domain.sibling()),
        rings_(std::in_place, domain_, rings),
        reader_(domain_, *this),
        cq_(domain_.open_completion_queue(true, Use::kWrites)),
        wait_fd_(wait_fd_of(cq_->fid)) {
    if (wait_fd_ < 0) throw Error("cannot open a completion queue that signals");
    board.watched.add(wait_fd_, this);
    board.links.push_back(this);
  }

  ~ConnectedWriteLink() override {
    board_.watched.remove(wait_fd_);
    std::erase(board_.links, this);
    std::erase(board_.awake, this);
  }

  std::string offer() const override {
    ConnectionTicket ticket{.region = rings_->inbox()};
    if (role_ == WritePort::Role::kAcceptor) {
      ticket.listener = board_.listener->address();
      ticket.token = token_;
    }
    return to_wire(board_.nic.fabric, ticket);
  }

  bool connect(std::string_view offer, std::string_view peer_ip) override {
    const auto peer = from_wire<ConnectionTicket>(board_.nic.fabric, "offer", offer);
    peer.region.require_ring(rings_->inbox().bytes);
    target_.inbox = peer.region;
    if (role_ == WritePort::Role::kAcceptor) {
      expects_call_ = true;
      return false;
    }
    const Owned<fi_info> route = route_to(board_.nic, peer.listener, peer_ip);
    open_endpoint(*route);
    check(fi_connect(ep_.get(), route->dest_addr, peer.token.data(), sizeof peer.token),
          "connect to the server");
    return false;
  }

  Posted post(std::span<WriteRequest* const> requests) override {
    wake();
    return rings_->post(target_, requests);
  }

  bool revoke() override {
    ep_.reset();
    rings_.reset();
    return true;
  }

  bool expects(const Secret& token) const { return expects_call_ && token == token_; }
  bool has(fid_t endpoint) const { return ep_ && &ep_->fid == endpoint; }

  // Returns false if the request is still to be rejected.
  bool accept(fi_info& request, WriteEvents& events) {
    expects_call_ = false;
    try {
      open_endpoint(request);
      check(fi_accept(ep_.get(), nullptr, 0), "accept the connection");
    } catch (const Error& error) {
      events.on_failure(tag_, error.what());
    }
    return ep_ != nullptr;
  }

  void take(const ConnectionEvent& event, WriteEvents& events) {
    wake();
    if (event.error != 0) {
      ending_ = fmt::format("the connection failed: {}; check that no firewall or NAT lies between",
                            error_text(event.error));
    } else if (event.type == FI_SHUTDOWN) {
      ending_ = "the other end closed the connection";
    } else {
      events.on_connected(tag_);
    }
  }

  void wake() {
    idle_polls_ = 0;
    if (!std::exchange(awake_, true)) board_.awake.push_back(this);
  }

  // The end of the connection is told after what arrived before it.
  bool poll(WriteEvents& events) {
    if (reader_.poll(events)) {
      idle_polls_ = 0;
      return true;
    }
    ++idle_polls_;
    if (ending_.empty()) return false;
    events.on_failure(tag_, std::exchange(ending_, {}));
    return true;
  }

  // If it has been idle for so many polls. The caller then takes it from those that are awake.
  bool try_sleep(uint32_t idle_polls) {
    awake_ = idle_polls_ < idle_polls || !ending_.empty() || !domain_.prepare_wait(cq_->fid);
    return !awake_;
  }

 private:
  void open_endpoint(fi_info& info) {
    ep_ = domain_.open_endpoint(info, cq_.get(), board_.eq->fid);
    target_.ep = ep_.get();
    check(fi_enable(ep_.get()), "enable the endpoint");
    reader_.start(ep_.get(), cq_.get());
    wake();
  }

  static std::string explain(const fi_cq_err_entry& error) {
    return fmt::format("the connection broke: {}; the other end has stopped or closed it",
                       error_text(error.err));
  }

  void on_immediate(uint32_t immediate, WriteEvents& events) override {
    events.on_arrival(tag_, static_cast<uint16_t>(immediate));
  }

  void on_write_error(const fi_cq_err_entry& error, WriteEvents& events) override {
    const std::string why = explain(error);
    events.on_completion(error.op_context, why);
    events.on_failure(tag_, why);
  }

  // The event queue may know better why.
  bool on_receive_error(const fi_cq_err_entry& error, WriteEvents& /*events*/) override {
    if (ending_.empty()) ending_ = explain(error);
    return false;
  }

  void on_receive_refused(WriteEvents& /*events*/) override {
    if (ending_.empty()) ending_ = "the connection takes no more receives";
  }

  Switchboard& board_;
  WritePort::Role role_;
  uint16_t tag_;
  Domain domain_;
  std::optional<RegisteredRings> rings_;
  CompletionReader reader_;
  Owned<fid_cq> cq_;
  int wait_fd_;
  Owned<fid_ep> ep_;
  WriteTarget target_;
  Secret token_ = random_secret();
  bool expects_call_ = false;
  bool awake_ = false;
  uint32_t idle_polls_ = 0;
  std::string ending_;  // why the connection ended, until that has been told
};

ConnectedNic with_queues_for_one_pair(ConnectedNic nic) {
  if (nic.offer->domain_attr->cq_data_size < sizeof(uint16_t)) {
    throw Error("the device's writes cannot carry an immediate, as on iWARP");
  }
  const QueueSizes sizes = QueueSizes::for_pairs(1);
  nic.offer = copy_info(*nic.offer);
  nic.offer->tx_attr->size = sizes.sends;
  nic.offer->rx_attr->size = sizes.receives;
  return nic;
}

class ConnectedWriteDevice final : public WriteDevice {
 public:
  ConnectedWriteDevice(const ConnectedNic& nic, bool accepts, size_t max_pairs)
      : board_(with_queues_for_one_pair(nic)),
        queue_depth_(QueueSizes::for_pairs(max_pairs).sends) {
    if (accepts) board_.listener.emplace(board_.domain, board_.eq.get());
    board_.watched.add(wait_fd_of(board_.eq->fid));
    board_.awake.reserve(max_pairs);
  }

  Traits traits() const override { return {board_.nic.fabric, board_.nic.fabric, queue_depth_}; }

  std::unique_ptr<WriteLink> open(WritePort::Role role, uint16_t tag, RingMemory rings) override {
    assert(role == WritePort::Role::kDialer || board_.listener);
    return std::make_unique<ConnectedWriteLink>(board_, role, tag, rings);
  }

  bool poll(WriteEvents& events) override {
    // So that a busy port, which never waits, does not go on polling its idle links.
    constexpr uint32_t kIdlePolls = 128;
    std::array<void*, kBatch> ready;
    for (void* link : board_.watched.readable(ready)) {
      link != nullptr ? static_cast<ConnectedWriteLink*>(link)->wake() : void(events_due_ = true);
    }
    bool worked = events_due_ && take_events(events);
    for (ConnectedWriteLink* link : board_.awake) worked |= link->poll(events);
    let_sleep(kIdlePolls);
    return worked;
  }

  int wait_fd() const override { return board_.watched.get(); }

  bool prepare_wait() override {
    let_sleep(0);
    events_due_ = !board_.domain.prepare_wait(board_.eq->fid);
    return board_.awake.empty() && !events_due_;
  }

  void stop() override {}  // closing a link cancels its writes

 private:
  void let_sleep(uint32_t idle_polls) {
    std::erase_if(board_.awake, [&](auto* link) { return link->try_sleep(idle_polls); });
  }

  bool take_events(WriteEvents& events) {
    for (size_t taken = 0; taken < kBatch; ++taken) {
      const std::optional<ConnectionEvent> event = next_event(board_.eq.get());
      if (!event) {
        events_due_ = false;
        return taken > 0;
      }
      const auto link = std::ranges::find_if(board_.links, [&](const auto* candidate) {
        return event->request ? candidate->expects(event->token) : candidate->has(event->source);
      });
      const bool found = link != board_.links.end();
      if (!event->request) {
        if (found) (*link)->take(*event, events);
      } else if (!found || !(*link)->accept(*event->request, events)) {
        board_.listener->reject(*event->request);
      }
    }
    return true;
  }

  Switchboard board_;
  size_t queue_depth_;
  bool events_due_ = true;
};

}  // namespace
}  // namespace ofi

WriteNics find_verbs_writes(const Options& options) {
  WriteNics nics;
  for (const ofi::ConnectedNic& nic : ofi::find_verbs_nics(options, ofi::Use::kWrites)) {
    nics.push_back({nic.device, [=](bool accepts, size_t max_pairs) {
                      return std::make_unique<ofi::ConnectedWriteDevice>(nic, accepts, max_pairs);
                    }});
  }
  return nics;
}

WriteNics find_tcp_writes(const Options& options) {
  const auto open = [ip = options.ip](bool accepts, size_t max_pairs) {
    const ofi::ConnectedNic nic = ofi::find_tcp_nic(ofi::Use::kWrites);
    return std::make_unique<ofi::ConnectedWriteDevice>(accepts ? ofi::listening_at(nic, ip) : nic,
                                                       accepts, max_pairs);
  };
  return {{"", open}};
}

}  // namespace stele::rdma
