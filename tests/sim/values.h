// Keys, and values that can be told apart: each begins with its number, and all its bytes are kept.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "tests/sim/checker/history.h"
#include "tests/sim/plan.h"

namespace stele::sim {

// A whole word, so that values start on one and can pass for records.
inline constexpr size_t kKeyBytes = 8;
inline constexpr std::string_view kKeyPrefix = "sim-";

// In a cluster, the keys of a group share a slot.
inline std::string hash_tag(size_t group) { return {'{', static_cast<char>('a' + group), '}'}; }

inline std::string key_name(const Plan& plan, uint32_t name) {
  return std::string(kKeyPrefix)
      .append(plan.cluster ? hash_tag(plan.group_of(name)) : "key")
      .append(1, static_cast<char>('0' + name));
}

class Values {
 public:
  // After its number it is `pattern` over and over, from any word of that, or else noise.
  uint32_t make(size_t bytes, std::string_view pattern, Dice& dice) {
    const auto number = static_cast<uint32_t>(values_.size());
    std::string& value = values_.emplace_back(bytes, '\0');
    const size_t phase = pattern.empty() ? 0 : dice.below(pattern.size() / 8) * 8;
    for (size_t at = 0; at < bytes; at += 8) {
      uint64_t word = at == 0 ? number : dice.next();
      if (at > 0 && !pattern.empty())
        std::memcpy(&word, &pattern[(phase + at) % pattern.size()], 8);
      std::memcpy(&value[at], &word, std::min<size_t>(8, bytes - at));
    }
    return number;
  }

  const std::string& bytes(uint32_t number) const { return values_[number]; }

  // A string that was appended to goes by its last part. Any wrong byte makes it kGarbage, and so
  // does a part that is there twice.
  uint32_t identify(std::string_view bytes) const {
    uint32_t number = kGarbage;
    std::vector<uint32_t> parts;
    for (; !bytes.empty(); bytes.remove_prefix(values_[number].size())) {
      if (bytes.size() < sizeof number) return kGarbage;
      std::memcpy(&number, bytes.data(), sizeof number);
      if (number == kMissing || number >= values_.size() || !bytes.starts_with(values_[number]) ||
          std::ranges::count(parts, number) > 0) {
        return kGarbage;
      }
      parts.push_back(number);
    }
    return number;
  }

  // The value that the bytes are the start of, as far as it goes.
  uint32_t identify_start(std::string_view bytes) const {
    uint32_t number = kGarbage;
    if (bytes.size() >= sizeof number) std::memcpy(&number, bytes.data(), sizeof number);
    if (number == kMissing || number >= values_.size()) return kGarbage;
    const std::string& value = values_[number];
    return value.starts_with(bytes.substr(0, value.size())) ? number : kGarbage;
  }

 private:
  std::vector<std::string> values_{1};
};

}  // namespace stele::sim
