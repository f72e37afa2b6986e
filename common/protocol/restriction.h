// What a server forbids its proxies for the time being.
#pragma once

#include <cstdint>

namespace stele::protocol {

// As CLIENT PAUSE sets it. Each holds all that the one before does.
enum class Pause : uint8_t { kNone, kWrites, kAll };

struct Restriction {
  // Proxies hold these commands themselves. One held at the server would hold up every client that
  // shares its connection.
  Pause pause = Pause::kNone;
  // No lease is granted, so every read comes to the server.
  bool no_reads = false;

  bool operator==(const Restriction&) const = default;
};

}  // namespace stele::protocol
