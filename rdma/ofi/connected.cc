#include "rdma/ofi/connected.h"

#include <fmt/core.h>
#include <rdma/fi_cm.h>

#include <algorithm>
#include <cstdlib>

#include "rdma/backends.h"
#include "rdma/devices.h"
#include "rdma/ofi/endpoint.h"

namespace stele::rdma {
namespace ofi {
namespace {

class ConnectedLink final : public Link {
 public:
  ConnectedLink(const Domain& domain, fi_info& route, const ConnectionTicket& ticket)
      : eq_(domain.open_event_queue()), cq_(domain.open_completion_queue(true)) {
    target_ = {.cq = cq_.get(), .arena = ticket.region, .events = eq_.get()};
    // An unreachable server is a failed Peer, whether that shows now or later.
    try {
      ep_ = domain.open_endpoint(route, cq_.get(), eq_->fid);
      check(fi_enable(ep_.get()), "enable the endpoint");
      check(fi_connect(ep_.get(), route.dest_addr, ticket.token.data(), sizeof ticket.token),
            "connect to the server");
      target_.ep = ep_.get();
    } catch (const Error& error) {
      failure_ = error.what();
    }
  }

  bool advance() override {
    if (!failure_.empty()) throw Error(failure_);
    while (const std::optional<ConnectionEvent> event = next_event(eq_.get())) {
      if (event->error != 0) {
        throw Error(fmt::format(
            "the connection to the server failed: {}; check that no firewall or NAT lies between",
            error_text(event->error)));
      }
      if (event->type == FI_SHUTDOWN) throw Error("the server closed the connection");
      connected_ = true;
    }
    return connected_;
  }

 private:
  Owned<fid_eq> eq_;
  Owned<fid_cq> cq_;
  Owned<fid_ep> ep_;
  bool connected_ = false;
  std::string failure_;
};

class ConnectedEndpoint final : public EndpointBase {
 public:
  explicit ConnectedEndpoint(const ConnectedNic& nic)
      : EndpointBase(nic.offer, {.name = nic.fabric,
                                 .device = nic.device,
                                 .max_read_bytes = nic.offer->ep_attr->max_msg_size}),
        nic_(nic) {}

  std::string address() const override { return std::string(name()); }

  std::unique_ptr<Peer> connect(std::string_view ticket, uint64_t arena_bytes) override {
    return connect_at("127.0.0.1", ticket, arena_bytes);
  }

  std::unique_ptr<Peer> connect_at(std::string_view server_ip, std::string_view ticket,
                                   uint64_t arena_bytes) override {
    const auto parsed = from_wire<ConnectionTicket>(name(), "ticket", ticket);
    parsed.region.require_bytes(arena_bytes);
    const Owned<fi_info> route = route_to(nic_, parsed.listener, server_ip);
    return add_peer(std::make_unique<ConnectedLink>(domain(), *route, parsed));
  }

 private:
  std::string explain(const fi_cq_err_entry& error) const override {
    return fmt::format("the connection broke: {}; the server has stopped or ended the session",
                       error_text(error.err));
  }

  ConnectedNic nic_;
};

// A NIC has an offer for each of its IP addresses. IPv4 is preferred.
Offer best_offer_for(const std::string& device, const std::vector<Offer>& offers) {
  Offer best;
  for (const Offer& offer : offers) {
    const SocketAddress source(offer->src_addr, offer->src_addrlen);
    if (device != offer->domain_attr->name || !source.is_ip() || source.is_link_local()) continue;
    if (offer->addr_format == FI_SOCKADDR_IN) return offer;
    if (!best) best = offer;
  }
  return best;
}

}  // namespace

std::vector<ConnectedNic> find_verbs_nics(const Options& options, Use use) {
  const std::vector<Device> devices = list_devices();
  std::string why = options.device.empty() ? "no InfiniBand, RoCE or iWARP device found"
                                           : no_such_device(options.device, devices);
  std::vector<ConnectedNic> nics;
  std::vector<Offer> offers;
  for (const Device& device : devices) {
    if (!options.device.empty() && device.name != options.device) continue;
    if (device.efa || !device.problem.empty()) {
      why = device.name + ": " + (device.efa ? "an EFA device takes --fabric efa" : device.problem);
      continue;
    }
    if (offers.empty()) offers = find_offers("verbs", FI_EP_MSG, use);
    const ConnectedNic nic{"verbs", device.name, best_offer_for(device.name, offers)};
    if (!nic.offer) {
      why = fmt::format(
          "libfabric offers nothing on {}: its port must be up and have an IP address (on "
          "InfiniBand, through IPoIB), and the rdma_ucm module must be loaded",
          device.name);
      continue;
    }
    nics.push_back(nic);
  }
  if (nics.empty()) throw Error(why);
  return nics;
}

ConnectedNic find_tcp_nic(Use use) {
  const std::vector<Offer> offers = find_offers("tcp", FI_EP_MSG, use);
  if (offers.empty()) throw Error("libfabric has no tcp provider, or no network interface is up");
  return {"tcp", "", offers.front()};
}

ConnectedNic listening_at(ConnectedNic nic, const std::string& ip) {
  const auto address = ip.empty() ? SocketAddress::any() : SocketAddress::resolve(ip);
  nic.offer = copy_info(*nic.offer);
  address.store(*nic.offer, nic.offer->src_addr, nic.offer->src_addrlen);
  return nic;
}

Owned<fi_info> route_to(const ConnectedNic& nic, SocketAddress listener, std::string_view peer_ip) {
  if (!listener.is_ip()) throw Error("the ticket holds no IP address");
  if (listener.is_wildcard()) {
    listener = SocketAddress::resolve(std::string(peer_ip)).with_port_of(listener);
  }
  Owned<fi_info> route = copy_info(*nic.offer);
  if (nic.device.empty()) {
    std::free(std::exchange(route->src_addr, nullptr));
    route->src_addrlen = 0;
  }
  listener.store(*route, route->dest_addr, route->dest_addrlen);
  return route;
}

}  // namespace ofi

Nics find_verbs(const Options& options) {
  Nics nics;
  for (const ofi::ConnectedNic& nic : ofi::find_verbs_nics(options, ofi::Use::kReads)) {
    nics.push_back({nic.device,
                    [=](std::span<char> arena) { return ofi::listen_for_readers(nic, arena); },
                    [=] { return std::make_unique<ofi::ConnectedEndpoint>(nic); }});
  }
  return nics;
}

Nics find_tcp(const Options& options) {
  const ofi::ConnectedNic nic = ofi::find_tcp_nic(ofi::Use::kReads);
  const auto listen = [nic, ip = options.ip](std::span<char> arena) {
    return ofi::listen_for_readers(ofi::listening_at(nic, ip), arena);
  };
  return {{"", listen, [=] { return std::make_unique<ofi::ConnectedEndpoint>(nic); }}};
}

}  // namespace stele::rdma
