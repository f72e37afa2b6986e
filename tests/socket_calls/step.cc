#include "tests/socket_calls/step.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <chrono>

namespace stele::socket_calls {
namespace {

// Differs between connections, processes and runs. No reply contains it, but its length decides
// where requests are cut, so that is fixed.
std::string unused_key() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  std::string key = "socket-calls:" + std::to_string(getpid()) + ':' + std::to_string(now.count());
  key.resize(48, '.');
  return key;
}

template <typename Address>
void connect_to(int fd, const Address& address) {
  calling("connect");
  const int result = connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address);
  if (result == 0) return;
  expect_errno(result, EINPROGRESS);
  pollfd entry{.fd = fd, .events = POLLOUT};
  expect_result(poll(&entry, 1, -1), 1);
  require(entry.revents == POLLOUT, "the connection was refused");
}

}  // namespace

Fd Step::connect_socket(const std::function<void(int fd)>& before_connect) {
  const bool tcp = target_.port != 0 && (target_.unix_path.empty() || plan.one_in(2));
  const int type = SOCK_STREAM | SOCK_CLOEXEC | (plan.one_in(2) ? SOCK_NONBLOCK : 0);
  Fd fd = must_open(socket(tcp ? AF_INET : AF_UNIX, type, 0));
  note(tcp ? "tcp" : "unix");
  if (before_connect) before_connect(fd.get());
  if (tcp) {
    const int on = 1;
    must(setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on));
    connect_to(fd.get(), sockaddr_in{.sin_family = AF_INET,
                                     .sin_port = htons(target_.port),
                                     .sin_addr = {htonl(INADDR_LOOPBACK)}});
  } else {
    sockaddr_un address{.sun_family = AF_UNIX};
    require(target_.unix_path.size() < sizeof address.sun_path, "the socket's path is too long");
    target_.unix_path.copy(address.sun_path, sizeof address.sun_path);
    connect_to(fd.get(), address);
  }
  return fd;
}

Connection& Step::open_cold(const std::function<void(int fd)>& before_connect) {
  Fd fd = connect_socket(before_connect);
  opened_.push_back(std::make_unique<Connection>(std::move(fd), unused_key(), plan.next()));
  return *opened_.back();
}

Connection& Step::open() {
  Connection& connection = open_cold();
  connection.round_trips(plan, plan.one_in(5) ? plan.below(16) : plan.between(20, 30));
  return connection;
}

Connection& Step::borrow() {
  if (veteran_lent_ || plan.one_in(2)) return open();
  veteran_lent_ = true;
  // A library may give up on a connection for good, so none is kept for very long.
  if (!veteran_ || plan.one_in(8)) {
    open();
    veteran_ = std::move(opened_.back());
    opened_.pop_back();
  }
  veteran_->set_blocking(plan.one_in(2));
  veteran_->round_trips(plan, plan.below(6));
  return *veteran_;
}

void Step::note(std::string_view outcome) { line_.append(" ").append(outcome); }

std::string Step::finish() {
  const auto conclude = [this](Connection& connection) {
    if (connection.socket) {
      require(connection.talk.unread().empty(), "the scenario left replies unread");
      connection.expect_quiet();
    }
    note(connection.talk.summary());
  };
  for (const auto& connection : opened_) conclude(*connection);
  if (veteran_lent_) conclude(*veteran_);
  return line_;
}

}  // namespace stele::socket_calls
