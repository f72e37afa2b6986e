// The optional parts of the session protocol. A server lists its own in the greeting, a proxy lists
// its own when it attaches, and each side uses only those that both have. A name that one side does
// not know is ignored, so adding a capability needs no new protocol version.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace stele::protocol {

enum class Capability : uint8_t {
  kFollow,    // STELE FOLLOW, and the "changed" push
  kDescribe,  // STELE DESCRIBE
  kProbe,     // STELE PROBE
  kCache,     // STELE CACHE
  kIndex,     // STELE INDEX, and the longer reply to STELE RENEW
  kListen,    // STELE MIRROR, TRACK, CACHING, RECEIVE, FROM and SAW, and PUBLISH on any shard
  kRestrict,  // STELE HEED and OBEY, and the "restrict" push
  kUsers,     // STELE AS, DENY, VERIFY and KNOW, and the users in the greeting and the "users" push
  kCluster,   // STELE MAP and EXPECT, the map in the greeting and the "map" push. Only in a cluster
};

class Capabilities {
 public:
  constexpr Capabilities() = default;
  constexpr Capabilities(std::initializer_list<Capability> list) {
    for (const Capability capability : list) bits_ |= bit(capability);
  }

  // Those of this build.
  static Capabilities all();
  // Those of a peer that sends no list.
  static constexpr Capabilities baseline() { return {Capability::kFollow, Capability::kDescribe}; }

  // Names with commas between them.
  static Capabilities parse(std::string_view names);
  std::string format() const;

  void remove(Capability capability) { bits_ &= ~bit(capability); }
  bool has(Capability capability) const { return (bits_ & bit(capability)) != 0; }
  bool operator==(const Capabilities&) const = default;

 private:
  static constexpr uint32_t bit(Capability capability) {
    return 1U << static_cast<unsigned>(capability);
  }

  uint32_t bits_ = 0;
};

}  // namespace stele::protocol
