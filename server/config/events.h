// The classes of keyspace notifications, and their letters in notify-keyspace-events.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stele::server {

enum class Event : uint8_t {
  kGeneric,
  kString,
  kList,
  kSet,
  kHash,
  kSortedSet,
  kExpired,
  kEvicted,
  kStream,
  kModule,
  kNew,
  // These two choose the channels.
  kKeyspace,
  kKeyevent,
  kKeyMiss,
};

class EventSet {
 public:
  static std::optional<EventSet> parse(std::string_view letters);
  std::string letters() const;

  bool has(Event event) const { return (bits_ >> static_cast<int>(event) & 1) != 0; }
  // Without one, nothing is sent.
  bool has_channels() const { return has(Event::kKeyspace) || has(Event::kKeyevent); }

 private:
  uint32_t bits_ = 0;
};

}  // namespace stele::server
