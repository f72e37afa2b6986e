// The ways in which the fake device says no.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace stele::fake_efa {

// EFA's completion statuses, which verbs reports as vendor_err and libfabric as prov_errno.
enum class Status : uint32_t {
  kOk = 0,
  kFlushed = 1,
  kBadAddressHandle = 4,
  kBadLocalKey = 5,
  kBadLength = 6,
  kBadRemoteAddress = 7,
  kReset = 8,
  kNoSuchQueuePair = 9,
  kReceiverNotReady = 10,
  kStoppedResponding = 13,
  kUnknownPeer = 14,
  kNeverAnswered = 15,
  kFeatureMismatch = 18,
};

// How a verb that returns a pointer fails.
inline std::nullptr_t refuse(int error) {
  errno = error;
  return nullptr;
}

inline void complain(const std::string& message) {
  std::fprintf(stderr, "stele-fake-efa: %s\n", message.c_str());
}

// For a bad setting or a failed set-up. Hiding the device instead would let a test pass without it.
[[noreturn]] inline void cannot_start(const std::string& message) {
  complain(message);
  std::_Exit(2);
}

// For a caller's mistake that would hang the hardware, or make it lose data in silence.
[[noreturn]] inline void misuse(const std::string& message) {
  complain(message);
  std::abort();
}

}  // namespace stele::fake_efa
