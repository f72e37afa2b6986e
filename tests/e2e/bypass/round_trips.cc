// A client on libc's sockets alone. Usage: round_trips IPV4 PORT ROUNDS
#include <arpa/inet.h>
#include <sys/socket.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

bool exchange(int fd, const char* request, const char* expected) {
  char reply[64] = {};
  const auto request_bytes = static_cast<ssize_t>(std::strlen(request));
  return send(fd, request, request_bytes, 0) == request_bytes &&
         recv(fd, reply, std::strlen(expected), MSG_WAITALL) > 0 &&
         std::strcmp(reply, expected) == 0;
}

}  // namespace

int main(int argc, char** argv) {
  sockaddr_in address{};
  if (argc != 4 || inet_pton(AF_INET, argv[1], &address.sin_addr) != 1) return 2;
  address.sin_family = AF_INET;
  address.sin_port = htons(std::atoi(argv[2]));
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) return 1;
  if (!exchange(fd, "SET key value\r\n", "+OK\r\n")) return 1;
  for (int rounds = std::atoi(argv[3]); rounds > 0; --rounds) {
    if (!exchange(fd, "GET key\r\n", "$5\r\nvalue\r\n")) return 1;
  }
  std::puts("done");
}
