#include "common/bypass/ownership.h"

#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include <cstring>

#include "common/base/fd.h"

namespace stele::bypass {
namespace {

sockaddr_storage address_by(int (*query)(int, sockaddr*, socklen_t*), int socket) {
  sockaddr_storage address{};
  socklen_t length = sizeof address;
  if (query(socket, reinterpret_cast<sockaddr*>(&address), &length) != 0) return {};
  sockaddr_in6 six;
  std::memcpy(&six, &address, sizeof six);
  if (address.ss_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) {
    const sockaddr_in four{AF_INET, six.sin6_port, {six.sin6_addr.s6_addr32[3]}};
    address = {};
    std::memcpy(&address, &four, sizeof four);
  }
  return address;
}

// One exchange with sock_diag(7), which answers before send() returns.
template <typename Answer, typename Query>
std::optional<Answer> ask_kernel(const Query& query) {
  const Fd netlink(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const struct {
    nlmsghdr header;
    Query query;
  } request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST}, query};
  struct {
    nlmsghdr header;
    Answer answer;
  } reply{};
  sockaddr_nl from{};
  socklen_t from_length = sizeof from;
  if (send(netlink.get(), &request, sizeof request, MSG_DONTWAIT) != sizeof request ||
      recvfrom(netlink.get(), &reply, sizeof reply, MSG_DONTWAIT,
               reinterpret_cast<sockaddr*>(&from), &from_length) != sizeof reply ||
      from.nl_pid != 0 || reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  return reply.answer;
}

void put_endpoint(const sockaddr_storage& address, __be32* host, __be16& port) {
  sockaddr_in four;
  sockaddr_in6 six;
  std::memcpy(&four, &address, sizeof four);
  std::memcpy(&six, &address, sizeof six);
  port = four.sin_port;
  if (address.ss_family == AF_INET) {
    *host = four.sin_addr.s_addr;
  } else {
    std::memcpy(host, &six.sin6_addr, sizeof six.sin6_addr);
  }
}

std::optional<SocketOwner> other_tcp_end(int socket, const sockaddr_storage& peer) {
  inet_diag_req_v2 query{.sdiag_family = static_cast<uint8_t>(peer.ss_family),
                         .sdiag_protocol = IPPROTO_TCP};
  query.id.idiag_cookie[0] = query.id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  put_endpoint(peer, query.id.idiag_src, query.id.idiag_sport);
  put_endpoint(own_address(socket), query.id.idiag_dst, query.id.idiag_dport);
  // With no such connection, the kernel describes whoever listens there.
  const auto found = ask_kernel<inet_diag_msg>(query);
  if (!found || found->idiag_state != TCP_ESTABLISHED) return std::nullopt;
  return SocketOwner{found->idiag_uid, found->idiag_inode};
}

std::optional<uid_t> user_of_peer(int unix_socket) {
  ucred credentials{};
  socklen_t length = sizeof credentials;
  if (getsockopt(unix_socket, SOL_SOCKET, SO_PEERCRED, &credentials, &length) != 0) {
    return std::nullopt;
  }
  return credentials.uid;
}

std::optional<SocketOwner> other_unix_end(int socket) {
  struct Answer {
    unix_diag_msg socket;
    nlattr attribute;
    uint32_t peer_inode;
  };
  const auto found =
      ask_kernel<Answer>(unix_diag_req{.sdiag_family = AF_UNIX,
                                       .udiag_ino = inode_of(socket),
                                       .udiag_show = UDIAG_SHOW_PEER,
                                       .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}});
  const std::optional<uid_t> user = user_of_peer(socket);
  if (!found || found->attribute.nla_type != UNIX_DIAG_PEER || !user) return std::nullopt;
  return SocketOwner{*user, found->peer_inode};
}

// In a user namespace, every user that it has no number for appears as `nobody`.
bool names_one_user(uid_t user) {
  constexpr uid_t kNobody = 65534;
  if (user != kNobody) return true;
  char map[64] = {};
  const Fd file(open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC));
  return read(file.get(), map, sizeof map - 1) > 0 && std::strstr(map, " 4294967295\n") != nullptr;
}

}  // namespace

uint32_t inode_of(int socket) {
  struct stat status {};
  return fstat(socket, &status) == 0 ? status.st_ino : 0;
}

sockaddr_storage own_address(int socket) { return address_by(getsockname, socket); }
sockaddr_storage peer_address(int socket) { return address_by(getpeername, socket); }

std::optional<SocketOwner> other_end(int socket) {
  const sockaddr_storage peer = peer_address(socket);
  if (peer.ss_family == AF_UNSPEC) return std::nullopt;
  const auto owner =
      peer.ss_family == AF_UNIX ? other_unix_end(socket) : other_tcp_end(socket, peer);
  return owner && owner->inode != 0 ? owner : std::nullopt;
}

bool peer_is(int unix_socket, uid_t user) {
  return user_of_peer(unix_socket) == user && names_one_user(user);
}

}  // namespace stele::bypass
