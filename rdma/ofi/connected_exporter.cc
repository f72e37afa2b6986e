#include <rdma/fi_cm.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "rdma/ofi/connected.h"

namespace stele::rdma::ofi {
namespace {

class ConnectedExporter final : public Exporter {
 public:
  ConnectedExporter(const ConnectedNic& nic, std::span<char> arena)
      : name_(nic.fabric),
        domain_(nic.offer),
        mr_(domain_.register_memory(arena, FI_REMOTE_READ)),
        arena_(domain_.region(arena, mr_.get())),
        eq_(domain_.open_event_queue()),
        listener_(domain_, eq_.get()) {
    watched_.add(wait_fd_of(eq_->fid));
    // A NIC serves reads by itself, and its queue is never used. Under tcp the queue does the work.
    if (nic.device.empty()) {
      serving_cq_ = domain_.open_completion_queue(true);
      watched_.add(wait_fd_of(serving_cq_->fid));
    }
  }

  std::string_view name() const override { return name_; }
  int wait_fd() const override { return watched_.get(); }

  std::unique_ptr<Admission> admit(std::string_view /*reader_address*/) override {
    return std::make_unique<Connection>(*this);
  }

  int64_t progress() override {
    if (serving_cq_) serve(serving_cq_.get());
    while (std::optional<ConnectionEvent> event = next_event(eq_.get())) {
      if (event->request) {
        answer(*event);
      } else if (event->error != 0 || event->type == FI_SHUTDOWN) {
        hang_up(event->source);
      }
    }
    const bool idle =
        domain_.prepare_wait(eq_->fid) && (!serving_cq_ || domain_.prepare_wait(serving_cq_->fid));
    return idle ? kUntilReadable : 0;
  }

 private:
  struct Connection final : Admission {
    explicit Connection(ConnectedExporter& owner) : exporter(owner) {
      exporter.connections_.push_back(this);
    }
    ~Connection() override { std::erase(exporter.connections_, this); }

    std::string ticket() const override {
      return to_wire(exporter.name_,
                     ConnectionTicket{exporter.listener_.address(), token, exporter.arena_});
    }

    ConnectedExporter& exporter;
    Secret token = random_secret();
    bool token_spent = false;
    Owned<fid_cq> own_cq;  // verbs counts every endpoint's queues against the size of their CQ
    Owned<fid_ep> ep;
  };

  void answer(const ConnectionEvent& event) {
    const auto admitted =
        std::find_if(connections_.begin(), connections_.end(), [&](const Connection* connection) {
          return !connection->token_spent && connection->token == event.token;
        });
    if (admitted == connections_.end() || !accept(**admitted, *event.request)) {
      listener_.reject(*event.request);
    }
  }

  // A failure here, such as running out of descriptors, is the reader's to report.
  bool accept(Connection& connection, fi_info& request) {
    connection.token_spent = true;
    try {
      if (!serving_cq_) connection.own_cq = domain_.open_completion_queue(false);
      fid_cq* cq = serving_cq_ ? serving_cq_.get() : connection.own_cq.get();
      Owned<fid_ep> ep = domain_.open_endpoint(request, cq, eq_->fid);
      check(fi_enable(ep.get()), "enable the endpoint");
      if (fi_accept(ep.get(), nullptr, 0) == 0) connection.ep = std::move(ep);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  void hang_up(fid_t source) {
    for (Connection* connection : connections_) {
      if (connection->ep && &connection->ep->fid == source) connection->ep.reset();
    }
  }

  std::string_view name_;
  Domain domain_;
  Owned<fid_mr> mr_;
  Region arena_;
  Owned<fid_eq> eq_;
  Owned<fid_cq> serving_cq_;
  ConnectionListener listener_;
  FdSet watched_;
  std::vector<Connection*> connections_;
};

}  // namespace

ConnectionListener::ConnectionListener(const Domain& domain, fid_eq* eq) {
  pep_ = opened<fid_pep>("open a listener", [&](fid_pep** out) {
    return fi_passive_ep(domain.fabric(), &domain.info(), out, nullptr);
  });
  check(fi_pep_bind(pep_.get(), &eq->fid, 0), "bind the listener");
  check(fi_listen(pep_.get()), "listen");
  sockaddr_storage address{};
  size_t bytes = sizeof address;
  check(fi_getname(&pep_->fid, &address, &bytes), "read the listener's address");
  address_ = SocketAddress(&address, bytes);
}

void ConnectionListener::reject(const fi_info& request) const {
  fi_reject(pep_.get(), request.handle, nullptr, 0);
}

std::optional<ConnectionEvent> next_event(fid_eq* eq) {
  // The entry is followed by the caller's data, which a provider may pad to its own maximum.
  alignas(fi_eq_cm_entry) std::array<char, sizeof(fi_eq_cm_entry) + 512> buffer{};
  ConnectionEvent event;
  const ssize_t bytes = fi_eq_read(eq, &event.type, buffer.data(), buffer.size(), 0);
  if (bytes == -FI_EAVAIL) {
    fi_eq_err_entry error{};
    if (fi_eq_readerr(eq, &error, 0) < 0) return std::nullopt;
    return ConnectionEvent{.error = error.err != 0 ? error.err : FI_EIO, .source = error.fid};
  }
  if (bytes < static_cast<ssize_t>(sizeof(fi_eq_cm_entry))) return std::nullopt;
  const auto* entry = reinterpret_cast<const fi_eq_cm_entry*>(buffer.data());
  event.source = entry->fid;
  if (event.type == FI_CONNREQ) {
    event.request.reset(entry->info);
    std::memcpy(event.token.data(), buffer.data() + sizeof *entry, sizeof event.token);
  }
  return event;
}

std::unique_ptr<Exporter> listen_for_readers(const ConnectedNic& nic, std::span<char> arena) {
  return std::make_unique<ConnectedExporter>(nic, arena);
}

}  // namespace stele::rdma::ofi
