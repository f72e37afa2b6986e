// What both programs do to their process before they serve.
#pragma once

#include <cstdint>

#include "common/base/fd.h"

namespace stele {

// Returns a descriptor that turns readable on SIGTERM or SIGINT, and ignores SIGPIPE and SIGXFSZ.
// Call it before any thread starts, so that all of them leave those signals to it.
Fd catch_stop_signals();
// Whether such a descriptor had a signal, which it then no longer has.
bool take_signal(const Fd& signals);

// Raises the limit on open files as far as it may go, and warns if that is below `wanted`.
void raise_open_file_limit(uint64_t wanted);

// From the kernel's generator.
uint64_t random_seed();

}  // namespace stele
