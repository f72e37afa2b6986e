// The `shm` fabric: libfabric between two processes of one host.
//
// Each admission has its own pair of endpoints. That confines a reader's death to its own link, and
// no address is ever removed, which the provider does not do reliably.
#include <rdma/fi_cm.h>

#include "rdma/backends.h"
#include "rdma/ofi/endpoint.h"
#include "rdma/ofi/shm_gate.h"

namespace stele::rdma {
namespace ofi {
namespace {

constexpr std::string_view kShm = "shm";
// Far below the queue's 1024, so that a stopped server leaves room for many more reads.
constexpr uint32_t kNoticesPerRing = 128;

using Side = ShmGate::Side;

struct ShmTicket {
  uint64_t link_id;
  Region arena;
};

// One side of a link.
struct ShmPort {
  ShmPort(const Domain& domain, uint64_t link_id, Side side)
      : gate(link_id, side),
        av(domain.open_address_vector()),
        cq(domain.open_completion_queue(false)) {
    const SignalGuard guard;
    ep = domain.open_endpoint(domain.info(), cq.get(), av->fid);
    std::string name = gate.endpoint_name(side);
    check(fi_setname(&ep->fid, name.data(), name.size() + 1), "name the endpoint");
    check(fi_enable(ep.get()), "create the endpoint in /dev/shm");
  }

  // True if the other side's queue is now mapped, or can be. Its file never comes back, so to see
  // it afterwards is proof.
  bool insert(Side other) {
    return gate.endpoint_exists(other) &&
           fi_av_insert(av.get(), gate.endpoint_name(other).c_str(), 1, &peer, 0, nullptr) == 1 &&
           gate.endpoint_exists(other);
  }

  ShmGate gate;
  Owned<fid_av> av;
  Owned<fid_cq> cq;
  Owned<fid_ep> ep;
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
};

class ShmExporter final : public Exporter {
 public:
  ShmExporter(Offer offer, std::span<char> arena)
      : domain_(std::move(offer)),
        mr_(domain_.register_memory(arena, FI_REMOTE_READ)),
        arena_(domain_.region(arena, mr_.get())) {}

  std::string_view name() const override { return kShm; }
  int wait_fd() const override { return bells_.get(); }

  std::unique_ptr<Admission> admit(std::string_view /*reader_address*/) override {
    return std::make_unique<Reader>(*this);
  }

  int64_t progress() override {
    for (Reader* reader : readers_) reader->drain();
    return kUntilReadable;
  }

 private:
  class Reader final : public Admission {
   public:
    explicit Reader(ShmExporter& exporter)
        : exporter_(exporter), port_(exporter.domain_, link_id_, Side::kServer) {
      exporter_.bells_.add(port_.gate.bell_fd());
      exporter_.readers_.push_back(this);
    }
    ~Reader() override { std::erase(exporter_.readers_, this); }

    std::string ticket() const override {
      return to_wire(kShm, ShmTicket{link_id_, exporter_.arena_});
    }

    // A reader that is inside the gate rings again after it has left.
    void drain() {
      if (!port_.gate.answer()) return;
      // libfabric 1.17 crashes on a greeting from a reader whose queue it cannot map.
      known_ = known_ || port_.insert(Side::kReader);
      if (!known_ || !port_.gate.try_enter()) return;
      serve(port_.cq.get());
      port_.gate.notices() = 0;
      port_.gate.leave();
    }

   private:
    ShmExporter& exporter_;
    uint64_t link_id_ = random_u64();
    ShmPort port_;
    bool known_ = false;
  };

  Domain domain_;
  Owned<fid_mr> mr_;
  Region arena_;
  FdSet bells_;
  std::vector<Reader*> readers_;
};

class ShmLink final : public Link {
 public:
  ShmLink(const Domain& domain, const ShmTicket& ticket)
      : port_(domain, ticket.link_id, Side::kReader) {
    if (!port_.insert(Side::kServer)) throw Error("the server has ended the session");
    target_ = {port_.ep.get(), port_.cq.get(), port_.peer, ticket.arena};
  }

  bool advance() override {
    if (port_.gate.server_is_gone()) throw Error("the server has exited, or ended the session");
    return true;
  }

  void greeted() override { port_.gate.unlink_files(); }
  bool enter() override { return port_.gate.try_enter(); }

  void leave(size_t reads_posted) override {
    const uint32_t notices = port_.gate.notices() += static_cast<uint32_t>(reads_posted);
    port_.gate.leave();
    if (reads_posted > 0 && notices >= kNoticesPerRing) port_.gate.ring();
  }

  // The server has yet to answer the greeting, or its queue is full, or this process may not copy
  // from the server's, which must then do the copying.
  void nudge() override { port_.gate.ring(); }

 private:
  ShmPort port_;
};

class ShmEndpoint final : public EndpointBase {
 public:
  explicit ShmEndpoint(Offer offer)
      : EndpointBase(
            std::move(offer),
            {.name = kShm, .max_read_bytes = kLandingBytes, .waitable = false, .greetings = 1}) {}

  std::string address() const override { return std::string(kShm); }

  std::unique_ptr<Peer> connect(std::string_view ticket, uint64_t arena_bytes) override {
    const auto parsed = from_wire<ShmTicket>(kShm, "ticket", ticket);
    parsed.arena.require_bytes(arena_bytes);
    return add_peer(std::make_unique<ShmLink>(domain(), parsed));
  }

 private:
  std::string explain(const fi_cq_err_entry& /*error*/) const override {
    return "cannot read the server's memory; it has probably exited";
  }
};

}  // namespace
}  // namespace ofi

Nics find_shm(const Options& /*options*/) {
  const std::vector<ofi::Offer> offers = ofi::find_offers("shm", FI_EP_RDM);
  if (offers.empty()) {
    throw Error("libfabric has no shm provider, or /dev/shm lacks 16 MiB of room for each CPU");
  }
  const ofi::Offer& offer = offers.front();
  return {{"",
           [=](std::span<char> arena) { return std::make_unique<ofi::ShmExporter>(offer, arena); },
           [=] { return std::make_unique<ofi::ShmEndpoint>(offer); }}};
}

}  // namespace stele::rdma
