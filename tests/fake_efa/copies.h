// The copies that peers are making into a process, so that closing a region can put an end to them.
//
// The owner cannot simply wait for a writer, which may be stopped between its check of the key and
// its copy. So the range that the writer hands to the kernel lies here, in the owner's segment, and
// the owner empties it. It then waits only while the writer runs: a thread that is stopped is not
// within the system call, and will read the emptied range when it gets there.
//
// All zeroes is the empty state.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstdint>

namespace stele::fake_efa {

// The letter of /proc's `stat`, or 0 if there is no such thread.
char thread_state(pid_t process, pid_t thread);

class Copies {
 public:
  struct Copy {
    // For the kernel alone to read.
    const iovec* range() const { return reinterpret_cast<const iovec*>(&address); }
    bool cancelled() const { return bytes == 0; }
    void end() { writer = 0; }

    std::atomic<uint64_t> writer;  // its process and thread, or 0 if the entry is free
    std::atomic<uint32_t> key;
    std::atomic<uint64_t> address;
    std::atomic<uint64_t> bytes;
  };

  // The writer checks the key after this, and then copies. It may find a copy cancelled though its
  // region is open, and then begins again. Null if living writers hold every entry.
  Copy* begin(uint32_t key, uint64_t address, uint64_t bytes);

  // For a key that no longer passes the check. On return no more bytes will land under it.
  void cancel(uint32_t key);

 private:
  std::array<Copy, 256> entries_;
};

}  // namespace stele::fake_efa
