#include "server/config/events.h"

namespace stele::server {
namespace {

// In the order of Event.
constexpr std::string_view kEventLetters = "g$lshzxetdnKEm";
// What "A" stands for.
constexpr uint32_t kUsualEvents = (1U << static_cast<int>(Event::kNew)) - 1;

}  // namespace

std::optional<EventSet> EventSet::parse(std::string_view letters) {
  EventSet events;
  for (const char letter : letters) {
    const size_t position = kEventLetters.find(letter);
    if (position == std::string_view::npos && letter != 'A') return std::nullopt;
    events.bits_ |= letter == 'A' ? kUsualEvents : 1U << position;
  }
  return events;
}

// Redis 7.0 does not show "n" beside "A", though it is no part of it.
std::string EventSet::letters() const {
  const bool all = (bits_ & kUsualEvents) == kUsualEvents;
  std::string text = all ? "A" : "";
  for (size_t i = all ? static_cast<size_t>(Event::kKeyspace) : 0; i < kEventLetters.size(); ++i) {
    if (has(static_cast<Event>(i))) text += kEventLetters[i];
  }
  return text;
}

}  // namespace stele::server
