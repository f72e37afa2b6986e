#include "common/protocol/checksum.h"

#include <gtest/gtest.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <set>
#include <string>

namespace stele::protocol {
namespace {

constexpr size_t kBlock = kChecksumBlockBytes;
constexpr size_t kSizes[] = {0, 1, 240, 241, kBlock - 1, kBlock, kBlock + 1, 3 * kBlock, 70'001};

std::string noise(size_t size) {
  std::mt19937 random(size);
  std::string bytes(size, 0);
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

// The header's definition, a word at a time. Servers and proxies on different CPUs must agree.
uint64_t by_definition(std::string_view bytes) {
  uint64_t sum = 0;
  for (; bytes.size() >= kBlock; bytes.remove_prefix(kBlock)) {
    uint64_t lanes[8] = {};
    for (size_t place = 0; place < kBlock / 8; ++place) {
      uint64_t constant = (place + 1) * 0x9e3779b97f4a7c15;
      constant = (constant ^ constant >> 30) * 0xbf58476d1ce4e5b9;
      constant = (constant ^ constant >> 27) * 0x94d049bb133111eb;
      uint64_t word = 0;
      std::memcpy(&word, &bytes[place * 8], 8);
      word ^= constant ^ constant >> 31;
      lanes[place % 8] += word + (word & UINT32_MAX) * (word >> 32);
    }
    sum = XXH3_64bits_withSeed(lanes, sizeof lanes, sum);
  }
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), sum);
}

TEST(ChecksumTest, MatchesItsDefinition) {
  for (const size_t size : kSizes) {
    const std::string bytes = noise(size);
    EXPECT_EQ(checksum(bytes), by_definition(bytes)) << size;
  }
}

TEST(ChecksumTest, StoringPastTheCacheGivesTheSameAtAnyAlignment) {
  const std::string bytes = noise(5 * kBlock + 77);
  for (size_t shift = 0; shift < 64; ++shift) {
    std::string memory(bytes.size() + 64, '#');
    RunningChecksum storing;
    storing.store_and_add(std::string_view(bytes).substr(0, 100), &memory[shift]);
    storing.store_and_add(std::string_view(bytes).substr(100), &memory[shift + 100]);
    EXPECT_EQ(storing.value(), checksum(bytes)) << shift;
    EXPECT_TRUE(memory == std::string(shift, '#') + bytes + std::string(64 - shift, '#')) << shift;
  }
}

TEST(ChecksumTest, PiecesGiveTheSameSumAsTheWholeAndAnExactCopy) {
  RunningChecksum summing;
  RunningChecksum copying;
  for (const size_t size : kSizes) {
    for (const size_t step : {size_t{333}, kBlock, 2 * kBlock + 8, size_t{100'000}}) {
      const std::string bytes = noise(size);
      std::string copy(size + 2, '#');
      summing.restart();
      copying.restart();
      for (size_t at = 0; at < size; at += step) {
        const std::string_view piece = std::string_view(bytes).substr(at, step);
        summing.add(piece);
        copying.copy_and_add(piece, &copy[1 + at]);
      }
      EXPECT_EQ(summing.value(), checksum(bytes)) << size << " by " << step;
      EXPECT_EQ(copying.value(), checksum(bytes)) << size << " by " << step;
      EXPECT_TRUE(copy == '#' + bytes + '#') << size << " by " << step;
    }
  }
}

TEST(ChecksumTest, EveryFlippedBitGivesASumOfItsOwn) {
  for (std::string bytes : {noise(kBlock + 9), std::string(kBlock + 9, 0)}) {
    std::set<uint64_t> sums = {checksum(bytes)};
    for (char& byte : bytes) {
      for (int bit = 0; bit < 8; ++bit) {
        byte = static_cast<char>(byte ^ 1 << bit);
        sums.insert(checksum(bytes));
        byte = static_cast<char>(byte ^ 1 << bit);
      }
    }
    EXPECT_EQ(sums.size(), 1 + 8 * bytes.size());
  }
}

TEST(ChecksumTest, BytesThatLandInTheWrongPlaceAreNoticed) {
  const std::string bytes = noise(3 * kBlock);
  for (const size_t run : {size_t{4}, size_t{8}, size_t{64}, kBlock}) {
    std::set<uint64_t> sums = {checksum(bytes)};
    for (size_t at = run; at < bytes.size(); at += run) {
      std::string swapped = bytes;
      std::swap_ranges(&swapped[0], &swapped[run], &swapped[at]);
      sums.insert(checksum(swapped));
    }
    EXPECT_EQ(sums.size(), bytes.size() / run) << run;
  }
}

}  // namespace
}  // namespace stele::protocol
