#include "lease/checksum.h"

#include <xxhash.h>

#include <new>

#ifdef STELE_XXH_DISPATCH
// Redirects the calls below. Arm needs no such thing: its baseline has NEON.
#include <xxh_x86dispatch.h>
#endif

namespace stele::lease {

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

RunningChecksum::RunningChecksum() : state_(XXH3_createState()) {
  if (!state_) throw std::bad_alloc();
  restart();
}

void RunningChecksum::restart() { XXH3_64bits_reset(state_.get()); }

void RunningChecksum::add(std::string_view bytes) {
  XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
}

uint64_t RunningChecksum::value() const { return XXH3_64bits_digest(state_.get()); }

void RunningChecksum::Free::operator()(XXH3_state_s* state) const { XXH3_freeState(state); }

}  // namespace stele::lease
