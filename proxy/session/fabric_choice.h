// Which fabric a session tries next, what went wrong with those before it, and when to start over.
// No I/O and no clock.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "proxy/session/fabric_port.h"

namespace stele::proxy {

class FabricChoice {
 public:
  // The ports must outlive it.
  explicit FabricChoice(std::span<const std::unique_ptr<FabricPort>> best_first)
      : ports_(best_first) {}

  // Starts a round, at the best fabric.
  void restart();
  // The best of the rest that the server offers, or null if the round is over.
  FabricPort* choose(std::span<const std::string> offered, bool host_only);
  // These two are about the one that was last chosen.
  FabricPort& chosen() const { return *ports_[position_]; }
  void note_failure(std::string_view error);

  // After a round in vain: plans the next, if any fabric was tried. Returns false if the failure
  // does not count yet. A cluster's server may be ending the session, of which the fabric can hear
  // first, so there a connection's first such round is repeated at once.
  bool give_up(int64_t now_ns, bool in_cluster);
  // A warning for the log. Empty if this proxy has no fabric, and so expects none.
  std::string why_none(std::span<const std::string> offered, bool host_only) const;

  void restart_at(int64_t at_ns) { restart_ns_ = at_ns; }
  bool restart_due(int64_t now_ns) const { return restart_ns_ != 0 && now_ns >= restart_ns_; }
  void on_connection_ended();

 private:
  std::span<const std::unique_ptr<FabricPort>> ports_;
  size_t position_ = 0;
  std::string errors_;          // of this round
  bool failed_before_ = false;  // a whole round, on the present connection
  int64_t restart_ns_ = 0;      // zero: not planned
};

}  // namespace stele::proxy
