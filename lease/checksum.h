// XXH3, with the widest vector instructions that this CPU has.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

struct XXH3_state_s;

namespace stele::lease {

uint64_t checksum(std::string_view bytes);

// Gives the same result for bytes that come in pieces. Only its constructor allocates.
class RunningChecksum {
 public:
  RunningChecksum();

  void restart();
  void add(std::string_view bytes);
  uint64_t value() const;

 private:
  struct Free {
    void operator()(XXH3_state_s* state) const;
  };
  std::unique_ptr<XXH3_state_s, Free> state_;
};

}  // namespace stele::lease
