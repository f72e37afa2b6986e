#include "common/base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace stele {
namespace {

uint64_t process_seed = 0;

}  // namespace

uint64_t hash_bytes(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint64_t hash_bytes(std::string_view bytes) { return hash_bytes(bytes, process_seed); }

void seed_hash(uint64_t seed) { process_seed = seed; }

uint64_t hash_seed() { return process_seed; }

}  // namespace stele
