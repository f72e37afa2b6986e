// A map whose keys clients choose: the hash is seeded, and a look-up needs no std::string.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "common/base/hash.h"

namespace stele::server {

struct StringHash {
  using is_transparent = void;
  size_t operator()(std::string_view text) const { return hash_bytes(text); }
};

template <typename T>
using StringMap = std::unordered_map<std::string, T, StringHash, std::equal_to<>>;

}  // namespace stele::server
