#include "common/connection/listener.h"

#include <netinet/in.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "common/base/log.h"
#include "common/connection/limits.h"
#include "common/net/socket_address.h"

namespace stele::connection {
namespace {

constexpr int kAcceptsPerTurn = 256;
constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

[[noreturn]] void fail_to_listen(const std::string& name, int error) {
  throw std::runtime_error(
      fmt::format("cannot listen on {}: {}{}", name, std::generic_category().message(error),
                  error == EADDRINUSE ? "; stop the program that has it, or choose another" : ""));
}

void enable_option(const Fd& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

}  // namespace

Listener::Listener(const Config& config) : spare_(eventfd(0, EFD_CLOEXEC)) {
  if (config.port != 0) {
    for (const std::string& bind : config.bind) listen_tcp(bind, config.port);
  }
  if (!config.unixsocket.empty()) listen_unix(config.unixsocket, config.unixsocketperm);
  plain_count_ = sockets_.size();
  if (config.tls.accepts()) {
    for (const std::string& bind : config.bind) listen_tcp(bind, config.tls.port);
  }
  if (sockets_.empty())
    throw std::runtime_error("nothing to listen on: set a port or a unixsocket");
}

Listener::~Listener() {
  if (!unix_path_.empty()) unlink(unix_path_.c_str());
}

void Listener::start(net::Loop& loop, Accepted accepted) {
  loop_ = &loop;
  accepted_ = std::move(accepted);
  resume_ = loop.timer([this] { watch(); });
  watch();
}

void Listener::listen_tcp(std::string_view bind, uint16_t port) {
  const bool optional = bind.starts_with('-');
  if (optional) bind.remove_prefix(1);
  if (bind == "*") bind = "0.0.0.0";
  if (bind == "::*") bind = "::";
  const net::Address address{std::string(bind), port};
  const net::Resolved resolved = net::resolve(address, /*numeric_only=*/false);
  if (resolved.addresses.empty() && !optional) {
    throw std::runtime_error(
        fmt::format("cannot listen on {}: {}", address.text(), resolved.error));
  }

  int error = 0;
  const size_t before = sockets_.size();
  for (const net::SocketAddress& at : resolved.addresses) {
    Fd socket(::socket(at.family(), SOCK_STREAM | kSocketFlags, 0));
    if (socket) {
      enable_option(socket, SOL_SOCKET, SO_REUSEADDR);
      if (at.family() == AF_INET6) enable_option(socket, IPPROTO_IPV6, IPV6_V6ONLY);
    }
    if (socket && ::bind(socket.get(), at.get(), at.length) == 0) {
      add(std::move(socket), at.numeric().text());
      continue;
    }
    // A name may also stand for an address of a family that this host lacks.
    error = errno;
    if (error != EADDRNOTAVAIL && error != EAFNOSUPPORT) fail_to_listen(address.text(), error);
  }
  if (sockets_.size() == before && !optional) fail_to_listen(address.text(), error);
}

void Listener::listen_unix(const std::string& path, uint32_t permissions) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) fail_to_listen(path, ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  const auto* at = reinterpret_cast<const sockaddr*>(&address);

  // A socket that a killed process left behind is replaced. A live one, or any other file, is not.
  struct stat existing {};
  if (lstat(path.c_str(), &existing) == 0 && S_ISSOCK(existing.st_mode)) {
    const Fd probe(::socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
    if (connect(probe.get(), at, sizeof address) != 0 && errno == ECONNREFUSED)
      unlink(path.c_str());
  }
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (!socket || ::bind(socket.get(), at, sizeof address) != 0) fail_to_listen(path, errno);
  unix_path_ = path;
  if (permissions != 0 && chmod(path.c_str(), permissions) != 0) fail_to_listen(path, errno);
  add(std::move(socket), path);
}

void Listener::add(Fd socket, const std::string& name) {
  if (listen(socket.get(), SOMAXCONN) != 0) fail_to_listen(name, errno);
  sockets_.push_back(std::move(socket));
  description_.append(description_.empty() ? "" : ", ").append(name);
  if (sockets_.size() > plain_count_) description_ += " (TLS)";
}

void Listener::watch() {
  for (size_t i = 0; i < sockets_.size(); ++i) {
    const int fd = sockets_[i].get();
    watches_.push_back(
        loop_->watch(fd, [this, fd, tls = i >= plain_count_] { accept_some(fd, tls); }));
  }
}

void Listener::accept_some(int socket, bool tls) {
  for (int i = 0; i < kAcceptsPerTurn; ++i) {
    Fd client(accept4(socket, nullptr, nullptr, kSocketFlags));
    if (!client) {
      if (errno == EMFILE || errno == ENFILE) turn_away(socket, tls);
      return;
    }
    accepted_(std::move(client), tls);
  }
}

void Listener::turn_away(int socket, bool tls) {
  if (!std::exchange(warned_, true)) {
    log::warning("out of file descriptors, so new clients are refused; raise `ulimit -n`");
  }
  const bool had_spare = static_cast<bool>(std::exchange(spare_, {}));
  if (const Fd client{accept4(socket, nullptr, nullptr, kSocketFlags)}; client && !tls) {
    send(client.get(), kTooManyClients.data(), kTooManyClients.size(), MSG_NOSIGNAL);
  }
  spare_ = Fd(eventfd(0, EFD_CLOEXEC));
  if (had_spare || spare_) return;
  // Another thread took the spare's place. Listening on would spin.
  watches_.clear();
  resume_->start(100 * kMillisecond);
}

}  // namespace stele::connection
