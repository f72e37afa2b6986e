#include "common/base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace stele {
namespace {

uint64_t process_seed = 0;

}  // namespace

uint64_t hash_bytes(std::string_view bytes) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), process_seed);
}

void seed_hash(uint64_t seed) { process_seed = seed; }

}  // namespace stele
