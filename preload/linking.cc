#include "preload/linking.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <csignal>
#include <cstring>

#include "common/bypass/ownership.h"
#include "common/bypass/rendezvous.h"
#include "common/bypass/spin.h"
#include "preload/libc.h"
#include "preload/options.h"

namespace stele::preload {
namespace {

constexpr int kAnswerTimeoutMs = 5;

struct Outcome {
  enum class Next { kNothing, kRetry, kGiveUp };
  Next next;
  const char* text;
};

constexpr Outcome retry(const char* cause) { return {Outcome::Next::kRetry, cause}; }
constexpr Outcome give_up(const char* cause) { return {Outcome::Next::kGiveUp, cause}; }

// A handler that jumps away, or a cancellation, would leak descriptors.
class Uninterrupted {
 public:
  Uninterrupted() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &signals_);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  }
  Uninterrupted(const Uninterrupted&) = delete;
  ~Uninterrupted() {
    pthread_setcancelstate(cancel_state_, nullptr);
    pthread_sigmask(SIG_SETMASK, &signals_, nullptr);
  }

 private:
  sigset_t signals_;
  int cancel_state_;
};

// The address's host; empty for a Unix socket.
std::span<char> host_of(sockaddr_storage& address) {
  char* bytes = reinterpret_cast<char*>(&address);
  if (address.ss_family == AF_INET) return {bytes + offsetof(sockaddr_in, sin_addr), 4};
  if (address.ss_family == AF_INET6) return {bytes + offsetof(sockaddr_in6, sin6_addr), 16};
  return {};
}

bool is_on_this_host(int fd, sockaddr_storage& peer) {
  const std::span<char> host = host_of(peer);
  if (peer.ss_family == AF_UNIX || (peer.ss_family == AF_INET && host[0] == IN_LOOPBACKNET)) {
    return true;
  }
  sockaddr_storage own = bypass::own_address(fd);
  return std::ranges::equal(host, host_of(own));
}

// The proxy listens on the peer's very address, or on all of the host's.
Fd call_proxy(sockaddr_storage peer) {
  Fd socket(libc::socket(AF_UNIX, bypass::kRendezvousType, 0));
  const auto connects = [&] {
    const bypass::Rendezvous rendezvous(peer);
    return connect(socket.get(), rendezvous.get(), rendezvous.length) == 0;
  };
  if (connects()) return socket;
  if (errno != ECONNREFUSED || peer.ss_family == AF_UNIX) return {};
  std::ranges::fill(host_of(peer), 0);
  return connects() ? std::move(socket) : Fd();
}

Outcome map_link(const Fd& memory, Descriptor& descriptor) {
  // A file that could shrink would end this process with SIGBUS.
  struct stat status {};
  const int seals = fcntl(memory.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(memory.get(), &status) != 0 ||
      status.st_size != sizeof(bypass::Link)) {
    return give_up("the proxy sent no usable memory");
  }
  void* at = descriptor.mapping;
  at = mmap(at, sizeof(bypass::Link), PROT_READ | PROT_WRITE,
            MAP_SHARED | (at != nullptr ? MAP_FIXED : 0), memory.get(), 0);
  if (at == MAP_FAILED) return retry("its memory cannot be mapped");
  auto* link = static_cast<bypass::Link*>(at);
  bypass::on_different_cores(link->application_cpu, link->proxy_cpu);
  descriptor.awaits_reply = false;
  descriptor.reported_end = 0;
  descriptor.mapping = link;
  descriptor.link = link;
  return {Outcome::Next::kNothing, "it goes through shared memory"};
}

Outcome ask_for_link(int fd, Descriptor& descriptor, sockaddr_storage& peer) {
  if (peer.ss_family == AF_UNSPEC) return retry("it is not connected");
  if (!is_on_this_host(fd, peer)) return give_up("its peer is on another host");
  const Fd proxy = call_proxy(peer);
  if (!proxy) {
    return errno == ECONNREFUSED ? give_up("no proxy offers the bypass at its peer's address")
                                 : retry("the proxy cannot be reached");
  }
  const std::optional<bypass::SocketOwner> owner = bypass::other_end(fd);
  if (!owner) return retry("the kernel does not say who holds its other end");
  if (!bypass::peer_is(proxy.get(), owner->user)) {
    return give_up("the bypass is offered by another user than the one who holds its other end");
  }

  const bypass::LinkRequest request{bypass::kVersion, bypass::inode_of(fd), owner->inode};
  libc::send(proxy.get(), &request, sizeof request, MSG_NOSIGNAL);
  pollfd answered{proxy.get(), POLLIN};
  libc::poll(&answered, 1, kAnswerTimeoutMs);
  Fd memory;
  const std::optional<bypass::LinkAnswer> answer = bypass::receive_answer(proxy.get(), memory);
  if (!answer) return retry("the proxy did not answer in time");
  switch (*answer) {
    case bypass::LinkAnswer::kGranted:
      return map_link(memory, descriptor);
    case bypass::LinkAnswer::kUnknown:
      return retry("the proxy does not know it");
    case bypass::LinkAnswer::kNoMemory:
      return retry("the proxy has used up its bypass-memory");
    case bypass::LinkAnswer::kNotYours:
      return give_up("the proxy cannot tell that this user owns it");
    case bypass::LinkAnswer::kTaken:
      return give_up("another process has its link");
    case bypass::LinkAnswer::kOtherVersion:
      break;
  }
  return give_up("the proxy has another version of the bypass");
}

void report(const sockaddr_storage& peer, const Outcome& outcome) {
  const bypass::Rendezvous rendezvous(peer);
  const char* words[] = {"stele-run: connection to ",
                         peer.ss_family == AF_INET || peer.ss_family == AF_INET6
                             ? std::strchr(rendezvous.address.sun_path + 1, '/') + 1
                             : "a Unix socket",
                         ": ", outcome.text,
                         outcome.next == Outcome::Next::kRetry
                             ? ", so it stays on the socket for now\n"
                         : outcome.next == Outcome::Next::kGiveUp ? ", so it stays on the socket\n"
                                                                  : "\n"};
  iovec pieces[std::size(words)];
  std::ranges::transform(words, pieces, [](const char* word) {
    return iovec{const_cast<char*>(word), std::strlen(word)};
  });
  libc::writev(STDERR_FILENO, pieces, static_cast<int>(std::size(pieces)));
}

}  // namespace

void count_write(int fd, Descriptor& descriptor) {
  // Each retry comes after twice as many writes.
  const uint32_t writes = ++descriptor.writes;
  if (writes % options.link_at_write != 0 || !std::has_single_bit(writes / options.link_at_write)) {
    return;
  }
  const SavedErrno saved;
  const Uninterrupted uninterrupted;
  if (cookie_of(fd) != descriptor.cookie) return descriptor.forget_socket();
  sockaddr_storage peer = bypass::peer_address(fd);
  const Outcome outcome = ask_for_link(fd, descriptor, peer);
  // Another thread may have been first.
  if (outcome.next == Outcome::Next::kGiveUp && descriptor.link == nullptr) descriptor.cookie = 0;
  if (options.log) report(peer, outcome);
}

}  // namespace stele::preload
