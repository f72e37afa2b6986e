#include "rdma/local/handover.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <string>

#include "rdma/transport.h"

namespace stele::rdma::local {
namespace {

// A message of one secret, with room for one file.
struct Envelope {
  Envelope(Secret& secret, bool with_file) : body{secret.data(), sizeof secret} {
    header.msg_iov = &body;
    header.msg_iovlen = 1;
    if (!with_file) return;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

SocketName::SocketName(uint64_t socket_id) {
  const std::string name = fmt::format("stele-{:016x}", socket_id);
  name.copy(&address_.sun_path[1], name.size());
  size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
}

Fd open_socket(int type) {
  Fd fd(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) throw_errno("cannot open a Unix socket");
  return fd;
}

bool send_secret(int socket, Secret secret, int file) {
  Envelope envelope(secret, file >= 0);
  if (cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof file);
    std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  }
  return sendmsg(socket, &envelope.header, MSG_NOSIGNAL) == sizeof secret;
}

Receipt receive_secret(int socket, Secret& secret, Fd* file) {
  // Linux may report end-of-file if a message and the close both arrive during a call. The message
  // is then there for the next call, so only this second one is believed.
  if (recv(socket, nullptr, 0, MSG_PEEK) < 0 && errno == EAGAIN) return Receipt::kNotYet;
  Envelope envelope(secret, file != nullptr);
  const ssize_t bytes = recvmsg(socket, &envelope.header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
  if (bytes < 0) return Receipt::kRefused;
  const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  if (file != nullptr && rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int received = -1;
    std::memcpy(&received, CMSG_DATA(rights), sizeof received);
    *file = Fd(received);
  }
  return bytes == sizeof secret ? Receipt::kReceived : Receipt::kRefused;
}

bool present_token(int socket, const Ticket& ticket) {
  const SocketName name(ticket.socket_id);
  if (connect(socket, name.get(), name.size()) == 0 && send_secret(socket, ticket.token))
    return true;
  if (errno == EAGAIN) return false;
  if (errno == ECONNREFUSED)
    throw Error("the server is on another host, or in another network namespace");
  throw_errno("cannot reach the server's Unix socket");
}

bool take_file(int socket, const Ticket& ticket, uint64_t bytes, Fd& file) {
  Secret proof{};
  const Receipt receipt = receive_secret(socket, proof, &file);
  if (receipt == Receipt::kNotYet) return false;
  if (receipt == Receipt::kRefused) throw Error("the server did not honour the ticket");
  if (proof != ticket.proof) throw Error("another process holds the server's Unix socket");
  if (!file) throw Error("no file descriptor is free for the server's memory: raise `ulimit -n`");
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || size_of(file) < bytes)
    throw Error("the server's file is not sealed memory of the size that it announced");
  return true;
}

uint64_t size_of(const Fd& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) throw_errno("cannot measure the server's file");
  return status.st_size;
}

}  // namespace stele::rdma::local
