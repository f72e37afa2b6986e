// What clients asked of one server and what they were told, as the checker takes it.
//
// As text, each line is an operation: its connection, start and end in nanoseconds (`?` if no reply
// came), and then its steps. A line that says `evicting` sets that flag, and one that says `skew`
// and a number gives that.
//
//   3 1000 2500 write:0:17:0 write:1:18:0      MSET of the values 17 and 18 to the keys 0 and 1
//   4 1200 1900 read:0:0:0                     GET of key 0, which was missing
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stele::sim {

inline constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
inline constexpr uint32_t kMaxKeys = 16;
// Every write has a value of its own, and none has either of these.
inline constexpr uint32_t kMissing = 0;
inline constexpr uint32_t kGarbage = std::numeric_limits<uint32_t>::max();

struct Step {
  enum class Kind : uint8_t {
    kRead,      // the key held `value`, which may be kMissing
    kDeadline,  // the key held something, with the far deadline numbered `value`, or zero for none
    kPresent,   // the key held something
    kWrite,
    kEdit,  // a write that keeps the time to live
    kErase,
    kExpire,  // after `ttl_ms`, or at the far deadline numbered `value`, which no run reaches
    kSwap,    // with the key numbered `value`
  };

  Kind kind;
  uint32_t key;
  uint32_t value = kMissing;
  int64_t ttl_ms = 0;  // for kWrite and kExpire; zero is none
};

// Steps that take effect at one instant. A command that was refused is left out.
struct Operation {
  uint64_t connection;
  int64_t start_ns;
  int64_t end_ns;  // kNever: it may have taken effect at any later time, or not at all
  std::vector<Step> steps;
};

struct History {
  // Whether a key may vanish at any time.
  bool evicting = false;
  // Those of one connection are in the order in which they were sent.
  std::vector<Operation> operations;
  // How far apart the wall clocks are of the servers that take turns to have the keys.
  int64_t skew_ns = 0;
};

std::string to_text(const Operation& operation);
std::string to_text(const History& history);
std::optional<History> parse_history(std::string_view text);

}  // namespace stele::sim
