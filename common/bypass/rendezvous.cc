#include "common/bypass/rendezvous.h"

#include <arpa/inet.h>

#include <cstring>
#include <string_view>

namespace stele::bypass {
namespace {

char* append_text(char* at, std::string_view text) {
  return static_cast<char*>(mempcpy(at, text.data(), text.size()));
}

char* append_number(char* at, uint64_t number, unsigned base, int min_digits) {
  if (number >= base || min_digits > 1) at = append_number(at, number / base, base, min_digits - 1);
  *at = "0123456789abcdef"[number % base];
  return at + 1;
}

char* append_host(char* at, int family, const void* host) {
  inet_ntop(family, host, at, INET6_ADDRSTRLEN);
  return at + std::strlen(at);
}

// FNV-1a, since a path may be too long to fit in a name.
uint64_t hash_of_path(const sockaddr_un& address) {
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < sizeof address.sun_path && address.sun_path[i] != 0; ++i) {
    hash = (hash ^ static_cast<unsigned char>(address.sun_path[i])) * 0x100000001b3;
  }
  return hash;
}

struct AnswerMessage {
  explicit AnswerMessage(LinkAnswer& answer) : payload{&answer, sizeof answer} {}
  AnswerMessage(const AnswerMessage&) = delete;

  iovec payload;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  // Room for exactly one descriptor, so that the kernel closes any others.
  msghdr header{.msg_iov = &payload,
                .msg_iovlen = 1,
                .msg_control = control,
                .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

Rendezvous::Rendezvous(const sockaddr_storage& served) {
  char* at = append_text(address.sun_path + 1, "stele-bypass/");
  if (served.ss_family == AF_INET) {
    const auto& inet = reinterpret_cast<const sockaddr_in&>(served);
    at = append_text(append_host(at, AF_INET, &inet.sin_addr), ":");
    at = append_number(at, ntohs(inet.sin_port), 10, 1);
  } else if (served.ss_family == AF_INET6) {
    const auto& inet = reinterpret_cast<const sockaddr_in6&>(served);
    at = append_text(append_host(append_text(at, "["), AF_INET6, &inet.sin6_addr), "]:");
    at = append_number(at, ntohs(inet.sin6_port), 10, 1);
  } else {
    const uint64_t hash = hash_of_path(reinterpret_cast<const sockaddr_un&>(served));
    at = append_number(append_text(at, "unix:"), hash, 16, 16);
  }
  length = at - reinterpret_cast<char*>(&address);
}

bool send_answer(int rendezvous, LinkAnswer answer, int memory) {
  AnswerMessage message(answer);
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &memory, sizeof memory);
  if (memory < 0) message.header.msg_controllen = 0;
  return sendmsg(rendezvous, &message.header, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof answer;
}

std::optional<LinkAnswer> receive_answer(int rendezvous, Fd& memory) {
  LinkAnswer answer{};
  AnswerMessage message(answer);
  const ssize_t bytes = recvmsg(rendezvous, &message.header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  const cmsghdr* rights = bytes >= 0 ? CMSG_FIRSTHDR(&message.header) : nullptr;
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int received = -1;
    std::memcpy(&received, CMSG_DATA(rights), sizeof received);
    memory = Fd(received);
  }
  if (bytes != sizeof answer) return std::nullopt;
  return answer;
}

}  // namespace stele::bypass
