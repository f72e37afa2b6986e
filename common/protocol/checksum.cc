#include "common/protocol/checksum.h"

#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#ifdef STELE_XXH_DISPATCH
// Redirects the calls below. Arm needs no such thing: its baseline has NEON.
#include <xxh_x86dispatch.h>
#endif

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace stele::protocol {
namespace {

constexpr size_t kLineBytes = 64;
// The CPU's own prefetcher stops at the end of each page.
constexpr size_t kPrefetchAheadBytes = 2048;

// The outputs of SplitMix64 from zero.
alignas(kLineBytes) constexpr auto kPlaceConstants = [] {
  std::array<uint64_t, kChecksumBlockBytes / 8> constants{};
  uint64_t state = 0;
  for (uint64_t& word : constants) {
    word = state += 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    word ^= word >> 31;
  }
  return constants;
}();

using TwoWords [[gnu::vector_size(16)]] = uint64_t;

// Compilers do not find the one instruction that does this, so it is named.
void add_product_of_halves(TwoWords& lanes, const TwoWords& words) {
#if defined(__x86_64__)
  lanes += TwoWords(_mm_mul_epu32(__m128i(words), __m128i(words >> 32)));
#elif defined(__aarch64__)
  lanes = vmlal_u32(lanes, vmovn_u64(words), vshrn_n_u64(words, 32));
#else
  lanes += (words & UINT32_MAX) * (words >> 32);
#endif
}

enum class Stores { kNone, kCached, kPastCache };

// A line that is written past the cache need not be read first.
void store_past_cache(char* into, const TwoWords& words) {
#if defined(__x86_64__)
  _mm_stream_si128(reinterpret_cast<__m128i*>(into), __m128i(words));
#else
  std::memcpy(into, &words, sizeof words);
#endif
}

#if defined(__x86_64__)
using FourWords [[gnu::vector_size(32)]] = uint64_t;

[[gnu::target("avx2")]] void add_product_of_halves(FourWords& lanes, const FourWords& words) {
  lanes += FourWords(_mm256_mul_epu32(__m256i(words), __m256i(words >> 32)));
}

[[gnu::target("avx2")]] void store_past_cache(char* into, const FourWords& words) {
  _mm256_stream_si256(reinterpret_cast<__m256i*>(into), __m256i(words));
}
#endif

template <typename Words, Stores kStores>
uint64_t add_block_with(uint64_t sum, const char* block, char* copy) {
  const auto* places = reinterpret_cast<const char*>(kPlaceConstants.data());
  std::array<Words, kLineBytes / sizeof(Words)> lanes{};
  for (size_t line = 0; line < kChecksumBlockBytes; line += kLineBytes) {
    __builtin_prefetch(block + line + kPrefetchAheadBytes);
#pragma GCC unroll 4
    for (size_t i = 0; i < lanes.size(); ++i) {
      const size_t at = line + i * sizeof(Words);
      Words words;
      Words constants;
      std::memcpy(&words, block + at, sizeof words);
      // Or the compiler might load them again, and sum other bytes than it stored.
      if constexpr (kStores != Stores::kNone) std::atomic_signal_fence(std::memory_order_seq_cst);
      if constexpr (kStores == Stores::kCached) std::memcpy(copy + at, &words, sizeof words);
      if constexpr (kStores == Stores::kPastCache) store_past_cache(copy + at, words);
      std::memcpy(&constants, places + at, sizeof constants);
      words ^= constants;
      lanes[i] += words;
      add_product_of_halves(lanes[i], words);
    }
  }
  // A copy, so that the lanes themselves can stay in registers.
  const auto condensed = lanes;
  return XXH3_64bits_withSeed(&condensed, sizeof condensed, sum);
}

template <typename Words>
uint64_t add_block_with(uint64_t sum, const char* block, char* copy, bool past_cache) {
  if (copy == nullptr) return add_block_with<Words, Stores::kNone>(sum, block, copy);
  return past_cache && reinterpret_cast<uintptr_t>(copy) % kLineBytes == 0
             ? add_block_with<Words, Stores::kPastCache>(sum, block, copy)
             : add_block_with<Words, Stores::kCached>(sum, block, copy);
}

#if defined(__x86_64__)
[[gnu::target("avx2"), gnu::flatten]] uint64_t add_block_with_avx2(uint64_t sum, const char* block,
                                                                   char* copy, bool past_cache) {
  return add_block_with<FourWords>(sum, block, copy, past_cache);
}
#endif

// Also copies the block, unless `copy` is null.
uint64_t add_block(uint64_t sum, const char* block, char* copy = nullptr, bool past_cache = false) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return add_block_with_avx2(sum, block, copy, past_cache);
#endif
  return add_block_with<TwoWords>(sum, block, copy, past_cache);
}

}  // namespace

uint64_t checksum(std::string_view bytes) {
  uint64_t sum = 0;
  for (; bytes.size() >= kChecksumBlockBytes; bytes.remove_prefix(kChecksumBlockBytes)) {
    sum = add_block(sum, bytes.data());
  }
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), sum);
}

void RunningChecksum::store_and_add(std::string_view bytes, char* into) {
  take(bytes, {into, /*past_cache=*/true});
#if defined(__x86_64__)
  // No other fence orders such stores before those that publish the value.
  _mm_sfence();
#endif
}

void RunningChecksum::take(std::string_view bytes, Copy copy) {
  char* into = copy.into;
  while (!bytes.empty()) {
    const size_t step = std::min(bytes.size(), kChecksumBlockBytes - pending_bytes_);
    if (step == kChecksumBlockBytes) {
      sum_ = add_block(sum_, bytes.data(), into, copy.past_cache);
    } else {
      char* kept = &pending_[pending_bytes_];
      std::memcpy(kept, bytes.data(), step);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      if (into != nullptr) std::memcpy(into, kept, step);
      pending_bytes_ = (pending_bytes_ + step) % kChecksumBlockBytes;
      if (pending_bytes_ == 0) sum_ = add_block(sum_, pending_.data());
    }
    bytes.remove_prefix(step);
    if (into != nullptr) into += step;
  }
}

uint64_t RunningChecksum::value() const {
  return XXH3_64bits_withSeed(pending_.data(), pending_bytes_, sum_);
}

}  // namespace stele::protocol
