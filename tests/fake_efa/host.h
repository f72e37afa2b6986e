// The fake devices of one process, and the engine that works them.
#pragma once

#include "tests/fake_efa/engine.h"
#include "tests/fake_efa/host_state.h"

namespace stele::fake_efa {

// Made at the first call that needs it, so a process that merely inherits the preload pays nothing.
// It is never destroyed, because libfabric closes its devices after static destructors have run.
// A forked child gets a host of its own and, as on hardware, may not use its parent's handles.
struct Host : HostState {
  static Host& get();

  Engine engine{*this};
  Host* inherited = nullptr;  // keeps the parent's copy reachable for leak checkers
};

}  // namespace stele::fake_efa
