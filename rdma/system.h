// The few operating-system facilities that every back end needs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "common/base/fd.h"
#include "common/base/time.h"

namespace stele::rdma {

// How long a Peer may stay in state kConnecting.
inline constexpr int64_t kConnectNs = 10 * kSecond;

// Owns a memory mapping, or nothing.
class Mapping {
 public:
  Mapping() = default;
  // Takes mmap(2)'s arguments. If it fails, the object is empty and errno says why.
  Mapping(size_t bytes, int protection, int flags, int fd);
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  std::span<char> bytes() const { return bytes_; }
  explicit operator bool() const { return !bytes_.empty(); }

 private:
  std::span<char> bytes_;
};

// One descriptor that is readable while any of those added to it is.
class FdSet {
 public:
  FdSet();
  void add(int fd, void* owner = nullptr);
  bool try_add(int fd, void* owner = nullptr);
  // The owners of some that are readable now, each in its turn. It does not wait.
  std::span<void*> readable(std::span<void*> owners) const;
  // It need not have been added.
  void remove(int fd);
  int get() const { return epoll_.get(); }

 private:
  Fd epoll_;
};

int64_t monotonic_ns();

// Unpredictable, so fit for secrets.
uint64_t random_u64();

using Secret = std::array<uint64_t, 2>;
inline Secret random_secret() { return {random_u64(), random_u64()}; }

std::string errno_text(int error);

// Throws Error with "<what>: <errno's text>".
[[noreturn]] void throw_errno(std::string_view what);

}  // namespace stele::rdma
