#include "bench/tools/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <stdexcept>
#include <system_error>

namespace stele::bench {
namespace {

constexpr size_t kBorrowFromBytes = size_t{16} << 10;

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

void turn_on(const Fd& socket, int level, int option) {
  const int on = 1;
  checked(setsockopt(socket.get(), level, option, &on, sizeof on), "setsockopt");
}

bool may_retry() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Fd::Fd(int fd, const char* call) : fd_(checked(fd, call)) {}

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

Fd connect_to(const std::string& host, uint16_t port) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw std::runtime_error(host + ": " + gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, freeaddrinfo);
  for (const addrinfo* at = found; at != nullptr; at = at->ai_next) {
    Fd result(socket(at->ai_family, SOCK_STREAM, 0), "socket");
    if (connect(result.get(), at->ai_addr, at->ai_addrlen) != 0) continue;
    turn_on(result, IPPROTO_TCP, TCP_NODELAY);
    return result;
  }
  throw std::runtime_error("cannot connect to " + host + ":" + std::to_string(port));
}

Fd listen_on_loopback(uint16_t port) {
  Fd result(socket(AF_INET, SOCK_STREAM, 0), "socket");
  turn_on(result, SOL_SOCKET, SO_REUSEADDR);
  const sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  checked(bind(result.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");
  checked(listen(result.get(), SOMAXCONN), "listen");
  return result;
}

Fd accept_from(const Fd& listener) {
  Fd result(accept(listener.get(), nullptr, nullptr), "accept");
  turn_on(result, IPPROTO_TCP, TCP_NODELAY);
  return result;
}

std::optional<std::string_view> receive(const Fd& socket, std::span<char> buffer) {
  const ssize_t count = recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count > 0) return std::string_view(buffer.data(), static_cast<size_t>(count));
  if (count < 0 && may_retry()) return std::string_view();
  return std::nullopt;
}

void Output::borrow(std::string_view bytes) {
  if (bytes.size() < kBorrowFromBytes) {
    copy(bytes);
  } else {
    loans_.push_back({text_.size(), bytes});
  }
}

bool Output::flush(const Fd& socket, size_t limit_bytes) {
  while (!empty() && limit_bytes > 0) {
    // One call sends the text before the next loan, the loan, and the text after it.
    const auto text_end = [&](size_t loan) {
      return loan < loans_.size() ? loans_[loan].text_offset : text_.size();
    };
    const std::string_view text = text_;
    const size_t split = text_end(loans_sent_);
    std::string_view no_loan;
    std::string_view& loan = loans_sent_ < loans_.size() ? loans_[loans_sent_].unsent : no_loan;
    const std::array pieces = {text.substr(text_sent_, split - text_sent_), loan,
                               text.substr(split, text_end(loans_sent_ + 1) - split)};
    std::array<iovec, pieces.size()> vectors{};
    size_t offered = 0;
    for (size_t i = 0; i < pieces.size(); ++i) {
      vectors[i] = {const_cast<char*>(pieces[i].data()),
                    std::min(pieces[i].size(), limit_bytes - offered)};
      offered += vectors[i].iov_len;
    }
    const msghdr message = {.msg_iov = vectors.data(), .msg_iovlen = vectors.size()};
    const ssize_t result = sendmsg(socket.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (result < 0) return may_retry();

    const auto sent = static_cast<size_t>(result);
    const size_t of_loan = std::min(loan.size(), sent - std::min(sent, pieces[0].size()));
    loan.remove_prefix(of_loan);
    if (of_loan > 0 && loan.empty()) ++loans_sent_;
    text_sent_ += sent - of_loan;
    if (text_sent_ == text_.size() && loans_sent_ == loans_.size()) {
      text_.clear();
      loans_.clear();
      text_sent_ = loans_sent_ = 0;
    }
    if (sent < offered) break;
    limit_bytes -= sent;
  }
  return true;
}

Poller::Poller() : epoll_(epoll_create1(0), "epoll_create1"), events_(256) {}

void Poller::add(const Fd& socket, void* owner) {
  epoll_event event = {.events = EPOLLIN, .data = {.ptr = owner}};
  checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket.get(), &event), "epoll_ctl");
}

void Poller::watch_output(const Fd& socket, void* owner, bool wanted) {
  epoll_event event = {.events = wanted ? EPOLLIN | EPOLLOUT : EPOLLIN, .data = {.ptr = owner}};
  checked(epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, socket.get(), &event), "epoll_ctl");
}

std::span<const epoll_event> Poller::wait(int timeout_ms) {
  const int count =
      epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), timeout_ms);
  if (count < 0 && errno == EINTR) return {};
  return {events_.data(), static_cast<size_t>(checked(count, "epoll_wait"))};
}

}  // namespace stele::bench
