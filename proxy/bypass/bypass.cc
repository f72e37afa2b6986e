#include "proxy/bypass/bypass.h"

#include <system_error>

#include "common/base/log.h"
#include "common/bypass/ownership.h"

namespace stele::proxy {
namespace {

// Each holds a descriptor, out of those that the proxy keeps beyond maxclients.
constexpr size_t kMaxCallers = 8;
constexpr long kMaxRequests = 16;
constexpr int kPassRights = 83;  // SO_PASSRIGHTS

}  // namespace

struct Bypass::Request {
  Fd socket;
  bypass::LinkRequest message;
  std::shared_ptr<void> count;
};

Bypass::Bypass(std::span<const std::unique_ptr<net::AsioLoop>> loops, std::span<const Fd> served,
               const Config& config)
    : loop_(*loops[0]),
      budget_(static_cast<int64_t>(config.bypass_memory_bytes / sizeof(bypass::Link))),
      resume_timer_(loop_.timer([this] { watch(); })),
      silence_timer_(loop_.timer([this] { callers_.clear(); })) {
  const int64_t spin_ns = static_cast<int64_t>(config.bypass_spin_us) * kMicrosecond;
  for (const auto& loop : loops) threads_.push_back(std::make_unique<Thread>(*loop, spin_ns));
  for (const Fd& socket : served) listen(socket);
  watch();
}

std::unique_ptr<net::Stream> Bypass::adopt(size_t thread,
                                           std::unique_ptr<net::SocketStream> socket) {
  return std::make_unique<ClientStream>(threads_[thread]->shared, threads_[thread]->streams,
                                        std::move(socket));
}

void Bypass::listen(const Fd& served) {
  const bypass::Rendezvous rendezvous(bypass::own_address(served.get()));
  Fd socket(::socket(AF_UNIX, bypass::kRendezvousType, 0));
  // Closing a descriptor that a stranger has sent could block. Linux 6.16 can refuse them.
  const int no = 0;
  setsockopt(socket.get(), SOL_SOCKET, kPassRights, &no, sizeof no);
  if (socket && bind(socket.get(), rendezvous.get(), rendezvous.length) == 0 &&
      ::listen(socket.get(), SOMAXCONN) == 0) {
    return sockets_.push_back(std::move(socket));
  }
  log::warning("cannot listen on @{}, so stele-run will not speed up that address: {}",
               &rendezvous.address.sun_path[1], std::generic_category().message(errno));
}

void Bypass::watch() {
  for (const Fd& socket : sockets_) {
    watches_.push_back(loop_.watch(socket.get(), [this, fd = socket.get()] { accept_some(fd); }));
  }
}

void Bypass::accept_some(int listening) {
  for (size_t i = 0; i < kMaxCallers; ++i) {
    Fd socket(accept4(listening, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      if (errno != EMFILE && errno != ENFILE) return;
      // Listening on would spin.
      watches_.clear();
      return resume_timer_->start(kSecond);
    }
    if (callers_.size() == kMaxCallers) callers_.erase(callers_.begin());
    const uint64_t id = next_caller_++;
    auto watch = loop_.watch(socket.get(), [this, id] { hear(id); });
    callers_.emplace(id, Caller{std::move(socket), std::move(watch)});
    silence_timer_->start(kSecond);
    hear(id);
  }
}

void Bypass::hear(uint64_t caller) {
  bypass::LinkRequest message{};
  const ssize_t bytes = recv(callers_.at(caller).socket.get(), &message, sizeof message, 0);
  if (bytes < 0 && errno == EAGAIN) return;
  Fd socket = std::move(callers_.extract(caller).mapped().socket);
  if (bytes <= 0 || request_count_.use_count() > kMaxRequests) return;
  if (bytes != sizeof message || message.version != bypass::kVersion) {
    ++stats(0).refused;
    bypass::send_answer(socket.get(), bypass::LinkAnswer::kOtherVersion, -1);
    return;
  }
  find_stream(0, std::make_shared<Request>(Request{std::move(socket), message, request_count_}));
}

void Bypass::find_stream(size_t thread, const std::shared_ptr<Request>& request) {
  const ClientStream::Directory& streams = threads_[thread]->streams;
  if (const auto found = streams.find(request->message.proxy_inode); found != streams.end()) {
    return found->second->link(request->socket.get(), request->message, budget_);
  }
  const size_t next = thread + 1;
  if (next < threads_.size()) {
    return threads_[next]->shared.loop.post([this, next, request] { find_stream(next, request); });
  }
  ++stats(thread).refused;
  bypass::send_answer(request->socket.get(), bypass::LinkAnswer::kUnknown, -1);
}

}  // namespace stele::proxy
