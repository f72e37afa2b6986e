// What the library knows about each of the process's descriptors.
//
// It is only a hint. A descriptor can be closed and its number reused by calls that the library
// never sees, so before anything here is acted on, the kernel's cookie must show that the socket is
// still the same. Any thread or signal handler may use any of it, with no lock; a race costs only
// speed. After fork() it is right for the child too.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

#include "common/bypass/link.h"

namespace stele::preload {

struct Descriptor {
  // Of a stream socket that this process made and that may yet be linked; otherwise zero.
  std::atomic<uint64_t> cookie;
  std::atomic<bypass::Link*> link;
  // Where this number's links are mapped. It is never unmapped, so a late reader cannot fault.
  std::atomic<bypass::Link*> mapping;
  std::atomic<bool> is_unix;
  std::atomic<uint32_t> writes;  // before it was linked
  // Threads that are asleep on it in the kernel, and so would miss an offer.
  std::atomic<int32_t> sleepers;
  // A request has gone by ring, and nothing has been read since.
  std::atomic<bool> awaits_reply;

  // The socket's place in an epoll set.
  std::atomic<uint64_t> epoll_id;  // zero: none
  std::atomic<uint32_t> epoll_events;
  std::atomic<uint64_t> epoll_data;
  std::atomic<uint64_t> reported_end;  // of the offer that last made an edge; zero: none
  std::atomic<bool> in_several_sets;

  // For an epoll descriptor: it changes when the number may come to mean another set.
  std::atomic<uint32_t> generation;

  void note_socket(uint64_t new_cookie, bool new_is_unix);
  // The socket is no longer at this number, or will never be linked.
  void forget_socket();
};

// Higher numbers stay on the socket.
inline constexpr int kMaxDescriptors = 1 << 16;
inline constinit Descriptor descriptors[kMaxDescriptors] = {};

// Null if the number is out of range.
inline Descriptor* find_descriptor(int fd) {
  return static_cast<unsigned>(fd) < kMaxDescriptors ? &descriptors[fd] : nullptr;
}
// Null unless it is a socket that is linked or may yet be.
inline Descriptor* find_socket(int fd) {
  Descriptor* descriptor = find_descriptor(fd);
  return descriptor != nullptr && descriptor->cookie != 0 ? descriptor : nullptr;
}

// Zero unless it is a socket.
uint64_t cookie_of(int fd);

// Counts the calling thread among a descriptor's sleepers, if there is one.
class Sleeper {
 public:
  explicit Sleeper(Descriptor* descriptor) : descriptor_(descriptor) {
    if (descriptor_ != nullptr) ++descriptor_->sleepers;
  }
  Sleeper(const Sleeper&) = delete;
  ~Sleeper() {
    if (descriptor_ != nullptr) --descriptor_->sleepers;
  }

 private:
  Descriptor* descriptor_;
};

// The descriptors whose links may have an offer, now or soon. A wait looks at these alone.
class ActiveSet {
 public:
  void add(int fd) {
    if (contains(fd)) return;
    const int word = fd / 64;
    for (int used = used_words_; used <= word;) used_words_.compare_exchange_weak(used, word + 1);
    words_[word] |= bit(fd);
  }
  void remove(int fd) { words_[fd / 64] &= ~bit(fd); }
  bool contains(int fd) const {
    return static_cast<unsigned>(fd) < kMaxDescriptors && (words_[fd / 64] & bit(fd)) != 0;
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (int word = 0; word < used_words_; ++word) {
      for (uint64_t bits = words_[word]; bits != 0; bits &= bits - 1) {
        visit(word * 64 + std::countr_zero(bits));
      }
    }
  }

 private:
  static uint64_t bit(int fd) { return uint64_t{1} << (fd % 64); }

  std::atomic<uint64_t> words_[kMaxDescriptors / 64] = {};
  std::atomic<int> used_words_ = 0;
};

inline constinit ActiveSet active_links;

}  // namespace stele::preload
