#include <cerrno>
#include <map>
#include <vector>

#include "rdma/local/handover.h"
#include "rdma/local/local.h"
#include "rdma/wire.h"

namespace stele::rdma::local {
namespace {

// Connections that have not yet sent a token. One more pushes the oldest out, so silent ones cost a
// bounded number of descriptors and delay nobody.
constexpr size_t kMaxCallers = 64;

using ProofByToken = std::map<Secret, Secret>;

class LocalAdmission final : public Admission {
 public:
  LocalAdmission(ProofByToken& unspent, uint64_t socket_id)
      : unspent_(unspent), ticket_{socket_id, random_secret(), random_secret()} {
    unspent_[ticket_.token] = ticket_.proof;
  }
  ~LocalAdmission() override { unspent_.erase(ticket_.token); }

  std::string ticket() const override { return to_wire(kName, ticket_); }

 private:
  ProofByToken& unspent_;
  Ticket ticket_;
};

class LocalExporter final : public Exporter {
 public:
  explicit LocalExporter(int sealed_file) : file_(sealed_file) {
    const SocketName name(socket_id_);
    if (bind(listener_.get(), name.get(), name.size()) != 0 ||
        listen(listener_.get(), SOMAXCONN) != 0) {
      throw_errno("cannot listen on a Unix socket");
    }
    watched_.add(listener_.get());
  }

  std::string_view name() const override { return kName; }
  int wait_fd() const override { return watched_.get(); }

  std::unique_ptr<Admission> admit(std::string_view /*reader_address*/) override {
    return std::make_unique<LocalAdmission>(unspent_, socket_id_);
  }

  int64_t progress() override {
    std::erase_if(callers_, [this](const Fd& caller) { return answer(caller); });
    for (size_t accepted = 0; accepted < kMaxCallers; ++accepted) {
      Fd caller(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!caller) {
        if (errno == EAGAIN) return kUntilReadable;
        turn_away();
        return 10 * kMillisecond;
      }
      if (!answer(caller)) hold(std::move(caller));
    }
    return 0;
  }

 private:
  // False if the caller has yet to speak.
  bool answer(const Fd& caller) {
    Secret token{};
    const Receipt receipt = receive_secret(caller.get(), token);
    if (receipt != Receipt::kReceived) return receipt == Receipt::kRefused;
    if (const auto entry = unspent_.extract(token)) {
      send_secret(caller.get(), entry.mapped(), file_);
    }
    return true;
  }

  void hold(Fd caller) {
    if (!watched_.try_add(caller.get())) return;
    if (callers_.size() == kMaxCallers) callers_.erase(callers_.begin());
    callers_.push_back(std::move(caller));
  }

  // With no descriptor to accept into, the listener would stay readable and the server would spin.
  // The spare one makes room to serve or drop a caller.
  void turn_away() {
    spare_ = Fd();
    if (const Fd caller{accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)}) {
      answer(caller);
    }
    spare_ = Fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  }

  int file_;
  uint64_t socket_id_ = random_u64();
  Fd listener_ = open_socket();
  Fd spare_ = open_socket();
  FdSet watched_;
  std::vector<Fd> callers_;  // oldest first
  ProofByToken unspent_;
};

}  // namespace

std::unique_ptr<Exporter> export_file(int sealed_file) {
  return std::make_unique<LocalExporter>(sealed_file);
}

}  // namespace stele::rdma::local
