#include "tests/fake_efa/copies.h"

#include <unistd.h>

#include <cstddef>
#include <fstream>
#include <string>

namespace stele::fake_efa {
namespace {

static_assert(offsetof(Copies::Copy, bytes) - offsetof(Copies::Copy, address) ==
              offsetof(iovec, iov_len));

char writer_state(uint64_t writer) {
  return thread_state(static_cast<pid_t>(writer >> 32), static_cast<pid_t>(writer));
}

}  // namespace

char thread_state(pid_t process, pid_t thread) {
  std::ifstream file("/proc/" + std::to_string(process) + "/task/" + std::to_string(thread) +
                     "/stat");
  std::string line;
  std::getline(file, line);
  // The state follows the program's name, which may hold any character.
  const size_t name_end = line.rfind(") ");
  return name_end != std::string::npos ? line[name_end + 2] : '\0';
}

Copies::Copy* Copies::begin(uint32_t key, uint64_t address, uint64_t bytes) {
  const uint64_t self = static_cast<uint64_t>(getpid()) << 32 | static_cast<uint64_t>(gettid());
  for (const bool from_the_dead : {false, true}) {
    for (Copy& copy : entries_) {
      uint64_t holder = copy.writer;
      if (holder != 0 && !(from_the_dead && writer_state(holder) == 0)) continue;
      if (!copy.writer.compare_exchange_strong(holder, self)) continue;
      copy.address = address;
      copy.bytes = bytes;
      copy.key = key;
      return &copy;
    }
  }
  return nullptr;
}

void Copies::cancel(uint32_t key) {
  for (Copy& copy : entries_) {
    const uint64_t writer = copy.writer;
    if (writer == 0 || copy.key != key) continue;
    copy.bytes = 0;
    while (copy.writer == writer && copy.key == key) {
      const char state = writer_state(writer);
      if (state != 'R' && state != 'D') break;
      usleep(20);
    }
  }
}

}  // namespace stele::fake_efa
