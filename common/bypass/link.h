// A link is the memory that an application and a proxy share for one connection: a ring for each
// direction. The socket stays a RESP stream, and the rings are a second carrier for some of its
// bytes. docs/architecture.md has the rules that keep the two in order.
//
// A link that is all zeros is valid and carries nothing. That is how it starts and how it ends.
// The layout is a format between releases: change kVersion with it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace stele::bypass {

inline constexpr uint32_t kVersion = 1;
inline constexpr size_t kRequestRingBytes = size_t{64} << 10;
inline constexpr size_t kReplyRingBytes = size_t{512} << 10;

// The state of the request ring. The proxy opens and closes it by counting up, and the application
// commits a request by moving the tail. So a commit fails if the proxy has closed it meanwhile.
struct Gate {
  static constexpr uint64_t kToggle = uint64_t{1} << 32;

  bool open() const { return (word & kToggle) != 0; }
  uint32_t tail() const { return static_cast<uint32_t>(word); }
  Gate after_writing(uint32_t bytes) const { return {word - tail() + (tail() + bytes)}; }

  uint64_t word;
};

// The state of the reply ring: 40 bits of head, 20 of length, and flags. The application claims
// bytes by moving the head, and the proxy takes them back in the same way, so only one has them.
struct Offer {
  static constexpr uint64_t kWanted = 1;  // the application will look here before it sleeps
  static constexpr uint64_t kMore = 2;    // the proxy is in the middle of a long reply
  static constexpr uint64_t kMoving = 4;  // bytes that were taken back are not yet in the socket
  static constexpr uint64_t kLengthUnit = uint64_t{1} << 4;
  static constexpr uint64_t kHeadUnit = uint64_t{1} << 24;

  bool has(uint64_t flag) const { return (word & flag) != 0; }
  size_t length() const { return word % kHeadUnit / kLengthUnit; }
  uint64_t head() const { return word / kHeadUnit; }
  uint64_t end() const { return head() + length(); }
  // Whether the socket alone says all that there is to say.
  bool idle() const { return word % kHeadUnit == 0; }
  Offer after_claiming(size_t bytes) const { return {word + bytes * (kHeadUnit - kLengthUnit)}; }

  uint64_t word;
};
static_assert(kReplyRingBytes < Offer::kHeadUnit / Offer::kLengthUnit);

// A round trip moves about ten cache lines between cores. Each side asks early for those that it
// will need, so that they cross while it does other work.
inline void prefetch_to_write(const void* address) {
#if defined(__x86_64__)
  // The builtin gives only a read here, unless the build is for particular processors.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

template <size_t kBytes>
struct Ring {
  static_assert((kBytes & (kBytes - 1)) == 0);

  void write(uint64_t position, const char* from, size_t count) {
    const size_t first = std::min(count, kBytes - position % kBytes);
    std::memcpy(bytes + position % kBytes, from, first);
    if (first < count) std::memcpy(bytes, from + first, count - first);
  }
  void read(uint64_t position, char* to, size_t count) const {
    const size_t first = std::min(count, kBytes - position % kBytes);
    std::memcpy(to, bytes + position % kBytes, first);
    if (first < count) std::memcpy(to + first, bytes, count - first);
  }
  void prefetch_for_write(uint64_t position, size_t cache_lines) const {
    for (size_t i = 0; i < cache_lines; ++i)
      prefetch_to_write(bytes + (position + i * 64) % kBytes);
  }

  char bytes[kBytes];
};

// `Word` is an atomic uint64_t. The model test puts in one that can be interrupted.
template <typename Word>
struct BasicLink {
  // Processors fetch cache lines in pairs.
  static constexpr size_t kApart = 128;

  alignas(kApart) Word gate;
  Word requests_taken;   // the ring's head, which may lag
  Word socket_received;  // bytes that the proxy has read from the socket

  alignas(kApart) Word offer;
  Word socket_sent;  // bytes that the proxy has sent on the socket. All come before those on offer

  // The application's own. They are here so that its forked children share them.
  alignas(kApart) Word writing;  // a lock that nobody waits for
  Word socket_drained;           // a value of socket_sent up to which the socket has been read

  // Where each side last ran, plus one. Neither spins on the core that the other needs.
  alignas(kApart) Word application_cpu;
  Word proxy_cpu;

  alignas(4096) Ring<kRequestRingBytes> requests;
  Ring<kReplyRingBytes> replies;
};

using Link = BasicLink<std::atomic<uint64_t>>;
static_assert(std::atomic<uint64_t>::is_always_lock_free);

}  // namespace stele::bypass
