#include "rdma/local/dispenser.h"

#include <cerrno>

#include "rdma/transport.h"

namespace stele::rdma::local {
namespace {

// Connections that have not yet sent a token. One more pushes the oldest out, so silent ones cost a
// bounded number of descriptors and delay nobody.
constexpr size_t kMaxCallers = 64;

Fd accept_caller(const Fd& listener) {
  return Fd(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

}  // namespace

Dispenser::Dispenser(int socket_type, FdSet& watched)
    : watched_(watched), listener_(open_socket(socket_type)), spare_(open_socket(socket_type)) {
  const SocketName name(socket_id_);
  if (bind(listener_.get(), name.get(), name.size()) != 0 ||
      listen(listener_.get(), SOMAXCONN) != 0) {
    throw_errno("cannot listen on a Unix socket");
  }
  watched_.add(listener_.get());
}

Ticket Dispenser::issue(int file, Taken taken) {
  const Ticket ticket{socket_id_, random_secret(), random_secret()};
  unspent_[ticket.token] = {ticket.proof, file, std::move(taken)};
  return ticket;
}

int64_t Dispenser::progress() {
  for (Fd& caller : callers_) {
    if (answer(caller)) caller = Fd();
  }
  std::erase_if(callers_, [](const Fd& caller) { return !caller; });
  for (size_t accepted = 0; accepted < kMaxCallers; ++accepted) {
    Fd caller = accept_caller(listener_);
    if (!caller) {
      if (errno == EAGAIN) return kUntilReadable;
      turn_away();
      return 10 * kMillisecond;
    }
    if (!answer(caller)) hold(std::move(caller));
  }
  return 0;
}

// False if the caller has yet to speak.
bool Dispenser::answer(Fd& caller) {
  Secret token{};
  const Receipt receipt = receive_secret(caller.get(), token);
  if (receipt != Receipt::kReceived) return receipt == Receipt::kRefused;
  if (const auto entry = unspent_.extract(token)) {
    const Promise& promise = entry.mapped();
    watched_.remove(caller.get());
    if (send_secret(caller.get(), promise.proof, promise.file) && promise.taken)
      promise.taken(caller);
  }
  return true;
}

void Dispenser::hold(Fd caller) {
  if (!watched_.try_add(caller.get())) return;
  if (callers_.size() == kMaxCallers) callers_.erase(callers_.begin());
  callers_.push_back(std::move(caller));
}

// With no descriptor to accept into, the listener would stay readable and the server would spin.
// The spare one makes room to serve or drop a caller.
void Dispenser::turn_away() {
  spare_ = Fd();
  if (Fd caller = accept_caller(listener_)) answer(caller);
  spare_ = Fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
}

}  // namespace stele::rdma::local
