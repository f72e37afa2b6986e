// How one thread's reads were answered. A read is a command that has keys and changes nothing.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "common/commands/table.h"
#include "proxy/forward/request.h"

namespace stele::proxy {

struct ReadStats {
  // By why the server was needed. The last, Fallback::kNone, counts those that were one-sided.
  struct Counts {
    uint64_t& operator[](Fallback reason) { return by_reason[static_cast<size_t>(reason)]; }
    uint64_t one_sided() const { return by_reason.back(); }
    uint64_t at_server() const;
    void add(const Counts& other);

    std::array<uint64_t, kFallbackNames.size() + 1> by_reason{};
  };

  static bool is_get(const commands::Command& command) {
    return command.routing.read == commands::Read::kGet ||
           command.routing.read == commands::Read::kMget;
  }

  // For any request that goes to a server. `reason` is that of one which could have been one-sided.
  void count_forwarded(const Request& request, Fallback reason) {
    if (request.command->has(commands::kReadOnly)) count_forwarded_read(request, reason);
  }
  void add(const ReadStats& other);

  std::vector<Counts> by_command = std::vector<Counts>(commands::all_commands().size());
  Counts get_keys;  // those of GET and MGET
  uint64_t near_cache_gets = 0;

 private:
  void count_forwarded_read(const Request& request, Fallback reason);
};

}  // namespace stele::proxy
